"""Units, shifts, row order and weights change nothing that they should not."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import FAMILIES, NARROW, WIDE_FAMILIES, at_rows, draw

import robic

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 10**6)
units = st.floats(-100, 100).map(lambda exponent: 10.0**exponent)
shifts = st.floats(-1e9, 1e9)
divergences = st.sampled_from(["dpd", "gamma"])
rules = st.sampled_from(
    [robic.ICB(), robic.GIC(), robic.BIC(), robic.ICB(penalty="expected"), robic.ConsistentICB(),
     robic.Averaged()]
)  # fmt: skip


def assert_same_choice(first, second):
    assert (first.model, first.beta) == (second.model, second.beta)
    assert_array_equal(first.best.outliers, second.best.outliers)


@quick
@given(seeds, units, st.tuples(units, units, units), rules, divergences, st.booleans())
def test_rescaling(seed, unit, column_units, rule, divergence, exponential):
    X, y, _, options = draw("exponential" if exponential else "gaussian", 90, 3, seed, 0.1)
    options["divergence"] = divergence
    plain = robic.select(X, y, robic.nested(), rule, **options)
    scaled = robic.select(X * column_units, y * unit, robic.nested(), rule, **options)
    assert_same_choice(plain, scaled)
    assert_allclose(
        scaled.predict(X * column_units), unit * plain.predict(X), rtol=1e-5, atol=1e-8 * unit
    )
    factors = np.r_[1, column_units][: len(plain.best.coef)] / (1 if exponential else unit)
    assert_allclose(scaled.best.stderr * factors, plain.best.stderr, rtol=1e-5)


@quick
@given(seeds, shifts, shifts, rules)
def test_shifting(seed, y_shift, x_shift, rule):
    X, y, _, _ = draw("gaussian", 90, 1, seed, 0.1)
    models = robic.polynomials(range(1, 4))
    plain, moved = (
        robic.select(X, y, models, rule),
        robic.select(X + x_shift, y + y_shift, models, rule),
    )
    assert_same_choice(plain, moved)
    assert_allclose(moved.predict(X + x_shift) - y_shift, plain.predict(X), atol=1e-4)


@quick
@given(seeds, st.sampled_from(FAMILIES))
def test_row_order(seed, family):
    X, y, _, options = draw(family, 150, 2, seed, 0.05)
    order = np.random.default_rng(seed).permutation(len(y))
    shuffled = {k: v[order] if k == "trials" else v for k, v in options.items()}
    plain = robic.fit(X, y, beta=0.3, **options)
    assert_allclose(robic.fit(X[order], y[order], beta=0.3, **shuffled).coef, plain.coef, atol=1e-8)


@quick
@given(seeds, st.sampled_from(FAMILIES), divergences)
def test_weights_repeat_rows_and_zero_drops_them(seed, family, divergence):
    X, y, _, options = draw(family, 120, 2, seed, 0.05)
    weights = np.random.default_rng(seed).integers(0, 4, len(y))
    options |= {"divergence": divergence, "criterion": robic.ICB(betas=[0.2, 0.4])}
    copies = {k: v.repeat(weights) if k == "trials" else v for k, v in options.items()}
    repeated = robic.select(X.repeat(weights, 0), y.repeat(weights), **copies)
    X[weights == 0], y[weights == 0] = np.inf, np.nan
    weighted = robic.select(X, y, weights=weights, **options)
    assert_allclose(weighted.values, repeated.values, rtol=1e-6, atol=1e-5)
    for name in ("coef", "scale", "stderr", "n", "efficiency"):
        assert_allclose(
            getattr(weighted.best, name), getattr(repeated.best, name), rtol=1e-6, atol=1e-9
        )
    assert_allclose(weighted.best.H(), repeated.best.H(), rtol=1e-6, atol=1e-9)
    assert_array_equal(weighted.best.outliers.repeat(weights), repeated.best.outliers)


@pytest.mark.parametrize("family", FAMILIES)
def test_an_offset_takes_over_part_of_a_coefficient(family):
    X, y, _, options = draw(family, 200, contamination=0.05)
    plain = robic.fit(X, y, beta=0.4, **options)
    moved = robic.fit(X, y, beta=0.4, offset=2 + 3 * X[:, 0], **options)
    assert_allclose(moved.coef, plain.coef - [2, 3, 0], atol=1e-8)
    assert_allclose(moved.fitted, plain.fitted, atol=1e-7)
    assert_allclose(moved.predict(X, offset=2 + 3 * X[:, 0]), plain.predict(X), atol=1e-7)
    with pytest.raises(ValueError, match="offset"):
        moved.predict(X)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_column_of_ones_is_an_intercept(family):
    X, y, _, options = draw(family, 200, contamination=0.05)
    own = robic.fit(np.c_[np.ones(200), X], y, beta=0.4, intercept=False, **options)
    assert_allclose(own.coef, robic.fit(X, y, beta=0.4, **options).coef, atol=1e-8)


def test_polynomials_without_an_intercept_start_at_the_first_power():
    X, y, _, _ = draw("gaussian", 100, 1, contamination=0.1)
    X = X + 3
    best = robic.select(X, y, robic.polynomials([3]), robic.AICR(0.4), intercept=False).best
    plain = robic.fit(X ** [1, 2, 3], y, beta=0.4, intercept=False)
    assert best.names == ["x", "x^2", "x^3"]
    assert_allclose([best.coef, best.stderr], [plain.coef, plain.stderr], rtol=1e-7)
    assert_allclose(best.H(), plain.H(), rtol=1e-6)


# The defaults, the families with a dispersion, and the variance model

kinds = st.sampled_from([*FAMILIES, *WIDE_FAMILIES, "variance"])
betas = st.sampled_from(["auto", "auto", 0, 0.3])


def draw_kind(kind, seed, left_to_robic):
    X, y, _, options = draw(kind, 150, 2, seed, 0.05)
    if left_to_robic:
        options.pop("dispersion", None)
        options["family"] = NARROW.get(kind, options.get("family", "gaussian"))
    return X, y, options


def assert_same_decisions(first, second):
    assert (first.family, first.beta) == (second.family, second.beta)
    assert_allclose(first.dispersion, second.dispersion, rtol=1e-5)
    assert len(first.scale_coef) == len(second.scale_coef)


@quick
@given(seeds, kinds, betas, divergences, st.booleans())
def test_defaults_take_weights_as_repeated_rows_in_any_order(seed, kind, beta, divergence, left):
    X, y, options = draw_kind(kind, seed, left)
    options |= {"beta": beta, "divergence": divergence}
    rng = np.random.default_rng(seed)
    weights = rng.integers(0, 4, len(y))
    rows = rng.permutation(np.repeat(np.arange(len(y)), weights))
    weighted = robic.fit(X, y, weights=weights, **options)
    repeated = robic.fit(X[rows], y[rows], **at_rows(options, rows))
    assert_same_decisions(weighted, repeated)
    for name in ("coef", "stderr", "scale_coef"):
        assert_allclose(getattr(weighted, name), getattr(repeated, name), rtol=1e-5, atol=1e-7)
    new = {name: options.get(name) for name in ("trials", "dispersion")}
    ends = [fit.predict_interval(X, **new) for fit in (weighted, repeated)]
    assert_allclose(*ends, rtol=1e-5, atol=1e-6)
    assert weighted.notes == repeated.notes


@quick
@given(seeds, kinds, betas, units, st.tuples(units, units), st.booleans())
def test_defaults_do_not_depend_on_units(seed, kind, beta, unit, column_units, left):
    X, y, options = draw_kind(kind, seed, left)
    plain = robic.fit(X, y, beta=beta, **options)
    if kind not in ("gaussian", "variance", "exponential", "gamma"):
        unit = 1
    if "dispersion" in options:
        options["dispersion"] = options["dispersion"] * column_units[1]
    scaled = robic.fit(X * column_units, y * unit, beta=beta, **options)
    assert_same_decisions(plain, scaled)
    assert_array_equal(plain.outliers, scaled.outliers)
    assert_allclose(scaled.fitted / unit, plain.fitted, rtol=1e-5, atol=1e-6)
    factors = np.array(column_units) / (unit if plain.family == "gaussian" else 1)
    assert_allclose(scaled.stderr[1:] * factors, plain.stderr[1:], rtol=1e-5)
    assert [note[:30] for note in scaled.notes] == [note[:30] for note in plain.notes]


@quick
@given(seeds, st.integers(8, 1024), st.sampled_from([2, 7, 10**9]), st.booleans(), st.booleans())
def test_a_column_is_centred_at_its_weighted_median(seed, n, levels, weighted, ordered):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, levels, n).astype(float)
    x[:2] = 0, 1
    x = np.sort(x) if ordered else x
    weights = rng.integers(1, 9, n) if weighted else None
    fit = robic.fit(x, rng.normal(size=n), beta=0, weights=weights)
    centre = np.quantile(x, 0.5, weights=weights, method="inverted_cdf")
    assert fit.estimate.linear.scaling[0, 0, 0] == centre
