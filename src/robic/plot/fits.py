"""The data with the model that was fitted to it."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from robic import _limits
from robic._typing import Floats, Indices
from robic.data.data import Data
from robic.models.curve import CurveFit
from robic.models.density import DensityFit
from robic.models.linear.fit import LinearFit
from robic.models.linear.intervals import NewPoints
from robic.plot.canvas import (
    BETA,
    LINE_POINTS,
    UPRIGHT_LINE,
    axes,
    categories,
    fit_of,
    legend,
    linear_form,
    text,
    wrap,
)
from robic.plot.laws import histogram
from robic.plot.points import in_reach, scatter
from robic.results import Fit, Selection

# A curve's x gets a logarithmic axis where half of its values lie in this first share of a linear
# one, as doses do.
CROWDED = 0.05
MOST_LEVELS = 30  # of a factor; more names than this do not fit under an axis
LEVEL_WIDTH = 0.6  # of the room for one level, over which its rows are spread


class MeanLine(NamedTuple):
    """A fitted mean along a horizontal axis."""

    name: str  # of the axis
    x: Floats  # (n,): each row's place on it
    places: Floats  # (m,), rising
    mean: Floats  # (m,)
    band: Floats  # (m, 2)
    is_logarithmic: bool = False
    levels: list[Any] | None = None  # the names of the places 0, 1, 2 ..., for a factor


def _grid(x: Floats, result: Fit) -> Floats:
    near = x[in_reach(x, result.outliers)]
    return np.linspace(near.min(), near.max(), LINE_POINTS)


def _spaced_rows(x: Floats, result: Fit) -> Indices:
    """Some rows in rising order of x, from its least value to its greatest."""
    (near,) = np.nonzero(in_reach(x, result.outliers))
    order = near[np.argsort(x[near])]
    return order[np.unique(np.linspace(0, len(order) - 1, LINE_POINTS).round().astype(int))]


def _source(data: Data, used: list[int]) -> str | None:
    """The one number that a formula makes these columns from, if it can do so for any value."""
    if data.design.encoding is None or len(names := data.design.encoding.sources(used)) != 1:
        return None
    made = [each for each in data.design.encoding.variables.values() if names[0] in each.columns]
    is_function = all(each.levels is None and not each.uses_other_rows for each in made)
    return names[0] if is_function and names[0] in (data.row_info.sources or {}) else None


def _factor(data: Data, used: list[int]) -> str | None:
    """The one categorical variable that a formula makes these columns from, if it is so."""
    for name, values in (data.row_info.categories or {}).items():
        assert data.design.encoding is not None
        holding = [block for block in data.design.encoding.blocks if set(block.columns) & set(used)]
        if {str(block.term) for block in holding} == {name}:
            return name if len(values.categories) <= MOST_LEVELS else None
    return None


def _exposures(data: Data) -> Floats:
    """(n,): what turns each row's count into the rate that the user gave. Else 1."""
    if data.exposure is None or data.trials is not None:
        return np.ones(data.y.shape[1])
    return data.exposure[0]


def _typical_weight(result: Fit) -> float | None:
    """The median of its precision weights, if it has those."""
    precision = result.data.precision
    return None if precision is None else float(np.median(precision[0, result.frequencies > 0]))


def _smooth_scales(result: Fit) -> Floats:
    """(n,): each row's sigma, if its precision weight were typical."""
    if (weight := _typical_weight(result)) is None:
        return result.scales
    return np.full_like(result.scales, result.scale / np.sqrt(weight))


def per_unit(data: Data, counts: Floats) -> Floats:
    """Responses or means, for one trial or one unit of exposure."""
    return counts / (_exposures(data) if data.trials is None else data.trials[0])


def _mean_and_band(
    result: LinearFit, new: NewPoints, exposure: Floats, level: float, kind: str
) -> tuple[Floats, Floats]:
    """For one trial or one unit of exposure. The points' offset holds the log of theirs."""
    predictor = result.predictor
    mean = predictor.family.mean(predictor.eta(new.x, new.offset), 1) / exposure
    return mean, result.interval_at(new, level, kind) / (new.trials * exposure)[:, None]


def _at_rows(result: LinearFit, rows: Indices) -> tuple[NewPoints, Floats]:
    """The points, and their exposures."""
    estimate = result.estimate
    scales = _smooth_scales(result)[rows]
    new = NewPoints(estimate.data.x[0, rows], estimate.offset[rows], estimate.trials[rows], scales)
    return new, _exposures(estimate.data)[rows]


def _along(
    result: LinearFit, x: Floats, places: Floats, points: Floats
) -> tuple[NewPoints, Floats]:
    """As `_at_rows`, for predictors at some `places` of the variable x, and typical sizes."""
    trials = np.full(len(places), np.median(result.estimate.trials).round())
    exposure = np.full(len(places), np.median(_exposures(result.data)))
    order = np.argsort(x)
    scales = np.interp(places, x[order], _smooth_scales(result)[order])
    return NewPoints(points, np.log(exposure), trials, scales), exposure


def _by_level(result: LinearFit, name: str, level: float, kind: str) -> MeanLine:
    """Each level's rows are spread side by side, and its mean is a step across them."""
    data = result.estimate.data
    assert data.row_info.categories is not None
    values = data.row_info.categories[name]
    present, rows, codes = np.unique(values.codes, return_index=True, return_inverse=True)
    shifts = np.random.default_rng(0).uniform(-0.5, 0.5, len(codes))  # so that it can be redrawn
    places = np.arange(len(present), dtype=float)
    new = _along(result, codes.astype(float), places, data.x[0, rows])
    # Three points for each level: the two ends of its step, and a gap before the next.
    ends = (places[:, None] + LEVEL_WIDTH * np.array([-0.5, 0.5, np.nan])).ravel()
    mean, band = (np.repeat(each, 3, 0) for each in _mean_and_band(result, *new, level, kind))
    names = values.categories[present].tolist()
    return MeanLine(name, codes + LEVEL_WIDTH * shifts, ends, mean, band, levels=names)


def _linear_mean(result: LinearFit, level: float, kind: str) -> MeanLine:
    estimate = result.estimate
    data, used = estimate.data, estimate.linear.candidates.predictors(estimate.linear.columns)
    has_offset = (estimate.offset != np.log(_exposures(data))).any()
    if not has_offset and (name := _factor(data, used)) is not None:
        return _by_level(result, name, level, kind)
    if not has_offset and (name := _source(data, used)) is not None:
        assert data.row_info.sources is not None and data.design.encoding is not None
        x = data.row_info.sources[name]
        places = _grid(x, result)
        new = _along(result, x, places, data.design.encoding.read({name: places}, used)[0])
    elif not has_offset and len(used) == 1:
        name, x = result.names[data.schema.intercept], data.x[0, :, used[0]]
        places, points = _grid(x, result), np.zeros((LINE_POINTS, data.schema.width))
        points[:, used[0]] = places
        new = _along(result, x, places, points)
    else:
        if has_offset or used:
            name, x = "fitted mean", per_unit(data, estimate.mean())
        else:  # one sample, whose mean is the same everywhere
            name, x = "row", np.arange(data.y.shape[1], dtype=float)
        rows = _spaced_rows(x, result)
        places, new = x[rows], _at_rows(result, rows)
    return MeanLine(name, x, places, *_mean_and_band(result, *new, level, kind))


def _curve_mean(result: CurveFit, level: float, kind: str) -> MeanLine:
    data = result.data
    if data.schema.width > 1 or data.offset is not None:
        x, rows = result.fitted, _spaced_rows(result.fitted, result)
        # The tangent's rows are already as the intervals need them, whatever the layout of X.
        design = result.tangent.data.x[0, rows]
        points = NewPoints(design, x[rows], np.ones(len(rows)), _smooth_scales(result)[rows])
        band = result.tangent.interval_at(points, level, kind)
        return MeanLine("fitted mean", x, x[rows], x[rows], band)
    x = data.x[0, :, 0]
    places, values = _grid(x, result), np.unique(x[in_reach(x, result.outliers)])
    if is_logarithmic := bool(values[0] >= 0 and np.median(values) < CROWDED * values[-1]):
        places = np.union1d(
            values[:1], np.geomspace(values[values > 0][0], values[-1], LINE_POINTS)
        )
    name = "x" if data.schema.names is None else data.schema.name(0)
    mean, band = result.along(places[:, None], level, kind, _typical_weight(result))
    return MeanLine(name, x, places, mean, band, is_logarithmic)


def _draw_mean(ax: Axes, result: Fit, line: MeanLine, band_label: str) -> None:
    if line.is_logarithmic and line.places[0] > 0:
        ax.set_xscale("log")
    elif line.is_logarithmic:  # with a control at 0
        ax.set_xscale("symlog", linthresh=line.places[1])
    ax.fill_between(line.places, *line.band.T, alpha=0.2, linewidth=0, label=band_label)
    name = text(result.model.name) if isinstance(result, CurveFit) else "fit"
    ax.plot(
        line.places, line.mean, color="C0", zorder=3, label=f"{name} at {BETA} = {result.beta:g}"
    )
    data = result.data
    scatter(ax, result, line.x, per_unit(data, data.y[0]))
    was_divided = data.trials is not None and data.exposure is None  # unless given as proportions
    response = text(data.design.response) + " / trials" * was_divided
    ax.set(xlabel=text(line.name), ylabel=wrap(response, UPRIGHT_LINE))


def fit(
    result: Fit | Selection, ax: Axes | None = None, *, level: float = 0.95, kind: str | None = None
) -> Axes:
    """The data with the fit, its band and its outliers.

    The horizontal axis is the model's one variable, which may be a factor. With several, or with
    an offset, it is the fitted mean; with none, the row. A density is drawn over a histogram, in
    which the inliers have an area of 1.

    Parameters
    ----------
    result : Fit or Selection
        Of a selection, the chosen fit is drawn.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.
    level : float, default 0.95
        The coverage of the band.
    kind : {"mean", "observation"}, optional
        What the band is for. By default the mean, or for a density an observation.

    Returns
    -------
    matplotlib.axes.Axes
    """
    result = fit_of(result, "fit")
    if kind is None:
        kind = "observation" if isinstance(result, DensityFit) else "mean"
    band_label = f"{100 * _limits.level(level):g}% for the {kind}"
    if isinstance(result, DensityFit):
        (ends,), ax = result.predict_interval(None, level, kind), axes(ax)
        histogram(ax, result)
        limits = ax.get_xlim()
        ax.axvspan(*ends, alpha=0.1, linewidth=0, zorder=0, label=band_label)
        ax.set_xlim(limits)
        legend(ax)
        return ax
    if isinstance(result, CurveFit):
        line = _curve_mean(result, level, kind)
    else:
        line = _linear_mean(linear_form(result), level, kind)
    ax = axes(ax)
    _draw_mean(ax, result, line, band_label)
    slants = line.levels is not None and categories(ax, line.levels)
    legend(ax, beside=slants)
    return ax
