"""Fits of densities, against the built-in families, published values and the definition."""

import itertools
import math
import pickle

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, optimize, special, stats

import robic
from robic import Density

POSITIVE = {"loc": 0}
WEIBULL = Density(stats.weibull_min, fixed=POSITIVE)
GAMMA = Density(stats.gamma, fixed=POSITIVE)
LOGNORMAL = Density(stats.lognorm, fixed=POSITIVE)
NEWCOMB = robic.datasets.newcomb()["time"]
DIVERGENCES = pytest.mark.parametrize("divergence", ["dpd", "gamma"])


def normal(y, mean, sigma):
    return -0.5 * ((y - mean) / sigma) ** 2 - np.log(sigma) - 0.5 * np.log(2 * np.pi)


def poisson(y, mean):
    return y * np.log(mean) - mean - special.gammaln(y + 1)


OWN_NORMAL = Density(normal, start=[0, 1])
OWN_POISSON = Density(poisson, start=[1], support=(0, np.inf), discrete=True)


def draw(law, n=150, outliers=0, at=0.0, seed=0):
    y = law.rvs(n, random_state=seed).astype(float)
    y[:outliers] = at + np.arange(outliers) % 3
    return y


def fit(y, model, **options):
    return robic.fit(None, y, model=model, **options)


def rho(law, y, power, divergence):
    """From the definition, for a frozen law."""
    if hasattr(law, "logpmf"):
        level, mass = law.logpmf(y), (law.pmf(np.arange(2000)) ** (1 + power)).sum()
    else:
        edges = [law.support()[0], law.median(), law.support()[1]]
        level = law.logpdf(y)
        mass = sum(
            integrate.tanhsinh(lambda u: law.pdf(u) ** (1 + power), a, b, rtol=1e-13).integral
            for a, b in itertools.pairwise(edges)
        )
    if divergence == "dpd":
        return -np.expm1(power * level) / power + (mass - 1) / (1 + power)
    return -(np.exp(power * level) * mass ** (-power / (1 + power)) - 1) / power


def differences(function, theta, step=1e-3):
    """Of the fourth order, on a new last axis."""
    moves = np.diag(step * theta)
    columns = [
        8 * (function(theta + h) - function(theta - h))
        - (function(theta + 2 * h) - function(theta - 2 * h))
        for h in moves
    ]
    return np.stack(columns, -1) / (12 * step * theta)


@DIVERGENCES
@pytest.mark.parametrize("beta", [0, 0.25, 1])
@pytest.mark.parametrize("model", [Density(stats.norm), OWN_NORMAL], ids=repr)
def test_a_normal_law_equals_the_gaussian_family(model, beta, divergence):
    found = fit(NEWCOMB, model, beta=beta, divergence=divergence)
    built_in = robic.fit(None, NEWCOMB, beta=beta, divergence=divergence)
    assert_allclose(found.coef, [*built_in.coef, built_in.scale], 1e-7)
    for B in (0, 1):
        assert_allclose([found.ic(B), found.trace(B)], [built_in.ic(B), built_in.trace(B)], 1e-7)
    assert_allclose(found.cov("sandwich")[0, 0], built_in.cov("sandwich"), 1e-7)
    assert_allclose(found.stderr[0], built_in.stderr, 1e-2)
    assert_allclose(found.robustness_weights, built_in.robustness_weights, atol=1e-6)
    assert_allclose(found.scale, built_in.scale, 1e-5)
    assert_array_equal(found.outliers, built_in.outliers)


@DIVERGENCES
@pytest.mark.parametrize("mean", [0.5, 8, 3000])
@pytest.mark.parametrize("model", [Density(stats.poisson), OWN_POISSON], ids=repr)
def test_a_poisson_law_equals_the_poisson_family(model, mean, divergence):
    y, options = draw(stats.poisson(mean), 80, 6, 2 * mean + 20), {"divergence": divergence}
    found = fit(y, model, beta=0.5, **options)
    built_in = robic.fit(None, y, family="poisson", dispersion=False, beta=0.5, **options)
    assert_allclose(found.coef, np.exp(built_in.coef), 1e-7)
    assert_allclose([found.ic(), found.trace()], [built_in.ic(), built_in.trace()], 1e-6)
    assert_array_equal(found.outliers, built_in.outliers)


@pytest.mark.parametrize(
    "criterion",
    [robic.ICB(betas=[0.2, 0.8]), robic.ICB(betas=[0.2, 0.8], penalty="expected"),
     robic.GIC([0.2]), robic.AIC(), robic.BIC()],
    ids=repr,
)  # fmt: skip
def test_the_criteria_equal_the_gaussian_familys(criterion):
    found = robic.select(None, NEWCOMB, [Density(stats.norm)], criterion)
    built_in = robic.select(np.arange(66.0), NEWCOMB, robic.polynomials([0]), criterion)
    assert_allclose(found.values, built_in.values, 1e-6)


def test_the_poisson_means_of_basu_and_others():
    y = np.repeat([0, 1, 2, 91], [23, 7, 3, 1])
    means = [fit(y, Density(stats.poisson), beta=beta).coef[0] for beta in (0, 0.1, 0.5, 1)]
    assert_allclose(means, [3.0588, 0.3917, 0.3747, 0.3648], atol=6e-5)


@pytest.mark.parametrize(
    ("family", "fixed", "truth", "divergence"),
    [
        (stats.weibull_min, POSITIVE, {"c": 0.9, "scale": 3}, "dpd"),
        (stats.gamma, POSITIVE, {"a": 4, "scale": 0.5}, "gamma"),
        (stats.beta, {"loc": 0, "scale": 4}, {"a": 2, "b": 1.2}, "dpd"),
        (stats.t, {"loc": 1}, {"df": 1.5, "scale": 2}, "dpd"),
        (stats.genextreme, {"scale": 1}, {"c": -0.2, "loc": 2}, "gamma"),
        (stats.nbinom, {}, {"n": 3, "p": 0.2}, "dpd"),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
@pytest.mark.skipif(not hasattr(integrate, "tanhsinh"), reason="the oracle needs SciPy 1.15")
def test_the_fit_and_its_criterion_follow_the_definition(family, fixed, truth, divergence):
    y = draw(family(**fixed, **truth), 120, 6, 150)
    model = Density(family, fixed=fixed)
    with np.errstate(all="ignore"), pytest.MonkeyPatch.context() as patch:
        patch.setattr("warnings.warn", lambda *_, **__: None)  # the outliers are outside a beta law
        found = fit(y, model, beta=0.3, divergence=divergence)

        def losses(theta, power=0.3):
            return rho(
                family(**fixed, **dict(zip(truth, theta, strict=True))), y, power, divergence
            )

        own = differences(losses, found.coef)
        judging = differences(lambda theta: losses(theta, 0.6), found.coef)
        loss = losses(found.coef, 0.6).sum()
    assert np.abs(np.linalg.solve(found.H(), own.mean(0)) / found.coef).max() < 1e-7
    assert_allclose(found.gradients(), own, 1e-6, 1e-8)
    assert_allclose(found.hessians().mean(0), found.H(), 1e-6)
    assert_allclose(found.G(0.6), own.T @ judging / 120, 1e-6)
    trace = np.trace(np.linalg.solve(found.H(), own.T @ judging / 120))
    assert_allclose([found.trace(0.6), found.ic(0.6)], [trace, 2 * loss + 2 * trace], 1e-6)


def test_the_hessians_are_those_of_the_closed_form():
    y = draw(stats.weibull_min(1.3, scale=2), 50, 3, 30)
    found = fit(y, WEIBULL, beta=0.5)

    def losses(theta):
        c, scale = theta
        order = 1 + 0.5 * (1 - 1 / c)
        mass = (c / scale) ** 0.5 * special.gamma(order) / 1.5**order
        return -2 * stats.weibull_min.pdf(y, c, scale=scale) ** 0.5 + mass / 1.5

    expected = differences(lambda theta: differences(losses, theta), found.coef)
    assert_allclose(found.hessians(), expected, 1e-6, 1e-7)


@pytest.mark.parametrize("outlier", [3.0, 9999, 1e12])
def test_beta_zero_is_maximum_likelihood(outlier):
    y = np.append(draw(stats.gamma(3)), outlier)
    for model in (Density(stats.norm), OWN_NORMAL):
        assert_allclose(fit(y, model, beta=0).coef, [y.mean(), y.std()], 1e-7)
    assert_allclose(fit(y, GAMMA, beta=0).coef, np.take(stats.gamma.fit(y, floc=0), [0, 2]), 1e-6)


def test_two_distinct_values_determine_a_normal_law():
    assert_allclose(fit([0, 1] * 10, Density(stats.norm), beta=0).coef, [0.5, 0.5], 1e-7)


@pytest.mark.parametrize("model", [Density(stats.laplace), "own"], ids=str)
def test_a_kink_does_not_stop_the_descent(model):
    if model == "own":
        model = Density(lambda y, m, b: -np.abs(y - m) / b - np.log(2 * b), start=[0, 1])
    y = draw(stats.laplace(3, 2), 101)
    found, median = fit(y, model, beta=0), np.median(y)
    assert_allclose(found.coef, [median, np.abs(y - median).mean()], 1e-5)
    assert_allclose(found.stderr, 2 / math.sqrt(101), 0.3)


@pytest.mark.parametrize(
    ("law", "model", "at"),
    [
        (stats.weibull_min(1.5, scale=3), WEIBULL, 40),
        (stats.weibull_min(4, scale=3), WEIBULL, 1e-4),
        (stats.gamma(3), GAMMA, 40),
        (stats.weibull_min(2.5, 10, 3), Density(stats.weibull_min), 30),
        (stats.gumbel_r(5, 2), Density(stats.gumbel_r), -30),
        (stats.nbinom(5, 0.4), Density(stats.nbinom), 90),
        (stats.binom(30, 0.2), Density(stats.binom, fixed={"n": 30}), 26),
        (stats.norm(1e6, 1e3), OWN_NORMAL, 1.01e6),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_the_defaults_set_aside_a_quarter_of_the_rows(law, model, at):
    y = draw(law, 200)
    y[:50] = at
    found, clean = fit(y, model), fit(y[50:], model, beta=0)
    assert (clean.log_density(y[50:]) - found.log_density(y[50:])).mean() < 0.04
    assert found.outliers[:50].all()
    assert found.outliers[50:].sum() <= 3
    assert clean.beta < fit(y[50:], model).beta <= 0.25


def test_a_users_mixture_keeps_the_order_of_its_start():
    def mixture(y, share, low, high, sigma):
        parts = np.log(share) + normal(y, low, sigma), np.log1p(-share) + normal(y, high, sigma)
        return np.logaddexp(*parts)

    y = np.concatenate([draw(stats.norm(54, 6), 90), draw(stats.norm(80, 6), 180, 10, 300, 1)])
    found = fit(y, Density(mixture, start=[0.5, 50, 85, 8]))
    assert (np.abs(found.coef - [90 / 260, 54, 80, 6]) < 3 * found.stderr).all()


def test_selection_finds_the_law_that_outliers_hide_from_aic():
    y, models = draw(stats.weibull_min(3), 400, 20, 9), [WEIBULL, GAMMA, LOGNORMAL]
    selection = robic.select(None, y, models)
    assert selection.model == "weibull_min"
    assert robic.select(None, y, models, robic.ConsistentICB()).model == "weibull_min"
    assert robic.select(None, y, models, robic.AIC()).model == "lognorm"
    assert_allclose(selection.best.coef, fit(y, WEIBULL, beta=selection.beta).coef, 1e-7)


def test_a_pole_limits_beta_and_b():
    y = draw(stats.gamma(0.3), 400)
    automatic = fit(y, GAMMA)
    assert automatic.beta < 0.15
    assert (np.abs(automatic.coef - [0.3, 1]) < 3 * automatic.stderr).all()
    assert automatic.ic(1) == np.inf
    assert fit(y, GAMMA, beta=0.5).coef[0] > 0.5 / 1.5  # below it there is no finite M
    with pytest.warns(robic.FitWarning, match="skipped 'gamma'.*smaller B"):
        robic.select(None, y, [GAMMA, LOGNORMAL], robic.ICB())
    assert robic.select(None, y, [GAMMA, LOGNORMAL], robic.ICB(B=0.1)).model == "gamma"


@pytest.mark.parametrize("outliers", [0, 12, 80])
@pytest.mark.parametrize("law", [stats.gamma(0.3), stats.weibull_min(0.4)])
def test_the_default_choice_finds_a_law_with_a_pole(law, outliers):
    y, models = draw(law, 400), [LOGNORMAL, GAMMA, WEIBULL]
    y[:outliers] = law.isf(0.00135) * np.linspace(2.5, 3.5, outliers)
    selection = robic.select(None, y, models)
    best = selection.best
    kept = best.robustness_weights > 0
    assert selection.model == law.dist.name
    assert_allclose(best.coef, [*law.args, 1], rtol=0.25)
    assert_allclose(selection.values, robic.select(None, y[kept], models).values, 1e-6)
    assert 398 - outliers <= best.n == kept.sum()
    assert best.outliers[:outliers].all()
    assert not kept[:outliers].any()
    assert_allclose(best.ic(selection.criterion.B), np.nanmin(selection.values))
    assert any("set aside" in note for note in best.notes) == (outliers > 0)
    assert_array_equal(pickle.loads(pickle.dumps(best)).stderr, best.stderr)


def test_groups_on_both_sides_are_set_aside_in_every_call():
    y, models = draw(stats.lognorm(2), 200), [LOGNORMAL, WEIBULL]
    y[:30] = np.repeat([1e5, 1e15, 1e-9], 10) * np.linspace(1, 2, 30)
    found = robic.select(None, y, models)
    assert_allclose(found.coef, robic.select(None, y[30:], models).coef, 1e-6)
    assert_allclose(robic.select_many(None, y[None], models).coef[0, :2], found.coef)
    weights = 1 + np.arange(200) % 2
    weighted = robic.select(None, y, models, weights=weights)
    assert_allclose(weighted.values, robic.select(None, y.repeat(weights), models).values, 1e-6)
    assert_allclose(robic.bootstrap(found, replicates=10, rng=0).coef[:, 0], 2, 0.3)


def test_clean_samples_with_a_pole_keep_their_rows():
    samples = stats.weibull_min(0.5).rvs((12, 60), random_state=0)
    assert (60 - robic.select_many(None, samples, [LOGNORMAL, GAMMA, WEIBULL]).n).sum() <= 2


def test_zeros_beside_a_pole_keep_their_warning():
    y = np.append(draw(stats.gamma(0.3), 200), [-1.0] + [0.0] * 40)
    with pytest.warns(robic.FitWarning, match="outside the support"):
        assert robic.select(None, y, [GAMMA, WEIBULL]).best.outliers.sum() >= 41


def test_the_default_b_shrinks_only_for_a_pole():
    y = draw(stats.gamma(0.3), 400)
    selection = robic.select(None, y, [Density(stats.norm), LOGNORMAL, GAMMA])
    assert (selection.model, selection.criterion.B) == ("gamma", 0.1)
    assert robic.select(None, NEWCOMB, [Density(stats.norm)]).criterion == robic.ICB()


@pytest.mark.parametrize("shape", [-0.5, 0.0, 0.14, 0.6])
def test_tukeys_lambda_law(shape):
    law = stats.tukeylambda(shape)
    y = draw(law, 200)
    found = fit(y, Density(stats.tukeylambda))
    assert (np.abs(found.coef - [shape, 0, 1]) < 3 * found.stderr).all()
    assert_allclose(found.log_density(y), stats.tukeylambda.logpdf(y, *found.coef), atol=1e-8)


@pytest.mark.parametrize(
    ("family", "shapes"),
    [(stats.t, [0.3, 4, 1e9]), (stats.lognorm, [0.01, 3]), (stats.genpareto, [-0.7, 0, 1e-9, 2]),
     (stats.genextreme, [-0.7, 0, 1e-9, 0.4])],
)  # fmt: skip
def test_the_formulas_equal_scipys(family, shapes):
    y, law = np.linspace(-6, 30, 37), Density(family).law
    for shape in shapes:
        found = law.log_density(y, np.array([shape, 0.3, 2]))
        assert_allclose(found, family.logpdf(y, shape, 0.3, 2), 1e-9)


def test_a_fixed_shape_leaves_a_location_and_a_scale():
    y = draw(stats.cauchy())
    assert_allclose(
        fit(y, Density(stats.t, fixed={"df": 1})).coef, fit(y, Density(stats.cauchy)).coef, 1e-7
    )


def test_the_tail_between_two_counts_is_that_of_the_next():
    counts = fit(draw(stats.poisson(6)), Density(stats.poisson))
    assert_allclose(*counts.tail_probability(None, [11.5, 12]))


def test_bounds_may_be_scipys():
    model = Density(normal, start=[0, 1], bounds=optimize.Bounds([-99, 0], 99))
    assert_allclose(fit(NEWCOMB, model).coef, fit(NEWCOMB, OWN_NORMAL).coef, 1e-6)


def test_the_ranges_of_shapes_are_found_by_probing():
    assert Density(stats.bernoulli).law.layout.upper == (1,)
    assert Density(stats.zipf).law.layout.lower == (1,)
    truncated = Density(stats.truncnorm, fixed={"a": 60, "loc": 0, "scale": 1})
    assert truncated.law.layout.upper == (np.inf,)


@pytest.mark.parametrize(
    ("y", "model", "name"),
    [
        (np.linspace(-1, 1, 80), Density(stats.t), "df"),
        (draw(stats.binom(12, 0.4)), Density(stats.nbinom), "p"),
        (-draw(stats.gamma(30), 3000), Density(stats.gamma), "a"),
    ],
    ids=["t", "nbinom", "gamma"],
)
def test_a_shape_that_runs_to_a_limit_is_held(y, model, name):
    found = fit(y, model, beta=0.25)
    limit = fit(y, Density(stats.poisson if model.discrete else stats.norm), beta=0.25)
    assert found.notes[0].startswith(f"{name} runs to a limit")
    assert_array_equal(np.isnan(found.stderr), [each == name for each in found.names])
    assert_allclose(found.distribution.median(), limit.distribution.median(), 0.01, 0.01)


@pytest.mark.parametrize("model", [WEIBULL, Density(stats.laplace)], ids=repr)
def test_a_large_sample_is_fitted_as_if_every_row_were_summed(model):
    y = draw(stats.weibull_min(1.4, scale=2), 5001, 200, 25)
    found = fit(y, model, beta=0)
    if model is WEIBULL:
        logs = np.log(y)
        c = optimize.brentq(lambda c: 1 / c + logs.mean() - y**c @ logs / (y**c).sum(), 0.1, 5)
        assert_allclose(found.coef, [c, (y**c).mean() ** (1 / c)], 1e-7)
        assert_allclose(found.trace(), np.trace(np.linalg.solve(found.H(), found.G())), 1e-6)
    else:
        assert_allclose(found.coef[0], np.median(y), 1e-5)


def test_a_large_sample_costs_one_pass_of_the_function():
    sizes = []

    def counted(y, mean, sigma):
        sizes.append(np.broadcast(y, mean).size)
        return normal(y, mean, sigma)

    fit(draw(stats.norm(), 400_000), Density(counted, start=[0, 1]), beta=0.3)
    assert sum(sizes) < 2 * 400_000


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.integers(-200, 200), st.floats(-1e6, 1e6))
@example(0, -30, -1.0)  # the start's mean, 0, is nearly right
@example(0, 50, -1.0)
def test_the_units_do_not_matter(seed, exponent, shift):
    y, unit = draw(stats.weibull_min(2), 60, 6, 9, seed), 10.0**exponent
    plain, scaled = fit(y, WEIBULL), fit(y * unit, WEIBULL)
    assert_allclose(scaled.coef, plain.coef * [1, unit], 1e-6)
    assert_allclose(scaled.stderr, plain.stderr * [1, unit], 1e-5)
    plain, moved = fit(y, OWN_NORMAL), fit((y + shift) * unit, OWN_NORMAL)
    assert_allclose(moved.coef / unit - [shift, 0], plain.coef, 1e-6)
    assert_array_equal(moved.outliers, plain.outliers)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 99))
def test_weights_are_repeats_in_any_order(seed):
    rng = np.random.default_rng(seed)
    y, weights = draw(stats.gamma(2), 40, 4, 30, seed), rng.integers(0, 4, 40)
    weighted = fit(np.where(weights, y, np.nan), GAMMA, weights=weights)
    repeated = fit(rng.permutation(y.repeat(weights)), GAMMA)
    assert_allclose(weighted.coef, repeated.coef, 1e-7)
    assert_allclose(weighted.conf_int(), repeated.conf_int(), 1e-6)
    assert_allclose(weighted.ic(), repeated.ic(), 1e-7)


def test_intervals_hold_their_level():
    rng, truth = np.random.default_rng(0), np.array([1.5, 2])
    bounds = np.array([fit(2 * rng.weibull(1.5, 50), WEIBULL).conf_int(0.9) for _ in range(200)])
    assert_allclose(((bounds[..., 0] < truth) & (truth < bounds[..., 1])).mean(0), 0.9, atol=0.055)


def test_the_efficiency_is_the_published_one():
    found = fit(draw(stats.expon()), Density(stats.expon, fixed=POSITIVE), beta=0.5)
    assert_allclose(found.efficiency, 0.6838, atol=1e-4)


@pytest.mark.parametrize(
    ("model", "family"), [(OWN_NORMAL, stats.norm), (OWN_POISSON, stats.poisson)]
)
def test_a_users_law_has_tails_quantiles_and_moments(model, family):
    found = pickle.loads(pickle.dumps(fit(draw(stats.poisson(9)), model)))
    law, expected, y = found.distribution, family(*found.coef), np.arange(22)
    assert_allclose([law.cdf(y), law.sf(y)], [expected.cdf(y), expected.sf(y)], 1e-4, 1e-6)
    assert_allclose(law.ppf([0.01, 0.5, 0.9]), expected.ppf([0.01, 0.5, 0.9]), 1e-4)
    assert_allclose([found.predict()[0], law.std()], [expected.mean(), expected.std()], 1e-4)
    low, high = found.predict_interval(level=0.9)[0]
    assert low <= expected.ppf(0.05) < expected.ppf(0.95) <= high
    assert pickle.loads(pickle.dumps(found)).ic() == found.ic()


def scalar_parameters(y, mean, sigma):
    return -0.5 * ((y - mean) / sigma) ** 2 - math.log(sigma * math.sqrt(2 * math.pi))


def in_place(y, mean, sigma):
    y -= mean
    return normal(y, 0, sigma)


def wrong_when_broadcast(y, mean, sigma):
    return normal(y, mean, np.max(sigma))


@pytest.mark.parametrize("function", [scalar_parameters, in_place, wrong_when_broadcast])
def test_a_function_need_not_broadcast(function):
    found = fit(NEWCOMB, Density(function, start=[0, 1]), beta=0.3)
    assert_allclose(found.coef, fit(NEWCOMB, OWN_NORMAL, beta=0.3).coef, 1e-7)


def test_rows_outside_the_support_are_outliers():
    y = np.append(draw(stats.gamma(3)), [-1, 0])
    with pytest.warns(robic.FitWarning, match="1 of the rows lie outside the support"):
        assert fit(y, GAMMA).outliers[-2:].all()
    with pytest.raises(robic.FitError, match="impossible"):
        fit(y, GAMMA, beta=0)


def test_a_poor_law_gets_a_note():
    assert "do not follow norm" in fit(draw(stats.expon(), 300), Density(stats.norm)).notes[0]
    assert not fit(draw(stats.norm(), 300), Density(stats.norm)).notes


def bounded_by(y, end):
    return np.where(y < end, -np.log(end), -np.inf)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Density(stats.expon), "support of expon depends on loc"),
        (Density(stats.uniform, fixed=POSITIVE), "support of uniform depends on scale"),
        (Density(stats.truncexpon, fixed={"loc": 0, "scale": 30}), "depends on b"),
        (Density(bounded_by, start=[20], support=(0, np.inf)), "bounded_by depends on end"),
        (Density(lambda y, m, s: normal(y, m, s) + 1, start=[0, 1]), "integrates to 2.718"),
        (Density(lambda y, a, b: normal(y, a + b, 2), start=[0, 1]), "cannot determine"),
        (Density(lambda y, a: y * np.nan, start=[0]), "no finite integral"),
        (Density(stats.poisson), "whole numbers"),
        (Density(stats.weibull_max, fixed=POSITIVE), "not inside the support"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_law_that_cannot_be_fitted_is_refused_by_name(model, message):
    with pytest.raises(robic.FitError, match=message):
        fit(draw(stats.uniform(0, 8)), model)


@pytest.mark.parametrize(
    ("law", "options", "message"),
    [
        (stats.norm(0, 1), {}, "not a frozen law"),
        ("norm", {}, "univariate family"),
        (stats.norm, {"fixed": {"mean": 0}}, "no parameter 'mean'"),
        (stats.norm, {"fixed": {"loc": 0, "scale": 1}}, "nothing to fit"),
        (stats.norm, {"support": (0, 1)}, "support applies to a function"),
        (stats.gamma, {"fixed": {"a": -1}}, "does not allow"),
        (stats.gamma, {"start": [1]}, "one number for each of a, loc, scale"),
        (stats.binom, {}, "whole numbers for n"),
        (stats.levy_stable, {}, "numerical integral"),
        (normal, {}, "needs start"),
        (normal, {"start": [0, -1], "bounds": ([-9, 0], 9)}, "start for sigma"),
        (normal, {"start": [0, 1], "support": (1, 0)}, "low < high"),
        (normal, {"start": np.ones(17)}, "at most 16"),
    ],
)
def test_bad_arguments_are_named(law, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Density(law, **options)


def test_a_fault_in_the_function_reaches_the_user():
    def interrupted(y, mean, sigma):
        if np.any(sigma > 3):
            raise KeyboardInterrupt
        return normal(y, mean, sigma)

    with pytest.raises(KeyboardInterrupt):
        fit(NEWCOMB, Density(interrupted, start=[0, 1]))
    with pytest.raises(TypeError, match="for each y"):
        fit(NEWCOMB, Density(lambda y, m: normal(y, m, 1).sum(), start=[0]))


@pytest.mark.parametrize(("law", "fixed"), [(stats.poisson, None), (stats.betabinom, {"n": 30})])
def test_a_fitted_law_draws_as_many_values_as_are_asked(law, fixed):
    y = np.random.default_rng(0).poisson(4, 300)
    fitted = robic.fit(None, y, model=Density(law, fixed=fixed)).distribution
    draws = fitted.rvs(2000, random_state=0)
    assert draws.shape == (2000,) and draws.mean() == pytest.approx(y.mean(), abs=0.2)
    assert fitted.rvs(size=(3, 2)).shape == (3, 2)


def test_a_fixed_shape_may_be_infinite():
    y = np.abs(np.random.default_rng(0).normal(0, 2, 200))
    half_normal = Density(stats.truncnorm, fixed={"a": 0, "b": np.inf, "loc": 0})
    assert_allclose(robic.fit(None, y, model=half_normal, beta=0).coef, np.mean(y**2) ** 0.5, 1e-5)


def test_a_law_without_a_density_is_refused_for_that():
    class OnlyCdf(stats.rv_continuous):
        def _cdf(self, x):
            return special.expit(x)

    with pytest.raises((TypeError, ValueError), match="_pdf"):
        robic.fit(None, NEWCOMB, model=Density(OnlyCdf()))


def test_a_power_law_keeps_its_tail():
    y = stats.zipf(2.3).rvs(400, random_state=1)
    fit = robic.fit(None, y, model=Density(stats.zipf), beta=0)
    fitted, exact = fit.distribution, stats.zipf(*fit.coef)
    assert_allclose(fitted.sf([5, 100, 5000]), exact.sf([5, 100, 5000]), 2e-3)
    assert fitted.ppf(0.999) == exact.ppf(0.999) and fit.fitted[0] == pytest.approx(exact.mean())
