"""What a study keeps of each replicate. Jobs produce it, tallies sum it, checkpoints store it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robic._typing import Columns
from robic.errors import STATUSES
from robic.families import FAMILIES

Records = NDArray[np.void]
Fingerprints = NDArray[np.uint64]

# One rule on one replicate.
RECORD = np.dtype([
    ("pmse", "<f8"), ("scale", "<f8"), ("beta", "<f8"), ("model_index", "<i8"), ("status", "i1"),
    ("family", "i1"),
])  # fmt: skip
# A record's status is a position in this.
STATUS_NAMES = (*(status.value for status in STATUSES), "error")
ERROR = len(STATUSES)  # a user's rule raised, or its result could not be scored
# A record's family is a position in this where the rule moved to another than the one named.
FAMILY_NAMES = tuple(FAMILIES)
NAMED_FAMILY = -1
UNRECORDED = -2  # by a checkpoint that is older than the field

# What the measures need of each replicate, by name. A study holds only those that it uses.
Measured = dict[str, NDArray[Any]]
COEFFICIENT_FIELDS = ("coef", "included")  # each (replicates, rules, coefficients)
INTERVAL_FIELDS = ("stderr", "lower", "upper")  # likewise
# The user's measures are (replicates, rules, measures), and the truth (replicates, coefficients).
MEASURED_FIELDS = (*COEFFICIENT_FIELDS, *INTERVAL_FIELDS, "own", "truth")


def family_code(fitted: str, named: str) -> int:
    return FAMILY_NAMES.index(fitted) if fitted != named and fitted in FAMILIES else NAMED_FAMILY


class Chunk(NamedTuple):
    """The results of consecutive replicates."""

    records: Records  # (replicates, rules)
    fingerprints: Fingerprints | None  # (replicates,), of the data; format 1 has none
    measured: Measured
    columns: Columns | None = None  # (replicates, rules, widest), where a model's index is a hash

    def part(self, start: int, stop: int) -> "Chunk":
        known = self.fingerprints
        return Chunk(
            self.records[start:stop],
            None if known is None else known[start:stop],
            {name: values[start:stop] for name, values in self.measured.items()},
            None if self.columns is None else self.columns[start:stop],
        )

    def of_rules(self, numbers: list[int]) -> "Chunk":
        measured = {k: v if k == "truth" else v[:, numbers] for k, v in self.measured.items()}
        columns = None if self.columns is None else self.columns[:, numbers]
        return Chunk(self.records[:, numbers], self.fingerprints, measured, columns)
