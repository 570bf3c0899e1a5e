"""Each note appears where the model falls short, and not where it holds."""

import numpy as np
import pandas as pd
import pytest
from support import FAMILIES, WIDE_FAMILIES, at_rows, draw

import robic

N = 300


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def said(fit):
    assert all(note in str(fit) for note in fit.notes)
    return " | ".join(fit.notes)


@pytest.mark.parametrize("beta", ["auto", 0])
@pytest.mark.parametrize("family", [*FAMILIES, *WIDE_FAMILIES, "variance"])
def test_clean_data_gets_no_notes(family, beta):
    draws = (draw(family, (30, 200)[seed % 2], seed=seed) for seed in range(20))
    notes = [robic.fit(X, y, beta=beta, **options).notes for X, y, _, options in draws]
    assert sum(map(bool, notes)) <= 1, notes


@pytest.mark.parametrize("family", ["gaussian", "poisson", "negbin", "gamma"])
def test_a_large_clean_sample_gets_no_notes(family):
    X, y, _, options = draw(family, 25_000)
    assert robic.fit(X, y, **options).notes == []


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_curvature(family, rng):
    frame = pd.DataFrame(rng.uniform(-1, 1, (N, 2)), columns=["a", "b"])
    eta = 2 + frame["a"] + frame["b"] ** 2
    frame["y"] = rng.poisson(np.exp(eta)) if family == "poisson" else rng.normal(eta, 0.3)
    assert "curve with 'b': try its square" in said(robic.fit("y ~ a + b", frame, family=family))
    assert robic.fit("y ~ a + b + I(b**2)", frame, family=family).notes == []


def test_curvature_that_no_one_column_explains(rng):
    X = rng.uniform(0, 1, (N, 4))
    notes = said(robic.fit(X, X.sum(1) ** 2 + rng.normal(0, 0.2, N)))
    assert "curve with the fitted value: try products" in notes


def test_a_polynomial_is_not_told_to_add_a_power_that_it_has(rng):
    x = rng.uniform(-1, 1, N)
    fit = robic.select(x, 3 * x**4 + rng.normal(0, 0.1, N), robic.polynomials([2])).best
    assert "curve" in said(fit) and "try a higher degree" in said(fit)


@pytest.mark.parametrize(("sign", "side"), [(1, "right"), (-1, "left")])
def test_skew(sign, side, rng):
    x = rng.normal(size=N)
    y = x + sign * rng.gamma(3, size=N)
    assert f"skewed to the {side}, so a robust fit" in said(robic.fit(x, y))
    least_squares = said(robic.fit(x, y, beta=0))
    assert f"skewed to the {side}" in least_squares and "robust fit" not in least_squares


def test_outliers_of_one_sign_or_many(rng):
    x = rng.normal(size=60)
    y = x + rng.uniform(-1, 1, 60)
    assert said(robic.fit(x, y - 20 * (np.arange(60) < 8))) == "every outlier lies below the fit"
    assert said(robic.fit(x, y + np.r_[[20, -20] * 4, [0] * 52])) == ""
    assert "35% of the rows are flagged" in said(robic.fit(x, y + 20 * (np.arange(60) < 21)))


def test_outliers_at_one_end(rng):
    frame = pd.DataFrame({"a": rng.normal(size=N), "b": np.linspace(0, 1, N)})
    frame["y"] = frame["a"] + rng.normal(size=N) + 20 * (frame["b"] < 0.05)
    assert "most outliers lie where 'b' is low" in said(robic.fit(frame, "y"))


@pytest.mark.parametrize("level", ["p", "r"])
def test_outliers_in_one_group(level, rng):
    frame = pd.DataFrame({"group": np.repeat(list("pqrst"), 60), "y": rng.normal(size=N)})
    frame.loc[np.flatnonzero(frame["group"] == level)[:12], "y"] += [20, -20] * 6
    notes = said(robic.fit("y ~ group", frame))
    assert f"most outliers lie in level '{level}' of 'group'" in notes


def test_unequal_variance():
    X, y, _, _ = draw("variance", N)
    assert "the scale runs from" in said(robic.fit(X, y))
    assert "but the fit has one scale" in said(robic.fit(X, y, dispersion=False))


@pytest.mark.parametrize("beta", [0, 0.1])
def test_overdispersion(beta):
    X, y, _, _ = draw("negbin")
    notes = said(robic.fit(X, y, family="poisson", beta=beta, dispersion=False))
    assert "vary more than this family allows: try family='negbin'" in notes
    assert "the fit is negbin" in said(robic.fit(X, y, family="poisson"))


def test_times_that_vary_too_little(rng):
    x = rng.normal(size=N)
    fit = robic.fit(x, np.exp(x) * rng.gamma(10, size=N), family="exponential", dispersion=False)
    assert "vary less than this family allows: try family='gamma'" in said(fit)


def test_many_zeros(rng):
    x = rng.normal(size=N)
    y = rng.poisson(np.exp(2.5 + 0.3 * x)) * (np.arange(N) >= 45)
    assert "15% of the responses are zero" in said(robic.fit(x, y, family="poisson"))


def test_a_heavy_row_is_not_a_tie():
    X, y, _, _ = draw("gaussian", 40)
    assert "responses are" not in said(robic.fit(X, y, weights=[15] + [1] * 39, beta=0))


@pytest.mark.parametrize("family", [*FAMILIES, *WIDE_FAMILIES, "variance"])
def test_rows_of_no_weight_change_no_note(family):
    X, y, _, options = draw(family, 150, contamination=0.1)
    expected = robic.fit(X[:-3], y[:-3], **at_rows(options, slice(-3)))
    X[-3, 1], y[-2], X[-1] = np.nan, np.nan, 1e300
    fit = robic.fit(X, y, weights=np.arange(150) < 147, **options)
    assert fit.notes == expected.notes


@pytest.mark.parametrize("family", [*FAMILIES, *WIDE_FAMILIES])
def test_a_fill_value_does_not_break_the_notes(family):
    X, y, _, options = draw(family)
    X[0, 0] = -1e200
    assert robic.fit(X, y, **options).notes == []


def test_warnings_appear_in_summaries_and_text_stays_text(rng):
    name = "<b>&"
    frame = pd.DataFrame({"a": rng.normal(size=N), "rare": np.arange(N) == 0})
    frame[name] = 2 * frame["a"]
    frame["y"] = rng.normal(size=N)
    with pytest.warns(robic.FitWarning) as caught:
        results = robic.fit(frame, "y", dispersion=frame[[name]]), robic.select(frame, "y")
    assert len(caught) == 4
    for result in results:
        assert all(str(warning.message) in str(result) for warning in caught)
        assert "<b>" not in result._repr_html_() and "&lt;b&gt;&amp;" in result._repr_html_()


@pytest.mark.parametrize(
    ("beta", "words"),
    [("auto", "chosen automatically"), (0.3, "as given"), (robic.ICB(), "by ICB")],
)
def test_the_summary_says_what_was_decided(beta, words):
    X, y, _, options = draw("gamma", 100, contamination=0.05)
    fit = robic.fit(X, y, beta=beta, **options)
    for part in (words, "gamma", f"dispersion {fit.dispersion:.5g}", f"{fit.outliers.mean():.1%}"):
        assert part in str(fit)


def test_ties_in_a_gamma_response():
    X, y, _, options = draw("gamma", 100)
    assert "40% of the responses are 2" in said(robic.fit(X, np.r_[[2] * 40, y[40:]], **options))
