"""How a fit can end."""

import sys
import warnings
from enum import StrEnum

from robic._backend import kernels


class Status(StrEnum):
    """The outcome of one fit. Only the first two can be selected.

    Attributes
    ----------
    CONVERGED
        A local minimum that describes most of the rows.
    EXACT_FIT
        Most rows lie on the fit, to rounding.
    COLLAPSED
        The fit describes a minority of the rows.
    SEPARATED
        Some coefficients run to infinity.
    NOT_CONVERGED
        No minimum was reached.
    INVALID
        There are too few rows, or a value is not finite or is outside the support.
    CAPTURED
        The fit follows a cloud of outlying rows that a larger beta rejects. Only robic's own rules
        refuse such a fit.
    """

    CONVERGED = "converged"
    EXACT_FIT = "exact_fit"
    COLLAPSED = "collapsed"
    SEPARATED = "separated"
    NOT_CONVERGED = "not_converged"
    INVALID = "invalid"
    CAPTURED = "captured"


# Arrays hold the kernels' codes, which are positions in STATUSES.
_CODES = kernels.STATUS_CODES
STATUSES = tuple(sorted(Status, key=_CODES.__getitem__))
CONVERGED, EXACT_FIT, COLLAPSED, SEPARATED, NOT_CONVERGED, INVALID, CAPTURED = (
    _CODES[status] for status in Status
)


class FitError(ValueError):
    """No candidate has an admissible minimum on this data.

    Attributes
    ----------
    status : Status
        The reason.
    """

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
