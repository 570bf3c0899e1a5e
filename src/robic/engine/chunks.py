"""Cuts replicates and models into chunks, scores them on threads, and joins them in order."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import pairwise
from typing import Any

import numpy as np

from robic import _limits
from robic._backend import parallel
from robic._typing import Indices
from robic.data.candidates import Candidates
from robic.engine.choice import Choice, Placed
from robic.engine.model import Chunking, Model
from robic.engine.plan import ALL, Plan, Task, make_plan
from robic.engine.scores import Scores, join_models, score

Scored = tuple[slice, Task, list[Scores]]  # some replicates, their own task, and each rule's scores


def threads_for(model: Model, task: Task) -> int:
    """The number of threads to use, which is 1 unless the model and every rule allow more."""
    allowed = model.allows_threads and all(rule.allows_threads for rule in task.rules)
    return parallel.thread_count(task.n_jobs) if allowed else 1


def _spans(count: int, chunking: Chunking, threads: int) -> list[slice]:
    """Equal ones, and a whole number per thread, so that no thread is left to finish alone."""
    team = chunking.team
    teams = -(-count // team)
    pieces = min(-(-count // (chunking.replicates * threads)) * threads, teams)
    ends = [min(teams * i // pieces * team, count) for i in range(1, pieces + 1)]
    return [slice(*pair) for pair in pairwise([0, *ends])]


def _on_threads(
    model: Model, task: Task, candidates: Candidates, plan: Plan, grids: list[int],
    chunking: Chunking,
) -> Iterator[Scored]:  # fmt: skip
    threads, count, tables = threads_for(model, task), len(task.data.y), chunking.models
    spans, positions = _spans(count, chunking, threads), np.arange(len(candidates))
    order = np.argsort(np.concatenate([positions[table] for table in tables]))
    is_in_order = np.array_equal(order, positions)

    def job(chunk: tuple[slice, slice | Indices]) -> list[Scores]:
        solved = model.solve(task.data.replicates(chunk[0]), candidates, chunk[1], plan, 1)
        return [score(solved[grid], rule) for rule, grid in zip(task.rules, grids, strict=True)]

    chunks = ((span, table) for span in spans for table in tables)
    results: Any = parallel.threaded_map(job, chunks, min(threads, len(spans) * len(tables)))
    bar = parallel.progress_bar(task.progress, count * len(candidates), "models")
    with closing(results), bar as advance:
        for span in spans:
            parts = []
            for table in tables:
                parts.append(next(results))
                advance(len(positions[table]) * (span.stop - span.start))
            joined = map(join_models, zip(*parts, strict=True))
            scored = [each if is_in_order else each.in_order(order) for each in joined]
            yield span, task._replace(data=task.data.replicates(span)), scored


def score_in_chunks(model: Model, task: Task, candidates: Candidates) -> Iterable[Scored]:
    """Each rule's scores on all of the candidates, for some replicates at a time."""
    (plan, grids), data = make_plan(task.method, task.rules), task.data
    if (models := len(candidates.columns)) > 1:
        _limits.check_output(models * plan.slots, "the values", "use fewer models or betas")
    if models > 1 or len(data.y) != 1:
        chunking = model.chunking(data, candidates, plan)
        if not 0 < len(data.y) <= chunking.replicates or len(chunking.models) > 1:
            return _on_threads(model, task, candidates, plan, grids, chunking)
    solved = model.solve(data, candidates, ALL, plan, task.n_jobs)
    scored = []
    for number, grid in enumerate(grids):  # a comprehension would show in the smallest fits
        scored.append(score(solved[grid], task.rules[number]))
    return ((ALL, task, scored),)


def choose(model: Model, task: Task) -> Iterator[Placed]:
    """Among a table of candidates, by rules that share their fits. Nothing is reviewed."""
    candidates: Any = task.search
    for span, own, scored in score_in_chunks(model, task, candidates):
        for number, scores in enumerate(scored):
            yield span, number, Choice(own, task.rules[number], candidates, scores)
