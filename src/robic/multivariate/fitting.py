"""The public calls for a location and a covariance."""

from contextlib import closing
from typing import Any

import numpy as np

from robic import _limits
from robic._core import parallel
from robic._input.arrays import as_frame, to_floats, wrapped
from robic._input.data_sets import many_data_sets, one_data_set
from robic._input.problem import Problem
from robic._options import STARTS, Method, Options
from robic._typing import Floats
from robic.criteria.arguments import beta_rule
from robic.criteria.base import AutoBeta, Criterion, FixedBeta
from robic.errors import COLLAPSED, CONVERGED, EXACT_FIT, INVALID, STATUSES, FitError, warn
from robic.multivariate.batch import Covariances
from robic.multivariate.choice import check_criterion
from robic.multivariate.result import Covariance
from robic.multivariate.solutions import Solutions, joined, one_replicate
from robic.multivariate.solve import solve, solve_within_plane
from robic.results.batch import count_statuses

MAX_COLUMNS = 500  # each step costs the cube of their number
# Rows times squared columns, in one task of a batch: about 25 ms, as for regression.
CHUNK_WORK = 4e6
LEAST_VARIANCE = 1e-300  # it and its inverse are doubles with all their digits


def read_options(
    beta: Any, divergence: str, start: str, weights: Any, weight_kind: str, missing: str
) -> tuple[Criterion, Options]:
    rule = beta_rule(beta)
    if _limits.one_of(start, "start", *STARTS) != "robust" and isinstance(rule, AutoBeta):
        raise ValueError(f"start={start!r} needs a number or a criterion for beta, not 'auto'")
    check_criterion(rule)
    _limits.one_of(weight_kind, "weight_kind", "auto", "frequency", "sampling")
    return rule, Options(
        divergence=divergence,
        start=start,
        weights=weights,
        weight_kind=weight_kind,
        missing=missing,
    )


def _check_size(x: Any, rule: Criterion) -> None:
    p = _limits.integer(x.shape[2], "the number of columns of X", 1, MAX_COLUMNS)
    _limits.check_output(len(rule.betas) * p * p, "the grid of covariances", "use fewer betas")


def read_rows(X: Any, options: Options) -> Problem:
    """As a regression's predictors are read. The response is a placeholder."""
    if type(X) is not np.ndarray and as_frame(X := wrapped(X)) is None:
        X = to_floats(X, "X")
    if not X.shape:
        raise ValueError("X must have shape (n, p), not ()")
    return one_data_set(X, np.zeros(len(X)), options)


def _live_rows(data: Problem) -> Any:
    """Of each replicate: the rows of positive weight, or their total weight if that is less."""
    if data.weights is None:
        return data.x.shape[1]
    return np.minimum((data.weights > 0).sum(1), data.weights.sum(1))


def _failure(data: Problem, status: int, rule: Criterion, method: Method) -> FitError:
    if status == INVALID:
        data.check_values(method.family)
        reason = "a value is over 1e100 times its column's spread, which only a robust fit bears"
        if not isinstance(rule, (AutoBeta, FixedBeta)):
            reason = f"the criterion rules out every beta, or {reason}"
    elif status == COLLAPSED:
        reason = "it closes in on a minority of the rows; use a smaller beta, or beta='auto'"
        if isinstance(rule, AutoBeta):
            reason = "the rows differ in size by more than the digits of a double"
    else:
        reason = "the descent reached no minimum"
    at = f" at beta = {rule.betas[0]:g}" if isinstance(rule, FixedBeta) else ""
    return FitError(f"there is no covariance{at}: {reason}", STATUSES[status])


def _check_range(of_free_columns: Floats, whole: Floats) -> None:
    """The two covariances differ in an exact fit, whose other columns may have no variance."""
    # Python's floats are faster on so few numbers, and overflow without a warning.
    least = min(of_free_columns.diagonal().tolist(), default=1.0)
    if not (least > LEAST_VARIANCE and sum(whole.diagonal().tolist()) < 1 / LEAST_VARIANCE):
        raise ValueError(
            f"a column's variance is outside the range of {LEAST_VARIANCE:g} to "
            f"{1 / LEAST_VARIANCE:g} that a covariance matrix can hold; rescale X"
        )


def fit_rows(data: Problem, rule: Criterion, method: Method) -> Covariance:
    """With no more rows than columns, the result is the plane through them."""
    _check_size(data.x, rule)
    data.x = data.x.copy()
    if data.weights is not None:
        data.weights = data.weights.copy()
    solution, plane = solve(data, rule, method), None
    if solution.status[0] == EXACT_FIT:
        plane, solution = solve_within_plane(data, solution, rule, method)
    if solution.status[0] != CONVERGED:
        raise _failure(data, solution.status[0], rule, method)
    cloud = Covariance(data, solution, plane, rule)
    _check_range(solution.estimates.covariance[0], cloud.covariance)
    if plane is not None:
        warn("; ".join(cloud._plane_notes()))
    return cloud


def covariance(
    X: Any,
    beta: float | str | Criterion = "auto",
    divergence: str = "dpd",
    *,
    start: str = "robust",
    weights: Any = None,
    weight_kind: str = "auto",
    missing: str = "raise",
) -> Covariance:
    """Estimate the location and covariance of rows that include outliers, and flag those.

    Parameters
    ----------
    X : array of shape (n, p) or (n,), or frame
        More rows than columns, and at most 500 columns.
    beta : float, "auto" or a criterion, default "auto"
        The robustness level; 0 gives the mean and the maximum likelihood covariance. "auto" takes
        a level that suits p, sets aside a separate cloud or many copies of one row, and takes in
        the tail of a skewed table.
        A criterion such as `ICB()`, or a function of a `Covariance`, chooses from its grid.
    divergence : {"dpd", "gamma"}, default "dpd"
    start : {"robust", "mle", "lowest"}, default "robust"
        Which minimum is the estimate: that reached from a high-breakdown search, that from the
        mean and covariance of all the rows, or the one with less loss. beta="auto" takes the first.
    weights : array of shape (n,) or str, optional
        A string names a column of X.
    weight_kind : {"auto", "frequency", "sampling"}, default "auto"
        As for `fit`.
    missing : {"raise", "drop"}, default "raise"
        What to do with a row that has a missing value.

    Returns
    -------
    Covariance

    Raises
    ------
    FitError
        If there are too few rows, or the given beta has no minimum that describes most of them.

    Warns
    -----
    FitWarning
        If columns are constant or collinear, or most rows lie on a plane.

    Examples
    --------
    >>> robic.covariance(robic.datasets.hbk()).outlier_labels
    [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13]
    """
    rule, options = read_options(beta, divergence, start, weights, weight_kind, missing)
    method, data = options.method(), read_rows(X, options)
    rows, p = _live_rows(data), data.x.shape[2]
    if rows <= p:
        counted = "rows" if weights is None else "rows of positive weight, and a total weight,"
        raise FitError(
            f"a covariance needs more {counted} than columns, but n = {np.min(rows):g} and p = {p}"
            + data.describe_dropped_rows("; ")
        )
    return fit_rows(data, rule, method)


def _solve_in_chunks(
    data: Problem, rule: Criterion, method: Method, n_jobs: int, progress: bool | str
) -> list[Solutions]:
    count, n, p = data.x.shape
    step = max(int(CHUNK_WORK / (len(rule.betas) * (n + 100) * (p + 3) ** 2)), 1)
    firsts = range(0, count, step)

    def job(first: int) -> Solutions:
        return solve(data.replicates(slice(first, first + step)), rule, method)

    threads = min(parallel.thread_count(n_jobs), len(firsts)) if rule._allows_threads else 1
    parts = []
    results: Any = parallel.threaded_map(job, firsts, threads)
    with closing(results), parallel.progress_bar(progress, count, "replicates") as advance:
        for _, part in zip(firsts, results, strict=True):
            parts.append(part)
            advance(len(part.status))
    return parts


def covariance_many(
    X: Any,
    beta: float | str | Criterion = "auto",
    divergence: str = "dpd",
    *,
    start: str = "robust",
    weights: Any = None,
    weight_kind: str = "auto",
    missing: str = "raise",
    n_jobs: int = -1,
    progress: bool | str = "auto",
) -> Covariances:
    """Estimate the location and covariance of each of R data sets.

    A replicate that fails holds NaN and its status, and the batch warns once.

    Parameters
    ----------
    X : array of shape (R, n, p)
    beta, divergence, start, weight_kind, missing
        As for `covariance`.
    weights : array of shape (n,) or (R, n), optional
    n_jobs : int, default -1
        Threads; -1 is one per core. The result does not depend on it.
    progress : bool or "auto", default "auto"
        "auto" shows a bar for long jobs in a terminal or notebook.

    Returns
    -------
    Covariances

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(1000, 100, 3))
    >>> robic.covariance_many(X).covariance.shape
    (1000, 3, 3)
    """
    rule, options = read_options(beta, divergence, start, weights, weight_kind, missing)
    method, n_jobs = options.method(), parallel.check_n_jobs(n_jobs)
    parallel.check_progress(progress)
    x = to_floats(X, "X")
    if x.ndim != 3 or not len(x):
        raise ValueError(f"X must have shape (R, n, p) with R at least 1, not {x.shape}")
    _check_size(x, rule)
    _limits.check_output(len(x) * x.shape[2] ** 2, "the covariances", "fit fewer at a time")
    data = many_data_sets(x.copy(), np.broadcast_to(0.0, x.shape[:2]), options)
    if data.weights is not None:
        data.weights = data.weights.copy()

    solutions = joined(_solve_in_chunks(data, rule, method, n_jobs, progress), data)
    status, exact = solutions.status, {}
    status[np.broadcast_to(_live_rows(data) <= x.shape[2], len(x))] = INVALID
    for replicate in np.flatnonzero(status == EXACT_FIT).tolist():
        own, flat_fit = one_replicate(data, solutions, replicate)
        plane, inner = solve_within_plane(own, flat_fit, rule, method)
        if inner.status[0] == CONVERGED:
            exact[replicate] = Covariance(own, inner, plane, rule)
        else:
            status[replicate] = inner.status[0]
    if (status != CONVERGED).any():
        warn(f"not every replicate has a covariance of full rank: {count_statuses(status)}")
    return Covariances(data, solutions, exact, rule)
