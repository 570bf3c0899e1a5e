"""The sparse search, and the consistent rules' charge for a wide one."""

import math
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import robic
from robic.sklearn import DivergenceClassifier, DivergenceRegressor

TRUE = (0, 1, 3, 6, 10)
SPARSE = robic.sparse()
seeded = settings(max_examples=10, derandomize=True, deadline=None)


def wide(seed=1, n=100, p=300):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, X[:, TRUE] @ [1.5, 0.7, 1, 1.5, 1] + 0.5 * rng.normal(size=n)


def far_responses(X, y):
    y[:10] += 20


def near_responses(X, y):
    y[:20] += 4


def many_responses(X, y):
    y[:35] -= 15


def remote_rows(X, y):
    X[:10], y[:10] = 5 + 0.3 * X[:10], -20


def remote_columns(X, y):
    X[:10, :12], y[:10] = 4 + 0.3 * X[:10, :12], -5 + 0.1 * y[:10]


def mild_leverage(X, y):
    X[:20, :12] += 3
    y[:20] = -5 + 0.1 * y[:20]


def fill_values(X, y):
    X[0, 0], X[1, 3], X[2, 50], y[3] = 1e200, -9999, 1e300, 1e300


@pytest.mark.parametrize(
    "spoil",
    [
        None, far_responses, near_responses, many_responses, remote_rows, remote_columns,
        mild_leverage, fill_values,
    ],
)  # fmt: skip
def test_it_finds_the_true_terms_among_outliers(spoil):
    found = []
    for seed in range(8):
        X, y = wide(seed)
        if spoil:
            spoil(X, y)
        found.append(robic.select(X, y, SPARSE).model)
    assert sum(set(model) >= set(TRUE) for model in found) >= 7
    assert sum(len(set(model) - set(TRUE)) for model in found) <= 3


@pytest.mark.parametrize(("n", "p"), [(100, 1000), (30, 200), (500, 60)])
def test_it_picks_almost_nothing_from_noise(n, p):
    rng = np.random.default_rng(1)
    chosen = robic.select_many(rng.normal(size=(n, p)), rng.normal(size=(20, n)), SPARSE)
    assert np.count_nonzero(chosen.coef[:, 1:]) <= 5


def test_many_strong_terms_can_all_pay_their_way():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(200, 400))
    y = X[:, :20].sum(1) + 0.5 * rng.normal(size=200)
    assert robic.select(X, y, SPARSE).model == tuple(range(20))


@pytest.mark.parametrize("seed", range(6))
def test_it_agrees_with_an_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(80, 8)) + rng.normal(size=(80, 1))
    y = X @ [1, 0.3, 0, 0, -0.5, 0, 0.2, 0] + rng.standard_t(4, 80)
    found = robic.select(X, y, SPARSE)
    best = robic.select(X, y, robic.all_subsets(), robic.ExtendedICB())
    assert (found.model, found.beta) == (best.model, best.beta)
    assert_allclose(found.coef, best.coef, rtol=1e-6)


def test_the_chosen_fit_is_that_of_its_columns_alone():
    X, y = wide()
    X = X * np.logspace(-6, 6, 300) + 1e3
    chosen = robic.select(X, y, SPARSE)
    alone = robic.fit(X[:, chosen.model], y, beta=chosen.beta)
    assert chosen.criterion == robic.ExtendedICB()
    assert_allclose(chosen.best.stderr, alone.stderr, rtol=1e-5)
    assert_allclose(chosen.predict(X[:5]), alone.predict(X[:5, chosen.model]), rtol=1e-6)
    assert_array_equal(pickle.loads(pickle.dumps(chosen)).predict(X), chosen.predict(X))


@pytest.mark.parametrize("divergence", ["dpd", "gamma"])
@pytest.mark.parametrize(
    "family", ["poisson", "negbin", "binomial", "betabinomial", "exponential", "gamma", "binary"]
)
def test_every_family_with_an_offset_and_outliers(family, divergence):
    rng = np.random.default_rng(4)
    X, offset = rng.normal(size=(300, 400)), rng.normal(size=300)
    eta = X[:, [5, 70, 399]] @ [0.7, -0.7, 0.7] + offset
    trials = {"trials": 12} if "binomial" in family else {}
    y = 1.0 * {
        "poisson": rng.poisson(np.exp(1 + eta)),
        "negbin": rng.poisson(np.exp(1 + eta) * rng.gamma(4, 1 / 4, 300)),
        "binomial": rng.binomial(12, expit(eta)),
        "betabinomial": rng.binomial(12, rng.beta(8 * expit(eta), 8 * expit(-eta))),
        "exponential": rng.exponential(np.exp(eta)),
        "gamma": rng.gamma(3, np.exp(eta)),
        "binary": rng.random(300) < expit(3 * eta - 2 * offset),
    }[family]  # fmt: skip
    y[:15] = 1 - y[:15] if family == "binary" else 12 if trials else 30 * y[:15] + 200
    chosen = robic.select(
        X, y, SPARSE, family=family.replace("binary", "binomial"), offset=offset,
        divergence=divergence, **trials,
    )  # fmt: skip
    assert {5, 70, 399} <= set(chosen.model) and len(chosen.model) <= 4


def test_weights_are_frequencies_and_a_zero_hides_any_value():
    X, y = wide(n=130)
    weights = np.repeat([0, 1, 2], [20, 100, 10])
    repeated = robic.select(X.repeat(weights, 0), y.repeat(weights), SPARSE)
    X[:20], y[:20] = np.nan, np.inf
    weighted = robic.select(X, y, SPARSE, weights=weights)
    assert weighted.model == repeated.model == TRUE
    assert_allclose(weighted.coef, repeated.coef, rtol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_copies_of_a_row_are_no_evidence_for_a_term(family):
    rng = np.random.default_rng(3)
    X, counts = rng.normal(size=(100, 400)), rng.integers(1, 5, 100)
    eta = 1.5 + 0.6 * (X[:, 3] - X[:, 9])
    y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.normal(eta, 0.3)
    assert robic.select(X, y, SPARSE, weights=counts, family=family).model == (3, 9)
    assert robic.select(X.repeat(counts, 0), y.repeat(counts), SPARSE, family=family).model == (
        3,
        9,
    )


def test_a_table_of_frequencies_counts_in_full():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (5000, 6))
    y = rng.random(5000) < expit(0.3 * (X[:, 1] - X[:, 4]))
    table, counts = np.unique(np.c_[X, y], axis=0, return_counts=True)
    found = robic.select(table[:, :6], table[:, 6], SPARSE, weights=counts, family="binomial")
    assert found.model == (1, 4)


def test_rare_events_on_repeated_patterns_count_in_full():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (10_000, 11))
    y = rng.random(10_000) < expit(-5.3 + 1.2 * X[:, 4])
    assert robic.select(X, y, SPARSE, family="binomial").model == (4,)


def test_kept_terms_and_groups_are_in_every_model_or_whole():
    chosen = robic.select(*wide(), robic.sparse(keep=[200, 3], groups=[[0, 100, 101]]))
    assert chosen.model == (0, 1, 3, 6, 10, 100, 101, 200)
    for model in chosen.models:
        assert {3, 200} <= set(model) and len({0, 100, 101} & set(model)) in (0, 3)


def test_factors_enter_whole_and_interactions_with_their_parts():
    rng = np.random.default_rng(4)
    table = pd.DataFrame(rng.normal(size=(200, 40))).add_prefix("x")
    for name in "fgh":
        table[name] = rng.choice(list("abcde"), 200)
    table["y"] = 2 * (table.f == "c") + table.x1 * table.x2 + table.x7 + rng.normal(size=200) / 3
    terms = " + ".join(table.columns[:-1])
    chosen = robic.select(f"y ~ {terms} + x1:x2 + x3:x4 + g:x5", table, SPARSE)
    assert set(chosen.model) == {"f", "x1", "x2", "x7", "x1:x2"}
    assert len(chosen.coef) == 9


def test_awkward_columns():
    rng = np.random.default_rng(5)
    X = rng.binomial(2, 0.15, (300, 500)).astype(float)
    X[:, 0], X[:, 1], X[:, 2] = 7, 0, X[:, 40]
    X[:, 3] = np.arange(300) % 50 == 1  # none of these rows is probed
    y = 5 * X[:, 3] + X[:, 2] - X[:, 90] + 0.4 * rng.normal(size=300)
    assert robic.select(X, y, SPARSE).model in [(2, 3, 90), (3, 40, 90)]


def test_a_wild_fit_does_not_hold_the_search_up():
    X = np.random.default_rng(0).normal(size=(9, 70)) * 1e-310
    y = np.round(5 * expit(X[:, 0] * 1e155 * 3e155))
    assert robic.select(X, y, robic.sparse(2), family="betabinomial", trials=5).model == ()


def test_a_separating_column_is_named():
    X, _ = wide()
    with pytest.warns(robic.FitWarning, match="the model 42 separates the data"):
        robic.select(X, X[:, 42] > 0, SPARSE, family="binomial")


def test_no_intercept_a_known_scale_and_no_noise():
    X, y = wide()
    assert robic.select(X + 1, y + 5.7, SPARSE, intercept=False).model == TRUE
    assert robic.select(X, y, SPARSE, scale=0.5).model == TRUE
    exact = robic.select(X, X[:, 8] - 2 * X[:, 250], SPARSE)
    assert (exact.model, exact.best.status) == ((8, 250), robic.Status.EXACT_FIT)


@seeded
@given(st.integers(0, 1000), st.integers(-100, 100), st.sampled_from("CF"))
def test_units_order_and_layout_do_not_matter(seed, exponent, layout):
    X, y = wide(seed, p=77)
    rng = np.random.default_rng(seed)
    order, units = rng.permutation(77), 2.0 ** rng.integers(-200, 200, 77)
    moved = np.array((X * units)[:, order], order=layout)
    found = robic.select(moved, y * 2.0**exponent, SPARSE).model
    assert tuple(sorted(order[list(found)])) == robic.select(X, y, SPARSE).model


def test_a_bad_value_is_named_even_in_a_column_that_is_not_chosen():
    X, y = wide()
    X[17, 299] = np.nan
    with pytest.raises(ValueError, match=r"column 299 of X is missing.*row 17"):
        robic.select(X, y, SPARSE)
    assert robic.select(X, y, SPARSE, missing="drop").model == TRUE


@pytest.mark.parametrize("search", [robic.sparse, robic.stepwise])
def test_a_wide_search_that_ends_at_max_size_warns(search):
    X, y = wide(p=40)
    with pytest.warns(robic.FitWarning, match="ended at max_size=3"):
        chosen = robic.select(X, y, search(max_size=3, keep=30), robic.ExtendedICB())
    assert {0, 30} < set(chosen.model) and "max_size=3" in repr(chosen)
    with pytest.warns(robic.FitWarning, match="max_size in 2 of 2 replicates"):
        robic.select_many(X, [y, -y], search(max_size=2), robic.ExtendedICB())
    assert not robic.select(X, y, search(max_size=7), robic.ExtendedICB()).best.notes


def test_a_small_search_that_ends_at_max_size_has_a_note():
    chosen = robic.select(*wide(p=11), robic.stepwise(max_size=2))
    assert "ended at max_size=2" in chosen.best.notes[0]


def test_a_batch_equals_single_calls_on_any_number_of_threads():
    X, Y = map(np.array, zip(*map(wide, range(5)), strict=True))
    Y[1], X[2, 0, 200] = Y[0], np.inf
    with pytest.warns(robic.FitWarning, match="in replicate 2, column 200"):
        one, two = (robic.select_many(X, Y, SPARSE, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert_array_equal(one.values, two.values)
    assert one.model_index[2] == -1
    for replicate in (0, 1, 4):
        alone = robic.select(X[replicate], Y[replicate], SPARSE)
        held = [0, *(column + 1 for column in alone.model)]
        assert one.models[one.model_index[replicate]] == alone.model
        assert_array_equal(one.coef[replicate, held], alone.coef)
        assert_allclose(one.stderr[replicate, held], alone.best.stderr)
        assert np.nanmin(one.values[replicate]) == np.nanmin(alone.values)


def test_other_criteria_judge_the_same_candidates():
    X, y = wide()
    rules = {"mean": robic.Averaged(), "plain": robic.ConsistentICB(), "own": lambda fit: fit.ic(1)}
    found = robic.select(X, y, SPARSE, rules)
    assert found["mean"].models == found["plain"].models == found["own"].models
    assert found["plain"].model == TRUE and set(found["own"].model) > set(TRUE)
    assert_allclose(found["mean"].coef[1:][list(TRUE)], found["plain"].coef[1:], atol=0.05)


def test_a_study(tmp_path):
    def scenario(rng):
        X = rng.normal(size=(60, 150))
        return X, 2 * X[:, 140] + rng.normal(size=60)

    study = robic.simulate(scenario, SPARSE, replicates=10, rng=0, checkpoint=tmp_path / "saved")
    for each in (study, robic.load_study(tmp_path / "saved")):
        assert "ExtendedICB" in repr(each.summary()) and "140" in repr(each.model_shares())


def test_the_estimators():
    X, y = wide(n=300)
    assert tuple(np.flatnonzero(DivergenceRegressor(models=SPARSE).fit(X, y).coef_)) == TRUE
    labels = np.random.default_rng(0).random(300) < expit(2 * X[:, 9] - 2 * X[:, 99])
    assert tuple(np.flatnonzero(DivergenceClassifier(models=SPARSE).fit(X, labels).coef_)) == (
        9,
        99,
    )


def test_fifty_thousand_columns_in_memory_near_their_own():
    X, y = wide(p=50_000)
    tracemalloc.start()
    chosen = robic.select(X, y, SPARSE, n_jobs=2)
    summary = repr(chosen)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert chosen.model == TRUE and peak < 1.3 * X.nbytes and summary.count("\n") < 60
    assert_array_equal(chosen.values, robic.select(X, y, SPARSE, n_jobs=1).values)


@pytest.mark.parametrize(
    ("n", "p", "share"), [(50, 20, 0), (400, 40, 0), (50, 40, 0.5), (50, 90, 1)]
)
@pytest.mark.parametrize("kind", ["subsets", "stepwise", "listed"])
def test_the_charge_is_that_of_the_extended_bic_and_none_in_a_small_search(kind, n, p, share):
    X, y = wide(n=n, p=p)
    search = {
        "subsets": robic.all_subsets(1),
        "stepwise": robic.stepwise(),
        "listed": [[column] for column in range(p)],
    }[kind]
    found = robic.select(X, y, search, robic.ConsistentICB(B=0, betas=[0]))
    for model, value in list(zip(found.models, found.values[:, 0], strict=True))[::7]:
        design = np.column_stack([np.ones(n), X[:, model]])
        squares, k = np.linalg.lstsq(design, y)[1].item(), len(model) + 2
        rise = (math.log(n) - 2) * k
        full = (rise + 2 * math.log(math.comb(p, len(model)))) / (1 - 1.5 * k / n)
        aic = n * (math.log(2 * math.pi * squares / n) + 1) + 2 * k
        assert value == pytest.approx(aic + rise + share * (full - rise))


def test_a_wide_stepwise_search_stops_near_the_truth():
    rng = np.random.default_rng(6)
    X = rng.normal(size=(80, 200))
    y = X[:, :3].sum(1) + rng.normal(size=80)
    assert robic.select(X, y, robic.stepwise(), robic.ConsistentICB()).model == (0, 1, 2)


def test_it_finds_the_true_terms_when_many_rows_are_shifted_a_little():
    found = 0
    for seed in range(12):
        X, y = wide(seed, p=1000)
        y[:30] += 6
        found += robic.select(X, y, SPARSE).model == TRUE
    assert found >= 6  # paths that trim only once find none


@pytest.mark.parametrize("unit", [1, 1e-12])
def test_precision_weights_guide_the_search(unit):
    sigma = np.where(np.arange(100) < 60, 30.0, 0.5)
    for seed in range(4):
        X, y = wide(seed)
        y[:60] += sigma[:60] * np.random.default_rng(seed + 100).normal(size=60)
        selection = robic.select(X, y, SPARSE, weights=unit / sigma**2, weight_kind="precision")
        assert selection.model == TRUE
