"""Studies match coefficients by label and by a stated link, and count every result."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from statsmodels.miscmodels.tmodel import TLinearModel

import robic
from robic import scenarios
from robic.sklearn import DivergenceRegressor

TRUTH = {"Intercept": 1, "age": 2, "dose": 0}


def patients(rng):
    X = pd.DataFrame(rng.normal(size=(50, 2)), columns=["age", "dose"])
    return X, 1 + 2 * X["age"] + rng.normal(size=50)


def run(generator=patients, rules=0, **options):
    options = {"truth": TRUTH, "measures": "coefficients", "replicates": 6, "rng": 0} | options
    return robic.simulate(generator, None, rules, **options)


def ols(X, y):
    return sm.OLS(y, sm.add_constant(pd.DataFrame(X, columns=["age", "dose"]))).fit()


def test_a_rivals_labels_decide_whatever_their_order():
    def params(X, y):
        return ols(X, y).params.rename({"const": "Intercept"})[::-1]

    rules = {
        "statsmodels": ols,
        "series": params,
        "dict": lambda X, y: params(X, y).to_dict(),
        "pair": lambda X, y: (params(X, y), ols(X, y).bse.rename({"const": "Intercept"})),
    }
    study = run(rules=rules, measures="all")
    for rule in rules:
        assert_allclose(study.coef[rule], study.coef["statsmodels"], err_msg=rule)
    assert_allclose(study.stderr["pair"], study.stderr["statsmodels"])


def test_labels_that_the_study_lacks_give_no_figure():
    with pytest.warns(robic.FitWarning, match="weight"):
        study = run(rules=lambda X, y: pd.Series({"Intercept": 1.0, "age": 2.0, "weight": 0.0}))
    assert np.isnan(study.coefficients()["bias"]).all()


def numbered(X, y):
    """statsmodels calls them const, x1, x2 and so on."""
    return sm.OLS(pd.Series(y), sm.add_constant(X)).fit().params


@pytest.mark.parametrize("columns", [None, ["age", "dose"], ["x1", "x2"]], ids=str)
def test_a_librarys_own_numbering_is_no_label(columns):
    def generator(rng):
        X, y = patients(rng)
        return X.set_axis(columns, axis=1) if columns else X.to_numpy(), y

    rules = {
        "fit": 0,
        "statsmodels": numbered,
        "bootstrap": lambda X, y: robic.bootstrap(robic.fit(X, y, beta=0), 20, rng=0),
        "second alone": lambda X, y: numbered(X[:, 1:], y),
        "first alone": lambda X, y: numbered(X[:, :1], y),
    }
    with pytest.warns(robic.FitWarning, match="returned 2 coefficients"):
        study = run(generator, rules, truth=[1, 2, 0])
    assert_allclose([study.coef["statsmodels"], study.coef["bootstrap"]], [study.coef["fit"]] * 2)
    assert study.summary()["failures"] == [0, 0, 0, 6, 6]


def test_numbers_that_could_be_read_in_two_ways_give_no_figure():
    def generator(rng):
        X, y = patients(rng)
        return X.set_axis(["x2", "x1"], axis=1), y

    with pytest.warns(robic.FitWarning, match="library's own numbering"):
        assert run(generator, numbered, truth=[1, 2, 0]).summary()["failures"] == [6]


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("estimator", [LinearRegression(), DivergenceRegressor(beta=0)], ids=str)
def test_an_estimators_feature_names_decide(estimator):
    def generator(rng):
        return *patients(rng), *patients(rng)

    def swapped(X, y):
        return estimator.fit(pd.DataFrame(X[:, ::-1], columns=["dose", "age"]), y)

    study = run(generator, {"fit": 0, "swapped": swapped})
    assert_allclose(study.coef["swapped"], study.coef["fit"])
    assert_allclose(study.pmse["swapped"], study.pmse["fit"])


def test_a_transformed_response_gives_no_figure():
    rules = {"log": lambda X, y: ols(X, np.log(y + 20)), "clipped": lambda X, y: ols(X, y.clip(-3))}
    with pytest.warns(robic.FitWarning, match="response is not y"):
        study = run(rules=rules)
    assert np.isnan(study.coef["log"]).all() and np.isfinite(study.coef["clipped"]).all()


def test_what_has_no_labels_follows_its_own_replicates_columns():
    def generator(rng, truth=None):
        X, y = patients(rng)
        X = X[list(rng.permutation(X.columns))]
        return scenarios.Sample(X, y, X.to_numpy(), 1 + 2 * X["age"].to_numpy(), truth)

    assert run(generator, {"fit": 0}).pmse["fit"].max() < 0.5
    with pytest.raises(ValueError, match="state its truth by name"):
        run(lambda rng: generator(rng, [1, 2, 0]), truth=None)


def test_a_labelled_truth():
    expected = run(truth=[1, 2, 0]).coefficients()["bias"]
    assert run(truth=pd.Series(TRUTH)[::-1]).coefficients()["bias"] == expected
    with pytest.raises(ValueError, match="height"):
        run(truth=pd.Series({"Intercept": 1, "height": 2, "dose": 0}))


def test_a_generators_columns_are_matched_by_name():
    def shuffled(rng):
        X, y = patients(rng)
        return X[list(rng.permutation(X.columns))], y

    ordered, mixed = (run(each, replicates=30).coefficients() for each in (patients, shuffled))
    for name in TRUTH:
        assert_allclose(mixed.where(name=name)["bias"], ordered.where(name=name)["bias"])


def draw_of(family):
    def generator(rng):
        x = rng.uniform(size=300)
        mean = np.exp(1 + x / 2)
        return x, {
            "gamma": rng.gamma(4, mean / 4),
            "poisson": rng.poisson(mean) * (rng.random(300) > 0.2),
            "binomial": rng.random(300) < mean / (1 + mean),
        }[family]

    return generator


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")
@pytest.mark.parametrize(
    ("family", "model", "reason"),
    [
        ("gamma", lambda y, X: sm.GLM(y, X, sm.families.Gamma()), "link is the inverse"),
        ("binomial", sm.Probit, "link is the probit"),
        ("poisson", sm.ZeroInflatedPoisson, "state no link"),
    ],
)
def test_coefficients_on_another_scale_give_no_figure(family, model, reason):
    def rival(X, y):
        return model(y, sm.add_constant(X)).fit(disp=0)

    with pytest.warns(robic.FitWarning, match=reason):
        study = run(draw_of(family), {"rival": rival}, family=family, truth=[1, 0.5], replicates=2)
    assert np.isnan(study.coef["rival"]).all() and study.summary()["failures"] == [0]
    assert reason in " ".join(study.notes)


@pytest.mark.parametrize(
    ("family", "model"),
    [
        ("gamma", lambda y, X: sm.GLM(y, X, sm.families.Gamma(sm.families.links.Log()))),
        ("binomial", sm.Logit),
        ("poisson", sm.Poisson),
    ],
)
def test_coefficients_on_the_studys_link_are_measured(family, model):
    rules = {"rival": lambda X, y: model(y, sm.add_constant(X)).fit(disp=0), "mle": 0}
    study = run(draw_of(family), rules, family=family, truth=[1, 0.5], replicates=2)
    assert_allclose(study.coef["rival"], study.coef["mle"], atol=1e-4)


@pytest.mark.filterwarnings("ignore")  # of statsmodels' search
def test_a_placeholder_is_no_scale():
    def rival(X, y):
        return TLinearModel(y, sm.add_constant(X)).fit(disp=0)

    study = robic.simulate(scenarios.Linear((1, 2)), None, {"t": rival}, replicates=2)
    assert np.isnan(study.scale["t"]).all() and study.summary()["failures"] == [0]


def exhausted_after(calls, function):
    remaining = iter(range(calls))

    def wrapped(*arguments):
        next(remaining)
        return function(*arguments)

    return wrapped


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("part", ["generator", "criterion", "measure"])
def test_stop_iteration_never_passes_for_the_end_of_a_study(part, n_jobs):
    parts = {
        "generator": patients,
        "criterion": lambda fit: fit.ic(),
        "measure": lambda result, truth: result.coef[1],
    }
    own = exhausted_after(40, parts[part])
    parts[part] = (lambda fit: own(fit)) if part == "criterion" else own
    with pytest.raises((StopIteration, RuntimeError)):
        run(
            parts["generator"], parts["criterion"], measures={"slope": parts["measure"]},
            replicates=100, n_jobs=n_jobs, keep_replicates=False,
        )  # fmt: skip
