"""`fit_many` and `select_many`: many data sets of one shape."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, overload

import numpy as np

from robic import _limits
from robic._core import parallel, pipeline
from robic._core.choice import Choice, Replicates
from robic._core.pipeline import DEFAULT_CRITERION, as_criteria, beta_rule
from robic._input.candidates import Candidates, from_predictors, resolve
from robic._input.problem import Problem, many_data_sets
from robic._options import Method, read_options, takes_options
from robic.criteria import Criterion
from robic.errors import EXACT_FIT, INVALID, warn
from robic.families import Family
from robic.models import Models, Stepwise, as_models
from robic.results import Fits, Selections
from robic.results.batch import count_statuses


def _empty(
    count: int, candidates: Candidates, criterion: Criterion, family: Family, valued: bool
) -> Selections:
    width, grid = len(candidates.all_columns), (len(candidates), len(criterion.betas))
    size = count * max(width, grid[0] * grid[1] * valued)
    _limits.check_output(size, "the result", "pass fewer replicates, or use robic.simulate")
    return Selections(
        np.empty((count, width)), np.empty(count), np.empty(count), np.empty(count),
        np.empty(count, bool), (family.name, (family.wide() or family).name),
        np.empty(count, np.int8), candidates, np.empty(count, np.intp),
        np.empty((count * valued, *grid)), np.array(criterion.betas),
    )  # fmt: skip


def _store(result: Selections, span: Replicates, choice: Choice) -> None:
    linear = choice.predictor()
    result.coef[span], result.scale[span] = linear.to_user(linear.coef), choice.scale
    result.beta[span], result._codes[span] = choice.beta, choice.status
    result.model_index[span], result.dispersion[span] = choice.model_index, choice.alpha
    result._widened[span] = choice.method.family.name != result._families[0]
    if len(result.values):
        result.values[span] = choice.values()


def _warn_once(data: Problem, method: Method, results: list[Selections]) -> None:
    codes = np.maximum.reduce([result._codes for result in results])
    failed, notes = codes > EXACT_FIT, []
    if len(codes) and (codes == INVALID).all():
        data.check_support(method.family)  # no replicate can be fitted: the family is wrong
    if failed.any():
        notes.append(
            f"{failed.sum():,} of {len(codes):,} replicates failed and hold NaN "
            f"({count_statuses(codes[failed])}); see status"
        )
        for replicate in np.flatnonzero(codes == INVALID)[:1].tolist():
            try:
                data.replicates(slice(replicate, replicate + 1)).check_values(method.family)
            except ValueError as cause:
                notes.append(f"in replicate {replicate}, {cause}")
    aliased = np.logical_or.reduce([np.isnan(result.coef[~failed]).any(0) for result in results])
    if aliased.any():
        names = ", ".join(map(repr, np.array(results[0].names)[aliased].tolist()))
        notes.append(f"aliased in some replicates, and NaN there: {names}")
    if notes:
        warn("; ".join(notes))


def _run(
    call: str,
    X: Any,
    Y: Any,
    models: Models | None,
    criteria: tuple[Criterion, ...],
    n_jobs: int,
    progress: bool | str,
    given: dict[str, Any],
) -> list[Selections]:
    options, n_jobs = read_options(call, given), parallel.check_n_jobs(n_jobs)
    method, valued = options.method(), models is not None
    parallel.check_progress(progress)
    data = many_data_sets(X, Y, options)
    count, stepwise = len(data.y), isinstance(models, Stepwise)
    # A stepwise search's models are known only once it is over.
    known = from_predictors(data.schema, [[0]]) if stepwise else resolve(models, data.schema)
    results = [_empty(count, known, criterion, method.family, valued) for criterion in criteria]

    def store(span: Replicates, number: int, choice: Choice) -> None:
        if stepwise and results[number]._candidates is known:
            visited = choice.candidates
            results[number] = _empty(count, visited, choice.criterion, method.family, valued)
        _store(results[number], span, choice)

    if count:
        pipeline.run(data, models, criteria, method, n_jobs, progress, store)
    _warn_once(data, method, results)
    return results


@takes_options
def fit_many(
    X: Any,
    Y: Any,
    *,
    beta: float | str | Criterion = "auto",
    n_jobs: int = -1,
    progress: bool | str = "auto",
    **options: Any,
) -> Fits:
    """Fit one model to each of R data sets.

    A replicate that fails holds NaN and its status, and the batch warns once.

    Parameters
    ----------
    X : array of shape (R, n, p), (n, p) or (n,), frame, or None
        The predictors of each replicate, or those that all share.
    Y : array of shape (R, n)
        One response per row.
    progress : bool or "auto", default "auto"
        "auto" shows a bar for long jobs in a terminal or notebook.
    beta, n_jobs, **options
        As for `fit`. `weights`, `offset` and `trials` may also have shape (R, n).

    Returns
    -------
    Fits

    Examples
    --------
    >>> Y = np.random.default_rng(0).normal(size=(1000, 50))
    >>> robic.fit_many(np.arange(50), Y, beta=0.3).coef.shape
    (1000, 2)
    """
    (result,) = _run("fit_many", X, Y, None, (beta_rule(beta),), n_jobs, progress, options)
    return Fits(*(getattr(result, field.name) for field in fields(Fits)))


@overload
def select_many(
    X: Any, Y: Any, models: Any, criterion: Criterion = ..., **options: Any
) -> Selections: ...
@overload
def select_many(
    X: Any, Y: Any, models: Any, criterion: Mapping[str, Criterion], **options: Any
) -> dict[str, Selections]: ...
@takes_options
def select_many(
    X: Any,
    Y: Any,
    models: Any,
    criterion: Criterion | Mapping[str, Criterion] = DEFAULT_CRITERION,
    *,
    n_jobs: int = -1,
    progress: bool | str = "auto",
    **options: Any,
) -> Selections | dict[str, Selections]:
    """Choose a model and a beta on each of R data sets.

    Parameters
    ----------
    X, Y, n_jobs, progress, **options
        As for `fit_many`.
    models, criterion
        As for `select`.

    Returns
    -------
    Selections, or a dict of them

    Examples
    --------
    >>> Y = np.random.default_rng(0).normal(size=(1000, 50))
    >>> robic.select_many(np.arange(50), Y, robic.polynomials([0, 1, 2])).values.shape
    (1000, 3, 10)
    """
    criteria = as_criteria(criterion)
    results = _run("select_many", X, Y, as_models(models), criteria, n_jobs, progress, options)
    if isinstance(criterion, Criterion):
        return results[0]
    return dict(zip(criterion, results, strict=True))
