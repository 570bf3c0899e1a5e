"""With every option left alone, a wrong model is not taken for outliers, nor the reverse."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from support import NARROW, WIDE_FAMILIES, case, draw, read

import robic


def sample(n, p, level=1.0, replicates=40):
    """A generator, X, the linear predictors and their coefficients."""
    rng = np.random.default_rng(0)
    X, truth = rng.normal(size=(replicates, n, p)), np.r_[level, np.full(p, 0.7 / np.sqrt(p))]
    return rng, X, level + X @ truth[1:], truth


def relative_risk(X, Y, truth, bad=0, **options):
    """Over that of maximum likelihood on the good rows."""
    fits = robic.fit_many(X, Y, **options)
    ideal = robic.fit_many(X[:, bad:], Y[:, bad:], beta=0, **options)
    return ((fits.coef - truth) ** 2).sum() / ((ideal.coef - truth) ** 2).sum()


def cloud():
    rng, X, eta, truth = sample(200, 4, replicates=20)
    Y = eta + rng.normal(size=eta.shape)
    X[:, :40], Y[:, :40] = 4 + 0.3 * X[:, :40], rng.normal(-5, 1, (20, 40))
    return X, Y, truth


def test_overdispersed_counts():
    rng, X, eta, truth = sample(200, 2, level=2, replicates=20)
    Y = rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, eta.shape))
    fits = robic.fit_many(X, Y, family="poisson")
    assert set(fits.family) == {"negbin"}
    assert fits.dispersion.mean() == pytest.approx(0.5, abs=0.05)
    assert relative_risk(X, Y, truth, family="poisson") < 1.2


def test_school_absences_are_not_outliers():
    names, table = read("real/poisson-quine.csv")
    y = table[:, names.index("y")]
    fit = robic.fit(np.delete(table, names.index("y"), 1), y, family="poisson")
    assert fit.family == "negbin" and fit.outliers.mean() < 0.02
    assert fit.fitted.mean() == pytest.approx(y.mean(), rel=0.1)


def test_a_cloud_of_a_fifth_of_the_rows():
    X, Y, truth = cloud()
    assert relative_risk(X, Y, truth, bad=40) < 1.6
    chosen = robic.select_many(X, Y, [range(4)])
    assert np.abs(chosen.coef - truth).max() < 0.5


def test_a_cloud_that_drags_the_medians():
    rng, X, eta, truth = sample(200, 6, replicates=20)
    Y = eta + rng.normal(size=eta.shape)
    X[:, :70], Y[:, :70] = 3 + 0.3 * X[:, :70], rng.normal(-5, 1, (20, 70))
    assert relative_risk(X, Y, truth, bad=70) < 1.6
    assert_allclose(robic.fit(X[0], Y[0]).coef, robic.fit_many(X, Y).coef[0], rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "bad", "shift"),
    [("exponential", 40, 120), ("exponential", 60, 400), ("poisson", 60, 22)],
)
def test_many_far_outliers_do_not_pass_for_dispersion(family, bad, shift):
    rng, X, eta, truth = sample(200, 2)
    Y = getattr(rng, family)(np.exp(eta)) + shift * (np.arange(200) < bad)
    assert relative_risk(X, Y, truth, bad=bad, family=family) < 1.6


def test_gross_overdispersion_in_few_rows_per_coefficient():
    """The narrow fit finds a core that passes the score test, and rejects the rest."""
    rng, X, eta, _ = sample(80, 12, level=4, replicates=10)
    Y = rng.poisson(np.exp(eta) * rng.gamma(3, 1 / 3, eta.shape))
    assert set(robic.fit_many(X, Y, family="poisson").family) == {"negbin"}


def test_rare_binary_events():
    rng, X, eta, truth = sample(500, 3, level=-3.2)
    assert relative_risk(X, rng.binomial(1, expit(eta)), truth, family="binomial") < 1.35


def test_counts_with_many_columns():
    rng, X, eta, truth = sample(100, 20, replicates=15)
    assert relative_risk(X, rng.poisson(np.exp(eta)), truth, family="poisson") < 1.35


def test_times_that_vary_less_than_an_exponential():
    rng, X, eta, truth = sample(100, 2)
    Y = np.exp(eta) * rng.gamma(10, 0.1, eta.shape)
    assert set(robic.fit_many(X, Y, family="exponential").family) == {"gamma"}
    assert relative_risk(X, Y, truth, family="exponential") < 1.35


@pytest.mark.parametrize("shape", [1, 0.4])
def test_the_exponential_accepts_zeros(shape):
    rng, (X,), (eta,), truth = sample(600, 2, replicates=1)
    y = np.round(np.exp(eta) * rng.gamma(shape, 1 / shape, 600), 2)
    y[:3] = 0
    fit = robic.fit(X, y, family="exponential")
    assert_allclose(fit.coef, truth, atol=0.2)
    assert fit.outliers.mean() < 0.02 and np.isfinite([*fit.stderr, fit.ic()]).all()
    assert np.isfinite(fit.robustness_weights).all()
    with pytest.raises(ValueError, match="family='exponential' accepts zeros"):
        robic.fit(X, y, family="gamma")


def test_a_five_point_rating_is_not_an_exact_fit():
    rng, (X,), (eta,), _ = sample(400, 2, level=5.2, replicates=1)
    y = np.clip(np.round(eta + rng.normal(size=400)), 1, 5)
    assert (y == 5).mean() > 0.6
    for fit in (robic.fit(X, y), robic.select(X, y, robic.nested()).best):
        assert fit.status == "converged" and (fit.conf_int()[1:, 0] > 0).all()
        assert any("responses are 5" in note for note in fit.notes)


def test_a_response_that_is_mostly_zero():
    rng, (X,), (eta,), _ = sample(400, 2, level=-0.7, replicates=1)
    fit = robic.fit(X, np.maximum(eta + rng.normal(size=400), 0))
    assert fit.status == "converged" and (fit.conf_int()[1:, 0] > 0).all()
    assert any("responses are 0" in note for note in fit.notes)


@pytest.mark.filterwarnings("ignore::robic.FitWarning")
@pytest.mark.parametrize("name", ["constant_y", "exact_outliers"])
def test_exact_data_is_still_an_exact_fit(name):
    assert robic.fit(*case(name)).status == "exact_fit"


def test_proportional_noise():
    rng, covered = np.random.default_rng(0), []
    for x in np.exp(rng.normal(size=(40, 300))):
        fit = robic.fit(x, (0.1 + 0.7 * x) * rng.normal(1, 0.2, 300))
        covered.append(np.prod(fit.conf_int()[1] - 0.7) < 0)
    assert np.mean(covered) >= 0.85


@pytest.mark.parametrize("contamination", [0, 0.1])
@pytest.mark.parametrize("family", NARROW.values())
def test_narrow_data_seldom_switches(family, contamination):
    draws = [draw(family, seed=seed, contamination=contamination) for seed in range(100)]
    X, Y = (np.array([each[part] for each in draws]) for part in (0, 1))
    trials = np.array([each[3]["trials"] for each in draws]) if family == "binomial" else None
    assert (robic.fit_many(X, Y, family=family, trials=trials).family != family).sum() <= 3


@pytest.mark.parametrize("contamination", [0, 0.1])
def test_even_noise_seldom_gets_a_variance_model(contamination):
    fits = [robic.fit(*draw("gaussian", 120, 2, seed, contamination)[:2]) for seed in range(100)]
    assert sum(np.ptp(fit.scales) > 0 for fit in fits) <= 4


def test_only_the_automatic_beta_finds_a_variance_model():
    X, y, _, _ = draw("variance", 300)
    assert np.ptp(robic.fit(X, y).scales) > 0
    for given in ({"beta": 0.2}, {"beta": robic.ICB()}, {"dispersion": False}, {"scale": 1}):
        assert np.ptp(robic.fit(X, y, **given).scales) == 0


# What the user fixed gives no admissible fit


def test_a_beta_that_a_cloud_captures():
    X, Y, _ = cloud()
    with pytest.warns(robic.FitWarning, match=r"cloud.*beta='auto'"):
        assert robic.fit(X[0], Y[0], beta=0.05).status == "converged"
    assert robic.fit(X[0], Y[0], beta=0.05, start="mle").outliers[:40].mean() < 0.2


@pytest.mark.parametrize("family", WIDE_FAMILIES[:2])
def test_a_family_that_is_far_too_narrow(family):
    rng, x = np.random.default_rng(0), np.linspace(-1, 1, 200)
    y, trials = np.round(1e4 * expit(x + rng.normal(size=200))), None
    if family == "betabinomial":
        trials = 1e4
    with pytest.raises(robic.FitError, match=f"minority.*dispersion='auto' or family='{family}'"):
        robic.fit(x, y, family=NARROW[family], trials=trials, dispersion=False, beta=0.5)


def test_a_beta_that_collapses_onto_ties():
    rng, (X,), (eta,), _ = sample(400, 2, level=-0.7, replicates=1)
    with pytest.raises(robic.FitError, match=r"tied responses.*beta='auto'"):
        robic.fit(X, np.maximum(eta + rng.normal(size=400), 0), beta=0.5)


def test_binary_responses_have_no_dispersion():
    X, y, _, _ = draw("bernoulli")
    with pytest.raises(ValueError, match="needs trials above 1"):
        robic.fit(X, y, family="betabinomial")


def test_a_gamma_response_without_noise():
    x = np.linspace(0, 1, 50)
    for y, cause in ((np.exp(x), "alpha near 0"), (np.full(50, 3), "50 of 50 are 3")):
        with pytest.raises(robic.FitError, match=f"{cause}.*family='exponential'"):
            robic.fit(x, y, family="gamma")


def test_a_cloud_of_counts_beside_skewed_columns():
    rng = np.random.default_rng(0)
    X = (np.exp(0.8 * rng.normal(size=(30, 250, 4))) - 1.4) / 1.3
    Y = rng.poisson(np.exp(1 + 0.25 * X.sum(2))).astype(float)
    X[:, :50], Y[:, :50] = rng.normal(-3, 0.3, (30, 50, 4)), Y[:, :50] + 300
    errors = np.square(robic.fit_many(X, Y, family="poisson").coef[:, 1:] - 0.25).sum(1)
    assert errors.mean() < 0.02


def test_many_far_outliers_do_not_hide_overdispersion():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 250, 4))
    Y = rng.negative_binomial(1, 1 / (1 + np.exp(2 + 0.25 * X.sum(2)))).astype(float)
    Y[:, :75] += 500
    assert (robic.fit_many(X, Y, family="poisson").family == "negbin").mean() >= 0.85


@pytest.mark.parametrize("family", ["poisson", "exponential", "negbin"])
def test_far_outliers_do_not_pass_for_dispersion_in_few_rows(family):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 50, 3))
    mean = np.exp(1.5 + 0.4 * X.sum(2))
    Y = {
        "poisson": rng.poisson(mean),
        "exponential": rng.exponential(mean),
        "negbin": rng.poisson(rng.exponential(mean)),
    }[family] + 1500.0 * (np.arange(50) < 14)
    intercepts = robic.fit_many(X, Y, family=family).coef[:, 0]
    assert np.mean(abs(intercepts - 1.5) < 1) >= 0.95


def test_the_lowest_minimum_may_reject_many_far_outliers():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 250, 3))
    Y = rng.gamma(0.5, 2 * np.exp(1 + 0.4 * X.sum(2))) + 700 * (np.arange(250) < 50)
    from_truth = robic.fit_many(X, Y, family="gamma", beta=0.6, start=[1, 0.4, 0.4, 0.4, np.log(2)])
    assert abs(from_truth.coef[:, 0] - 1).max() < 0.5
    assert robic.fit_many(X, Y, family="gamma", beta=0.6).coef == pytest.approx(
        from_truth.coef, 1e-4
    )
    assert abs(robic.fit_many(X, Y, family="gamma").coef[:, 0] - 1).max() < 0.5


def test_a_near_cloud_of_binary_rows():
    rng, X, eta, truth = sample(400, 3, level=0)
    Y = rng.binomial(1, expit(eta))
    X[:, :40], Y[:, :40] = rng.normal(5, 0.3, (40, 40, 3)), 0
    assert relative_risk(X, Y, truth, bad=40, family="binomial") < 2


def test_a_sound_remote_group_is_not_given_up_by_chance():
    rng = np.random.default_rng(0)
    X = 0.3 * rng.normal(size=(400, 120, 4)) + 3 * (np.arange(120) < 18)[:, None]
    Y = rng.random((400, 120)) < 0.5
    fits = robic.fit_many(X, Y, family="binomial")
    assert np.mean([fit.set_aside.sum() > 2 for fit in fits]) < 0.04


@pytest.mark.parametrize("slope", [0, 2])
def test_a_selection_among_few_binary_rows_is_seldom_wild(slope):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 50, 3)) if slope else rng.lognormal(size=(300, 50, 3))
    Y = rng.random((300, 50)) < 1 / (1 + np.exp(-slope * X[..., 0]))
    chosen = robic.select_many(X, Y, family="binomial").coef
    likeliest = robic.fit_many(X, Y, family="binomial", beta=0).coef
    assert np.mean(abs(chosen - likeliest).max(1) > 3) < 0.02
