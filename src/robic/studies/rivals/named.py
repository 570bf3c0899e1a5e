"""The rivals of models with named parameters: curves, densities and the multivariate normal."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from robic._typing import Floats
from robic.data.candidates import Candidates
from robic.engine.model import Model
from robic.results import Result, Selection
from robic.studies import model_indices
from robic.studies.data.holdout import Holdout
from robic.studies.data.turns import Turns
from robic.studies.measures.estimates import CoefficientLayout, Coefficients
from robic.studies.outcomes import Outcomes
from robic.studies.rivals import reading, terms


@dataclass(frozen=True)
class ParameterReader:
    """See `RivalReader`. Numbers that a rival states are the parameters of the first model."""

    model: Model
    candidates: Candidates
    turns: Turns  # the models call the user's functions

    def _names(self, model: int) -> tuple[str, ...]:
        """Among several models, each starts with its model's name."""
        return self.candidates.names(self.candidates.model(model))

    def layout(self, scenario: Any, predictors: int, truth: Any) -> CoefficientLayout:
        """The parameters whose truth is stated: those that it names, or the first model's."""
        names = self.candidates.names(self.candidates.all_columns)
        by_name = partial(self.model.parameters_in, candidates=self.candidates)
        if isinstance(named := by_name(truth) or truth, Mapping):
            stated = tuple(name for name in names if name in named)
            names = stated if len(stated) == len(named) > 0 else names
        elif truth is not None:
            names = self._names(0)
        return CoefficientLayout(names, linear=False, by_name=by_name)

    def rival_means(self, result: Any, x: Floats, holdout: Holdout) -> Floats:
        if reading.is_predictor(result):
            return terms.predicted_means(result, x, holdout)
        model: Any = self.model  # only curves have test rows
        with self.turns.take():
            means = model.members[0].means(self._stated(result, None).coef, holdout.x[0])
        return means if holdout.offset is None else means + holdout.offset

    def rival_model(
        self, selection: Selection, x: Floats, out: Outcomes, place: tuple[int, int]
    ) -> int:
        if (number := self._number_of(selection.best)) is not None:
            return number
        by_degree = selection.candidates.polynomial
        return model_indices.outside_index(terms.chosen_model(selection, x, by_degree))

    def _number_of(self, result: Result) -> int | None:
        """Of its model among the study's."""
        own = result.origin.alone()
        for number in range(len(self.candidates)):
            is_alike = len(own.model(0)) == len(self.candidates.model(number))
            if is_alike and own.label(0) == self.candidates.label(number):
                names = zip(own.names(own.model(0)), self._names(number), strict=True)
                if not self.model.has_response or all(b.endswith(a) for a, b in names):
                    return number
        return None

    def rival_estimates(
        self, result: Any, x: Floats, y: Floats, layout: CoefficientLayout, level: float | None
    ) -> Coefficients | None:
        if isinstance(fit := result.best if isinstance(result, Selection) else result, Result):
            if (number := self._number_of(fit)) is None:
                return None
            found = Coefficients.of(fit.parameters)
            if level is not None:
                found = Coefficients.with_errors(fit.parameter_errors, level)
            return layout.named(found._replace(included=~np.isnan(found.coef)), self._names(number))
        if named := self.model.parameters_in(result, self.candidates):
            return layout.named(Coefficients.of(list(named.values())), list(named))
        if reading.is_predictor(result):
            return None
        return layout.named(self._stated(result, level), self._names(0))

    def _stated(self, result: Any, level: float | None) -> Coefficients:
        label, prefix = (
            self.candidates.label(0),
            f"{self.candidates.label(0)}." * (len(self.candidates) > 1),
        )
        names = tuple(name.removeprefix(prefix) for name in self._names(0))
        count, expected = (
            len(names),
            f"the {len(names)} parameters of {label!r}: {', '.join(names)}",
        )
        layout = CoefficientLayout(names, linear=False)
        return reading.stated_estimates(result, layout, range(count, count + 1), expected, level)
