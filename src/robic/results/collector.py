"""Gathers the choices on a batch's replicates, and warns once about them all."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from robic import _limits
from robic._backend import parallel
from robic._typing import Codes, Floats, Indices
from robic.data.candidates import Candidates, merged
from robic.data.checks import check_support, check_values
from robic.data.groups import Stack
from robic.data.labels import Groups
from robic.engine.choice import Choice
from robic.engine.model import Estimates, Model
from robic.engine.plan import Replicates, Task
from robic.engine.rules import BetaRule
from robic.errors import EXACT_FIT, INVALID, STATUSES, warn
from robic.families import Family

ADVICE = "pass fewer replicates, or use robic.simulate"


def count_statuses(codes: Codes) -> str:
    counts = np.bincount(codes, minlength=len(STATUSES))
    return ", ".join(f"{n:,} {status}" for status, n in zip(STATUSES, counts, strict=True) if n)


class Part(NamedTuple):
    """Some replicates that were fitted together."""

    which: Replicates
    estimates: Estimates


class Visit(NamedTuple):
    """Of a search, in which some replicates may have fitted few of all the models."""

    which: Replicates
    candidates: Candidates
    values: Floats


class Collector:
    """Of one rule. A replicate that could not be fitted at all is in no part, and stays failed."""

    def __init__(
        self, model: Model, task: Task, rule: BetaRule, groups: Groups, *, keeps_values: bool,
        keeps_data: bool,
    ) -> None:  # fmt: skip
        self.model, self.rule, self.groups = model, rule.for_results(), groups
        self.reader, self.family, self.n_jobs = task.data.reader(), task.asked.family, task.n_jobs
        self.keeps_values, self.keeps_data = keeps_values, keeps_data
        self.is_search = not isinstance(task.search, Candidates)
        # A search's are known only once it is over, but its columns are those of X.
        schema = task.data.schema
        self.candidates = (
            task.search if isinstance(task.search, Candidates) else merged([], schema)[0]
        )

        count, width = len(groups.labels), len(self.candidates.all_columns)
        shape = count * (keeps_values and not self.is_search), len(self.candidates), rule.slots
        _limits.check_output(max(count * width, math.prod(shape)), "the result", ADVICE)
        self.coef, self._values = np.full((count, width), np.nan), np.full(shape, np.nan)
        self.scale, self.dispersion, self.beta = np.full((3, count), np.nan)
        self.n, self.codes = np.zeros(count), np.full(count, INVALID, np.int8)
        self.model_index = np.full(count, -1, np.intp)
        self.capped = np.zeros(count, bool)  # at max_size, where that needs a warning
        self.parts: list[Part] = []
        self._visits: list[Visit] = []
        self._places: list[Indices] = []  # of each visit's models, among all
        self.warnings = Counter[str]()

    def add(self, which: Replicates, choice: Choice) -> None:
        found = self.model.estimates(choice)
        self.coef[which], self.scale[which] = found.coef, found.scale
        self.beta[which], self.dispersion[which] = choice.beta, found.dispersion
        self.codes[which], self.model_index[which] = choice.status, choice.model_index
        self.n[which] = choice.data.row_counts(choice.scores.rows)
        if (extent := choice.candidates.extent) is not None and extent.is_wide:
            self.capped[which] = choice.reaches_max_size
        if self.is_search:
            self._visits.append(Visit(which, choice.candidates, choice.values()))
        elif self.keeps_values:
            self._values[which] = choice.values()
        self.warnings.update(found.warnings())
        if not self.keeps_data:
            found.forget_data()
        self.parts.append(Part(which, found))

    def is_remarkable(self) -> bool:
        """Whether there may be something to warn of. A failure's coefficients are NaN."""
        return bool(self.warnings or self.capped.any() or not np.isfinite(self.coef).all())

    def finish(self) -> None:
        """Puts the models of a search in one table."""
        if not self._visits:
            return
        tables = [visit.candidates for visit in self._visits]
        self.candidates, self._places = merged(tables, self.reader.schema)
        for visit, places in zip(self._visits, self._places, strict=True):
            own = self.model_index[visit.which]
            self.model_index[visit.which] = np.where(own < 0, -1, places[own])

    def values(self) -> Floats:
        """(R, models, betas)."""
        if not self.is_search:
            return self._values
        shape = len(self.codes), len(self.candidates), self.rule.slots
        _limits.check_output(math.prod(shape), "values", "pass fewer replicates at a time")
        table, positions = np.full(shape, np.nan), np.arange(len(self.codes))
        for visit, places in zip(self._visits, self._places, strict=True):
            table[positions[visit.which, None], places] = visit.values
        return table

    @cached_property
    def places(self) -> Indices:
        """(R, 2): each replicate's part or -1, and its position there."""
        places = np.full((len(self.codes), 2), -1)
        for number, (which, estimates) in enumerate(self.parts):
            places[which, 0], places[which, 1] = number, np.arange(len(estimates.scale))
        return places

    def each(self, job: Callable[[Part], Any]) -> Iterator[tuple[Replicates, Any]]:
        """What a job gives for each part, on threads."""
        threads = parallel.thread_count(self.n_jobs) if self.model.allows_threads else 1
        results: Any = parallel.threaded_map(job, self.parts, min(threads, len(self.parts)))
        with closing(results):
            yield from zip((part.which for part in self.parts), results, strict=True)


def _why_invalid(replicate: int, stacks: list[Stack], groups: Groups, family: Family) -> str | None:
    """The option or the value that is to blame, if there is one."""
    for which, data in stacks:
        found = [replicate] if isinstance(which, slice) else np.flatnonzero(which == replicate)
        for position in found:
            try:
                check_values(data.one(int(position)), family)
            except ValueError as cause:
                return str(cause)
    return (groups.refusals or {}).get(replicate)


def warn_once(results: Sequence[Collector], stacks: list[Stack]) -> None:
    if not any(result.is_remarkable() for result in results):
        return
    first, codes = results[0], np.maximum.reduce([result.codes for result in results])
    failed, notes, groups, unit = codes > EXACT_FIT, [], first.groups, first.groups.unit
    of_all = f"of {len(codes):,} {unit}s"
    if stacks and len(codes) and (codes == INVALID).all():
        check_support(stacks[0].data.one(0), first.family)  # none can be fitted: it is the family
    if failed.any():
        notes.append(
            f"{failed.sum():,} {of_all} failed and hold NaN ({count_statuses(codes[failed])}); "
            "see status"
        )
    if (invalid := codes == INVALID).any():
        replicate = int(invalid.argmax())
        if cause := _why_invalid(replicate, stacks, groups, first.family):
            notes.append(f"in {unit} {groups.labels[replicate]!r}, {cause}")
    aliased = np.logical_or.reduce([np.isnan(result.coef[~failed]).any(0) for result in results])
    if aliased.any():
        names = first.candidates.names(first.candidates.all_columns[aliased])
        notes.append(f"aliased in some {unit}s, and NaN there: {', '.join(map(repr, names))}")
    infinite = np.logical_or.reduce([np.isinf(result.coef).any(1) for result in results])
    if first.family.has_counts and (count := infinite.sum()):
        notes.append(
            f"in {count:,} {of_all} a level has no events, or nothing else, so some coefficients "
            "are infinite"
        )
    if count := np.any([result.capped for result in results], 0).sum():
        notes.append(
            f"the search ended at max_size in {count:,} {of_all}, so a larger model may be better"
        )
    notes += [f"in {count:,} {of_all}, {text}" for text, count in first.warnings.most_common(1)]
    if notes:
        warn("; ".join(notes))
