"""The default criterion for densities: IC_B, in a form by which every candidate can be judged.

A row's loss at B follows p(y) ** B. Near a pole that has a huge or an infinite variance, so at
B = 1 a few rows would decide, or the law would have no finite loss at all. A smaller B mends that,
but resists outliers less. So where there are some, the laws of log y are judged, with no pole.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from robic._typing import Floats
from robic.criteria import ICB
from robic.parametric.density.automatic import weight_spread
from robic.parametric.density.law import Law
from robic.parametric.density.search import Search

POWERS = (1.0, 0.5, 0.25, 0.1, 0.05, 0.02, 0.01, 0.005)
# Of the weights p(y) ** B, as `weight_spread` has it. At B = 1 it is 0.14 for a normal law, 0.29
# for an exponential and 0.41 for Cauchy's, so that these keep the published criterion.
MOST_JUDGING_SPREAD = 0.5
CHANCE_OUTLIERS = 0.015  # of the rows; the true law flags 0.3%, and a near rival about 1%


def judging_power(pilots: Iterable[Search]) -> float:
    """The largest B whose weights are fairly even under each of these fits."""
    powers = list(POWERS)
    for pilot in pilots:
        while len(powers) > 1 and not weight_spread(pilot, powers[0]) < MOST_JUDGING_SPREAD:
            del powers[0]
    return powers[0]


def shows_outliers(pilots: Iterable[Search]) -> bool:
    """Whether the best of these fits, by the loss at B = 1, flags more rows than chance does."""
    best = min(pilots, key=lambda each: each.solver.loss(each.sample.summary, 1.0), default=None)
    if best is None:
        return False
    _, accepted, _ = best.solver.describe(best.sample.summary)
    return bool(accepted.sum() < (1 - CHANCE_OUTLIERS) * best.sample.total_weight)


@dataclass(frozen=True)
class DensityICB(ICB):
    """Stands for the `ICB` that `at` gives, once the data has settled B."""

    def at(self, B: float) -> ICB:
        """The grid shrinks with B, since a pole spoils a fit at a large beta in the same way."""
        return ICB(B, tuple(round(B * beta, 6) for beta in self.betas))


class LogLaw(Law):
    """Of log y, for a law of positive y. It has the same parameters, all counted as shapes."""

    def __init__(self, law: Law) -> None:
        self.law, self.name = law, law.name
        self.layout = law.layout._replace(
            shapes=len(law.layout.names), support=(-np.inf, np.inf), may_move_end=False, loc=0.0,
            scale=1.0, in_logs=True,
        )  # fmt: skip

    def _plain(self, x: Floats, shapes: Floats) -> Floats:
        loc, scale = self.law.layout.loc_and_scale(shapes)
        standard = (np.exp(x) - loc) / scale
        values = self.law(standard, shapes[: self.law.layout.shapes]) + x - np.log(scale)
        return np.where((standard > 0) & (standard < np.inf), values, -np.inf)

    _broadcast = _plain

    def candidates(self, quartiles: Floats) -> Floats:
        return self.law.candidates(np.exp(quartiles))
