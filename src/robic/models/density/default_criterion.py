"""What `select` does by default with densities: IC_B, in a form that can judge every candidate.

A row's loss at B follows p(y) ** B. Near a pole that has a huge or an infinite variance, so at
B = 1 a few rows would decide, or the law would have no finite loss at all. A smaller B mends that,
but then a law gains by stretching over a group of outliers. So such a group is set aside first.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from robic._backend import kernels
from robic._typing import Floats, Mask
from robic.criteria import ICB
from robic.data.data import Data
from robic.models.density.automatic import weight_spread
from robic.models.density.sample import SortedSample
from robic.models.density.search import LawSearch

POWERS = (1.0, 0.5, 0.25, 0.1, 0.05, 0.02, 0.01, 0.005)
# Of the weights p(y) ** B, as `weight_spread` has it. At B = 1 it is 0.14 for a normal law, 0.29
# for an exponential and 0.41 for Cauchy's, so that these keep the published criterion.
MOST_JUDGING_SPREAD = 0.5
CHANCE_OUTLIERS = 0.015  # of the rows; the true law flags 0.3%, and a near rival about 1%
MOST_SET_ASIDE = 0.3  # of the rows; cutting off more would make a clean tail look like outliers
# In typical spacings, by side. The bottom needs more, since a pole gives remote values there.
CLEAR_GAP = {1: 3.0, -1: 12.0}
FEW_ROWS = 20  # so many need twice the gap, or a tenth of clean samples would lose rows
FLAGGED_SHARE = 0.9  # of a group; the widest gap may leave a few good rows on its side
MOST_GROUPS = 3  # on each side; each costs a fit of every law

# Gives a search that stands at the automatic fit, for each law that has one.
Pilots = Callable[[Data], list[LawSearch]]


@dataclass(frozen=True)
class DensityICB(ICB):
    """Stands for the `ICB` that `settle` gives, once it has seen the data."""

    def settle(self, data: Data, pilots_of: Pilots) -> tuple[Data, ICB]:
        pilots = pilots_of(data)
        if _judging_power(pilots) < 1 and not pilots[0].sample.discrete:
            data, pilots = _without_detached_rows(data, pilots, pilots_of)
        B = _judging_power(pilots)
        # The grid shrinks with B, since a pole spoils a fit at a large beta in the same way.
        return data, ICB(B, tuple(round(B * beta, 6) for beta in self.betas))


def _judging_power(pilots: list[LawSearch]) -> float:
    """The largest B whose weights are fairly even under each of these fits."""
    for B in POWERS:
        if all(weight_spread(pilot, B) < MOST_JUDGING_SPREAD for pilot in pilots):
            break
    return B


def _group_beyond_gap(sample: SortedSample, side: int, most: float) -> Mask | None:
    """The values beyond the widest gap in log y, at the top (1) or the bottom (-1). None unless the
    gap is clear; at most so much weight may lie beyond it.

    Gaps widen towards an extreme by chance, so each is multiplied by the root of the weight beyond
    it. That finds small groups and large ones alike; the weight itself would miss the small.
    """
    positive = sample.y > 0
    y, weights = sample.y[positive][::-side], sample.weights[positive][::-side]  # extremes first
    total, beyond = weights.sum(), weights.cumsum()[:-1]
    gaps = np.where(beyond <= total / 2, abs(np.diff(np.log(y))), 0)
    is_usable = (beyond > 1 + CHANCE_OUTLIERS * total) & (beyond <= most)
    sizes = np.where(is_usable, np.sqrt(beyond) * gaps, 0)
    if not sizes.any():
        return None
    at, spacings = sizes.argmax(), beyond * gaps  # which are alike in an exponential tail
    typical = (spacings.sum() - spacings[at]) / (total / 2 - 1)
    is_clear = spacings[at] > CLEAR_GAP[side] * (1 + FEW_ROWS / total) * typical
    return positive & (side * sample.y >= side * y[at]) if is_clear else None


def _flagged_by_best(pilots: list[LawSearch], y: Floats, weights: Floats) -> Mask:
    """Which of these values are outliers to the fit with the least judging loss."""
    B = _judging_power(pilots)
    best = min(pilots, key=lambda pilot: pilot.solver.loss(pilot.sample.condensed, B))
    _, accepted, _ = best.solver.describe(kernels.LawRows(y, weights))
    return accepted == 0


def _setting_aside(data: Data, values: Floats) -> Data:
    weights = np.ones_like(data.y) if data.weights is None else data.weights
    aside = np.isin(data.y[0], values) & (weights[0] > 0)
    if data.row_info.set_aside is not None:
        aside |= data.row_info.set_aside
    row_info = data.row_info._replace(set_aside=aside)
    return data._replace(weights=np.where(aside, 0, weights), row_info=row_info)


def _without_detached_rows(
    data: Data, pilots: list[LawSearch], pilots_of: Pilots
) -> tuple[Data, list[LawSearch]]:
    """A gap proposes a group, and the laws fitted to the other rows confirm it."""
    least_kept = (1 - MOST_SET_ASIDE) * pilots[0].sample.total_weight
    for side in CLEAR_GAP:
        for _ in range(MOST_GROUPS):
            sample = pilots[0].sample
            if (group := _group_beyond_gap(sample, side, sample.total_weight - least_kept)) is None:
                break
            values, weights = sample.y[group], sample.weights[group]
            if not (others := pilots_of(_setting_aside(data, values))):
                break
            flagged = _flagged_by_best(others, values, weights)
            if weights @ flagged < FLAGGED_SHARE * weights.sum():
                break
            data, pilots = _setting_aside(data, values[flagged]), others
    return data, pilots
