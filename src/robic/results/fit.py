"""One fitted model, of any kind. All beyond the coefficients is computed when first asked for.

`Fit` checks the arguments and derives what is the same for every kind of model. A subclass supplies
the abstract members.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from robic import _limits
from robic._input.problem import Problem
from robic._input.schema import Schema
from robic._input.weights import counts_of
from robic._options import Method
from robic._typing import Floats, Mask
from robic.criteria import ICB
from robic.criteria.base import Request
from robic.errors import Status
from robic.results.goodness import explained_share
from robic.results.inference import KINDS
from robic.results.intervals import RowOptions
from robic.results.matrices import norms
from robic.results.origin import Origin
from robic.results.restrictions import read_restrictions
from robic.results.student import SMALLEST_P, t_quantile, t_tests
from robic.results.summary import (
    describe_outliers,
    describe_residuals,
    on_one_screen,
    shown_coefficients,
)
from robic.results.tables import SHOWN_ROWS, Report, Table
from robic.results.tails import read_responses
from robic.results.wald import WaldTest, wald_statistic


class Fit(ABC):
    """A model at one beta, as `robic.fit` returns it. It keeps its own copy of the data.

    In shapes, n counts the rows, p the coefficients and k the entries of theta. That is the
    coefficients that are not aliased, then what is estimated of `scale_coef`, or log(dispersion)
    where that is estimated and is not 0. The coefficients of a `Curve` or a `Density` are its
    free parameters.

    Attributes
    ----------
    beta : float
        The robustness level.
    status : Status
        "converged" or "exact_fit".
    family : str
        The one that was fitted, which dispersion="auto" may have widened. Or a `Density`'s name.
    divergence : str

    Examples
    --------
    >>> fit = robic.fit("log_light ~ log_temperature", robic.datasets.stars(), beta=0.5)
    >>> fit.coef.round(1)
    array([-8. ,  2.9])
    >>> fit.predict({"log_temperature": [4.3, 4.5]}).round(1)
    array([4.6, 5.2])
    """

    def __init__(
        self, data: Problem, method: Method, beta: float, status: Status, family: str,
        origin: Origin,
    ) -> None:  # fmt: skip
        self._data, self._method, self._origin = data, method, origin
        self.beta = beta
        self.status = status
        self.family = family
        self.divergence = "gamma" if method.gamma else "dpd"

    @property
    @abstractmethod
    def coef(self) -> Floats:
        """The coefficients, (p,): intercept first, in the user's units, and NaN where aliased.

        One is infinite where a level of a factor has no events, or nothing else.
        """

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """The name of each coefficient."""

    @property
    @abstractmethod
    def scale(self) -> float:
        """Sigma, or the geometric mean of `scales`. 0 for an exact fit; 1 in other families."""

    @property
    def scale_coef(self) -> Floats:
        """The coefficients of log(sigma), intercept first. Without a variance model, only that."""
        return np.array([np.log(self.scale) if self.scale else -np.inf])

    @property
    def dispersion(self) -> float:
        """Alpha: 0 for the Poisson and binomial, 1 for the exponential, NaN where there is none."""
        return np.nan

    @property
    def n(self) -> float:
        """The number of rows; with frequencies, their total."""
        return float(np.ravel(self._data.row_counts(self._total_weight))[0])

    @property
    def _total_weight(self) -> float:
        return float(self._frequency.sum())

    @property
    @abstractmethod
    def efficiency(self) -> float:
        """What beta costs on clean data: the coefficients' efficiency, from 0 to 1."""

    @cached_property
    def r_squared(self) -> float:
        """The share of the variance of y that the fit explains, in the rows that are not outliers.

        At beta 0 it is over all the rows. What trials, an exposure or an offset explain does not
        count: y is taken as a proportion or a rate, or less its offset.
        """
        data, weights = self._data, self._frequency * (~self.outliers if self.beta else 1)
        with np.errstate(all="ignore"):  # a row without weight may hold anything
            residuals = self.residuals * (1 if data.exposure is None else data.exposure[0])
        return explained_share(data, self._method.family, residuals, weights)

    # Per row

    @property
    def _frequency(self) -> Floats:
        data = self._data
        return np.broadcast_to(1.0, data.y.shape[1]) if data.weights is None else data.weights[0]

    def _in_given_units(self, response: Floats) -> Floats:
        """Counts become the rates or proportions that the user gave."""
        exposure = self._data.exposure
        return response if exposure is None else response / exposure[0]

    @property
    def row_labels(self) -> Any:
        """The frame's index, or positions in the input, (n,). Dropped rows are left out."""
        data = self._data
        return np.arange(data.y.shape[1]) if data.labels is None else data.labels

    @property
    @abstractmethod
    def fitted(self) -> Floats:
        """The mean of each row's response, (n,)."""

    @property
    def scales(self) -> Floats:
        """Each row's sigma, (n,). Without a variance model they all equal `scale`."""
        return np.full(self._data.y.shape[1], self.scale)

    @cached_property
    def residuals(self) -> Floats:
        """Each row's response less its fitted mean, (n,)."""
        with np.errstate(over="ignore", invalid="ignore"):
            return self._in_given_units(self._data.y[0]) - self.fitted

    @property
    @abstractmethod
    def robustness_weights(self) -> Floats:
        """(p(y) / p(the likeliest y)) ** beta, (n,): 1 on the fit, and near 0 for an outlier."""

    @property
    @abstractmethod
    def outliers(self) -> Mask:
        """Which rows lie beyond 3 sigma, (n,); in other families, as far into a tail as that."""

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

    @property
    @abstractmethod
    def _log_unit(self) -> float:
        """`_statistics` are those of y in units of exp of this."""

    @abstractmethod
    def _statistics(self, request: Request) -> Mapping[str, float]: ...

    @abstractmethod
    def _gradients(self, power: float) -> Floats: ...

    @abstractmethod
    def _hessians(self, power: float) -> Floats: ...

    @abstractmethod
    def _gradient_products(self, B: float) -> Floats: ...

    @abstractmethod
    def _hessian(self) -> Floats: ...

    def _require_derivatives(self) -> None:
        if self.status is Status.EXACT_FIT:
            raise ValueError("an exact fit has scale 0, where rho has no derivatives")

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
        criterion = ICB(B, (self.beta,))
        if self.status is Status.EXACT_FIT:
            return -np.inf
        value = criterion.formula(self._statistics(criterion.requests[0]), self._total_weight)
        value, log_unit, rows = np.array([[value], [self._log_unit], [self._total_weight]])
        return criterion.in_user_units(value, self._method, log_unit, rows).item()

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
        self._require_derivatives()
        criterion = ICB(B, (self.beta,))
        trace = self._statistics(criterion.requests[0])["empirical_trace"]
        with np.errstate(over="ignore"):
            return trace * float(np.exp(-self._method.unit_exponent(criterion.B) * self._log_unit))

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
        self._require_derivatives()
        return self._gradients(self._power(power))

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
        size = self._data.y.shape[1] * (len(self.coef) + len(self.scale_coef)) ** 2
        _limits.check_output(size, "hessians()", "H() gives their mean")
        self._require_derivatives()
        return self._hessians(self._power(power))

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
        self._require_derivatives()
        return self._gradient_products(_limits.power(B, "B"))

    def H(self) -> Floats:
        """The mean over the rows of the Hessian of rho.

        Returns
        -------
        ndarray of shape (k, k)
        """
        self._require_derivatives()
        return self._hessian()

    # Inference. None of it accounts for a selection that led to this fit.

    @abstractmethod
    def _covariance_root(self, kind: str) -> Floats:
        """F, (p, any), where F F' is the covariance of `coef`."""

    @property
    @abstractmethod
    def _coefficient_dof(self) -> Floats:
        """(p,): the degrees of freedom of each standard error."""

    @property
    def _schema(self) -> Schema:
        """Names the terms that a test may restrict."""
        return self._data.schema

    def _wald(self, contrasts: Floats, distance: Floats, kind: str) -> WaldTest:
        """An F test, on the degrees of freedom of the least certain coefficient in it."""
        from scipy.special import fdtrc

        root, df = contrasts @ np.nan_to_num(self._covariance_root(kind)), len(contrasts)
        statistic, dof = wald_statistic(root, distance), self._coefficient_dof[contrasts.any(0)]
        return WaldTest(statistic, df, float(fdtrc(df, dof.min(), statistic / df)))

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
        root = self._covariance_root(_limits.one_of(kind, "kind", *KINDS))
        with np.errstate(over="ignore", invalid="ignore"):
            return root @ root.T

    @cached_property
    def stderr(self) -> Floats:
        """The standard error of each coefficient, (p,), from the default covariance."""
        with np.errstate(invalid="ignore"):
            return norms(self._covariance_root("robust"))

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
            margin = t_quantile(self._coefficient_dof, _limits.level(level)) * self.stderr
            return np.column_stack([self.coef - margin, self.coef + margin])

    def wald_test(self, restrictions: Any, value: Any = 0.0, *, kind: str = "robust") -> WaldTest:
        """Test that `restrictions @ coef` equals `value`.

        Parameters
        ----------
        restrictions : str, list of str, or array of shape (m, p)
            Names of coefficients or of formula terms, with "a*b" for a, b and a:b; equations such
            as "a = b" or "a + 2*b = 1, c = 0"; or a matrix of contrasts.
        value : float or array of shape (m,), default 0.0
            For names and contrasts.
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
        >>> robic.fit(robic.datasets.hbk(), "y").wald_test("x1 = x2").df
        1
        """
        matrix, target = read_restrictions(restrictions, value, self._schema, self.names, self.coef)
        distance = matrix @ np.nan_to_num(self.coef) - target
        test = self._wald(matrix, distance, _limits.one_of(kind, "kind", *KINDS))
        return test._replace(pvalue=max(test.pvalue, SMALLEST_P))

    # New rows

    @abstractmethod
    def _predict(self, X: Any, offset: Any, trials: Any) -> Floats: ...

    @abstractmethod
    def _predict_interval(self, X: Any, level: float, kind: str, given: RowOptions) -> Floats: ...

    @abstractmethod
    def _smaller_tail(self, X: Any, y: Floats, given: RowOptions) -> Floats:
        """The less of P(Y <= y) and P(Y >= y)."""

    def _counting(
        self, X: Any, offset: Any, trials: Any, exposure: Any, rows: int = 1
    ) -> tuple[Any, Floats | None]:
        """For rates or proportions: the offset of the new rows' counts, and what divides those.

        `rows` is their number where X is None.
        """
        if exposure is not None:
            raise ValueError(
                "exposure applies only to a fit of rates, whose weights were exposures"
            )
        return offset, None

    def predict(self, X: Any = None, *, offset: Any = None, trials: Any = None) -> Floats:
        """The mean response at new rows.

        Parameters
        ----------
        X : array of shape (m, columns), frame or Series, optional
            Frames and Series are matched by name. A model without predictors needs none.
        offset : float, array of shape (m,) or str, optional
            Needed if the fit had one. A string names a column of X.
        trials : float, array of shape (m,) or str, optional
            For the binomial. Without it, or in a fit of proportions, the mean is a probability.

        Returns
        -------
        ndarray of shape (m,)
            NaN for a row that lacks a value which the model needs.
        """
        return self._predict(X, offset, trials)

    def predict_interval(
        self,
        X: Any = None,
        level: float = 0.95,
        kind: str = "observation",
        *,
        offset: Any = None,
        trials: Any = None,
        dispersion: Any = None,
        exposure: Any = None,
        weights: Any = None,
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
        exposure : float, array of shape (m,) or str, default 1
            In a fit of rates, that of each new row. A fit of proportions takes `trials`.
        weights : float, array of shape (m,) or str, default 1
            In a Gaussian fit with precision weights, that of each new row.

        Returns
        -------
        ndarray of shape (m, 2)
            The lower and the upper ends, in the units of `fitted`.
        """
        _limits.one_of(kind, "kind", "observation", "mean")
        offset, sizes = self._counting(X, offset, trials, exposure)
        given = RowOptions(offset, trials, dispersion, weights)
        ends = self._predict_interval(X, _limits.level(level), kind, given)
        return ends if sizes is None else ends / sizes[:, None]

    def tail_probability(
        self,
        X: Any,
        y: Any,
        *,
        offset: Any = None,
        trials: Any = None,
        dispersion: Any = None,
        exposure: Any = None,
        weights: Any = None,
    ) -> Floats:
        """How surprising each new row is: twice the chance of a response as far into its tail.

        It is under the fitted law, and a regression's allows for the error of the coefficients.

        Parameters
        ----------
        X, offset, trials, dispersion, exposure, weights
            As for `predict_interval`. X is None where the model has no predictors.
        y : array of shape (m,), or str
            The responses as they were modelled, so after a formula's log, say. Rates and
            proportions stay so. A string names a column of X, which the formula then transforms.

        Returns
        -------
        ndarray of shape (m,)
            From 0 to 1, and under 0.0027 beyond about 3 sigma. NaN for a row with a gap.

        Examples
        --------
        >>> fit = robic.fit(None, robic.datasets.newcomb()["time"])
        >>> fit.tail_probability(None, [28, 50]) < 0.001
        array([False,  True])
        """
        y = read_responses(X, y, self._data)
        offset, sizes = self._counting(X, offset, trials, exposure, len(y))
        if sizes is not None and len(sizes) == len(y):  # other lengths are refused below
            y = counts_of(y, sizes, "trials" if self._method.family.has_trials else "exposure")
        tails = self._smaller_tail(X, y, RowOptions(offset, trials, dispersion, weights))
        return np.minimum(2 * tails, 1)

    # Display

    def table(self, level: float = 0.95) -> Table:
        """The coefficients with their errors, intervals, t statistics and two-sided p-values.

        Parameters
        ----------
        level : float, default 0.95
            The coverage of the intervals.

        Returns
        -------
        Table
            With the columns term, coef, stderr, low, high, t and p.
        """
        low, high = self.conf_int(level).T
        tests = t_tests(self.coef, self.stderr, self._coefficient_dof)
        return Table(
            term=self.names, coef=self.coef, stderr=self.stderr, low=low, high=high, **tests
        )

    def _terms(self) -> list[str]:
        """What a summary calls the term of each coefficient."""
        return self.names

    def _changes_to_model(self) -> list[str]:
        return []

    def _adequacy_notes(self) -> list[str]:
        return []

    def _describe_dispersion(self) -> list[str]:
        return []

    def _describe_tests(self) -> list[str]:
        return []

    def _describe_goodness(self) -> list[str]:
        """Nothing for a model without predictors, whose residuals are only y less a constant."""
        if not self._data.schema.width:
            return []
        name = "Robust R-squared (of the rows not flagged)" if self.beta else "R-squared"
        return [
            describe_residuals(self.residuals, self._frequency),
            f"{name}: {self.r_squared:z.4f}",
            *self._describe_tests(),
        ]

    def _describe_model(self) -> str:
        return self.family

    @cached_property
    def notes(self) -> list[str]:
        """What robic changed about the model, every warning, and the signs of a poor fit."""
        notes = [*self._origin.warnings, *self._changes_to_model()]
        return notes + ([] if self.status is Status.EXACT_FIT else self._adequacy_notes())

    def _describe_state(self) -> str:
        share = self._frequency @ self.outliers / self._total_weight
        dispersion = self._describe_dispersion()
        state = ", ".join([*dispersion, f"status {self.status}", f"{share:.1%} of rows flagged"])
        return state + self._data.describe_dropped_rows("; ")

    def summary(self, level: float = 0.95) -> Report:
        """What was decided, the coefficients, their fit, the outlying rows, and the `notes`.

        Parameters
        ----------
        level : float, default 0.95
            The coverage of the intervals.

        Returns
        -------
        Report
            It prints as text, and shows as HTML in a notebook.
        """
        model, table = self._describe_model(), shown_coefficients(self.table(level))
        is_long = len(self.coef) > SHOWN_ROWS
        return Report(
            f"Fit of {self._data.response}: {model}, {self.divergence}, n = {self.n:g}",
            [
                f"beta {self.beta:g} (efficiency {self.efficiency:.1%}), "
                + self._origin.describe_choice_of_beta(),
                self._describe_state(),
                *(on_one_screen(table, self._terms()) if is_long else [table]),
                f"Intervals are at {100 * level:g}%, and take the model as given.",
                *self._data.describe_errors(),
                *self._describe_goodness(),
                describe_outliers(self.outlier_labels),
                *(f"Note: {note}." for note in self.notes),
            ],
        )

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
