"""Generated call sequences: a state machine writes them, a model predicts them, a trial plays them.

A script names records and times by symbols, so it plays alike on any provider, at any time.
"""
