"""Rivals get the measures with no glue: what is read of each kind of result."""

from types import SimpleNamespace

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.covariance import EmpiricalCovariance
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.feature_selection import RFE
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import robic
from robic import scenarios
from robic.sklearn import DivergenceRegressor

LINEAR = scenarios.Linear((1, 2, 0, -1), n=40, contamination=0)


def run(rules, scenario=LINEAR, models=None, **options):
    options = {"measures": "all", "replicates": 4} | options
    return robic.simulate(scenario, models, rules, **options)


def each(study, function):
    return [function(*study.data(r)) for r in range(study.replicates)]


def ols(X, y):
    return sm.OLS(y, sm.add_constant(X)).fit()


def test_every_form_of_least_squares_has_the_same_estimates():
    with_errors = {
        "statsmodels": ols,
        "reordered": lambda X, y: sm.OLS(y, sm.add_constant(X[:, ::-1], prepend=False)).fit(),
        "pair": lambda X, y: (ols(X, y).params, ols(X, y).bse),
        "covariance": lambda X, y: (ols(X, y).params, ols(X, y).cov_params()),
        "dict": lambda X, y: {"coef": ols(X, y).params, "stderr": ols(X, y).bse},
        "object": lambda X, y: SimpleNamespace(coef=ols(X, y).params, stderr=ols(X, y).bse),
    }
    without = {
        "vector": lambda X, y: ols(X, y).params,
        "estimator": LinearRegression(),
        "pipeline": make_pipeline(StandardScaler(), LinearRegression()),
    }
    study = run(with_errors | without, level=0.8)
    fits = each(study, ols)
    for rule in study.rules:
        assert_allclose(study.coef[rule], [fit.params for fit in fits], 1e-8, err_msg=rule)
        assert_allclose(study.pmse[rule], study.pmse["statsmodels"], err_msg=rule)
        stderr = [fit.bse if rule in with_errors else [np.nan] * 4 for fit in fits]
        assert_allclose(study.stderr[rule], stderr, err_msg=rule)
    assert_allclose(study.intervals["reordered"], [fit.conf_int(0.2) for fit in fits])
    assert_allclose(np.ptp(study.intervals["pair"], -1), 2 * 1.2815516 * study.stderr["pair"], 1e-6)


def test_columns_that_a_rival_leaves_out_are_zero():
    rules = {
        "statsmodels": lambda X, y: ols(X[:, ::2], y),
        "fit": lambda X, y: robic.fit(X[:, ::2], y, beta=0),
        "selection": lambda X, y: robic.select(X, y, [[0, 2]], robic.AIC()),
        "estimator": DivergenceRegressor(beta=robic.AIC(), models=[[0, 2]]),
        "lasso": make_pipeline(StandardScaler(), Lasso(0.45)),
        "selector": RFE(LinearRegression(), n_features_to_select=2),
    }
    study = run(rules)
    assert study.support()["exact"] == study.summary()["true_model"] == [1] * 6
    fits = each(study, rules["fit"])
    for rule in ("fit", "selection", "estimator"):
        assert_allclose(study.coef[rule], study.coef["statsmodels"])
        assert_allclose(study.pmse[rule], study.pmse["statsmodels"])
        assert_allclose(study.intervals[rule][:, [0, 1, 3]], [fit.conf_int() for fit in fits])
        assert_array_equal(study.intervals[rule][:, 2], 0)


def test_polynomials_are_read_in_raw_powers():
    rules = {
        "criterion": robic.AIC(),
        "statsmodels": lambda X, y: sm.OLS(y, np.vander(X[:, 0], 3)).fit(),
        "pipeline": make_pipeline(PolynomialFeatures(2), StandardScaler(), LinearRegression()),
        "numpy": lambda X, y: np.polynomial.polynomial.polyfit(X[:, 0], y, 2),
    }
    study = run(rules, scenarios.clean(), robic.polynomials([2]))
    expected = each(study, lambda X, y: [*np.polyfit(X[:, 0], y, 2)[::-1], 0])
    for rule in rules:
        assert_allclose(study.coef[rule], expected, rtol=1e-7, err_msg=rule)
    with pytest.warns(robic.FitWarning, match=r"fits x\^4.*polynomials\(4\)"):
        run(lambda X, y: sm.OLS(y, np.vander(X[:, 0], 5)).fit(), scenarios.clean())


@pytest.mark.parametrize(
    ("scenario", "estimator"),
    [
        (scenarios.counts(contamination=0), PoissonRegressor(alpha=0, tol=1e-10)),
        (scenarios.binary(contamination=0), LogisticRegression(C=1e12, tol=1e-10)),
    ],
)
def test_other_families_are_read_on_the_scale_of_the_link(scenario, estimator):
    piped = make_pipeline(StandardScaler(), estimator)
    study = run({"mle": robic.AIC(), "plain": estimator, "piped": piped}, scenario)
    assert_allclose([study.coef["plain"], study.coef["piped"]], [study.coef["mle"]] * 2, atol=1e-5)


@pytest.mark.parametrize("estimator", [PLSRegression(3), make_pipeline(PCA(), LinearRegression())])
def test_coefficients_of_other_columns_give_no_figure(estimator):
    with pytest.warns(robic.FitWarning, match="do not give its predictions"):
        study = run({"plain": ols, "rescaled": estimator})
    assert np.isnan(study.coef["rescaled"]).all()
    assert_allclose(study.pmse["rescaled"], study.pmse["plain"])


def test_a_rival_without_coefficients_keeps_its_risk_and_the_users_measures():
    measures = ["all", {"depth": lambda result, truth: result.get_depth()}]
    study = run(DecisionTreeRegressor(max_depth=3, random_state=0), measures=measures)
    (row,) = study.summary().records()
    assert row["pmse"] > 1 and row["depth"] == 3 and row["failures"] == 0
    assert study.coefficients()["replicates"] == [0] * 4


@pytest.mark.parametrize(
    ("result", "message"),
    [(([1, 2, 3, 4], [1, 1]), "4 standard errors"), (([1, 2, 3, 4], [-1] * 4), "negative")],
)
def test_wrong_standard_errors_are_a_failure(result, message):
    with pytest.warns(robic.FitWarning, match=message):
        assert run(lambda X, y: result).summary()["failures"] == [4]


def test_covariance_estimators_are_rivals():
    def cloud(rng):
        X = rng.normal(size=(80, 2))
        X[:10] += 9
        return X, None

    def error(result, truth):
        found = (
            result.covariance if isinstance(result.fit, robic.Covariance) else result.covariance_
        )
        return np.abs(found - truth).max()

    rules = {"robust": robic.covariance, "plain": EmpiricalCovariance()}
    study = run(rules, cloud, measures=error, truth=np.eye(2))
    expected = each(study, lambda X, y: np.abs(np.cov(X.T, ddof=0) - np.eye(2)).max())
    assert_allclose(study.values("error")["plain"], expected)
    assert study.compare("robust", "plain", "error").difference < -5
    with pytest.raises(ValueError, match="need a response"):
        run(robic.AIC(), cloud, robic.nested(), measures=None)
