"""Where descents begin. A robust loss is flat far from the data, so the likelihood finds the way,
on a core of the sample that has no outliers."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from robic._backend import kernels
from robic._typing import Floats
from robic.errors import INVALID
from robic.models.density.law import DensityLaw
from robic.models.density.sample import Quantiles, SortedSample

MOST_LEAPS = 16
LEAST_GAIN = 0.2  # in log-likelihood per row; Newton's method is quicker from there
MOVES = np.array([0.7, 2.0, 5.0, 12.0, 30.0, 80.0])  # in the log of a parameter
LIKELIHOOD_TOLERANCE, LIKELIHOOD_BUDGET = 0.1, 40
EXTREME_UNIT = 1e8  # of y; the steps of the differences adapt to far more than this
NO_EFFECT = 1e-6  # in log-likelihood per row
RUNNERS_UP = 3
DISTINCT_SHAPES = 1.0  # apart, in some coordinate


def _leaps(law: DensityLaw, point: Floats, quantiles: Quantiles) -> Floats:
    """Coordinates that differ from the point in one place, by any order of magnitude."""
    low, middle, high = quantiles.quartiles
    sizes = np.array([middle, high - low, (high - low) ** 2])
    landmarks = np.concatenate([sizes, 1 / sizes, np.log(np.abs(sizes[:1]))])
    moves = np.concatenate([MOVES, -MOVES])
    blocks = [point[None]]
    for j, bounds in enumerate(zip(law.layout.lower, law.layout.upper, strict=True)):
        if bounds == (-np.inf, np.inf):
            values = np.concatenate([point[j] * np.exp(moves), landmarks])
        else:
            values = np.concatenate([point[j] + moves, np.log(landmarks)])
        values = values[np.isfinite(values)]
        blocks.append(np.tile(point, (len(values), 1)))
        blocks[-1][:, j] = values
    return np.concatenate(blocks)


def _is_law(solver: "kernels.LawSolver", parameters: Floats) -> bool:
    solver.place(solver.position(parameters), 1)
    return solver.log_integral(0.0) < np.inf


def _covers(solver: "kernels.LawSolver", parameters: Floats, sample: SortedSample) -> bool:
    """Whether most rows are inliers there."""
    if not _is_law(solver, parameters):
        return False
    return bool(solver.describe(sample.condensed)[1].sum() > sample.total_weight / 2)


def _off_zero(
    law: DensityLaw, solver: "kernels.LawSolver", start: Floats, quantiles: Quantiles
) -> Floats:
    """A parameter at 0 gives its differences no hint of its units. If those of y are extreme, and
    it shares them, it moves a little way off."""
    spread = quantiles.quartiles[2] - quantiles.quartiles[0]
    if 1 / EXTREME_UNIT < spread < EXTREME_UNIT:
        return start
    for j in np.flatnonzero(start == 0):
        pair = np.array([start, start])
        pair[1, j] = spread / 10
        before, after = solver.likelihood_losses(quantiles.rows, pair)
        if law.layout.contains(pair[1]) and NO_EFFECT < abs(after - before) < 1:
            start = pair[1]
    return start


def _leap_towards(
    law: DensityLaw, solver: "kernels.LawSolver", start: Floats, quantiles: Quantiles
) -> Floats:
    """Finds the units of the parameters, whatever the start assumed."""
    point = solver.position(start)[0]
    for _ in range(MOST_LEAPS):
        points = _leaps(law, point, quantiles)
        parameters = solver.parameters(points)[0]
        losses = solver.likelihood_losses(quantiles.rows, parameters)
        gains = np.flatnonzero(losses < losses[0] - LEAST_GAIN)
        # Outside its range a formula may still give numbers, and larger ones than any law's.
        lawful = (
            at for at in gains[losses[gains].argsort()]
            if law.layout.contains(parameters[at])
            and ((np.sign(start) * parameters[at] >= 0).all() or _is_law(solver, parameters[at]))
        )  # fmt: skip
        if (best := next(lawful, None)) is None:
            break
        point, start = points[best], parameters[best]
    return _off_zero(law, solver, start, quantiles)


def _likeliest(
    law: DensityLaw, solver: "kernels.LawSolver", start: Floats, quantiles: Quantiles
) -> Floats:
    """Roughly the quantiles' maximum likelihood fit."""
    leapt = solver.position(_leap_towards(law, solver, start, quantiles))
    rows = kernels.LawRows(quantiles.y, np.ones(len(quantiles.y)))
    for position in (leapt, solver.position(start)):
        status, found, *_ = solver.descend(
            rows, rows, position, 0.0, LIKELIHOOD_TOLERANCE, 2, LIKELIHOOD_BUDGET
        )
        if status != INVALID:
            return found
    return leapt


def _ranked(law: DensityLaw, solver: "kernels.LawSolver", quantiles: Quantiles) -> Floats:
    candidates = law.candidates(quantiles.quartiles)
    if len(candidates) < 2:
        return candidates
    return candidates[solver.likelihood_losses(quantiles.rows, candidates).argsort(kind="stable")]


def _distinct(law: DensityLaw, solver: "kernels.LawSolver", ranked: Floats) -> Iterator[Floats]:
    """The best candidates whose shapes differ."""
    taken: list[Floats] = []
    for position in map(solver.position, ranked):
        shapes = position[0, : law.layout.shapes]
        if all(np.abs(shapes - other).max(initial=0) > DISTINCT_SHAPES for other in taken):
            taken.append(shapes)
            yield position
        if len(taken) > RUNNERS_UP:
            return


class Starts:
    """Positions to descend from. Each is made when it is first needed."""

    def __init__(
        self, law: DensityLaw, guess: Floats | None, solver: "kernels.LawSolver",
        sample: SortedSample, robust: bool,
    ) -> None:  # fmt: skip
        self.law, self.guess, self.solver, self.sample = law, guess, solver, sample
        self.quantiles = sample.core if robust else sample.whole
        self.ranked = _ranked(law, solver, self.quantiles)
        self.best = self.ranked[0] if len(self.ranked) else np.array(law.layout.neutral)
        self.is_matched = law.layout.scale is None  # to the quantiles' quartiles already

    def _likeliest(self, quantiles: Quantiles) -> Floats:
        return _likeliest(self.law, self.solver, self.best, quantiles)

    @cached_property
    def _runners_up(self) -> list[Floats]:
        return list(_distinct(self.law, self.solver, self.ranked))[1:]

    @cached_property
    def rivals(self) -> list[Floats]:
        """All of these are tried. With several shapes the loss may well have several minima."""
        solver = self.solver
        if not self.is_matched:
            found = [self._likeliest(self.quantiles)]
        elif self.quantiles is self.sample.whole:  # its extremes may lie far beyond its quartiles
            found = [solver.position(_leap_towards(self.law, solver, self.best, self.quantiles))]
        else:
            found = [solver.position(self.best)]
        if self.law.layout.shapes > 1:
            found += self._runners_up[: RUNNERS_UP - 1]
        if self.guess is not None and _covers(solver, self.guess, self.sample):
            found.append(solver.position(self.guess))
        return found

    @cached_property
    def reserves(self) -> list[Floats]:
        """For when the rivals fail."""
        found = (
            [self._likeliest(self.quantiles)] if self.is_matched and self.law.layout.shapes else []
        )
        if self.quantiles is not self.sample.whole:
            found.append(self._likeliest(self.sample.whole))
        return found + self._runners_up[RUNNERS_UP - 1 if self.law.layout.shapes > 1 else 0 :]
