"""The fit of a curve. Its inference is that of its tangent: a linear model on the Jacobian."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from robic._core.predictor import LinearPredictor
from robic._input.arrays import as_frame, to_floats
from robic._input.candidates import resolve
from robic._input.new_rows import NewRows
from robic._input.problem import Problem
from robic._input.schema import Schema
from robic._options import Method
from robic._typing import Floats, Mask
from robic.criteria.base import Request
from robic.errors import STATUSES
from robic.parametric.curve.adequacy import CurveAdequacy
from robic.parametric.curve.function import CurveFunction, arranged
from robic.parametric.curve.identification import Identification
from robic.parametric.curve.rows import CurveRows, Minimum
from robic.parametric.inputs import orientation_of
from robic.parametric.model import Solution, refuse
from robic.results.dependence import score_root
from robic.results.estimate import Estimate
from robic.results.fit import Fit
from robic.results.intervals import NewPoints, RowOptions, precision_ratios
from robic.results.linear_fit import LinearFit
from robic.results.origin import Origin
from robic.results.tails import responses_of
from robic.results.wald import WaldTest

if TYPE_CHECKING:
    from robic.parametric.curve.model import Curve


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


class CurveFit(Fit):
    """A `Fit` of a `Curve`.

    Attributes
    ----------
    model : Curve
    """

    def __init__(
        self, model: "Curve", data: Problem, method: Method, solution: Solution, origin: Origin
    ) -> None:
        self.model, self._solution = model, solution
        self._function, self._unit, self._minimum, self._identification = solution.details
        if self._minimum.holds_scale and not method.known_scale:
            method = method._replace(known_scale=solution.scale)
            origin = origin._replace(holds_scale=True)
        status = STATUSES[solution.status]
        super().__init__(data, method, solution.beta, status, method.family.name, origin)

    def _rows(self) -> CurveRows:
        """A solver is large and does not pickle, so none is kept."""
        rows = CurveRows(self._function, self._data, self._method, self._unit, self._minimum.trend)
        rows.solver.precision = self._minimum.precision
        return rows

    def _values(self, x: Floats, parameters: Floats | None = None) -> Floats:
        """NaN in a row with a gap, which the function is spared."""
        parameters = self._solution.coef if parameters is None else parameters
        usable, values = np.isfinite(x).all(1), np.full(len(x), np.nan)
        rows = arranged(x[usable], orientation_of(self._data))
        values[usable] = self._function.values(rows, int(usable.sum()), parameters)
        return values

    def _ratios(self, x: Floats) -> Floats:
        """Of each row's sigma to the typical one."""
        trend = self._minimum.trend
        return np.ones(len(x)) if trend is None else trend.ratios(self._values(x, trend.pilot))

    def _own_ratios(self) -> Floats:
        """Those of the fitted rows."""
        data = self._data
        return self._ratios(data.x[0]) if data.precision is None else data.precision[0] ** -0.5

    def _jacobian(self, x: Floats, values: Floats) -> Floats:
        """(m, p), at rows where the curve has these finite values."""
        if not len(x):
            return np.empty((0, len(self.coef)))
        x = arranged(x, orientation_of(self._data))
        solver = self._function.solver(self._method, x, values, None, self._unit)
        solver.precision = self._minimum.precision
        with np.errstate(all="ignore"):
            _, design, units = solver.tangent(self._minimum.theta, True)
        return _in_user_units(design, units, self._unit)

    @cached_property
    def tangent(self) -> LinearFit:
        """The fit of the linear model whose columns are the curve's derivatives, at 0.

        Where sigma varies, each of its rows is divided by that row's share of it.
        """
        data, p, sigma = self._data, len(self.coef), self._solution.scale
        design, rows = np.zeros((data.y.shape[1], p)), self._rows()
        with np.errstate(all="ignore"):
            _, columns, units = rows.solver.tangent(self._minimum.theta, True)
            design[rows.where] = _in_user_units(columns, units, self._unit)
            spreads = np.where(units != 0, abs(self._unit / units), 1)
        schema, ratios = Schema(p, False, self.model.names), self._own_ratios()
        linearised = Problem(
            schema, design[None], data.y / ratios, data.weights, self.fitted[None] / ratios, None,
            data.labels, data.response, categories=data.categories, cluster=data.cluster,
            hac=data.hac, weight_kind=data.weight_kind,
        )  # fmt: skip
        candidates, scaling = resolve(None, schema), np.zeros((1, 2, p + 1))
        scaling[0, 1] = *spreads, sigma
        coef = np.where(self._identification.aliased, np.nan, 0.0)[None]
        linear = LinearPredictor(candidates, candidates.all_columns, scaling, coef)
        estimate = Estimate(
            linear, linearised, self._method, self.beta, 1, np.log(sigma), self._total_weight
        )
        return LinearFit(estimate, linearised.reader(), self.status, self._origin)

    @property
    def _estimate(self) -> Estimate:
        return self.tangent._estimate

    @cached_property
    def coef(self) -> Floats:
        return self._solution.coef.copy()

    @property
    def names(self) -> list[str]:
        return list(self.model.names)

    @property
    def scale(self) -> float:
        return (
            0.0 if self.status == "exact_fit" else self._method.known_scale or self._solution.scale
        )

    @property
    def efficiency(self) -> float:
        return self.tangent.efficiency

    # Per row

    @cached_property
    def fitted(self) -> Floats:
        return self._values(self._data.x[0])

    @property
    def scales(self) -> Floats:
        return self.scale * self._own_ratios()

    @property
    def robustness_weights(self) -> Floats:
        return self.tangent.robustness_weights

    @property
    def outliers(self) -> Mask:
        return self.tangent.outliers

    # The criterion and its ingredients

    @property
    def _log_unit(self) -> float:
        return float(np.log(self._unit))

    def _statistics(self, request: Request) -> Mapping[str, float]:
        if request.measure == "total_variance":
            sizes = np.append(np.ones(self._estimate.rank), self.scale)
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
        second = np.zeros((self._data.y.shape[1], len(kept), len(kept)))
        second[rows.where] = _in_user_units(
            packed[:, high * (high + 1) // 2 + low], units[high] * units[low],
            self._unit / self._solution.scale,
        )  # fmt: skip
        return second

    def _slopes(self, power: float) -> Floats:
        """Of each row's rho in its mean, counted in sigmas."""
        return -self._estimate.terms(power).score * self._estimate.unit_factor(power)

    def _gradients(self, power: float) -> Floats:
        return self.tangent._gradients(power)

    @np.errstate(all="ignore")  # in extreme units they overflow
    def _hessians(self, power: float) -> Floats:
        hessians, rank = self.tangent._hessians(power), self._estimate.rank
        hessians[:, :rank, :rank] += self._slopes(power)[:, None, None] * self._second_derivatives()
        return hessians

    def _gradient_products(self, B: float) -> Floats:
        return self.tangent._gradient_products(B)

    @np.errstate(all="ignore")
    def _hessian(self) -> Floats:
        hessian, rank = self.tangent._hessian(), self._estimate.rank
        shares = self._frequency * self._slopes(self.beta) / self._total_weight
        hessian[:rank, :rank] += np.tensordot(shares, self._second_derivatives(), 1)
        return hessian

    # Inference

    @np.errstate(all="ignore")
    def _sandwich_root(self) -> Floats:
        """Of the covariance of theta. Only the plain sandwich counts the curve's curvature."""
        scores = np.where(self._frequency[:, None] > 0, self._gradients(self.beta), 0)
        hessian = self._hessian() * self._total_weight
        sizes = np.sqrt(abs(hessian.diagonal()) + 1e-300)
        scores, hessian = scores / sizes, hessian / sizes / sizes[:, None]
        if not (np.isfinite(scores).all() and np.isfinite(hessian).all()):
            return np.full_like(hessian, np.nan)
        return np.linalg.pinv(hessian) @ score_root(self._data, scores) / sizes[:, None]

    def _covariance_root(self, kind: str) -> Floats:
        root = self.tangent._covariance_root(kind)
        if kind == "sandwich" and self.status != "exact_fit":
            own = self._sandwich_root()
            root = np.zeros((len(self.coef), own.shape[1]))
            root[~self._identification.aliased] = own[: self._estimate.rank]
        return np.where(self._identification.undetermined[:, None], np.nan, root)

    @property
    def _coefficient_dof(self) -> Floats:
        return self.tangent._coefficient_dof

    def _wald(self, contrasts: Floats, distance: Floats, kind: str) -> WaldTest:
        if contrasts[:, self._identification.undetermined].any():
            raise ValueError("restrictions involve a parameter that the data does not determine")
        if kind == "sandwich" and self.status != "exact_fit":
            return super()._wald(contrasts, distance, kind)
        return self.tangent._wald(contrasts, distance, kind)

    @property
    def _schema(self) -> Schema:
        return self.tangent._schema

    # New rows

    def _read(self, X: Any) -> NewRows:
        """An array may be (k, m) if the training rows were given so."""
        reader, width = self._data.reader(), self._data.schema.width
        if X is None:
            raise ValueError("a curve needs X, the predictors of the new rows")
        if orientation_of(self._data) == "columns" and as_frame(X) is None:
            X = to_floats(X, "X")
            X = X.T if X.ndim == 2 and len(X) == width else X
        return reader.read(X, range(width), None, None, self._method.family)

    def _predict(self, X: Any, offset: Any, trials: Any) -> Floats:
        refuse(self.model, offset=offset, trials=trials)
        rows = self._read(X)
        return rows.with_gaps(self._values(rows.x))

    def _new_points(self, X: Any, given: RowOptions) -> tuple[NewRows, NewPoints]:
        refuse(self.model, offset=given.offset, trials=given.trials, dispersion=given.dispersion)
        return self._tangent_points(self._read(X), X, given.weights)

    def _tangent_points(self, rows: NewRows, X: Any, weights: Any) -> tuple[NewRows, NewPoints]:
        """A row where the curve has no finite value counts as incomplete."""
        values = self._values(rows.x)
        finite, complete = np.isfinite(values), rows.complete.copy()
        complete[rows.complete] = finite
        rows = NewRows(rows.x[finite], values[finite], rows.trials[finite], complete)
        ratios = self._ratios(rows.x) * precision_ratios(self._data, X, weights, rows)
        design = self._jacobian(rows.x, rows.offset)
        return rows, NewPoints(design, rows.offset, rows.trials, self.scale * ratios)

    def _predict_interval(self, X: Any, level: float, kind: str, given: RowOptions) -> Floats:
        rows, points = self._new_points(X, given)
        return rows.with_gaps(self.tangent._interval(points, level, kind))

    def _along(
        self, x: Floats, level: float, kind: str, weight: float | None
    ) -> tuple[Floats, Floats]:
        """The curve and its intervals at the function's own arguments, (m, k), past any formula."""
        every = NewRows(x, np.zeros(len(x)), np.ones(len(x)), np.ones(len(x), bool))
        rows, points = self._tangent_points(every, None, weight)
        return self._values(x), rows.with_gaps(self.tangent._interval(points, level, kind))

    def _smaller_tail(self, X: Any, y: Floats, given: RowOptions) -> Floats:
        rows, points = self._new_points(X, given)
        return rows.with_gaps(self.tangent._tail(points, responses_of(rows, y)))

    # Display

    def _changes_to_model(self) -> list[str]:
        notes = self.tangent._changes_to_model()
        if self._minimum.trend is not None:
            scales = self.scales[self._frequency > 0]
            notes.append(
                f"the noise clearly grows with the curve, so the scale runs from "
                f"{scales.min():.3g} to {scales.max():.3g}; dispersion=False keeps one scale"
            )
        roles = zip(self.names, self._minimum.roles, strict=True)
        return notes + [
            f"{name!r} is on its bound, which the intervals and tests ignore"
            for name, role in roles
            if role == "bounded"
        ]

    def _adequacy_notes(self) -> list[str]:
        return CurveAdequacy(self._estimate, self._data).notes()

    def _describe_dispersion(self) -> list[str]:
        return ["typical " * (self._minimum.trend is not None) + f"scale {self.scale:.5g}"]

    def _describe_model(self) -> str:
        return f"the curve {self.model.name!r}"
