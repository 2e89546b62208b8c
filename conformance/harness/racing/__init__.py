"""Concurrent calls: starting them together, and judging what they return."""
