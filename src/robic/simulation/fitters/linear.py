"""A study of linear predictors: applies the criteria to a batch, and reads the rivals' results."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from robic import _limits
from robic._core import pipeline
from robic._core.choice import Choice, Job, Replicates
from robic._core.predictor import LinearPredictor, identity_scaling
from robic._input.candidates import Candidates, resolve
from robic._input.data_sets import many_data_sets
from robic._input.problem import Problem
from robic._input.schema import Schema, plain_schema
from robic._options import Options
from robic._typing import Floats
from robic.criteria import Criterion
from robic.families import Family
from robic.models import Models, Polynomials, Search
from robic.results import Selection
from robic.results.assembly import fit_of
from robic.results.standard_errors import standard_errors
from robic.scenarios import Polynomial
from robic.simulation import model_indices
from robic.simulation.data.holdout import Holdout
from robic.simulation.data.source import Batch
from robic.simulation.fitters.outcomes import Fitted, Outcomes
from robic.simulation.labelled import Labelled
from robic.simulation.measures.estimates import Estimates, Layout
from robic.simulation.records import family_code
from robic.simulation.rivals import reading, terms
from robic.simulation.rules import check_can_choose


@dataclass(frozen=True)
class LinearFitter:
    """See `Fitter`."""

    models: Models | None
    options: Options
    names: tuple[str, ...] | None  # of X's columns, where a generator's frame gives them

    @property
    def _family(self) -> Family:
        return self.options.method().family

    def _problem(self, batch: Batch) -> Problem:
        options = self.options
        if isinstance(options.dispersion, str) and options.dispersion_kind == "model":
            from robic.simulation.fitters.variance_columns import (
                columns_of_formula,  # needs an extra
            )

            columns = columns_of_formula(options.dispersion, batch, options.missing == "drop")
            options = options._replace(dispersion=columns)
        return many_data_sets(batch.x, batch.y, options)

    def check(self, batch: Batch, criteria: tuple[Criterion, ...]) -> None:
        data = self._problem(batch)
        data.check_support(self._family)
        if isinstance(self.models, Search) or len(resolve(self.models, data.schema)) > 1:
            check_can_choose(criteria)

    def layout(self, scenario: Any, predictors: int, truth: Any) -> Layout:
        """Polynomials go up to the highest power of any candidate, or of the truth."""
        intercept, models = bool(self.options.intercept), None
        if isinstance(self.models, Polynomials) or isinstance(scenario, Polynomial):
            degree = max(self.models.degrees) if isinstance(self.models, Polynomials) else 1
            if isinstance(truth, Labelled) or (isinstance(truth, np.ndarray) and truth.ndim == 1):
                degree = max(degree, min(len(truth) - intercept, _limits.MAX_DEGREE))
            models = Polynomials((degree,))
        schema = plain_schema(predictors, intercept, self.names if models is None else None)
        columns = _every_column(schema) if models is None else resolve(models, schema)
        return Layout(columns.names(columns.all_columns), True, intercept, models is not None)

    def choose(
        self, rules: dict[int, Criterion], batch: Batch, holdout: Holdout | None, out: Outcomes
    ) -> dict[tuple[int, int], Fitted]:
        data, positions, measuring = self._problem(batch), list(rules), out.measuring
        fitted: dict[tuple[int, int], Fitted | None] = {}

        def record(span: Replicates, criterion: int, choice: Choice) -> None:
            rule = positions[criterion]
            self._record_choice(choice, out, span, rule)
            if holdout is None and measuring is None:
                return
            some = data.replicates(span)
            linear = choice.predictor(some)
            if holdout is not None:
                rows = holdout.replicates(span)
                risk = rows.risk(self._means(linear, rows))
                out.records["pmse"][span, rule] = np.where(choice.failed, np.nan, risk)
            if measuring is not None:
                found = _estimates(some, choice, linear, measuring.measures.needed_level)
                placed = measuring.layout.placed(found, slice(found.coef.shape[1]))
                out.estimates.store((span, rule), placed)
                if out.has_own_measures:
                    keys = [(row, rule) for row in np.arange(len(batch.x))[span].tolist()]
                    fitted.update(zip(keys, self._fitted(some, choice, linear), strict=True))

        method = self.options.method()
        pipeline.run(data, self.models, Job(tuple(rules.values()), method, record))
        return {key: each for key, each in fitted.items() if each is not None}

    def _record_choice(self, choice: Choice, out: Outcomes, span: Replicates, rule: int) -> None:
        index, schema = choice.model_index, choice.candidates.schema
        if isinstance(self.models, Search):
            held = choice.candidates.columns[choice.winner] - schema.intercept
            index = np.where(choice.failed, -1, model_indices.search_indices(held, schema.width))
            if schema.width > model_indices.MASK_COLUMNS:
                out.keep_columns(span, rule, held)
        records = out.records
        records["scale"][span, rule], records["beta"][span, rule] = choice.scale, choice.beta
        records["model_index"][span, rule], records["status"][span, rule] = index, choice.status
        records["family"][span, rule] = family_code(choice.method.family.name, self.options.family)

    def _fitted(
        self, data: Problem, choice: Choice, linear: LinearPredictor
    ) -> list[Fitted | None]:
        """For each replicate, unless it failed. They hold the winners, and not every model."""
        winners, indices = choice.winners(), choice.model_index.tolist()
        labels = {index: choice.candidates.label(index) for index in set(indices) - {-1}}

        def means(row: int, holdout: Holdout) -> Floats:
            return self._means(linear.replicates(np.array([row])), holdout)[0]

        return [
            None if index < 0 else Fitted(
                partial(fit_of, data, winners, row, self.options.family), partial(means, row),
                {"model": labels[index]},
            )
            for row, index in enumerate(indices)
        ]  # fmt: skip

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
            by_degree = selection._candidates.polynomial
        model = terms.chosen_model(selection, x, by_degree)
        if not isinstance(self.models, Search):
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
        self, result: Any, x: Floats, y: Floats, layout: Layout, level: float | None
    ) -> Estimates | None:
        if not reading.is_predictor(result):
            found = self._stated(result, x.shape[1], level)
            return layout.placed(found, slice(len(found.coef)))
        known = terms.estimated_terms(result, x, y, self.names, self._family, level)
        return None if known is None else known.placed(layout)

    def _stated(self, result: Any, predictors: int, level: float | None) -> Estimates:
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


def _estimates(
    data: Problem, choice: Choice, linear: LinearPredictor, level: float | None
) -> Estimates:
    """Over all of the candidates' columns. An average of models has no standard errors."""
    coef = linear.coefficients()
    if level is None or choice.averaging_weights is not None:
        found = Estimates.of(coef)
    else:
        errors = standard_errors(data, choice.winners())
        found = Estimates.of(coef, errors.stderr, errors.conf_int(coef, level))
    held = np.zeros((len(coef), coef.shape[1] + 1), bool)  # the padding lands in a spare column
    np.put_along_axis(held, choice.candidates.columns[choice.winner], True, 1)
    return found._replace(included=held[:, :-1] & ~np.isnan(coef))


def _every_column(schema: Schema) -> Candidates:
    """Names and predicts from any of X's columns, which may be more than one model can hold."""
    return Candidates(schema, np.empty((0, 0), np.int32))
