"""The kernels' fits of a location and a covariance on one grid, as the engine reads them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robic._backend import kernels
from robic._backend.parallel import check_cancelled
from robic._method import Start
from robic._typing import Floats
from robic.criteria.evidence import Request
from robic.data.data import Data
from robic.engine import settings
from robic.engine.plan import Grid, Plan
from robic.engine.rules import ByCriterion
from robic.engine.scores import SUMMARY, Solutions
from robic.errors import CAPTURED, CONVERGED, EXACT_FIT, INVALID
from robic.models.normal.clouds import Clouds
from robic.models.normal.parameters import packed

PER_FIT = ("beta", "location", "covariance", "whitening", "flat")


def _at(data: Data, found: kernels.CovarianceArrays, plan: Plan, slot: int) -> Clouds:
    return Clouds(
        data, plan.method.divergence, found.beta[:, slot], found.location[:, slot],
        found.covariance[:, slot], found.whitening[:, slot], found.set_aside,
    )  # fmt: skip


def _keep_lower(
    data: Data, found: kernels.CovarianceArrays, other: kernels.CovarianceArrays, plan: Plan
) -> None:
    """Where `other` converged to less loss, its fit replaces the one in `found`."""
    for slot, beta in enumerate(found.beta[0].tolist()):
        own, rival = _at(data, found, plan, slot), _at(data, other, plan, slot)
        with np.errstate(all="ignore"):
            in_own_unit, rows = rival.log_unit - own.log_unit, rival.frequencies.sum(1)
            is_lower = rival.in_units(2 * rival.loss(beta), beta, in_own_unit, rows) < 2 * own.loss(
                beta
            )
        status = found.status[:, slot]
        wins = (other.status[:, slot] == CONVERGED) & np.where(
            status == CONVERGED, is_lower, status != EXACT_FIT
        )
        for name in ("status", "captured", *PER_FIT):
            getattr(found, name)[wins, slot] = getattr(other, name)[wins, slot]


def fit_clouds(
    data: Data, plan: Plan, grid: Grid | None, absent_weight: float
) -> kernels.CovarianceArrays:
    """Along a grid, or else at the automatic beta."""
    start, divergence, betas = plan.method.start, plan.method.divergence, grid and grid.betas
    assert isinstance(start, Start)

    def fit_from(start: Start) -> kernels.CovarianceArrays:
        return kernels.fit_covariances(
            data.x, data.weights, divergence, start, betas, settings.SETTINGS, absent_weight,
            check_cancelled,
        )  # fmt: skip

    found = fit_from(start)
    if start is Start.LOWEST:
        _keep_lower(data, found, fit_from(Start.MLE), plan)
    return found


class NormalSolutions(Solutions):
    """The square root of the covariance's determinant stands for sigma."""

    def __init__(
        self, data: Data, found: kernels.CovarianceArrays, plan: Plan,
        result: Callable[[Clouds, Any], Any],
    ) -> None:  # fmt: skip
        """`result` takes the fit of one replicate, and which of its columns are discrete."""
        self._data, self._found, self._plan, self._result = data, found, plan, result
        self._statistics: dict[Request, NDArray[np.void]] = {}
        count, n, p = data.x.shape
        self.method, self.per_model = plan.method, {}
        self.status = found.status[:, None]
        self.per_fit = {name: getattr(found, name)[:, None] for name in PER_FIT}
        self.per_replicate = {"discrete": found.discrete, "set_aside": found.set_aside}
        self.rank, self.summary = np.empty((count, 1), np.intp), np.zeros(count, SUMMARY)
        self.rank.fill(p * (p + 3) // 2)
        self.summary["total_weight"] = n if data.weights is None else data.weights.sum(1)
        if issubclass(plan.kind, ByCriterion):
            self._rule_out()
            self.summary["log_unit"] = np.fmin.reduce([fits.log_unit for fits in self._fits])

    def _rule_out(self) -> None:
        status, captured = self._found.status, self._found.captured
        if self._plan.kind.is_guarded:
            has_free_fit = ((status == CONVERGED) & ~captured).any(1, keepdims=True)
            status[captured & has_free_fit] = CAPTURED
        # A beta that closes in on the ties of a discrete column has found no plane.
        has_no_plane = self._found.discrete.any(1) & (status == CONVERGED).any(1)
        status[(status == EXACT_FIT) & has_no_plane[:, None]] = INVALID

    @cached_property
    def _fits(self) -> list[Clouds]:
        """At each beta."""
        return [
            _at(self._data, self._found, self._plan, slot).without(status != CONVERGED)
            for slot, status in enumerate(self._found.status.T)
        ]

    @property
    def scale(self) -> Floats:
        own_units = np.stack([fits.log_unit for fits in self._fits], 1)[:, None]
        with np.errstate(over="ignore"):
            return np.exp(own_units - self.log_unit - self._fits[0].p / 2 * np.log(2 * np.pi))

    def statistics(self, request: Request) -> NDArray[np.void]:
        if request not in self._statistics:
            names = "loss", request.measure, "coefficient_trace"
            table = np.empty(self.status.shape, [(name, float) for name in names])
            for slot, fits in enumerate(self._fits):
                B = fits.beta[0].item() if request.power is None else request.power
                log_unit, own = fits.log_unit - self.log_unit.ravel(), table[:, 0, slot]
                own["loss"] = fits.in_units(2 * fits.loss(B), B, log_unit, self.rows.ravel()) / 2
                own[request.measure] = fits.in_units(getattr(fits, request.measure)(B), B, log_unit)
                own["coefficient_trace"] = own[request.measure] / fits.parameters
            self._statistics[request] = table
        return self._statistics[request]

    def theta(self) -> Floats:
        return packed(self.per_fit["location"], self.per_fit["covariance"])

    def fit(self, replicate: int, model: int, beta_index: int) -> Any:
        data, found, cell = (
            self._data.one(replicate),
            self._found,
            np.s_[replicate, None, beta_index],
        )
        clouds = Clouds(
            data, self.method.divergence, found.beta[cell], found.location[cell],
            found.covariance[cell], found.whitening[cell], np.zeros(data.shape, bool),
        )  # fmt: skip
        return self._result(clouds, found.discrete[replicate])
