"""One fitted model. Everything beyond the coefficients is computed when first asked for."""

from functools import cached_property
from typing import Any

import numpy as np

from robic import _limits
from robic._input.new_rows import Reader
from robic._typing import Floats, Mask
from robic.criteria import ICB
from robic.errors import Status
from robic.results.adequacy import Adequacy
from robic.results.estimate import Estimate
from robic.results.inference import KINDS, Inference, WaldTest, norms, t_quantile
from robic.results.intervals import NewPoints, mean_interval, observation_interval
from robic.results.origin import Origin, describe_dispersion
from robic.results.predictor import Predictor
from robic.results.restrictions import read_restrictions
from robic.results.tables import Report, Table
from robic.results.variance import Trend

LISTED_OUTLIERS = 30  # about two lines of a summary
FARTHEST_EXACT_ROW = 1e9  # in spreads; a row beyond has too few digits left to be called exact


def _level(level: float) -> float:
    if not 0 < _limits.real(level, "level") < 1:
        raise ValueError(f"level must lie between 0 and 1, not {level}")
    return float(level)


class Fit:
    """A model at one beta, as `robic.fit` returns it. It keeps its own copy of the data.

    In shapes, n counts the rows, p the coefficients and k the entries of theta. That is the
    coefficients that are not aliased, then what is estimated of `scale_coef`, or log(dispersion)
    where that is estimated and is not 0.

    Attributes
    ----------
    beta : float
        The robustness level.
    status : Status
        "converged" or "exact_fit".
    family : str
        The one that was fitted, which dispersion="auto" may have widened.
    divergence : str

    Examples
    --------
    >>> fit = robic.fit("log_light ~ log_temperature", robic.datasets.stars(), beta=0.5)
    >>> fit.coef.round(1)
    array([-8. ,  2.9])
    >>> fit.predict({"log_temperature": [4.3, 4.5]}).round(1)
    array([4.6, 5.2])
    """

    def __init__(self, estimate: Estimate, reader: Reader, status: Status, origin: Origin) -> None:
        method = estimate.method
        self._estimate, self._reader, self._origin = estimate, reader, origin
        self.beta = estimate.beta
        self.status = status
        self.family = method.family.name
        self.divergence = "gamma" if method.gamma else "dpd"

    @property
    def _predictor(self) -> Predictor:
        return Predictor(self._reader, self._estimate.method.family, self._estimate.linear)

    @cached_property
    def _inference(self) -> Inference:
        return Inference(self._estimate, self.status is Status.EXACT_FIT)

    @cached_property
    def coef(self) -> Floats:
        """The coefficients, (p,): intercept first, in the user's units, and NaN where aliased."""
        linear = self._estimate.linear
        return linear.to_user(linear.coef)[0]

    @property
    def names(self) -> list[str]:
        """The name of each coefficient."""
        return self._predictor.names()

    @property
    def scale(self) -> float:
        """Sigma, or the geometric mean of `scales`. 0 for an exact fit; 1 in other families."""
        if self.status is Status.EXACT_FIT:
            return 0.0
        return self._estimate.method.known_scale or self._estimate.user_sigma

    @property
    def scale_coef(self) -> Floats:
        """The coefficients of log(sigma), intercept first. Without a variance model, only that."""
        if self._estimate.variance is not None:
            return self._estimate.variance.coef.copy()
        return np.array([np.log(self.scale) if self.scale else -np.inf])

    @property
    def dispersion(self) -> float:
        """Alpha: 0 for the Poisson and binomial, 1 for the exponential, NaN for the Gaussian."""
        return self._estimate.alpha

    @property
    def n(self) -> float:
        """The number of rows; with weights, their total."""
        return self._estimate.total_weight

    @property
    def efficiency(self) -> float:
        """What beta costs on clean data: the coefficients' efficiency, from 0 to 1."""
        return self._inference.efficiency()

    # Per row

    @property
    def row_labels(self) -> Any:
        """The frame's index, or positions in the input, (n,). Dropped rows are left out."""
        data = self._estimate.data
        return np.arange(data.y.shape[1]) if data.labels is None else data.labels

    @cached_property
    def fitted(self) -> Floats:
        """The mean of each row's response, (n,)."""
        estimate = self._estimate
        eta = estimate.linear.eta(estimate.data.x, estimate.offset)[0]
        return estimate.method.family.mean(eta, estimate.trials)

    @property
    def scales(self) -> Floats:
        """Each row's sigma, (n,). Without a variance model they all equal `scale`."""
        return np.full(self._estimate.data.y.shape[1], self.scale) * self._estimate.scale_ratio

    @cached_property
    def residuals(self) -> Floats:
        """Each row's response less its fitted mean, (n,)."""
        with np.errstate(over="ignore", invalid="ignore"):
            return self._estimate.data.y[0] - self.fitted

    @cached_property
    def robustness_weights(self) -> Floats:
        """(p(y) / p(the likeliest y)) ** beta, (n,): 1 on the fit, and near 0 for an outlier."""
        if self.status is Status.EXACT_FIT:
            return np.where(self.outliers, 0.0, 1.0)
        return self._estimate.relative_weights()

    @cached_property
    def outliers(self) -> Mask:
        """Which rows lie beyond 3 sigma, (n,); in other families, as far into a tail as that."""
        estimate = self._estimate
        if self.status is not Status.EXACT_FIT:
            return ~estimate.inliers
        # Sigma is the rounding of a typical row; a remote row's is larger.
        y, law = estimate.response_and_law
        reach = np.abs(estimate.linear.design(estimate.data.x[0])).max(1, initial=1)
        law = law._replace(dispersion=law.dispersion * reach.clip(max=FARTHEST_EXACT_ROW))
        return estimate.method.family.is_outlier(y, law)

    @property
    def outlier_labels(self) -> list[Any]:
        """The labels of the outlying rows."""
        return self.row_labels[self.outliers].tolist()

    def rows(self) -> Table:
        """The results for each row.

        Returns
        -------
        Table
            With the columns row (its label), fitted, residual, weight and outlier.
        """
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
        """The criterion IC_B = 2 sum(rho_B) + 2 tr(G inverse(H)).

        Parameters
        ----------
        B : float, default 1.0
            The power of the judging loss.

        Returns
        -------
        float
            Minus infinity for an exact fit.
        """
        criterion, estimate = ICB(B, (self.beta,)), self._estimate
        if self.status is Status.EXACT_FIT:
            return -np.inf
        value = criterion.formula(estimate.statistics(criterion.requests[0]), self.n)
        value, log_unit, rows = np.array([[value], [estimate.log_unit], [self.n]])
        return criterion.in_user_units(value, estimate.method, log_unit, rows).item()

    def trace(self, B: float = 1.0) -> float:
        """The criterion's penalty, tr(G inverse(H)).

        Parameters
        ----------
        B : float, default 1.0
            The power of the judging loss.

        Returns
        -------
        float
        """
        estimate, criterion = self._smooth(), ICB(B, (self.beta,))
        trace = estimate.statistics(criterion.requests[0])["empirical_trace"]
        return trace * estimate.unit_factor(criterion.B, of_terms=False)

    def gradients(self, power: float | None = None) -> Floats:
        """Each row's gradient of rho in theta.

        Parameters
        ----------
        power : float, optional
            Of the loss; by default beta.

        Returns
        -------
        ndarray of shape (n, k)
        """
        return self._smooth().row_gradients(self._power(power))

    def hessians(self, power: float | None = None) -> Floats:
        """Each row's Hessian of rho in theta.

        Parameters
        ----------
        power : float, optional
            Of the loss; by default beta.

        Returns
        -------
        ndarray of shape (n, k, k)
        """
        size = self._estimate.data.y.shape[1] * (len(self.coef) + len(self.scale_coef)) ** 2
        _limits.check_output(size, "hessians()", "H() gives their mean")
        return self._smooth().row_hessians(self._power(power))

    def G(self, B: float = 1.0) -> Floats:
        """The mean over the rows of gradient(beta) gradient(B)'.

        Parameters
        ----------
        B : float, default 1.0
            The power of the judging loss.

        Returns
        -------
        ndarray of shape (k, k)
            Symmetric only where B is beta.
        """
        estimate, B = self._smooth(), _limits.power(B, "B")
        total = estimate.gradient_products(estimate.user_designs, estimate.own, estimate.terms(B))
        with np.errstate(all="ignore"):
            return total * (estimate.unit_factor(self.beta) / self.n) * estimate.unit_factor(B)

    def H(self) -> Floats:
        """The mean over the rows of the Hessian of rho.

        Returns
        -------
        ndarray of shape (k, k)
        """
        estimate = self._smooth()
        with np.errstate(all="ignore"):
            total = estimate.hessian(estimate.user_designs)
            return total * (estimate.unit_factor(self.beta) / self.n)

    # Inference. None of it accounts for a selection that led to this fit.

    def cov(self, kind: str = "robust") -> Floats:
        """The covariance of `coef`.

        Parameters
        ----------
        kind : {"robust", "sandwich", "model"}, default "robust"
            "robust" holds its level in small samples and under unequal variance, "sandwich" is
            the plain sandwich, and "model" trusts the family's variance.

        Returns
        -------
        ndarray of shape (p, p)
            NaN in the row and column of an aliased coefficient.
        """
        root = self._inference.user_root(_limits.one_of(kind, "kind", *KINDS))
        with np.errstate(over="ignore", invalid="ignore"):
            return root @ root.T

    @cached_property
    def stderr(self) -> Floats:
        """The standard error of each coefficient, (p,), from the default covariance."""
        with np.errstate(invalid="ignore"):
            return norms(self._inference.user_root("robust"))

    def conf_int(self, level: float = 0.95) -> Floats:
        """Confidence intervals for the coefficients.

        Parameters
        ----------
        level : float, default 0.95
            The coverage of each, between 0 and 1.

        Returns
        -------
        ndarray of shape (p, 2)
            The lower and the upper ends.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            margin = t_quantile(self._inference.coefficient_dof, _level(level)) * self.stderr
            return np.column_stack([self.coef - margin, self.coef + margin])

    def wald_test(self, restrictions: Any, value: Any = 0.0, *, kind: str = "robust") -> WaldTest:
        """Test that `restrictions @ coef` equals `value`.

        Parameters
        ----------
        restrictions : str, list of str, or array of shape (m, p)
            Names of coefficients or of formula terms, or a matrix of contrasts.
        value : float or array of shape (m,), default 0.0
        kind : {"robust", "sandwich", "model"}, default "robust"
            The covariance, as for `cov`.

        Returns
        -------
        WaldTest

        Examples
        --------
        >>> carrots = robic.datasets.carrots()
        >>> formula = "damaged ~ logdose + block"
        >>> robic.fit(formula, carrots, family="binomial", trials="trials").wald_test("block").df
        2
        """
        matrix, target = read_restrictions(
            restrictions, value, self._reader.schema, self.names, self.coef
        )
        distance = matrix @ np.nan_to_num(self.coef) - target
        return self._inference.wald(matrix, distance, _limits.one_of(kind, "kind", *KINDS))

    def predict(self, X: Any = None, *, offset: Any = None, trials: Any = None) -> Floats:
        """The mean response at new rows.

        Parameters
        ----------
        X : array of shape (m, columns), frame or Series, optional
            Frames and Series are matched by name. A model without predictors needs none.
        offset : float, array of shape (m,) or str, optional
            Needed if the fit had one. A string names a column of X.
        trials : float, array of shape (m,) or str, optional
            For the binomial. Without it the mean is a probability.

        Returns
        -------
        ndarray of shape (m,)
            NaN for a row that lacks a value which the model needs.
        """
        return self._predictor.predict(X, offset, trials)

    def predict_interval(
        self,
        X: Any = None,
        level: float = 0.95,
        kind: str = "observation",
        *,
        offset: Any = None,
        trials: Any = None,
        dispersion: Any = None,
    ) -> Floats:
        """Intervals at new rows.

        Parameters
        ----------
        X, offset, trials
            As for `predict`.
        level : float, default 0.95
            The coverage of each, between 0 and 1.
        kind : {"observation", "mean"}, default "observation"
            For a new response that is not an outlier, or for its mean.
        dispersion : float, or array of shape (m,) or (m, q), optional
            The new rows' predictors of log(sigma), if the fit's were given as an array.

        Returns
        -------
        ndarray of shape (m, 2)
            The lower and the upper ends.
        """
        variance = self._estimate.variance
        is_given = variance is not None and not isinstance(variance.source, Trend)
        if dispersion is not None and not is_given:
            raise ValueError("dispersion applies only to a fit that was given a dispersion model")
        rows = self._predictor.read(X, offset, trials)
        scales: Floats | float = self.scale
        if variance is not None and isinstance(variance.source, Trend):
            scales = variance.scales(variance.source.column(rows.x))
        elif variance is not None and kind != "mean":
            columns = variance.read(X, dispersion)
            if X is None:  # the mean has no predictors, so its one row serves all
                rows = rows.repeated(len(columns))
            if np.isscalar(dispersion):
                columns = columns.repeat(len(rows.complete), 0)
            if len(columns) != len(rows.complete):
                raise ValueError(f"dispersion must have one row per new row ({len(rows.complete)})")
            scales = variance.scales(columns[rows.complete])
        points = NewPoints(rows.x, rows.offset, rows.trials, scales)
        return rows.with_gaps(self._interval(points, level, kind))

    def _interval(self, points: NewPoints, level: float, kind: str) -> Floats:
        if _limits.one_of(kind, "kind", "observation", "mean") == "mean":
            return mean_interval(self._inference, points, _level(level))
        has_given_scale = self._estimate.method.known_scale > 0 and not self._origin.holds_scale
        assumes_normal = self.beta == 0 or has_given_scale
        return observation_interval(self._inference, points, _level(level), assumes_normal)

    # Display

    def table(self, level: float = 0.95) -> Table:
        """The coefficients with their standard errors, intervals and two-sided p-values.

        Parameters
        ----------
        level : float, default 0.95
            The coverage of the intervals.

        Returns
        -------
        Table
            With the columns term, coef, stderr, low, high and p.
        """
        from scipy.special import stdtr

        low, high = self.conf_int(level).T
        with np.errstate(divide="ignore", invalid="ignore"):
            distance = np.where(self.stderr > 0, np.abs(self.coef / self.stderr), np.nan)
        p = 2 * stdtr(self._inference.coefficient_dof, -distance)
        return Table(term=self.names, coef=self.coef, stderr=self.stderr, low=low, high=high, p=p)

    @cached_property
    def notes(self) -> list[str]:
        """What robic changed about the model, every warning, and the signs of a poor fit."""
        notes = self._origin.notes(self._estimate)
        return notes + ([] if self.status is Status.EXACT_FIT else Adequacy(self._estimate).notes())

    def _describe_state(self) -> str:
        share = self._estimate.frequency @ self.outliers / self.n
        dispersion = describe_dispersion(self._estimate, self.scale)
        return ", ".join([*dispersion, f"status {self.status}", f"{share:.1%} of rows flagged"])

    def summary(self, level: float = 0.95) -> Report:
        """What was decided, the coefficients, the outlying rows, and the `notes`.

        Parameters
        ----------
        level : float, default 0.95
            The coverage of the intervals.

        Returns
        -------
        Report
            It prints as text, and shows as HTML in a notebook.
        """
        flagged, estimate = self.outlier_labels, self._estimate
        listed = ", ".join(map(str, flagged[:LISTED_OUTLIERS]))
        listed += ", ..." * (len(flagged) > LISTED_OUTLIERS)
        return Report(
            f"Fit of {estimate.data.response}: {self.family}, {self.divergence}, n = {self.n:g}",
            [
                f"beta {self.beta:g} (efficiency {self.efficiency:.1%}), "
                + self._origin.describe_choice_of_beta(),
                self._describe_state(),
                self.table(level),
                f"Intervals are at {100 * level:g}% and do not account for selection.",
                f"Outlying rows ({len(flagged)}): {listed}" if flagged else "Outlying rows: none",
                *(f"Note: {note}." for note in self.notes),
            ],
        )

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
