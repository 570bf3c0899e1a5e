"""The result of a model with a response, which has fitted values and predicts new rows."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from robic import _limits
from robic._typing import Floats
from robic.data.weights import counts_of, without
from robic.engine.plan import ALL, Grid, Plan
from robic.engine.rules import FixedBeta
from robic.errors import EXACT_FIT, Status
from robic.inference.student import t_tests
from robic.results.goodness import explained_share
from robic.results.new_rows import RowOptions, read_responses
from robic.results.result import Result
from robic.results.summary import (
    describe_outliers,
    describe_residuals,
    on_one_screen,
    shown_coefficients,
)
from robic.results.tables import SHOWN_ROWS, Report, Table


def _constant_mean(mean: float, x: Floats) -> Floats:
    return np.full(len(x), mean)


class Fit(Result):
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

    Examples
    --------
    >>> fit = robic.fit("log_light ~ log_temperature", robic.datasets.stars(), beta=0.5)
    >>> fit.coef.round(1)
    array([-8. ,  2.9])
    >>> fit.predict({"log_temperature": [4.3, 4.5]}).round(1)
    array([4.6, 5.2])
    """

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

    @cached_property
    def r_squared(self) -> float:
        """The share of the variance of y that the fit explains, in the rows that are not outliers.

        At beta 0 it is over all the rows. What trials, an exposure or an offset explain does not
        count: y is taken as a proportion or a rate, or less its offset.
        """
        data, weights = self.data, self.frequencies * (~self.outliers if self.is_robust else 1)
        with np.errstate(all="ignore"):  # a row without weight may hold anything
            residuals = self.residuals * (1 if data.exposure is None else data.exposure[0])
        return explained_share(data, self.method.family, residuals, weights)

    # Per row

    def _in_given_units(self, response: Floats) -> Floats:
        """Counts become the rates or proportions that the user gave."""
        exposure = self.data.exposure
        return response if exposure is None else response / exposure[0]

    @property
    @abstractmethod
    def fitted(self) -> Floats:
        """The mean of each row's response, (n,)."""

    @property
    def scales(self) -> Floats:
        """Each row's sigma, (n,). Without a variance model they all equal `scale`."""
        return np.full(self.data.y.shape[1], self.scale)

    @cached_property
    def residuals(self) -> Floats:
        """Each row's response less its fitted mean, (n,)."""
        with np.errstate(over="ignore", invalid="ignore"):
            return self._in_given_units(self.data.y[0]) - self.fitted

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

    # The criterion's ingredients

    @abstractmethod
    def _gradients(self, power: float) -> Floats: ...

    @abstractmethod
    def _hessians(self, power: float) -> Floats: ...

    @np.errstate(all="ignore")
    def _gradient_products(self, B: float) -> Floats:
        shares = self.frequencies / self.total_weight
        return (self._gradients(self.beta).T * shares) @ self._gradients(B)

    def _hessian(self) -> Floats:
        return np.average(self._hessians(self.beta), 0, self.frequencies)

    def _power(self, power: float | None) -> float:
        return self.beta if power is None else _limits.power(power, "power")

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
        size = self.data.y.shape[1] * (len(self.coef) + len(self.scale_coef)) ** 2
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

    def path(self, betas: tuple[float, ...]) -> Floats:
        """(betas, p): the coefficients of the same model, fitted again at each beta.

        :meta private:
        """
        plan, origin = Plan(self.method, FixedBeta, (Grid(betas),)), self.origin
        (found,) = origin.model.solve(
            without(self.data, self.set_aside), origin.alone(), ALL, plan, 1
        )
        is_known = (found.status[0, 0, :, None] <= EXACT_FIT) & np.isfinite(self.coef)
        return np.where(is_known, found.theta()[0, 0, :, : len(self.coef)], np.nan)

    # New rows

    @abstractmethod
    def _predict(self, X: Any, offset: Any, trials: Any) -> Floats: ...

    @abstractmethod
    def _predict_interval(self, X: Any, level: float, kind: str, given: RowOptions) -> Floats: ...

    @abstractmethod
    def _smaller_tail(self, X: Any, y: Floats, given: RowOptions) -> Floats:
        """The less of P(Y <= y) and P(Y >= y)."""

    def mean_function(self) -> Callable[[Floats], Floats]:
        """Of points (m, predictors) that are read already. It holds none of the training rows.

        :meta private:
        """
        return partial(_constant_mean, self.predict().item())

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
        y = read_responses(X, y, self.data)
        offset, sizes = self._counting(X, offset, trials, exposure, len(y))
        if sizes is not None and len(sizes) == len(y):  # other lengths are refused below
            y = counts_of(y, sizes, "trials" if self.method.family.has_trials else "exposure")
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
        if not self.data.schema.width:
            return []
        name = "Robust R-squared (of the rows not flagged)" if self.is_robust else "R-squared"
        return [
            describe_residuals(self.residuals, self.frequencies),
            f"{name}: {self.r_squared:z.4f}",
            *self._describe_tests(),
        ]

    def _describe_model(self) -> str:
        return self.family

    @cached_property
    def notes(self) -> list[str]:
        """What robic changed about the model, every warning, and the signs of a poor fit."""
        notes = [*self.origin.warnings, *self._changes_to_model()]
        return notes + ([] if self.status is Status.EXACT_FIT else self._adequacy_notes())

    def describe_state(self) -> str:
        """:meta private:"""
        share = self.frequencies @ self.outliers / self.total_weight
        dispersion = self._describe_dispersion()
        state = ", ".join([*dispersion, f"status {self.status}", f"{share:.1%} of rows flagged"])
        return state + self.data.describe_dropped_rows("; ")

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
            f"Fit of {self.data.design.response}: {model}, {self.divergence}, n = {self.n:g}",
            [
                f"beta {self.beta:g} (efficiency {self.efficiency:.1%}), "
                + self.origin.describe_choice_of_beta(),
                self.describe_state(),
                *(on_one_screen(table, self._terms()) if is_long else [table]),
                f"Intervals are at {100 * level:g}%, and take the model as given.",
                *self.data.describe_errors(),
                *self._describe_goodness(),
                describe_outliers(self.outlier_labels),
                *(f"Note: {note}." for note in self.notes),
            ],
        )
