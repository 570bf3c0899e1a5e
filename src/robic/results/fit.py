"""One fitted model. Everything beyond the coefficients is computed when first asked for."""

from functools import cached_property
from typing import Any

import numpy as np

from robic import _limits
from robic._input.arrays import to_floats
from robic._input.problem import Problem
from robic._options import Method
from robic._typing import Floats, Mask
from robic.errors import Status
from robic.families import Unscaled
from robic.results.derivatives import Estimate
from robic.results.inference import KINDS, Inference, WaldTest, norms
from robic.results.predictor import LinearPredictor
from robic.results.tables import Report, Table

LISTED_OUTLIERS = 30


def _level(level: float) -> float:
    if not 0 < _limits.real(level, "level") < 1:
        raise ValueError(f"level must lie between 0 and 1, not {level}")
    return float(level)


class Fit:
    """A model at one beta. It keeps its own copy of the data.

    theta is the coefficients that are not aliased, then log(scale) where that is estimated.
    """

    def __init__(
        self,
        curve: LinearPredictor,
        data: Problem,
        method: Method,
        beta: float,
        status: Status,
        sigma: float,
        unit: float,
    ) -> None:
        self._estimate = Estimate(curve, data, method, beta, sigma, unit)
        self._curve, self._data, self._family = curve, data, method.family
        self.beta = beta
        self.status = status
        self.family = method.family_name
        self.divergence = "gamma" if method.gamma else "dpd"

    @cached_property
    def _inference(self) -> Inference:
        return Inference(self._estimate, self.status is Status.EXACT_FIT)

    @cached_property
    def coef(self) -> Floats:
        """Intercept first, in the user's units. An aliased column has NaN."""
        return self._curve.to_user(self._curve.coef)

    @property
    def names(self) -> list[str]:
        return list(self._curve.candidates.names(self._curve.columns))

    @property
    def scale(self) -> float:
        """Sigma for the Gaussian family, and 1 for the others."""
        if self.status is Status.EXACT_FIT:
            return 0.0
        return self._estimate.method.scale or self._estimate.step

    @property
    def n(self) -> float:
        """The number of rows; with weights, their total."""
        return self._estimate.count

    @property
    def efficiency(self) -> float:
        """What beta costs on clean data: the coefficients' efficiency, from 0 to 1."""
        return self._inference.efficiency()

    # Per row

    @property
    def row_labels(self) -> Any:
        """The frame's index, or positions in the input. Dropped rows are left out."""
        data = self._data
        return np.arange(data.y.shape[1]) if data.labels is None else data.labels

    @cached_property
    def fitted(self) -> Floats:
        """The mean of each row's response."""
        estimate = self._estimate
        eta = self._curve.eta(self._data.x[0], estimate.offset)
        return self._family.mean(eta, estimate.trials)

    @cached_property
    def residuals(self) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            return self._data.y[0] - self.fitted

    @cached_property
    def robustness_weights(self) -> Floats:
        """(p(y) / p(the likeliest y)) ** beta: 1 for a row on the fit, near 0 for an outlier."""
        if self.status is Status.EXACT_FIT:
            return np.where(self.outliers, 0.0, 1.0)
        return self._estimate.relative_weights()

    @cached_property
    def outliers(self) -> Mask:
        """Gaussian: beyond 3 sigma. Otherwise: as far into a tail as that, p < 0.0027."""
        estimate = self._estimate
        y, eta = estimate.response_and_eta
        if self.status is Status.EXACT_FIT:
            # Sigma is the rounding of a typical row; a remote row's is larger.
            y = y / np.abs(self._curve.design(self._data.x[0])).max(1, initial=1).clip(max=1e9)
        return self._family.is_outlier(y, eta, estimate.trials)

    @property
    def outlier_labels(self) -> list[Any]:
        return self.row_labels[self.outliers].tolist()

    def rows(self) -> Table:
        """The per-row results beside their labels."""
        return Table(
            row=self.row_labels.tolist(), fitted=self.fitted, residual=self.residuals,
            weight=self.robustness_weights, outlier=self.outliers,
        )  # fmt: skip

    # The criterion and its ingredients

    def _smooth(self) -> Estimate:
        if self.status is Status.EXACT_FIT:
            raise ValueError("an exact fit has scale 0, where rho has no derivatives")
        return self._estimate

    def _power(self, power: float | None) -> float:
        return self.beta if power is None else _limits.power(power, "power")

    def ic(self, B: float = 1.0) -> float:
        """IC_B = 2 sum(rho_B) + 2 tr(G inverse(H)). An exact fit has minus infinity."""
        B = _limits.power(B, "B")
        return -np.inf if self.status is Status.EXACT_FIT else self._estimate.criterion(B)

    def trace(self, B: float = 1.0) -> float:
        """tr(G inverse(H))."""
        estimate, B = self._smooth(), _limits.power(B, "B")
        return estimate.size(B) * estimate.trace(estimate.terms(B))

    def gradients(self, power: float | None = None) -> Floats:
        """(n, k): each row's gradient of rho in theta. The default power is beta."""
        return self._smooth().row_gradients(self._power(power))

    def hessians(self, power: float | None = None) -> Floats:
        """(n, k, k): each row's Hessian of rho in theta."""
        size = self._data.y.shape[1] * (len(self.coef) + 1) ** 2
        _limits.check_output(size, "hessians()", "H() gives their mean")
        return self._smooth().row_hessians(self._power(power))

    def G(self, B: float = 1.0) -> Floats:
        """The mean of gradient(beta) gradient(B)'."""
        estimate, B = self._smooth(), _limits.power(B, "B")
        total = estimate.gradient_products(estimate.user_design, estimate.own, estimate.terms(B))
        with np.errstate(all="ignore"):
            return total * (estimate.size(self.beta) / self.n) * estimate.size(B)

    def H(self) -> Floats:
        """The mean Hessian."""
        estimate = self._smooth()
        with np.errstate(all="ignore"):
            return estimate.hessian(estimate.user_design) * (estimate.size(self.beta) / self.n)

    # Inference. None of it accounts for a selection that led to this fit.

    def cov(self, kind: str = "robust") -> Floats:
        """Of `coef`. "robust" holds its level in small samples and under unequal variance,
        "sandwich" is the plain sandwich, and "model" trusts the family's variance."""
        root = self._inference.user_root(_limits.one_of(kind, "kind", *KINDS))
        with np.errstate(over="ignore", invalid="ignore"):
            return root @ root.T

    @cached_property
    def stderr(self) -> Floats:
        with np.errstate(invalid="ignore"):
            return norms(self._inference.user_root("robust"))

    def conf_int(self, level: float = 0.95) -> Floats:
        """(p, 2)."""
        with np.errstate(over="ignore", invalid="ignore"):
            margin = self._inference.quantile(_level(level)) * self.stderr
            return np.column_stack([self.coef - margin, self.coef + margin])

    def wald_test(self, restrictions: Any, value: Any = 0.0, *, kind: str = "robust") -> WaldTest:
        """Tests `restrictions @ coef == value`.

        `restrictions` is a matrix with a column per coefficient, or the names of coefficients or
        formula terms, each of which is then tested against `value`.
        """
        if np.asarray(restrictions).dtype.kind == "U":
            matrix = np.eye(len(self.coef))[self._positions(np.atleast_1d(restrictions).tolist())]
        else:
            matrix = np.atleast_2d(to_floats(restrictions, "restrictions"))
        if matrix.shape[1:] != self.coef.shape or not (matrix.size and np.isfinite(matrix).all()):
            raise ValueError(
                f"restrictions must be names, or a finite matrix with {len(self.coef)} columns"
            )
        if matrix[:, np.isnan(self.coef)].any():
            raise ValueError("restrictions involve an aliased column, which has no estimate")
        target = to_floats(value, "value")
        if target.shape not in ((), (len(matrix),)) or not np.isfinite(target).all():
            raise ValueError(f"value must be one finite number, or {len(matrix)}")
        distance = matrix @ np.nan_to_num(self.coef) - target
        return self._inference.wald(matrix, distance, _limits.one_of(kind, "kind", *KINDS))

    def _positions(self, wanted: list[str]) -> list[int]:
        schema, names = self._data.schema, self.names
        terms = {}
        for term in schema.formula_terms or ():
            codings = [list(map(schema.name, columns)) for _, columns in term.codings]
            held = [coding for coding in codings if set(coding) <= set(names)]
            terms[term.label] = max(held, key=len, default=codings[0])
        expanded = [name for item in wanted for name in terms.get(item, [item])]
        for name in expanded:
            if name not in names:
                raise ValueError(f"the fit has no coefficient {name!r}; it has {names}")
        return [names.index(name) for name in expanded]

    def predict(self, X: Any = None, *, offset: Any = None, trials: Any = None) -> Floats:
        """The mean response. For the binomial that is a probability, unless `trials` is given.

        Frames and Series are matched by name. A row that lacks a value the model needs gets NaN.
        """
        return self._curve.predict(X, offset, trials, self._family)

    def predict_interval(
        self,
        X: Any = None,
        level: float = 0.95,
        kind: str = "observation",
        *,
        offset: Any = None,
        trials: Any = None,
    ) -> Floats:
        """(m, 2): for a new clean observation, or with `kind="mean"` for its mean."""
        rows = self._curve.read(X, offset, trials, self._family)
        return rows.with_gaps(self._interval(rows.x, rows.offset, rows.trials, level, kind))

    def _interval(
        self, x: Floats, offsets: Floats, sizes: Floats, level: float, kind: str
    ) -> Floats:
        _limits.one_of(kind, "kind", "observation", "mean")
        family, level = self._family, _level(level)
        eta, error = self._curve.eta(x, offsets), self._inference.eta_stderr(x)
        if kind == "observation" and isinstance(family, Unscaled):
            nodes, weights = np.polynomial.hermite_e.hermegauss(31)
            etas, tails = eta + nodes[:, None] * error, ((1 - level) / 2, (1 + level) / 2)
            ends = [family.quantile(tail, etas, weights / weights.sum(), sizes) for tail in tails]
            return np.column_stack(ends)
        if kind == "observation":
            error = np.hypot(error, self.scale * self._inference.noise_correction())
        margin = self._inference.quantile(level) * error
        return np.column_stack([family.mean(eta + sign * margin, sizes) for sign in (-1, 1)])

    # Display

    def table(self, level: float = 0.95) -> Table:
        """The coefficients with their standard errors, intervals and two-sided p-values."""
        from scipy.special import stdtr

        low, high = self.conf_int(level).T
        with np.errstate(divide="ignore", invalid="ignore"):
            distance = np.where(self.stderr > 0, np.abs(self.coef / self.stderr), np.nan)
        p = 2 * stdtr(min(self._inference.dof, 1e12), -distance)
        return Table(term=self.names, coef=self.coef, stderr=self.stderr, low=low, high=high, p=p)

    def summary(self, level: float = 0.95) -> Report:
        flagged = self.outlier_labels
        listed = ", ".join(map(str, flagged[:LISTED_OUTLIERS]))
        listed += ", ..." * (len(flagged) > LISTED_OUTLIERS)
        scale = f", scale {self.scale:.5g}" * self._family.has_scale
        return Report(
            f"Fit of {self._data.response}: {self.family}, {self.divergence}, n = {self.n:g}",
            [
                f"beta {self.beta:g} (efficiency {self.efficiency:.1%}){scale}, "
                f"status {self.status}",
                self.table(level),
                f"Intervals are at {100 * level:g}% and do not account for selection.",
                f"Outlying rows ({len(flagged)}): {listed}" if flagged else "Outlying rows: none",
            ],
        )

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
