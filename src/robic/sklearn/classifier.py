"""The classifier."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets, type_of_target

from robic._typing import Floats
from robic.data.labels import read_clusters
from robic.data.weights import implied_kind
from robic.errors import FitError, Status, warn
from robic.families import FAMILIES
from robic.sklearn.linear import LinearEstimator, Training

LABEL_DOUBT = 0.01  # keeps a separated fit finite, and changes hardly any predicted class


def _with_doubt(data: Training) -> Training:
    """Each row comes twice: with its own label, and at a small weight with the other."""
    weights = np.broadcast_to(1.0 if data.weights is None else data.weights, len(data.y))
    kind = implied_kind(weights) if data.weight_kind == "auto" else data.weight_kind
    if data.cluster is not None:
        data = data._replace(cluster=np.tile(read_clusters(data.cluster, data.given)[0], 2))
    return data._replace(
        x=np.r_[data.x, data.x],
        y=np.r_[data.y, 1 - data.y],
        weights=np.r_[(1 - LABEL_DOUBT) * weights, LABEL_DOUBT * weights],
        # Precision weights are numbers of trials, which must be whole.
        weight_kind="frequency" if kind == "precision" else kind,
    )


class DivergenceClassifier(ClassifierMixin, LinearEstimator):
    """Robust logistic regression for two classes.

    Separated classes have no finite fit, though they are easy to classify. The classifier then
    warns, and fits by maximum likelihood with each label given a 1% chance of being wrong.

    Parameters
    ----------
    beta, divergence, models, fit_intercept, start, weight_kind, hac, n_jobs
        As for `DivergenceRegressor`.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
    coef_ : ndarray of shape (1, n_features)
        For the log odds of the second class; 0 for a column that is left out or aliased.
    intercept_ : ndarray of shape (1,)
    beta_, scale_, outliers_, selection_, n_features_in_, feature_names_in_
        As for `DivergenceRegressor`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, cluster: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
            A sparse matrix is made dense.
        y : array of shape (n_samples,)
            Labels of two classes.
        sample_weight, cluster
            As for `DivergenceRegressor.fit`.

        Returns
        -------
        self
        """
        data = self._read_training(X, y, sample_weight, cluster)
        check_classification_targets(data.y)
        if (kind := type_of_target(data.y, "y")) != "binary":
            raise ValueError(f"Only binary classification is supported. The target is {kind}.")
        self.classes_, labels = np.unique(data.y, return_inverse=True)
        data = data._replace(y=labels)
        if np.shape(data.weights) == labels.shape:  # `select` refuses any other shape
            labels = labels[data.weights != 0]
        if len(np.unique(labels)) == 1:
            raise ValueError("y must hold two classes, but its weighted rows have one class")
        try:
            self._select(data, self.beta, family="binomial")
        except FitError as error:
            if error.status != Status.SEPARATED:
                raise
            warn(
                "the classes are separated, so the fit is by maximum likelihood with 1% doubt in "
                "each label, and its probabilities depend on that figure"
            )
            self._select(_with_doubt(data), 0.0, family="binomial")
        self.coef_, self.intercept_ = self.coef_[None], np.array([self.intercept_])
        return self

    def decision_function(self, X: Any) -> Floats:
        """The log odds of the second class.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._eta(X)

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class, in the order of `classes_`.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, 2)
        """
        return FAMILIES["binomial"].mean(np.outer(self.decision_function(X), [-1, 1]), 1)

    def predict(self, X: Any) -> Any:
        """The likelier class.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
