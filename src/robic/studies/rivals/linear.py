"""The rivals of linear predictors, whose coefficients belong to terms of X."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from robic import _limits
from robic._typing import Floats
from robic.data.candidates import Candidates, resolve
from robic.data.column_sets import ColumnSets, Polynomials, SubsetSearch
from robic.data.options import Options
from robic.data.schema import Schema, plain_schema
from robic.families import Family
from robic.models.linear.predictor import LinearPredictor, identity_scaling
from robic.results import Selection
from robic.scenarios import Polynomial
from robic.studies import model_indices
from robic.studies.data.holdout import Holdout
from robic.studies.labelled import Labelled
from robic.studies.measures.estimates import CoefficientLayout, Coefficients
from robic.studies.outcomes import Outcomes
from robic.studies.rivals import reading, terms


@dataclass(frozen=True)
class TermReader:
    """See `RivalReader`."""

    models: ColumnSets | None
    options: Options
    names: tuple[str, ...] | None  # of X's columns, where a generator's frame gives them

    @property
    def _family(self) -> Family:
        return self.options.method().family

    def layout(self, scenario: Any, predictors: int, truth: Any) -> CoefficientLayout:
        """Polynomials go up to the highest power of any candidate, or of the truth."""
        intercept, models = bool(self.options.intercept), None
        if isinstance(self.models, Polynomials) or isinstance(scenario, Polynomial):
            degree = max(self.models.degrees) if isinstance(self.models, Polynomials) else 1
            if isinstance(truth, Labelled) or (isinstance(truth, np.ndarray) and truth.ndim == 1):
                degree = max(degree, min(len(truth) - intercept, _limits.MAX_DEGREE))
            models = Polynomials((degree,))
        schema = plain_schema(predictors, intercept, self.names if models is None else None)
        columns = _every_column(schema) if models is None else resolve(models, schema)
        return CoefficientLayout(
            columns.names(columns.all_columns), True, intercept, models is not None
        )

    def _means(self, linear: LinearPredictor, holdout: Holdout) -> Floats:
        """(R, m): the mean responses at the test rows."""
        eta = linear.eta(holdout.x, 0.0 if holdout.offset is None else holdout.offset)
        return self._family.mean(eta, 1.0 if holdout.trials is None else holdout.trials)

    def rival_means(self, result: Any, x: Floats, holdout: Holdout) -> Floats:
        if reading.is_predictor(result):
            return terms.predicted_means(result, x, holdout, self.names)
        coef, predictors = self._stated(result, x.shape[1], None).coef, x.shape[1]
        schema = plain_schema(predictors, bool(self.options.intercept), None)
        by_degree = isinstance(self.models, Polynomials)
        candidates = resolve(self.models, schema) if by_degree else _every_column(schema)
        columns, scaling = candidates.all_columns[: coef.size], identity_scaling(predictors)
        return self._means(LinearPredictor(candidates, columns, scaling, coef[None]), holdout)[0]

    def rival_model(
        self, selection: Selection, x: Floats, out: Outcomes, place: tuple[int, int]
    ) -> int:
        width, by_degree = x.shape[1], isinstance(self.models, Polynomials)
        if self.models is None:
            by_degree = selection.candidates.polynomial
        model = terms.chosen_model(selection, x, by_degree)
        if not isinstance(self.models, SubsetSearch):
            candidates = resolve(self.models, plain_schema(width, self.options.intercept, None))
            known: dict[Any, int] = model_indices.indices_by_label(candidates)
            return known.get(model, model_indices.outside_index(model))
        if not isinstance(model, tuple):
            return model_indices.outside_index(model)
        columns = np.array([model], np.int32)
        if width > model_indices.MASK_COLUMNS:
            out.keep_columns(slice(place[0], place[0] + 1), place[1], columns)
        return int(model_indices.search_indices(columns, width)[0])

    def rival_estimates(
        self, result: Any, x: Floats, y: Floats, layout: CoefficientLayout, level: float | None
    ) -> Coefficients | None:
        if not reading.is_predictor(result):
            found = self._stated(result, x.shape[1], level)
            return layout.placed(found, slice(len(found.coef)))
        known = terms.estimated_terms(result, x, y, self.names, self._family, level)
        return None if known is None else known.placed(layout)

    def _stated(self, result: Any, predictors: int, level: float | None) -> Coefficients:
        """From coefficients. Only a polynomial may leave some out, as it is plain which."""
        intercept = int(self.options.intercept)
        if isinstance(self.models, Polynomials):
            least, most = 1, max(self.models.degrees) + intercept
            expected = f"from 1 to {most}, for rising powers up to the largest candidate degree"
        else:
            least = most = predictors + intercept
            order = "the intercept, then " if intercept else ""
            expected = f"{most}: {order}one per column of X, with 0 for a column left out"
        layout = self.layout(None, predictors, None)
        return reading.stated_estimates(result, layout, range(least, most + 1), expected, level)


def _every_column(schema: Schema) -> Candidates:
    """Names and predicts from any of X's columns, which may be more than one model can hold."""
    return Candidates(schema, np.empty((0, 0), np.int32))
