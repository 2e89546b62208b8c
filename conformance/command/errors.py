"""What can go wrong in a command."""


class CommandError(Exception):
    """The message is complete: show it without a traceback."""
