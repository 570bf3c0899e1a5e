"""The fit of a linear predictor."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from robic import _limits
from robic._input.arrays import wrapped
from robic._input.new_rows import NewRows, Reader, per_new_row, positive_per_new_row
from robic._input.schema import Schema
from robic._typing import Floats, Mask
from robic.criteria.base import Request
from robic.errors import Status
from robic.results.adequacy import Adequacy
from robic.results.estimate import Estimate
from robic.results.fit import Fit
from robic.results.inference import Inference
from robic.results.intervals import (
    NewPoints,
    RowOptions,
    mean_interval,
    observation_interval,
    precision_ratios,
)
from robic.results.noise import NoiseSample, noise_sample
from robic.results.origin import Origin, describe_dispersion
from robic.results.predictor import Predictor
from robic.results.summary import p_text
from robic.results.tails import responses_of, smaller_tail
from robic.results.variance import Trend
from robic.results.wald import WaldTest

FARTHEST_EXACT_ROW = 1e9  # in spreads; a row beyond has too few digits left to be called exact


class LinearFit(Fit):
    """A `Fit` whose mean follows a linear predictor."""

    def __init__(self, estimate: Estimate, reader: Reader, status: Status, origin: Origin) -> None:
        method = estimate.method
        super().__init__(estimate.data, method, estimate.beta, status, method.family.name, origin)
        self._estimate, self._reader = estimate, reader

    @property
    def _predictor(self) -> Predictor:
        return Predictor(self._reader, self._method.family, self._estimate.linear)

    @cached_property
    def _inference(self) -> Inference:
        return Inference(self._estimate, self.status is Status.EXACT_FIT)

    @cached_property
    def coef(self) -> Floats:
        return self._estimate.linear.coefficients()[0]

    @property
    def names(self) -> list[str]:
        return self._predictor.names()

    @property
    def scale(self) -> float:
        if self.status is Status.EXACT_FIT:
            return 0.0
        return self._method.known_scale or self._estimate.user_sigma

    @property
    def scale_coef(self) -> Floats:
        variance = self._estimate.variance
        return super().scale_coef if variance is None else variance.coef.copy()

    @property
    def dispersion(self) -> float:
        return self._estimate.alpha

    @property
    def _total_weight(self) -> float:
        return self._estimate.total_weight

    @property
    def efficiency(self) -> float:
        return self._inference.efficiency()

    # Per row

    @cached_property
    def fitted(self) -> Floats:
        return self._in_given_units(self._estimate.mean())

    @property
    def scales(self) -> Floats:
        return super().scales * self._estimate.scale_ratio

    @cached_property
    def robustness_weights(self) -> Floats:
        if self.status is Status.EXACT_FIT:
            return np.where(self.outliers, 0.0, 1.0)
        return self._estimate.relative_weights()

    @cached_property
    def outliers(self) -> Mask:
        estimate = self._estimate
        if self.status is not Status.EXACT_FIT:
            return ~estimate.inliers
        # Sigma is the rounding of a typical row; a remote row's is larger.
        y, law = estimate.response_and_law
        reach = np.abs(estimate.linear.design(estimate.data.x[0])).max(1, initial=1)
        law = law._replace(dispersion=law.dispersion * reach.clip(max=FARTHEST_EXACT_ROW))
        return estimate.method.family.is_outlier(y, law)

    # The criterion and its ingredients

    @property
    def _log_unit(self) -> float:
        return self._estimate.log_unit

    def _statistics(self, request: Request) -> Mapping[str, float]:
        return self._estimate.statistics(request)

    def _gradients(self, power: float) -> Floats:
        return self._estimate.row_gradients(power)

    def _hessians(self, power: float) -> Floats:
        return self._estimate.row_hessians(power)

    def _gradient_products(self, B: float) -> Floats:
        return self._estimate.mean_gradient_products(B)

    def _hessian(self) -> Floats:
        return self._estimate.mean_hessian()

    # Inference

    @cached_property
    def stderr(self) -> Floats:
        return self._unless_infinite(self._inference.stderr())

    def _covariance_root(self, kind: str) -> Floats:
        return self._unless_infinite(self._inference.user_root(kind))

    def _unless_infinite(self, by_coefficient: Floats) -> Floats:
        if self._estimate.linear.directions is None:
            return by_coefficient
        return np.where(np.isfinite(self.coef), by_coefficient.T, np.nan).T

    def _unless_at_limit(self, points: NewPoints, by_point: Floats) -> Floats:
        """A level without events has a mean of 0, but nothing here bounds its error."""
        if (linear := self._estimate.linear).directions is not None:
            by_point[linear.at_limit(points.x)] = np.nan
        return by_point

    @property
    def _coefficient_dof(self) -> Floats:
        return self._inference.coefficient_dof

    @property
    def _schema(self) -> Schema:
        return self._reader.schema

    def _wald(self, contrasts: Floats, distance: Floats, kind: str) -> WaldTest:
        return self._inference.wald(contrasts, distance, kind)

    # New rows

    def _predict(self, X: Any, offset: Any, trials: Any) -> Floats:
        return self._predictor.predict(X, offset, trials)

    def _counting(
        self, X: Any, offset: Any, trials: Any, exposure: Any, rows: int = 1
    ) -> tuple[Any, Floats | None]:
        has_trials = self._method.family.has_trials
        if has_trials or not self._reader.per_unit:
            super()._counting(X, offset, trials, exposure)
        if not self._reader.per_unit:
            return offset, None
        if X is not None:
            X, rows = wrapped(X), len(self._predictor.read(X, offset, trials).complete)
        if has_trials:
            return offset, per_new_row(X, trials, "trials", 1.0, rows)
        sizes = positive_per_new_row(X, exposure, "exposure", rows)
        if exposure is not None:
            offset = per_new_row(X, offset, "offset", 0.0, rows) + np.log(sizes)
        return offset, sizes

    def _new_points(
        self, X: Any, given: RowOptions, needs_scales: bool = True
    ) -> tuple[NewRows, NewPoints]:
        variance, dispersion = self._estimate.variance, given.dispersion
        is_given = variance is not None and not isinstance(variance.source, Trend)
        if dispersion is not None and not is_given:
            raise ValueError("dispersion applies only to a fit that was given a dispersion model")
        rows = self._predictor.read(X, given.offset, given.trials)
        if X is None and np.ndim(given.weights):  # without predictors, one row serves all
            rows = rows.repeated(len(given.weights))
        scales = self.scale * precision_ratios(self._data, X, given.weights, rows)
        if variance is not None and isinstance(variance.source, Trend):
            scales = variance.scales(variance.source.column(rows.x))
        elif variance is not None and needs_scales:
            columns = variance.read(X, dispersion)
            if X is None:  # the mean has no predictors, so its one row serves all
                rows = rows.repeated(len(columns))
            if np.isscalar(dispersion):
                columns = columns.repeat(len(rows.complete), 0)
            if len(columns) != len(rows.complete):
                raise ValueError(f"dispersion must have one row per new row ({len(rows.complete)})")
            scales = variance.scales(columns[rows.complete])
        return rows, NewPoints(rows.x, rows.offset, rows.trials, scales)

    def _predict_interval(self, X: Any, level: float, kind: str, given: RowOptions) -> Floats:
        rows, points = self._new_points(X, given, kind != "mean")
        return rows.with_gaps(self._interval(points, level, kind))

    def _smaller_tail(self, X: Any, y: Floats, given: RowOptions) -> Floats:
        if X is None and not self._reader.schema.width and self._reader.encoding is None:
            X = np.empty((len(y), 0))
        rows, points = self._new_points(X, given)
        return rows.with_gaps(self._tail(points, responses_of(rows, y)))

    def _tail(self, points: NewPoints, y: Floats) -> Floats:
        return self._unless_at_limit(points, smaller_tail(self._inference, points, y))

    @np.errstate(over="ignore", invalid="ignore")  # at a row of fill values
    def _interval(self, points: NewPoints, level: float, kind: str) -> Floats:
        level = _limits.level(level)
        if _limits.one_of(kind, "kind", "observation", "mean") == "mean":
            ends = mean_interval(self._inference, points, level)
        else:
            ends = observation_interval(self._inference, points, level, self._noise)
        return self._unless_at_limit(points, ends)

    @cached_property
    def _noise(self) -> NoiseSample | None:
        """None where intervals for new rows trust the family's shape."""
        has_given_scale = self._method.known_scale > 0 and not self._origin.holds_scale
        is_robust = self.beta > 0 and self.status is not Status.EXACT_FIT
        if self._method.family.location_scale and is_robust and not has_given_scale:
            return noise_sample(self._inference)
        return None

    # Display

    def _terms(self) -> list[str]:
        """Without a formula, the columns of 0 and 1 count as one."""
        schema, linear = self._schema, self._estimate.linear
        labels = {
            schema.name(column): repr(term.label)
            for term in schema.formula_terms or ()
            for _, columns in term.codings
            for column in columns
        }
        if schema.formula_terms is None:
            used = linear.candidates.predictors(linear.columns)
            dummies = (
                column for column in used if np.isin(self._data.x[0, :, column], (0, 1)).all()
            )
            labels = dict.fromkeys(map(schema.name, dummies), "the dummies")
        return [labels.get(name, name) for name in self.names]

    def _changes_to_model(self) -> list[str]:
        return self._origin.changes_to_model(self._estimate)

    def _describe_tests(self) -> list[str]:
        """That every coefficient but the intercept is 0."""
        is_slope = (self._estimate.linear.columns > 0) & ~np.isnan(self.coef)
        if not self._schema.intercept or is_slope.sum() < 2:  # the table tests a lone slope
            return []
        try:
            test = self.wald_test(np.eye(len(is_slope))[is_slope])
        except ValueError:  # an exact fit, an infinite slope, or a covariance of too low a rank
            return []
        return [f"All slopes 0: Wald {test.statistic:.4g} on {test.df} df, p {p_text(test.pvalue)}"]

    def _adequacy_notes(self) -> list[str]:
        notes = Adequacy(self._estimate).notes()
        if len(absorbed := np.flatnonzero(self._inference.absorbed_coefficients())):
            others = f" and {len(absorbed) - 1} more" * (len(absorbed) > 1)
            notes.append(
                f"single clusters decide {self.names[absorbed[0]]!r}{others}, which makes a "
                "clustered error too small"
            )
        return notes

    def _describe_dispersion(self) -> list[str]:
        return describe_dispersion(self._estimate, self.scale)
