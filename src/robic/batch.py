"""`fit_many` and `select_many`: many data sets of one shape."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any, overload

import numpy as np

from robic import _limits
from robic._core import parallel
from robic._core.pipeline import DEFAULT_CRITERION, Scored, as_criteria, beta_rule, pick, search
from robic._input.candidates import Candidates, from_predictors, resolve
from robic._input.problem import Problem, many_data_sets
from robic._options import Method, make_method
from robic.criteria import Criterion
from robic.errors import EXACT_FIT, INVALID, warn
from robic.models import Models, Stepwise, as_models
from robic.results import Fits, Selections
from robic.results.batch import count_statuses
from robic.results.selection import admissible_values


def _empty(count: int, candidates: Candidates, criterion: Criterion, valued: bool) -> Selections:
    width, grid = len(candidates.all_columns), (len(candidates), len(criterion.betas))
    size = count * max(width, grid[0] * grid[1] * valued)
    _limits.check_output(size, "the result", "pass fewer replicates, or use robic.simulate")
    return Selections(
        np.empty((count, width)), np.empty(count), np.empty(count), np.empty(count, np.int8),
        candidates, np.empty(count, np.intp), np.empty((count * valued, *grid)),
        np.array(criterion.betas),
    )  # fmt: skip


def _store(result: Selections, scored: Scored, criterion: Criterion, method: Method) -> None:
    span, replicates = scored.span, scored.scores.replicates
    picks = pick(scored, criterion)
    result.coef[span], result.scale[span], result.beta[span] = picks.coef, picks.scale, picks.beta
    result._codes[span], result.model_index[span] = picks.status, picks.model_index
    if len(result.values):
        values = admissible_values(scored.scores.values)
        result.values[span] = criterion.reported(
            values, method, replicates.log_unit, replicates.rows
        )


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
    X: Any,
    Y: Any,
    models: Models | None,
    criteria: tuple[Criterion, ...],
    valued: bool,
    *,
    family: str = "gaussian",
    divergence: str = "dpd",
    intercept: bool = True,
    scale: float | None = None,
    start: Any = "robust",
    weights: Any = None,
    offset: Any = None,
    trials: Any = None,
    missing: str = "raise",
    n_jobs: int = -1,
    progress: bool | str = "auto",
) -> list[Selections]:
    method, n_jobs = make_method(family, divergence, scale, start), parallel.check_n_jobs(n_jobs)
    parallel.check_progress(progress)
    data = many_data_sets(X, Y, method.family, intercept, [weights, offset, trials], missing)
    count, walks = len(data.y), isinstance(models, Stepwise)
    # A walk's models are known only once it is over.
    known = from_predictors(data.schema, [[0]]) if walks else resolve(models, data.schema)
    results = [_empty(count, known, criterion, valued) for criterion in criteria]
    chunks: Any = search(data, models, criteria, method, n_jobs, progress)
    with closing(chunks):
        for scored in chunks if count else ():
            criterion = criteria[scored.number]
            if walks:
                results[scored.number] = _empty(count, scored.candidates, criterion, valued)
            _store(results[scored.number], scored, criterion, method)
    _warn_once(data, method, results)
    return results


def fit_many(X: Any, Y: Any, *, beta: float | str | Criterion = "auto", **options: Any) -> Fits:
    """Fit one model to each row of `Y`, which is (R, n).

    A 3-D `X`, (R, n, p), differs by replicate; a 1-D or 2-D one is shared. The options are those
    of `fit`, and `progress`; `weights`, `offset` and `trials` are (n,) or (R, n). A replicate that
    fails holds NaN and its status, and the batch warns once.
    """
    (result,) = _run(X, Y, None, (beta_rule(beta),), False, **options)
    return Fits(result.coef, result.scale, result.beta, result._codes, result._candidates)


@overload
def select_many(
    X: Any, Y: Any, models: Any, criterion: Criterion = ..., **options: Any
) -> Selections: ...
@overload
def select_many(
    X: Any, Y: Any, models: Any, criterion: Mapping[str, Criterion], **options: Any
) -> dict[str, Selections]: ...
def select_many(
    X: Any,
    Y: Any,
    models: Any,
    criterion: Criterion | Mapping[str, Criterion] = DEFAULT_CRITERION,
    **options: Any,
) -> Selections | dict[str, Selections]:
    """`select` on each row of `Y`. Data and options are as for `fit_many`."""
    results = _run(X, Y, as_models(models), as_criteria(criterion), True, **options)
    if isinstance(criterion, Criterion):
        return results[0]
    return dict(zip(criterion, results, strict=True))
