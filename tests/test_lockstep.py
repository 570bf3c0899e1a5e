"""Batches put one replicate in each lane, and single calls do not. The two must agree."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import draw

import robic
from robic._backend import kernels
from robic.data.data_sets import many_data_sets
from robic.data.options import Options
from robic.engine.plan import make_plan
from robic.engine.rules import beta_rule
from robic.models.linear.plan import kernel_plan

pytestmark = pytest.mark.filterwarnings("ignore::robic.FitWarning")
DEGREES = robic.polynomials(range(6))


def slides(count, n=100):
    return robic.scenarios.shift(n=n).draw(np.random.default_rng(n), count)


def one_by_one(X, Y, models, rule, **options):
    values = []
    for x, y in zip(X, Y, strict=True):
        try:
            values.append(robic.select(x, y, models, rule, **options).values)
        except ValueError:
            values.append(None)
    shape = next(each.shape for each in values if each is not None)
    return np.array([np.full(shape, np.nan) if each is None else each for each in values])


def test_these_batches_do_run_in_lockstep():
    data = many_data_sets(*slides(2), Options())
    for rule, expected in ((robic.ICB(), True), (robic.AIC(), False), (robic.HScore([1]), False)):
        kernel = kernel_plan(make_plan(Options().method(), (beta_rule(rule),))[0], data)
        assert kernels.can_run_in_lockstep(kernel, data, 6, 0.0) is expected


@pytest.mark.parametrize("start", ["robust", "mle"])
@pytest.mark.parametrize("divergence", ["dpd", "gamma"])
@pytest.mark.parametrize(
    ("rule", "n"),
    [(robic.ICB(), 100), (robic.ConsistentICB(), 37), (robic.GIC([0.01, 1]), 512)],
    ids=["ICB", "Consistent", "GIC"],
)
def test_values_equal_those_of_single_calls(rule, n, divergence, start):
    X, Y = slides(35, n)
    options = {"divergence": divergence, "start": start}
    together = robic.select_many(X, Y, DEGREES, rule, **options).values
    alone = one_by_one(X, Y, DEGREES, rule, **options)
    # Where a path forks, rounding can choose the other minimum; near there the trace is unstable.
    assert np.isclose(together, alone, 1e-6, 1e-6, equal_nan=True).mean() > 0.98
    assert np.nanmedian(abs(together / alone - 1)) < 1e-8


def test_values_near_a_fold_keep_six_digits():
    """There the Hessian is nearly singular, and the trace moves with the solver's last step."""
    X, Y, _, _ = zip(*(draw("gaussian", 75, 3, seed, 0.05) for seed in (1, 159, 284)), strict=True)
    together = robic.select_many(
        np.array(X), np.array(Y), robic.nested(), divergence="gamma"
    ).values
    assert np.nanmax(together) > 300
    assert_allclose(
        together, one_by_one(X, Y, robic.nested(), robic.ICB(), divergence="gamma"), 5e-7
    )


@pytest.mark.parametrize("p", range(9))
@pytest.mark.parametrize("shared", [False, True])
def test_coefficients_have_double_precision(p, shared):
    X, Y, _, _ = zip(*(draw("gaussian", 90, p, seed, 0.1) for seed in range(19)), strict=True)
    X, Y = np.array(X), np.array(Y)
    if shared:
        X, Y = np.broadcast_to(X[0], X.shape), Y[0] + 0.2 * Y / (1 + abs(Y))
    fits = robic.fit_many(X[0] if shared else X, Y, beta=0.4)
    for x, y, coef, scale in zip(X, Y, fits.coef, fits.scale, strict=True):
        single = robic.fit(x, y, beta=0.4)
        assert_allclose([*coef, scale], [*single.coef, single.scale], rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("divergence", ["dpd", "gamma"])
def test_the_automatic_beta_is_that_of_single_calls(divergence):
    X, Y = (np.delete(each, 1, 0).repeat(3, 1) for each in hard_replicates())  # 1 has a NaN
    Y[20:24, :30] += 4
    noise = np.random.default_rng(0).normal(size=(8, 120))
    Y[24:32] = X[24:32].sum(2) + noise * np.exp(0.7 * X[24:32, :, 0])
    fits = robic.fit_many(X, Y, divergence=divergence)
    alone = [robic.fit(x, y, divergence=divergence) for x, y in zip(X, Y, strict=True)]
    assert any(fit.set_aside.any() for fit in alone) and any(np.ptp(fit.scales) for fit in alone)
    assert_array_equal(fits.beta, [fit.beta for fit in alone])
    assert_allclose(fits.coef, [fit.coef for fit in alone], 1e-8, 1e-9)


def hard_replicates():
    X, Y, _, _ = map(
        np.array, zip(*(draw("gaussian", 40, 3, seed) for seed in range(40)), strict=True)
    )
    Y[0], Y[1, 3], Y[2, :4], X[3, 0], X[4, :, 2] = 7, np.nan, 1e300, 1e200, X[4, :, 1]
    Y[5] = X[5].sum(1)
    Y[6, :23] = X[6, :23, 0]
    Y[7] = 1e6 * X[7, :, 0] + Y[7]
    Y[8], X[9, :, 0] = Y[8].round(), np.arange(40) < 2
    X[10:14, :8], Y[10:14, :8] = 5 + 0.1 * X[10:14, :8], -5
    Y[14] = 100 * X[14, :, 0] + Y[14]
    Y[15, :19] += 9e3
    return X, Y


@pytest.mark.parametrize("start", ["robust", "mle"])
def test_hard_replicates_get_the_general_solvers_answer(start):
    X, Y = hard_replicates()
    models, rule = robic.all_subsets(), robic.ICB(betas=[0.1, 0.5, 1.1])
    together = robic.select_many(X, Y, models, rule, start=start).values
    assert_allclose(together[:16], one_by_one(X, Y, models, rule, start=start)[:16], 1e-6, 1e-6)


@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_a_result_depends_on_no_neighbour_or_thread(missing):
    X, Y = hard_replicates()
    models = robic.nested()
    whole = robic.select_many(X, Y, models, n_jobs=2, missing=missing)
    for some in (np.random.default_rng(0).permutation(40), [14], [39, 0, 12]):
        part = robic.select_many(X[some], Y[some], models, n_jobs=1, missing=missing)
        assert_array_equal(part.values, whole.values[some])
        assert_array_equal(part.coef, whole.coef[some])


@pytest.mark.parametrize(("p", "share"), [(2, 0.3), (4, 0.3), (8, 0.2)])
def test_the_search_resists_clouds_as_the_general_one_does(p, share):
    rng, bad = np.random.default_rng(p), int(200 * share)
    X = rng.normal(size=(64, 200, p))
    Y = X.sum(2) + rng.normal(size=(64, 200))
    X[:, :bad], Y[:, :bad] = rng.normal(5, 0.3, (64, bad, p)), rng.normal(0, 0.3, (64, bad))
    assert (abs(robic.fit_many(X, Y, beta=0.5).coef[:, 1:].mean(1) - 1) < 0.2).mean() >= 0.95
