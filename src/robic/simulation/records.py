"""What a study keeps of each replicate. Jobs produce it, tallies sum it, checkpoints store it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robic.errors import STATUSES

Records = NDArray[np.void]
Fingerprints = NDArray[np.uint64]

# One rule on one replicate.
RECORD = np.dtype(
    [("pmse", "<f8"), ("scale", "<f8"), ("beta", "<f8"), ("model_index", "<i8"), ("status", "i1")]
)
OUTCOMES = (*(status.value for status in STATUSES), "error")  # a status is a position in this
ERROR = len(STATUSES)  # a user's rule raised, or its result could not be scored


class Chunk(NamedTuple):
    """The results of consecutive replicates."""

    records: Records  # (replicates, rules)
    fingerprints: Fingerprints | None  # (replicates,), of the data; format 1 has none

    def part(self, start: int, stop: int) -> "Chunk":
        known = self.fingerprints
        return Chunk(self.records[start:stop], None if known is None else known[start:stop])
