"""Gathers the choices on a batch's replicates into its result, and warns once about them all."""

import math
from collections.abc import Sequence

import numpy as np

from robic import _limits
from robic._core.choice import Choice, Replicates
from robic._input.candidates import Candidates, merged
from robic._input.groups import Groups, Stack
from robic._input.new_rows import Reader
from robic._typing import Indices, Mask
from robic.criteria import Averaged, Criterion
from robic.errors import EXACT_FIT, INVALID, warn
from robic.families import Family
from robic.results.batch import ScatteredValues, Selections, count_statuses
from robic.results.parts import Part, Parts


class Collector:
    """Of one criterion. Threads may add choices at once, for different stacks."""

    def __init__(
        self,
        groups: Groups,
        reader: Reader,
        candidates: Candidates | None,
        criterion: Criterion,
        family: Family,
        *,
        keeps_values: bool,
        keeps_data: bool,
        n_jobs: int,
    ) -> None:
        """A search has no `candidates`, since they are known only once it is over."""
        self.groups, self.reader, self.criterion, self.family = groups, reader, criterion, family
        self.keeps_values, self.keeps_data, self.n_jobs = keeps_values, keeps_data, n_jobs
        self.waiting: list[tuple[Stack, Replicates, Choice]] = []
        _limits.check_output(len(groups.labels), "the result", "use robic.simulate")
        self.positions = np.arange(len(groups.labels))
        self.capped = np.zeros(len(groups.labels), bool)  # at max_size, where that needs a warning
        self.result = None if candidates is None else self._all_failed(candidates)

    def _all_failed(self, candidates: Candidates, is_search: bool = False) -> Selections:
        """The result before any choice is stored."""
        count, width = len(self.groups.labels), len(candidates.all_columns)
        shape = (count if self.keeps_values else 0, len(candidates), len(self.criterion.betas))
        size = max(count * width, 0 if is_search else math.prod(shape))
        _limits.check_output(size, "the result", "pass fewer replicates, or use robic.simulate")
        return Selections(
            coef=np.full((count, width), np.nan),
            scale=np.full(count, np.nan),
            dispersion=np.full(count, np.nan),
            beta=np.full(count, np.nan),
            n=np.zeros(count),
            model_index=np.full(count, -1, np.intp),
            betas=np.array(self.criterion.betas),
            _family_index=np.zeros(count, int),
            _families=(self.family.name, (self.family.wide() or self.family).name),
            _codes=np.full(count, INVALID, np.int8),
            _candidates=candidates,
            _groups=self.groups,
            _reader=self.reader,
            _parts=Parts(count, width, self.n_jobs, []),
            _values=ScatteredValues(shape, []) if is_search else np.full(shape, np.nan),
            _is_average=isinstance(self.criterion, Averaged),
        )

    def add(self, stack: Stack, within: Replicates, choice: Choice) -> None:
        if self.result is None:
            self.waiting.append((stack, within, choice))
        else:
            self._store(self.result, stack, within, choice, None)

    def _store(
        self,
        result: Selections,
        stack: Stack,
        within: Replicates,
        choice: Choice,
        places: Indices | None,
    ) -> None:
        """`places` gives those of the choice's candidates among the result's, if they differ."""
        which = within if isinstance(stack.which, slice) else stack.which[within]
        own = stack.data.replicates(within)
        linear, winners = choice.predictor(own), choice.winners()
        result.coef[which], result.scale[which] = linear.coefficients(), choice.scale
        result.beta[which], result._codes[which] = winners.beta, winners.status
        result.dispersion[which], result.n[which] = choice.alpha, choice.scores.data.rows
        if stack.data.weight_kind == "sampling":
            result.n[which] = own.row_counts(None)
        result._family_index[which] = choice.method.family.name != self.family.name
        if (extent := choice.candidates.extent) is not None and extent.is_wide:
            self.capped[which] = choice.reaches_max_size
        data = stack.data if self.keeps_data else None
        result._parts.items.append(Part(which, data, within, winners, linear))
        if not self.keeps_values:
            return
        if places is None:
            result.model_index[which], result.values[which] = choice.model_index, choice.values()
        else:
            result.model_index[which] = np.where(choice.failed, -1, places[choice.winner])
            assert isinstance(result._values, ScatteredValues)
            result._values.pieces.append((self.positions[which].copy(), places, choice.values()))

    def finish(self) -> Selections:
        if self.result is not None:
            return self.result
        visited = [choice.candidates for _, _, choice in self.waiting]
        candidates, places = merged(visited, self.reader.schema)
        result = self._all_failed(candidates, is_search=True)
        for delivery, own in zip(self.waiting, places, strict=True):
            self._store(result, *delivery, own)
        return result


def _why_invalid(replicate: int, stacks: list[Stack], groups: Groups, family: Family) -> str | None:
    """The option or the value that is to blame, if there is one."""
    for which, data in stacks:
        found = [replicate] if isinstance(which, slice) else np.flatnonzero(which == replicate)
        for position in found:
            try:
                data.one(int(position)).check_values(family)
            except ValueError as cause:
                return str(cause)
    return (groups.refusals or {}).get(replicate)


def warn_once(
    results: list[Selections], stacks: list[Stack], family: Family, capped: Sequence[Mask] = ()
) -> None:
    """`capped` marks, for each result, the replicates whose search ended at max_size."""
    codes, groups = np.maximum.reduce([result._codes for result in results]), results[0]._groups
    failed, notes, unit = codes > EXACT_FIT, [], groups.unit
    if stacks and len(codes) and (codes == INVALID).all():
        stacks[0].data.one(0).check_support(family)  # none can be fitted: the family is wrong
    if failed.any():
        notes.append(
            f"{failed.sum():,} of {len(codes):,} {unit}s failed and hold NaN "
            f"({count_statuses(codes[failed])}); see status"
        )
    if (invalid := codes == INVALID).any():
        first = int(invalid.argmax())
        if cause := _why_invalid(first, stacks, groups, family):
            notes.append(f"in {unit} {groups.labels[first]!r}, {cause}")
    aliased = np.logical_or.reduce([np.isnan(result.coef[~failed]).any(0) for result in results])
    if aliased.any():
        names = ", ".join(map(repr, np.array(results[0].names)[aliased].tolist()))
        notes.append(f"aliased in some {unit}s, and NaN there: {names}")
    if count := np.logical_or.reduce([np.isinf(result.coef).any(1) for result in results]).sum():
        notes.append(
            f"in {count:,} of {len(codes):,} {unit}s a level has no events, or nothing else, so "
            "some coefficients are infinite"
        )
    if count := np.any(capped, 0).sum():
        notes.append(
            f"the search ended at max_size in {count:,} of {len(codes):,} {unit}s, so a larger "
            "model may be better"
        )
    if notes:
        warn("; ".join(notes))
