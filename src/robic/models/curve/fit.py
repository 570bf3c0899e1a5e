"""The fit of a curve. Its inference is that of its tangent: a linear model on the Jacobian."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from robic._backend import kernels
from robic._method import Method
from robic._typing import Floats, Mask
from robic.criteria.evidence import Request
from robic.data.arrays import as_frame, to_floats
from robic.data.candidates import resolve
from robic.data.data import Data
from robic.data.design import Design
from robic.data.new_rows import NewRows
from robic.data.schema import Schema
from robic.errors import STATUSES
from robic.inference.dependence import score_root
from robic.inference.matrices import inverse
from robic.inference.wald import WaldTest
from robic.models.curve.adequacy import CurveAdequacy
from robic.models.curve.function import CurveFunction, arranged, curve_at
from robic.models.curve.identification import Identification
from robic.models.curve.rows import CurveRows, Minimum
from robic.models.linear.assembly import variance_model
from robic.models.linear.estimate import Estimate
from robic.models.linear.fit import LinearFit
from robic.models.linear.intervals import NewPoints, precision_ratios
from robic.models.linear.notes import changes_to_model, describe_dispersion
from robic.models.linear.predictor import LinearPredictor
from robic.models.linear.tails import responses_of
from robic.models.linear.variance import VarianceModel, refuse_dispersion
from robic.models.named import NamedModel, Solution
from robic.results.fit import Fit
from robic.results.new_rows import RowOptions
from robic.results.origin import Origin


class CurveDetails(NamedTuple):
    """A curve's `Solution.details`."""

    function: CurveFunction
    unit: float  # of sigma in the minimum
    minimum: Minimum
    identification: Identification


def _in_user_units(derivatives: Floats, units: Floats, unit: float) -> Floats:
    """From the kernels' columns, each of which is for a change of `units` in its parameters."""
    with np.errstate(all="ignore"):
        return np.where(derivatives != 0, derivatives * (unit / units), 0)


def _trace(hessian: Floats, products: Floats) -> float:
    return float((inverse(hessian) * products.T).sum())


class CurveFit(Fit):
    """A `Fit` of a `Curve`.

    Attributes
    ----------
    model : Curve
    """

    def __init__(
        self, model: NamedModel, data: Data, method: Method, solution: Solution, origin: Origin
    ) -> None:
        self.model, self._solution = model, solution
        self._function, self._unit, self._minimum, self._identification = solution.details
        if self._minimum.holds_scale and not method.known_scale:
            method = method._replace(known_scale=solution.scale)
        status = STATUSES[solution.status]
        super().__init__(data, method, solution.beta, status, origin)
        self.family = method.family.name

    def _rows(self) -> CurveRows:
        """A solver is large and does not pickle, so none is kept."""
        rows = CurveRows(self._function, self.data, self.method, self._unit)
        rows.solver.precision = self._minimum.precision
        return rows.without(self._minimum.set_aside)

    def _values(self, x: Floats) -> Floats:
        return self.mean_function()(x)

    def mean_function(self) -> Callable[[Floats], Floats]:
        return partial(curve_at, self._function, self.data.design.orientation, self._solution.coef)

    @cached_property
    def _variance(self) -> VarianceModel | None:
        coef = self._minimum.scale_coef
        return None if coef is None else variance_model(self.data, coef)

    def _own_ratios(self) -> Floats | float:
        """Of each row's sigma to that of a row whose precision weight is 1."""
        return 1.0 if self.data.precision is None else self.data.precision[0] ** -0.5

    def _jacobian(self, x: Floats, values: Floats) -> Floats:
        """(m, p), at rows where the curve has these finite values."""
        if not len(x):
            return np.empty((0, len(self.coef)))
        x = arranged(x, self.data.design.orientation)
        solver = self._function.solver(self.method, x, values, None, self._unit)
        solver.precision = self._minimum.precision
        with np.errstate(all="ignore"):
            _, design, units = solver.tangent(self._minimum.theta, True)
        return _in_user_units(design, units, self._unit)

    @cached_property
    def tangent(self) -> LinearFit:
        """The fit of the linear model whose columns are the curve's derivatives, at 0.

        With precision weights, each row is divided by its own share of sigma.
        """
        data, p, sigma = self.data, len(self.coef), self._solution.scale
        design, rows = np.zeros((data.y.shape[1], p)), self._rows()
        with np.errstate(all="ignore"):
            _, columns, units = rows.solver.tangent(self._minimum.theta, True)
            design[rows.where] = _in_user_units(columns, units, self._unit)
            spreads = np.where(units != 0, abs(self._unit / units), 1)
        schema, ratios = Schema(p, False, self.model.names), self._own_ratios()
        linearised = data._replace(
            design=Design(schema, data.design.response), x=design[None], y=data.y / ratios,
            offset=self.fitted[None] / ratios, precision=None,
        )  # fmt: skip
        candidates, scaling = resolve(None, schema), np.zeros((1, 2, p + 1))
        scaling[0, 1] = *spreads, sigma
        coef = np.where(self._identification.aliased, np.nan, 0.0)[None]
        linear = LinearPredictor(candidates, candidates.all_columns, scaling, coef)
        estimate = Estimate(
            linear,
            linearised,
            self.method,
            self.beta,
            1,
            np.log(sigma),
            self.total_weight,
            self._variance,
        )
        if (verdicts := self._minimum.verdicts) is not None:
            estimate.set_aside = verdicts.set_aside
            if self.status == "converged":
                estimate.outlier_probability = verdicts.outlier_probability
            estimate.trend = verdicts.trend and verdicts.trend.in_units_of(sigma / self._unit)
        return LinearFit(estimate, self.status, self.origin)

    @property
    def estimate(self) -> Estimate:
        return self.tangent.estimate

    @cached_property
    def coef(self) -> Floats:
        return self._solution.coef.copy()

    @property
    def names(self) -> list[str]:
        return list(self.model.names)

    @property
    def scale(self) -> float:
        return (
            0.0 if self.status == "exact_fit" else self.method.known_scale or self._solution.scale
        )

    @property
    def scale_coef(self) -> Floats:
        return super().scale_coef if self._variance is None else self._variance.coef.copy()

    @property
    def efficiency(self) -> float:
        return self.tangent.efficiency

    # Per row

    @cached_property
    def fitted(self) -> Floats:
        offset = self.data.offset
        return self._values(self.data.x[0]) + (0.0 if offset is None else offset[0])

    @property
    def scales(self) -> Floats:
        return self.tangent.scales * self._own_ratios()

    @property
    def robustness_weights(self) -> Floats:
        return self.tangent.robustness_weights

    @property
    def outliers(self) -> Mask:
        return self.tangent.outliers

    @property
    def outlier_probability(self) -> Floats:
        return self.tangent.outlier_probability

    @property
    def set_aside(self) -> Mask:
        return self.tangent.set_aside

    @property
    def symmetric_residuals(self) -> Floats:
        assert self.tangent.symmetric_residuals is not None
        return self.tangent.symmetric_residuals * self._own_ratios()

    # The criterion and its ingredients

    @property
    def _log_unit(self) -> float:
        return float(np.log(self._unit))

    @np.errstate(all="ignore")
    def _statistics_of_tangent(self, request: Request) -> Mapping[str, float]:
        """The tangent's, but for the curvature in the empirical trace."""
        power = self.beta if request.power is None else request.power
        found = self.estimate.statistics(request._replace(power=power))
        if request.measure == "empirical_trace":
            products = self._gradient_products(power)
            own, flat = (
                _trace(H, products) for H in (self._hessian(), self.estimate.mean_hessian())
            )
            found["empirical_trace"] *= own / flat
        change = np.array([self.estimate.log_unit - self._log_unit])
        return {
            name: kernels.to_user_units(
                np.array([value]), self.method.divergence, power, change,
                np.array([self.total_weight / 2 * (name == "loss")]),
            ).item()
            for name, value in found.items()
        }  # fmt: skip

    def statistics(self, request: Request) -> Mapping[str, float]:
        if self._variance is not None or self.set_aside.any():
            return self._statistics_of_tangent(request)
        if request.measure == "total_variance":
            sizes = np.append(np.ones(self.estimate.rank), self.scale)
            root = self._sandwich_root()
            return {"total_variance": float(((root * sizes[: len(root), None]) ** 2).sum())}
        with np.errstate(all="ignore"):
            return self._rows().statistics(self._minimum, [request])[0]

    def _second_derivatives(self) -> Floats:
        """(n, rank, rank): of the curve over sigma, in the parameters that are not aliased."""
        rows, kept = self._rows(), np.flatnonzero(~self._identification.aliased)
        with np.errstate(all="ignore"):
            packed, units = rows.solver.second_derivatives(self._minimum.theta)
        high, low = np.maximum.outer(kept, kept), np.minimum.outer(kept, kept)
        second = np.zeros((self.data.y.shape[1], len(kept), len(kept)))
        second[rows.where] = _in_user_units(
            packed[:, high * (high + 1) // 2 + low], units[high] * units[low],
            self._unit / self._solution.scale,
        )  # fmt: skip
        return second

    def _slopes(self, power: float) -> Floats:
        """Of each row's rho in its mean, counted in sigmas."""
        return -self.estimate.terms(power).score * self.estimate.unit_factor(power)

    def _gradients(self, power: float) -> Floats:
        return self.estimate.row_gradients(power)

    @np.errstate(all="ignore")  # in extreme units they overflow
    def _hessians(self, power: float) -> Floats:
        hessians, rank = self.estimate.row_hessians(power), self.estimate.rank
        hessians[:, :rank, :rank] += self._slopes(power)[:, None, None] * self._second_derivatives()
        return hessians

    def _gradient_products(self, B: float) -> Floats:
        return self.estimate.mean_gradient_products(B)

    @np.errstate(all="ignore")
    def _hessian(self) -> Floats:
        hessian, rank = self.estimate.mean_hessian(), self.estimate.rank
        shares = self.estimate.fitted_frequency * self._slopes(self.beta) / self.total_weight
        hessian[:rank, :rank] += np.tensordot(shares, self._second_derivatives(), 1)
        return hessian

    # Inference

    @np.errstate(all="ignore")
    def _sandwich_root(self) -> Floats:
        """Of the covariance of theta. Only the plain sandwich counts the curve's curvature."""
        scores = np.where(self.frequencies[:, None] > 0, self._gradients(self.beta), 0)
        hessian = self._hessian() * self.total_weight
        sizes = np.sqrt(abs(hessian.diagonal()) + 1e-300)
        scores, hessian = scores / sizes, hessian / sizes / sizes[:, None]
        if not (np.isfinite(scores).all() and np.isfinite(hessian).all()):
            return np.full_like(hessian, np.nan)
        return np.linalg.pinv(hessian) @ score_root(self.data, scores) / sizes[:, None]

    def _covariance_root(self, kind: str) -> Floats:
        root = self.tangent.inference.user_root(kind)
        if kind == "sandwich" and self.status != "exact_fit":
            own = self._sandwich_root()
            root = np.zeros((len(self.coef), own.shape[1]))
            root[~self._identification.aliased] = own[: self.estimate.rank]
        return np.where(self._identification.undetermined[:, None], np.nan, root)

    @property
    def _coefficient_dof(self) -> Floats:
        return self.tangent.inference.coefficient_dof

    def _wald(self, contrasts: Floats, distance: Floats, kind: str) -> WaldTest:
        if contrasts[:, self._identification.undetermined].any():
            raise ValueError("restrictions involve a parameter that the data does not determine")
        if kind == "sandwich" and self.status != "exact_fit":
            return super()._wald(contrasts, distance, kind)
        return self.tangent.inference.wald(contrasts, distance, kind)

    @property
    def _schema(self) -> Schema:
        return self.tangent.data.schema

    # New rows

    def _read(self, X: Any, offset: Any) -> NewRows:
        """An array may be (k, m) if the training rows were given so."""
        reader, width = self.data.reader(), self.data.schema.width
        if X is None:
            raise ValueError("a curve needs X, the predictors of the new rows")
        if self.data.design.orientation == "columns" and as_frame(X) is None:
            X = to_floats(X, "X")
            X = X.T if X.ndim == 2 and len(X) == width else X
        return reader.read(X, range(width), offset, None, self.method.family)

    def _predict(self, X: Any, offset: Any, trials: Any) -> Floats:
        self.model.refuse(trials=trials)
        rows = self._read(X, offset)
        return rows.with_gaps(self._values(rows.x) + rows.offset)

    def _new_points(
        self, X: Any, given: RowOptions, needs_scales: bool = True
    ) -> tuple[NewRows, NewPoints]:
        self.model.refuse(trials=given.trials)
        refuse_dispersion(self._variance, given.dispersion)
        rows, points = self._tangent_points(self._read(X, given.offset), X, given.weights)
        if self._variance is None or not needs_scales:
            return rows, points
        columns = self._variance.read(X, given.dispersion)
        return rows, points._replace(scales=self._variance.at_rows(columns, given.dispersion, rows))

    def _tangent_points(self, rows: NewRows, X: Any, weights: Any) -> tuple[NewRows, NewPoints]:
        """A row where the curve has no finite value counts as incomplete."""
        values = self._values(rows.x)
        finite, complete = np.isfinite(values), rows.complete.copy()
        complete[rows.complete] = finite
        rows = NewRows(
            rows.x[finite], (values + rows.offset)[finite], rows.trials[finite], complete
        )
        design = self._jacobian(rows.x, values[finite])
        scales = self.scale * precision_ratios(self.data, X, weights, rows) * np.ones(len(design))
        if self.estimate.trend is not None:
            scales = self.estimate.trend_at(design, rows.offset)
        return rows, NewPoints(design, rows.offset, rows.trials, scales)

    def _predict_interval(self, X: Any, level: float, kind: str, given: RowOptions) -> Floats:
        rows, points = self._new_points(X, given, kind != "mean")
        return rows.with_gaps(self.tangent.interval_at(points, level, kind))

    def along(
        self, x: Floats, level: float, kind: str, weight: float | None
    ) -> tuple[Floats, Floats]:
        """The curve and its intervals at the function's own arguments, (m, k), past any formula."""
        every = NewRows(x, np.zeros(len(x)), np.ones(len(x)), np.ones(len(x), bool))
        rows, points = self._tangent_points(every, None, weight)
        return self._values(x), rows.with_gaps(self.tangent.interval_at(points, level, kind))

    def _smaller_tail(self, X: Any, y: Floats, given: RowOptions) -> Floats:
        rows, points = self._new_points(X, given)
        return rows.with_gaps(self.tangent.tail_at(points, responses_of(rows, y)))

    # Display

    def _changes_to_model(self) -> list[str]:
        notes = changes_to_model(self.origin, self.estimate)
        roles = zip(self.names, self._minimum.roles, strict=True)
        return notes + [
            f"{name!r} is on its bound, which the intervals and tests ignore"
            for name, role in roles
            if role == "bounded"
        ]

    def _adequacy_notes(self) -> list[str]:
        return CurveAdequacy(self.estimate, self.data).notes()

    def _describe_dispersion(self) -> list[str]:
        return describe_dispersion(self.estimate, self.scale)

    def _describe_model(self) -> str:
        return f"the curve {self.model.name!r}"
