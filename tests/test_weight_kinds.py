"""Sampling and precision weights, rates and proportions."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.ensemble import AdaBoostClassifier

import robic
from robic.sklearn import DivergenceClassifier, DivergenceCovariance, DivergenceRegressor


def sample(seed=0, n=120):
    rng = np.random.default_rng(seed)
    X, w = rng.normal(size=(n, 2)), rng.lognormal(0, 0.8, n)
    return X, 1 + X @ [2, 0] + rng.normal(size=n) / np.sqrt(w), w


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.integers(-30, 30), st.sampled_from(["sampling", "precision"]))
def test_the_scale_of_weights_changes_no_interval(seed, exponent, kind):
    X, y, w = sample(seed)
    y[:8] += 30
    one, other = (robic.fit(X, y, weights=v, weight_kind=kind) for v in (w, w * 10.0**exponent))
    assert_allclose(one.conf_int(), other.conf_int(), 1e-5, 1e-6)
    assert one.n == other.n == len(y)
    assert one.outliers[:8].all()


def test_equal_sampling_weights_are_none():
    X, y, _ = sample()
    weighted, plain = robic.fit(X, y, weights=1e-3, weight_kind="sampling"), robic.fit(X, y)
    assert_allclose(weighted.conf_int(), plain.conf_int())
    assert_allclose(weighted.ic(), plain.ic())


@pytest.mark.parametrize("kind", ["sampling", "precision"])
def test_maximum_likelihood_is_weighted_least_squares(kind):
    X, y, w = sample(1)
    peer, firm = sm.WLS(y, sm.add_constant(X), w), np.arange(len(y)) // 4
    fit = robic.fit(X, y, beta=0, weights=w, weight_kind=kind)
    assert_allclose(fit.coef, peer.fit().params)
    assert_allclose(fit.stderr, peer.fit().HC2_se)
    assert_allclose(fit.cov("sandwich"), peer.fit().cov_HC0)
    clustered = robic.fit(X, y, beta=0, weights=w, weight_kind=kind, cluster=firm)
    assert_allclose(clustered.stderr, peer.fit(cov_type="cluster", cov_kwds={"groups": firm}).bse)
    if kind == "precision":
        assert_allclose(fit.cov("model"), peer.fit().cov_params())


def test_precision_weights_are_whitened_rows():
    X, y, w = sample(2)
    X[:, 0] += 50
    y[:10], w[10], root = 40, 0, np.sqrt(w)
    kept = w > 0
    rows = (sm.add_constant(X) * root[:, None])[kept], (y * root)[kept]
    whitened = robic.fit(*rows, beta=0.5, intercept=False)
    options = {"beta": 0.5, "weights": w, "weight_kind": "precision"}
    fit = robic.fit(X, y, **options)
    assert_allclose(fit.conf_int(), whitened.conf_int(), 1e-5)
    assert_allclose([fit.scale, fit.ic()], [whitened.scale, whitened.ic()], 1e-6)
    assert_allclose(fit.H(), whitened.H(), 1e-4, 1e-6)
    assert_allclose(fit.robustness_weights[kept], whitened.robustness_weights, atol=1e-5)
    assert_allclose(fit.fitted, fit.coef[0] + X @ fit.coef[1:])
    assert_allclose(fit.scales[kept], fit.scale / root[kept])
    start = [*fit.coef, np.log(fit.scale)]
    assert_allclose(robic.fit(X, y, start=start, **options).coef, fit.coef, 1e-5)
    assert_allclose(robic.fit_many(X, [y, -y], **options).conf_int()[0], fit.conf_int(), 1e-5)


@pytest.mark.parametrize("model", [None, robic.Curve(lambda x, a, b: a + b * x, [0, 1])])
def test_new_rows_have_their_own_precision(model):
    X, y, w = sample(5)
    x, y, w = X[:, 0], y, 100 * w
    fit = robic.fit(x, y, model=model, beta=0, weights=w, weight_kind="precision")
    peer = sm.WLS(y, sm.add_constant(x), w).fit()
    expected = peer.get_prediction(sm.add_constant(x), weights=w).conf_int(obs=True)
    ends = fit.predict_interval(x, weights=w)
    assert_allclose(np.diff(ends), np.diff(expected), 0.05)  # the peer's errors are not HC2
    assert_allclose(fit.tail_probability(x, ends[:, 1], weights=w), 0.05, 1e-6)
    assert_allclose(fit.scales, fit.scale / np.sqrt(w))
    with pytest.raises(ValueError, match="weights must be positive, not 0"):
        fit.predict_interval(x, weights=0)
    with pytest.raises(ValueError, match="only to a Gaussian fit with precision weights"):
        robic.fit(x, y, model=model).predict_interval(x, weights=w)


def test_a_weighted_mean_predicts_at_any_precision():
    _, y, w = sample(6)
    fit = robic.fit(None, y, weights=w, weight_kind="precision")
    ends = fit.predict_interval(weights=[1, np.nan, 4])
    assert_allclose(ends[0], fit.predict_interval()[0])
    assert np.isnan(ends[1]).all()
    assert np.diff(ends[2]) == pytest.approx(np.diff(ends[0]) / 2, rel=0.03)


def test_precision_weights_choose_a_polynomial_in_years():
    X, y, w = sample(3)
    years, y = 2000 + X[:, 0], y + X[:, 0] ** 2
    options = {"weights": w, "weight_kind": "precision"}
    choice = robic.select(years, y, robic.polynomials(range(5)), robic.BIC(), **options)
    assert choice.model == 2
    expected = np.polynomial.Polynomial.fit(years, y, 2, w=np.sqrt(w))
    assert_allclose(choice.best.predict(years), expected(years), 1e-7)
    many = robic.select_many(years, [y, y], robic.polynomials(range(5)), robic.BIC(), **options)
    assert_allclose(many.stderr[1, :3], choice.best.stderr, 1e-6)


@pytest.mark.parametrize("kind", ["frequency", "precision"])
def test_rates_and_proportions_are_their_counts(kind):
    X, _, w = sample(4)
    rng, trials = np.random.default_rng(4), np.ceil(5 * w)
    counts, successes = rng.poisson(5 * w), rng.binomial(trials.astype(int), 0.3)
    expected = robic.fit(X, counts, family="poisson", offset=np.log(w))
    fit = robic.fit(X, counts / w, family="poisson", weights=w, weight_kind=kind)
    assert_allclose(fit.conf_int(), expected.conf_int())
    assert_allclose(fit.predict(X), fit.fitted)
    assert_allclose(fit.residuals, counts / w - fit.fitted)
    estimator = DivergenceRegressor(family="poisson").fit(X, counts / w, w)
    assert_allclose(estimator.predict(X), fit.fitted)
    expected = robic.fit(X, successes, family="binomial", trials=trials)
    for options in ({"trials": trials}, {"weights": trials, "weight_kind": kind}):
        fit = robic.fit(X, np.float32(successes / trials), family="binomial", **options)
        assert_allclose(fit.conf_int(), expected.conf_int())
        assert_allclose(fit.fitted, expected.predict(X))


def test_estimators_take_weights_that_sum_to_one():
    X, y, w = sample(5)
    boosted = AdaBoostClassifier(DivergenceClassifier(), n_estimators=8, random_state=0)
    assert boosted.fit(X, y > 1).score(X, y > 1) > 0.8
    one, other = (DivergenceRegressor().fit(X, y, v) for v in (w, w / w.sum()))
    assert_allclose(one.coef_, other.coef_, 1e-6)
    one, other = (DivergenceCovariance().fit(X, sample_weight=v) for v in (w, w / w.sum()))
    assert_allclose(one.covariance_, other.covariance_, 1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight_kind": "analytic", "weights": 1}, "weight_kind must be one of"),
        ({"weight_kind": "sampling"}, "needs weights"),
        ({"weight_kind": "precision", "weights": 2, "family": "gamma"}, "not to 'gamma'"),
        ({"weight_kind": "precision", "weights": 2, "dispersion": range(10)}, "not both"),
        ({"weight_kind": "precision", "weights": 2, "family": "poisson"}, "times its weight"),
        ({"weights": 2, "family": "poisson"}, "a rate or a proportion"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        robic.fit(np.arange(10), 2 + np.sin(np.arange(10)), **options)


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_new_rows_are_in_the_units_of_the_response(family):
    rng = np.random.default_rng(0)
    x, size = rng.normal(size=80), rng.integers(5, 50, 80)
    counts = rng.binomial(size, 1 / (1 + np.exp(1 - x / 2)))
    if family == "poisson":
        as_counts, given, new = {"offset": np.log(size)}, {"weights": size}, {"exposure": size}
    else:
        as_counts = given = new = {"trials": size}
    whole = robic.fit(x, counts, family=family, **as_counts)
    fit = robic.fit(x, counts / size, family=family, **given)
    for kind in ("observation", "mean"):
        expected = whole.predict_interval(x, kind=kind, **as_counts) / size[:, None]
        assert_allclose(fit.predict_interval(x, kind=kind, **new), expected, 1e-6)
    expected = whole.tail_probability(x, counts, **as_counts)
    assert_allclose(fit.tail_probability(x, counts / size, **new), expected, 1e-6)
    trials = new.get("trials")
    assert_allclose(fit.predict(x, trials=trials), fit.fitted)
    many = robic.fit_many(x, [counts / size], family=family, **given)
    assert_allclose(many.predict(x, trials=trials)[0], fit.fitted, 1e-6)
    with pytest.raises(ValueError, match=f"pass each row's {next(iter(new))}="):
        fit.tail_probability(x, counts / size)
    with pytest.raises(ValueError, match="exposure applies only to a fit of rates"):
        whole.predict_interval(x, exposure=2, **as_counts)


def test_weights_are_frequencies_only_if_they_are_whole():
    X, y, w = sample()
    for weights, kind in [(1e3 * w, "sampling"), (np.ceil(w), "frequency")]:
        for call in (lambda **o: robic.fit(X, y, **o), lambda **o: robic.covariance(X, **o)):
            default, named = call(weights=weights), call(weights=weights, weight_kind=kind)
            assert default.n == named.n == (len(y) if kind == "sampling" else weights.sum())
            assert_allclose(default.conf_int(), named.conf_int())


def test_inverse_variances_give_intervals_that_cover():
    rng = np.random.default_rng(0)
    x, sigma = np.linspace(0, 1, 40), rng.uniform(0.01, 0.04, 40)
    Y = x + sigma * rng.normal(size=(1000, 40))
    low, high = robic.fit_many(x[:, None], Y, weights=sigma**-2).conf_int()[:, 1].T
    assert 0.92 < np.mean((low < 1) & (high > 1)) < 0.985
