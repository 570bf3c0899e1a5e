"""The families with a dispersion, and the variance model, against answers made without robic."""

import json

import dispersion_reference as oracle
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from support import DATA, NARROW, WIDE_FAMILIES, draw, read

import robic
from robic.families import FAMILIES, Law

MODELS = [*WIDE_FAMILIES, "variance"]
VALUES = json.loads((DATA / "dispersion_values.json").read_text())
divergences = pytest.mark.parametrize("divergence", ["dpd", "gamma"])


def theta_of(fit):
    return np.r_[fit.coef, fit.scale_coef if fit.family == "gaussian" else np.log(fit.dispersion)]


def law_of(family, eta, alpha, trials=1):
    if family == "negbin":
        return stats.nbinom(1 / alpha, 1 / (1 + alpha * np.exp(eta)))
    if family == "gamma":
        return stats.gamma(1 / alpha, scale=alpha * np.exp(eta))
    return stats.betabinom(trials, special.expit(eta) / alpha, special.expit(-eta) / alpha)


@pytest.mark.parametrize("known", VALUES, ids=lambda v: f"{v['model']}-{v['divergence']}")
def test_reference_values(known):
    names, table = read(f"{known['data']}.csv")
    X = table[:, [name not in ("y", "trials") for name in names]]
    options = {"dispersion": X} if known["model"] == "variance" else {"family": known["model"]}
    if "trials" in names:
        options["trials"] = table[:, names.index("trials")]
    y = table[:, names.index("y")]
    fit = robic.fit(X, y, beta=known["beta"], divergence=known["divergence"], **options)
    found = {"ic": fit.ic(), "trace": fit.trace()}
    for name in known.keys() - {"model", "data", "divergence", "beta"}:
        assert_allclose(found.get(name) or getattr(fit, name), known[name], rtol=1e-6, err_msg=name)


@divergences
@pytest.mark.parametrize("model", MODELS)
def test_derivatives_and_criterion(model, divergence):
    X, y, _, options = draw(model, 40, 1, seed=1)
    offset, beta, B = np.linspace(-0.6, 0, 40), 0.3, 0.8
    fit = robic.fit(X, y, beta=beta, divergence=divergence, offset=offset, **options)
    given = {"family": model, "divergence": divergence, "offset": offset}
    given["trials"], at = options.get("trials", 1), (theta_of(fit), X, y)
    own, judging = (oracle.gradients(*at, power, **given) for power in (beta, B))
    hessians = oracle.hessians(*at, beta, **given)
    assert_allclose(own.sum(0), 0, atol=1e-6)
    G, H = own.T @ judging / 40, hessians.mean(0)
    trace = np.trace(np.linalg.solve(H, G))
    ic = 2 * oracle.rho(*at, B, **given).sum() + 2 * trace
    for found, expected in [
        (fit.gradients(), own), (fit.gradients(B), judging), (fit.hessians(), hessians),
        (fit.gradients(0), oracle.gradients(*at, 0, **given)), (fit.G(B), G), (fit.H(), H),
        (fit.hessians(B), oracle.hessians(*at, B, **given)), (fit.trace(B), trace), (fit.ic(B), ic),
    ]:  # fmt: skip
        assert_allclose(found, expected, rtol=1e-6, atol=1e-7)
    bread = np.linalg.inv(hessians.sum(0))
    assert_allclose(fit.cov("sandwich"), (bread @ own.T @ own @ bread)[:2, :2], rtol=1e-5)
    rule = robic.ICB(B, (beta,))
    chosen = robic.select(X, y, None, rule, divergence=divergence, offset=offset, **options)
    assert_allclose(chosen.values, ic, rtol=1e-6)


@pytest.mark.parametrize("model", MODELS)
def test_beta_zero_is_maximum_likelihood(model):
    X, y, coef, options = draw(model, 80, 1, seed=2)

    def deviance(theta):
        eta = theta[0] + theta[1] * X[:, 0]
        if model == "variance":
            return -2 * stats.norm.logpdf(y, eta, np.exp(theta[2] + theta[3] * X[:, 0])).sum()
        law = law_of(model, eta, np.exp(theta[2]), options.get("trials"))
        return -2 * (law.logpdf(y) + np.log(y) if model == "gamma" else law.logpmf(y)).sum()

    start = np.r_[coef, -1, [0.0] * (model == "variance")]
    best = optimize.minimize(deviance, start, jac="3-point")
    assert_allclose(theta_of(robic.fit(X, y, beta=0, **options)), best.x, atol=1e-5)
    for rule, charge in ((robic.AIC(), 2), (robic.BIC(), np.log(80))):
        value = robic.select(X, y, None, rule, **options).values.item()
        assert value == pytest.approx(best.fun + charge * len(start), rel=1e-8)


@pytest.mark.parametrize("beta", [0, 0.4])
@pytest.mark.parametrize("family", ["negbin", "betabinomial"])
def test_underdispersed_counts_have_alpha_zero(family, beta):
    x = np.linspace(-1, 1, 50)
    y = np.round(9 + 3 * x + np.sin(40 * x))
    options = {"beta": beta, "trials": 20 if family == "betabinomial" else None}
    wide = robic.fit(x, y, family=family, **options)
    narrow = robic.fit(x, y, family=NARROW[family], **options)
    assert (wide.family, wide.dispersion, wide.status) == (family, 0, "converged")
    for name in ("coef", "stderr", "robustness_weights"):
        assert_allclose(getattr(wide, name), getattr(narrow, name), rtol=1e-6)
    for name in ("H", "G", "ic", "gradients", "hessians"):
        assert_allclose(getattr(wide, name)(), getattr(narrow, name)(), rtol=1e-5, atol=1e-7)
    ends = [fit.predict_interval(x, trials=options["trials"]) for fit in (wide, narrow)]
    assert_array_equal(*ends)


@pytest.mark.parametrize("model", MODELS)
def test_a_given_start_reaches_the_same_minimum(model):
    X, y, _, options = draw(model, contamination=0.05)
    theta = theta_of(robic.fit(X, y, beta=0.4, **options))
    again = robic.fit(X, y, beta=0.4, start=theta + 0.1, **options)
    assert_allclose(theta_of(again), theta, atol=1e-6)
    with pytest.raises(ValueError, match="start must hold 3 coefficients and then"):
        robic.fit(X, y, beta=0.4, start=theta[:3], **options)


@divergences
@pytest.mark.parametrize("model", ["negbin", "gamma", "variance"])
def test_outliers_do_not_move_the_fit(model, divergence):
    X, y, coef, options = draw(model, 400, contamination=0.15)
    fit = robic.fit(X, y, divergence=divergence, **options)
    assert_allclose(fit.coef, coef, atol=0.12)
    assert fit.outliers[:60].mean() > 0.95 and fit.outliers[60:].mean() < 0.02


# M


@pytest.mark.parametrize("alpha", [1e-4, 0.03, 0.7, 4])
@pytest.mark.parametrize(
    ("family", "eta", "trials"),
    [("negbin", -1, None), ("negbin", 2, None), ("negbin", 5.5, None), ("betabinomial", 0, 3),
     ("betabinomial", -2, 60), ("betabinomial", 1, 3000)],
)  # fmt: skip
def test_the_integral_against_a_direct_sum(family, eta, trials, alpha):
    rng, offset = np.random.default_rng(0), np.linspace(-1, 1, 12)
    y = law_of(family, eta + offset, alpha, trials).ppf(rng.permutation(12) / 12 + 1 / 24)
    fit = robic.fit(None, y, family=family, trials=trials, offset=offset, beta=0.1)
    log_alpha = np.log(fit.dispersion or 1e-30)
    for B in (0.05, 1.5):
        at = (np.r_[fit.coef, log_alpha], np.empty((12, 0)), y, B, family)
        rho = oracle.rho(*at, trials=trials or 1, offset=offset)
        assert fit.ic(B) / 2 - fit.trace(B) == pytest.approx(rho.sum(), rel=1e-7)


@pytest.mark.parametrize("alpha", [1e-6, 0.02, 1, 10])
def test_the_gamma_integral_against_high_precision(alpha):
    y, B = stats.gamma(1 / alpha).ppf(np.linspace(0.02, 0.98, 20)), 0.7
    fit = robic.fit(None, y, family="gamma", beta=0.2)
    with mpmath.workdps(40):
        k, power = 1 / mpmath.mpf(fit.dispersion), mpmath.mpf(B)
        wider = 1 + power
        M = mpmath.gamma(wider * k) / (mpmath.gamma(k) * wider**k) ** wider
        logs = [mpmath.log(value) - fit.coef[0] for value in y]
        levels = [k * (r - mpmath.exp(r) + mpmath.log(k)) - mpmath.loggamma(k) for r in logs]
        rho = sum(-mpmath.expm1(power * level) / power + (M - 1) / wider for level in levels)
    assert fit.ic(B) / 2 - fit.trace(B) == pytest.approx(float(rho), rel=1e-8)


# The laws


@pytest.mark.parametrize("trials", [1, 2, 7, 60, 2000])
def test_betabinomial_tails_and_mode(trials):
    family, counts = FAMILIES["betabinomial"], np.arange(trials + 1.0)
    at = np.unique(np.r_[0:3, -3:0, np.linspace(0, trials, 25)].astype(int) % (trials + 1))
    for alpha in (1e-7, 1e-3, 0.1, 0.6, 3, 50):
        for eta in (-9, -3, -0.5, 0, 2):
            law = Law(np.full(len(at), float(eta)), trials, alpha)
            mass = np.exp(oracle.log_density("betabinomial", counts, eta, np.log(alpha), trials))
            for found, expected in (
                (family.at_most(counts[at], law), np.cumsum(mass)[at]),
                (family.at_least(counts[at], law), np.cumsum(mass[::-1])[::-1][at]),
            ):
                assert_allclose(found, expected, rtol=1e-4, atol=1e-7, err_msg=f"{alpha} {eta}")
            assert mass[int(family.mode(law)[0])] == pytest.approx(mass.max())


@pytest.mark.parametrize("alpha", [1e-3, 0.3, 5])
def test_a_betabinomial_of_huge_trials_is_a_beta(alpha):
    eta, trials = np.full(5, -0.4), 1e12
    beta = stats.beta(special.expit(-0.4) / alpha, special.expit(0.4) / alpha)
    y = np.round(trials * beta.ppf([0.3, 0.4, 0.5, 0.6, 0.7]))
    found = FAMILIES["betabinomial"].at_most(y, Law(eta, trials, alpha))
    assert_allclose(found, beta.cdf(y / trials), rtol=1e-4)


@pytest.mark.parametrize("alpha", [1e-4, 0.3, 1, 8])
@pytest.mark.parametrize("name", WIDE_FAMILIES)
def test_laws_against_scipy(name, alpha):
    family, eta = FAMILIES[name], np.array([-3, 0.2, 3, 9])
    trials = 30 if family.has_trials else 1
    law, known = Law(eta, trials, alpha), law_of(name, eta, alpha, trials)
    assert_allclose(family.mean(eta, trials), known.mean())
    assert_allclose(family.variance(law), known.var())
    for level in (0.001, 0.3, 0.975, 0.99999):
        y = known.ppf(level)
        found = family.mixture_quantile(level, law._replace(eta=eta[None]), np.ones(1))
        assert_allclose(found, y, rtol=1e-6)
        assert not np.signbit(found).any()
        assert_allclose(family.at_most(y, law), known.cdf(y), rtol=1e-4)
        assert_allclose(family.at_least(y, law), known.sf(y - (name != "gamma")), rtol=1e-4)
    if name == "negbin":
        mode = family.mode(law)
        assert (known.pmf(mode) >= known.pmf([mode - 1, mode + 1]) * (1 - 1e-9)).all()
    sample = family.draw(np.random.default_rng(0), Law(np.full(20_000, 0.2), trials, alpha))
    one = law_of(name, 0.2, alpha, trials)
    for y in one.ppf([0.2, 0.5, 0.9]):
        assert (sample <= y).mean() == pytest.approx(one.cdf(y), abs=0.012)


@pytest.mark.parametrize("alpha", [1e-18, 1e-13, 0])
@pytest.mark.parametrize("name", ["negbin", "betabinomial"])
def test_tails_tend_to_those_of_the_narrow_family(name, alpha):
    y, law = np.arange(12.0), Law(np.full(12, 0.5), 11, alpha)
    for tail in ("at_most", "at_least"):
        found, expected = (getattr(FAMILIES[each], tail)(y, law) for each in (name, NARROW[name]))
        assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize("name", WIDE_FAMILIES)
def test_tails_at_fill_values(name):
    law, y = Law(np.array([-1e200, -800, 800, 1e200]), 10, 0.3), np.full(4, 4.0)
    assert_allclose(FAMILIES[name].at_most(y, law), [1, 1, 0, 0], atol=1e-12)
    assert_allclose(FAMILIES[name].at_least(y, law), [0, 0, 1, 1], atol=1e-12)


@pytest.mark.parametrize("alpha", [0.05, 1, 20])
@pytest.mark.parametrize("name", ["poisson", "binomial", "negbin", "betabinomial"])
def test_summed_tails_keep_their_digits(name, alpha):
    family, trials = FAMILIES[name], 60
    y, eta = (grid.ravel() for grid in np.meshgrid(np.arange(61.0), [-12, -2, 0.1, 3, 7]))
    known = {
        "poisson": lambda: stats.poisson(np.exp(eta)),
        "binomial": lambda: stats.binom(trials, special.expit(eta)),
    }.get(name, lambda: law_of(name, eta, alpha, trials))()
    if family.has_trials:
        counts = np.arange(trials + 1)[:, None]
        mass = known.pmf(counts)
        expected = np.minimum((mass * (counts <= y)).sum(0), (mass * (counts >= y)).sum(0))
    else:
        expected = np.minimum(known.cdf(y), known.sf(y - 1))
    found = family.smaller_tail(y, Law(eta[None], trials, alpha), np.ones(1))
    assert_allclose(found, expected, rtol=1e-7, atol=1e-290)


@pytest.mark.parametrize("beta", [0, 0.3])
@pytest.mark.parametrize("family", ["negbin", "betabinomial"])
def test_a_dispersion_near_0_is_always_found(family, beta):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 100, 3))
    odds = np.exp(0.6 * X.sum(2))
    if family == "negbin":
        fits = robic.fit_many(X, rng.poisson(rng.gamma(30, odds / 10)), family=family, beta=beta)
    else:
        Y = rng.binomial(20, odds / (1 + odds))
        fits = robic.fit_many(X, Y, family=family, trials=20, beta=beta)
    assert (fits.status == "converged").all()
