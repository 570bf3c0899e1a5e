"""Choosing among models: searches, criteria and batches."""

from itertools import combinations
from unittest.mock import Mock

import numpy as np
import numpy_reference as oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import case, cubic_sample, draw, reference

import robic
from robic._backend import kernels

DEGREES = robic.polynomials(range(1, 6))
STEP_TOLERANCE = 1e-7  # where the kernels' Newton iteration stops, in units of sigma


def path_of_fits(x, y, degree):
    """theta at each beta, as a selection reaches it from the MLE."""
    seen = []

    class Watching(robic.ICB):
        def values(self, evidence):
            seen.append(evidence.theta()[0, 0])
            return super().values(evidence)

    robic.select_many(
        x[None, :, None], y[None], robic.polynomials([degree]), Watching(), start="mle"
    )
    return np.c_[seen[0][:, :-1], np.log(seen[0][:, -1])]


def assert_is_the_value_of_a_minimum(value, theta, x, y, beta):
    """By the oracle alone, on orthogonal columns of unit size."""
    basis, triangle = np.linalg.qr(np.vander(x, len(theta) - 1, increasing=True))
    unit = triangle[0, 0]
    design, theta = basis[:, 1:] * unit, np.r_[triangle @ theta[:-1] / unit, theta[-1]]
    hessian = oracle.hessians(theta, design, y, beta).sum(0)
    step = np.linalg.solve(hessian, oracle.gradients(theta, design, y, beta).sum(0))
    assert np.linalg.eigvalsh(hessian)[0] > 0 and abs(step).max() < 1e-8

    # The kernels take the criterion within their tolerance of the minimum. That shows where H is
    # nearly singular, since the trace is then steep.
    exact = oracle.criterion(theta, design, y, beta, 1)
    moves = STEP_TOLERANCE * np.diag(np.r_[np.full(len(theta) - 1, np.exp(theta[-1])), 1])
    slack = sum(abs(oracle.criterion(theta + move, design, y, beta, 1) - exact) for move in moves)
    assert abs(value - exact) < slack < 1e-2


@pytest.mark.skipif(not hasattr(np, "matvec"), reason="the oracle needs NumPy 2.2")
def test_values_agree_with_batched_numpy():
    x, y = cubic_sample(100)
    values = robic.select_many(x[..., None], y, DEGREES, start="mle").values
    differs = ~np.isclose(values, oracle.batched_icb(x, y), rtol=1e-6, atol=1e-5)
    assert differs.mean() < 0.02
    # Two descents can end in different basins.
    for r, model, slot in np.argwhere(differs):
        theta, beta = path_of_fits(x[r], y[r], model + 1)[slot], oracle.BETAS[slot]
        assert_is_the_value_of_a_minimum(values[r, model, slot], theta, x[r], y[r], beta)


def test_the_slides_iteration_reaches_the_same_fit():
    x, y = (array[0] for array in cubic_sample(1))
    fit = robic.select(x, y, robic.polynomials([3]), robic.AICR(0.5), start="mle")
    assert_allclose(fit.coef, oracle.reweighted_fits(x, y, [3])[2], rtol=1e-5)


@pytest.mark.parametrize("start", ["robust", "mle"])
def test_the_chosen_fit_is_that_of_a_separate_call(start):
    x, y = cubic_sample(300)
    picks = robic.select_many(x[..., None], y, DEGREES, robic.ICB(), start=start)
    same = [
        np.allclose(
            robic.fit(u[:, None] ** np.arange(1, i + 2), v, beta=b, start=start).coef, c[: i + 2]
        )
        for u, v, i, b, c in zip(x, y, picks.model_index, picks.beta, picks.coef, strict=True)
    ]
    assert np.mean(same) >= 0.98


def test_criteria_share_fits_without_changing_each_other():
    x, y = cubic_sample(30)
    rules = {"a": robic.GIC(), "b": robic.Averaged(), "c": robic.AICR(0.5), "d": robic.BIC()}
    for name, together in robic.select_many(x[..., None], y, DEGREES, rules).items():
        alone = robic.select_many(x[..., None], y, DEGREES, rules[name])
        assert_array_equal(together.values, alone.values)
        assert_array_equal(together.coef, alone.coef)


def test_a_given_scale_and_a_given_start():
    X, y, _, _ = draw("gaussian", contamination=0.3)
    fit = robic.fit(X, y, beta=0.5, scale=0.5)
    assert fit.scale == 0.5 and fit.gradients().shape == (120, 3)
    assert_allclose(
        oracle.gradients(np.r_[fit.coef, np.log(0.5)], X, y, 0.5).sum(0)[:3], 0, atol=1e-8
    )
    stars = reference("stars")[:2]
    assert robic.fit(*stars, beta=0.5, start=[7, -0.4, -0.5]).coef[1] < 0
    assert robic.fit(*stars, beta=0.5, start=[-8, 3, -1]).coef[1] > 2


def test_expected_trace_and_averaging_follow_their_formulas():
    x, y = (array[0] for array in cubic_sample(1))
    beta, B, t = 0.3, 0.7, 2.0

    def m(t):
        return 3 * t**-2.5 - 2 * t**-1.5 + t**-0.5

    values, units, coefs = [], [], np.zeros((5, 6))
    for degree in range(1, 6):
        design = x[:, None] ** np.arange(1, degree + 1)
        fit = robic.fit(design, y, beta=beta)
        size, share = (2 * np.pi * fit.scale**2) ** (-B / 2), ((1 + beta) / t) ** 1.5
        trace = size * (
            (degree + 1) * share + (m(t) - oracle.kappa(beta) * oracle.kappa(B)) / m(1 + beta)
        )
        values.append(
            2 * oracle.rho(np.r_[fit.coef, np.log(fit.scale)], design, y, B).sum() + 2 * trace
        )
        units.append(size * share)
        coefs[degree - 1, : degree + 1] = fit.coef
    values, unit = np.array(values), units[np.argmin(values)]
    weights = np.exp(-(values - values.min()) / (2 * unit))
    averaged = robic.select(x, y, DEGREES, robic.Averaged(robic.ICB(B, [beta], "expected")))
    assert_allclose(averaged.values[:, 0], values, rtol=1e-6)
    assert_allclose(averaged.coef, weights @ coefs / weights.sum(), rtol=1e-5)
    assert_allclose(
        averaged.predict(x), np.polynomial.polynomial.polyval(x, averaged.coef), atol=1e-10
    )
    consistent = robic.select(x, y, DEGREES, robic.ConsistentICB(B, [beta]))
    assert_allclose(
        consistent.values[:, 0], values + (np.log(100) - 2 + B) * unit * np.arange(3, 8), rtol=1e-6
    )


def test_published_scores_follow_their_formulas():
    X, y, _, _ = draw("gaussian", contamination=0.1)
    y, betas = 7 * y, [0.2, 0.6]
    fits = [robic.fit(X, y, beta=beta) for beta in betas]
    scores, variances = [], []
    for fit in fits:
        z, sigma = fit.residuals / fit.scale, fit.scale
        power = np.exp(fit.beta * oracle.log_density("gaussian", y, fit.fitted, np.log(sigma)))
        scores.append(np.mean(2 * power * (fit.beta * z**2 - 1) + (power * z) ** 2) / sigma**2)
        bread = np.linalg.inv(fit.H())
        variances.append(
            (bread @ fit.G(fit.beta) @ bread).diagonal() @ [1, 1, 1, sigma**2] / len(y)
        )
    assert_allclose(robic.select(X, y, None, robic.HScore(betas)).values[0], scores, rtol=1e-6)
    assert_allclose(
        robic.select(X, y, None, robic.WarwickJones(betas)).values.min(), min(variances), rtol=1e-6
    )
    with pytest.raises(ValueError, match="one model"):
        robic.select(X, y, robic.nested(), robic.WarwickJones())


@pytest.mark.parametrize(
    "search", [robic.all_subsets(), *map(robic.stepwise, ("both", "forward", "backward"))]
)
def test_subset_searches_find_the_true_columns(search):
    selection = robic.select(*case("subsets8"), search, robic.ConsistentICB())
    assert selection.model == (0, 1, 2) and selection.table(3)["model"][0] == "0, 1, 2"
    assert min(selection.inclusion[j] for j in range(3)) > 0.95 > selection.inclusion[5]
    assert_allclose(selection.weights.sum(), 1)


@pytest.mark.parametrize("models", [robic.nested(), robic.all_subsets(), robic.stepwise()])
@pytest.mark.parametrize(
    "rule", [robic.ICB(), robic.Averaged(), robic.ConsistentICB(), robic.AIC()]
)
def test_showing_a_selection_fits_nothing(models, rule, monkeypatch):
    spy = Mock(wraps=kernels.fit)
    monkeypatch.setattr(kernels, "fit", spy)
    selection = robic.select(*draw("gaussian", 60, 4, contamination=0.1)[:2], models, rule)
    assert spy.called
    spy.reset_mock()
    assert "Chosen" in repr(selection)
    assert_allclose(selection.weights.sum(), 1)
    spy.assert_not_called()


def test_all_subsets_equals_the_explicit_list():
    X, y = case("subsets8")
    listed = [
        sorted({5, *rest}) for k in range(3) for rest in combinations([0, 1, 2, 3, 4, 6, 7], k)
    ]
    search, explicit = (
        robic.select(X, y, robic.all_subsets(3, keep=[5])),
        robic.select(X, y, listed),
    )
    assert search.models == explicit.models
    assert_array_equal(search.values, explicit.values)


@pytest.mark.parametrize("search", [robic.all_subsets, robic.stepwise])
def test_groups_kept_columns_and_the_cap(search):
    models = robic.select(*case("subsets8"), search(max_size=3, keep=[7], groups=[[0, 4]])).models
    assert all(7 in m and (0 in m) == (4 in m) and len(m) - (4 in m) <= 3 for m in models)
    assert (0, 4, 7) in models


def test_stepwise_batches_equal_single_searches():
    samples = [draw("gaussian", 40, 9, seed, 0.1) for seed in range(12)]
    X, Y = (np.array([sample[part] for sample in samples]) for part in (0, 1))
    picks = robic.select_many(X, Y, robic.stepwise(), robic.ConsistentICB())
    for r in range(len(Y)):
        single = robic.select(X[r], Y[r], robic.stepwise(), robic.ConsistentICB())
        assert picks.models[picks.model_index[r]] == single.model
        assert_allclose(picks.coef[r][picks.coef[r] != 0], single.coef)


def test_a_shared_design_gives_the_results_of_a_repeated_one():
    X, _, _, _ = draw("gaussian", 70, 4)
    X[3, 1] = 1e30
    Y = X[:, :2].clip(max=9).sum(1) + np.random.default_rng(0).standard_t(2, (40, 70))
    rules = {"robust": robic.ICB(), "plain": robic.AIC()}
    shared = robic.select_many(X, Y, robic.all_subsets(), rules)
    for name, repeated in robic.select_many(
        np.array([X] * 40), Y, robic.all_subsets(), rules
    ).items():
        assert_array_equal(shared[name].values, repeated.values)
        assert_array_equal(shared[name].coef, repeated.coef)


@pytest.mark.parametrize("models", [robic.nested(), robic.all_subsets(), robic.stepwise()])
def test_bad_replicates_do_not_spoil_a_batch(models):
    X, y, _, _ = draw("poisson")
    X, Y = np.array([X] * 5), np.array([y] * 5)
    X[1, 0, 1], Y[2, 5], Y[3] = np.nan, -1, 0
    with pytest.warns(robic.FitWarning, match="3 of 5.*replicate 1, column 1") as caught:
        picks = robic.select_many(X, Y, models, family="poisson")
    assert len(caught) == 1 and caught[0].filename == __file__
    assert picks.status.tolist() == ["converged", "invalid", "invalid", "separated", "converged"]
    assert (picks.model_index[1:4] == -1).all()
    assert np.isnan(picks.coef[1:4]).all() and np.isnan(picks.values[1:4]).all()
    assert_array_equal(picks.coef[0], picks.coef[4])


def scale_mixture(seed=0):
    """The noise grows more than a hundredfold along the first column."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(300, 2))
    return X, 1 + 2 * X[:, 0] + 0.05 * np.exp(5 * X[:, 0] ** 3) * rng.normal(size=300)


@pytest.mark.parametrize("models", [None, robic.nested(), robic.stepwise()], ids=str)
def test_the_default_does_not_settle_on_the_quiet_rows(models):
    X, y = scale_mixture()
    default, published = (robic.select(X, y, models, rule) for rule in (None, robic.ICB()))
    new_X, new_y = scale_mixture(seed=1)
    low, high = np.stack([each.best.predict_interval(new_X).T for each in (default, published)], 1)
    coverage = ((low <= new_y) & (new_y <= high)).mean(1)
    assert coverage[0] > coverage[1] + 0.05
    assert any("dense core" in note for note in default.best.notes)
    automatic = robic.fit(X[:, list(default.model)], y)
    assert default.beta == automatic.beta < published.beta
    assert_allclose([*default.coef, default.best.scale], [*automatic.coef, automatic.scale])
    assert_allclose(default.best.stderr, automatic.stderr)
    assert default.model == published.model and default.criterion == robic.ICB()
    assert_array_equal(default.values, published.values)
    assert_allclose(default.weights, published.weights)


def test_the_default_of_a_batch_is_that_of_single_selections():
    X, y = scale_mixture()
    even = 1 + X[:, 1] + np.random.default_rng(1).normal(size=300)
    Y = np.array([even, y, even + 9 * (np.arange(300) < 75), -3 * y])
    batch = robic.select_many(X, Y, robic.nested())
    published = robic.select_many(X, Y, robic.nested(), robic.ICB())
    assert (batch.beta != published.beta).tolist() == [False, True, False, True]
    for r, y in enumerate(Y):
        one = robic.select(X, y, robic.nested()).best
        assert (batch.beta[r], batch[r].notes) == (one.beta, one.notes)
        assert_allclose(batch.coef[r, : len(one.coef)], one.coef, rtol=1e-5)
        assert_allclose(batch.stderr[r, : len(one.coef)], one.stderr, rtol=1e-5)


@pytest.mark.parametrize("name", ["shift", "heavy", "leverage"])
def test_outliers_alone_seldom_part_the_default_from_the_published_choice(name):
    scenario = robic.scenarios.NAMED[name]()
    x, Y = scenario.draw(np.random.default_rng(0), 300)
    default, published = (robic.select_many(x, Y, scenario.models, r) for r in (None, robic.ICB()))
    assert (default.coef == published.coef).all(1).mean() > (0.85 if name == "leverage" else 0.95)


def test_an_empty_batch():
    picks = robic.select_many(np.empty((0, 30, 1)), np.empty((0, 30)), DEGREES)
    assert (picks.coef.shape, picks.values.shape, picks.status.shape) == ((0, 6), (0, 5, 10), (0,))


def test_gamma_estimates_the_scale_under_heavy_contamination():
    X, y, _, _ = draw("gaussian", 30_000, contamination=0.3)
    dpd, gamma = (
        robic.fit(X, y, beta=0.5, divergence=name).scale / 0.5 for name in ("dpd", "gamma")
    )
    assert abs(gamma - 1) < 0.03 and 1.12 < dpd < 1.18


@pytest.mark.parametrize(
    ("level", "search", "intercept"),
    [
        (4, robic.stepwise(), True),
        (6, robic.stepwise(), True),
        (6, robic.stepwise("forward"), True),
        (6, robic.stepwise(max_size=6), True),
        (6, robic.stepwise("forward"), False),
    ],
)
def test_stepwise_finds_strong_terms_that_hide_each_other(level, search, intercept):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12, 60, 7))
    X[..., 6] = X[..., 6] if intercept else 1
    Y = rng.poisson(np.exp(level + 0.4 * X[..., :4].sum(2)))
    found = robic.select_many(X, Y, search, family="poisson", intercept=intercept)
    assert_allclose(found.coef[:, intercept : intercept + 4], 0.4, atol=0.1)


def test_a_collapse_for_want_of_columns_says_so():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 6))
    y = rng.poisson(np.exp(6 + 0.3 * X.sum(1)))
    with pytest.raises(robic.FitError, match="allow more columns or use family='negbin'"):
        robic.select(X, y, robic.stepwise(max_size=2), family="poisson")
