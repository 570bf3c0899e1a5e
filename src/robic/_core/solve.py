"""One kernel call: plans the fits that some criteria share, runs them, and holds the output."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from robic._core.backend import kernels, masses
from robic._core.parallel import Enlist, check_cancelled
from robic._input.candidates import Candidates
from robic._input.problem import Problem
from robic._options import GIVEN, LIKELIHOOD, Method
from robic._typing import Codes, Columns, Floats
from robic.criteria import Criterion, Measure, Need

MARKS = 3
FACTS = 3


class Grid(NamedTuple):
    slots: slice
    needs: list[Need]


class Plan(NamedTuple):
    kernel: kernels.Plan
    method: Method
    criteria: tuple[Criterion, ...]
    grids: tuple[Grid, ...]  # one per criterion
    stops: int


def mass_tables(method: Method) -> "kernels._MassesOf":
    return masses if method.family.needs_masses else lambda power: None


@lru_cache(maxsize=64)
def make_plan(method: Method, has_trials: bool, criteria: tuple[Criterion, ...]) -> Plan:
    """Criteria with the same grid share its fits.

    Different grids share only the start, so that no criterion's result depends on its company.
    """
    grids: dict[tuple[float, ...], Grid] = {}
    slots = 0
    for criterion in criteria:
        if criterion.gaussian_only and not method.family.has_scale:
            raise ValueError(f"{type(criterion).__name__} applies to the gaussian family only")
        if criterion.betas not in grids:
            grids[criterion.betas] = Grid(slice(slots, slots + len(criterion.betas)), [])
            slots += len(criterion.betas)
        needs = grids[criterion.betas].needs
        needs += [need for need in dict.fromkeys(criterion.needs) if need not in needs]

    most = max(len(grid.needs) for grid in grids.values())
    stops = []
    for betas, grid in grids.items():
        padded = grid.needs + [(Measure.NOTHING, 0.0)] * (most - len(grid.needs))
        # A path begins at the end of the grid that is nearest its start.
        order = sorted(
            enumerate(betas), key=lambda stop: stop[1], reverse=method.start != LIKELIHOOD
        )
        for step, (slot, beta) in enumerate(order):
            judgements = [(measure, beta if power is None else power) for measure, power in padded]
            stops.append((beta, grid.slots.start + slot, step > 0 and beta > 0, judgements))
    code = method.family.kernel_code(has_trials)
    kernel = kernels.Plan(code, method.gamma, method.start, stops, mass_tables(method))
    return Plan(kernel, method, criteria, tuple(grids[c.betas] for c in criteria), slots)


@dataclass(slots=True)
class Replicates:
    """What the kernels learnt about each data set."""

    frames: Floats  # (R, 2, predictors + 1): centres, then spreads; the response is last
    facts: Floats  # (R, FACTS + anything + predictors)

    @property
    def rows(self) -> Floats:
        return self.facts[:, 0, None, None]

    @property
    def spread(self) -> Floats:
        return self.frames[:, 1, -1]

    @property
    def log_unit(self) -> Floats:
        """Of the standardised densities."""
        return (self.facts[:, 1] + np.log(self.spread))[:, None, None]

    @property
    def unusable(self) -> Floats:
        return self.facts[:, 2]

    def rows_off_centre(self, predictors: int) -> Floats:
        return self.facts[:, self.facts.shape[1] - predictors :]


class Fits(NamedTuple):
    """The output of `kernels.fit`, which describes the fields."""

    status: Codes
    coef: Floats
    marks: Floats
    frames: Floats
    facts: Floats


def run(
    data: Problem,
    candidates: Candidates,
    columns: Columns,
    plan: Plan,
    enlist: Enlist | None = None,
) -> Fits:
    """`columns` is some of the candidates' table."""
    method = plan.method
    given = method.given_start(len(candidates), columns.shape[1]) if method.start == GIVEN else None
    return Fits(*kernels.fit(
        plan.kernel, columns, data.schema.intercept, candidates.polynomial, data.x, data.y,
        data.weights, data.offset, data.trials, method.scale, given, enlist, check_cancelled,
    ))  # fmt: skip


def user_coefficients(
    candidates: Candidates,
    columns: Columns,
    frames: Floats,
    coef: Floats,
    differences: bool = False,
) -> Floats:
    """From standardised coefficients (R, ..., columns)."""
    converted = np.array(coef, order="C")
    kernels.user_coefficients(
        converted.reshape(len(frames), -1, len(columns)), columns, frames,
        candidates.schema.intercept, candidates.polynomial, differences,
    )  # fmt: skip
    return converted


@dataclass(slots=True)
class GridEvidence:
    """The `Evidence` of one grid."""

    fits: Fits
    grid: Grid
    method: Method
    candidates: Candidates
    replicates: Replicates

    @property
    def rows(self) -> Floats:
        return self.replicates.rows

    @property
    def log_unit(self) -> Floats:
        return self.replicates.log_unit

    @property
    def scale(self) -> Floats:
        return self.fits.marks[0, :, :, self.grid.slots]

    def marks(self, need: Need) -> Floats:
        first = 1 + MARKS * self.grid.needs.index(need)
        return self.fits.marks[first : first + MARKS, :, :, self.grid.slots]

    def parameters(self) -> Floats:
        fits, slots = self.fits, self.grid.slots
        coef = user_coefficients(
            self.candidates, self.candidates.model(0), fits.frames, fits.coef[:, :, slots]
        )
        scale = self.scale * self.replicates.spread[:, None, None]
        return np.concatenate([coef, scale[..., None]], -1)
