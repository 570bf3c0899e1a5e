"""Formulas and column types against least squares and statsmodels, for fits and for new rows."""

import copy
import datetime
import pickle
import tracemalloc
import warnings
from decimal import Decimal
from functools import partial
from math import log  # noqa: F401  (it must not hide the formulas' own log)

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import robic

N = 160
LIBRARIES = {
    "pandas": lambda frame: frame,
    "nullable": pd.DataFrame.convert_dtypes,
    "arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda frame: frame.astype(object),
    "polars": pl.from_pandas,
    "pyarrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "dict": lambda frame: frame.to_dict("list"),
}
every_library = pytest.mark.parametrize("held", LIBRARIES.values(), ids=LIBRARIES)


@pytest.fixture
def d():
    rng = np.random.default_rng(5)
    data = pd.DataFrame({"x": rng.uniform(1, 9, N), "z": rng.normal(size=N)})
    data["g"], data["h"] = rng.choice(list("abc"), N), rng.choice(list("uvw"), N)
    data["k"], data["b"] = rng.choice([10, 20, 100], N), rng.random(N) < 0.5
    data["y"] = data.x + 2 * (data.g == "b") + 3 * (data.h == "w") + rng.normal(size=N)
    return data


def ols(y, *columns):
    design = np.column_stack([np.ones(len(y)), *columns]).astype(float)
    return np.linalg.lstsq(design, np.asarray(y, float))[0]


mle = partial(robic.fit, beta=0)


# Column types


@every_library
def test_every_kind_of_column_with_gaps(d, held):
    d = d.astype({"k": "Int8", "b": "boolean"})
    for row, name in enumerate(["x", "g", "k", "b", "y"]):
        d.loc[row, name] = None
    fit, e = mle("y ~ x + g + C(k) + b", held(d), missing="drop"), d[5:]
    assert_allclose(fit.coef, ols(e.y, e.x, e.g == "b", e.g == "c", e.k == 20, e.k == 100, e.b))
    if held is not LIBRARIES["dict"]:  # a list has no type of its own
        assert fit.names[4:] == ["C(k)[T.20]", "C(k)[T.100]", "b"]
    predicted, interval = fit.predict(held(d)), fit.predict_interval(held(d))
    assert_allclose(predicted[5:], fit.fitted)
    assert_array_equal(np.isnan(predicted), np.arange(N) < 4)
    assert_array_equal(np.isnan(interval).all(1), np.arange(N) < 4)
    assert np.isnan(fit.predict_interval(held(d[1:2]))).all()

    plain, e = mle(held(d[["x", "k", "b", "y"]]), "y", missing="drop"), d.drop([0, 2, 3, 4])
    assert_allclose(plain.coef, ols(e.y, e.x, e.k, e.b))
    assert_allclose(plain.predict(held(d))[e.index], plain.fitted)
    assert np.isnan(plain.predict(held(d[:1]))).all()


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow", "dict"])
def test_decimals_are_numbers(d, library):
    expected = ols(d.y, d.x.round(2))
    data = LIBRARIES[library](d[["y"]].assign(x=[Decimal(f"{x:.2f}") for x in d.x]))
    assert_allclose(mle("y ~ x", data).coef, expected)
    assert_allclose(mle(data, "y").coef, expected)


@pytest.mark.parametrize("kind", ["int8", "uint8", "uint64", "Int8", "float16"])
def test_small_types_do_not_overflow(d, kind):
    k, j = d.k.astype(float), d.x.round() * 12
    fit = mle("y ~ k:j + I(k - j) + I(j**10)", d.assign(k=k.astype(kind), j=j.astype(kind)))
    assert_allclose(fit.coef, ols(d.y, k - j, (j / 100) ** 10, k * j) / [1, 1, 1e20, 1])


@pytest.mark.parametrize("library", ["pandas", "arrow-backed", "polars", "pyarrow", "dict"])
def test_dates_are_refused_by_name_but_may_be_used(d, library):
    days = [datetime.date(2020, 1, 1) + datetime.timedelta(day) for day in range(N)]
    data = LIBRARIES[library](d.assign(sold=days))
    with pytest.raises(TypeError, match="'sold' holds dates"):
        mle("y ~ sold", data)
    fit = mle("y ~ I((sold - sold.min()).dt.days)", data)
    assert_allclose(fit.coef, ols(d.y, np.arange(N)))
    assert_allclose(fit.predict({"sold": days[7:9]}), fit.fitted[7:9])


def test_periods_are_dates(d):
    with pytest.raises(TypeError, match="'month' holds dates"):
        mle("y ~ month", d.assign(month=pd.period_range("2020", periods=N, freq="M")))


def test_text_among_numbers_is_named(d):
    d["x"] = d.x.astype(object).where(d.index != 3, "n/a")
    with pytest.raises(TypeError, match=r"'x'.*n/a"):
        mle("y ~ x", d)
    with pytest.raises(TypeError, match=r"'x'.*n/a"):
        mle(d[["x"]], d.y)


@pytest.mark.parametrize("term", ["g", "C(g)"])
def test_levels_keep_their_order_and_need_a_row(d, term):
    d["g"] = pd.Categorical(d.g, ["none", "c", "b", "a"])
    d.loc[d.g == "c", "z"] = np.nan
    fit, e = mle(f"y ~ {term}", d, offset="z", missing="drop"), d.dropna()
    assert fit.names == ["Intercept", f"{term}[T.a]"]
    assert_allclose(fit.coef, ols(e.y - e.z, e.g == "a"))


@every_library
@pytest.mark.parametrize("kind", [int, float, str, "category"])
def test_a_level_may_come_back_in_another_type(d, held, kind):
    fit = mle("y ~ x * k", d.astype({"k": "category"}))
    assert_allclose(fit.predict(held(d[:2].astype({"k": kind}))), fit.fitted[:2])
    with pytest.raises(ValueError, match=r"'k' has the level '?7"):
        fit.predict(held(d[:2].assign(k=7).astype({"k": kind})))


def test_a_number_may_come_back_as_a_category(d):
    fit = mle("y ~ k", d)
    assert_allclose(fit.predict(d.astype({"k": "category"})), fit.fitted)
    with pytest.raises(TypeError, match="column 'k'"):
        fit.predict(d.assign(k="many"))


def test_values_outside_the_stated_levels_are_refused(d):
    fit = mle("y ~ C(g, levels=['c', 'b', 'a'])", d)
    assert_allclose(fit.coef, ols(d.y, d.g == "b", d.g == "a"))
    with pytest.raises(ValueError, match="level 'c'"):
        mle("y ~ C(g, levels=['a', 'b'])", d)


# Missing values


@pytest.mark.parametrize("name", ["Treatment", "scale", "C", "a.b", "a b"])
@pytest.mark.parametrize("term", ["`{0}`", "C(`{0}`, Treatment('a'))", "Q('{0}')"])
def test_a_gap_is_found_under_any_name(d, name, term):
    d.loc[4, "g"] = None
    data, formula, e = d.rename(columns={"g": name}), f"y ~ {term.format(name)}", d.dropna()
    with pytest.raises(ValueError, match="missing value in row 4"):
        mle(formula, data)
    fit = mle(formula, data, missing="drop")
    assert_allclose(fit.coef, ols(e.y, e.g == "b", e.g == "c"))
    assert_allclose(fit.predict(data), np.insert(fit.fitted, 4, np.nan))


@pytest.mark.parametrize(
    ("term", "column"),
    [
        ("C(g.map({'a': 'p', 'b': 'q'}))", lambda d: d.g.map({"a": 0, "b": 1})),
        ("pd.cut(z, [-0.5, 0, 0.5])", lambda d: (d.z > 0).where(d.z.abs() < 0.5)),
        ("log(z)", lambda d: np.log(d.z.where(d.z > 0))),
        ("I(x > 5)", lambda d: (d.x > 5).where(d.x.notna())),
        ("lag(x)", lambda d: d.x.shift()),
        ("scale(x.diff())", lambda d: (d.x.diff() - d.x.diff().mean()) / d.x.diff().std()),
    ],
)
def test_gaps_that_arise_in_a_term(d, term, column):
    d.loc[9, "x"] = np.nan
    with pytest.raises(ValueError, match="missing value"):
        mle(f"y ~ {term}", d)
    e = d.assign(term=column(d)).dropna(subset="term")
    fit = mle(f"y ~ {term}", d, missing="drop")
    assert fit.row_labels.equals(e.index)
    assert_allclose(fit.coef, ols(e.y, e.term))
    if "lag" not in term and "diff" not in term:  # those warn, as they depend on other rows
        assert_allclose(fit.predict(d), pd.Series(fit.fitted, e.index).reindex(d.index))


def test_a_term_may_fill_its_gaps(d):
    d.loc[9, "x"] = np.nan
    assert_allclose(mle("y ~ x.fillna(5)", d).coef, ols(d.y, d.x.fillna(5)))


def test_transforms_learn_from_the_complete_rows(d):
    d.loc[d.x > 8, "y"] = np.nan
    formula = "y ~ center(x) + bs(z, df=4)"
    assert_allclose(mle(formula, d, missing="drop").coef, mle(formula, d.dropna()).coef)


# The code in a formula


@pytest.mark.parametrize(
    "terms",
    [
        "bs(x, df=5)",
        "0 + bs(x, df=5, include_intercept=True) + g",
        "cr(x, df=4, constraints='center')",
        "poly(x, 3):g",
        "C(g, contr.sum) * standardize(x)",
        "C(g, contr.poly) + C(h, contr.helmert)",
        "g / x + 2:z",
        "(x + g + h)**2",
        "(x)**2 + C(x > 5)",
        "0 + hashed(x, levels=2)",
        "np.c_[x, z] + x.map(lambda v: abs(v - 4))",
    ],
)
def test_the_columns_are_those_of_formulaic(d, terms):
    import formulaic

    matrix = formulaic.model_matrix(terms, d, context={})
    fit = robic.fit(f"y ~ {terms}", d, beta=0.1)
    assert fit.names == list(matrix.columns)
    assert_allclose(matrix.to_numpy(float) @ fit.coef, fit.fitted)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(d[3:4]), fit.fitted[3:4])


@pytest.mark.parametrize(
    "term", ["I(x - x.mean())", "I((x - np.median(x)) / x.std())", "I(x > x.quantile(0.3))"]
)
def test_summaries_are_those_of_the_training_rows(d, term):
    fit, rows = mle(f"y ~ {term}", d), d.nlargest(3, "x")
    assert_allclose(fit.predict(rows), fit.fitted[rows.index])


@pytest.mark.parametrize("term", ["x.rank()", "x.cumsum()", "demean(x)", "above_median(x)"])
def test_a_term_that_depends_on_other_rows_warns_at_predict(d, term):
    def demean(values):
        return values - values.mean()

    def above_median(values):
        return values > values.median()

    fit = mle(f"y ~ {term}", d)
    with pytest.warns(robic.FitWarning, match="depends on the other rows"):
        fit.predict(d[:5])


def test_the_callers_names(d):
    knots, scale, w = [4.0], 2.0, d.z.to_numpy()  # noqa: F841

    def hinge(values, at):
        return np.maximum(values - at, 0)

    fit = mle("y ~ hinge(x, knots[0]) + scale(log(x), scale=scale) + w", d)
    expected = ols(d.y, hinge(d.x, 4), (np.log(d.x) - np.log(d.x).mean()) / 2, d.z)
    assert_allclose(fit.coef, expected)
    knots[0] = 7.0
    assert_allclose(copy.deepcopy(fit).predict(d.assign(w=d.z)), fit.fitted)
    with pytest.raises(ValueError, match="no column 'w'"):
        fit.predict(d)
    restored = pickle.loads(pickle.dumps(fit))
    assert_array_equal(restored.coef, fit.coef)
    with pytest.raises(ValueError, match="'hinge', which could not be pickled"):
        restored.predict(d.assign(w=d.z))


def test_the_predictor_holds_no_rows(d):
    formula = "y ~ scale(x) + g * np.abs(z - z.mean())"
    small, large = (len(pickle.dumps(mle(formula, e).predictor)) for e in (d, pd.concat([d] * 50)))
    assert large < small + 10 * N  # a fifth of a byte per row


@pytest.mark.parametrize("square", ["x**2", "x ^ 2", "`x`**2", "abs(x)**2"])
def test_a_power_of_one_variable_is_that_power(d, square):
    assert_allclose(mle(f"y ~ x + {square}", d).coef, ols(d.y, d.x, d.x**2))


def test_a_dot_leaves_out_columns_with_another_part(d):
    data = d[["x", "z", "k", "y"]].rename(columns={"y": "scale"})
    assert mle("scale ~ .", data, weights="k", offset="z").names == ["Intercept", "x"]
    assert mle("center(scale) ~ . - x + offset(log(k))", data).names == ["Intercept", "z"]


def test_an_offset_in_the_formula(d):
    d["c"] = np.random.default_rng(0).poisson(d.k * np.exp(0.3 * d.z))
    expected = sm.GLM(d.c, sm.add_constant(d.z), sm.families.Poisson(), exposure=d.k).fit()
    fit = mle("c ~ z + offset(log(k))", d, family="poisson")
    assert_allclose(fit.coef, expected.params, atol=1e-6)
    assert_allclose(fit.predict(d[:9]), expected.fittedvalues[:9], rtol=1e-6)


@every_library
def test_binomial_responses(d, held):
    rng = np.random.default_rng(0)
    d["won"] = rng.binomial(d.k, 1 / (1 + np.exp(-d.z)))
    d["lost"], d["paid"] = d.k - d.won, np.where(rng.logistic(size=N) < d.z, "yes", "no")
    design = sm.add_constant(d.z)
    expected = sm.GLM(d[["won", "lost"]], design, sm.families.Binomial()).fit().params
    assert_allclose(mle("won + lost ~ z", held(d), family="binomial").coef, expected, atol=1e-6)
    expected = sm.Logit(d.paid == "yes", design).fit(disp=0).params
    for X, y in (("paid ~ z", held(d)), (held(d[["z", "paid"]]), "paid"), (d.z, list(d.paid))):
        assert_allclose(mle(X, y, family="binomial").coef, expected, atol=1e-6)
    gappy = mle([*d.z, 0], np.array([*d.paid, None]), family="binomial", missing="drop")
    assert_allclose(gappy.coef, expected, atol=1e-6)
    d["paid"] = pd.Categorical(d.paid, ["yes", "no"])
    for X, y in (("paid ~ z", d), (d.z, d.paid), (d.z, d.paid.array)):
        assert_allclose(mle(X, y, family="binomial").coef, -expected, atol=1e-6)


# Searches


@pytest.mark.parametrize(
    "terms",
    ["0 + g + h", "0 + h + x + g", "x:g + x:h", "g + g:h + g:C(k)", "0 + g * h + x", "h + g:h + g"],
)
@pytest.mark.parametrize("search", ["subsets", "stepwise", "backward", "nested", "listed"])
def test_each_candidate_equals_its_own_formula(d, terms, search):
    labels = robic.select(f"y ~ {terms}", d, robic.nested(), robic.AIC()).models[-1]
    models = {
        "subsets": robic.all_subsets(),
        "stepwise": robic.stepwise(),
        "backward": robic.stepwise("backward"),
        "nested": robic.nested(),
        "listed": [[label] for label in labels] + [labels[1:]],
    }[search]
    selection = robic.select(f"y ~ {terms}", d, models, robic.AIC())
    for model, value in zip(selection.models, selection.values[:, 0], strict=True):
        formula = " + ".join(["y ~ 0" if terms.startswith("0") else "y ~ 1", *model])
        own = robic.select(formula, d, None, robic.AIC())
        assert_allclose(value, own.values[0, 0], err_msg=formula)
        if model == selection.model:
            assert selection.names == own.names
            assert_allclose(selection.coef, own.coef)
            assert_allclose(selection.predict(d), own.best.fitted)
            assert selection.best.wald_test(model[-1]).df == own.best.wald_test(model[-1]).df


def test_nested_models_over_several_formulas(d):
    selection = robic.select(["y ~ x:g", "y ~ x + z"], d, robic.nested(), robic.AIC())
    assert selection.models == [("x",), ("x", "z"), ("x", "z", "x:g")]
    own = robic.select("y ~ x + z + x:g", d, robic.nested(), robic.AIC())
    assert_allclose(selection.values, own.values)


def test_a_chosen_formula_needs_only_its_own_columns(d):
    d["y"] = d.z + 3 * (d.h == "w")
    selection = robic.select(["y ~ g:h", "y ~ h"], d, None, robic.BIC())
    assert_allclose(selection.predict(d[["h"]]), mle("y ~ h", d).fitted)


def test_an_interaction_needs_main_effects_that_are_grouped(d):
    models = robic.select("y ~ x * g + z", d, robic.all_subsets(groups=[["x", "z"]])).models
    assert [model for model in models if "x:g" in model] == [("x", "g", "z", "x:g")]


@pytest.mark.parametrize("max_size", [None, 3])
def test_a_backward_search_needs_more_rows_than_columns(max_size):
    X = np.random.default_rng(0).normal(size=(20, 25))
    with pytest.raises(robic.FitError, match="too few rows for a backward search"):
        robic.select(X, X[:, 3], robic.stepwise("backward", max_size))


def test_formulas_as_models_do_not_override_the_response(d):
    assert robic.select(d, "y", ["y ~ x", "y ~ z"]).model == "y ~ x"
    for y in ("z", d.z):
        with pytest.raises(ValueError, match="conflicts with the formulas"):
            robic.select(d, y, ["y ~ x"])


# New rows


def test_a_series_is_matched_by_name_or_label(d):
    for fit in (mle(d[["x", "z"]], d.y), mle("y ~ x + z + g", d)):
        assert_allclose(fit.predict(d.iloc[5][::-1]), fit.fitted[5:6])
        with pytest.raises(ValueError, match="no column 'z'"):
            fit.predict(d.iloc[5].drop("z"))
    for fit in (mle(d[["x"]], d.y), mle(d.x, d.y), mle("y ~ x", d)):
        assert_allclose(fit.predict(pl.from_pandas(d.x)), fit.fitted)
        assert_allclose(fit.predict(d.iloc[5]), fit.fitted[5:6])
        with pytest.raises(ValueError, match="no column 'x'"):
            fit.predict(d.z)


def test_options_with_other_row_labels_are_refused(d):
    with pytest.raises(ValueError, match="different row labels"):
        mle("y ~ x", d, offset="z").predict(d.sort_values("x"), offset=d.z)
    with pytest.raises(ValueError, match="different row labels"):
        robic.fit_many(d[["x"]], [d.y], offset=d.z[::-1])
    batch = robic.fit_many(d[["x", "z"]], [d.y], offset="z", beta=0)
    assert_allclose(batch.coef[0], ols(d.y - d.z, d.x))


@pytest.mark.parametrize("family", ["gaussian", "poisson", "exponential"])
def test_a_gap_in_an_array_predicts_nan(d, family):
    fit = mle(d.x.to_numpy(), d.k.to_numpy(), family=family)
    for call in (fit.predict, fit.predict_interval):
        results = call([2.0, np.nan, 3.0], offset=[0, 0, np.nan])
        assert_array_equal(results[:1], call([2.0]))
        assert np.isnan(results[1:]).all() and np.isnan(call([np.nan])).all()


def test_predict_leaves_the_warning_filters_alone(d):
    seen = []

    def spy(values):
        seen.append(list(warnings.filters))
        return values

    mle("y ~ spy(x) + g", d).predict(d)
    assert seen[-1] == warnings.filters


# Refusals


@pytest.mark.parametrize("term", ["id", "C(id)", "x:id", "left:right"])
def test_too_many_levels_are_refused_before_they_are_encoded(term):
    rows = np.arange(10_000)
    data = pd.DataFrame({"id": rows // 2, "left": rows % 90, "right": rows % 89}).astype(str)
    data["x"] = data["y"] = np.sin(rows)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"(id\)?|left)' has (5,000|90) levels"):
            robic.fit(f"y ~ {term}", data)
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "terms", [" * ".join("abcdefghijklmnopqrst"), f"({' + '.join('abcdefghijklmnopqrst')})**20"]
)
def test_a_huge_expansion_is_refused_before_it_is_made(d, terms):
    with pytest.raises(ValueError, match="over 5,000 terms"):
        robic.fit(f"y ~ {terms}", d)


def test_separation_names_its_cause(d):
    with pytest.raises(robic.FitError, match="column 'x' splits"):
        robic.fit(d[["z", "x"]], d.x > 5, family="binomial")


def test_a_caret_inside_a_call_is_never_taken_for_the_bits_of_an_integer():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"k": rng.integers(9, size=40), "y": rng.normal(size=40)})
    for term in ("I(k^2)", "np.log(1 + k^2)", "I((k / 2)^2)"):
        with pytest.raises(ValueError, match=r"write \*\* for a power"):
            robic.fit(f"y ~ {term}", frame)
    either = robic.fit("y ~ I((k > 2) ^ (k > 5))", frame, beta=0)
    assert_allclose(either.coef.sum(), frame.y[frame.k.between(3, 5)].mean())


def test_nesting_is_the_interaction_alone(d):
    assert robic.fit("y ~ x %in% g", d).names == robic.fit("y ~ x:g", d).names
