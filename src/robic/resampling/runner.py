"""`bootstrap`: draws the replicates a block at a time, and keeps only each one's outcome."""

from typing import Any

import numpy as np

from robic import _limits
from robic._core import parallel
from robic.errors import STATUSES, FitError, warn
from robic.resampling.linear import LinearProcedure
from robic.resampling.procedure import Procedure, Record
from robic.resampling.result import Bootstrap
from robic.resampling.schemes import BLOCK_CELLS
from robic.results import Fit, Selection
from robic.results.batch import count_statuses
from robic.results.linear_fit import LinearFit
from robic.results.without_rows import FitWithoutRows

MAX_REPLICATES = 10**7  # an interval's ends are then known to a thousandth of its width
# Enough to fill the lanes of many threads, and few enough for a search to keep every model seen.
BLOCK_REPLICATES = 1024
QUIET_FAILURES = 0.025  # with more, the failures could be a whole tail of a 95% interval


def _procedure(result: Fit | Selection, n_jobs: int) -> tuple[Fit, Procedure]:
    selection: Any = result if isinstance(result, Selection) else None
    fit = result.best if isinstance(result, Selection) else result
    if not isinstance(fit, Fit):
        raise TypeError(
            f"bootstrap takes one result of robic.fit or robic.select, not a {type(fit).__name__}"
        )
    if isinstance(fit, FitWithoutRows):
        raise ValueError("bootstrap needs the rows, which an estimator's pickle leaves out")
    if isinstance(fit, LinearFit):
        return fit, LinearProcedure(fit, selection, n_jobs)
    from robic.resampling.parametric import ParametricProcedure

    return fit, ParametricProcedure(fit, selection)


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
    fit_or_selection: Fit | Selection,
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
    fit_or_selection : Fit or Selection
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
    fit, procedure = _procedure(fit_or_selection, parallel.check_n_jobs(n_jobs))
    _limits.check_output(count * len(procedure.names), "the result", "use fewer replicates")

    scheme, record = procedure.scheme(), Record(count, len(procedure.names))
    block = min(max(BLOCK_CELLS // len(fit._frequency), 1), BLOCK_REPLICATES)
    with parallel.progress_bar(progress, count, "replicates") as advance:
        for first in range(0, count, block):
            size = min(block, count - first)
            procedure.repeat(scheme.draw(generator, size), record, first)
            advance(size)
    title = f"Bootstrap of {fit._data.response}: {count:,} replicates, {scheme.description}"
    notes, plain = _failures(record), procedure.plain_intervals(record.inclusion())
    return Bootstrap(procedure.names, procedure.estimate, record, plain, title, notes)
