"""How a request ends without an answer. None is a `TimeoutError`, since users often map that kind of fault to 0."""

from rewardhost import RewardHostError


class RequestFailed(RewardHostError):
    """The base of those below. A reward that lets one pass gets a fault of kind `raised`."""

    tries = 0
    """How often the request was tried."""


class Unavailable(RequestFailed):
    """The server is down, or fails on this request, and has done so for longer than the client's patience."""


class Refused(RequestFailed):
    """The server will not take this request, and sending it again cannot help."""


class TooLong(Refused):
    """The messages do not fit the model's context."""


class Unreadable(RequestFailed):
    """A reply does not hold what was asked for. A `read` function raises this to have the request sent again."""


class Transient(Exception):
    """One try failed, and the next may not. It never leaves the client."""

    seconds = 0.0
    """How long the try took."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Busy(Transient):
    """The server turned a request away for lack of room."""


class Unreachable(Transient):
    """No connection could be made."""


class Stalled(Transient):
    """The server took a request and said nothing."""


class Unsupported(Exception):
    """The server does not know a parameter that the request can do without. It never leaves the client."""

    def __init__(self, parameter: str) -> None:
        super().__init__(parameter)
        self.parameter = parameter
