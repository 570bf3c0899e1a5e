"""The one way from a problem to a result, for `fit`, `select`, the batches and `simulate`:

candidates -> plan -> fits -> scores -> choice
"""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from robic import _limits
from robic._core.choice import Choice
from robic._core.chunks import score_in_chunks
from robic._core.plan import make_plan
from robic._core.scores import Scores
from robic._core.stepwise import StepwiseSearch
from robic._input.candidates import Candidates, from_predictors, resolve
from robic._input.problem import Problem
from robic._options import Method
from robic.criteria import ICB, Criterion, FixedBeta
from robic.models import Models, Stepwise

DEFAULT_CRITERION = ICB()

# Takes some replicates, the number of a criterion, and that criterion's choice on them.
Deliver = Callable[[slice, int, Choice], None]


def as_criteria(criterion: Any) -> tuple[Criterion, ...]:
    """One criterion, or the values of a dictionary of them."""
    criteria = tuple(criterion.values()) if isinstance(criterion, Mapping) else (criterion,)
    for each in criteria or [criterion]:
        if not isinstance(each, Criterion):
            raise TypeError(
                f"criterion must be one such as robic.ICB(), or a dict of them, not {each!r}"
            )
    return criteria


@lru_cache(maxsize=64)
def _fixed_beta(beta: float) -> Criterion:
    return FixedBeta((beta,))


def beta_rule(beta: Any) -> Criterion:
    """What the `beta` argument stands for."""
    if isinstance(beta, str):
        if beta != "auto":
            raise ValueError(f"beta must be a number, 'auto' or a criterion, not {beta!r}")
        return DEFAULT_CRITERION
    if type(beta) is not float and isinstance(beta, Criterion):
        return beta
    return _fixed_beta(_limits.power(beta, "beta"))


def candidates_of(data: Problem, models: Models | None) -> Candidates:
    formulas = data.formula_models
    if models is None and formulas is not None and len(formulas) > 1:
        return from_predictors(data.schema, list(formulas.values()), tuple(formulas))
    return resolve(models, data.schema)


def run(
    data: Problem,
    models: Models | None,
    criteria: tuple[Criterion, ...],
    method: Method,
    n_jobs: int,
    progress: bool | str,
    deliver: Deliver,
) -> None:
    """Choices are delivered as they are made, so that a batch need not hold every fit."""
    trials_given = data.trials is not None
    if isinstance(models, Stepwise):
        for number, criterion in enumerate(criteria):
            plan = make_plan(method, trials_given, (criterion,))
            _check_comparable(plan.criteria)
            visited, scores = StepwiseSearch(data, models, plan, n_jobs, progress).run()
            deliver(slice(0, len(data.y)), number, Choice(method, criterion, visited, scores))
        return

    candidates, plan = candidates_of(data, models), make_plan(method, trials_given, criteria)
    if (count := len(candidates.columns)) > 1:
        _check_comparable(criteria)
        _limits.check_output(count * plan.slots, "the values", "use fewer models or betas")

    def choose(span: slice, scored: list[Scores]) -> None:
        for number, scores in enumerate(scored):
            deliver(span, number, Choice(method, criteria[number], candidates, scores))

    score_in_chunks(data, candidates, plan, n_jobs, progress, choose)


def _check_comparable(criteria: tuple[Criterion, ...]) -> None:
    for criterion in criteria:
        if not criterion.compares_models:
            name = type(criterion).__name__
            raise ValueError(f"{name} chooses beta for one model; it cannot compare models")
