"""What the certification factories use to hand out emptied stores. No provider needs it."""
