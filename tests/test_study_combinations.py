"""Studies with rivals that choose their own models, with formulas, and with options of `fit`."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import robic
from robic import scenarios
from robic.studies.rivals.linear import TermReader

LINEAR = scenarios.Linear((1, 2, 0, -1), n=50)
WIDE = scenarios.Linear((1, *[0] * 68, 3, 3), n=50, contamination=0)


def each(study, function):
    return [function(*study.data(r)) for r in range(study.replicates)]


@pytest.mark.parametrize(
    ("scenario", "models", "own"),
    [
        (scenarios.shift(), robic.polynomials(range(1, 6)), robic.polynomials([3, 4])),
        (scenarios.shift(), robic.polynomials([1, 2]), robic.polynomials([3, 4])),
        (scenarios.shift(), None, robic.polynomials([3, 4])),
        (LINEAR, robic.all_subsets(), robic.nested()),
        (LINEAR, robic.nested(), robic.all_subsets()),
        (LINEAR, robic.stepwise(), robic.all_subsets()),
        (LINEAR, None, robic.stepwise()),
        (WIDE, robic.sparse(), [(0,), (68, 69)]),
    ],
)
def test_a_rival_selection_is_named_by_its_own_choice(scenario, models, own, tmp_path):
    def rival(X, y):
        return robic.select(X, y, own)

    path = tmp_path / "study"
    study = robic.simulate(scenario, models, rival, replicates=4, checkpoint=path)
    expected = each(study, lambda X, y: rival(X, y).model)
    for found in (study, robic.load_study(path)):
        assert list(map(found.model, found.model_index["rival"])) == expected
        assert sorted(found.model_shares()["share"]) == sorted(
            count / 4 for count in Counter(expected).values()
        )


def test_a_rival_selection_is_named_by_the_columns_of_the_study():
    rules = {
        "reversed": lambda X, y: robic.select(X[:, ::-1], y, [(0,), (1,)]),
        "curved": lambda X, y: robic.select(["y ~ np.exp(a)"], {"a": X[:, 0], "y": y}),
    }
    study = robic.simulate(scenarios.Linear((1, 0, 0, 5)), robic.nested(), rules, replicates=2)
    assert list(study.model_shares()["model"]) == ["2", "other"]


@pytest.mark.parametrize(
    "formula", ["y ~ c + a", "y ~ a + I(b * c)", "y ~ np.exp(a) + b:c", "y ~ C(a > 0)", "y ~ 1"]
)
@pytest.mark.parametrize("library", ["robic", "statsmodels"])
def test_a_formula_fit_predicts_the_test_rows(formula, library):
    def frame(X):
        return pd.DataFrame(X, columns=["a", "b", "c"])

    def fit(X, y):
        data = frame(X).assign(y=y)
        return robic.fit(formula, data) if library == "robic" else smf.ols(formula, data).fit()

    def by_hand(X, y):
        return lambda new: fit(X, y).predict(frame(new))

    study = robic.simulate(LINEAR, None, [fit, by_hand], replicates=2, measures="all")
    assert np.isfinite(study.pmse["fit"]).all()
    assert_allclose(study.pmse["fit"], study.pmse["by_hand"])
    if formula == "y ~ c + a" and library == "robic":
        assert_allclose(study.coef["fit"][:, [0, 3, 1]], each(study, lambda X, y: fit(X, y).coef))


@pytest.mark.parametrize(
    ("formula", "columns"),
    [("~ x0", lambda X: X[:, 0]), ("~ x2 + I(x0**2)", lambda X: np.c_[X[:, 2], X[:, 0] ** 2])],
)
def test_a_dispersion_formula_reads_each_replicate(formula, columns):
    study = robic.simulate(
        scenarios.unequal_variance(), None, {"a": 0.3}, dispersion=formula, measures="all",
        replicates=3,
    )  # fmt: skip
    alone = each(study, lambda X, y: robic.fit(X, y, beta=0.3, dispersion=columns(X)).conf_int())
    assert_allclose(study.intervals["a"], alone, 1e-5, 1e-6)
    with pytest.raises(ValueError, match="no column 'dose'"):
        robic.simulate(LINEAR, None, 0.3, dispersion="~ dose")


def test_proportions_are_predicted_as_proportions():
    def risk(unit):
        def generator(rng):
            x = rng.normal(size=80)
            y = rng.binomial(20, 1 / (1 + np.exp(-x))) / unit
            return x[:40], y[:40], x[40:], y[40:]

        study = robic.simulate(
            generator, None, {"a": 0}, family="binomial", trials=20, replicates=3
        )
        return study.pmse["a"]

    assert_allclose(risk(20), risk(1) / 20**2)


def test_a_rival_may_leave_out_rows_and_columns():
    def trimmed(X, y):
        return robic.fit(X[10:, [2, 0]], y[10:])

    study = robic.simulate(LINEAR, None, trimmed, measures="all", replicates=2)
    expected = each(study, lambda X, y: trimmed(X, y).coef)
    assert_allclose(study.coef["trimmed"][:, [0, 3, 1]], expected)


def test_a_bootstrap_is_a_rival_with_its_own_intervals():
    def boot(X, y):
        return robic.bootstrap(robic.select(X, y, robic.nested()), 20)

    study = robic.simulate(LINEAR, None, boot, measures="all", level=0.8, replicates=2)
    assert_allclose(study.coef["boot"], each(study, lambda X, y: boot(X, y).estimate))
    assert_allclose(study.intervals["boot"], each(study, lambda X, y: boot(X, y).conf_int(0.8)))


def test_a_generators_frame_names_the_coefficients():
    def generator(rng):
        X = pd.DataFrame(rng.normal(size=(60, 2)), columns=["age", "dose"])
        return X, 2 * X["dose"] + rng.normal(size=60)

    options = {"measures": "all", "truth": {"dose": 2}, "replicates": 2}
    table = robic.simulate(generator, None, 0.3, dispersion="~ age", **options).coefficients()
    assert list(table["name"]) == ["Intercept", "age", "dose"]
    assert list(table["truth"]) == [0, 0, 2]
    with pytest.raises(ValueError, match="cluster cannot name a column"):
        robic.simulate(generator, None, 0.3, cluster="age", **options)


@pytest.mark.parametrize("form", [pd.Series, list, np.asarray])
def test_a_checkpoint_holds_clusters_that_are_dates(form, tmp_path):
    def run(size, replicates):
        days = form(pd.to_datetime(np.arange(50) // size, unit="D"))
        return robic.simulate(
            LINEAR, None, 0.3, cluster=days, replicates=replicates, checkpoint=tmp_path / "study"
        )

    assert [run(2, count).replicates for count in (1, 2)] == [1, 2]
    with pytest.raises(ValueError, match="different settings: cluster"):
        run(5, 2)


def test_a_file_with_a_rivals_own_indices_resumes(tmp_path, monkeypatch):
    def run(replicates):
        rival = {"rival": lambda X, y: robic.select(X, y, robic.nested())}
        return robic.simulate(
            LINEAR, robic.all_subsets(), rival, replicates=replicates, checkpoint=tmp_path / "study"
        )

    with monkeypatch.context() as patch:
        patch.setattr(TermReader, "rival_model", lambda _, chosen, *rest: chosen.model_index)
        run(2)
    study = run(3)
    assert study.model(study.model_index["rival"][2]) == (0, 1, 2)


def test_a_test_frame_is_matched_by_name():
    def risk(order):
        def generator(rng):
            X = pd.DataFrame(rng.normal(size=(80, 3)), columns=["a", "b", "c"])
            y = 3 * X["a"] + rng.normal(size=80)
            return X[:40], y[:40], X[40:][order], y[40:]

        return robic.simulate(generator, None, {"rule": 0.3}, replicates=2).pmse["rule"]

    assert_allclose(risk(["b", "c", "a"]), risk(["a", "b", "c"]))
