"""A sample's histogram, with the law that was fitted to it."""

import numpy as np
from matplotlib.axes import Axes

from robic._typing import Floats
from robic.models.density import DensityFit
from robic.plot.canvas import BETA, LINE_POINTS, text
from robic.plot.points import scatter

# The axis reaches this many of the law's ranges from decile to decile: 17 sigma for a normal law.
# The inliers are no guide, since those of a heavy-tailed law lie hundreds of scales apart.
REACH = 6
MOST_BINS = 150  # narrower bars would not show
HEADROOM = 1.5  # in heights of the tallest bar: where a density with a pole is cut off
RUG = -0.04  # the height of the rows' own marks, as a share of the axis


def _edges(result: DensityFit, low: float, high: float) -> Floats:
    """By Freedman and Diaconis' rule, with the law's quartiles. Counts get whole bins."""
    rows = min(result.n, len(result.frequencies))
    width = 2 * np.ptp(result.distribution.ppf([0.25, 0.75])) / np.cbrt(rows)
    width = max(width, (high - low) / MOST_BINS)
    if result.discrete:
        low, width = low - 0.5, max(round(width), 1)
    return low + width * np.arange((high - low) // width + 2)


def histogram(ax: Axes, result: DensityFit) -> None:
    """The bars are scaled so that the inliers' area is 1, as the law's is."""
    y, weights, is_discrete = result.data.y[0], result.frequencies, result.discrete
    deciles = result.distribution.ppf([0.1, 0.9])
    margin = REACH * max(np.ptp(deciles), is_discrete)
    near = (deciles[0] - margin <= y) & (y <= deciles[1] + margin)
    low, high = np.sort(np.r_[y[near], deciles])[[0, -1]]
    edges, area = _edges(result, low, high), weights @ ~result.outliers
    inliers, everything = (
        np.histogram(y[rows], edges, weights=weights[rows])[0] / area / np.diff(edges)
        for rows in (near & ~result.outliers, near)
    )
    ax.stairs(inliers, edges, fill=True, color="0.75")
    ax.stairs(everything, edges, baseline=inliers, fill=True, color="C3", alpha=0.7, linewidth=0)

    places = np.linspace(low, high, LINE_POINTS)
    if is_discrete:
        places = low + np.unique((places - low).round())
    density = np.exp(result.log_density(places))
    style = ".-" if is_discrete and len(places) < MOST_BINS else "-"
    label = f"{text(result.model.name)} at {BETA} = {result.beta:g}"
    ax.plot(places, density, style, color="C0", label=label)
    top = np.clip(np.nanmax(density), everything.max(), HEADROOM * everything.max())
    scatter(ax, result, y, np.full(len(y), RUG * top), x_in_reach=near)
    ax.set(
        xlabel=text(result.data.design.response), ylabel="probability" if is_discrete else "density"
    )
    ax.set_ylim(2.5 * RUG * top, (1 - RUG) * top)
