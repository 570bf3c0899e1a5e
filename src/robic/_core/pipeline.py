"""Joins the two ways to search, a fixed set of models and a stepwise walk, behind one call."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from robic import _limits
from robic._core.scores import Scores, choose, finish, score_in_chunks
from robic._core.solve import make_plan, user_coefficients
from robic._core.stepwise import StepwiseSearch
from robic._input.candidates import Candidates, from_predictors, resolve
from robic._input.problem import Problem
from robic._options import Method
from robic._typing import Codes, Floats, Indices
from robic.criteria import ICB, Averaged, Criterion, FixedBeta
from robic.errors import EXACT_FIT
from robic.models import Models, Stepwise

DEFAULT_CRITERION = ICB()


class Scored(NamedTuple):
    span: slice  # of the replicates
    number: int  # of the criterion
    candidates: Candidates
    scores: Scores


class Picks(NamedTuple):
    """Each replicate's choice, in the user's units."""

    coef: Floats
    scale: Floats
    beta: Floats
    status: Codes
    model_index: Indices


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
    if isinstance(beta, Criterion):
        return beta
    if isinstance(beta, str):
        if beta != "auto":
            raise ValueError(f"beta must be a number, 'auto' or a criterion, not {beta!r}")
        return DEFAULT_CRITERION
    return _fixed_beta(_limits.power(beta, "beta"))


def candidates_of(data: Problem, models: Models | None) -> Candidates:
    formulas = data.formula_models
    if models is None and formulas is not None and len(formulas) > 1:
        return from_predictors(data.schema, list(formulas.values()), tuple(formulas))
    return resolve(models, data.schema)


def search(
    data: Problem,
    models: Models | None,
    criteria: tuple[Criterion, ...],
    method: Method,
    n_jobs: int,
    progress: bool | str,
) -> Iterator[Scored]:
    """Close the iterator to stop its threads."""
    has_trials = data.trials is not None
    if isinstance(models, Stepwise):
        for number, criterion in enumerate(criteria):
            plan = make_plan(method, has_trials, (criterion,))
            candidates, scores = StepwiseSearch(data, models, plan, n_jobs, progress).run()
            yield Scored(
                slice(0, len(data.y)), number, candidates, finish(scores, criterion, method)
            )
        return
    candidates, plan = candidates_of(data, models), make_plan(method, has_trials, criteria)
    _limits.check_output(len(candidates) * plan.stops, "the values", "use fewer models or betas")
    chunks: Any = score_in_chunks(data, candidates, plan, n_jobs, progress)
    with closing(chunks):
        for span, all_scores in chunks:
            for number, scores in enumerate(all_scores):
                yield Scored(span, number, candidates, finish(scores, criteria[number], method))


def pick(scored: Scored, criterion: Criterion) -> Picks:
    candidates, replicates = scored.candidates, scored.scores.replicates
    choice = choose(scored.scores, candidates, isinstance(criterion, Averaged))
    coef = user_coefficients(candidates, candidates.all_columns, replicates.frames, choice.coef)
    scale = np.where(choice.status == EXACT_FIT, 0, choice.scale * replicates.spread)
    beta = np.take(criterion.betas, choice.beta_index)
    beta[choice.model_index < 0] = np.nan
    return Picks(coef, scale, beta, choice.status, choice.model_index)
