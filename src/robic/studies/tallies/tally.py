"""Running summaries in constant memory.

Replicates are added up in blocks of a fixed size, so no sum depends on how the work was cut.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robic._typing import Floats
from robic.errors import EXACT_FIT
from robic.studies.model_indices import columns_by_index
from robic.studies.records import Chunk, Records
from robic.studies.tallies.figures import MEAN, FigureTally
from robic.studies.tallies.measures import MeasureTally

BLOCK = 8192  # replicates: enough to hide the cost of NumPy's calls
BLOCK_NUMBERS = 2**15  # in one array of a block of measures, so that its terms stay in the cache
BIN_SHIFT = 52 - 12  # a bin keeps 12 bits of the mantissa, so it is 0.02% wide
BINS = 1 << 18  # 32 octaves on either side of the first block's median
Z = 1.96  # the normal quantile of a 95% interval

Arrays = dict[str, NDArray[Any]]  # by name, each with a first axis of replicates


class Blocks:
    """Takes arrays of any number of replicates, and passes them on `size` at a time."""

    def __init__(self, size: int, receive: Callable[[Arrays], None]) -> None:
        self._size, self._receive = size, receive
        self._block: Arrays = {}
        self._filled = 0

    def add(self, arrays: Arrays) -> None:
        self._block = self._block or _empty_like(arrays, self._size)
        done, count = 0, len(next(iter(arrays.values())))
        while done < count:
            step = min(count - done, self._size - self._filled)
            for name, block in self._block.items():
                block[self._filled : self._filled + step] = arrays[name][done : done + step]
            done, self._filled = done + step, self._filled + step
            if self._filled == self._size:
                self._pass_on()

    def finish(self) -> None:
        if self._filled:
            self._pass_on()
        self._block = {}

    def _pass_on(self) -> None:
        self._receive({name: block[: self._filled] for name, block in self._block.items()})
        self._filled = 0


def _empty_like(arrays: Arrays, replicates: int) -> Arrays:
    return {name: np.empty((replicates, *a.shape[1:]), a.dtype) for name, a in arrays.items()}


class Histogram:
    """Of non-negative values, on a logarithmic scale: the leading bits of a double."""

    def __init__(self) -> None:
        self.counts = np.zeros(BINS, np.int64)
        self.first: int | None = None  # the leading bits of the values in bin 0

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
    """The counts and the median of one rule."""

    models: Counter[int] = field(default_factory=Counter)
    betas: Counter[float] = field(default_factory=Counter)
    statuses: Counter[int] = field(default_factory=Counter)
    families: Counter[int] = field(default_factory=Counter)
    median: float = math.nan
    median_mcse: float = math.nan

    def add(self, records: Records) -> None:
        for counter, values in (
            (self.models, records["model_index"][records["model_index"] >= 0]),
            (self.betas, records["beta"][~np.isnan(records["beta"])]),
            (self.statuses, records["status"]),
            (self.families, records["family"]),
        ):
            keys, counts = np.unique(values, return_counts=True)
            counter.update(dict(zip(keys.tolist(), counts.tolist(), strict=True)))

    @property
    def failures(self) -> int:
        return sum(count for code, count in self.statuses.items() if code > EXACT_FIT)


class Tally:
    """The summaries of a study, and with `keep` its replicates.

    `least_pmse` is the part that no rule can avoid. `measures` is as for `MeasureTally`.
    """

    def __init__(
        self,
        rules: int,
        replicates: int,
        least_pmse: float,
        keep: bool,
        measures: dict[str, Any] | None,
    ) -> None:
        self.rules = [RuleTally() for _ in range(rules)]
        self.means = {name: FigureTally(MEAN, rules, 1) for name in ("pmse", "scale")}
        self.measures = MeasureTally(rules, measures) if measures else None
        self.kept: Arrays | None = {} if keep else None  # "records", and the fields of `Measured`
        self.hashed_models: dict[int, tuple[int, ...]] = {}  # the columns of each index
        self.count = 0
        self._replicates, self._least_pmse = replicates, least_pmse
        self._histograms = [] if keep else [Histogram() for _ in range(rules)]
        self._record_blocks = Blocks(BLOCK, self._add_records)
        if self.measures:
            numbers = rules * max(len(self.measures.names), len(self.measures.own))
            size = min(-(-BLOCK_NUMBERS // numbers), BLOCK)
            self._measure_blocks = Blocks(size, self.measures.add)

    def add(self, chunk: Chunk) -> None:
        if self.kept is not None:
            arrays = {"records": chunk.records, **chunk.measured}
            self.kept = self.kept or _empty_like(arrays, self._replicates)
            for name, values in arrays.items():
                self.kept[name][self.count : self.count + len(values)] = values
        self.count += len(chunk.records)
        if chunk.columns is not None:
            self.hashed_models |= columns_by_index(chunk.records["model_index"], chunk.columns)
        self._record_blocks.add({"records": chunk.records})
        if self.measures:
            self._measure_blocks.add(chunk.measured)

    def _add_records(self, block: Arrays) -> None:
        records = block["records"].T
        for name, means in self.means.items():
            means.add(records[name].copy()[None, :, None])
        for tally, own in zip(self.rules, records, strict=True):
            tally.add(own)
        for histogram, own in zip(self._histograms, records, strict=False):
            histogram.add(own["pmse"] - self._least_pmse)

    def finish(self) -> None:
        """Adds the last blocks, and finds the medians. Nothing may be added afterwards."""
        self._record_blocks.finish()
        if self.measures:
            self._measure_blocks.finish()
        for number, count in enumerate(self.means["pmse"].alone().replicates[:, 0].tolist()):
            if not count:
                continue
            # The median's error comes from the order statistics of its 95% interval.
            levels = np.clip(0.5 + np.array([-Z, 0, Z]) / (2 * count**0.5), 0, 1)
            with np.errstate(invalid="ignore"):
                if self.kept is None:
                    found = self._least_pmse + self._histograms[number].quantiles(levels)
                else:
                    found = np.nanquantile(self.kept["records"]["pmse"][:, number], levels)
                self.rules[number].median = float(found[1])
                if count > 1:
                    self.rules[number].median_mcse = float(found[2] - found[0]) / (2 * Z)
        self._histograms = []
