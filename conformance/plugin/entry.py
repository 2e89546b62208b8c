"""The module that pytest loads on every run, so it imports nothing heavy."""
