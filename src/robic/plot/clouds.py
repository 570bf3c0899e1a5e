"""Plots of a robust location and covariance."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy.special import chdtri

from robic import _limits
from robic._typing import Floats
from robic.api.covariance import covariance
from robic.models.normal import Covariance
from robic.plot.canvas import GUIDE, UPRIGHT_LINE, axes, legend, require, text, wrap
from robic.plot.points import in_reach, scatter, scatter_on_known_scale

ELLIPSE_POINTS = 181  # one every two degrees


def distances(cloud: Covariance, ax: Axes | None = None, *, against: str = "row") -> Axes:
    """Each row's robust Mahalanobis distance, with the cut-off beyond which it is flagged.

    Parameters
    ----------
    cloud : Covariance
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.
    against : {"row", "classical"}, default "row"
        The horizontal axis: the row's position, or its distance under the sample mean and
        covariance. Outliers that those would miss are then left of the vertical line.

    Returns
    -------
    matplotlib.axes.Axes
    """
    require(cloud, "distances", Covariance)
    name, x, x_guides = "row", np.arange(len(cloud.data.x[0]), dtype=float), []
    if _limits.one_of(against, "against", "row", "classical") == "classical":
        classical = covariance(cloud.data.x[0], beta=0, weights=cloud.frequencies)
        name, x, x_guides = "classical distance", classical.distances, [classical.cutoff]
    ax = axes(ax)
    scatter_on_known_scale(
        ax, cloud, x, cloud.distances, "robust distance", np.floor(cloud.cutoff) + 1,
        x_guides=x_guides, y_guides=[cloud.cutoff],
    )  # fmt: skip
    ax.set(xlabel=name)
    ax.set_ylim(bottom=0)
    legend(ax, [Line2D([], [], label=f"cut-off {cloud.cutoff:.3g}", **GUIDE)])
    return ax


def _positions(columns: Sequence[str | int], names: list[str]) -> list[int]:
    if len(names) < 2:
        raise ValueError("an ellipse needs two columns, and this covariance has one")
    if isinstance(columns, str) or not np.iterable(columns) or len(columns) != 2:
        raise ValueError(f"columns must be two names or positions, not {columns!r}")
    pair = [
        names.index(_limits.one_of(column, "each of columns", *names))
        if isinstance(column, str)
        else _limits.integer(column, "each of columns", 0, len(names) - 1)
        for column in columns
    ]
    if pair[0] == pair[1]:
        raise ValueError(f"columns must be two different ones, not {columns!r}")
    return pair


def _outline(centre: Floats, spread: Floats, radius: float) -> Floats:
    """(2, m). It needs no inverse, so a singular covariance gives a segment."""
    sd, angle = np.sqrt(spread.diagonal()), np.linspace(0, 2 * np.pi, ELLIPSE_POINTS)
    correlation = np.clip(spread[0, 1] / sd[0] / sd[1], -1, 1) if sd.all() else 0
    unit = np.cos([angle, angle + np.arccos(correlation)])
    return centre[:, None] + radius * sd[:, None] * unit


def ellipse(
    cloud: Covariance,
    ax: Axes | None = None,
    *,
    columns: Sequence[str | int] = (0, 1),
    level: float = 0.975,
) -> Axes:
    """Two columns with their tolerance ellipse, and that of the sample mean and covariance.

    Outliers are flagged on all the columns, so one may lie inside the ellipse. The classical
    ellipse is left out where some rows are off the scale.

    Parameters
    ----------
    cloud : Covariance
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.
    columns : pair of str or int, default (0, 1)
        Names, or positions from 0.
    level : float, default 0.975
        The share of the fitted normal law that the ellipse holds.

    Returns
    -------
    matplotlib.axes.Axes
    """
    require(cloud, "ellipse", Covariance)
    pair = _positions(columns, cloud.names)
    radius = chdtri(2, 1 - _limits.level(level)) ** 0.5
    ax, points, live = axes(ax), cloud.data.x[0][:, pair].T, cloud.frequencies > 0
    robust = _outline(cloud.location[pair], cloud.covariance[np.ix_(pair, pair)], radius)
    ax.plot(*robust, color="C0", label=f"robust {100 * level:g}%")
    if all(in_reach(column, cloud.outliers)[live].all() for column in points):
        rows, weights = points[:, live], cloud.frequencies[live]
        moments = np.average(rows, 1, weights), np.cov(rows, aweights=weights, ddof=0)
        ax.plot(*_outline(*moments, radius), "--", color="C1", label="classical")
    scatter(ax, cloud, points[0], points[1])
    ax.set(xlabel=text(cloud.names[pair[0]]), ylabel=wrap(text(cloud.names[pair[1]]), UPRIGHT_LINE))
    legend(ax)
    return ax
