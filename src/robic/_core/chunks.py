"""Cuts replicates and models into chunks, scores them on threads, and joins them in order."""

from collections.abc import Callable
from contextlib import closing
from itertools import pairwise
from typing import Any

from robic._core import parallel
from robic._core.backend import kernels
from robic._core.plan import Plan
from robic._core.scores import Scores, join_models
from robic._core.solve import score_models
from robic._input.candidates import Candidates
from robic._input.problem import Problem
from robic._typing import Columns
from robic.criteria import Criterion

CHUNK_WORK = 1e8  # about 25 ms: long beside a thread's overhead, short beside a person's patience
CHUNK_NUMBERS = 2**20  # in the kernels' output, which then fits in the last cache
LEAST_MODELS = 8  # per chunk, so that a short run of nested models shares its basis


def _chunk_shape(n: int, candidates: Candidates, plan: Plan, team: int) -> tuple[int, int]:
    """The most replicates and models per chunk. Only the latter can affect rounding.

    The replicates are a multiple of `team`, the number that the kernels fit side by side.
    """
    models, width = candidates.columns.shape
    # A rough count of operations. The search costs ten fits, and a pass's overhead 100 rows.
    work = (plan.fits + 10) * (n + 100) * (width * width + 50) / 8
    fits = int(min(CHUNK_WORK / work, CHUNK_NUMBERS / (plan.slots * (width + 10))))
    return max(fits // (models * team), 1) * team, min(max(fits // team, LEAST_MODELS), models)


def threads_for(criteria: tuple[Criterion, ...], n_jobs: int) -> int:
    """The number of threads to use, which is 1 unless every criterion allows more."""
    return parallel.thread_count(n_jobs) if all(c._allows_threads for c in criteria) else 1


def score_in_chunks(
    data: Problem,
    candidates: Candidates,
    plan: Plan,
    n_jobs: int,
    progress: bool | str,
    deliver: Callable[[slice, list[Scores]], None],
) -> None:
    """Delivers some replicates and each criterion's scores on all of the models, in order."""
    (count, n), models = data.y.shape, len(candidates.columns)
    in_lockstep = data.is_batch and kernels.can_run_in_lockstep(
        plan.kernel, data, candidates.columns.shape[1], plan.method.known_scale
    )
    team = kernels.TEAM_SIZE if in_lockstep else 1
    step, model_step = (1, 1) if count == models == 1 else _chunk_shape(n, candidates, plan, team)
    if 0 < count <= step and models == model_step:
        deliver(slice(0, count), score_models(data, candidates, candidates.columns, plan, n_jobs))
        return

    # Equal spans, a whole number per thread, so that no thread is left to finish alone.
    threads = threads_for(plan.criteria, n_jobs)
    teams = -(-count // team)
    pieces = min(-(-count // (step * threads)) * threads, teams)
    ends = [min(teams * i // pieces * team, count) for i in range(1, pieces + 1)]
    spans = [slice(*pair) for pair in pairwise([0, *ends])]
    tables = [candidates.columns[i : i + model_step] for i in range(0, models, model_step)]
    chunks = ((span, table) for span in spans for table in tables)

    def job(chunk: tuple[slice, Columns]) -> list[Scores]:
        return score_models(data.replicates(chunk[0]), candidates, chunk[1], plan, 1)

    results: Any = parallel.threaded_map(job, chunks, min(threads, len(spans) * len(tables)))
    with closing(results), parallel.progress_bar(progress, count * models, "models") as advance:
        for span in spans:
            parts = []
            for table in tables:
                parts.append(next(results))
                advance(len(table) * (span.stop - span.start))
            deliver(span, list(map(join_models, zip(*parts, strict=True))))
