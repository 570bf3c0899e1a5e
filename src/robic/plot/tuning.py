"""Plots along beta: of the criterion, and of the coefficients."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D

from robic import _limits
from robic._typing import Floats, ModelLabel
from robic.criteria.base import checked_grid
from robic.plot.canvas import (
    BETA,
    GUIDE,
    SHORT_NAME,
    SHOWN_SERIES,
    axes,
    fit_of,
    legend,
    require,
    text,
    told_apart,
    wrap,
)
from robic.results import Fit, Selection
from robic.results.tables import model_text

CONTENDER = 0.01  # a model with less than this share of the best one's weight is out of the race
SPARE = 5  # an axis is cut, at twice the height that it needs, only if it would be this many times
MOST_CHANGES = 4  # more differences from the best model are no easier to read than a list of terms
PATH_BETAS = 51  # steps of 0.02 from 0 to 1
LANE_INCHES = 0.6  # the least height of a lane in a new figure: two ticks, or a name of three lines
LANE_MARGIN = 0.12  # the share of a lane that stays empty at each side, for the tick labels


def _ceiling(values: Floats, weights: Floats) -> float:
    """The value up to which to show the criterion. `values` are (models, betas), best first."""
    values = np.ma.masked_invalid(values)
    contenders = values[weights >= CONTENDER * weights.max()]
    # Most of each contender's curve, and the runner-up, however far behind that is.
    needed = np.ma.concatenate([np.ma.median(contenders, axis=1), values[:2].min(1)]).max()
    least, most, needed = (
        float(np.ma.filled(v, np.nan)) for v in (values.min(), values.max(), needed)
    )
    return most if most - least < SPARE * (needed - least) else least + 2 * (needed - least)


def _model_names(labels: list[ModelLabel]) -> list[str]:
    """The best comes first. Where lists of terms are long, the others say how they differ."""
    best, names = labels[0], [text(model_text(label)) for label in labels]
    if len(labels) > 1 and isinstance(best, tuple) and max(map(len, names)) > SHORT_NAME:
        names[0] = f"best: {names[0]}"
        for number, terms in enumerate(labels[1:], 1):
            assert isinstance(terms, tuple)
            changes = [f"+ {text(term)}" for term in terms if term not in best]
            changes += [f"− {text(term)}" for term in best if term not in terms]
            if 0 < len(changes) <= min(len(terms), MOST_CHANGES):
                names[number] = " ".join(["best", *changes])
    return told_apart(names)


def _rank_models(ax: Axes, values: Floats, names: list[str]) -> None:
    """For a criterion with one beta, such as BIC: a row for each model, with the best on top."""
    places = np.arange(len(names))
    ax.hlines(places, np.fmin.reduce(values), values, "0.8")
    ax.plot(values, places, "o", color="C0")
    ax.plot(values[0], 0, "ko", fillstyle="none", ms=11, label="chosen")
    ax.set_yticks(places, list(map(wrap, names)), size="small")
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.ticklabel_format(axis="x", useOffset=False)


def criterion(selection: Selection, ax: Axes | None = None, *, top: int = SHOWN_SERIES) -> Axes:
    """The criterion against beta, for the best `top` models. Gaps are inadmissible fits.

    The vertical axis spans the models that come close to the best, and the runner-up. A criterion
    with one beta, such as BIC, gets a row for each model instead.

    Parameters
    ----------
    selection : Selection
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.
    top : int, default 8
        The number of models to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    require(selection, "criterion", Selection)
    top, ax = _limits.integer(top, "top", 1), axes(ax)
    order = np.argsort(selection.betas)
    best = np.argsort(selection.choice.totals[0], kind="stable")[:top]
    values = selection.values[best][:, order]
    values[~np.isfinite(values)] = np.nan
    names = _model_names([selection.candidates.label(index) for index in best])
    if len(order) == 1 and len(best) > 1:
        _rank_models(ax, values[:, 0], names)
        ax.set(xlabel=type(selection.criterion).__name__)
        legend(ax)
        return ax

    ceiling, series = _ceiling(values, selection.weights[best]), []
    for name, curve in zip(names, values, strict=True):
        label = f"{name} (off the scale)" if np.fmin.reduce(curve) > ceiling else name
        series += ax.plot(selection.betas[order], curve, ".-", label=label)
    beta = (selection.best.origin.overruled or selection).beta
    chosen = selection.values[selection.model_index, selection.betas == beta][0]
    series += ax.plot(beta, chosen, "ko", fillstyle="none", ms=11, label="chosen")
    if (least := np.fmin.reduce(values, None)) < ceiling < np.fmax.reduce(values, None):
        margin = rcParams["axes.ymargin"] * (ceiling - least)
        ax.set_ylim(least - margin, ceiling + margin)
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.set(xlabel=BETA, ylabel=type(selection.criterion).__name__)
    is_short = all(len(str(line.get_label())) <= SHORT_NAME for line in series)
    legend(ax, series, beside=is_short and len(best) > 2)
    return ax


def _lane(number: int, values: Floats) -> tuple[Affine2D, list[float]]:
    """The map that puts these values between the heights -number - 1 and -number, and ticks."""
    ticks = MaxNLocator(2, min_n_ticks=2)
    low, high = ticks.nonsingular(*np.nanquantile(values[np.isfinite(values)], [0, 1]))
    stretch = (1 - 2 * LANE_MARGIN) / (high - low)
    lane = Affine2D().translate(0, -low).scale(1, stretch).translate(0, LANE_MARGIN - number - 1)
    return lane, [tick + 0.0 for tick in ticks.tick_values(low, high) if low <= tick <= high]


def path(
    result: Fit | Selection,
    ax: Axes | None = None,
    *,
    betas: Iterable[float] | None = None,
    top: int = SHOWN_SERIES,
) -> Axes:
    """The model's coefficients along beta. A jump is where the fit lets go of some outliers.

    Each coefficient has a lane with its own scale, in which the fit's 95% interval is shaded.

    Parameters
    ----------
    result : Fit or Selection
        Of a selection, the chosen fit is drawn.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.
    betas : iterable of float, optional
        By default 51 values from 0 to 1, or to the fit's beta if that is larger.
    top : int, default 8
        The number of coefficients to draw: those that move by the most standard errors.

    Returns
    -------
    matplotlib.axes.Axes
    """
    result, top = fit_of(result, "path"), _limits.integer(top, "top", 1)
    if betas is not None and not np.iterable(betas):
        raise TypeError(f"betas must list the values of beta to draw, not be {betas!r}")
    grid = np.linspace(0, max(1, result.beta), PATH_BETAS) if betas is None else betas
    drawn_betas = checked_grid(sorted(grid))
    paths, intervals = result.path(drawn_betas).T, result.conf_int()
    with np.errstate(all="ignore"):
        moves = np.fmax.reduce(np.abs(paths.T - result.coef)) / result.stderr
    drawn = [j for j in np.argsort(-moves, kind="stable") if np.isfinite(result.coef[j])][:top]

    ax, series = axes(ax, LANE_INCHES * (len(drawn) + 1)), []
    names = told_apart([text(result.names[j]) for j in sorted(drawn)])
    ticks: dict[float, str] = {}
    for number, j in enumerate(sorted(drawn)):
        lane, values = _lane(number, np.r_[paths[j], intervals[j], result.coef[j]])
        style: dict[str, Any] = {"color": f"C{number}", "transform": lane + ax.transData}
        series += ax.plot(drawn_betas, paths[j], label=names[number], **style)
        ends = drawn_betas[0], drawn_betas[-1]
        ax.fill_between(ends, *intervals[j], alpha=0.15, linewidth=0, **style)
        ax.axhline(-number, color="0.8", linewidth=0.8)
        ticks |= {lane.transform((0, value))[1]: f"{value:.12g}" for value in values}
    series.append(ax.axvline(result.beta, label=f"{BETA} = {result.beta:g}", **GUIDE))
    ax.set_yticks(list(ticks), [label.replace("-", "−") for label in ticks.values()], size="small")
    ax.set(xlabel=BETA, ylabel="coefficient", ylim=(-len(drawn), 0))
    legend(ax, series, beside=True)
    return ax
