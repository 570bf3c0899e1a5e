"""The fit of a linear predictor."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from robic import _limits
from robic._typing import Floats, Mask
from robic.criteria.evidence import Request
from robic.data.arrays import wrapped
from robic.data.new_rows import NewRows, Reader, per_new_row, positive_per_new_row
from robic.data.schema import Schema
from robic.errors import Status
from robic.inference.wald import WaldTest
from robic.models.linear.adequacy import Adequacy
from robic.models.linear.estimate import Estimate
from robic.models.linear.inference import Inference
from robic.models.linear.intervals import (
    NewPoints,
    mean_interval,
    observation_interval,
    precision_ratios,
)
from robic.models.linear.mean import Predictor
from robic.models.linear.noise import NoiseSample, noise_sample
from robic.models.linear.notes import changes_to_model, describe_dispersion
from robic.models.linear.tails import responses_of, smaller_tail
from robic.models.linear.variance import refuse_dispersion
from robic.results.fit import Fit
from robic.results.new_rows import RowOptions
from robic.results.origin import Origin
from robic.results.selection import Selection
from robic.results.summary import p_text

FARTHEST_EXACT_ROW = 1e9  # in spreads; a row beyond has too few digits left to be called exact


class LinearFit(Fit):
    """A `Fit` whose mean follows a linear predictor."""

    def __init__(self, estimate: Estimate, status: Status, origin: Origin) -> None:
        super().__init__(estimate.data, estimate.method, estimate.beta, status, origin)
        self.estimate, self.family = estimate, estimate.method.family.name

    @cached_property
    def reader(self) -> Reader:
        return self.data.reader()

    @property
    def predictor(self) -> Predictor:
        return Predictor(self.reader, self.method.family, self.estimate.linear)

    @cached_property
    def inference(self) -> Inference:
        return Inference(self.estimate, self.status is Status.EXACT_FIT)

    @cached_property
    def coef(self) -> Floats:
        return self.estimate.linear.coefficients()[0]

    @property
    def names(self) -> list[str]:
        return self.predictor.names

    @property
    def scale(self) -> float:
        if self.status is Status.EXACT_FIT:
            return 0.0
        return self.method.known_scale or self.estimate.user_sigma

    @property
    def scale_coef(self) -> Floats:
        variance = self.estimate.variance
        return super().scale_coef if variance is None else variance.coef.copy()

    @property
    def dispersion(self) -> float:
        return self.estimate.alpha

    @property
    def total_weight(self) -> float:
        return self.estimate.total_weight

    @property
    def efficiency(self) -> float:
        return self.inference.efficiency()

    # Per row

    @cached_property
    def fitted(self) -> Floats:
        return self._in_given_units(self.estimate.mean())

    @property
    def scales(self) -> Floats:
        return super().scales * self.estimate.scale_ratio

    @cached_property
    def robustness_weights(self) -> Floats:
        if self.status is Status.EXACT_FIT:
            return np.where(self.outliers, 0.0, 1.0)
        return self.estimate.relative_weights()

    @cached_property
    def outliers(self) -> Mask:
        estimate = self.estimate
        if self.status is not Status.EXACT_FIT:
            return ~estimate.inliers
        # Sigma is the rounding of a typical row; a remote row's is larger.
        y, law = estimate.response_and_law
        reach = np.abs(estimate.linear.design(estimate.data.x[0])).max(1, initial=1)
        law = law._replace(dispersion=law.dispersion * reach.clip(max=FARTHEST_EXACT_ROW))
        return estimate.method.family.is_outlier(y, law)

    @property
    def set_aside(self) -> Mask:
        return super().set_aside if self.estimate.set_aside is None else self.estimate.set_aside

    @cached_property
    def outlier_probability(self) -> Floats:
        if (own := self.estimate.outlier_probability) is not None:
            return own
        if self.status is Status.EXACT_FIT:
            return self.outliers.astype(float)
        return self._probability_from(self.method.family.tail(*self.estimate.response_and_law))

    @property
    def symmetric_residuals(self) -> Floats | None:
        if not self.method.family.location_scale:
            return None
        inflation = 1.0 if self.status is Status.EXACT_FIT else self.inference.inflation
        with np.errstate(over="ignore"):
            return self.residuals * np.nan_to_num(inflation, nan=1.0)

    # The criterion and its ingredients

    def coefficient_trace(self, request: Request) -> float:
        if (own := self.origin.overruled) is None:
            return super().coefficient_trace(request)
        estimate = replace(self.estimate, beta=own.beta, dispersion=own.dispersion, set_aside=None)
        return estimate.statistics(request)["coefficient_trace"]

    @property
    def _log_unit(self) -> float:
        return self.estimate.log_unit

    def statistics(self, request: Request) -> Mapping[str, float]:
        return self.estimate.statistics(request)

    def _gradients(self, power: float) -> Floats:
        return self.estimate.row_gradients(power)

    def _hessians(self, power: float) -> Floats:
        return self.estimate.row_hessians(power)

    def _gradient_products(self, B: float) -> Floats:
        return self.estimate.mean_gradient_products(B)

    def _hessian(self) -> Floats:
        return self.estimate.mean_hessian()

    # Inference

    @cached_property
    def stderr(self) -> Floats:
        return self._unless_infinite(self.inference.stderr())

    def _covariance_root(self, kind: str) -> Floats:
        return self._unless_infinite(self.inference.user_root(kind))

    def _unless_infinite(self, by_coefficient: Floats) -> Floats:
        if self.estimate.linear.directions is None:
            return by_coefficient
        return np.where(np.isfinite(self.coef), by_coefficient.T, np.nan).T

    def _unless_at_limit(self, points: NewPoints, by_point: Floats) -> Floats:
        """A level without events has a mean of 0, but nothing here bounds its error."""
        if (linear := self.estimate.linear).directions is not None:
            by_point[linear.at_limit(points.x)] = np.nan
        return by_point

    @property
    def _coefficient_dof(self) -> Floats:
        return self.inference.coefficient_dof

    @property
    def _schema(self) -> Schema:
        return self.reader.schema

    def _wald(self, contrasts: Floats, distance: Floats, kind: str) -> WaldTest:
        return self.inference.wald(contrasts, distance, kind)

    # New rows

    def _predict(self, X: Any, offset: Any, trials: Any) -> Floats:
        return self.predictor.predict(X, offset, trials)

    def _counting(
        self, X: Any, offset: Any, trials: Any, exposure: Any, rows: int = 1
    ) -> tuple[Any, Floats | None]:
        has_trials = self.method.family.has_trials
        if has_trials or not self.reader.per_unit:
            super()._counting(X, offset, trials, exposure)
        if not self.reader.per_unit:
            return offset, None
        if X is not None:
            X, rows = wrapped(X), len(self.predictor.read(X, offset, trials).complete)
        if has_trials:
            return offset, per_new_row(X, trials, "trials", 1.0, rows)
        sizes = positive_per_new_row(X, exposure, "exposure", rows)
        if exposure is not None:
            offset = per_new_row(X, offset, "offset", 0.0, rows) + np.log(sizes)
        return offset, sizes

    def _new_points(
        self, X: Any, given: RowOptions, needs_scales: bool = True
    ) -> tuple[NewRows, NewPoints]:
        variance, dispersion = self.estimate.variance, given.dispersion
        refuse_dispersion(variance, dispersion)
        rows = self.predictor.read(X, given.offset, given.trials)
        if X is None and np.ndim(given.weights):  # without predictors, one row serves all
            rows = rows.repeated(len(given.weights))
        scales = self.scale * precision_ratios(self.data, X, given.weights, rows)
        if self.estimate.trend is not None:
            scales = self.estimate.trend_at(rows.x, rows.offset)
        elif variance is not None and needs_scales:
            columns = variance.read(X, dispersion)
            if X is None:  # the mean has no predictors, so its one row serves all
                rows = rows.repeated(len(columns))
            scales = variance.at_rows(columns, dispersion, rows)
        return rows, NewPoints(rows.x, rows.offset, rows.trials, scales)

    def _predict_interval(self, X: Any, level: float, kind: str, given: RowOptions) -> Floats:
        rows, points = self._new_points(X, given, kind != "mean")
        return rows.with_gaps(self.interval_at(points, level, kind))

    def _smaller_tail(self, X: Any, y: Floats, given: RowOptions) -> Floats:
        if X is None and not self.reader.schema.width and self.reader.encoding is None:
            X = np.empty((len(y), 0))
        rows, points = self._new_points(X, given)
        return rows.with_gaps(self.tail_at(points, responses_of(rows, y)))

    def tail_at(self, points: NewPoints, y: Floats) -> Floats:
        return self._unless_at_limit(points, smaller_tail(self.inference, points, y))

    @np.errstate(over="ignore", invalid="ignore")  # at a row of fill values
    def interval_at(self, points: NewPoints, level: float, kind: str) -> Floats:
        level = _limits.level(level)
        if _limits.one_of(kind, "kind", "observation", "mean") == "mean":
            ends = mean_interval(self.inference, points, level)
        else:
            ends = observation_interval(self.inference, points, level, self._noise)
        return self._unless_at_limit(points, ends)

    @cached_property
    def _noise(self) -> NoiseSample | None:
        """None where intervals for new rows trust the family's shape."""
        has_given_scale = self.method.known_scale is not None
        is_robust = self.is_robust and self.status is not Status.EXACT_FIT
        if self.method.family.location_scale and is_robust and not has_given_scale:
            return noise_sample(self.inference)
        return None

    # Display

    def _terms(self) -> list[str]:
        """Without a formula, the columns of 0 and 1 count as one."""
        schema, linear = self._schema, self.estimate.linear
        labels = {
            schema.name(column): repr(term.label)
            for term in schema.formula_terms or ()
            for _, columns in term.codings
            for column in columns
        }
        if schema.formula_terms is None:
            used = linear.candidates.predictors(linear.columns)
            dummies = (
                column for column in used if np.isin(self.data.x[0, :, column], (0, 1)).all()
            )
            labels = dict.fromkeys(map(schema.name, dummies), "the dummies")
        return [labels.get(name, name) for name in self.names]

    def _changes_to_model(self) -> list[str]:
        return changes_to_model(self.origin, self.estimate)

    def _describe_tests(self) -> list[str]:
        """That every coefficient but the intercept is 0."""
        is_slope = (self.estimate.linear.columns > 0) & ~np.isnan(self.coef)
        if not self._schema.intercept or is_slope.sum() < 2:  # the table tests a lone slope
            return []
        try:
            test = self.wald_test(np.eye(len(is_slope))[is_slope])
        except ValueError:  # an exact fit, an infinite slope, or a covariance of too low a rank
            return []
        return [f"All slopes 0: Wald {test.statistic:.4g} on {test.df} df, p {p_text(test.pvalue)}"]

    def _adequacy_notes(self) -> list[str]:
        notes = Adequacy(self.estimate).notes()
        if len(absorbed := np.flatnonzero(self.inference.absorbed_coefficients())):
            others = f" and {len(absorbed) - 1} more" * (len(absorbed) > 1)
            notes.append(
                f"single clusters decide {self.names[absorbed[0]]!r}{others}, which makes a "
                "clustered error too small"
            )
        return notes

    def _describe_dispersion(self) -> list[str]:
        return describe_dispersion(self.estimate, self.scale)


def predictor_in(result: LinearFit | Selection) -> Predictor:
    """Of a fit, or of a selection among linear predictors, which may be an average."""
    chosen = result.chosen if isinstance(result, Selection) else result
    return chosen if isinstance(chosen, Predictor) else chosen.predictor
