"""The chosen linear model with more columns, at its beta.

Each fit starts from the chosen one, so it needs no search and takes the same rows for outliers.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from robic import _limits
from robic._method import GivenStart
from robic._typing import Columns
from robic.data.candidates import Candidates, resolve
from robic.data.data import Data
from robic.data.design import Design, RowInfo
from robic.data.schema import plain_schema
from robic.data.weights import without
from robic.engine.choice import Placed
from robic.engine.plan import Task
from robic.engine.rules import beta_rule
from robic.engine.run import run
from robic.errors import Status
from robic.inference.intervals import StandardErrors
from robic.models.linear.fit import LinearFit
from robic.models.linear.separation import without_limit_rows
from robic.studies.bootstrap.schemes import BLOCK_CELLS


def _can_add(fit: LinearFit, count: int) -> bool:
    return fit.status is not Status.EXACT_FIT and len(fit.coef) + count <= _limits.MAX_COLUMNS


def _widened(fit: LinearFit, added: Columns) -> Columns:
    """The chosen columns before each row of `added`."""
    return np.hstack([np.tile(fit.estimate.linear.columns, (len(added), 1)), added])


def _models_as_replicates(fit: LinearFit, added: Columns) -> tuple[Data, Candidates]:
    """A replicate for each row of `added`, whose X is the chosen columns and then those."""
    data, linear = without(fit.data, fit.estimate.set_aside), fit.estimate.linear
    columns = _widened(fit, added)
    if linear.candidates.polynomial:  # the kernels make the powers, for one model at a time
        return data, Candidates(data.schema, columns, polynomial=True)
    intercept, directions = int(data.schema.intercept), fit.estimate.linear.directions
    if directions is not None:
        data = without_limit_rows(data, directions)
    x = np.ascontiguousarray(data.x[0][:, columns[:, intercept:] - intercept].swapaxes(0, 1))
    schema = plain_schema(x.shape[2], data.schema.intercept, None)
    batch = data._replace(
        design=Design(schema, scale_reader=data.design.scale_reader), x=x,
        y=np.broadcast_to(data.y, x.shape[:2]), is_batch=len(x) > 1,
        cells=None, used_columns=None, row_info=RowInfo(),  # these describe the old X
    )  # fmt: skip
    return batch, resolve(None, schema)


def _refit(fit: LinearFit, data: Data, model: Candidates, n_jobs: int) -> Iterator[Placed]:
    """Starts from the chosen fit's coefficients and dispersion, with 0 for the added columns."""
    linear = fit.estimate.linear
    start = np.pad(linear.to_user(linear.coef)[0], (0, model.columns.shape[1] - len(fit.coef)))
    if fit.method.estimates_dispersion:
        with np.errstate(divide="ignore"):
            is_scale = fit.method.family.location_scale
            start = np.append(start, fit.scale_coef if is_scale else np.log(fit.dispersion))
    given = GivenStart(tuple(np.nan_to_num(start).tolist()))
    method = fit.method._replace(adapts_dispersion=False, start=given)
    return run(fit.origin.model, Task(data, model, (beta_rule(fit.beta),), method, method, n_jobs))


def wider_fit(fit: LinearFit, added: Columns, n_jobs: int) -> LinearFit:
    """The fit with these columns added, or the fit itself where that fails."""
    if not len(added) or not _can_add(fit, len(added)):
        return fit
    data, model = _models_as_replicates(fit, np.sort(added)[None])
    ((_, _, choice),) = _refit(fit, data, model, n_jobs)
    return fit if choice.failed[0] else fit.origin.model.best(choice)


def blocks_of_terms(fit: LinearFit, terms: Iterable[Columns]) -> Iterator[Columns]:
    """Terms with equally many columns, stacked: as many as one batch should hold."""
    by_width = defaultdict(list)
    for columns in terms:
        by_width[len(columns)].append(columns)
    for width, alike in by_width.items():
        if _can_add(fit, width):
            size = max(BLOCK_CELLS // (fit.data.y.size * (len(fit.coef) + width)), 1)
            yield from np.split(np.array(alike), range(size, len(alike), size))


def coefficients_with(
    fit: LinearFit, added: Columns, n_jobs: int
) -> tuple[Columns, StandardErrors]:
    """The columns and errors of the models that add each row of `added`.

    Each array has a row per model, with the chosen columns first.
    """
    data, model = _models_as_replicates(fit, added)
    coef, stderr, dof = np.empty((3, len(added), model.columns.shape[1]))

    for which, _, choice in _refit(fit, data, model, n_jobs):
        coef[which], stderr[which], dof[which], _ = fit.origin.model.estimates(choice).errors()
    return _widened(fit, added), StandardErrors(coef, stderr, dof)
