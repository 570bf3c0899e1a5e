"""The chosen linear model with more columns, at its beta.

Each fit starts from the chosen one, so it needs no search and takes the same rows for outliers.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robic import _limits
from robic._core import pipeline
from robic._core.choice import Choice, Deliver, Job, Replicates
from robic._core.separation import without_limit_rows
from robic._input.candidates import Candidates, resolve
from robic._input.problem import Problem
from robic._input.schema import plain_schema
from robic._typing import Columns, Floats, Mask
from robic.criteria.arguments import beta_rule
from robic.errors import Status
from robic.resampling.schemes import BLOCK_CELLS
from robic.results.assembly import fit_of
from robic.results.linear_fit import LinearFit
from robic.results.standard_errors import standard_errors


class Coefficients(NamedTuple):
    """Arrays of one shape. A column may have several entries, from different models."""

    columns: Columns
    coef: Floats
    stderr: Floats
    dof: Floats

    def where(self, kept: Mask) -> "Coefficients":
        return Coefficients(self.columns[kept], self.coef[kept], self.stderr[kept], self.dof[kept])


def _can_add(fit: LinearFit, count: int) -> bool:
    return fit.status is not Status.EXACT_FIT and len(fit.coef) + count <= _limits.MAX_COLUMNS


def _widened(fit: LinearFit, added: Columns) -> Columns:
    """The chosen columns before each row of `added`."""
    return np.hstack([np.tile(fit._estimate.linear.columns, (len(added), 1)), added])


def _models_as_replicates(fit: LinearFit, added: Columns) -> tuple[Problem, Candidates]:
    """A replicate for each row of `added`, whose X is the chosen columns and then those."""
    data, linear = fit._data, fit._estimate.linear
    columns = _widened(fit, added)
    if linear.candidates.polynomial:  # the kernels make the powers, for one model at a time
        return data, Candidates(data.schema, columns, polynomial=True)
    intercept, directions = int(data.schema.intercept), fit._estimate.linear.directions
    if directions is not None:
        data = without_limit_rows(data, directions)
    x = np.ascontiguousarray(data.x[0][:, columns[:, intercept:] - intercept].swapaxes(0, 1))
    schema = plain_schema(x.shape[2], data.schema.intercept, None)
    batch = replace(
        data, schema=schema, x=x, y=np.broadcast_to(data.y, x.shape[:2]), is_batch=len(x) > 1,
        # These describe the old X.
        encoding=None, categories=None, sources=None, used_columns=None, factors=None, cells=None,
    )  # fmt: skip
    return batch, resolve(None, schema)


def _refit(fit: LinearFit, data: Problem, model: Candidates, n_jobs: int, deliver: Deliver) -> None:
    """Starts from the chosen fit's coefficients and dispersion, with 0 for the added columns."""
    linear = fit._estimate.linear
    start = np.pad(linear.to_user(linear.coef)[0], (0, model.columns.shape[1] - len(fit.coef)))
    if fit._method.estimates_dispersion:
        with np.errstate(divide="ignore"):
            is_scale = fit._method.family.location_scale
            start = np.append(start, fit.scale_coef if is_scale else np.log(fit.dispersion))
    method = fit._method._replace(
        adapts_dispersion=False, start="given", given_theta=tuple(np.nan_to_num(start).tolist())
    )
    pipeline.run_search(data, model, Job((beta_rule(fit.beta),), method, deliver, n_jobs))


def wider_fit(fit: LinearFit, added: Columns, n_jobs: int) -> LinearFit:
    """The fit with these columns added, or the fit itself where that fails."""
    if not len(added) or not _can_add(fit, len(added)):
        return fit
    data, model = _models_as_replicates(fit, np.sort(added)[None])
    choices: list[Choice] = []
    _refit(fit, data, model, n_jobs, lambda _, __, choice: choices.append(choice))
    (choice,) = choices
    return fit if choice.failed[0] else fit_of(data, choice.winners(), 0, fit.family)


def blocks_of_terms(fit: LinearFit, terms: Iterable[Columns]) -> Iterator[Columns]:
    """Terms with equally many columns, stacked: as many as one batch should hold."""
    by_width = defaultdict(list)
    for columns in terms:
        by_width[len(columns)].append(columns)
    for width, alike in by_width.items():
        if _can_add(fit, width):
            size = max(BLOCK_CELLS // (fit._data.y.size * (len(fit.coef) + width)), 1)
            yield from np.split(np.array(alike), range(size, len(alike), size))


def coefficients_with(fit: LinearFit, added: Columns, n_jobs: int) -> Coefficients:
    """Of the models that add each row of `added`, from one call of the batch kernels.

    Each array has a row per model, with the chosen columns first.
    """
    data, model = _models_as_replicates(fit, added)
    coef, stderr, dof = np.empty((3, len(added), model.columns.shape[1]))

    def keep(which: Replicates, _: int, choice: Choice) -> None:
        own = data.replicates(which)
        coef[which] = choice.predictor(own).coefficients()
        stderr[which], dof[which] = standard_errors(own, choice.winners())

    _refit(fit, data, model, n_jobs, keep)
    return Coefficients(_widened(fit, added), coef, stderr, dof)
