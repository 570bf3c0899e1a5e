"""The choice among linear predictors, repeated on the batch kernels."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robic._core import pipeline
from robic._core.choice import Choice, Job, Replicates
from robic._input.candidates import Candidates
from robic._input.problem import Problem
from robic._typing import Columns, Floats
from robic.families import FAMILIES
from robic.models import Sparse, Stepwise
from robic.resampling.procedure import Record
from robic.resampling.schemes import RandomWeights, Scheme, random_signs
from robic.resampling.wider_models import (
    Coefficients,
    blocks_of_terms,
    coefficients_with,
    wider_fit,
)
from robic.results import Selection
from robic.results.linear_fit import LinearFit
from robic.results.standard_errors import StandardErrors
from robic.results.student import LARGEST_DOF

# In the model that generates the replicates. With fewer, its residuals say little of the noise.
ROWS_PER_COLUMN = 4
# A term that a smaller share of the replicates choose is too rare to move the others' quantiles.
RARE_INCLUSION = 0.1


class StudentIntervals(NamedTuple):
    """See `PlainIntervals`. A column's interval holds those of all of its entries."""

    width: int
    entries: Coefficients

    @property
    def dof(self) -> Floats:
        least = np.full(self.width, LARGEST_DOF)
        np.fmin.at(least, self.entries.columns, self.entries.dof)
        return least

    def conf_int(self, level: float) -> Floats:
        columns, coef, stderr, dof = self.entries
        (ends,) = StandardErrors(stderr[None], dof[None]).conf_int(coef[None], level)
        low, high = np.full((2, self.width), np.nan)
        np.fmin.at(low, columns, ends[:, 0])
        np.fmax.at(high, columns, ends[:, 1])
        return np.column_stack([low, high])


class LinearProcedure:
    """Of a selection, over all of the candidates' columns; or of a fit, over its own."""

    def __init__(self, fit: LinearFit, selection: Selection | None, n_jobs: int) -> None:
        self.fit, self.selection, self.n_jobs = fit, selection, n_jobs
        linear, origin = fit._estimate.linear, fit._origin
        self.candidates, self.chosen = linear.candidates, linear.columns
        # As it was asked for, so that each replicate makes its own decision about the dispersion.
        self.method = fit._method._replace(
            family=FAMILIES[origin.named_family],
            known_scale=0.0 if origin.holds_scale else fit._method.known_scale,
        )
        if selection is None:
            self.columns, self.estimate = self.chosen, fit.coef.copy()
        else:
            average = selection._choice.predictor(fit._data)
            self.columns, self.estimate = average.columns, average.coefficients()[0]
        self.names = list(self.candidates.names(self.columns))

    def repeat(self, data: Problem, record: Record, first: int) -> None:
        numbers = first + np.arange(len(data.y))

        def deliver(which: Replicates, _: int, choice: Choice) -> None:
            coef = choice.predictor(data.replicates(which)).coefficients()[:, self.columns]
            record.add(numbers[which], choice, coef, choice.beta)

        job = Job((self.fit._origin.criterion,), self.method, deliver, self.n_jobs)
        if self.selection is None:
            model = Candidates(data.schema, self.chosen[None], self.candidates.polynomial)
            used = np.isin(range(data.schema.width), model.predictors(self.chosen))
            data = data if used.all() else replace(data, used_columns=used)
            pipeline.run_search(data, model, job)
        else:
            pipeline.run(data, self.selection._search, job)

    def _contending_columns(self) -> Columns:
        """Of the candidates from the best on, for as long as the rows allow."""
        assert self.selection is not None
        order = np.argsort(self.selection._choice.totals[0], kind="stable")
        entries = self.candidates.columns[order].ravel()
        columns, firsts = np.unique(entries[entries >= 0], return_index=True)
        rows = min(self.fit.n, float(np.count_nonzero(self.fit._frequency)))
        return columns[np.argsort(firsts)][: int(rows) // ROWS_PER_COLUMN]

    def scheme(self) -> Scheme:
        """Signs are drawn around a wide model, or the terms that just lost would count as 0."""
        fit = generator = self.fit
        if not fit._method.family.location_scale:
            return RandomWeights(fit._data)
        if self.selection is not None:
            added = np.setdiff1d(self._contending_columns(), self.chosen)
            generator = wider_fit(fit, added, self.n_jobs)
        return random_signs(fit._data, [generator], np.ones(1))

    def _terms_left_out(self) -> Iterator[Columns]:
        """The columns that each term which could have been chosen would add to the model."""
        if self.selection is None:
            return
        # The table of candidates is padded with -1, which marks a spare last entry.
        schema, is_offered = self.candidates.schema, np.zeros(len(self.columns) + 1, bool)
        is_search = isinstance(self.selection._search, Stepwise | Sparse)  # which fits only some
        is_offered[slice(None) if is_search else self.candidates.columns] = True
        is_offered[self.chosen] = False
        if self.candidates.polynomial:  # a power brings all lower ones
            for power in self.columns[is_offered[:-1]]:
                yield self.columns[len(self.chosen) : power + 1]
            return
        for term in schema.terms:
            columns = np.array(term.columns, np.int32) + schema.intercept
            if len(columns := columns[is_offered[columns]]):
                yield columns

    def plain_intervals(self, inclusion: Floats) -> StudentIntervals:
        """In the chosen model; for a term that it lacks, in that model with the term added.

        A strict criterion hardly ever chooses a weak term, so the replicates do not show how its
        absence biases the others. Those then take their intervals from the wider model too.
        Polynomials do not: a further power changes what every coefficient means.
        """
        fit, columns = self.fit, self.chosen
        if self.selection is None:  # the bootstrap has only the fit's own columns
            columns = np.arange(len(columns), dtype=np.int32)
        parts = [Coefficients(columns, fit.coef, fit.stderr, fit._coefficient_dof)]
        for added in blocks_of_terms(fit, self._terms_left_out()):
            wider = coefficients_with(fit, added, self.n_jobs)
            kept = np.zeros(wider.columns.shape, bool)
            if self.candidates.polynomial:
                kept[:, -1] = True
            else:
                kept[:, len(columns) :] = True
                kept[inclusion[added].max(1) < RARE_INCLUSION] = True
            kept[:, : len(columns)] &= np.isfinite(fit.coef)
            parts.append(wider.where(kept))
        entries = Coefficients(*map(np.concatenate, zip(*parts, strict=True)))
        return StudentIntervals(len(self.columns), entries)
