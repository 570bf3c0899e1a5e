"""The fits of one kernel call, as the `Evidence` of a criterion."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from robic._core.backend import kernels
from robic._core.plan import Grid
from robic._core.predictor import LinearPredictor
from robic._core.separation import with_limits
from robic._input.candidates import Candidates
from robic._input.problem import Problem
from robic._options import Method
from robic._typing import Columns, Floats, Indices, Mask
from robic.criteria.evidence import Request
from robic.errors import CONVERGED

if TYPE_CHECKING:
    from robic.results import Fit


@dataclass(slots=True)
class GridEvidence:
    fits: kernels.FitArrays
    grid: Grid
    method: Method
    candidates: Candidates
    columns: Columns  # of those that were fitted
    data: Problem
    _last: tuple[int, Problem] | None = field(default=None, init=False)  # replicate, and its data

    @property
    def rows(self) -> Floats:
        return self.fits.summary["total_weight"][:, None, None]

    @property
    def log_unit(self) -> Floats:
        return self.fits.summary["log_unit"][:, None, None]

    @property
    def scale(self) -> Floats:
        dispersion = self.fits.dispersion[:, :, self.grid.slots]
        return dispersion if self.method.family.location_scale else np.ones_like(dispersion)

    @property
    def rank(self) -> Indices:
        rank = self.fits.rank[..., None]
        if self.fits.scale_coef is None:
            return rank
        return rank + (~np.isnan(self.fits.scale_coef[:, :, self.grid.slots, 1:])).sum(-1)

    @property
    def converged(self) -> Mask:
        return self.fits.status[:, :, self.grid.slots] == CONVERGED

    def statistics(self, request: Request) -> NDArray[np.void]:
        return self.fits.statistics[:, :, self.grid.slots, self.grid.requests.index(request)]

    def parameters(self) -> Floats:
        coef = self.fits.coef[:, :, self.grid.slots]
        first = LinearPredictor(
            self.candidates, self.candidates.model(0), self.fits.scaling, coef[:, 0, 0]
        )
        scale = self.scale * first.spread[..., None]
        return np.concatenate([first.to_user(coef), scale[..., None]], -1)

    def fit(self, replicate: int, model: int, beta_index: int) -> "Fit":
        # Results are built on this package, and only a function of a Fit needs them this early.
        from robic.results.assembly import candidate_fit

        if self._last is None or self._last[0] != replicate:
            self._last = replicate, self.data.one(replicate)
        fits, cell = self.fits, (replicate, model, self.grid.slots.start + beta_index)
        columns = self.columns[model][self.columns[model] >= 0]
        linear = LinearPredictor(
            self.candidates, columns, fits.scaling[replicate, None],
            fits.coef[cell][None, : len(columns)],
        )  # fmt: skip
        linear = with_limits(linear, self._last[1], columns[None])
        return candidate_fit(
            self._last[1], self.method, linear, self.grid.betas[beta_index],
            fits.dispersion.item(cell), fits.summary[replicate],
            None if fits.scale_coef is None else fits.scale_coef[cell],
        )  # fmt: skip
