"""A covariance estimator that also detects outliers."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.covariance import EmpiricalCovariance
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted, validate_data

from robic import _limits
from robic._typing import Floats, Indices
from robic.data.data import Data
from robic.data.options import Options
from robic.engine.rules import beta_rule
from robic.engine.run import new_task, run
from robic.models.arguments import read_one
from robic.models.normal.metric import log_unit
from robic.models.normal.model import OfAnyRows
from robic.sklearn.inputs import checked_weights, with_feature_names

LARGEST = np.finfo(float).max


def _mirrored(data: Data) -> Data:
    """Each row and its negative, at half the weight. About 0 they have the rows' own loss."""
    weights = np.tile(data.frequencies() / 2, 2)[None]
    return Data(data.design, np.concatenate([data.x, -data.x], 1), data.y, weights)


def _quantile(values: Floats, level: float, counts: Floats | None) -> float:
    """Interpolated as by `EllipticEnvelope`, among rows that are each there `counts` times."""
    if counts is None:
        return float(np.quantile(values, level))
    order = np.argsort(values)
    order = order[counts[order] > 0]
    ends = counts[order].cumsum()
    place = level * (ends[-1] - 1)
    neighbours = ends.searchsorted(np.floor(place) + np.array([0, 1]), "right")
    return float(np.interp(place % 1, [0, 1], values[order[neighbours.clip(max=len(order) - 1)]]))


class _ScoresTestRows:
    """`EmpiricalCovariance` withdraws this request, and scikit-learn then needs it to exist."""

    __metadata_request__score: ClassVar = {"X_test": None}


class DivergenceCovariance(OutlierMixin, EmpiricalCovariance, _ScoresTestRows):
    """A robust location and covariance, in place of `MinCovDet` or `EllipticEnvelope`.

    It is deterministic and finds the share of outliers itself, so it has neither `random_state`
    nor `support_fraction`. As in scikit-learn, distances here are squared.

    Parameters
    ----------
    beta : float, "auto" or an information criterion, default "auto"
        As for `robic.covariance`.
    divergence : {"dpd", "gamma"}, default "dpd"
    contamination : "auto" or float, default "auto"
        What `predict` calls an outlier. "auto" is a row beyond the cut-off that one normal row in
        370 passes. A share of up to 0.5 puts that many training rows outside, as `EllipticEnvelope`
        does. It does not change the estimates.
    assume_centered : bool, default False
        Whether the location is known to be 0.
    store_precision : bool, default True
    weight_kind : {"auto", "frequency", "sampling"}, default "auto"
        "auto" takes whole numbers for frequencies and others for sampling weights, whose scale
        does not matter.

    Attributes
    ----------
    location_ : ndarray of shape (n_features,)
    covariance_ : ndarray of shape (n_features, n_features)
    precision_ : ndarray of shape (n_features, n_features)
        None unless `store_precision`. For a singular covariance, a generalised inverse.
    beta_ : float
        The beta of the fit.
    dist_ : ndarray of shape (n_samples,)
        The training rows' squared Mahalanobis distances.
    support_ : ndarray of bool, of shape (n_samples,)
        The training rows within the calibrated cut-off.
    offset_ : float
        `decision_function` is `score_samples` less this.
    n_features_in_ : int
    feature_names_in_ : ndarray of str, of shape (n_features,)
        Only where X had them.

    Examples
    --------
    >>> from robic.sklearn import DivergenceCovariance
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> X[:40] += 8
    >>> DivergenceCovariance().fit(X).predict([[0, 0], [8, 8]])
    array([ 1, -1])
    """

    def __init__(
        self,
        beta: Any = "auto",
        *,
        divergence: str = "dpd",
        contamination: float | str = "auto",
        assume_centered: bool = False,
        store_precision: bool = True,
        weight_kind: str = "auto",
    ) -> None:
        super().__init__(store_precision=store_precision, assume_centered=assume_centered)
        self.beta = beta
        self.divergence = divergence
        self.contamination = contamination
        self.weight_kind = weight_kind

    def _outlying_share(self) -> float | None:
        if isinstance(self.contamination, str):
            _limits.one_of(self.contamination, "contamination", "auto")
            return None
        return _limits.real(self.contamination, "contamination", 0, 0.5)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the location and the covariance.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
        y : ignored
        sample_weight : array of shape (n_samples,), optional
            Of the kind that `weight_kind` names.

        Returns
        -------
        self
        """
        self._validate_params()
        share, weights = self._outlying_share(), checked_weights(sample_weight)
        kind = "auto" if weights is None and self.weight_kind == "sampling" else self.weight_kind
        options, model = (
            Options(divergence=self.divergence, weights=weights, weight_kind=kind),
            OfAnyRows(),
        )
        rules, method = (beta_rule(self.beta),), model.method(options)
        x = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        data = read_one(model, with_feature_names(self, X, x), None, options)
        task = new_task(model, _mirrored(data) if self.assume_centered else data, method, rules)
        ((_, _, choice),) = run(model, task)
        cloud = model.best(choice)
        cloud.origin.warn()

        self._metric, self.location_ = cloud.metric, cloud.location
        if self.assume_centered:  # the search may part a mirrored pair, and so miss 0 by a little
            self._metric = self._metric._replace(location=np.zeros((1, cloud.rank)))
            self.location_ = np.zeros(x.shape[1])
        self.covariance_, self.beta_ = cloud.covariance, cloud.beta
        self.precision_ = cloud.precision if self.store_precision else None
        self.dist_ = self._metric.squared_distances(x)
        self.support_ = self.dist_ <= cloud.cutoff**2
        if share is None:
            self.offset_ = -(cloud.cutoff_for(new_rows=True) ** 2)
        else:
            counts = None if data.weights is None else data.weights[0]
            self.offset_ = -_quantile(np.minimum(self.dist_, LARGEST), 1 - share, counts)
        return self

    def mahalanobis(self, X: Any) -> Floats:
        """Squared Mahalanobis distances; infinite off the plane of a singular covariance.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        check_is_fitted(self)
        return self._metric.squared_distances(validate_data(self, X, reset=False, dtype=np.float64))

    def score_samples(self, X: Any) -> Floats:
        """Minus the squared Mahalanobis distances.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return -self.mahalanobis(X)

    def decision_function(self, X: Any) -> Floats:
        """`score_samples`, shifted so that it is negative for an outlier.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Indices:
        """-1 for an outlier, and 1 for any other row.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean normal log-likelihood, as of `MinCovDet`; with y, the accuracy of `predict`.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
        y : array of shape (n_samples,), optional
            The true labels, -1 or 1, as for `EllipticEnvelope`. Any other y, such as the classes
            that a pipeline passes on, is ignored.
        sample_weight : array of shape (n_samples,), optional

        Returns
        -------
        float
        """
        if y is not None and np.isin(y, (-1, 1)).all():
            return accuracy_score(y, self.predict(X), sample_weight=sample_weight)
        distance = np.average(self.mahalanobis(X), weights=sample_weight)
        return float(-distance / 2 - log_unit(self._metric.whitening)[0])
