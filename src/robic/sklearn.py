"""scikit-learn estimators."""

from typing import Any, Self

import numpy as np

import robic
from robic._core.pipeline import beta_rule
from robic._typing import Floats
from robic.families import FAMILIES
from robic.results.diagnostics import warn

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils.multiclass import check_classification_targets, type_of_target
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("robic.sklearn needs robic's 'sklearn' extra: scikit-learn") from error

LABEL_DOUBT = 0.01


class _LinearModel(BaseEstimator):
    def __init__(
        self,
        beta: Any = "auto",
        *,
        divergence: str = "dpd",
        models: Any = None,
        fit_intercept: bool = True,
        start: Any = "robust",
        n_jobs: int | None = None,
    ) -> None:
        self.beta = beta
        self.divergence = divergence
        self.models = models
        self.fit_intercept = fit_intercept
        self.start = start
        self.n_jobs = n_jobs

    def _select(self, X: Floats, y: Any, weights: Any, beta: Any, family: str) -> None:
        if weights is not None and not np.asarray(weights).any():
            raise ValueError("sample_weight must hold at least one weight that is not zero")
        self.selection_ = selection = robic.select(
            X, y, self.models, beta_rule(beta), family=family, divergence=self.divergence,
            intercept=self.fit_intercept, start=self.start, weights=weights, n_jobs=self.n_jobs,
        )  # fmt: skip
        self.beta_, self.scale_ = selection.beta, selection.best.scale
        coef = np.zeros(len(selection._candidates.all_columns))
        coef[selection._curve.columns] = np.nan_to_num(selection.coef)
        self.intercept_ = coef[0] if self.fit_intercept else 0.0
        self.coef_ = coef[int(self.fit_intercept) :]

    @property
    def outliers_(self) -> Any:
        check_is_fitted(self)
        return self.selection_.best.outliers[: self._rows]

    def _checked(self, X: Any) -> Floats:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=np.float64)

    def _training(self, X: Any, y: Any, **options: Any) -> tuple[Floats, Any]:
        X, y = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2, **options)
        self._rows = len(y)
        return X, y


class DivergenceRegressor(RegressorMixin, _LinearModel):
    """Robust linear, Poisson or exponential regression.

    `beta` is a number, "auto" or a criterion, and `models` optionally lists candidates for that
    criterion to choose among. `sample_weight` holds frequencies. After `fit` there are `coef_`,
    `intercept_`, `beta_`, `scale_`, `outliers_` and the whole `selection_`.
    """

    def __init__(
        self,
        beta: Any = "auto",
        *,
        family: str = "gaussian",
        divergence: str = "dpd",
        models: Any = None,
        fit_intercept: bool = True,
        start: Any = "robust",
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            beta, divergence=divergence, models=models, fit_intercept=fit_intercept, start=start,
            n_jobs=n_jobs,
        )  # fmt: skip
        self.family = family

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._select(*self._training(X, y, y_numeric=True), sample_weight, self.beta, self.family)
        return self

    def predict(self, X: Any) -> Floats:
        X = self._checked(X)
        return self.selection_.predict(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family != "gaussian"
        return tags


class DivergenceClassifier(ClassifierMixin, _LinearModel):
    """Robust logistic regression for two classes. Parameters are as for `DivergenceRegressor`.

    Separated classes have no finite fit, though they are easy to classify. The classifier then
    warns, and fits by maximum likelihood with each label given a 1% chance of being wrong.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = self._training(X, y)
        check_classification_targets(y)
        if (kind := type_of_target(y, "y")) != "binary":
            raise ValueError(f"Only binary classification is supported. The target is {kind}.")
        self.classes_, labels = np.unique(y, return_inverse=True)
        weighted = (
            labels[np.asarray(sample_weight) != 0]
            if np.asarray(sample_weight).shape == y.shape
            else labels
        )
        if len(np.unique(weighted)) == 1:
            raise ValueError("y must hold two classes, but its weighted rows have one class")
        try:
            self._select(X, labels, sample_weight, self.beta, "binomial")
        except robic.FitError as error:
            if error.status != robic.Status.SEPARATED:
                raise
            warn(
                "the classes are separated, so the fit is by maximum likelihood with 1% doubt in "
                "each label, and its probabilities depend on that figure"
            )
            weights = np.broadcast_to(1.0 if sample_weight is None else sample_weight, len(y))
            weights = np.outer([1 - LABEL_DOUBT, LABEL_DOUBT], weights).ravel()
            self._select(np.r_[X, X], np.r_[labels, 1 - labels], weights, 0.0, "binomial")
        self.coef_, self.intercept_ = self.coef_[None], np.array([self.intercept_])
        return self

    def decision_function(self, X: Any) -> Floats:
        X = self._checked(X)
        return self.selection_._curve.eta(X, 0.0)

    def predict_proba(self, X: Any) -> Floats:
        return FAMILIES["binomial"].mean(np.outer(self.decision_function(X), [-1, 1]), 1)

    def predict(self, X: Any) -> Any:
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
