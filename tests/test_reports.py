"""Tail probabilities, hypotheses as users type them, and the figures of summaries."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import robic
from robic.families import FAMILIES, Law
from robic.inference.student import t_tail


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(120, 3)), columns=["a", "b", "my var"])
    table["g"] = rng.choice(["p", "q r", "s=t"], 120)
    return table.assign(y=1 + table.a + 0.8 * table.b + rng.normal(size=120))


def test_gaussian_tails_are_the_level_of_the_interval_that_ends_there(frame):
    fit, new = robic.fit("y ~ a + b", frame, beta=0), frame.head(5)
    for end in fit.predict_interval(new, 0.9).T:
        assert fit.tail_probability(new, end) == pytest.approx(0.1)
    assert fit.tail_probability(new, fit.predict(new)) == pytest.approx(1)
    assert fit.tail_probability(new, "y") == pytest.approx(fit.tail_probability(new, new.y.values))


@pytest.mark.parametrize("family", list(FAMILIES))
def test_tails_tend_to_scipys(family):
    rng, x = np.random.default_rng(1), np.linspace(0, 1, 20_000)
    trials = {"trials": 12} if FAMILIES[family].has_trials else {}
    y = FAMILIES[family].draw(rng, Law(0.5 + x, 12, 1.0 if family == "exponential" else 0.3))
    fit = robic.fit(x, y, family=family, beta=0, **trials)
    x, y, alpha = x[::500], y[::500], fit.dispersion
    mean = fit.predict(x)
    law = {
        "gaussian": lambda: stats.norm(mean, fit.scale),
        "poisson": lambda: stats.poisson(mean),
        "negbin": lambda: stats.nbinom(1 / alpha, 1 / (1 + alpha * mean)),
        "binomial": lambda: stats.binom(12, mean),
        "betabinomial": lambda: stats.betabinom(12, mean / alpha, (1 - mean) / alpha),
        "exponential": lambda: stats.expon(scale=mean),
        "gamma": lambda: stats.gamma(1 / alpha, scale=alpha * mean),
    }[family]()
    expected = np.minimum(2 * np.minimum(law.cdf(y), law.sf(y - hasattr(law.dist, "pmf"))), 1)
    assert fit.tail_probability(x, y, **trials) == pytest.approx(expected, rel=0.01)


def test_tails_follow_a_variance_model_and_keep_gaps():
    rng, x = np.random.default_rng(2), np.linspace(0, 1, 2000)
    fit = robic.fit(x, x + np.exp(3 * x) * rng.normal(size=2000), dispersion=x)
    new = np.array([0, 1, np.nan, 0.5])
    found = fit.tail_probability(new, [2, 1 + 2 * np.exp(3), 0, np.nan], dispersion=new)
    assert found[:2] == pytest.approx(0.046, abs=0.02)
    assert np.isnan(found[2:]).all()


def test_tails_of_a_curve_and_of_a_density(frame):
    line = robic.Curve(lambda x, a, b: a + b * x, start=[0, 0])
    fits = (robic.fit(frame.a.values, frame.y.values, model=m, beta=0.3) for m in (line, None))
    curved, linear = (fit.tail_probability([0, np.nan, 1], [4, 0, 1]) for fit in fits)
    assert curved == pytest.approx(linear, rel=1e-3, nan_ok=True)

    fit = robic.fit(None, frame.y, model=robic.Density(stats.logistic))
    law = stats.logistic(*fit.coef)
    assert fit.tail_probability(None, law.ppf([0.01, 0.8])) == pytest.approx([0.02, 0.4])


def test_tails_of_an_exact_fit():
    fit = robic.fit(np.arange(20), 2.0 * np.arange(20))
    assert fit.tail_probability([3, 3], [6, 6.1]).tolist() == [1, 0]


def test_tails_refuse_what_cannot_be_scored():
    fit = robic.fit(np.arange(8), [1, 0, 2, 1, 3, 2, 4, 3], family="poisson")
    with pytest.raises(ValueError, match="X has 2 rows but y has 1"):
        fit.tail_probability([1, 2], [1])
    with pytest.raises(ValueError, match="holds -1"):
        fit.tail_probability([1], [-1])


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        ("I(a**2)", ["I(a ** 2)"]),
        ("{a**2}", None),
        ("b : a", ["a:b"]),
        ("`my var`", ["my var"]),
        ('C(g,Treatment("p"))', ["C(g, Treatment('p'))[T.q r]", "C(g, Treatment('p'))[T.s=t]"]),
    ],
)
def test_a_term_is_found_as_it_was_typed(frame, typed, names):
    fit = robic.fit(f"y ~ a + b + {typed.replace('b : a', 'a:b')}", frame)
    assert fit.wald_test(typed) == fit.wald_test(names or fit.names[3:])


@pytest.mark.parametrize(
    ("text", "contrasts", "value"),
    [
        ("a = b = 1", [{"a": 1, "b": -1}, {"b": 1}], [0, 1]),
        ("a = b", [{"a": 1, "b": -1}], 0),
        ("2*(a - b) == 1e-1", [{"a": 2, "b": -2}], 0.1),
        ("a + b = 2, I(a**2) = -.5", [{"a": 1, "b": 1}, {"I(a ** 2)": 1}], [2, -0.5]),
        ("g[T.q r] = g[T.s=t]/2", [{"g[T.q r]": 1, "g[T.s=t]": -0.5}], 0),
        (["`my var` = a:b", "a"], [{"my var": 1, "a:b": -1}, {"a": 1}], 0),
    ],
)
def test_an_equation_is_its_contrast(frame, text, contrasts, value):
    fit = robic.fit("y ~ a * b + I(a**2) + g + `my var`", frame)
    matrix = [[row.get(name, 0) for name in fit.names] for row in contrasts]
    assert fit.wald_test(text) == pytest.approx(fit.wald_test(matrix, value))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = c", "no coefficient 'c'"),
        ("a = ab", "no coefficient 'ab'"),
        ("a - b", "no coefficient 'a - b'"),
        ("a * b = 1", "not a linear equation"),
        ("a = (b", "not a linear equation"),
        ("a =", "not a linear equation"),
        ("a / 0 = 1", "not a linear equation"),
        ("a ** 2 = 1", "not a linear equation"),
        ("a = a", "not linearly independent"),
    ],
)
def test_a_wrong_equation_is_refused(frame, text, message):
    with pytest.raises(ValueError, match=message):
        robic.fit("y ~ a + b", frame).wald_test(text)


def test_the_summary_agrees_with_least_squares(frame):
    fit, ols = robic.fit("y ~ a + b", frame, beta=0), smf.ols("y ~ a + b", frame).fit("pinv", "HC2")
    assert fit.r_squared == pytest.approx(ols.rsquared)
    assert fit.table()["t"] == pytest.approx(ols.tvalues.to_numpy())
    assert f"Wald {2 * ols.fvalue:.4g} on 2 df" in repr(fit)
    assert f"Residuals: min {ols.resid.min():.4g}, " in repr(fit)


def test_r_squared_ignores_outliers_and_units(frame):
    for unit in (1e-200, 1e200):
        spoiled = frame.assign(y=unit * (frame.y + 50 * (frame.index < 10)))
        fit = robic.fit("y ~ a + b", spoiled)
        clean = smf.ols("y ~ a + b", frame[~fit.outliers]).fit()
        assert fit.r_squared == pytest.approx(clean.rsquared, abs=0.005)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma", "binomial"])
def test_r_squared_gives_no_credit_for_an_offset(family):
    rng = np.random.default_rng(0)
    x, offset = rng.normal(size=500), rng.normal(0, 1.5, 500)
    y = {
        "gaussian": rng.normal(offset),
        "poisson": rng.poisson(np.exp(2 + offset)),
        "gamma": rng.gamma(10, np.exp(offset)),
        "binomial": rng.binomial(1, 1 / (1 + np.exp(-offset))),
    }[family]
    assert abs(robic.fit(x, y, family=family, offset=offset).r_squared) < 0.03


def test_r_squared_survives_a_fill_value_in_a_logit_offset():
    rng = np.random.default_rng(0)
    x, offset = rng.normal(size=200), rng.normal(size=200)
    y = rng.random(200) < 1 / (1 + np.exp(-x - offset))
    options = {"family": "binomial", "beta": 0.5, "start": [0, 1]}
    expected = robic.fit(x[1:], y[1:], offset=offset[1:], **options).r_squared
    offset[0], y[0] = 1e30, True
    assert robic.fit(x, y, offset=offset, **options).r_squared == pytest.approx(expected, abs=1e-4)


def test_r_squared_of_rates_is_that_of_weighted_least_squares():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"group": rng.choice(list("abc"), 200), "size": rng.integers(1, 500, 200)})
    table["rate"] = rng.poisson(table["size"] * (0.2 + 0.1 * (table.group == "a"))) / table["size"]
    fit = robic.fit(
        "rate ~ group", table, family="poisson", beta=0, weights="size", weight_kind="precision"
    )
    assert fit.r_squared == pytest.approx(
        smf.wls("rate ~ group", table, weights=table["size"]).fit().rsquared
    )


def test_no_p_value_is_0():
    x = np.arange(500.0)
    fit = robic.fit(x, x + np.random.default_rng(0).normal(size=500))
    assert fit.table()["p"][1] > 0
    assert fit.wald_test("x0").pvalue > 0
    assert "<1e-16" in repr(fit)


@pytest.mark.parametrize(
    "criterion", [robic.ICB(), robic.AIC(), robic.ConsistentICB(), robic.Averaged(robic.ICB())]
)
@pytest.mark.parametrize("divergence", ["dpd", "gamma"])
def test_differences_are_from_the_best_value(frame, criterion, divergence):
    X, y = frame[["a", "b", "my var"]], 30 * frame.y
    table = robic.select(X, y, robic.all_subsets(), criterion, divergence=divergence).table()
    assert table["difference"] == pytest.approx(table["value"] - table["value"][0], abs=1e-9)


def test_differences_survive_large_units(frame):
    small, large = (
        robic.select(frame[["a", "b"]], unit * frame.y, robic.all_subsets()).table()["difference"]
        for unit in (1, 1e20)
    )
    assert 1e20 * large == pytest.approx(small)


def test_terms_and_responses_are_read_as_the_formula_has_them():
    rng = np.random.default_rng(0)
    data = {name: rng.lognormal(size=60) for name in ("y", "a", "b", "c")}
    fit = robic.fit("np.log(y) ~ I(2*a)*b + c", data)
    crossed, listed = fit.wald_test("I(2*a) * b"), fit.wald_test(["I(2*a)", "b", "I(2*a):b"])
    assert tuple(crossed) == pytest.approx(tuple(listed))
    with pytest.raises(ValueError, match="no coefficient"):
        fit.wald_test("b*c")
    expected = fit.tail_probability(data, np.log(data["y"]))
    for name in ("y", "np.log(y)"):
        assert fit.tail_probability(data, name) == pytest.approx(expected)


def test_tails_of_a_large_fit_are_students():
    distances = np.array([0, 0.5, 2, 6, 14, 1e200, np.nan])
    for dof in (1000, 1e5, np.inf):
        assert t_tail(dof, distances) == pytest.approx(
            stats.t.sf(distances, dof), rel=1e-7 if dof == np.inf else 1e-10, abs=0, nan_ok=True
        )


def test_far_tails_of_overdispersed_counts_keep_their_order():
    rng = np.random.default_rng(0)
    fit = robic.fit(None, rng.negative_binomial(2, 0.1, 100_000), family="negbin", beta=0)
    y, size, mean = np.array([300, 500, 1000]), 1 / fit.dispersion, fit.fitted[0]
    expected = 2 * stats.nbinom.sf(y - 1, size, size / (size + mean))
    assert fit.tail_probability(None, y) == pytest.approx(expected, rel=0.05, abs=0)


@pytest.mark.parametrize("family", ["poisson", "negbin", "binomial", "gamma"])
def test_the_smaller_tail_of_a_mixture_is_the_less_of_both(family):
    family, rng = FAMILIES[family], np.random.default_rng(0)
    laws, weights = Law(rng.normal(size=(3, 300)), 6, 0.7), np.array([0.2, 0.5, 0.3])
    y = family.draw(rng, laws)[0]
    both = [weights @ tail(y, laws) for tail in (family.at_most, family.at_least)]
    assert family.smaller_tail(y, laws, weights) == pytest.approx(np.minimum(*both), rel=1e-12)


def test_a_summary_shows_the_digits_that_an_interval_needs():
    x = np.arange(5000.0)
    fit = robic.fit(x, x + np.random.default_rng(0).normal(size=5000), beta=0)
    _, coef, _, low, high, *_ = next(
        line.split() for line in str(fit.summary()).splitlines() if line.startswith(fit.names[1])
    )
    expected = [fit.coef[1], *fit.conf_int()[1]]
    assert list(map(float, (coef, low, high))) == pytest.approx(expected, abs=fit.stderr[1] / 10)
    assert str(pickle.loads(pickle.dumps(fit.summary()))) == str(fit.summary())


@pytest.mark.filterwarnings("ignore::robic.FitWarning")
def test_a_summary_shows_the_terms_beside_a_large_factor_and_counts_dropped_rows():
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"dose": rng.normal(size=900), "plate": np.arange(900) % 80})
    d["y"] = d.dose + rng.normal(size=900)
    d.loc[:24, "dose"] = np.nan
    text = str(robic.fit("y ~ C(plate) + dose", d, missing="drop"))
    assert "\ndose " in text and "dropped 25 of 900 rows" in text


def test_too_few_complete_rows_are_put_down_to_the_gaps():
    rng = np.random.default_rng(0)
    X = np.where(rng.random((200, 30)) < 0.12, np.nan, rng.normal(size=(200, 30)))
    with pytest.raises(ValueError, match=f"dropped {np.isnan(X).any(1).sum()} of 200"):
        robic.covariance(X, missing="drop")


@pytest.mark.filterwarnings("ignore::robic.FitWarning")
def test_notes_name_levels_and_terms_rather_than_columns(frame):
    rare = frame.assign(g=["a first", *frame.g[1:]])
    assert "level 'a first' of 'g'" in " ".join(robic.fit("y ~ a + g", rare).notes)
    spread = frame.assign(y=np.sin(2 * frame.a) + np.exp(1.2 * frame.a) * frame["my var"])
    notes = " ".join(robic.fit("y ~ bs(a, df=4)", spread, beta=0.1).notes)
    assert notes and "df=4)[" not in notes


def test_an_automatic_fit_is_not_advised_to_be_automatic():
    x = np.arange(12.0)
    with pytest.raises(robic.FitError, match="separated") as raised:
        robic.fit(x, x > 5, family="binomial")
    assert "auto" not in str(raised.value)


def test_a_groups_summary_counts_its_own_dropped_rows(frame):
    gappy = frame.assign(a=frame.a.mask(frame.index < 3), half=frame.index // 50 > 0)
    fits = robic.fit_many("y ~ a", gappy, by="half", missing="drop")
    assert "dropped 3 of 50 rows" in str(fits[0]) and "dropped" not in str(fits[1])
