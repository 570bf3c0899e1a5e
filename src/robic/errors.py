"""How a fit can end."""

import sys
import warnings
from enum import StrEnum


class Status(StrEnum):
    """The outcome of one fit. Only the first two can be selected."""

    CONVERGED = "converged"
    EXACT_FIT = "exact_fit"
    COLLAPSED = "collapsed"
    SEPARATED = "separated"
    NOT_CONVERGED = "not_converged"
    INVALID = "invalid"


# The kernels' codes are positions in this tuple.
STATUSES = tuple(Status)
CONVERGED, EXACT_FIT, COLLAPSED, SEPARATED, NOT_CONVERGED, INVALID = range(len(STATUSES))


class FitError(ValueError):
    """No candidate has an admissible minimum on this data. `status` is the reason."""

    def __init__(self, message: str, status: Status = Status.INVALID) -> None:
        super().__init__(message)
        self.status = status


class FitWarning(UserWarning):
    """A result stands, but something about it needs the reader's attention."""


def warn(message: str) -> None:
    """Points at the user's line, however deep the call."""
    level = 1
    while sys._getframe(level).f_globals.get("__name__", "").startswith("robic."):
        level += 1
    warnings.warn(message, FitWarning, stacklevel=level + 1)
