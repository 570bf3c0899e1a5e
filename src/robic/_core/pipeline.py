"""The one way from a problem to a result, for `fit`, `select`, the batches and `simulate`:

candidates -> family -> plan -> fits -> scores -> choice
"""

from collections import defaultdict

from robic._core import dense_core, widening
from robic._core.choice import Choice, Deliver, Job, Replicates, choose_in_chunks
from robic._core.chunks import threads_for
from robic._core.plan import make_plan
from robic._core.sparse import choose_sparsely
from robic._core.stepwise import StepwiseSearch
from robic._input.candidates import Candidates, from_predictors, resolve
from robic._input.problem import Problem
from robic._options import Method
from robic.criteria import AutoBeta, Criterion, FixedBeta
from robic.criteria.base import AUTO_BETA
from robic.models import Models, Sparse, Stepwise


def candidates_of(data: Problem, models: Models | None) -> Candidates:
    formulas = data.formula_models
    if models is None and formulas is not None and len(formulas) > 1:
        return from_predictors(data.schema, list(formulas.values()), tuple(formulas))
    return resolve(models, data.schema)


def run(data: Problem, models: Models | None, job: Job) -> None:
    """Choices are delivered as they are made, so that a batch need not hold every fit.

    A replicate that moves to a wider family may be delivered twice, and the last time counts.
    """
    if isinstance(models, Sparse):
        check_comparable(job.criteria)
        threaded = job._replace(n_jobs=threads_for(job.criteria, job.n_jobs))
        choose_sparsely(data, models, threaded, run_search)
        return
    search = models if isinstance(models, Stepwise) else candidates_of(data, models)
    if isinstance(search, Stepwise) or len(search.columns) > 1:
        check_comparable(job.criteria)
    run_search(data, search, job)


def run_search(data: Problem, search: Candidates | Stepwise, job: Job) -> None:
    """As `run`, for a table of candidates or a stepwise search."""
    criteria, method, deliver, n_jobs, _ = job
    if any(map(dense_core.applies, criteria)):
        deliver = dense_core.guarded(deliver, data, method, n_jobs)
        job = job._replace(deliver=deliver)
    if len(criteria) == 1:
        _run_alike(data, search, job)
        return

    # Criteria share fits only where each would have the same ones alone.
    alike = defaultdict(list)
    for number, criterion in enumerate(criteria):
        alone = number if isinstance(criterion, AutoBeta | FixedBeta) else None
        in_lockstep = data.is_batch and make_plan(method, data, (criterion,)).kernel.suits_lockstep
        widens = widening.applies(data, method, criterion)
        alike[alone, in_lockstep, criterion._is_guarded, widens].append(number)
    for numbers in alike.values():
        some = tuple(criteria[number] for number in numbers)
        _run_alike(data, search, job._replace(criteria=some, deliver=_renumbered(deliver, numbers)))


def _renumbered(deliver: Deliver, numbers: list[int]) -> Deliver:
    return lambda which, number, choice: deliver(which, numbers[number], choice)


def _run_alike(data: Problem, search: Candidates | Stepwise, job: Job) -> None:
    """For criteria that share one decision about the family."""
    first, method = job.criteria[0], job.method
    groups: list[tuple[Replicates, Method]] = [(slice(0, len(data.y)), method)]
    if widening.applies(data, method, first):
        if isinstance(first, AutoBeta) and isinstance(search, Candidates):
            widening.fit_automatically(data, search, job)
            return
        groups = widening.group_by_family(data, search, method, job.n_jobs)
    if isinstance(search, Stepwise):
        _run_stepwise(data, search, groups, job)
        return
    for which, own in groups:
        choose_in_chunks(data, which, search, job if own is method else job._replace(method=own))


def _run_stepwise(
    data: Problem, search: Stepwise, groups: list[tuple[Replicates, Method]], job: Job
) -> None:
    """Each group of replicates has its own family. All of them share one table of models."""
    for number, criterion in enumerate(job.criteria):
        searches = []
        for which, own in groups:
            some, plan = data.replicates(which), make_plan(own, data, (criterion,))
            searches.append(StepwiseSearch(some, search, plan, job.n_jobs, job.progress))
            searches[-1].run()
        seen = set().union(*(each.seen for each in searches))
        for (which, own), each in zip(groups, searches, strict=True):
            job.deliver(which, number, Choice(own, criterion, *each.gather(seen)))


def check_comparable(criteria: tuple[Criterion, ...]) -> None:
    for criterion in criteria:
        if not criterion.compares_models:
            name = "beta='auto'" if criterion == AUTO_BETA else type(criterion).__name__
            raise ValueError(f"{name} chooses beta for one model; it cannot compare models")
