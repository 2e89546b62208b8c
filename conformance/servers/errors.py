"""What can go wrong in getting a server."""


class ServerError(RuntimeError):
    """No server could be had. The message is complete: show it without a traceback."""


class MissingServerError(ServerError):
    """One way of getting a server is not open on this machine, so the next may be tried."""
