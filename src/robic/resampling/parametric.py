"""The choice among curves or densities, repeated. The user's function holds the GIL, so in turn."""

from typing import Any, NamedTuple

import numpy as np

from robic._input.problem import Problem
from robic._typing import Floats
from robic.parametric.choice import candidates_of, choose
from robic.parametric.selection import ModelSelection
from robic.resampling.procedure import Record
from robic.resampling.schemes import RandomWeights, Scheme, random_signs
from robic.results import Fit
from robic.results.student import LARGEST_DOF


class OwnIntervals(NamedTuple):
    """See `PlainIntervals`. Each parameter has the interval of its own model's fit."""

    fits: list[Fit | None]  # of each model
    widths: list[int]

    @property
    def dof(self) -> Floats:
        return np.concatenate([
            np.broadcast_to(LARGEST_DOF if fit is None else fit._coefficient_dof, width)
            for fit, width in zip(self.fits, self.widths, strict=True)
        ])  # fmt: skip

    def conf_int(self, level: float) -> Floats:
        return np.vstack([
            np.full((width, 2), np.nan) if fit is None else fit.conf_int(level)
            for fit, width in zip(self.fits, self.widths, strict=True)
        ])  # fmt: skip


class ParametricProcedure:
    """The columns are the parameters of every model. Those of a model that lost have no value."""

    def __init__(self, fit: Any, selection: ModelSelection | None) -> None:
        self.fit, self.models, self.shares = fit, [fit.model], np.ones(1)
        self.fits: list[Fit | None] = [fit]
        self.method = (
            fit._method._replace(known_scale=0.0) if fit._origin.holds_scale else fit._method
        )
        if selection is not None:
            outcome, self.shares = selection._outcome, selection.weights
            self.models, admissible = list(outcome.found.models), outcome.choice.totals[0] < np.inf
            self.fits = [outcome.fit(i) if found else None for i, found in enumerate(admissible)]
        self.candidates = candidates_of(self.models)
        self.names = list(self.candidates.names(self.candidates.all_columns))
        self.estimate = self._padded(0 if selection is None else selection.model_index, fit.coef)

    def _padded(self, model: int, own: Floats) -> Floats:
        coef = np.full(len(self.names), np.nan)
        coef[self.candidates.model(model)] = own
        return coef

    def repeat(self, data: Problem, record: Record, first: int) -> None:
        criteria = (self.fit._origin.criterion,)
        for replicate in range(len(data.y)):
            (outcome,) = choose(data.one(replicate), self.models, criteria, self.method)
            coef, beta = np.full(len(self.names), np.nan), np.nan
            if not outcome.failed:
                solution = outcome.solution(outcome.winner)
                coef, beta = self._padded(outcome.winner, solution.coef), solution.beta
            record.add(np.array([first + replicate]), outcome.choice, coef[None], beta)

    def scheme(self) -> Scheme:
        """No curve holds the others, so each generates replicates by its share of the evidence."""
        if not self.models[0].location_scale:
            return RandomWeights(self.fit._data)
        (held,) = self.shares.nonzero()
        return random_signs(self.fit._data, [self.fits[i] for i in held], self.shares[held])

    def plain_intervals(self, inclusion: Floats) -> OwnIntervals:
        return OwnIntervals(self.fits, [len(model.names) for model in self.models])
