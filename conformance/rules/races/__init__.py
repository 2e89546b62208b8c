"""Rules with concurrent callers, cancellation, kills or other processes."""
