"""What every result has, whatever its model. All but the estimate is computed when first asked for.

`Result` checks the arguments and derives what it can. A subclass supplies the abstract members.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from robic import _limits
from robic._method import Method
from robic._typing import Floats, Mask
from robic.criteria import ICB
from robic.criteria.evidence import Request
from robic.data.data import Data
from robic.data.schema import Schema
from robic.errors import Status
from robic.families.base import OUTLIER_TAIL
from robic.inference.intervals import StandardErrors
from robic.inference.matrices import norms
from robic.inference.restrictions import read_restrictions
from robic.inference.student import SMALLEST_P
from robic.inference.wald import WaldTest, wald_statistic
from robic.results.origin import Origin
from robic.results.tables import Report

KINDS = ("robust", "sandwich", "model")  # of covariance


class Result(ABC):
    """One model at one beta, on its own copy of one data set."""

    family: str  # the name of the law

    def __init__(
        self, data: Data, method: Method, beta: float, status: Status, origin: Origin
    ) -> None:
        self.data, self.method, self.origin = data, method, origin
        self.beta, self.status = beta, status

    @property
    def divergence(self) -> str:
        """The one that was minimised: "dpd" or "gamma"."""
        return self.method.divergence.value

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
    def n(self) -> float:
        """The number of rows; with frequencies, their total."""
        return float(np.ravel(self.data.row_counts(self.total_weight))[0])

    @property
    def total_weight(self) -> float:
        """:meta private:"""
        return float(self.frequencies.sum())

    @property
    @abstractmethod
    def efficiency(self) -> float:
        """What beta costs on clean data: the coefficients' efficiency, from 0 to 1."""

    # Per row

    @property
    def frequencies(self) -> Floats:
        """:meta private:"""
        data = self.data
        return np.broadcast_to(1.0, data.x.shape[1]) if data.weights is None else data.weights[0]

    @property
    def row_labels(self) -> Any:
        """The frame's index, or positions in the input, (n,). Dropped rows are left out."""
        data = self.data
        return np.arange(data.x.shape[1]) if data.row_info.labels is None else data.row_info.labels

    @property
    @abstractmethod
    def robustness_weights(self) -> Floats:
        """(p(y) / p(the likeliest y)) ** beta, (n,): 1 on the fit, and near 0 for an outlier."""

    @property
    @abstractmethod
    def outliers(self) -> Mask:
        """The rows whose `outlier_probability` is over a half, (n,)."""

    @property
    def outlier_probability(self) -> Floats:
        """Of each row, (n,). With beta="auto", it is that under the best account of the data.

        At any other beta it passes a half at 3 sigma, or as far into a tail as that: its odds are
        the chance of a normal value beyond 3 sigma, over the row's own tail probability.
        """
        return self.outliers.astype(float)

    def _probability_from(self, tail: Floats) -> Floats:
        """From each row's smaller tail. Rounding, or a row that was set aside, cannot part it from
        the flags."""
        found, flagged = OUTLIER_TAIL / (OUTLIER_TAIL + np.nan_to_num(tail, nan=0.5)), self.outliers
        return np.where(flagged, found.clip(np.nextafter(0.5, 1)), found.clip(max=0.5))

    @property
    def set_aside(self) -> Mask:
        """The rows that the estimate leaves out, (n,). There are none at a given beta."""
        return np.zeros(self.data.shape[1], bool)

    @property
    def is_robust(self) -> bool:
        """Whether outliers could be told from the other rows.

        :meta private:
        """
        return self.beta > 0 or self.origin.rule.is_guarded

    @property
    def outlier_labels(self) -> list[Any]:
        """The labels of the outlying rows."""
        return self.row_labels[self.outliers].tolist()

    @property
    def symmetric_residuals(self) -> Floats | None:
        """Corrected for leverage, where the law of y is symmetric about its fitted mean.

        :meta private:
        """
        return None

    # The criterion

    @property
    @abstractmethod
    def _log_unit(self) -> float:
        """`statistics` are those of y in units of exp of this."""

    @abstractmethod
    def statistics(self, request: Request) -> Mapping[str, float]:
        """:meta private:"""

    def _require_derivatives(self) -> None:
        if self.status is Status.EXACT_FIT:
            raise ValueError("an exact fit has scale 0, where rho has no derivatives")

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
        value = criterion.formula(self.statistics(criterion.requests[0]), self.total_weight)
        value, log_unit, rows = np.array([[value], [self._log_unit], [self.total_weight]])
        return criterion.in_user_units(value, self.method, log_unit, rows).item()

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
        trace = self.statistics(criterion.requests[0])["empirical_trace"]
        with np.errstate(over="ignore"):
            return trace * float(
                np.exp(-self.method.divergence.unit_exponent(criterion.B) * self._log_unit)
            )

    def coefficient_trace(self, request: Request) -> float:
        """That of one coefficient, at the fit that the criterion chose.

        :meta private:
        """
        return self.statistics(request)["coefficient_trace"]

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
        return self.data.schema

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

    @property
    def errors(self) -> StandardErrors:
        """Of `coef`.

        :meta private:
        """
        bounds = self.origin.model.bounds(self.origin.candidates)
        own = None if bounds is None else bounds[:, : len(self.coef)]
        return StandardErrors(self.coef, self.stderr, self._coefficient_dof, own)

    @property
    def parameters(self) -> Floats:
        """One for each of the model's columns, as a bootstrap or a study tracks them.

        :meta private:
        """
        return self.coef

    @property
    def parameter_errors(self) -> StandardErrors:
        """:meta private:"""
        return self.errors

    def conf_int(self, level: float = 0.95) -> Floats:
        """Confidence intervals for the coefficients.

        Those of a density are symmetric in the log of a parameter with one bound, and in the logit
        of one with two, so they stay inside its range.

        Parameters
        ----------
        level : float, default 0.95
            The coverage of each, between 0 and 1.

        Returns
        -------
        ndarray of shape (p, 2)
            The lower and the upper ends.
        """
        return self.errors.conf_int(_limits.level(level))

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

    # Display

    @property
    @abstractmethod
    def notes(self) -> list[str]:
        """What robic changed about the model, every warning, and the signs of a poor fit."""

    @abstractmethod
    def describe_state(self) -> str:
        """:meta private:"""

    @abstractmethod
    def summary(self, level: float = 0.95) -> Report: ...

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
