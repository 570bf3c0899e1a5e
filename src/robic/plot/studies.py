"""Plots of one study. Every bar spans two Monte Carlo errors on each side."""

import numpy as np
from matplotlib.axes import Axes

from robic import _limits
from robic.plot.canvas import (
    BETA,
    CATEGORY_WIDTH,
    ERRORS,
    SHOWN_SERIES,
    axes,
    categories,
    dodge,
    legend,
    require,
    text,
    wrap,
)
from robic.studies import Study


def risks(study: Study, ax: Axes | None = None) -> Axes:
    """Each rule's mean and median PMSE, with bars of two Monte Carlo errors.

    Parameters
    ----------
    study : Study
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    require(study, "risks", Study)
    ax, table = axes(ax), study.summary()
    places = np.arange(len(study.rules))
    for shift, column, label in ((-0.12, "pmse", "mean"), (0.12, "median", "median")):
        errors = ERRORS * np.array(table[f"{column}_mcse"])
        ax.errorbar(table[column], places + shift, xerr=errors, fmt="o", capsize=3, label=label)
    ax.set_yticks(places, [wrap(text(rule)) for rule in study.rules])
    ax.set(xlabel="PMSE", ylim=(len(places) - 0.5, -0.5))
    legend(ax)
    return ax


def choices(study: Study, ax: Axes | None = None, *, of: str = "model") -> Axes:
    """How often each rule made each choice, with bars of two Monte Carlo errors.

    Parameters
    ----------
    study : Study
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.
    of : {"model", "beta"}, default "model"
        The choice to count. The 16 commonest values are drawn.

    Returns
    -------
    matplotlib.axes.Axes
    """
    require(study, "choices", Study)
    _limits.one_of(of, "of", "model", "beta")
    ax, table = axes(ax), study.model_shares() if of == "model" else study.beta_shares()
    shares = {(row["rule"], row[of]): (row["share"], row["share_mcse"]) for row in table.records()}
    popular = sorted(shares, key=shares.__getitem__, reverse=True)
    keys = sorted(list(dict.fromkeys(key for _, key in popular))[: 2 * SHOWN_SERIES])
    width, series = CATEGORY_WIDTH / len(study.rules), []
    for number, rule in enumerate(study.rules):
        heights, errors = (
            np.array([shares.get((rule, key), (0, 0)) for key in keys]).reshape(-1, 2).T
        )
        places = np.arange(len(keys)) + dodge(number, len(study.rules))
        series.append(ax.bar(places, heights, width, yerr=ERRORS * errors, label=text(rule)))
    categories(ax, keys)
    ax.set(xlabel=BETA if of == "beta" else "model", ylabel="share of replicates")
    legend(ax, series, beside=True)
    return ax
