"""Plots that show rows or coefficients: what they draw, and that it can be read."""

from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from support import FAMILIES, draw
from test_plot import drawn

import robic
from robic import plot

STARS = robic.fit("log_light ~ log_temperature", robic.datasets.stars(), beta=0.5)
OF_ROWS = [plot.fit, plot.residuals, plot.qq, plot.scale_location, plot.leverage]


@pytest.fixture(autouse=True)
def no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def slides_selection():
    x, y = robic.scenarios.shift().draw(np.random.default_rng(15), 1)
    return robic.select(x[0], y[0], robic.polynomials(range(1, 6)))


def test_gaussian_residuals_are_in_sigmas():
    scores, good = STARS.residuals / STARS.scale, ~STARS.outliers
    points = np.column_stack([STARS.fitted, scores])
    lines = drawn(plot.residuals, STARS)[1]
    assert_allclose(lines["data"], points[good])
    assert_allclose(lines["outliers"], points[~good])
    assert_allclose(drawn(plot.scale_location, STARS)[1]["data"][:, 1] ** 2, abs(scores[good]))
    expected = stats.norm.ppf((stats.rankdata(scores, "ordinal") - 0.5) / len(scores))
    assert_allclose(np.sort(drawn(plot.qq, STARS)[1]["data"][:, 0]), np.sort(expected[good]))


@pytest.mark.parametrize("name", ["counts", "binary", "proportions", "costs"])
def test_residuals_are_standard_normal_under_any_family(name):
    scenario = robic.scenarios.NAMED[name](n=1500, contamination=0)
    x, y = scenario.draw(np.random.default_rng(0), 1)
    trials = {"trials": scenario.trials} if scenario.trials > 1 else {}
    fit = robic.fit(x[0], y[0], beta=0, family=scenario.family, **trials)
    assert stats.kstest(drawn(plot.residuals, fit)[1]["data"][:, 1], "norm").pvalue > 0.01


def test_a_counts_residual_lies_between_its_two_quantiles():
    X, y, _, options = draw("poisson", contamination=0)
    fit = robic.fit(X, y, beta=0, **options)
    good = ~fit.outliers
    low, high = (stats.norm.ppf(stats.poisson.cdf(y - k, fit.fitted))[good] for k in (1, 0))
    scores = drawn(plot.residuals, fit)[1]["data"][:, 1]
    assert ((low < scores) & (scores < high)).all()


def test_the_trend_follows_a_missed_curve():
    x = np.linspace(-1, 1, 300)
    fit = robic.fit(x, x + x**2, beta=0)
    fitted, trend = drawn(plot.residuals, fit)[1]["trend"].T
    assert_allclose(trend * fit.scale, (fitted - fit.coef[0]) ** 2 - fit.coef[0], atol=0.01)


@pytest.mark.parametrize("function", OF_ROWS)
def test_fill_values_and_unweighted_rows_leave_the_rest_readable(function):
    x, y = (array[0] for array in robic.scenarios.clean().draw(np.random.default_rng(0), 1))
    weights = np.r_[1, 1, 0, np.ones(97)]
    x[0], y[1], y[2] = -9999, 1e200, np.nan
    fit = robic.fit(x, y, weights=weights, beta=0.3)
    ax, lines = drawn(function, fit)
    spans = np.nanmax(lines["data"], 0) - np.nanmin(lines["data"], 0)
    shares = spans / np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1)
    assert shares[1] > 0.05 and (shares[0] > 0.05 or function is plot.leverage)
    assert len(lines["outliers off the scale"]) == 1


@pytest.mark.parametrize("function", OF_ROWS[1:])
def test_gross_outliers_keep_their_values_and_leave_the_inliers_room(function):
    fit = robic.fit("calls ~ year", robic.datasets.phones())
    ax, lines = drawn(function, fit)
    heights = (ax.transData - ax.transAxes).transform(lines["data"])[:, 1]
    assert np.ptp(heights) > 0.2
    farthest = fit.residuals.max() / fit.scale
    assert_allclose(
        lines["outliers"][:, 1].max() ** (1 + (function is plot.scale_location)), farthest
    )


def long_names():
    X, y, _, _ = draw("gaussian", p=4)
    names = [f"{'a' * 30}$ {number} ${'z' * 30}" for number in range(4)]
    return pd.DataFrame(X, columns=names), y


@pytest.mark.parametrize("function", [plot.path, plot.criterion])
def test_long_names_stay_apart_and_leave_the_plot_room(function):
    ax = function(robic.select(*long_names(), robic.all_subsets(keep=[0, 1])))
    ax.figure.draw_without_rendering()
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert len(set(labels)) == len(labels)
    assert min(ax.get_position().size) > 0.4


def test_a_criterion_with_one_beta_ranks_the_models():
    frame = pd.DataFrame(robic.datasets.hbk()).add_prefix("the column ")
    selection = robic.select(frame, "the column y", robic.all_subsets(), robic.BIC())
    ax, _ = drawn(plot.criterion, selection, top=3)
    assert_allclose(ax.lines[0].get_xdata(), np.sort(selection.values[:, 0])[:3])
    best, second = (selection.models[i] for i in np.argsort(selection.values[:, 0])[:2])
    (dropped,) = set(best) - set(second)
    assert ax.get_yticklabels()[1].get_text() == f"best − {dropped}"


@pytest.mark.parametrize("function", [*OF_ROWS, plot.path])
def test_an_exact_fit_with_an_aliased_column_can_be_drawn(function):
    x = np.arange(20.0)
    with pytest.warns(robic.FitWarning):
        fit = robic.fit(np.c_[x, 2 * x], np.where(x == 3, 50, 1 + x), beta=0.5)
    ax = drawn(function, fit)[0]
    assert np.isfinite([ax.get_xlim(), ax.get_ylim()]).all()


@pytest.mark.parametrize("function", [plot.fit, plot.leverage, plot.path, plot.criterion])
def test_labels_and_legends_cover_nothing(function):
    ax = function(slides_selection() if function is plot.criterion else STARS)
    ax.figure.draw_without_rendering()
    legend = ax.get_legend().get_window_extent()
    labels = [label.get_window_extent() for label in ax.texts if label.get_visible()]
    assert len(labels) == (STARS.outliers.sum() if function in OF_ROWS else 0)
    assert not any(one.overlaps(other) for one, other in combinations(labels, 2))
    assert not legend.count_overlaps([ax.bbox, ax.xaxis.label.get_window_extent()])
    assert ax.figure.bbox.count_contains(legend.corners()) == 4


def test_the_criterion_axis_spans_the_contenders():
    selection = slides_selection()
    ax = drawn(plot.criterion, selection)[0]
    low, high = ax.get_ylim()
    best = np.nanmin(selection.values, 1)
    assert low < best[2:].min() < best[2:].max() < high < best[:2].min()
    assert "degree 1 (off the scale)" in [text.get_text() for text in ax.get_legend().get_texts()]


def test_each_path_fills_its_own_lane_under_true_ticks():
    stars = pd.DataFrame(robic.datasets.stars()).eval("tiny = log_temperature * 1e-6")
    fit = robic.fit("log_light ~ tiny", stars, beta=0.5)
    ax = drawn(plot.path, fit)[0]
    ticks = [(label.get_position()[1], label.get_text()) for label in ax.get_yticklabels()]
    for number, name in enumerate(fit.names):
        line = next(line for line in ax.lines if line.get_label() == name)
        to_lane = line.get_transform() - ax.transData
        heights = to_lane.transform(line.get_xydata())[:, 1] + number + 1
        assert 0 < heights.min() < heights.max() - 0.3 < 0.7
        own = [(at, float(text.replace("−", "-"))) for at, text in ticks if 0 < at + number + 1 < 1]
        assert len(own) > 1
        assert_allclose([to_lane.transform((0, v))[1] for _, v in own], [at for at, _ in own])
    assert len(drawn(plot.path, fit, top=1)[0].get_legend().get_texts()) == 2


@pytest.mark.parametrize("family", FAMILIES)
def test_one_call_draws_the_set(family):
    X, y, _, options = draw(family, p=0)
    figure = Figure()
    assert plot.diagnostics(robic.fit(X, y, **options), figure) is figure
    assert len(figure.axes) == 4 and all(ax.lines for ax in figure.axes)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plot.fit(np.ones(3)), "plot.fit draws a Fit or a Selection, not a ndarray"),
        (lambda: plot.criterion(STARS), "plot.criterion draws a Selection, not a Fit"),
        (lambda: plot.risks(STARS), "plot.risks draws a Study"),
        (lambda: plot.qq(STARS, 0.9), "ax must be one matplotlib Axes"),
        (lambda: plot.diagnostics(STARS, Figure().add_subplot()), "must be a matplotlib Figure"),
        (lambda: plot.diagnostics(STARS, Figure().add_subplot().figure), "must be empty"),
        (lambda: plot.criterion({"BIC": STARS}), "not a dict; pick one"),
        (lambda: plot.path(STARS, betas=0.5), "betas must list"),
        (lambda: plot.path(STARS, top=0), "top must be at least 1"),
        (lambda: plot.fit(STARS, kind="both"), "kind must be one of"),
    ],
)
def test_a_wrong_argument_is_named_and_opens_no_figure(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
    assert not plt.get_fignums()


@pytest.mark.parametrize("function", [plot.fit, plot.residuals])
def test_proportions_are_drawn_as_their_counts_are(function):
    X, y, _, options = draw("binomial", 60)
    counts = robic.fit(X, y, **options)
    shares = robic.fit(X, y / options["trials"], **options)
    assert_allclose(function(shares).dataLim.bounds, function(counts).dataLim.bounds)
