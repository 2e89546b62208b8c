"""Writes that are cut short by a cancellation or a kill, and what they may leave."""
