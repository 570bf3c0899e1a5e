"""Running summaries in constant memory.

Records are added up in blocks of a fixed size, so no sum depends on how the work was cut.
"""

import math
from collections import Counter
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from robic._typing import Floats
from robic.errors import EXACT_FIT
from robic.simulation.records import RECORD, Records

BLOCK = 8192  # replicates: enough to hide the cost of NumPy's calls
BIN_SHIFT = 52 - 12  # a bin keeps 12 bits of the mantissa, so it is 0.02% wide
BINS = 1 << 18  # 32 octaves on either side of the first block's median
Z = 1.96  # the normal quantile of a 95% interval


@dataclass
class Moments:
    """Of the values that are not NaN."""

    count: int = 0
    mean: float = math.nan
    squares: float = 0.0

    def add(self, values: Floats) -> None:
        values = values[~np.isnan(values)]
        if not len(values):
            return
        with np.errstate(all="ignore"):
            mean, total = values.mean(), self.count + len(values)
            self.squares += float(((values - mean) ** 2).sum())
            if self.count:
                self.squares += float((mean - self.mean) ** 2 * self.count * len(values) / total)
                mean = (self.count * self.mean + len(values) * mean) / total
        self.count, self.mean = total, float(mean)

    @property
    def error(self) -> float:
        """The Monte Carlo standard error of the mean."""
        pairs = self.count * (self.count - 1)
        return math.sqrt(self.squares / pairs) if pairs else math.nan


class Histogram:
    """Of non-negative values, on a logarithmic scale: the leading bits of a double."""

    def __init__(self) -> None:
        self.counts = np.zeros(BINS, np.int64)
        self.first: int | None = None

    def add(self, values: Floats) -> None:
        bins = np.abs(values[~np.isnan(values)]).view(np.int64) >> BIN_SHIFT
        if len(bins):
            if self.first is None:
                self.first = max(int(np.sort(bins)[len(bins) // 2]) - BINS // 2, 0)
            np.add.at(self.counts, np.clip(bins - self.first, 0, BINS - 1), 1)

    def quantiles(self, levels: Floats) -> Floats:
        cumulative = self.counts.cumsum()
        ranks = np.maximum(levels * cumulative[-1], 0.5)
        bins = cumulative.searchsorted(ranks)
        inside = 1 - (cumulative[bins] - ranks) / self.counts[bins]
        bits = (bins + (self.first or 0)) << BIN_SHIFT
        return (bits + (inside * ((1 << BIN_SHIFT) - 1)).astype(np.int64)).view(np.float64)


@dataclass
class RuleTally:
    """The summaries of one rule."""

    pmse: Moments = field(default_factory=Moments)
    scale: Moments = field(default_factory=Moments)
    models: Counter[int] = field(default_factory=Counter)
    betas: Counter[float] = field(default_factory=Counter)
    outcomes: Counter[int] = field(default_factory=Counter)
    median: float = math.nan
    median_error: float = math.nan

    def add(self, records: Records) -> None:
        self.pmse.add(records["pmse"])
        self.scale.add(records["scale"])
        for counter, values in (
            (self.models, records["model_index"][records["model_index"] >= 0]),
            (self.betas, records["beta"][~np.isnan(records["beta"])]),
            (self.outcomes, records["status"]),
        ):
            keys, counts = np.unique(values, return_counts=True)
            counter.update(dict(zip(keys.tolist(), counts.tolist(), strict=True)))

    @property
    def failures(self) -> int:
        return sum(count for code, count in self.outcomes.items() if code > EXACT_FIT)


class Tally:
    """The summaries of a study. `floor` is the part of PMSE that no rule can avoid."""

    def __init__(self, rules: int, replicates: int, floor: float, keep: bool) -> None:
        self.rules = [RuleTally() for _ in range(rules)]
        self.differences = {pair: Moments() for pair in combinations(range(rules), 2)}
        self.records = np.empty((replicates, rules), RECORD) if keep else None
        self.count = 0
        self._floor = floor
        self._histograms = [] if keep else [Histogram() for _ in range(rules)]
        self._waiting = np.empty((0, rules), RECORD)

    def add(self, records: Records) -> None:
        if self.records is not None:
            self.records[self.count : self.count + len(records)] = records
        self.count += len(records)
        self._waiting = np.concatenate([self._waiting, records])
        while len(self._waiting) >= BLOCK:
            self._add_block()

    def _add_block(self) -> None:
        block, self._waiting = self._waiting[:BLOCK], self._waiting[BLOCK:]
        pmse = block["pmse"].T.copy()
        for tally, column in zip(self.rules, block.T, strict=True):
            tally.add(column)
        for histogram, values in zip(self._histograms, pmse, strict=False):
            histogram.add(values - self._floor)
        with np.errstate(invalid="ignore"):
            for (first, second), moments in self.differences.items():
                moments.add(pmse[first] - pmse[second])

    def finish(self) -> None:
        """Adds the last block, and finds the medians. Nothing may be added afterwards."""
        self._add_block()
        for number, tally in enumerate(self.rules):
            if not tally.pmse.count:
                continue
            # The median's error comes from the order statistics of its 95% interval.
            levels = np.clip(0.5 + np.array([-Z, 0, Z]) / (2 * tally.pmse.count**0.5), 0, 1)
            with np.errstate(invalid="ignore"):
                if self.records is None:
                    found = self._floor + self._histograms[number].quantiles(levels)
                else:
                    found = np.nanquantile(self.records["pmse"][:, number], levels)
                tally.median = float(found[1])
                if tally.pmse.count > 1:
                    tally.median_error = float(found[2] - found[0]) / (2 * Z)
        self._histograms = []
