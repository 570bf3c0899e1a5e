"""Model averaging."""

from dataclasses import dataclass

import numpy as np

from robic import _limits
from robic._method import Method
from robic._typing import Floats, Indices
from robic.criteria.base import Contenders, GuardedCriterion
from robic.criteria.consistent import ConsistentICB
from robic.criteria.evidence import Evidence, Request
from robic.criteria.information import InformationCriterion


@dataclass(frozen=True)
class Averaged(GuardedCriterion):
    """An average of the candidates, weighted by a criterion, for prediction. robic's own.

    Each model enters at its best beta.

    Parameters
    ----------
    criterion : an information criterion, default ConsistentICB(surcharge=0.3)
        The default charges less than `ConsistentICB()`, since an average can afford weak terms.

    Examples
    --------
    >>> hbk = robic.datasets.hbk()
    >>> robic.select(hbk, "y", robic.all_subsets(), robic.Averaged()).names
    ['Intercept', 'x1', 'x2', 'x3']
    """

    criterion: InformationCriterion = ConsistentICB(surcharge=0.3)  # noqa: RUF009  (it is frozen)

    def __post_init__(self) -> None:
        if not isinstance(self.criterion, InformationCriterion):
            raise TypeError(f"Averaged needs an information criterion, not {self.criterion!r}")
        _limits.set_checked(self, betas=self.criterion.betas)

    @property
    def requests(self) -> tuple[Request, ...]:
        """Those of the criterion, and the unit of the weights."""
        return (*self.criterion.requests, self.unit_request)

    @property
    def unit_request(self) -> Request:
        """The expected trace gives that of one coefficient."""
        return Request("expected_trace", self.criterion.B)

    def values(self, evidence: Evidence) -> Floats:
        """Those of the criterion."""
        return self.criterion.values(evidence)

    def joint_penalty(self, contenders: Contenders) -> Floats | None:
        """That of the criterion."""
        return self.criterion.joint_penalty(contenders)

    def averaging_weights(self, values: Floats, winner: Indices, unit: Floats) -> Floats:
        """exp(-distance from the winner / 2 unit), normalised. An exact winner takes all."""
        each = np.arange(len(values))
        with np.errstate(all="ignore"):
            weights = np.exp((values[each, winner, None] - values) / (2 * unit))
        weights[~np.isfinite(weights)] = 0
        weights[each, winner] = 1
        return weights / weights.sum(1, keepdims=True)

    def in_user_units(
        self, values: Floats, method: Method, log_unit: Floats, rows: Floats
    ) -> Floats:
        """As the criterion reports them."""
        return self.criterion.in_user_units(values, method, log_unit, rows)
