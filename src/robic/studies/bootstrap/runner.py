"""`bootstrap`: draws the replicates a block at a time, and keeps only each one's outcome."""

from typing import Any, NamedTuple

import numpy as np

from robic import _limits
from robic._backend import parallel
from robic._typing import Columns, Floats
from robic.data.data import Data
from robic.engine.choice import Choice
from robic.engine.model import Model
from robic.engine.plan import Task, within
from robic.engine.run import run
from robic.errors import STATUSES, FitError, warn
from robic.models.linear.without_rows import FitWithoutRows
from robic.results import Result, Selection
from robic.results.collector import count_statuses
from robic.studies.bootstrap.neighbours import PlainIntervals, generators, plain_intervals
from robic.studies.bootstrap.record import Record
from robic.studies.bootstrap.result import Bootstrap
from robic.studies.bootstrap.schemes import BLOCK_CELLS, RandomWeights, Scheme, random_signs

MAX_REPLICATES = 10**7  # an interval's ends are then known to a thousandth of its width
# Enough to fill the lanes of many threads, and few enough for a search to keep every model seen.
BLOCK_REPLICATES = 1024
QUIET_FAILURES = 0.025  # with more, the failures could be a whole tail of a 95% interval


class Procedure(NamedTuple):
    """A choice of model and beta, with the data that it was made on."""

    model: Model
    task: Task
    names: list[str]
    columns: Columns  # that are tracked, among all of the candidates'
    estimate: Floats  # what it gave on the data itself


def _of_result(result: Result, n_jobs: int) -> Procedure:
    """With the method as it was asked for, so that each replicate makes its own decisions."""
    origin, data, alone = result.origin, result.data, result.origin.alone()
    columns = alone.model(0)
    if origin.model.shares_coefficients:
        used = np.isin(range(data.schema.width), alone.predictors(columns))
        data = data if used.all() else data._replace(used_columns=used)
    task = Task(data, alone, (origin.rule,), origin.asked, origin.asked, n_jobs)
    return Procedure(
        origin.model, task, list(alone.names(columns)), columns, result.parameters.copy()
    )


def _of_selection(selection: Selection, n_jobs: int) -> Procedure:
    model, choice, candidates = selection.model_set, selection.choice, selection.candidates
    task, columns = choice.task(n_jobs)._replace(method=choice.asked), candidates.all_columns
    return Procedure(
        model, task, list(candidates.names(columns)), columns, _tracked(model, choice)[0]
    )


def _tracked(model: Model, choice: Choice) -> Floats:
    """The parameters of a model that lost have no value, unless the winner shares them."""
    coef = model.estimates(choice).coef
    return (
        coef
        if model.shares_coefficients
        else np.where(choice.candidates.held(choice.winner), coef, np.nan)
    )


def _scheme(result: Result, selection: Selection | None, data: Data, n_jobs: int) -> Scheme:
    if result.symmetric_residuals is None:
        return RandomWeights(data)
    fits, shares = generators(selection, n_jobs) if selection else ([result], np.ones(1))
    return random_signs(data, fits, shares)


def _failures(record: Record) -> list[str]:
    """A note on the replicates that failed, which is also a warning where they are many."""
    codes, count = record.codes[~record.succeeded], len(record.codes)
    if not len(codes):
        return []
    note = f"{len(codes):,} of {count:,} replicates failed ({count_statuses(codes)})"
    if len(codes) == count:
        raise FitError(note, STATUSES[codes.min()])
    note += ", and are left out"
    if len(codes) > QUIET_FAILURES * count:
        warn(f"{note}, so the intervals may be too narrow")
    return [note]


def bootstrap(
    fit_or_selection: Result | Selection,
    replicates: int = 2000,
    rng: Any = 0,
    *,
    n_jobs: int = -1,
    progress: bool | str = "auto",
) -> Bootstrap:
    """Repeat the whole choice of model, beta and dispersion on perturbed copies of the data.

    A Gaussian model's residuals get random signs, and any other model's rows get random weights.
    The fit's weights, clusters and lags are respected.

    Parameters
    ----------
    fit_or_selection : Fit, Selection or Covariance
        Pass the selection, not its `best`: a fit repeats the choice of beta, for its own model.
    replicates : int, default 2000
    rng : int, or anything that `numpy.random.default_rng` takes, default 0
    n_jobs, progress
        As for `select`.

    Returns
    -------
    Bootstrap

    Raises
    ------
    FitError
        If every replicate fails.

    Examples
    --------
    >>> hbk = robic.datasets.hbk()
    >>> boot = robic.bootstrap(robic.select(hbk, "y", robic.all_subsets()), 500)
    >>> boot.names
    ['Intercept', 'x1', 'x2', 'x3']
    >>> boot.coef.shape, boot.conf_int().shape, boot.inclusion.shape
    ((500, 4), (4, 2), (4,))
    """
    count = _limits.integer(replicates, "replicates", 2, MAX_REPLICATES)
    parallel.check_progress(progress)
    try:
        generator = np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise type(error)(f"rng must be a seed or a numpy Generator, not {rng!r}") from None
    selection = fit_or_selection if isinstance(fit_or_selection, Selection) else None
    result, n_jobs = (
        selection.best if selection else fit_or_selection,
        parallel.check_n_jobs(n_jobs),
    )
    if not isinstance(result, Result):
        raise TypeError(
            "bootstrap takes one result of robic.fit, robic.select or robic.covariance, not a "
            f"{type(result).__name__}"
        )
    if isinstance(result, FitWithoutRows):
        raise ValueError("bootstrap needs the rows, which an estimator's pickle leaves out")
    model, task, names, columns, estimate = (
        _of_selection(selection, n_jobs) if selection else _of_result(result, n_jobs)
    )
    _limits.check_output(count * len(names), "the result", "use fewer replicates")
    scheme, record = _scheme(result, selection, task.data, n_jobs), Record(count, len(names))
    block = min(max(BLOCK_CELLS // len(result.frequencies), 1), BLOCK_REPLICATES)
    with parallel.progress_bar(progress, count, "replicates") as advance:
        for first in range(0, count, block):
            span = slice(first, min(first + block, count))
            drawn = task._replace(data=scheme.draw(generator, span.stop - first))
            for which, _, choice in run(model, drawn):
                record.add(within(span, which), choice, _tracked(model, choice), columns)
                advance(len(choice.winner))
    notes = _failures(record)
    if selection:
        plain = plain_intervals(selection, record.inclusion(), n_jobs)
    else:
        plain = PlainIntervals(
            len(names), [(np.arange(len(names), dtype=np.int32), result.parameter_errors)]
        )
    subject = result.data.design.response if model.has_response else model.description
    title = f"Bootstrap of {subject}: {count:,} replicates, {scheme.description}"
    return Bootstrap(names, estimate, record, plain, title, notes)
