"""One model gives the same numbers, and takes the same options, by every route."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import robic

RNG, N = np.random.default_rng(3), 80
X = RNG.uniform(0, 4, N)
Y = 1 + 2 * X + RNG.normal(size=N) * np.exp(X / 4) + 15 * (np.arange(N) < 6)
SAMPLE = RNG.normal(5, 2, N) + 20 * (np.arange(N) < 6)
CLOUD = RNG.normal(size=(N, 3)) + 9 * (np.arange(N) < 6)[:, None]
NORMAL = robic.Density(stats.norm)
LINE = robic.Curve(lambda x, a, b: a + b * x)
SHARED = [
    {},
    {"divergence": "gamma"},
    {"start": "lowest"},
    {"weights": RNG.integers(0, 4, N)},
    {"weights": RNG.uniform(0.5, 2, N)},
    {"cluster": np.arange(N) % 16},
    {"hac": 3},
]


def named(options):
    return "-".join(options) or "plain"


@pytest.mark.parametrize("options", SHARED, ids=named)
@pytest.mark.parametrize("beta", [0.0, 0.3, robic.ICB()], ids=str)
def test_a_normal_sample(beta, options):
    fit = robic.fit(None, SAMPLE, beta=beta, **options)
    law = robic.fit(None, SAMPLE, model=NORMAL, beta=beta, **options)
    cloud = robic.covariance(SAMPLE, beta, **options)
    assert fit.beta == law.beta == cloud.beta
    assert_allclose([law.coef[1], cloud.covariance.item() ** 0.5], fit.scale, rtol=1e-5)
    for other in (law, cloud):
        assert_allclose(other.coef[0], fit.coef, rtol=1e-6)
        assert_allclose(other.conf_int()[0], fit.conf_int()[0], rtol=1e-5)
        assert_allclose(other.ic(), fit.ic(), rtol=1e-5)
        assert_allclose(other.cov("sandwich")[0, 0], fit.cov("sandwich"), rtol=1e-4)
        assert_allclose(other.stderr[0], fit.stderr, rtol=1e-4)
    assert_allclose(cloud.covariance_stderr, 2 * law.coef[1] * law.stderr[1], rtol=1e-4)
    assert_allclose(law.predict_interval(kind="mean"), fit.predict_interval(kind="mean"), 1e-5)


@pytest.mark.parametrize(
    "options",
    [
        *SHARED,
        {"scale": 1.5},
        {"offset": np.sin(X)},
        {"dispersion": X},
        {"weights": np.exp(-X / 2), "weight_kind": "precision"},
    ],
    ids=named,
)
@pytest.mark.parametrize("beta", [0.0, 0.3, robic.ICB()], ids=str)
def test_a_line(beta, options):
    fit = robic.fit(X, Y, beta=beta, **options)
    curve = robic.fit(X, Y, model=LINE, beta=beta, **options)
    assert curve.beta == fit.beta
    for name in ("coef", "scale_coef", "stderr", "fitted", "robustness_weights"):
        assert_allclose(getattr(curve, name), getattr(fit, name), rtol=1e-4, atol=1e-6)
    assert_array_equal(curve.outliers, fit.outliers)
    assert_allclose(curve.conf_int(), fit.conf_int(), rtol=1e-4)
    assert_allclose([curve.ic(), curve.trace()], [fit.ic(), fit.trace()], rtol=1e-4)
    assert_allclose(curve.wald_test([[1, 0]], 1), fit.wald_test([[1, 0]], 1), rtol=1e-3)
    new = {name: options[name][:3] for name in ("offset", "dispersion") if name in options}
    assert_allclose(curve.predict_interval(X[:3], **new), fit.predict_interval(X[:3], **new), 1e-4)


@pytest.mark.parametrize("options", [{"offset": np.sin(X)}, {"dispersion": X}], ids=named)
def test_a_curve_takes_its_options_in_every_call(options):
    def results(model):
        batch = robic.fit_many(X, [Y, 2 * Y], model=model, beta=0.3, **options)
        boot = robic.bootstrap(robic.fit(X, Y, model=model, beta=0.3, **options), 10)
        study = robic.simulate(
            lambda rng: (X, Y + rng.normal(size=N)), model, 0.3, measures="all", truth=[1, 2],
            replicates=3, **options,
        )  # fmt: skip
        return batch.conf_int(), boot.coef, study.coefficients()["width"]

    for curved, linear in zip(results(LINE), results(None), strict=True):
        assert_allclose(curved, linear, rtol=1e-3)


def test_covariances_by_group_and_from_a_list():
    frame = pd.DataFrame(CLOUD, columns=list("abc")).assign(plant=["x"] * 50 + ["y"] * 30)
    tables = [frame.iloc[:50, :3], frame.iloc[50:, :3]]
    singles = [robic.covariance(table) for table in tables]
    for clouds in (robic.covariance_many(frame, by="plant"), robic.covariance_many(tables)):
        assert_allclose(clouds.covariance, [one.covariance for one in singles])
        assert_allclose(clouds.conf_int(), [one.conf_int() for one in singles])
        assert clouds.table()["column"] == list("abcabc")
        assert clouds[0].outlier_labels == singles[0].outlier_labels == list(range(6))
        assert_array_equal(clouds.outliers[1], [*singles[1].outliers, *[False] * 20])
    assert robic.covariance_many(frame, by="plant").group("y").n == 30


def test_the_bootstrap_of_a_covariance_agrees_with_its_errors():
    cloud = robic.covariance(np.random.default_rng(0).normal(size=(400, 2)), 0.2)
    boot = robic.bootstrap(cloud, 1000)
    assert boot.names == ["x0", "x1", "cov(x0, x0)", "cov(x1, x0)", "cov(x1, x1)"]
    errors = [*cloud.stderr, *cloud.covariance_stderr[np.tril_indices(2)]]
    assert_allclose(boot.coef.std(0), errors, rtol=0.12)


def test_a_study_of_covariances_takes_beta_as_its_rule():
    def draw(rng):
        return rng.normal(size=(N, 2)) + 9 * (np.arange(N) < 6)[:, None], None

    rules = {"MLE": 0.0, "fixed": 0.4, "default": "auto", "IC_B": robic.ICB()}
    study = robic.simulate(
        draw, robic.MultivariateNormal(), rules, measures="all", truth=(np.zeros(2), np.eye(2)),
        replicates=5,
    )  # fmt: skip
    bias = np.reshape(study.coefficients()["bias"], (4, 5))
    for own, beta in zip(bias, rules.values(), strict=True):
        clouds = robic.covariance_many([study.data(r)[0] for r in range(5)], beta)
        assert_allclose(own[:2], clouds.location.mean(0), atol=1e-9)
        assert_allclose(own[2:], (clouds.covariance.mean(0) - np.eye(2))[np.tril_indices(2)])
