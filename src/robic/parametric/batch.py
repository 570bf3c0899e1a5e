"""Curves or densities on many data sets. The user's function holds the GIL, so they take turns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robic._core import parallel
from robic._input.candidates import Candidates
from robic._input.groups import Groups, Stack
from robic._input.problem import Problem
from robic._options import Method
from robic._typing import Columns, Floats, Indices
from robic.criteria import Criterion
from robic.errors import FitError, warn
from robic.parametric.choice import Outcome, candidates_of, check_criteria, choose
from robic.parametric.inputs import (
    Orientation,
    as_observations,
    check_predictors,
    has_finite_values,
)
from robic.parametric.model import Model
from robic.results.batch import Selections
from robic.results.collector import Collector, warn_once
from robic.results.fit import Fit
from robic.results.parts import Parts
from robic.results.standard_errors import StandardErrors


@dataclass(frozen=True, eq=False)
class ModelCandidates(Candidates):
    """The columns are parameters, and every model needs every predictor."""

    predictor_count: int = 0

    def predictors(self, columns: Columns) -> list[int]:
        return list(range(self.predictor_count))


@dataclass
class ModelParts(Parts):
    """Each replicate's outcome, by its position. One that could not be fitted at all has none."""

    outcomes: dict[int, Outcome]

    def fit(self, replicate: int, named_family: str) -> Fit:
        if (outcome := self.outcomes.get(replicate % self.count)) is None:
            raise FitError("the data set is empty, or holds a value that is not finite")
        return outcome.best()

    def standard_errors(self) -> StandardErrors:
        shape = self.count, self.width
        stderr, dof = np.full(shape, np.nan), np.ones(shape)
        for replicate, outcome in self.outcomes.items():
            if not outcome.failed:
                fit, own = outcome.best(), outcome.choice.candidates.model(outcome.winner)
                stderr[replicate] = 0
                stderr[replicate, own], dof[replicate, own] = fit.stderr, fit._coefficient_dof
        return StandardErrors(stderr, dof)

    def _means(self, replicate: int, x: Floats) -> Floats | float:
        outcome = self.outcomes.get(replicate)
        if outcome is None or outcome.failed:
            return np.nan
        return outcome.average(lambda model, fit: model.predict_rows(fit, x))

    def eta(self, x: Floats) -> Floats:
        means = np.empty((self.count, x.shape[1]))
        for replicate in range(self.count):
            means[replicate] = self._means(replicate, x[replicate % len(x)])
        return means

    def own_eta(self, x: Floats, replicates: Indices) -> Floats:
        means, order = np.empty(len(x)), np.argsort(replicates, kind="stable")
        present, firsts = np.unique(replicates[order], return_index=True)
        for replicate, rows in zip(present.tolist(), np.split(order, firsts)[1:], strict=True):
            means[rows] = self._means(replicate, x[rows])
        return means


def _store(result: Selections, replicate: int, outcome: Outcome) -> None:
    choice = outcome.choice
    result.n[replicate], result._codes[replicate] = choice.scores.data.rows[0], choice.status[0]
    result.values[replicate] = choice.values()[0]
    if outcome.failed:
        return
    fit = outcome.best()
    result.n[replicate] = fit.n
    result.coef[replicate], result.model_index[replicate] = 0, outcome.winner
    result.coef[replicate, choice.candidates.model(outcome.winner)] = fit.coef
    result.beta[replicate], result.scale[replicate] = fit.beta, fit.scale
    result._family_index[replicate] = result._families.index(fit.family)


def _warn_of_fits(outcomes: dict[int, Outcome], groups: Groups) -> None:
    """The commonest of the warnings that single calls would give."""
    counts = Counter(
        message
        for outcome in outcomes.values()
        if not outcome.failed
        for message in outcome.solution(outcome.winner).warnings
    )
    for message, count in counts.most_common(1):
        warn(f"in {count:,} of {len(groups.labels):,} {groups.unit}s, {message}")


def run_batch(
    batch: tuple[Groups, Problem, list[Stack]],
    orientation: Orientation | None,
    models: Sequence[Model],
    criteria: tuple[Criterion, ...],
    method: Method,
    progress: bool | str,
) -> list[Selections]:
    """`batch` holds its own copy of the data."""
    (groups, whole, stacks), table = batch, candidates_of(models)
    candidates = ModelCandidates(
        table.schema, table.columns, False, table.labels, whole.schema.width
    )
    check_predictors(models[0], whole)
    check_criteria(models, criteria)
    count, results = len(groups.labels), []
    outcomes: list[dict[int, Outcome]] = [{} for _ in criteria]
    for criterion, own in zip(criteria, outcomes, strict=True):
        result = Collector(
            groups, whole.reader(), candidates, criterion, method.family, keeps_values=True,
            keeps_data=True, n_jobs=1,
        ).finish()  # fmt: skip
        result._parts = ModelParts(count, len(candidates.all_columns), 1, [], own)
        result._is_average = False  # only the predictions are averaged
        result._families = (method.family.name, *(model.name for model in models))
        results.append(result)

    with parallel.progress_bar(progress, count, f"{groups.unit}s") as advance:
        for which, stacked in stacks:
            for position, replicate in enumerate(np.arange(count)[which].tolist()):
                data = as_observations(stacked.one(position), orientation)
                found = choose(data, models, criteria, method) if has_finite_values(data) else []
                for result, own, outcome in zip(results, outcomes, found, strict=False):
                    own[replicate] = outcome
                    _store(result, replicate, outcome)
                advance(1)
    warn_once(results, stacks, method.family)
    _warn_of_fits(outcomes[0], groups)
    return results
