"""Plots of splines, curves, densities and covariances."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.spatial.distance import cdist
from test_plot import drawn

import robic
from robic import plot

HBK = pd.DataFrame(robic.datasets.hbk()).iloc[:, :3]


def wave():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 6, 80)
    frame = pd.DataFrame({"x": x, "k": x.astype(int), "y": np.sin(x) + rng.normal(0, 0.1, 80)})
    return frame.mask(frame.index.to_series().eq(5), axis=0)


@pytest.mark.parametrize("terms", ["bs(x, df=5)", "np.log(x)", "x + I(x**2)"])
def test_a_function_of_one_variable_is_drawn_against_it(terms):
    frame = wave()
    fit = robic.fit(f"y ~ {terms}", frame, beta=0.1, missing="drop")
    ax, lines = drawn(plot.fit, fit)
    x, mean = lines["fit at $\\beta$ = 0.1"].T
    assert ax.get_xlabel() == "x"
    assert_allclose(mean, fit.predict({"x": x}))
    assert_allclose(lines["data"], frame.dropna()[["x", "y"]][~fit.outliers])


@pytest.mark.parametrize("terms", ["C(k) + x", "x + I(x.cumsum())", "bs(x, df=4) + k"])
def test_other_formulas_are_drawn_against_the_fitted_mean(terms):
    fit = robic.fit(f"y ~ {terms}", wave().dropna(), beta=0.1)
    assert drawn(plot.fit, fit)[0].get_xlabel() == "fitted mean"


def test_a_factor_is_drawn_level_by_level():
    frame = wave().dropna().assign(k=lambda frame: "level " + frame.k.astype(str))
    fit, levels = robic.fit("y ~ k", frame, beta=0.1), sorted(set(frame.k))
    ax, lines = drawn(plot.fit, fit)
    assert [label.get_text() for label in ax.get_xticklabels()] == levels
    assert_allclose(lines["fit at $\\beta$ = 0.1"][::3, 1], fit.predict({"k": levels}))
    assert_allclose(lines["data"][:, 0].round(), frame.k[~fit.outliers].map(levels.index))


def test_one_sample_is_drawn_against_its_rows():
    times = robic.datasets.newcomb()["time"]
    fit = robic.fit(None, times, beta=0.3)
    lines = drawn(plot.fit, fit)[1]
    assert_allclose(lines["outliers"], [[1, times[1]], [53, times[53]]])
    assert_allclose(lines["fit at $\\beta$ = 0.3"][[0, -1]], [[0, fit.coef[0]], [65, fit.coef[0]]])


def hill(dose, top, half, slope):
    return top * dose**slope / (half**slope + dose**slope)


@pytest.mark.parametrize(
    ("doses", "scale"),
    [
        (np.linspace(0.01, 8, 10), "linear"),
        (np.geomspace(1e-3, 1e3, 10), "log"),
        (np.r_[0, np.geomspace(1e-3, 1e3, 9)], "symlog"),
    ],
)
def test_a_chosen_curve_is_drawn_through_its_data(doses, scale):
    x = doses.repeat(4)
    y = hill(x, 5, 2, 1) + np.random.default_rng(0).normal(0, 0.1, 40) + 3 * (np.arange(40) == 9)
    line = robic.Curve(lambda x, a, b: a + b * x, [0, 1], name="line")
    selection = robic.select(x, y, [line, robic.Curve(hill, [4, 1, 1], name="hill")])
    fit = selection.best
    ax, lines = drawn(plot.fit, selection)
    places, mean = lines[f"hill at $\\beta$ = {fit.beta:g}"].T
    assert_allclose(mean, hill(places, *fit.coef))
    assert [x[9], y[9]] in lines["outliers"].tolist() and ax.get_xscale() == scale
    scores = ((y - hill(x, *fit.coef)) / fit.scale)[~fit.outliers]
    for function in (plot.residuals, plot.qq, plot.leverage):
        assert_allclose(drawn(function, fit)[1]["data"][:, 1], scores, atol=1e-9)
    assert_allclose(drawn(plot.criterion, selection)[1]["hill"][:, 1], selection.values[1])
    least_squares = optimize.curve_fit(hill, x, y, fit.coef)[0]
    lines = drawn(plot.path, fit, betas=[0, fit.beta])[1]
    assert_allclose(lines["half"][:, 1], [least_squares[1], fit.coef[1]], rtol=1e-3)


def test_a_curve_in_two_predictors_is_drawn_against_its_mean():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 2, (2, 30))
    y = 2 * x[0] ** x[1] + rng.normal(0, 0.1, 30)
    fit = robic.fit(x, y, model=robic.Curve(lambda x, a, b: a * x[0] ** (b * x[1]), [1, 1]))
    band = drawn(plot.fit, fit)[0].collections[0].get_paths()[0].vertices
    ends = fit.predict_interval(x, kind="mean")
    assert_allclose([band[:, 1].min(), band[:, 1].max()], [ends.min(), ends.max()], rtol=1e-6)


@pytest.mark.parametrize(
    ("law", "truth"), [(stats.gamma, (3, 0, 2)), (stats.gamma, (0.6, 0, 1)), (stats.poisson, (6,))]
)
def test_a_density_lies_on_the_histogram_of_its_inliers(law, truth):
    y = np.r_[law.rvs(*truth, size=1500, random_state=0), np.full(300, 45), 1e9]
    fit = robic.fit(None, y, model=robic.Density(law, fixed={"loc": 0}), beta=0.3)
    ax, lines = drawn(plot.fit, fit)
    places, density = lines[f"{fit.model.name} at $\\beta$ = 0.3"].T
    fitted = fit.distribution
    assert_allclose(density, (fitted.pmf if law is stats.poisson else fitted.pdf)(places))
    heights, edges, _ = ax.patches[0].get_data()
    assert_allclose(np.cumsum(heights * np.diff(edges)), law.cdf(edges[1:], *truth), atol=0.04)
    assert ax.get_xlim()[1] < 60 and "outliers off the scale" in lines
    levels, good = stats.norm.cdf(drawn(plot.qq, fit)[1]["data"][:, 1]), y[~fit.outliers]
    below = fitted.cdf(good - (law is stats.poisson))
    assert ((below - 1e-9 < levels) & (levels < fitted.cdf(good) + 1e-9)).all()


def test_the_other_plots_of_a_choice_among_densities():
    y = np.random.default_rng(0).laplace(size=100)
    selection = robic.select(None, y, [robic.Density(stats.norm), robic.Density(stats.logistic)])
    fit = selection.best
    assert_allclose(drawn(plot.criterion, selection)[1]["norm"][:, 1], selection.values[0])
    lines = drawn(plot.path, fit, betas=[fit.beta])[1]
    assert_allclose(lines["scale"], [[fit.beta, fit.coef[1]]], rtol=1e-4)
    assert len(plot.diagnostics(fit, Figure()).axes) == 2
    for function in (plot.residuals, plot.scale_location, plot.leverage):
        with pytest.raises(TypeError, match="needs a model with predictors"):
            function(fit)


def mahalanobis(points, centre, spread):
    return cdist(points, [centre], "mahalanobis", VI=np.linalg.inv(spread))[:, 0]


def test_the_distances_and_their_cutoff():
    cloud = robic.covariance(HBK)
    robust = mahalanobis(HBK, cloud.location, cloud.covariance)
    ax, lines = drawn(plot.distances, cloud)
    assert_allclose(lines["data"], np.c_[14:75, robust[14:]])
    assert_allclose(ax.lines[0].get_ydata(), cloud.cutoff)
    classical = mahalanobis(HBK, HBK.mean(), HBK.cov(ddof=0))
    lines = drawn(plot.distances, cloud, against="classical")[1]
    assert_allclose(lines["outliers"], np.c_[classical, robust][:14])


def test_the_ellipses_hold_their_share_of_a_normal_law():
    cloud, pair = robic.covariance(HBK), [2, 0]
    lines = drawn(plot.ellipse, cloud, columns=[HBK.columns[2], 0], level=0.9)[1]
    two, radius = HBK.iloc[:, pair], stats.chi(2).ppf(0.9)
    spread = cloud.covariance[np.ix_(pair, pair)]
    assert_allclose(mahalanobis(lines["robust 90%"], cloud.location[pair], spread), radius)
    assert_allclose(mahalanobis(lines["classical"], two.mean(), two.cov(ddof=0)), radius)


@pytest.mark.parametrize("function", [plot.distances, plot.ellipse])
@pytest.mark.parametrize("slope", [0, 2])
def test_a_plane_with_a_fill_value_can_be_drawn(function, slope):
    x = np.random.default_rng(0).normal(size=40)
    with pytest.warns(robic.FitWarning):
        cloud = robic.covariance(np.c_[x, np.r_[1e9, slope * x[1:]]])
    ax, lines = drawn(function, cloud)
    assert len(lines["data"]) == (~cloud.outliers).sum() and np.isfinite(ax.get_ylim()).all()
    assert function is plot.ellipse or lines["outliers off the scale"][0, 1] > cloud.cutoff


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": [0]}, "two names or positions"),
        ({"columns": [0, 3]}, "at most 2"),
        ({"columns": [0, "z"]}, "must be one of"),
        ({"level": 1}, "between 0 and 1"),
    ],
)
def test_bad_options_of_an_ellipse_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        plot.ellipse(robic.covariance(HBK), **options)


def test_a_curve_from_a_formula_or_a_group_is_drawn():
    frame = wave().dropna().assign(run=lambda d: np.arange(len(d)) % 2)
    curve = robic.Curve(lambda x, size, speed: size * np.sin(speed * x), [1, 1])
    groups = robic.fit_many("y ~ x", frame, model=curve, by="run")
    for fit in (robic.fit("y ~ x", frame, model=curve), groups.group(1)):
        x, y = drawn(plot.fit, fit)[0].lines[0].get_data()
        assert_allclose(y, fit.coef[0] * np.sin(fit.coef[1] * x))
