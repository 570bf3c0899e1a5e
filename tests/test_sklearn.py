import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.covariance import EllipticEnvelope
from sklearn.datasets import load_diabetes
from sklearn.ensemble import AdaBoostRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import draw

import robic
from robic.sklearn import DivergenceClassifier, DivergenceCovariance, DivergenceRegressor


@pytest.mark.filterwarnings("ignore::robic.FitWarning")
@parametrize_with_checks([DivergenceRegressor(), DivergenceClassifier(), DivergenceCovariance()])
def test_estimator_checks(estimator, check):
    if "sample_weight_equivalence" in str(check) and isinstance(estimator, DivergenceClassifier):
        pytest.importorskip("sklearn", "1.7", "the older check does not keep two classes apart")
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


ESTIMATORS = [(DivergenceRegressor, "gaussian"), (DivergenceClassifier, "bernoulli")]


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize(("estimator", "family"), ESTIMATORS)
def test_column_names_reach_the_selection(estimator, family, library):
    X, y, _, _ = draw(family, 200)
    frame = library.DataFrame({"age": X[:, 0], "dose": X[:, 1]})
    weights = pd.Series(np.ones(200), index=np.arange(200) + 7)
    by_number = estimator(models=[[1]]).fit(X, y)
    for column in ("dose", 1):
        model = estimator(models=[[column]]).fit(frame, y, sample_weight=weights)
        assert model.selection_.names == ["Intercept", "dose"]
        assert_allclose(model.coef_, by_number.coef_, rtol=1e-6)
        assert_allclose(model.predict(frame), by_number.predict(X), rtol=1e-5)


@pytest.mark.filterwarnings("ignore::robic.FitWarning")  # one level is aliased with the intercept
@pytest.mark.parametrize(("estimator", "family"), ESTIMATORS)
def test_sparse_input_is_the_same_as_dense(estimator, family, monkeypatch):
    monkeypatch.setattr("robic.sklearn.linear.DENSE_NUMBERS", 100)
    X, y, _, _ = draw(family, 200)
    levels = np.digitize(X[:, :1], np.quantile(X[:, 0], [0.3, 0.6]))
    sparse, dense = (
        make_pipeline(OneHotEncoder(sparse_output=kind), estimator()).fit(levels, y)
        for kind in (True, False)
    )
    assert_allclose(sparse.predict(levels), dense.predict(levels))


@pytest.mark.parametrize("beta", [0.5, "auto", robic.Averaged()])
@pytest.mark.parametrize(("estimator", "family"), ESTIMATORS)
def test_a_pickle_holds_no_training_rows(estimator, family, beta):
    sizes = []
    for n in (200, 5000):
        X, y, _, _ = draw(family, n, contamination=0.05)
        model = estimator(beta).fit(X, y, sample_weight=np.ones(n))
        outliers, shown = model.outliers_, repr(model.selection_.best)  # fills the caches
        sizes.append(len(pickled := pickle.dumps(model)))
    assert sizes[1] < sizes[0] + 300 and X[7, 0].tobytes() not in pickled
    for kept in (model, copy.copy(model), copy.deepcopy(model)):
        assert (kept.outliers_ == outliers).all()

    loaded = pickle.loads(pickle.dumps(pickle.loads(pickled)))
    assert (loaded.predict(X) == model.predict(X)).all()
    assert (repr(loaded.selection_), repr(loaded.selection_.best)) == (
        repr(model.selection_),
        shown,
    )
    assert_allclose(loaded.selection_.best.stderr, model.selection_.best.stderr)
    with pytest.raises(AttributeError, match="training rows"):
        _ = loaded.outliers_


@pytest.mark.parametrize("models", [robic.sparse(), robic.all_subsets(), [[0], [0, 2], [1]]])
def test_models_are_still_compared_at_a_given_beta(models):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 3))
    model = DivergenceRegressor(0.5, models=models).fit(X, X @ [2, 0, -1] + rng.normal(size=100))
    assert model.beta_ == 0.5
    assert_allclose(model.coef_, [2, 0, -1], atol=0.3)


def test_boosted_regression_keeps_up_with_least_squares():
    X, y = load_diabetes(return_X_y=True)
    robust, plain = (
        AdaBoostRegressor(each, n_estimators=10, random_state=0).fit(X, y).score(X, y)
        for each in (DivergenceRegressor(), LinearRegression())
    )
    assert robust > plain - 0.02


@pytest.mark.parametrize("kind", ["frequency", "sampling", "precision"])
@pytest.mark.parametrize(("hac", "cluster"), [(3, None), (None, np.arange(200) // 5)])
def test_the_standard_errors_are_those_of_fit(kind, hac, cluster):
    X, y, _, _ = draw("gaussian", 200)
    weights = 1 + np.arange(200) % 3
    model = DivergenceRegressor(weight_kind=kind, hac=hac).fit(X, y, weights, cluster)
    fit = robic.fit(X, y, weights=weights, weight_kind=kind, hac=hac, cluster=cluster)
    assert_allclose(model.selection_.best.stderr, fit.stderr)


def test_whole_numbers_can_be_a_covariances_sampling_weights():
    X, weights = np.random.default_rng(0).normal(size=(60, 2)), 1 + np.arange(60) % 3
    named = DivergenceCovariance(weight_kind="sampling").fit(X, sample_weight=1000 * weights)
    inferred = DivergenceCovariance().fit(X, sample_weight=weights / 7)
    assert named.offset_ == pytest.approx(inferred.offset_)
    with pytest.raises(ValueError, match="weight_kind must be one of"):
        DivergenceCovariance(weight_kind="precision").fit(X)


def test_the_frames_index_labels_the_rows_and_aligns_the_clusters():
    X, y, _, _ = draw("gaussian", 90, contamination=0.03)
    d = pd.DataFrame(X, np.arange(90)[::-1] + 100, ["a", "b"]).assign(y=y, firm=np.arange(90) // 5)
    fitted = DivergenceRegressor().fit(d[["a", "b"]], d.y, cluster=d.firm).selection_.best
    assert fitted.outlier_labels[:2] == [189, 188]
    folds = cross_validate(
        DivergenceRegressor(), d[["a", "b"]], d.y, params={"cluster": d.firm}, error_score="raise"
    )
    assert np.isfinite(folds["test_score"]).all()


@pytest.mark.parametrize("contamination", [0.01, 0.1, 0.25])
def test_contamination_flags_as_many_rows_as_the_elliptic_envelope(contamination):
    X = np.random.default_rng(0).normal(size=(50, 3))
    ours, theirs = (
        (kind(contamination=contamination).fit_predict(X) < 0).sum()
        for kind in (DivergenceCovariance, EllipticEnvelope)
    )
    assert ours == theirs


def test_a_covariances_score_ignores_classes_and_works_under_routing():
    X = np.random.default_rng(0).normal(size=(100, 3))
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), DivergenceCovariance()).fit(X)
        assert pipeline.score(X, np.arange(100) % 2) == pipeline.score(X) < 0
