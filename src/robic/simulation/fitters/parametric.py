"""A study of curves or densities, which are fitted one replicate at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from robic._input.problem import Problem
from robic._options import Options
from robic._typing import Floats
from robic.criteria import Criterion
from robic.errors import INVALID
from robic.parametric.choice import candidates_of, check_criteria, choose
from robic.parametric.inputs import checked_method, has_finite_values, read_many
from robic.parametric.model import Model
from robic.parametric.selection import ModelSelection
from robic.results import Fit, Selection
from robic.simulation import model_indices
from robic.simulation.data.holdout import Holdout
from robic.simulation.data.source import Batch
from robic.simulation.data.turns import Turns
from robic.simulation.fitters.outcomes import Fitted, Outcomes
from robic.simulation.measures.estimates import Estimates, Layout
from robic.simulation.rivals import reading, terms
from robic.simulation.rules import check_can_choose


@dataclass(frozen=True)
class ParametricFitter:
    """See `Fitter`. A rival's coefficients are the parameters of the first model."""

    models: tuple[Model, ...]
    options: Options
    turns: Turns  # the models call the user's functions

    def _problem(self, batch: Batch) -> Problem:
        return read_many(batch.x, batch.y, self.models[0], self.options)

    def _names(self, model: int) -> tuple[str, ...]:
        """Among several models, each starts with its model's name."""
        candidates = candidates_of(self.models)
        return candidates.names(candidates.model(model))

    def check(self, batch: Batch, criteria: tuple[Criterion, ...]) -> None:
        checked_method(self.models, self.options)
        check_criteria(self.models, criteria)
        if len(self.models) > 1:
            check_can_choose(criteria)
        self._problem(batch)
        if batch.holdout is not None and not self.models[0].has_predictors:
            raise ValueError(
                f"a {self.models[0].kind} has no predictors, and so no prediction error; "
                "let the generator return (None, y)"
            )

    def layout(self, scenario: Any, predictors: int, truth: Any) -> Layout:
        """The parameters whose truth is stated: those that a dict names, or the first model's."""
        names = [name for model in range(len(self.models)) for name in self._names(model)]
        if isinstance(truth, Mapping):
            stated = tuple(name for name in names if name in truth)
            return Layout(stated if len(stated) == len(truth) > 0 else tuple(names), linear=False)
        return Layout(tuple(names) if truth is None else self._names(0), linear=False)

    def choose(
        self, rules: dict[int, Criterion], batch: Batch, holdout: Holdout | None, out: Outcomes
    ) -> dict[tuple[int, int], Fitted]:
        data, method = self._problem(batch), checked_method(self.models, self.options)
        fitted: dict[tuple[int, int], Fitted] = {}
        for row in range(len(batch.y)):
            one = data.one(row)
            if not has_finite_values(one):
                out.records["status"][row, list(rules)] = INVALID
                continue
            rows = None if holdout is None else holdout.replicates(slice(row, row + 1))
            with self.turns.take():
                outcomes = choose(one, self.models, tuple(rules.values()), method)
                for rule, outcome in zip(rules, outcomes, strict=True):
                    out.records["status"][row, rule] = outcome.choice.status[0]
                    if not outcome.failed:
                        found = self._record(ModelSelection(outcome), rows, out, (row, rule))
                        if out.has_own_measures:
                            fitted[row, rule] = found
        return fitted

    def _record(
        self, selection: Selection, rows: Holdout | None, out: Outcomes, place: tuple[int, int]
    ) -> Fitted:
        record, fit = out.records[place], selection.best
        record["scale"], record["beta"] = fit.scale, fit.beta
        record["model_index"] = selection.model_index
        if rows is not None:
            record["pmse"] = rows.risk(_predictions(selection, rows)[None])[0]
        if out.measuring:
            # Models share no parameters, so even an average's are those of its best model.
            found = reading.robic_estimates(fit, out.measuring.measures.needed_level)
            names = self._names(selection.model_index)
            out.estimates.store(place, _placed(found, names, out.measuring.layout))
        return Fitted(lambda: fit, partial(_predictions, selection), {"model": selection.model})

    def rival_means(self, result: Any, x: Floats, holdout: Holdout) -> Floats:
        if reading.is_predictor(result):
            return terms.predicted_means(result, x, holdout)
        curve: Any = self.models[0]
        if not curve.has_predictors:
            raise ValueError(f"a {curve.kind} has no predictors to predict from")
        with self.turns.take():
            return curve.means(self._stated(result, None).coef, holdout.x[0])

    def rival_model(
        self, selection: Selection, x: Floats, out: Outcomes, place: tuple[int, int]
    ) -> int:
        if (number := self._number_of(selection.best)) is not None:
            return number
        by_degree = selection._candidates.polynomial
        return model_indices.outside_index(terms.chosen_model(selection, x, by_degree))

    def _number_of(self, fit: Fit) -> int | None:
        """Of its model among the study's."""
        for number, model in enumerate(self.models):
            if tuple(fit.names) == model.names and _model_name(fit) == model.name:
                return number
        return None

    def rival_estimates(
        self, result: Any, x: Floats, y: Floats, layout: Layout, level: float | None
    ) -> Estimates | None:
        if isinstance(result, Fit | Selection):
            fit = result.best if isinstance(result, Selection) else result
            if (number := self._number_of(fit)) is None:
                return None
            return _placed(reading.robic_estimates(fit, level), self._names(number), layout)
        if reading.is_predictor(result):
            return None
        return _placed(self._stated(result, level), self._names(0), layout)

    def _stated(self, result: Any, level: float | None) -> Estimates:
        model = self.models[0]
        count, listed = len(model.names), ", ".join(model.names)
        expected = f"the {count} parameters of {model.name!r}: {listed}"
        layout = Layout(model.names, linear=False)
        return reading.stated_estimates(result, layout, range(count, count + 1), expected, level)


def _model_name(fit: Fit) -> str | None:
    return getattr(getattr(fit, "model", None), "name", None)


def _predictions(result: Fit | Selection, holdout: Holdout) -> Floats:
    return result.predict(holdout.x[0], offset=holdout.offset, trials=holdout.trials)


def _placed(found: Estimates, names: Sequence[str], layout: Layout) -> Estimates:
    """The estimates of the parameters with these names, among those that the study measures."""
    measured = [number for number, name in enumerate(names) if name in layout.names]
    positions = np.array([layout.names.index(names[number]) for number in measured], np.intp)
    return layout.placed(found.part(measured), positions)
