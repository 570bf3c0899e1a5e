"""One sample, reduced to the few rows that each stage of a fit needs."""

from functools import cached_property

import numpy as np

from robic._backend import kernels
from robic._typing import Floats, Mask
from robic.data.data import Data
from robic.models.density.law import Layout

QUANTILE_COUNT = 64  # quantiles that stand for the sample in the search for a start
MOST_PLAIN_ROWS = 800  # a condensed sample has about 500
QUARTILES_APART = 1.3489795003921634  # in standard deviations of a normal law
CORE_REACH = 3.5  # in those, as the shortest half gives them


def _densest(values: Floats) -> tuple[float, float]:
    """The middle and the length of the shortest half of sorted values. More, if half are tied."""
    size = len(values) // 2
    while True:
        lengths = values[size:] - values[: len(values) - size]
        at = int((lengths <= lengths.min() * (1 + 1e-9)).argmax())  # rounding breaks no tie
        if lengths[at] > 0 or size == len(values) - 1:
            return values[at] + lengths[at] / 2, lengths[at]
        size = (size + len(values)) // 2


def _is_central(values: Floats, least_length: float) -> Mask:
    middle, length = _densest(values)
    return np.abs(values - middle) <= CORE_REACH / QUARTILES_APART * max(length, least_length)


class Quantiles:
    """A few sorted values of equal weight, which stand for the sample or for its core."""

    def __init__(self, y: Floats) -> None:
        self.y = y
        self.rows = kernels.LawRows(y, np.full(len(y), 1 / len(y)))
        low, middle, high = (float(y[(part * (len(y) - 1) + 2) // 4]) for part in (1, 2, 3))
        if low == high:
            low, high = y[0], y[-1]
        self.quartiles = np.array([low, middle, high])


class SortedSample:
    """The distinct values, in order, with their total weights."""

    def __init__(self, data: Data, layout: Layout) -> None:
        y, weights = data.y[0], None
        if data.weights is None:
            y = np.sort(y)
        else:
            live = np.flatnonzero(data.weights[0] > 0)
            order = live[y[live].argsort()]
            y, weights = y[order], data.weights[0, order]
        self.y: Floats
        self.weights: Floats
        self.y, self.weights = kernels.merge_ties(y, weights) if len(y) else (y, y)
        self.total_weight = float(self.weights.sum())
        self.discrete, self.support = layout.discrete, layout.support_of_y()
        # Few continuous laws have a finite density at an end, so the starts do without such rows.
        low, high = self._ends = np.add(self.support, [-0.5, 0.5] if layout.discrete else 0)
        self.inside = slice(self.y.searchsorted(low, "right"), self.y.searchsorted(high))

    def is_inside(self, y: Floats) -> Mask:
        return (y > self._ends[0]) & (y < self._ends[1])

    @cached_property
    def _quantiles(self) -> Floats:
        y, below = self.y[self.inside], self.weights[self.inside].cumsum()
        count = min(max(round(min(below[-1], QUANTILE_COUNT)), len(y)), QUANTILE_COUNT)
        return y[below.searchsorted((np.arange(count) + 0.5) * (below[-1] / count))]

    @cached_property
    def whole(self) -> Quantiles:
        """With the extremes, so that a law that covers it covers every row."""
        y = self._quantiles.copy()
        y[0], y[-1] = self.y[self.inside][[0, -1]]
        return Quantiles(y)

    @cached_property
    def core(self) -> Quantiles:
        """Without the values that lie far from the densest half, in y or in log y.

        It errs on the narrow side, since a descent widens a law until it meets a gap.
        """
        y, (low, high) = self._quantiles, self.support
        central = _is_central(y, 2.0 if self.discrete else 0.0)
        if not self.discrete and np.isfinite(low) != np.isfinite(high):
            both = central & _is_central(np.log(y - low) if low > -np.inf else -np.log(high - y), 0)
            central = both if 2 * both.sum() > len(y) else central
        kept = y[central]
        return Quantiles(kept) if kept[0] < kept[-1] or self.discrete else self.whole

    @cached_property
    def rows(self) -> "kernels.LawRows":
        return kernels.LawRows(self.y, self.weights)

    @property
    def is_condensed(self) -> bool:
        return not self.discrete and len(self.y) > MOST_PLAIN_ROWS

    @cached_property
    def condensed_values(self) -> tuple[Floats, Floats]:
        """Values and weights that give the sample's own sum for any smooth function."""
        if not self.is_condensed:
            return self.y, self.weights
        low, middle, high = self.core.quartiles
        spread = (high - low) / QUARTILES_APART
        return kernels.condense(self.y, self.weights, middle, spread, *self.support)

    @cached_property
    def condensed(self) -> "kernels.LawRows":
        """A small sample is its own."""
        return kernels.LawRows(*self.condensed_values) if self.is_condensed else self.rows
