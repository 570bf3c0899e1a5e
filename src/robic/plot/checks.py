"""Plots of the residuals, which check a model's assumptions.

Outside the Gaussian family they show quantile residuals (Dunn and Smyth 1996), which are standard
normal under the model whatever the family. So one rule reads them all: outliers lie beyond 3.
"""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from scipy.special import chdtri, ndtri

from robic._typing import Floats
from robic.families.gaussian import OUTLIER_BOUND
from robic.inference.matrices import norms
from robic.models.density import DensityFit
from robic.plot.canvas import GUIDE, LINE_POINTS, axes, fit_of, legend, linear_form, new_figure
from robic.plot.fits import fit, per_unit
from robic.plot.points import in_reach, scatter_on_known_scale
from robic.results import Fit, Selection

RESIDUAL = "standardised residual"
BOUNDS = -OUTLIER_BOUND, OUTLIER_BOUND
LINEAR_BOUND = 4.0  # the linear part of a residual axis, which holds all but 1 normal row in 15,000
REMOTE_SHARE = 0.025  # of normal predictors, that lie right of the line in `leverage`
LARGEST_CELL = 1e100  # of a design, so that a fill value's square does not overflow
PANEL_INCHES = 4.5, 3.8
# A trend joins the means of n ** (1 / 3) groups of rows, the rate that balances their noise against
# their width. Each has at least TREND_ROWS, and more than TREND_GROUPS would add only wiggles.
TREND_ROWS, TREND_GROUPS = 12, 12


def _normal_scores(at_most: Floats, at_least: Floats) -> Floats:
    """Of rows with these tails. A count has a range of scores, in which one is drawn."""
    share = np.random.default_rng(0).uniform(size=len(at_most))  # so that a plot can be redrawn
    mass = np.maximum(at_most + at_least - 1, 0)
    # A far tail is smaller than the rounding of that sum.
    lower = at_most - share * np.minimum(mass, at_most)
    upper = at_least - (1 - share) * np.minimum(mass, at_least)
    return np.where(lower < upper, ndtri(lower), -ndtri(upper))


def _standardised(result: Fit) -> Floats:
    """Each row's residual on the standard normal scale. NaN where it has no weight."""
    if isinstance(result, DensityFit):
        scores = _normal_scores(*result.tails(result.data.y[0]))
    elif (estimate := linear_form(result).estimate).method.family.location_scale:
        scores = estimate.pearson_residuals()
    else:
        family, rows = estimate.method.family, estimate.response_and_law
        scores = _normal_scores(family.at_most(*rows), family.at_least(*rows))
    return np.where(result.frequencies > 0, scores, np.nan)


def _fitted(result: Fit) -> Floats:
    return per_unit(result.data, linear_form(result).estimate.mean())


def _draw_trend(ax: Axes, result: Fit, x: Floats, y: Floats) -> None:
    """Of the inliers, if there are enough."""
    weights = result.frequencies
    (rows,) = np.nonzero(~result.outliers & in_reach(x, result.outliers) & np.isfinite(y))
    if (count := min(len(rows) // TREND_ROWS, round(np.cbrt(len(rows))), TREND_GROUPS)) > 2:
        # Cuts fall between values, so that the rows of one level stay together.
        cuts = np.quantile(x[rows], np.linspace(0, 1, count + 1)[1:-1], method="lower")
        group = np.searchsorted(cuts, x[rows])
        totals = np.array([np.bincount(group, weights[rows] * v) for v in (1, x[rows], y[rows])])
        totals = totals[:, totals[0] > 0]
        ax.plot(*totals[1:] / totals[0], color="C0", linewidth=2, label="trend")


def residuals(result: Fit | Selection, ax: Axes | None = None) -> Axes:
    """Standardised residuals against the fitted mean. A bent trend means a wrong mean.

    Parameters
    ----------
    result : Fit or Selection
        Of a selection, the chosen fit is drawn.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    result = fit_of(result, "residuals")
    x, y, ax = _fitted(result), _standardised(result), axes(ax)
    scatter_on_known_scale(ax, result, x, y, RESIDUAL, LINEAR_BOUND, y_guides=BOUNDS)
    _draw_trend(ax, result, x, y)
    ax.axhline(0, color="0.8", linewidth=0.8, zorder=1)
    ax.set(xlabel="fitted mean")
    legend(ax)
    return ax


def scale_location(result: Fit | Selection, ax: Axes | None = None) -> Axes:
    """The root of each standardised residual's size, against the fitted mean.

    A sloping trend means that the spread changes in a way that the model does not have.

    Parameters
    ----------
    result : Fit or Selection
        Of a selection, the chosen fit is drawn.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    result = fit_of(result, "scale_location")
    x, y, ax = _fitted(result), np.abs(_standardised(result)) ** 0.5, axes(ax)
    name, guide = r"$\sqrt{|\mathrm{standardised\ residual}|}$", OUTLIER_BOUND**0.5
    scatter_on_known_scale(ax, result, x, y, name, LINEAR_BOUND**0.5, y_guides=[guide])
    _draw_trend(ax, result, x, y)
    ax.set(xlabel="fitted mean")
    legend(ax)
    return ax


def qq(result: Fit | Selection, ax: Axes | None = None) -> Axes:
    """Standardised residuals against the normal quantiles that the model expects.

    The line passes through the quartiles of the inliers.

    Parameters
    ----------
    result : Fit or Selection
        Of a selection, the chosen fit is drawn.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    result = fit_of(result, "qq")
    scores, weights = _standardised(result), result.frequencies
    (rows,) = np.nonzero(weights > 0)
    rows, expected = rows[np.argsort(scores[rows])], np.full(len(scores), np.nan)
    expected[rows] = ndtri((np.cumsum(weights[rows]) - weights[rows] / 2) / weights[rows].sum())
    ax = axes(ax)
    scatter_on_known_scale(ax, result, expected, scores, RESIDUAL, LINEAR_BOUND)
    ax.set(xlabel="normal quantile")
    inliers = rows[~result.outliers[rows]]
    if len(inliers) > 1:
        quartiles = inliers[[len(inliers) // 4, -1 - len(inliers) // 4]]
        (left, right), (low, high) = expected[quartiles], scores[quartiles]
        # In many pieces, since the axis may not be linear.
        places = np.linspace(expected[rows[0]], expected[rows[-1]], LINE_POINTS)
        ax.plot(places, low + (places - left) * (high - low) / (right - left), **GUIDE)
    legend(ax)
    return ax


def leverage(result: Fit | Selection, ax: Axes | None = None) -> Axes:
    """Standardised residuals against the distance of the predictors from those of the inliers.

    Bad leverage points are far to the right and outside the horizontal lines.

    Parameters
    ----------
    result : Fit or Selection
        Of a selection, the chosen fit is drawn.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    result = fit_of(result, "leverage")
    estimate = linear_form(result).estimate
    design = estimate.linear.design(estimate.data.x[0]).clip(-LARGEST_CELL, LARGEST_CELL)
    slopes = (design @ estimate.basis[1])[:, int(estimate.data.schema.intercept) :]
    ax, remote = axes(ax), chdtri(max(slopes.shape[1], 1), REMOTE_SHARE) ** 0.5
    x, y = norms(slopes), _standardised(result)
    scatter_on_known_scale(
        ax, result, x, y, RESIDUAL, LINEAR_BOUND, x_guides=[remote], y_guides=BOUNDS
    )
    ax.set(xlabel="robust distance of the predictors")
    legend(ax)
    return ax


def diagnostics(result: Fit | Selection, figure: FigureBase | None = None) -> FigureBase:
    """`residuals`, `qq`, `scale_location` and `leverage` in one figure.

    For a density, `fit` and `qq`.

    Parameters
    ----------
    result : Fit or Selection
        Of a selection, the chosen fit is drawn.
    figure : matplotlib.figure.Figure, optional
        An empty figure or subfigure to draw on; by default a new one.

    Returns
    -------
    matplotlib.figure.Figure
    """
    result = fit_of(result, "diagnostics")
    if figure is not None and not isinstance(figure, FigureBase):
        raise TypeError(f"figure must be a matplotlib Figure, not a {type(figure).__name__}")
    if figure is not None and figure.axes:
        raise ValueError("figure must be empty, since diagnostics adds its own axes")
    plots: list[Callable[[Fit, Axes], Axes]] = [residuals, qq, scale_location, leverage]
    if isinstance(result, DensityFit):
        plots = [fit, qq]
    rows = len(plots) // 2
    figure = figure or new_figure((2 * PANEL_INCHES[0], rows * PANEL_INCHES[1]))
    for number, plot in enumerate(plots, 1):
        plot(result, figure.add_subplot(rows, 2, number))
    return figure
