"""`fit` and `select`: one data set."""

from collections.abc import Mapping
from typing import Any, overload

import numpy as np

from robic._core import parallel
from robic._core.pipeline import (
    DEFAULT_CRITERION,
    Scored,
    as_criteria,
    beta_rule,
    candidates_of,
    search,
)
from robic._core.scores import SHARED_ROWS, best_models, run_fits
from robic._core.solve import FACTS, Replicates, make_plan
from robic._input.candidates import Candidates
from robic._input.problem import Problem, frame_for_formulas, is_formula_list, one_data_set
from robic._options import Method, make_method
from robic._typing import Floats
from robic.criteria import Criterion, FixedBeta
from robic.errors import EXACT_FIT, STATUSES
from robic.models import as_models
from robic.results import Fit, Selection, diagnostics
from robic.results.predictor import LinearPredictor


def _copied(array: Floats, n_jobs: int) -> Floats:
    n = array.shape[1]
    if n < SHARED_ROWS:
        return array.copy()
    copy, threads = np.empty_like(array), parallel.thread_count(n_jobs)
    spans = [slice(n * part // threads, n * (part + 1) // threads) for part in range(threads)]
    list(parallel.threaded_map(lambda at: np.copyto(copy[:, at], array[:, at]), spans, threads))
    return copy


def _detach(data: Problem, n_jobs: int) -> None:
    """Results are computed lazily, so they must not see later changes to the caller's arrays.

    The kernels have freed their workspace by now, so the copy does not raise the peak memory.
    """
    for name, array in data.arrays().items():
        setattr(data, name, _copied(array, n_jobs))


def _make_fit(
    curve: LinearPredictor,
    data: Problem,
    method: Method,
    beta: float,
    code: int,
    scale: float,
    rank: float,
    facts: Floats,
) -> Fit:
    off_centre = Replicates(curve.frames, facts).rows_off_centre(data.schema.width)[0]
    diagnostics.warn_about_fit(curve, data, beta, code == EXACT_FIT, rank, off_centre)
    return Fit(curve, data, method, beta, STATUSES[code], float(scale), float(facts[0, 1]))


def _fit_once(
    data: Problem, candidates: Candidates, rule: Criterion, method: Method, n_jobs: int
) -> Fit:
    """One model at one beta leaves nothing to choose."""
    plan = make_plan(method, data.trials is not None, (rule,))
    status, coef, marks, frames, facts = run_fits(
        data, candidates, candidates.columns, plan, n_jobs
    )
    if (code := status.item()) > EXACT_FIT:
        diagnostics.raise_failure(data, candidates, method, status, facts[0, 0])
    curve = LinearPredictor(data.reader(), candidates, candidates.model(0), frames, coef[0, 0, 0])
    return _make_fit(curve, data, method, rule.betas[0], code, marks.item(), facts[0, FACTS], facts)


def _selection(data: Problem, scored: Scored, criterion: Criterion, method: Method) -> Selection:
    candidates, scores = scored.candidates, scored.scores
    facts, index = scores.replicates.facts, int(best_models(scores)[0])
    if scores.best[0, index] == np.inf:
        diagnostics.raise_failure(data, candidates, method, scores.status, facts[0, 0])
    diagnostics.warn_about_skipped(candidates, scores.status[0], facts[0, 0])
    columns, at = candidates.model(index), scores.beta_index[0, index]
    coef = scores.coef[0, index, : len(columns)]
    curve = LinearPredictor(data.reader(), candidates, columns, scores.replicates.frames, coef)
    best = _make_fit(
        curve, data, method, criterion.betas[at], scores.status[0, index, at],
        scores.scale[0, index], scores.rank[0, index], facts,
    )  # fmt: skip
    return Selection(best, index, criterion, candidates, scores)


def fit(
    X: Any,
    y: Any,
    *,
    beta: float | str | Criterion = "auto",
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
) -> Fit:
    """Fit one model robustly.

    Parameters
    ----------
    X, y
        Predictors, (n, p), (n,), a data frame or None, and the response; or a formula and a frame.
    beta
        The robustness level: 0 is maximum likelihood. "auto" lets `ICB()` choose it, and any
        other criterion may stand here too.
    family
        "gaussian", "poisson", "binomial" or "exponential".
    divergence
        "dpd", the density power divergence, or "gamma".
    intercept
        Whether to add one.
    scale
        A known sigma. By default it is estimated.
    start
        "robust", "mle", or a vector of the coefficients and then log(scale). The estimate is the
        local minimum reached from there.
    weights, offset, trials
        Per row: frequencies, a term added to the linear predictor, and the binomial denominator.
        With a frame, each may name a column.
    missing
        "raise", or "drop" to leave out rows with NaN or masked values.
    n_jobs
        Threads; -1 is one per core. It never changes a result.

    Raises
    ------
    FitError
        If there is no admissible minimum.
    """
    method, rule = make_method(family, divergence, scale, start), beta_rule(beta)
    n_jobs = parallel.check_n_jobs(n_jobs)
    data = one_data_set(X, y, method.family, intercept, [weights, offset, trials], missing)
    candidates = candidates_of(data, None)
    if len(candidates) > 1:
        raise TypeError("fit takes one formula; robic.select chooses among several")
    if type(rule) is FixedBeta:
        result = _fit_once(data, candidates, rule, method, n_jobs)
    else:
        (scored,) = search(data, None, (rule,), method, n_jobs, False)
        result = _selection(data, scored, rule, method).best
    _detach(data, n_jobs)
    return result


@overload
def select(
    X: Any, y: Any, models: Any = None, criterion: Criterion = ..., **options: Any
) -> Selection: ...
@overload
def select(
    X: Any, y: Any, models: Any, criterion: Mapping[str, Criterion], **options: Any
) -> dict[str, Selection]: ...
def select(  # type: ignore[misc]
    X: Any,
    y: Any,
    models: Any = None,
    criterion: Criterion | Mapping[str, Criterion] = DEFAULT_CRITERION,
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
) -> Selection | dict[str, Selection]:
    """Fit every candidate model at every beta of the criterion, and choose both.

    Parameters
    ----------
    X, y
        As for `fit`. X may also be a list of formulas, which are then the candidates.
    models
        `polynomials(...)`, `nested()`, `all_subsets()`, `stepwise()`, a list of lists of column
        numbers or names, or a list of formulas. By default, only the model with every column.
    criterion
        A rule such as `ICB()`. A dict of rules shares the fits and returns a dict of selections.
    progress
        "auto" shows a bar for long searches in a terminal or notebook.

    The other options are those of `fit`.
    """
    method, criteria = make_method(family, divergence, scale, start), as_criteria(criterion)
    n_jobs = parallel.check_n_jobs(n_jobs)
    parallel.check_progress(progress)
    if is_formula_list(models):
        X, y, models = models, frame_for_formulas(X, y, models), None
    models = None if models is None else as_models(models)
    data = one_data_set(X, y, method.family, intercept, [weights, offset, trials], missing, models)
    selections = []
    for scored in list(search(data, models, criteria, method, n_jobs, progress)):
        selections.append(_selection(data, scored, criteria[scored.number], method))
    _detach(data, n_jobs)
    if isinstance(criterion, Criterion):
        return selections[0]
    return dict(zip(criterion, selections, strict=True))
