"""Keeps unlike replicates out of one checkpoint.

Equal settings are not enough: a function can change and keep its name, NumPy can change its
streams, and robic its estimator. So stored replicates are computed again, and compared.
"""

import dataclasses
from collections.abc import Iterable
from contextlib import closing
from itertools import islice
from typing import Any

import numpy as np

from robic._core.parallel import threaded_map
from robic.criteria import Criterion
from robic.errors import EXACT_FIT
from robic.simulation.checkpoint import Checkpoint
from robic.simulation.job import Job
from robic.simulation.records import RECORD, Chunk
from robic.simulation.settings import Settings, differences, holds_function

RECOMPUTED = 32  # replicates: a sixteenth of the cost of one usual chunk
# Kernel builds round differently, and so stop at slightly different points near a minimum.
TOLERANCE = 1e-5
# Rounding can also tip a tie between two minima. A new estimator changes far more than this share.
TIE_SHARE = 1 / 16
LISTED_DIFFERENCES = 4

Pair = tuple[int, Chunk, Chunk]  # the first replicate's number, as stored, and as computed now


def check_same_study(
    store: Checkpoint, job: Job, settings: Settings, replicates: int, threads: int
) -> int:
    """Starts the file, or checks that it holds this study. Returns the replicates it holds."""
    if found := list(islice(differences(store.begin(settings), settings), LISTED_DIFFERENCES)):
        raise ValueError(
            f"checkpoint {store.path} holds a study with different settings: "
            f"{'; '.join(found)}. Use another path, or the same settings"
        )
    saved, names = store.saved(), list(job.rules)
    if not saved:
        return 0
    if replicates > saved:
        store.check_structure()
        numbers = np.unique(np.linspace(0, saved - 1, RECOMPUTED).round()).astype(int).tolist()
    else:
        # Nothing will be mixed in, so it only matters that the user's functions are the same.
        numbers, own_data = [0], holds_function(settings["scenario"])
        # Without fingerprints, changed data shows only in the results.
        if not (own_data and next(store.read(0, 1)).fingerprints is None):
            names = [name for name in names if not isinstance(job.rules[name], Criterion)]
        if not names and not own_data:
            return saved
    columns = [list(job.rules).index(name) for name in names]
    job = dataclasses.replace(job, rules={name: job.rules[name] for name in names})
    stored = [next(store.read(number, number + 1)) for number in numbers]
    computed: Any = threaded_map(job, [range(number, number + 1) for number in numbers], threads)
    with closing(computed):
        pairs = [
            (number, old._replace(records=old.records[:, columns]), new)
            for number, old, (new, _) in zip(numbers, stored, computed, strict=True)
        ]
    _compare(store, job, pairs, len(numbers))
    return saved


def save(store: Checkpoint, job: Job, first: int, chunk: Chunk) -> None:
    """Appends the chunk. Where a simultaneous run got there first, checks that the two agree."""
    done, count = 0, len(chunk.records)
    while done < count and not store.append(first + done, chunk.part(done, count)):
        pairs = []
        for stored in store.read(first + done, min(store.saved(), first + count)):
            pairs.append((first + done, stored, chunk.part(done, done + len(stored.records))))
            done += len(stored.records)
        if not pairs:
            raise ValueError(f"checkpoint {store.path} lost replicates while this study ran")
        _compare(store, job, pairs, sum(len(stored.records) for _, stored, _ in pairs))


def _unequal(stored: Chunk, computed: Chunk) -> dict[str, Any]:
    """By field, a mask of shape (replicates, rules)."""
    masks = {}
    for field in RECORD.names or ():
        old, new = stored.records[field], computed.records[field]
        masks[field] = (
            ~np.isclose(old, new, TOLERANCE, 0, True) if old.dtype.kind == "f" else old != new
        )
    masks["pmse"] &= stored.records["status"] != EXACT_FIT  # there it may be rounding alone
    return masks


def _compare(store: Checkpoint, job: Job, pairs: Iterable[Pair], count: int) -> None:
    def refuse(reason: str) -> ValueError:
        return ValueError(
            f"checkpoint {store.path} holds replicates that this run does not reproduce: {reason}. "
            "A function of yours, NumPy or robic has changed, or a function has randomness of its "
            "own. Use another path; load_study still reads this one"
        )

    names, possible_ties = list(job.rules), set()
    for first, stored, computed in pairs:
        if stored.fingerprints is not None:
            for row in np.flatnonzero(stored.fingerprints != computed.fingerprints).tolist():
                raise refuse(f"the data of replicate {first + row} differs")
        for field, mask in _unequal(stored, computed).items():
            for row, column in np.argwhere(mask).tolist():
                possible_ties.add(first + row)
                is_criterion = isinstance(job.rules[names[column]], Criterion)
                if not is_criterion or len(possible_ties) > TIE_SHARE * count:
                    old, new = (chunk.records[field][row, column] for chunk in (stored, computed))
                    raise refuse(
                        f"on replicate {first + row}, rule.{names[column]}.{field} is {new:.8g} "
                        f"here but {old:.8g} there"
                    )
