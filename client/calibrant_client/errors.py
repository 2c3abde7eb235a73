"""What can go wrong, by what a caller would do about it."""

import sys
import warnings


class CalibrantError(Exception):
    """`detail` names the cause and the remedy. `code` is stable, and `row` counts from 1.

    `status` is the server's HTTP status, or None if no answer was involved.
    """

    def __init__(
        self,
        detail: str,
        *,
        code: str = "invalid_input",
        status: int | None = None,
        field: str | None = None,
        row: int | None = None,
    ) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code
        self.status = status
        self.field = field
        self.row = row


class InvalidInput(CalibrantError, ValueError):
    """The request is wrong as it stands."""


class TooLarge(InvalidInput):
    """The request is past one of the server's limits."""


class Unauthenticated(CalibrantError):
    """There is no valid key."""


class Forbidden(CalibrantError):
    """The key may not do this."""


class NotFound(CalibrantError):
    """There is no such model, version or dataset."""


class Conflict(CalibrantError):
    """The model's state forbids it."""


class Unavailable(CalibrantError):
    """The server is out of reach, overloaded or without its database, even after retries."""


class Cancelled(CalibrantError):
    """Someone cancelled the job that was doing the work."""


class ServerError(CalibrantError):
    """The server failed, or what answered is no Calibrant server."""


class NotFitted(CalibrantError, ValueError, AttributeError):
    """A `CalibratedModel` was used before `fit`. Its bases are those of scikit-learn's error."""


class CalibrantWarning(UserWarning):
    """A call succeeded, but perhaps not with the effect that its caller expects."""


BY_STATUS: dict[int, type[CalibrantError]] = {
    401: Unauthenticated,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    413: TooLarge,
    422: InvalidInput,
    429: Unavailable,
    502: Unavailable,
    503: Unavailable,
    504: Unavailable,
}


def warn(message: str) -> None:
    """Warn at the caller's own line: the first one outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("calibrant_client"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, CalibrantWarning, stacklevel=level)
