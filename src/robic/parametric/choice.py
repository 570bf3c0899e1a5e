"""Runs criteria over some curves or densities on one data set:

models -> solutions along each grid of beta -> scores -> choice
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robic._core.choice import Choice
from robic._core.pipeline import check_comparable
from robic._core.scores import DataSummary, Scores
from robic._input.candidates import Candidates, from_predictors
from robic._input.problem import Problem
from robic._input.schema import Schema
from robic._options import Method
from robic._typing import Floats, Indices, Mask
from robic.criteria import AutoBeta, Criterion, FixedBeta
from robic.criteria.base import Request
from robic.errors import CONVERGED, EXACT_FIT, INVALID, STATUSES, FitError
from robic.parametric.model import Model, Solution, total_weight
from robic.results.fit import Fit
from robic.results.origin import Origin

STATISTICS = (
    "loss", "empirical_trace", "expected_trace", "coefficient_trace", "second_derivative",
    "squared_derivative", "total_variance",
)  # fmt: skip
_STATISTICS = np.dtype([(name, float) for name in STATISTICS])
_SUMMARY = np.dtype([("total_weight", float), ("log_unit", float), ("unusable", np.intc)])


@dataclass
class Solutions:
    """Every model at every beta of one grid, as the `Evidence` of the criteria on that grid."""

    models: Sequence[Model]
    data: Problem
    method: Method
    requests: list[Request]
    table: list[list[Solution]]  # by model, then by beta
    summary: DataSummary

    def each(self, field: str, dtype: Any = float) -> NDArray:
        """(1, models, betas)."""
        return np.array([[[getattr(one, field) for one in row] for row in self.table]], dtype)

    @property
    def rows(self) -> Floats:
        return self.summary.rows[:, None, None]

    @property
    def log_unit(self) -> Floats:
        return self.summary.log_unit[:, None, None]

    @property
    def scale(self) -> Floats:
        return np.where(self.converged, self.each("scale") / np.exp(self.log_unit), 1.0)

    def statistics(self, request: Request) -> NDArray[np.void]:
        at = self.requests.index(request)

        def record(solution: Solution) -> tuple[float, ...]:
            found = solution.statistics[at] if solution.status == CONVERGED else {}
            return tuple(found.get(name, np.nan) for name in STATISTICS)

        return np.array([[list(map(record, row)) for row in self.table]], _STATISTICS)

    @property
    def rank(self) -> Indices:
        """The parameters apart from a dispersion, which `Scores` counts separately."""
        most = self.each("parameters", np.intp).max(2, keepdims=True)
        return most - self.method.estimates_dispersion

    @property
    def converged(self) -> Mask:
        return self.each("status") == CONVERGED

    def fit(self, replicate: int, model: int, beta_index: int) -> Fit:
        solution = self.table[model][beta_index]
        return self.result(model, solution, FixedBeta((solution.beta,)), [])

    def result(
        self, model: int, solution: Solution, criterion: Criterion, warnings: list[str]
    ) -> Fit:
        origin = Origin(criterion, self.method.family.name, False, [*warnings, *solution.warnings])
        return self.models[model].result(self.data, self.method, solution, origin)

    def parameters(self) -> Floats:
        """Only criteria for one model ask for these."""
        return np.array([[[[*one.coef, one.scale] for one in self.table[0]]]])


@lru_cache(maxsize=64)
def _candidates(labels: tuple[str, ...], names: tuple[tuple[str, ...], ...]) -> Candidates:
    columns: list[range] = []
    qualified: list[str] = []
    for label, own in zip(labels, names, strict=True):
        columns.append(range(len(qualified), len(qualified) + len(own)))
        qualified += own if len(labels) == 1 else [f"{label}.{name}" for name in own]
    return from_predictors(Schema(len(qualified), False, tuple(qualified)), columns, labels)


def candidates_of(models: Sequence[Model]) -> Candidates:
    """Each parameter of each model is a column."""
    return _candidates(tuple(m.name for m in models), tuple(m.names for m in models))


def _scores(found: Solutions, criterion: Criterion) -> Scores:
    status, values = found.each("status", np.int8), criterion.values(found)
    values = np.zeros(status.shape) if values is None else values
    values[(status != CONVERGED) | np.isnan(values)] = np.inf
    values[status == EXACT_FIT] = -np.inf
    # Of a model's exact fits, the one with the smallest beta is reported.
    ascending = np.argsort(criterion.betas)
    at = ascending[values[..., ascending].argmin(2)]
    best = 0, np.arange(len(found.models)), at
    no_coef = np.empty((*at.shape, 0))  # they stay in the solutions
    scores = Scores(
        values, status, values[best], at, no_coef, found.scale[best], found.rank[..., 0],
        found.summary,
    )  # fmt: skip
    if (request := criterion.unit_request) is not None:
        scores.coefficient_trace = found.statistics(request)["coefficient_trace"][best]
    return scores


@dataclass
class Outcome:
    """One criterion's choice, with the solutions that it was made among."""

    choice: Choice
    found: Solutions

    @property
    def winner(self) -> int:
        return self.choice.winner.item()

    @property
    def failed(self) -> bool:
        return self.choice.totals.item(self.winner) == np.inf

    def solution(self, model: int) -> Solution:
        """At the model's best beta."""
        return self.found.table[model][self.choice.scores.beta_index.item(model)]

    def why_failed(self, model: int) -> str:
        found, code = self.found, int(self.choice.scores.status[0, model].min())
        reasons = (one.reason for one in found.table[model] if one.reason and one.status == code)
        is_automatic = isinstance(self.choice.criterion, AutoBeta)
        return next(reasons, "") or found.models[model].explain(
            found.data, found.method, code, is_automatic
        )

    def _skipped(self) -> list[str]:
        return [
            f"skipped {model.name!r}: {self.why_failed(index)}"
            for index, model in enumerate(self.found.models)
            if self.choice.totals.item(index) == np.inf
        ]

    def fit(self, model: int) -> Fit:
        criterion = self.choice.criterion
        return self.found.result(model, self.solution(model), criterion, self._skipped())

    def average(self, predict: Callable[[Model, Fit], Floats]) -> Floats:
        """Of the models' predictions, if the criterion takes one; else the winner's."""
        models, weights = self.found.models, self.choice.averaging_weights
        if weights is None:
            return predict(models[self.winner], self.best())
        held = np.flatnonzero(weights[0]).tolist()
        return weights[0, held] @ np.array([predict(models[i], self.fit(i)) for i in held])

    def best(self) -> Fit:
        """Raises if there is none."""
        if not self.failed:
            return self.fit(self.winner)
        reasons = [self.why_failed(0)] if len(self.found.models) == 1 else self._skipped()
        code = int(self.choice.scores.status.min())
        raise FitError("; ".join(reasons), STATUSES[code if code > EXACT_FIT else INVALID])


def check_criteria(models: Sequence[Model], criteria: tuple[Criterion, ...]) -> None:
    if len(models) > 1:
        check_comparable(criteria)
    for criterion in criteria:
        if criterion.location_scale_only and not models[0].location_scale:
            raise ValueError(f"{type(criterion).__name__} does not apply to a {models[0].kind}")


def choose(
    data: Problem, models: Sequence[Model], criteria: tuple[Criterion, ...], method: Method
) -> list[Outcome]:
    """Criteria with the same grid share its fits."""
    data, criteria = models[0]._settled(models, criteria, data, method)
    numbers = np.array([(total_weight(data), models[0].log_unit(data), 0)], _SUMMARY)
    summary = DataSummary(numbers, np.empty((1, 2, 0)), np.empty((1, 0), np.intp))
    grids: dict[tuple[tuple[float, ...], bool], Solutions] = {}
    outcomes = []
    for criterion in criteria:
        betas, is_guarded = key = criterion.betas, criterion._is_guarded
        if key not in grids:
            wanted = (each for other in criteria if other.betas == betas for each in other.requests)
            requests = list(dict.fromkeys(wanted))
            if isinstance(criterion, AutoBeta):
                table = [[model.solve_automatically(data, method)] for model in models]
            else:
                table = [model.solve(data, method, betas, requests, is_guarded) for model in models]
            grids[key] = Solutions(models, data, method, requests, table, summary)
        scores = _scores(grids[key], criterion)
        choice = Choice(method, criterion, candidates_of(models), scores)
        outcomes.append(Outcome(choice, grids[key]))
    return outcomes
