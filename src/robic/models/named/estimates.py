"""The winner of a choice on one data set, read from its `Fit`; and averages of such models."""

from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from robic._typing import Floats, Indices
from robic.engine.choice import Choice
from robic.engine.model import Estimates, Model, require_data
from robic.inference.intervals import StandardErrors
from robic.results import Fit


class Average(NamedTuple):
    """The models share no coefficients, so only their predictions are averaged."""

    best: Fit
    fits: list[Fit]
    weights: Floats

    @classmethod
    def of(cls, kind: Model, choice: Choice, best: Fit) -> "Average":
        if choice.averaging_weights is None:
            return cls(best, [best], np.ones(1))
        (held,) = choice.averaging_weights[0].nonzero()
        fits = [kind.result(choice, model) for model in held.tolist()]
        return cls(best, fits, choice.averaging_weights[0, held])

    @property
    def coef(self) -> Floats:
        return self.best.coef

    @property
    def names(self) -> list[str]:
        return self.best.names

    def predict(self, X: Any, **options: Any) -> Floats:
        return self.weights @ np.array([fit.predict(X, **options) for fit in self.fits])


class FitEstimates(Estimates):
    """Of one replicate, since these models take one at a time."""

    def __init__(self, kind: Model, choice: Choice) -> None:
        self._kind, self._choice = kind, choice.one(0)
        self._columns = choice.candidates.model(choice.winner.item())
        self._fit: Fit | None = None if choice.failed.item() else kind.best(self._choice)
        self.coef = np.full((1, len(choice.candidates.all_columns)), np.nan)
        self.scale, self.dispersion = np.full((2, 1), np.nan)
        self.family = choice.asked.family.name
        if (fit := self._fit) is not None:
            self.coef[0] = 0
            self.coef[0, self._columns], self.family = fit.coef, fit.family
            self.scale[0], self.dispersion[0] = fit.scale, fit.dispersion

    def warnings(self) -> Counter[str]:
        solution = self._choice.of_winner(self._choice.scores.per_model["solution"]).item()
        return Counter(() if self._fit is None else solution.warnings)

    def errors(self, n_jobs: int = 1) -> StandardErrors:
        require_data(self._choice)
        stderr, dof = self.coef * 0, np.ones(self.coef.shape)
        if self._fit is not None:
            _, stderr[0, self._columns], dof[0, self._columns], _ = self._fit.errors
        return StandardErrors(self.coef, stderr, dof, self._kind.bounds(self._choice.candidates))

    @cached_property
    def _mean_functions(self) -> list[tuple[float, Callable[[Floats], Floats]]]:
        """With their weights."""
        if self._fit is None:
            return []
        _, fits, weights = Average.of(self._kind, self._choice, self._fit)
        return [(weight, fit.mean_function()) for weight, fit in zip(weights, fits, strict=True)]

    def means(self, x: Floats, offset: Any, trials: Any, which: Indices | None = None) -> Floats:
        points = x.reshape(x.shape[0] * x.shape[1], x.shape[2])
        means = np.zeros(len(points)) if self._mean_functions else np.full(len(points), np.nan)
        for weight, function in self._mean_functions:
            means += weight * function(points)
        return means.reshape(x.shape[:2]) + offset

    def result(self, replicate: int) -> Fit:
        return self._fit or self._kind.best(require_data(self._choice))

    def forget_data(self) -> None:
        self._mean_functions = self._mean_functions  # found while the rows are here
        self._fit = self._choice = None  # type: ignore[assignment]
