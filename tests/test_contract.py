"""What every family and divergence must satisfy. `test_builds.py` repeats it on each build."""

import mpmath
import numpy as np
import numpy_reference as oracle
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from support import FAMILIES, draw

import robic
from robic._backend import kernels
from robic.families.gaussian import Gaussian
from robic.models.linear import plan

pytestmark = pytest.mark.filterwarnings("ignore:The .* link function")
every_family = pytest.mark.parametrize("family", FAMILIES)
every_divergence = pytest.mark.parametrize("divergence", ["dpd", "gamma"])


def theta_of(fit):
    return np.r_[fit.coef, np.log(fit.scale)] if fit.family == "gaussian" else fit.coef


@every_family
@every_divergence
@pytest.mark.parametrize("beta", [0, 0.4])
def test_derivatives_and_criterion_match_the_definition(family, divergence, beta):
    X, y, _, options = draw(family, 61, contamination=0.05)
    options["divergence"] = divergence
    fit = robic.fit(X, y, beta=beta, **options)
    theta = theta_of(fit)
    for power in (beta, 1.3):
        assert_allclose(
            fit.gradients(power), oracle.gradients(theta, X, y, power, **options), atol=1e-9
        )
        assert_allclose(
            fit.hessians(power),
            oracle.hessians(theta, X, y, power, **options),
            rtol=1e-6,
            atol=1e-7,
        )
    assert_allclose(fit.gradients().sum(0), 0, atol=1e-8)
    assert_allclose(fit.H(), fit.hessians().mean(0), atol=1e-12)
    assert_allclose(fit.G(1.3), fit.gradients().T @ fit.gradients(1.3) / len(y), atol=1e-12)
    assert np.linalg.eigvalsh(fit.H()).min() > 0
    expected = oracle.criterion(theta, X, y, beta, 1.3, **options)
    assert_allclose(fit.ic(1.3), expected, rtol=1e-7)
    assert_allclose(
        robic.select(X, y, None, robic.ICB(1.3, [beta]), **options).values, expected, rtol=1e-6
    )


@every_family
@every_divergence
def test_limits_of_the_criterion(family, divergence):
    X, y, _, options = draw(family, 5000)

    def value(criterion):
        return robic.select(X, y, None, criterion, divergence=divergence, **options).values.item()

    assert value(robic.ICB(0.5, [0.5])) == value(robic.AICR(0.5))
    assert_allclose(value(robic.ICB(1e-10, [0.5])), value(robic.GIC([0.5])), rtol=1e-8)
    assert_allclose(value(robic.ICB(1e-10, [1e-10])), value(robic.TIC()), rtol=1e-8)
    assert_allclose(value(robic.TIC()), value(robic.AIC()), atol=0.7)
    assert_allclose(value(robic.ICB(0, [0], "expected")), value(robic.AIC()))
    assert_allclose(value(robic.ConsistentICB(0, [0])), value(robic.BIC()))


@every_family
@every_divergence
def test_consistent_on_clean_data_where_the_expected_trace_is_the_empirical_one(family, divergence):
    X, y, truth, options = draw(family, 40_000)
    rules = {"empirical": robic.ICB(0.8, [0.4]), "expected": robic.ICB(0.8, [0.4], "expected")}
    found = robic.select(X, y, None, rules, divergence=divergence, **options)
    fit = found["empirical"].best
    assert (abs(fit.coef - truth) < 4 * fit.stderr).all()
    assert_allclose(fit.cov(), fit.cov("model"), rtol=0.1, atol=0.05 * fit.stderr.min() ** 2)
    gap = found["expected"].values - found["empirical"].values
    assert abs(gap) < 0.05 * 2 * fit.trace(0.8)
    assert fit.outliers.mean() < 0.004


@every_family
def test_maximum_likelihood_matches_statsmodels(family):
    X, y, _, options = draw(family)
    rng = np.random.default_rng(1)
    offset, weights = rng.normal(0, 0.3, len(y)), rng.integers(1, 4, len(y))
    peer_family = {
        "gaussian": sm.families.Gaussian(),
        "poisson": sm.families.Poisson(),
        "exponential": sm.families.Gamma(sm.families.links.Log()),
    }.get(family, sm.families.Binomial())
    response = np.c_[y, options["trials"] - y] if family == "binomial" else y
    peer = sm.GLM(response, sm.add_constant(X), peer_family, offset, freq_weights=weights)
    result = peer.fit(tol=1e-13, tol_criterion="params")
    selection = robic.select(X, y, None, robic.AIC(), offset=offset, weights=weights, **options)
    assert_allclose(selection.coef, result.params, rtol=1e-8)
    if family in ("poisson", "bernoulli", "binomial"):
        assert_allclose(selection.values, result.aic)
        assert_allclose(selection.best.cov("model"), result.cov_params(), rtol=1e-6)


@every_family
@every_divergence
def test_batches_equal_single_calls(family, divergence):
    samples = [draw(family, 75, 3, seed, 0.05) for seed in range(4)]
    X, Y = (np.array([sample[part] for sample in samples]) for part in (0, 1))
    options = samples[0][3] | {"divergence": divergence}
    trials = [sample[3].get("trials") for sample in samples]
    options["trials"] = np.array(trials) if family == "binomial" else None
    for rule in (robic.ICB(), robic.Averaged()):
        picks = robic.select_many(X, Y, robic.nested(), rule, **options)
        for r in range(len(Y)):
            single = robic.select(
                X[r], Y[r], robic.nested(), rule, **options | {"trials": trials[r]}
            )
            # Gaussian batches have a solver of their own, which stops at another point.
            rtol = 1e-7 if family == "gaussian" else 1e-12
            assert_allclose(picks.values[r], single.values, rtol)
            assert_allclose(picks.coef[r, : len(single.coef)], single.coef, rtol)
            assert (picks.models[picks.model_index[r]], picks.beta[r]) == (
                single.model,
                single.beta,
            )


@every_family
@pytest.mark.filterwarnings("ignore:at this beta the fit follows")
def test_a_chosen_beta_gives_the_fit_of_a_separate_call(family):
    same = []
    for seed in range(100):
        X, y, _, options = draw(family, 80, 3, seed, 0.1)
        X[:8] += 4 * (seed % 2)
        rule = robic.ICB() if seed % 3 else "auto"
        options["dispersion"] = False
        chosen = robic.fit(X, y, beta=rule, **options)
        again = robic.fit(X, y, beta=chosen.beta, weights=1 - chosen.set_aside, **options)
        same.append(np.allclose(chosen.coef, again.coef))
    assert np.mean(same) >= 0.98


@pytest.mark.parametrize("p", [*range(13), 17, 24])
def test_every_width_and_tail_reaches_a_stationary_point(p):
    for n in (*range(12 * p + 41, 12 * p + 50), 513):
        X, y, _, _ = draw("gaussian", n, p, n, 0.1)
        selection = robic.select(X, y, None, robic.ICB(betas=[0.3]))
        theta = theta_of(selection.best)
        assert_allclose(oracle.gradients(theta, X, y, 0.3).sum(0), 0, atol=1e-7)
    assert_allclose(selection.values, oracle.criterion(theta, X, y, 0.3, 1.0), rtol=1e-6)


def exact_log_mass(power, eta, trials):
    """By brute force in 40 digits; a wide bell is sampled at a tenth of its width."""
    with mpmath.workdps(40):
        eta = mpmath.mpf(eta)
        mean = trials / (1 + mpmath.exp(-eta)) if trials else mpmath.exp(eta)
        sd = mpmath.sqrt(mean / (1 + mpmath.exp(eta)) if trials else mean)
        stride, last = max(int(sd / 10), 1), int(mean + 12 * sd + 40)
        counts = range(max(int(mean - 12 * sd - 40), 0), min(last, trials or last) + 1, stride)

        def log_probability(k):
            if not trials:
                return k * eta - mean - mpmath.loggamma(k + 1)
            ways = (
                mpmath.loggamma(trials + 1)
                - mpmath.loggamma(trials - k + 1)
                - mpmath.loggamma(k + 1)
            )
            return ways + k * eta - trials * mpmath.log1p(mpmath.exp(eta))

        terms = (mpmath.exp((1 + mpmath.mpf(power)) * log_probability(k)) for k in counts)
        return float(mpmath.log(stride * mpmath.fsum(terms)))


@pytest.mark.parametrize("power", [0.05, 1.0, 3.8])
@pytest.mark.parametrize("trials", [0, 1, 7, 300, 1025, 10**9])
def test_count_masses_are_exact_to_rounding(power, trials):
    eta = (
        np.linspace(-23.1, 20.8, 12)
        if not trials
        else np.array([-30, -9.1, -2.2, -0.3, 0, 1.7, 26])
    )
    family = kernels.FAMILIES["binomial" if trials else "poisson"]
    for one in eta:  # alone, since a row outside the table sends its neighbours past it too
        found = family.log_power_integral(power, np.array([one]), np.array([float(trials)]), 1.0)
        assert_allclose(found, exact_log_mass(power, one, trials), rtol=2e-14, atol=2e-14)


@every_divergence
@pytest.mark.parametrize("n", [61, 700])
@pytest.mark.parametrize("scale", [None, 0.7])
def test_the_gaussians_own_passes_equal_the_general_ones(divergence, n, scale, monkeypatch):
    X, y, _, _ = draw("gaussian", n, 3, contamination=0.1)
    y[0], weights = 1e200, np.arange(n) % 3 + 1
    rules = {"empirical": robic.ICB(), "expected": robic.ICB(0.4, [0.2, 1], "expected")}
    options = {"divergence": divergence, "scale": scale, "weights": weights}
    special = robic.select(X, y, robic.nested(), rules, **options)
    general = kernels.FAMILIES["gaussian"].without_specialisation()
    used = []
    monkeypatch.setattr(Gaussian, "kernel", lambda self, _: used.append(general) or general)
    monkeypatch.setattr(plan, "_kernel_plan", plan._kernel_plan.__wrapped__)
    found = robic.select(X, y, robic.nested(), rules, **options)
    assert used
    for name, selection in found.items():
        assert_allclose(selection.values, special[name].values, rtol=1e-6)
        assert_allclose(selection.coef, special[name].coef, rtol=1e-11)
