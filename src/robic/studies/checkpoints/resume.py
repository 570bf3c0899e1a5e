"""Keeps unlike replicates out of one checkpoint.

Equal settings are not enough: a function can change and keep its name, NumPy can change its
streams, and robic its estimator. So stored replicates are computed again, and compared.
"""

import dataclasses
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any

import numpy as np

from robic._backend.parallel import threaded_map
from robic.engine.rules import BetaRule
from robic.errors import EXACT_FIT
from robic.models.named.model import InTurn
from robic.studies.checkpoints.differences import differences
from robic.studies.checkpoints.file import Checkpoint
from robic.studies.job import Job
from robic.studies.records import RECORD, UNRECORDED, Chunk
from robic.studies.settings import Settings, holds_function
from robic.studies.tallies.tally import Arrays

RECOMPUTED = 32  # replicates: a sixteenth of the cost of one usual chunk
# Kernel builds round differently, and so stop at slightly different points near a minimum.
TOLERANCE = 1e-5
# Rounding can also tip a tie between two minima. A new estimator changes far more than this share.
TIE_SHARE = 1 / 16
LISTED_DIFFERENCES = 4  # in one message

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
        numbers, names = [0], _rules_that_show_changes(store, job, settings)
        if not names and not holds_function(settings["scenario"]):
            return saved
    columns = [list(job.rules).index(name) for name in names]
    job = dataclasses.replace(job, rules={name: job.rules[name] for name in names})
    stored = [next(store.read(number, number + 1)) for number in numbers]
    computed: Any = threaded_map(job, [range(number, number + 1) for number in numbers], threads)
    with closing(computed):
        pairs = [
            (number, old.of_rules(columns), new)
            for number, old, (new, _) in zip(numbers, stored, computed, strict=True)
        ]
    _compare(store, job, pairs)
    return saved


def _rules_that_show_changes(store: Checkpoint, job: Job, settings: Settings) -> list[str]:
    """Those whose results must be computed again to notice a change in the user's functions."""
    has_own_models = isinstance(job.model, InTurn)
    has_own_measures = job.measuring is not None and bool(job.measuring.measures.own)
    has_unchecked_data = (
        holds_function(settings["scenario"]) and next(store.read(0, 1)).fingerprints is None
    )
    if has_own_models or has_own_measures or has_unchecked_data:
        return list(job.rules)
    return [name for name in job.rules if holds_function(settings["rules"][name])]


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
        _compare(store, job, pairs)


def _results(chunk: Chunk, job: Job) -> Arrays:
    """By name, each of shape (replicates, rules, values)."""
    results = {field: chunk.records[field][..., None] for field in RECORD.names or ()}
    results |= {name: values for name, values in chunk.measured.items() if name != "truth"}
    if job.measuring and "own" in results:
        columns = np.moveaxis(results.pop("own"), 2, 0)[..., None]
        results |= {
            f"measures.{k}": v for k, v in zip(job.measuring.measures.own, columns, strict=True)
        }
    return results


def _unequal(stored: Arrays, computed: Arrays) -> Iterator[tuple[str, int, int, int]]:
    """The name, replicate, rule and position of each result that differs."""
    is_exact = stored["status"] == EXACT_FIT
    for name, old in stored.items():
        # An estimate or a measure may be near 0 by chance, so its largest value sets the scale.
        sizes = np.where(np.isfinite(old), np.abs(old, dtype=float), 0).max(0, initial=0)
        slack = 0 if name in (RECORD.names or ()) else TOLERANCE * sizes
        if old.dtype.kind == "f":
            differs = ~np.isclose(old, computed[name], TOLERANCE, slack, equal_nan=True)
        else:
            differs = old != computed[name]
        if name == "pmse":
            differs &= ~is_exact  # there it may be rounding alone
        if name == "family":
            differs &= old != UNRECORDED
        for row, rule, position in np.argwhere(differs).tolist():
            yield name, row, rule, position


def _compare(store: Checkpoint, job: Job, pairs: list[Pair]) -> None:
    """Raises unless the computed replicates are the stored ones."""

    def refuse(reason: str) -> ValueError:
        return ValueError(
            f"checkpoint {store.path} holds replicates that this run does not reproduce: {reason}. "
            "A function of yours, NumPy or robic has changed, or a function has randomness of its "
            "own. Use another path; load_study still reads this one"
        )

    for first, stored, computed in pairs:
        if stored.fingerprints is not None:
            differs = stored.fingerprints != computed.fingerprints
            if differs.any():
                raise refuse(f"the data of replicate {first + differs.argmax()} differs")
        then, now = [chunk.measured.get("truth", 0.0) for chunk in (stored, computed)]
        if not np.allclose(then, now, rtol=TOLERANCE, atol=0):
            raise refuse(f"the truth differs, from replicate {first}")

    numbers = [first + row for first, stored, _ in pairs for row in range(len(stored.records))]
    _, *chunks = zip(*pairs, strict=True)
    old, new = (_joined([_results(chunk, job) for chunk in each]) for each in chunks)
    names, possible_ties = list(job.rules), set()
    for result, row, rule, position in _unequal(old, new):
        is_criterion = isinstance(job.rules[names[rule]], BetaRule)
        if result == "model_index" and not is_criterion:
            continue  # older files number a rival's model among the rival's own candidates
        possible_ties.add(row)
        if not is_criterion or len(possible_ties) > TIE_SHARE * len(numbers):
            here, there = (each[result][row, rule, position] for each in (new, old))
            raise refuse(
                f"on replicate {numbers[row]}, rule.{names[rule]}.{result} is {here:.8g} "
                f"here but {there:.8g} there"
            )


def _joined(parts: list[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
