import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import draw

import robic
from robic.sklearn import DivergenceClassifier, DivergenceRegressor


@pytest.mark.filterwarnings("ignore::robic.FitWarning")
@parametrize_with_checks([DivergenceRegressor(), DivergenceClassifier()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("estimator", "family"),
    [(DivergenceRegressor, "gaussian"), (DivergenceClassifier, "bernoulli")],
)
def test_weights_pipelines_and_grid_searches(estimator, family):
    X, y, _, options = draw(family, 200, contamination=0.05)
    weights = np.arange(200) % 3
    model = estimator(beta=0.5).fit(X, y, sample_weight=weights)
    repeated = robic.fit(X.repeat(weights, 0), y.repeat(weights), beta=0.5, **options)
    assert_allclose(np.r_[model.intercept_, model.coef_.ravel()], repeated.coef, rtol=1e-7)

    name = estimator.__name__.lower()
    grid = GridSearchCV(make_pipeline(StandardScaler(), estimator()), {f"{name}__beta": [0.3, 0.5]})
    grid.fit(X, y, **{f"{name}__sample_weight": weights})
    assert np.isfinite(grid.cv_results_["mean_test_score"]).all()
    assert grid.best_estimator_[-1].beta_ == grid.best_params_[f"{name}__beta"]


def test_selection_leaves_zeros_for_unused_columns():
    X, y, _, _ = draw("gaussian", 200, contamination=0.1)
    X = np.c_[np.random.default_rng(1).normal(size=200), X]
    model = DivergenceRegressor(robic.ConsistentICB(), models=robic.all_subsets()).fit(X, y)
    assert (model.coef_ != 0).tolist() == [False, True, True]
    assert_allclose(model.predict(X), model.intercept_ + X @ model.coef_)
    assert model.outliers_[:20].all()


def test_separated_classes_are_classified_with_a_warning():
    X, labels = np.arange(20.0)[:, None], np.repeat(["no", "yes"], 10)
    with pytest.warns(robic.FitWarning, match="separated"):
        assert DivergenceClassifier().fit(X, labels).score(X, labels) == 1
