"""The choice of beta by a criterion."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robic._input.problem import Problem
from robic._options import Method
from robic._typing import Codes, Floats, Indices, Mask
from robic.criteria import Averaged
from robic.criteria.base import Criterion, FixedBeta
from robic.criteria.evidence import Request
from robic.errors import CAPTURED, CONVERGED, EXACT_FIT, INVALID
from robic.multivariate.result import Covariance
from robic.multivariate.solutions import Solutions, one_replicate, with_nan

MEASURES = "empirical_trace", "expected_trace"


def check_criterion(rule: Criterion) -> None:
    if isinstance(rule, Averaged) or any(r.measure not in MEASURES for r in rule.requests):
        raise ValueError(
            f"beta={type(rule).__name__}() applies to regression; a covariance takes a number, "
            "'auto', or an information criterion such as ICB()"
        )


class CovarianceEvidence:
    """The `Evidence` of one model's fits along a grid. Arrays are (replicates, 1, betas).

    The square root of the covariance's determinant stands for sigma.
    """

    def __init__(self, data: Problem, grid: Sequence[Solutions], method: Method) -> None:
        self._data, self._grid, self.method = data, grid, method
        self._fits = [with_nan(point.estimates, point.status != CONVERGED) for point in grid]
        self._statistics: dict[Request, NDArray[np.void]] = {}
        own_units, p = np.stack([fits.log_unit for fits in self._fits], 1)[:, None], data.x.shape[2]
        self.rows = self._fits[0].frequencies.sum(1)[:, None, None]
        self.converged = ~np.isnan(own_units)
        self.rank = np.full(own_units.shape, self._fits[0].parameters - 1)
        self.log_unit = np.fmin.reduce(own_units, 2, keepdims=True)
        with np.errstate(over="ignore"):
            self.scale = np.exp(own_units - self.log_unit - p / 2 * np.log(2 * np.pi))

    def statistics(self, request: Request) -> NDArray[np.void]:
        if request not in self._statistics:
            table = np.empty(self.scale.shape, [("loss", float), (request.measure, float)])
            for slot, fits in enumerate(self._fits):
                B = fits.beta[0].item() if request.power is None else request.power
                log_unit = fits.log_unit - self.log_unit.ravel()
                trace = getattr(fits, request.measure)(B)
                loss = fits.in_units(2 * fits.loss(B), B, log_unit, self.rows.ravel()) / 2
                table["loss"][:, 0, slot] = loss
                table[request.measure][:, 0, slot] = fits.in_units(trace, B, log_unit)
            self._statistics[request] = table
        return self._statistics[request]

    def fit(self, replicate: int, model: int, beta_index: int) -> Covariance:
        data, point = one_replicate(self._data, self._grid[beta_index], replicate)
        return Covariance(data, point, None, FixedBeta((point.estimates.beta.item(),)))


def choose(
    criterion: Criterion, data: Problem, grid: Sequence[Solutions], captured: Mask, method: Method
) -> tuple[Indices, Codes, Floats]:
    """Each replicate's slot in the grid and its status, and the values in the user's units."""
    status = np.stack([point.status for point in grid], 1)
    if criterion._is_guarded:
        has_free_fit = ((status == CONVERGED) & ~captured).any(1, keepdims=True)
        status[captured & has_free_fit] = CAPTURED
    evidence: Any = CovarianceEvidence(data, grid, method)
    values: Any = criterion.values(evidence)
    values = np.where((status == CONVERGED) & (values[:, 0] < np.inf), values[:, 0], np.nan)
    # A beta that closes in on the ties of a discrete column has found no plane.
    discrete = grid[0].discrete.any(1)
    values[(status == EXACT_FIT) & ~(discrete & (status == CONVERGED).any(1))[:, None]] = -np.inf

    status[(status <= EXACT_FIT) & np.isnan(values)] = INVALID  # ruled out
    slot = np.where(np.isnan(values).all(1), status.argmin(1), np.fmin(values, np.inf).argmin(1))
    units, rows = evidence.log_unit.ravel(), evidence.rows.ravel()
    chosen_status = status[np.arange(len(slot)), slot]
    return slot, chosen_status, criterion.in_user_units(values, method, units, rows)
