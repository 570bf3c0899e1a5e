"""The bootstrap, against closed forms, and on data that could collapse a scale."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support import DATA, draw

import robic
from robic.families import FAMILIES


def weak_terms(n=120, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    y = 1 + X @ [1, 0.1, 0] + rng.normal(size=n)
    y[: n // 10] += 20
    return X, y


def test_least_squares_has_the_variance_of_hc2():
    X, y = weak_terms()
    boot = robic.bootstrap(robic.fit(X, y * np.exp(X[:, 0]), beta=0), 3000)
    ols = sm.OLS(y * np.exp(X[:, 0]), sm.add_constant(X)).fit(cov_type="HC2")
    assert boot.stderr == pytest.approx(ols.bse, rel=0.05)
    assert (abs(boot.coef.mean(0) - ols.params) < 0.1 * ols.bse).all()


@pytest.mark.parametrize("family", list(FAMILIES))
def test_every_family_agrees_with_the_sandwich(family):
    X, y, _, options = draw(family, 300, contamination=0.05)
    fit = robic.fit(X, y, beta=0.3, **options)
    boot = robic.bootstrap(fit, 150)
    assert boot.stderr == pytest.approx(fit.stderr, rel=0.3)
    assert boot.inclusion.tolist() == [1, 1, 1]


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_frequencies_count_as_copies(family):
    X, y, _, _ = draw(family, 60)
    weights = 1 + np.arange(60) % 7
    weighted = robic.fit(X, y, family=family, beta=0, weights=weights)
    copied = robic.fit(X.repeat(weights, 0), y.repeat(weights), family=family, beta=0)
    assert robic.bootstrap(weighted, 600).stderr == pytest.approx(copied.stderr, rel=0.12)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize(
    "options",
    [
        {"cluster": np.arange(360) // 4},
        {"hac": 8},
        {"weights": 50.0 + np.arange(360) % 3 * 100, "weight_kind": "sampling"},
        {"weights": 1.0 + np.arange(360) % 3, "weight_kind": "precision"},
    ],
)
def test_dependence_and_kinds_of_weights_are_respected(family, options):
    X, y, _, _ = draw(family, 90)
    y = y.repeat(4) / (options["weights"] if options.get("weight_kind") == "precision" else 1)
    fit = robic.fit(X.repeat(4, 0), y, family=family, beta=0, **options)
    assert robic.bootstrap(fit, 400).stderr == pytest.approx(fit.stderr, rel=0.2)


@pytest.mark.parametrize(
    "search", [robic.all_subsets(), robic.stepwise(), robic.sparse(), [[0], [2, 0], [0, 1, 2]]]
)
def test_every_search_is_repeated(search):
    selection = robic.select(*weak_terms(), search)
    boot = robic.bootstrap(selection, 60)
    assert boot.names == ["Intercept", "x0", "x1", "x2"]
    assert boot.inclusion == pytest.approx((boot.coef != 0).mean(0))
    assert boot.inclusion[1] == 1 > boot.inclusion[3]
    assert boot.models()["share"].sum() == pytest.approx(1)
    low, high = boot.conf_int().T
    assert (low < [1, 1, 0.1, 0]).all()
    assert (high > [1, 1, 0.1, 0]).all()


def test_a_term_that_is_never_chosen_keeps_its_plain_interval():
    X, y = weak_terms()
    selection = robic.select(X, y, [[0], [0, 2]], lambda fit: len(fit.coef) + abs(fit.beta - 0.5))
    boot = robic.bootstrap(selection, 4)
    assert not boot.conf_int(kind="percentile")[2:].any()
    assert not boot.conf_int()[2].any()  # no candidate holds it
    plain = robic.fit(X[:, [0, 2]], y, beta=0.5).conf_int()[2]
    assert boot.conf_int()[3] == pytest.approx(plain, rel=1e-4)


@pytest.mark.parametrize(
    "options",
    [{}, {"family": "poisson"}, {"cluster": np.arange(120) // 3}, {"hac": 2}, {"intercept": False}],
)
def test_terms_left_out_have_the_intervals_of_their_own_fits(options, monkeypatch):
    monkeypatch.setattr("robic.studies.bootstrap.wider_models.BLOCK_CELLS", 800)  # several batches
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 6))
    y, options = rng.poisson(np.exp(1 + X[:, 0] / 3)), options | {"dispersion": False}
    models = [[0], *([0, column] for column in range(1, 6))]
    smallest = robic.select(X, y, models, lambda f: len(f.coef) + abs(f.beta - 0.5), **options)
    expected = [robic.fit(X[:, model], y, beta=0.5, **options).conf_int()[-1] for model in models]
    found = robic.bootstrap(smallest, 2).conf_int()[-5:]
    expected = np.clip(expected[1:], [-np.inf, 0], [0, np.inf])  # they also hold the replicates' 0
    assert found == pytest.approx(expected, rel=1e-3)


def test_a_weak_term_that_is_never_chosen_widens_the_interval_of_its_neighbour():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(100, 300))
    X[:, 1] = 0.8 * X[:, 0] + 0.6 * X[:, 1]
    y = 2 * X[:, 0] + 0.3 * X[:, 1] + rng.normal(size=100)
    selection = robic.select(X, y, robic.sparse())
    boot = robic.bootstrap(selection, 8, n_jobs=1)
    assert selection.model == (0,) and not boot.inclusion[2]
    assert boot.conf_int(kind="percentile")[1, 0] > 2
    with_both = robic.fit(X[:, :2], y, beta=selection.beta).conf_int()
    assert boot.conf_int()[1, 0] == pytest.approx(with_both[1, 0], rel=1e-3)
    assert boot.conf_int()[1, 0] < 2
    assert robic.bootstrap(selection, 8, n_jobs=3).conf_int().tolist() == boot.conf_int().tolist()


def test_a_formula_with_rare_levels_missing_values_and_an_offset():
    frame = pd.read_csv(DATA / "real" / "poisson-quine.csv")
    frame["group"] = ["lone", "pair", "pair", *np.resize(["a", "b"], len(frame) - 3)]
    frame["time"], frame.loc[7, "EthN"] = 0.1 * (frame.index % 3), np.nan
    with pytest.warns(robic.FitWarning, match="lone"):
        selection = robic.select(
            "y ~ EthN + group", frame, robic.all_subsets(), robic.AICR(0.3),
            family="negbin", offset="time", missing="drop",
        )  # fmt: skip
    boot = robic.bootstrap(selection, 12)
    assert boot.names[:2] == ["Intercept", "EthN"]
    assert (boot.coef.shape, boot.inclusion.shape) == ((12, 5), (5,))
    assert len(set(boot.inclusion[2:])) == 1  # a factor's levels enter together
    low, high = boot.conf_int().T
    assert (low <= boot.estimate).all() and (boot.estimate <= high).all() and (low < high).all()


def test_a_row_without_weight_may_hold_missing_values():
    (X, y), weights = weak_terms(), np.arange(120) != 50
    X[50], y[50] = np.nan, np.nan
    boot = robic.bootstrap(robic.select(X, y, robic.all_subsets(), weights=weights), 20)
    low, high = boot.conf_int().T
    assert ((low < [1, 1, 0.1, 0]) & (high > [1, 1, 0.1, 0])).all()


def test_a_fit_repeats_only_its_own_model():
    X, y = weak_terms()
    boot = robic.bootstrap(robic.select(X, y, [[2, 0]]).best, 50)
    assert boot.coef.shape == (50, 3)
    assert boot.coef.mean(0) == pytest.approx(boot.estimate, abs=0.1)
    assert len(set(boot.beta)) > 1


def test_a_small_table_with_outliers_neither_collapses_nor_breaks_down():
    boot = robic.bootstrap(robic.fit("calls ~ year", robic.datasets.phones(), beta=robic.ICB()))
    assert (boot.status == "converged").all()
    assert boot.conf_int()[1] == pytest.approx([0.1, 0.12], abs=0.02)


def test_curves_and_densities():
    X, y = weak_terms()
    line = robic.Curve(lambda x, a, b: a + b * x, start=[0, 0], name="line")
    bent = robic.Curve(lambda x, a, b: a + b * np.tanh(x / 2), start=[0, 1], name="bent")
    curve, linear = (robic.fit(X[:, 0], y, model=model, beta=0.4) for model in (line, None))
    expected = robic.bootstrap(linear, 10).coef
    assert robic.bootstrap(curve, 10).coef == pytest.approx(expected, rel=1e-3)

    boot = robic.bootstrap(robic.select(X[:, 0], y, [line, bent], robic.ICB(betas=[0.4])), 10)
    assert boot.inclusion == pytest.approx(np.isfinite(boot.coef).mean(0))
    assert boot.inclusion[[0, 2]].sum() == pytest.approx(1)

    density = robic.fit(None, y, model=robic.Density(stats.norm), beta=0.4)
    assert robic.bootstrap(density, 40).stderr == pytest.approx(density.stderr, rel=0.35)


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.integers(-30, 30))
def test_units_threads_and_pickling_change_nothing(seed, exponent):
    (X, y), unit = weak_terms(50, seed), 4.0**exponent
    one, other = (
        robic.bootstrap(robic.select(X, size * y, robic.nested()), 40, seed, n_jobs=threads)
        for size, threads in ((1, 1), (unit, 2))
    )
    assert pickle.loads(pickle.dumps(other)).conf_int() / unit == pytest.approx(one.conf_int())
    assert repr(one).startswith("Bootstrap of y: 40 replicates")


def test_memory_does_not_grow_with_the_replicates(monkeypatch):
    monkeypatch.setattr("robic.studies.bootstrap.runner.BLOCK_CELLS", 10_000)
    fit = robic.fit(*weak_terms(2000), beta=0)
    robic.bootstrap(fit, 2)
    tracemalloc.start()
    robic.bootstrap(fit, 300, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * 2000 * 8 / 4


def test_bad_arguments_are_named():
    fit = robic.fit(*weak_terms())
    for name, value in ("replicates", 1), ("replicates", 2.5), ("rng", "a"), ("n_jobs", 0):
        with pytest.raises((TypeError, ValueError), match=name):
            robic.bootstrap(fit, **{name: value})
    with pytest.raises(TypeError, match="not a dict"):
        robic.bootstrap({"a": fit})
