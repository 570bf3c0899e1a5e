"""The kernels' fits on one grid, as the engine reads them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from robic._backend import kernels
from robic._typing import Columns, Floats, Indices
from robic.criteria.evidence import Request
from robic.data.candidates import Candidates
from robic.data.data import Data
from robic.engine.model import Model
from robic.engine.plan import Plan
from robic.engine.rules import ByCriterion, FixedBeta
from robic.engine.scores import Solutions
from robic.errors import Status
from robic.models.linear.assembly import variance_model
from robic.models.linear.estimate import Estimate
from robic.models.linear.fit import LinearFit
from robic.models.linear.predictor import LinearPredictor
from robic.models.linear.separation import with_limits
from robic.results.origin import Origin

VERDICTS = "outlier_probability", "set_aside", "is_remote"  # the rule's, on each row


class LinearSolutions(Solutions):
    """Its own arrays are standardised. `FitArrays`, in the kernels' stubs, describes each."""

    _last: tuple[int, Data] | None = None  # a replicate, and its data

    def __init__(
        self,
        fits: kernels.FitArrays,
        plan: Plan,
        grid: int,
        source: tuple[Model, Data, Candidates, Any],
    ) -> None:
        """The source ends with the positions of the models that were fitted."""
        self.method, self._plan, self._grid, self._source = plan.method, plan, grid, source
        self.status = fits.status
        self.rank, self.summary, self._statistics = fits.rank, fits.summary, fits.statistics
        self.dispersions = plan.method.estimates_dispersion
        own: dict[str, Any] = {"coef": fits.coef, "dispersion": fits.dispersion}
        self.per_fit = own
        self.per_replicate = {"scaling": fits.scaling, "rows_off_centre": fits.rows_off_centre}
        self.per_model = {}
        if (decision := fits.decision) is not None:
            self.per_model = {"beta": decision["beta"]}  # there is one model
            self.per_replicate |= {
                name: getattr(fits, name)[:, 0] for name in ("decision", *VERDICTS)
            }
        elif plan.kind is not ByCriterion:
            own["doubt"] = fits.doubt
        if fits.scale_coef is not None:
            own["scale_coef"] = fits.scale_coef
        if len(plan.grids) > 1:
            self._keep_own_slots()

    def _keep_own_slots(self) -> None:
        sizes = [len(grid.betas) for grid in self._plan.grids[: self._grid + 1]]
        slots = np.s_[:, :, sum(sizes[:-1]) : sum(sizes)]
        self.status = self.status[slots].copy()
        self.per_fit = {name: array[slots] for name, array in self.per_fit.items()}
        if self._statistics is not None:
            self._statistics = self._statistics[slots]

    @property
    def scale(self) -> Floats:
        dispersion = self.per_fit["dispersion"]
        return dispersion if self.method.family.location_scale else np.ones_like(dispersion)

    @property
    def user_scale(self) -> Floats:
        return super().user_scale if self.method.family.location_scale else self.scale

    @property
    def parameter_count(self) -> Indices:
        if (scale_coef := self.per_fit.get("scale_coef")) is None:
            return super().parameter_count
        return super().parameter_count + (~np.isnan(scale_coef[..., 1:])).sum(-1)

    def statistics(self, request: Request) -> NDArray[np.void]:
        return self._statistics[..., self._plan.grids[self._grid].requests.index(request)]

    def theta(self) -> Floats:
        candidates, coef = self._source[2], self.per_fit["coef"]
        first = LinearPredictor(
            candidates, candidates.model(0), self.per_replicate["scaling"], coef[:, 0, 0]
        )
        scale = self.scale * first.spread[..., None]
        return np.concatenate([first.to_user(coef), scale[..., None]], -1)

    def fit(self, replicate: int, model: int, beta_index: int) -> LinearFit:
        (kind, whole, candidates, models), method = self._source, self.method
        if self._last is None or self._last[0] != replicate:
            self._last = replicate, whole.one(replicate)
        data, own, cell = self._last[1], self.per_fit, (replicate, model, beta_index)
        position = int(
            (range(len(candidates))[models] if isinstance(models, slice) else models)[model]
        )
        columns: Columns = candidates.model(position)
        linear = LinearPredictor(
            candidates, columns, self.per_replicate["scaling"][replicate, None],
            own["coef"][cell][None, : len(columns)],
        )  # fmt: skip
        linear = with_limits(linear, data, method.family, columns[None])
        beta, (rows, log_unit, _) = (
            self._plan.grids[self._grid].betas[beta_index],
            self.summary[replicate].item(),
        )
        variance = variance_model(data, own["scale_coef"][cell]) if "scale_coef" in own else None
        estimate = Estimate(
            linear, data, method, beta, own["dispersion"].item(cell), log_unit, rows, variance
        )
        origin = Origin(kind, candidates, position, FixedBeta((beta,)), method)
        return LinearFit(estimate, Status.CONVERGED, origin)
