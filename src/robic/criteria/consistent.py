"""A criterion that finds the true model as the data grows."""

from dataclasses import dataclass

import numpy as np

from robic import _limits
from robic._typing import Floats
from robic.criteria.base import DEFAULT_BETAS, Contenders, Evidence, Request
from robic.criteria.information import InformationCriterion


@dataclass(frozen=True)
class ConsistentICB(InformationCriterion):
    """A BIC for robust fits, to find the true model. robic's own.

    It is IC_B with the expected trace, whose multiplier rises from 2 to log n + surcharge. A
    trace shrinks as sigma grows, so the rise is charged at a common sigma, or it would favour fits
    that swallow the outliers. At beta = B = 0 this is BIC.

    Parameters
    ----------
    B : float, default 0.85
        The power of the judging loss. A smaller one fails under heavy contamination.
    betas : iterable of float, default 0.1, 0.3, ..., 1.9
        The robustness levels to choose among.
    surcharge : float, optional
        By default B, since a robust criterion has longer tails in small samples.

    Examples
    --------
    >>> hbk = robic.datasets.hbk()
    >>> robic.select(hbk, "y", robic.all_subsets(), robic.ConsistentICB()).model
    ()
    """

    B: float = 0.85
    betas: tuple[float, ...] = DEFAULT_BETAS
    surcharge: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.surcharge is not None:
            _limits.set_checked(self, surcharge=_limits.real(self.surcharge, "surcharge"))

    @property
    def requests(self) -> tuple[Request, ...]:
        """The expected trace."""
        return (self.unit_request,)

    @property
    def unit_request(self) -> Request:
        """The expected trace also gives that of one coefficient."""
        return Request("expected_trace", self.B)

    def _rise(self, rows: Floats) -> Floats:
        """Of the multiplier."""
        surcharge = self.B if self.surcharge is None else self.surcharge
        return np.log(np.maximum(rows, 1)) - 2 + surcharge

    def values(self, evidence: Evidence) -> Floats:
        """Each beta pays for its trace beyond that of the model's best, at the latter's sigma."""
        plain = super().values(evidence)
        trace = evidence.statistics(self.unit_request)["expected_trace"]
        best = np.fmin(plain, np.inf).argmin(2)[..., None]
        ratio = evidence.scale / np.take_along_axis(evidence.scale, best, 2)
        with np.errstate(over="ignore", invalid="ignore"):
            at_common_scale = trace * ratio ** evidence.method.unit_exponent(self.B)
            excess = at_common_scale - np.take_along_axis(trace, best, 2)
        return plain + self._rise(evidence.rows) * excess

    def joint_penalty(self, contenders: Contenders) -> Floats:
        """Each parameter pays for the trace of one coefficient at the best fit of all."""
        unit = np.nan_to_num(contenders.unit())
        return self._rise(contenders.rows) * unit * contenders.parameters
