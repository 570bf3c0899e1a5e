"""The regressor."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from robic._typing import Floats
from robic.data.options import Options
from robic.errors import FitError, Status, warn
from robic.families import FAMILIES
from robic.sklearn.linear import LinearEstimator


class DivergenceRegressor(RegressorMixin, LinearEstimator):
    """Robust regression of real numbers, counts or positive amounts.

    Parameters
    ----------
    beta : float, "auto" or a criterion, default "auto"
        As for `robic.fit`. A criterion also chooses among `models`. Otherwise the default one of
        `robic.select` does, on its own grid under "auto", or at the given number.
    family : {"gaussian", "poisson", "negbin", "exponential", "gamma"}, default "gaussian"
    dispersion : "auto", False or str, default "auto"
        As for `robic.fit`. A formula needs X as a frame.
    divergence : {"dpd", "gamma"}, default "dpd"
    models : optional
        Candidates, as for `robic.select`. With a frame, they may name its columns.
    fit_intercept : bool, default True
    start : {"robust", "lowest", "mle"} or array, default "robust"
    weight_kind : {"auto", "frequency", "sampling", "precision"}, default "auto"
        As for `robic.fit`. "auto" takes whole numbers for frequencies and others for sampling
        weights, whose scale does not matter. The weights of Poisson rates are their exposures.
    hac : int, optional
        Lags, for the standard errors of `selection_`.
    n_jobs : int, optional
        Threads. None is one, and -1 is one per core.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        0 for a column that is left out or aliased.
    intercept_ : float
    beta_ : float
        The beta of the fit.
    scale_ : float
        Sigma for the Gaussian family, and 1 for the others.
    family_ : str
        The family that was fitted.
    dispersion_ : float
        Its alpha, as `Fit.dispersion`.
    outliers_ : ndarray of bool, of shape (n_samples,)
        The outlying training rows. A pickle leaves it out.
    selection_ : robic.Selection
        The whole result. A pickle leaves out the training rows, and with them whatever is per row
        or must be computed from them. It keeps the estimates, `stderr` and the summaries.
    n_features_in_ : int
    feature_names_in_ : ndarray of str, of shape (n_features,)
        Only where X had them.

    Examples
    --------
    >>> from robic.sklearn import DivergenceRegressor
    >>> X = np.arange(20.0)[:, None]
    >>> y = 2 * X[:, 0] + np.sin(X[:, 0]) + 100 * (X[:, 0] == 3)
    >>> np.flatnonzero(DivergenceRegressor(beta=0.5).fit(X, y).outliers_)
    array([3])
    """

    def __init__(
        self,
        beta: Any = "auto",
        *,
        family: str = "gaussian",
        dispersion: Any = "auto",
        divergence: str = "dpd",
        models: Any = None,
        fit_intercept: bool = True,
        start: Any = "robust",
        weight_kind: str = "auto",
        hac: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            beta, divergence=divergence, models=models, fit_intercept=fit_intercept, start=start,
            weight_kind=weight_kind, hac=hac, n_jobs=n_jobs,
        )  # fmt: skip
        self.family = family
        self.dispersion = dispersion

    def fit(self, X: Any, y: Any, sample_weight: Any = None, cluster: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
            A sparse matrix is made dense.
        y : array of shape (n_samples,)
            The response.
        sample_weight : array of shape (n_samples,), optional
            Of the kind that `weight_kind` names.
        cluster : array of shape (n_samples,), optional
            Labels, for the standard errors of `selection_`.

        Returns
        -------
        self
        """
        data = self._read_training(X, y, sample_weight, cluster)
        try:
            self._select(data, self.beta, family=self.family, dispersion=self.dispersion)
        except FitError as error:
            if error.status != Status.INVALID or not FAMILIES[self.family].location_scale:
                raise
            if Options(dispersion=self.dispersion).dispersion_kind == "model":
                raise
            # scikit-learn asks that weights act as repeated rows, even as few as the coefficients.
            self._select(data, 0.0, family=self.family, scale=1.0)
            self.scale_ = np.nan
            warn("the fit passes through every row of positive weight, so it has no scale")
        best = self.selection_.best
        self.family_, self.dispersion_ = best.family, best.dispersion
        return self

    def predict(self, X: Any) -> Floats:
        """The mean response.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        eta = self._eta(X)
        return FAMILIES[self.selection_.best.family].mean(eta, 1.0)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family != "gaussian"
        return tags
