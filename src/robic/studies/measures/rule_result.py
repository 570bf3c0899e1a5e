"""What a user's measure is given: one rule's result on one replicate."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from robic._typing import Floats
from robic.data.arrays import to_floats
from robic.studies.data.holdout import Holdout


class RuleResult:
    """One rule's result on one replicate, in the same form for every rule.

    A measure of your own takes it as its first argument. An attribute that is not listed here is
    that of `fit`, such as `outliers` of a `Fit` or `rsquared` of statsmodels' results.

    Attributes
    ----------
    names : list of str
        Of the study's coefficients, in the order of the truth.
    coef, stderr, lower, upper : ndarray of shape (coefficients,)
        The estimates, their standard errors, and the ends of their intervals. They are 0 for a
        column that the rule left out, and NaN where it does not state them.
    scale, beta : float
        NaN where the rule does not state them.
    model
        For a criterion, the chosen model, named as `Selection.model` is.
    X : ndarray of shape (n, p)
    y : ndarray of shape (n,)
        The training data.
    """

    def __init__(
        self, fit: Callable[[], Any], means: Callable[[Holdout], Floats], **attributes: Any
    ) -> None:
        self._fit, self._means = fit, means
        vars(self).update(attributes)

    @cached_property
    def fit(self) -> Any:
        """The `Fit` that a criterion chose, or whatever another rule returned."""
        return self._fit()

    def predict(self, X: Any, *, offset: Any = None, trials: Any = None) -> Floats:
        """The mean response at new rows.

        Parameters
        ----------
        X : array of shape (m, p), or (m,) for one predictor
        offset, trials : float or array of shape (m,), optional

        Returns
        -------
        ndarray of shape (m,)
        """
        points, width = to_floats(X, "X"), self.X.shape[1]
        points = points[:, None] if points.ndim == 1 else points
        if points.ndim != 2 or points.shape[1] != width:
            raise ValueError(f"X must have shape (m, {width}), not {points.shape}")
        offset, trials = (
            None if value is None else np.broadcast_to(to_floats(value, name), len(points))
            for name, value in (("offset", offset), ("trials", trials))
        )
        return self._means(Holdout.at(points, offset, trials))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "fit":
            raise AttributeError(name)
        return getattr(self.fit, name)
