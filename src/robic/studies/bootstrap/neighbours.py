"""The models around the chosen one, which generate replicates and give the plain intervals.

Candidates that share their coefficients are nested in wider ones. Any others each stand alone.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from robic._typing import Columns, Floats
from robic.data.candidates import Candidates
from robic.inference.intervals import StandardErrors
from robic.inference.student import LARGEST_DOF
from robic.models.linear.fit import LinearFit
from robic.results import Result, Selection
from robic.studies.bootstrap.wider_models import blocks_of_terms, coefficients_with, wider_fit

# In the model that generates the replicates. With fewer, its residuals say little of the noise.
ROWS_PER_COLUMN = 4
# A term that a smaller share of the replicates choose is too rare to move the others' quantiles.
RARE_INCLUSION = 0.1


class PlainIntervals(NamedTuple):
    """Each column's interval in the models that hold it, as if no choice had been made."""

    width: int
    entries: list[tuple[Columns, StandardErrors]]  # a column may be in several

    @property
    def dof(self) -> Floats:
        """Of each one's t quantile, and huge where there is none."""
        least = np.full(self.width, LARGEST_DOF)
        for columns, errors in self.entries:
            np.fmin.at(least, columns, errors.dof)
        return least

    def conf_int(self, level: float) -> Floats:
        """(columns, 2), and NaN where there is none."""
        low, high = np.full((2, self.width), np.nan)
        for columns, errors in self.entries:
            ends = errors.conf_int(level)
            np.fmin.at(low, columns, ends[..., 0])
            np.fmax.at(high, columns, ends[..., 1])
        return np.column_stack([low, high])


def _admissible(selection: Selection) -> dict[int, Result]:
    choice, (models,) = selection.choice, np.nonzero(selection.choice.totals[0] < np.inf)
    return {model: selection.model_set.result(choice, model) for model in models.tolist()}


def _contending_columns(selection: Selection) -> Columns:
    """Of the candidates from the best on, for as long as the rows allow."""
    order, fit = np.argsort(selection.choice.totals[0], kind="stable"), selection.best
    entries = selection.candidates.columns[order].ravel()
    columns, firsts = np.unique(entries[entries >= 0], return_index=True)
    rows = min(fit.n, float(np.count_nonzero(fit.frequencies)))
    return columns[np.argsort(firsts)][: int(rows) // ROWS_PER_COLUMN]


def generators(selection: Selection, n_jobs: int) -> tuple[list[Result], Floats]:
    """The fits that signs are drawn around, and their shares of the replicates.

    A wide model stands for nested ones, or the terms that just lost would count as 0.
    """
    if isinstance(fit := selection.best, LinearFit):
        added = np.setdiff1d(_contending_columns(selection), fit.estimate.linear.columns)
        return [wider_fit(fit, added, n_jobs)], np.ones(1)
    (held,), fits = selection.weights.nonzero(), _admissible(selection)
    return [fits[model] for model in held.tolist()], selection.weights[held]


def _terms_left_out(selection: Selection, chosen: Columns) -> Iterator[Columns]:
    """The columns that each term which could have been chosen would add to the model."""
    candidates, every = selection.candidates, selection.candidates.all_columns
    # The table of candidates is padded with -1, which marks a spare last entry.
    schema, is_offered = candidates.schema, np.zeros(len(every) + 1, bool)
    is_listed = isinstance(selection.choice.search, Candidates)  # a search fits only some
    is_offered[candidates.columns if is_listed else slice(None)] = True
    is_offered[chosen] = False
    if candidates.polynomial:  # a power brings all lower ones
        for power in every[is_offered[:-1]]:
            yield every[len(chosen) : power + 1]
        return
    for term in schema.terms:
        columns = np.array(term.columns, np.int32) + schema.intercept
        if len(columns := columns[is_offered[columns]]):
            yield columns


def plain_intervals(selection: Selection, inclusion: Floats, n_jobs: int) -> PlainIntervals:
    """In the chosen model; for a term that it lacks, in that model with the term added.

    A strict criterion hardly ever chooses a weak term, so the replicates do not show how its
    absence biases the others. Those then take their intervals from the wider model too.
    Polynomials do not: a further power changes what every coefficient means.
    """
    fit, candidates = selection.best, selection.candidates
    if not isinstance(fit, LinearFit):
        own = _admissible(selection).items()
        return PlainIntervals(
            len(inclusion),
            [(candidates.model(model), each.parameter_errors) for model, each in own],
        )
    columns = fit.estimate.linear.columns
    entries = [(columns, fit.errors)]
    for added in blocks_of_terms(fit, _terms_left_out(selection, columns)):
        wider, (coef, stderr, dof, _) = coefficients_with(fit, added, n_jobs)
        kept = np.zeros(wider.shape, bool)
        if candidates.polynomial:
            kept[:, -1] = True
        else:
            kept[:, len(columns) :] = True
            kept[inclusion[added].max(1) < RARE_INCLUSION] = True
        kept[:, : len(columns)] &= np.isfinite(fit.coef)
        entries.append((wider[kept], StandardErrors(coef[kept], stderr[kept], dof[kept])))
    return PlainIntervals(len(inclusion), entries)
