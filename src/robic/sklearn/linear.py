"""What the regressor and the classifier share."""

import copy
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from robic import _limits
from robic._typing import Floats
from robic.api.fitting import select
from robic.data.labels import read_clusters
from robic.data.options import WEIGHT_KINDS
from robic.engine.rules import AutoBeta, FixedBeta, beta_rule
from robic.models.arguments import model_set
from robic.models.linear.fit import predictor_in
from robic.models.linear.without_rows import without_rows
from robic.sklearn.inputs import checked_weights, with_feature_names, with_row_labels

DENSE_NUMBERS = 2**22  # of a sparse matrix that are dense at a time in a prediction: 32 MiB


class Training(NamedTuple):
    """The arguments of `fit`, validated."""

    given: Any  # X as the user passed it, which says what kind of frame it was
    x: Floats
    y: Any
    weights: Any
    weight_kind: str
    cluster: Any


class LinearEstimator(BaseEstimator):
    """Runs `robic.select`, and keeps its result under scikit-learn's names."""

    def __init__(
        self,
        beta: Any = "auto",
        *,
        divergence: str = "dpd",
        models: Any = None,
        fit_intercept: bool = True,
        start: Any = "robust",
        weight_kind: str = "auto",
        hac: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.beta = beta
        self.divergence = divergence
        self.models = models
        self.fit_intercept = fit_intercept
        self.start = start
        self.weight_kind = weight_kind
        self.hac = hac
        self.n_jobs = n_jobs

    def _read_training(self, X: Any, y: Any, sample_weight: Any, cluster: Any) -> Training:
        x, y = validate_data(
            self, X, y, accept_sparse="csr", dtype=np.float64, ensure_min_samples=2,
            y_numeric=is_regressor(self),
        )  # fmt: skip
        if issparse(x):
            _limits.check_output(x.shape[0] * x.shape[1], "X, made dense,", "use fewer columns")
            x = x.toarray()
        self._rows, weights = len(y), checked_weights(sample_weight)
        kind = _limits.one_of(self.weight_kind, "weight_kind", *WEIGHT_KINDS)
        if cluster is not None and not isinstance(cluster, str):
            cluster = read_clusters(cluster, None)[0]  # by position, like the weights
        return Training(X, x, y, weights, "auto" if weights is None else kind, cluster)

    def _criterion(self, beta: Any) -> Any:
        """A number or "auto" cannot compare models, so the default of `select`, None, does that."""
        rule = beta_rule(beta)
        if self.models is None or not isinstance(rule, AutoBeta | FixedBeta):
            return rule
        if isinstance(rule, AutoBeta):
            return None
        default: Any = model_set(self.models).default_rule.criterion
        return replace(default, betas=rule.betas)  # `ICB` is then as published

    def _select(self, data: Training, beta: Any, **options: Any) -> None:
        """Sets `selection_`, and the attributes that follow from it."""
        design, y = with_row_labels(
            data.given, with_feature_names(self, data.given, data.x), data.y
        )
        self.selection_ = selection = select(
            design, y, self.models, self._criterion(beta),
            divergence=self.divergence, intercept=self.fit_intercept, start=self.start,
            weights=data.weights, weight_kind=data.weight_kind, cluster=data.cluster, hac=self.hac,
            n_jobs=self.n_jobs, **options,
        )  # fmt: skip
        self.beta_, self.scale_ = selection.beta, selection.best.scale
        coef = np.zeros(len(selection.candidates.all_columns))
        coef[predictor_in(selection).linear.columns] = np.nan_to_num(selection.coef)
        self.intercept_ = coef[0] if self.fit_intercept else 0.0
        self.coef_ = coef[int(self.fit_intercept) :]

    @property
    def outliers_(self) -> Any:
        """Which training rows are outliers, as a mask of shape (n_samples,)."""
        check_is_fitted(self)
        return self.selection_.best.outliers[: self._rows]

    def _eta(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, accept_sparse="csr", dtype=np.float64)
        eta = predictor_in(self.selection_).eta
        if not issparse(X):
            return eta(X, 0.0)
        batches = gen_batches(X.shape[0], max(DENSE_NUMBERS // X.shape[1], 1))
        return np.concatenate([eta(X[rows].toarray(), 0.0) for rows in batches])

    def __getstate__(self) -> dict[str, Any]:
        # Pickled models get shared, and the training rows may be private or large.
        state = dict(super().__getstate__())
        if "selection_" in state:
            state["selection_"] = without_rows(state["selection_"])
        return state

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # By default a copy goes through `__getstate__`, and would lose the rows.
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__dict__.update(copy.deepcopy(vars(self), memo))
        return twin

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
