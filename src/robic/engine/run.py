"""The one loop. A single call, a batch, a bootstrap and a study all read its choices."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any

from robic._backend import parallel
from robic._method import GivenStart, Method
from robic.data.candidates import Candidates
from robic.data.column_sets import Sparse, Stepwise
from robic.data.data import Data
from robic.data.groups import Stack
from robic.engine.choice import Placed
from robic.engine.chunks import choose, threads_for
from robic.engine.model import Model
from robic.engine.plan import Task, within
from robic.engine.rules import BetaRule, ByCriterion
from robic.engine.sparse import choose_sparsely
from robic.engine.stepwise import TooFewRows, choose_stepwise


def new_task(
    model: Model,
    data: Data,
    method: Method,
    rules: tuple[BetaRule, ...],
    n_jobs: int = 1,
    progress: bool | str = False,
) -> Task:
    """Raises unless the model, the data and the rules go together."""
    search = model.search(data, method, rules)
    if not isinstance(search, Candidates) or len(search.columns) > 1:
        for rule in rules:
            rule.check_compares_models()
        if isinstance(method.start, GivenStart):
            raise ValueError("start can be a vector only where there is one candidate model")
    return Task(data, search, rules, method, method, n_jobs, progress)


def _by_shared_fits(model: Model, task: Task) -> list[tuple[Sequence[int], Task]]:
    """The numbers of some rules, and their task. They share the fits that each would have alone."""
    if len(task.rules) == 1:
        return [((0,), task)]
    alike = defaultdict(list)
    for number, rule in enumerate(task.rules):
        shares = isinstance(rule, ByCriterion)
        alike[(type(rule), model.company(task, rule)) if shares else number].append(number)
    return [
        (numbers, task._replace(rules=tuple(task.rules[number] for number in numbers)))
        for numbers in alike.values()
    ]


def run(model: Model, task: Task) -> Iterator[Placed]:
    """Yields each rule's choice on each replicate once, as it is made.

    So a batch need not hold every fit. Close the iterator to stop its threads.
    """
    if type(task.search) is Sparse:  # it proposes each replicate's candidates, to be judged here
        threaded = task._replace(n_jobs=threads_for(model, task))
        yield from choose_sparsely(threaded, task.search, partial(run, model))
        return
    search = choose_stepwise if type(task.search) is Stepwise else choose
    for numbers, alike in _by_shared_fits(model, task):
        for prepared, own in model.prepare(alike):
            for span, number, choice in search(model, own):
                for part, reviewed in model.review(choice, task.n_jobs):
                    yield within(prepared, within(span, part)), numbers[number], reviewed


def run_stacks(model: Model, task: Task, stacks: list[Stack]) -> Iterator[Placed]:
    """As `run`, on data sets of unequal size, which take the place of the task's own.

    A large stack of equal ones has all the threads to itself, and the small ones take one each.
    """

    def choices(stack: Stack, own: Task) -> Iterator[Placed]:
        # Groups that are too small for a backward search fail, and the others go on.
        with suppress(*[TooFewRows] * (not stack.data.is_batch)):
            for which, number, choice in run(model, own._replace(data=stack.data)):
                yield within(stack.which, which), number, choice

    threads, alone = threads_for(model, task), task._replace(n_jobs=1, progress=False)
    sizes = [count * n for count, n in (stack.data.shape for stack in stacks)]
    share, small = sum(sizes) / (parallel.QUEUED_PER_THREAD * threads), []
    for stack, size in zip(stacks, sizes, strict=True):
        if size < share:
            small.append(stack)
        else:
            yield from choices(stack, task)
    results: Any = parallel.threaded_map(
        lambda stack: list(choices(stack, alone)), small, min(threads, len(small))
    )
    with closing(results):
        for placed in results:
            yield from placed
