"""Runs the pipeline on groups of unequal size, one stack of equal ones at a time."""

from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import Any

from robic._core import parallel, pipeline
from robic._core.choice import Choice, Job, Replicates
from robic._core.chunks import threads_for
from robic._core.stepwise import TooFewRows
from robic._input.groups import Stack
from robic._options import Method
from robic.criteria import Criterion
from robic.models import Models


def run_stacks(
    stacks: list[Stack],
    models: Models | None,
    criteria: tuple[Criterion, ...],
    method: Method,
    n_jobs: int,
    progress: bool | str,
    deliver: Callable[[Stack, Replicates, int, Choice], None],
) -> None:
    """A large stack has all the threads to itself, and the small ones take one each."""

    def run(stack: Stack, n_jobs: int = 1, progress: bool | str = False) -> None:
        # Groups that are too small for a backward search fail, and the others go on.
        with suppress(TooFewRows):
            job = Job(criteria, method, partial(deliver, stack), n_jobs, progress)
            pipeline.run(stack.data, models, job)

    threads = threads_for(criteria, n_jobs)
    share = sum(stack.data.y.size for stack in stacks) / (parallel.QUEUED_PER_THREAD * threads)
    small = [stack for stack in stacks if stack.data.y.size < share]
    for stack in stacks:
        if stack.data.y.size >= share:
            run(stack, n_jobs, progress)
    results: Any = parallel.threaded_map(run, small, min(threads, len(small)))
    total = sum(len(stack.data.y) for stack in small)
    with (
        closing(results),
        parallel.progress_bar(progress if small else False, total, "groups") as advance,
    ):
        for stack, _ in zip(small, results, strict=True):
            advance(len(stack.data.y))
