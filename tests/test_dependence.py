"""Clustered and HAC standard errors."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import signal, stats

import robic

GLMS = {"poisson": sm.families.Poisson(), "binomial": sm.families.Binomial()}


def panel(seed=0, family="gaussian", clusters=20, outliers=0):
    rng = np.random.default_rng(seed)
    firm = np.arange(clusters).repeat(rng.integers(3, 12, clusters))
    rng.shuffle(firm)
    X = np.column_stack([rng.normal(size=clusters)[firm], rng.normal(size=len(firm))])
    eta = 0.5 + X @ [0.3, -0.4] + 0.5 * rng.normal(size=clusters)[firm]
    y = {
        "gaussian": eta + rng.normal(size=len(firm)),
        "poisson": rng.poisson(np.exp(eta)),
        "binomial": rng.random(len(firm)) < 1 / (1 + np.exp(-eta)),
    }[family].astype(float)
    y[:outliers] += 20
    return X, y, firm


def peer(X, y, family, kind, **settings):
    design = sm.add_constant(X)
    model = sm.OLS(y, design) if family == "gaussian" else sm.GLM(y, design, GLMS[family])
    tight = {} if family == "gaussian" else {"tol": 1e-12}
    return model.fit(cov_type=kind, cov_kwds=settings, **tight).cov_params()


@pytest.mark.parametrize("family", ["gaussian", *GLMS])
def test_maximum_likelihood_agrees_with_statsmodels(family):
    X, y, firm = panel(1, family)
    fit = robic.fit(X, y, beta=0, family=family, cluster=firm)
    assert_allclose(fit.cov(), peer(X, y, family, "cluster", groups=firm), 1e-5)
    plain = peer(X, y, family, "cluster", groups=firm, use_correction=False)
    assert_allclose(fit.cov("sandwich"), plain, 1e-5)
    for lags in (0, 1, 7):
        fit = robic.fit(X, y, beta=0, family=family, hac=lags)
        for kind in ("robust", "sandwich"):
            assert_allclose(fit.cov(kind), peer(X, y, family, "HAC", maxlags=lags), 1e-5)


@pytest.mark.parametrize("dispersion", [False, "given"])
def test_robust_sandwich_is_that_of_the_summed_gradients(dispersion):
    X, y, firm = panel(2, clusters=150, outliers=40)
    fit = robic.fit(X, y, beta=0.4, cluster=firm, dispersion=dispersion and X[:, 1])
    sums = pd.DataFrame(fit.gradients()).groupby(firm).sum().to_numpy()
    influence = np.linalg.solve(fit.H() * fit.n, sums.T)[:3]
    assert_allclose(fit.cov("sandwich"), influence @ influence.T, 1e-7)
    assert_allclose(fit.stderr, np.linalg.norm(influence, axis=1), 0.015)


def test_balanced_clusters_give_the_t_test_of_their_means():
    from scipy.stats import ttest_1samp

    y = np.random.default_rng(3).normal(size=(12, 5)) + np.arange(12)[:, None] % 3
    fit = robic.fit(None, y.ravel(), beta=0, cluster=np.arange(12).repeat(5))
    test = ttest_1samp(y.mean(1), 0)
    assert_allclose(fit.conf_int()[0], test.confidence_interval())
    assert_allclose(fit.wald_test("Intercept").pvalue, test.pvalue)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_neither_the_labels_nor_the_order_of_rows_matter(seed):
    X, y, firm = panel(seed)
    order, expected = np.argsort(firm), robic.fit(X, y, beta=0.3, cluster=firm).conf_int()
    dates = np.datetime64("2020-01-01") + firm.astype("timedelta64[D]")
    for labels in (-1e9 * firm, firm.astype(str), dates, pd.Categorical(firm), pd.Series(dates)):
        labels = labels.iloc[order] if isinstance(labels, pd.Series) else labels[order]
        fit = robic.fit(X[order], y[order], beta=0.3, cluster=labels)
        assert_allclose(fit.conf_int(), expected, 1e-5, 1e-6)


def test_frequencies_are_repeated_rows():
    X, y, firm = panel(4)
    f = np.random.default_rng(4).integers(0, 4, len(y))
    repeated = robic.fit(X.repeat(f, 0), y.repeat(f), beta=0.3, cluster=firm.repeat(f))
    weighted = robic.fit(X, y, beta=0.3, cluster=firm, weights=f)
    assert_allclose(weighted.conf_int(), repeated.conf_int(), 1e-5)


def test_named_column_and_dropped_rows():
    X, y, firm = panel(5)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y, "firm": [f"f{i}" for i in firm]})
    frame.loc[0, "firm"], frame.loc[1, "a"] = None, np.nan
    expected = robic.fit(X[2:], y[2:], cluster=firm[2:]).conf_int()
    for arguments in (("y ~ a + b", frame), ("y ~ .", frame), (frame, "y")):
        fit = robic.fit(*arguments, cluster="firm", missing="drop")
        assert_allclose(fit.conf_int(), expected, 1e-6)
    assert_allclose(pickle.loads(pickle.dumps(fit)).conf_int(), expected, 1e-6)
    assert "clustered (20 clusters)" in str(fit)
    with pytest.raises(ValueError, match="cluster must be known"):
        robic.fit("y ~ b", frame, cluster="firm")


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("kind", ["cluster", "hac", "sampling", "collinear"])
def test_batches_agree_with_single_fits(family, kind):
    X, y, firm = panel(6, family)
    Y = np.array([y, y[::-1], np.roll(y, 5)])
    Y[1, 3] = np.nan
    options = {"cluster": firm, "family": family, "beta": 0.3, "missing": "drop"}
    if kind == "hac":
        options |= {"cluster": None, "hac": 3}
    elif kind == "sampling":
        options |= {"cluster": None, "weights": 1 + firm % 4, "weight_kind": "sampling"}
    elif kind == "collinear":
        X[:, 1] = X[:, 0] + 1e-3 * X[:, 1]
    fits = robic.fit_many(X, Y, **options)
    for r, own in enumerate(Y):
        alone = robic.fit(X, own, **options)
        assert_allclose(fits.conf_int()[r], alone.conf_int(), 1e-4, 1e-6)
        assert_allclose(fits[r].stderr, alone.stderr, 1e-4)
        assert fits.n[r] == alone.n


def test_groups_have_their_own_clusters():
    X, y, firm = panel(7, clusters=200)
    group = firm % 20
    fits = robic.fit_many(X, y, by=group, cluster=firm, beta=0)
    parts = [[values[group == g] for g in range(20)] for values in (X, y, firm.astype(str))]
    listed = robic.fit_many(*parts[:2], cluster=parts[2], beta=0)
    alone = robic.fit(parts[0][19], parts[1][19], cluster=parts[2][19], beta=0)
    for ends in (fits.conf_int()[19], listed.conf_int()[19], fits[19].conf_int()):
        assert_allclose(ends, alone.conf_int(), 1e-6)


def test_intervals_cover_with_few_treated_clusters():
    rng = np.random.default_rng(8)
    firm = np.arange(35).repeat(rng.integers(2, 15, 35))
    Y = rng.normal(size=(1500, 35))[:, firm] + rng.normal(size=(1500, len(firm)))
    low, high = robic.fit_many(firm < 4, Y, beta=0, cluster=firm).conf_int().T
    assert np.all(abs(((low < 0) & (high > 0)).mean(1) - 0.95) < 0.03)


def test_selections_and_predictions_follow():
    X, y, firm = panel(9)
    best = robic.select(X, y, [[0, 1]], cluster=firm).best
    assert_allclose(best.stderr, robic.fit(X, y, beta=best.beta, cluster=firm).stderr, 1e-5)
    assert_allclose(best.predict_interval([[0, 0]], kind="mean")[0], best.conf_int()[0])
    assert_allclose(best.wald_test([[0, 1, 0]]).pvalue, best.table()["p"][1])


@pytest.mark.parametrize("kind", ["cluster", "hac", "sampling", "precision"])
def test_a_straight_curve_is_the_linear_model(kind):
    X, y, firm = panel(10)
    options = {"cluster": {"cluster": firm}, "hac": {"hac": 2}}.get(
        kind, {"weights": 1 + firm % 3, "weight_kind": kind}
    )
    line = robic.Curve(lambda x, a, b: a + b * x, start=[0, 1])
    curve, linear = (robic.fit(X[:, 0], y, model=m, beta=0.3, **options) for m in (line, None))
    assert_allclose(curve.conf_int(), linear.conf_int(), 1e-4)
    assert_allclose(curve.cov("sandwich"), linear.cov("sandwich"), 1e-3)
    assert_allclose(curve.scales, linear.scales, 1e-4)
    assert_allclose(curve.ic(), linear.ic(), 1e-4)
    assert curve.n == linear.n == len(y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": np.zeros(10)}, "at least two clusters"),
        ({"cluster": np.arange(9)}, "cluster must have shape"),
        ({"cluster": 3}, "one label per row"),
        ({"cluster": "firm"}, "not a column"),
        ({"cluster": np.arange(10), "hac": 1}, "not both"),
        ({"hac": -1}, "hac must be at least 0"),
        ({"hac": 10}, "hac must be at most 9"),
        ({"hac": True}, "hac must be an integer"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        robic.fit(np.arange(10), np.sin(np.arange(10)), **options)


@pytest.mark.parametrize("kind", ["cluster", "hac", "sampling"])
def test_a_normal_density_has_the_errors_of_a_mean(kind):
    from scipy.stats import norm

    _, y, firm = panel(11)
    options = {"cluster": {"cluster": firm}, "hac": {"hac": 2}}.get(
        kind, {"weights": 1 + firm % 3, "weight_kind": kind}
    )
    law, mean = (
        robic.fit(None, y, model=m, beta=0, **options) for m in (robic.Density(norm), None)
    )
    assert_allclose(law.conf_int()[0], mean.conf_int()[0], 1e-4)
    assert_allclose(law.cov("sandwich")[0, 0], mean.cov("sandwich")[0, 0], 1e-4)


@pytest.mark.parametrize("options", [{"cluster": np.arange(120) // 10}, {"hac": 3}])
def test_a_joint_test_does_not_depend_on_how_it_is_written(options):
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(120, 2)) @ [[1, 0.8], [0, 1]]
    y = rng.normal(size=120)
    fit, swapped = (robic.fit(x, y, beta=0, **options) for x in (X, X[:, ::-1]))
    expected = fit.wald_test(["x0", "x1"]).pvalue
    for restrictions in (["x1", "x0"], "x0 = x1, x0 + 3*x1 = 0"):
        assert fit.wald_test(restrictions).pvalue == pytest.approx(expected)
    assert swapped.wald_test(["x0", "x1"]).pvalue == pytest.approx(expected)


@pytest.mark.parametrize("p", [2, 11])
@pytest.mark.parametrize("kind", ["cluster", "hac"])
def test_degrees_of_freedom_are_the_documented_ones(kind, p):
    rng, n, lags = np.random.default_rng(p), 150, 4
    firm = rng.integers(0, 25, n)
    X = np.column_stack([np.ones(n), rng.lognormal(size=(n, p))])
    y = rng.normal(size=n) + rng.normal(size=25)[firm] + np.sin(np.arange(n) / 3)
    fit = robic.fit(X[:, 1:], y, beta=0, **{kind: firm if kind == "cluster" else lags})

    members, width, kappa = firm == np.unique(firm)[:, None], 1, 1
    if kind == "hac":
        members, width = abs(np.arange(n) - np.arange(-2, n + 2)[:, None]) <= 2, lags + 1
    else:
        kappa = len(members) / (len(members) - 1) * (n - 1) / (n - p - 1)
    e, inverse = fit.residuals, np.linalg.inv(X.T @ X)
    r = np.clip((((members @ e) ** 2).sum() / (e @ e) - width), 0, None) / (
        (members.sum(1) ** 2).sum() / n - width
    )
    dof = []
    for a in (X @ inverse).T:
        shares = r * (members @ a) ** 2 + (1 - r) * (members @ a**2)
        moments = members @ (a[:, None] * X)
        leverage = ((moments @ inverse) * moments).sum(1) / (members @ a**2)
        kept = kappa * (1 - shares @ leverage / shares.sum())
        noise = (2 * width**2 + 1) / (3 * width) * (shares @ shares) / shares.sum() ** 2
        dof.append(1 / (noise + max(kept**-0.5 - 1, 0) / 1.21))
    margins = stats.t.ppf(0.975, np.clip(dof, 1, len(members) - 1)) * fit.stderr
    assert_allclose(fit.conf_int()[:, 1] - fit.coef, margins, 1e-8)


def test_a_joint_test_in_a_time_series_has_its_level_and_has_power():
    rng, slopes, rejections = np.random.default_rng(0), np.eye(11)[1:], []
    for _ in range(100):
        X, noise = np.split(signal.lfilter([1], [1, -0.5], rng.normal(size=(200, 11)), 0), [10], 1)
        fit = robic.fit(X, 0.3 * X.sum(1) + noise[:, 0], hac=6)
        rejections.append([fit.wald_test(slopes, value).pvalue < 0.05 for value in (0.3, 0)])
    level, power = np.mean(rejections, 0)
    assert level <= 0.1 and power > 0.95


@pytest.mark.parametrize("beta", [0, "auto"])
def test_the_clusters_own_dummies_have_no_clustered_test(beta):
    X, y, firm = panel(3, clusters=30)
    frame = pd.DataFrame({"y": y, "x": X[:, 1], "z": np.sin(np.arange(len(y))), "firm": firm})
    fit = robic.fit("y ~ x + z + C(firm)", frame, cluster="firm", beta=beta)
    with pytest.raises(ValueError, match="single clusters decide"):
        fit.wald_test("C(firm)")
    assert fit.wald_test(["x", "z"]).pvalue < 0.05
    alone = robic.fit("y ~ x + I(firm == 0)", frame, cluster="firm", beta=0)
    assert any("single clusters decide 'I(firm == 0)'" in note for note in alone.notes)
