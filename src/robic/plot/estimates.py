"""How well a study's rules estimate each coefficient."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from robic import _limits
from robic.plot.canvas import axes, categories, dodge, legend, require, text
from robic.plot.measures import (
    WORDS,
    bars,
    distinct,
    figures,
    is_by_coefficient,
    main_coefficient,
    mark_ideal,
    rows_of,
    rule_styles,
)
from robic.plot.sweeps import sweep
from robic.studies import Study, Sweep

MOST_INTERVALS = 1000  # more lines than this merge on the page


def coefficients(
    study: Study, ax: Axes | None = None, *, measure: str = "bias", **where: Any
) -> Axes:
    """A measure of each coefficient under each rule, with bars of two Monte Carlo errors.

    Parameters
    ----------
    study : Study
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.
    measure : str, default "bias"
        A column of `Study.coefficients`.
    **where
        The rows to draw, as for `Table.where`: such as `rule="AIC"` or `name=["x0", "x1"]`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    require(study, "coefficients", Study)
    table = rows_of(study, measure, where)
    if not is_by_coefficient(table):
        raise ValueError(f"{measure} is a measure of a rule, not of each coefficient")
    ax, styles, series = axes(ax), rule_styles(study), []
    names, rules = distinct(table["name"]), distinct(table["rule"])
    for number, rule in enumerate(rules):
        rows = table.where(rule=rule)
        x = np.array([names.index(name) for name in rows["name"]]) + dodge(number, len(rules))
        style = styles[rule] | {"linestyle": "", "label": text(rule)}
        series.append(bars(ax, x, *figures(rows, measure), style))
    slants = categories(ax, names)
    ax.set(ylabel=text(WORDS.get(measure, measure)))
    legend(ax, series + mark_ideal(ax, study, measure), beside=slants)
    return ax


def coverage(result: Study | Sweep, ax: Axes | None = None, **options: Any) -> Axes:
    """How often the intervals hold the truth, beside their nominal level.

    Parameters
    ----------
    result : Study or Sweep
        It needs `measures=["intervals"]`.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.
    **options
        Passed to `coefficients` for a study, and to `sweep` for a sweep.

    Returns
    -------
    matplotlib.axes.Axes
    """
    require(result, "coverage", Study, Sweep)
    if isinstance(result, Sweep):
        return sweep(result, ax, measure="coverage", **options)
    return coefficients(result, ax, measure="coverage", **options)


def intervals(
    study: Study, ax: Axes | None = None, *, rule: str | None = None, name: str | None = None
) -> Axes:
    """Each replicate's interval, ranked by how far the truth is from the estimate: a zip plot.

    The intervals that miss are at the top, and begin at the coverage. Misses on one side only show
    bias; misses on both show standard errors that are too small. Up to 1,000 are drawn, evenly by
    rank. The plot is that of Morris, White and Crowther (2019).

    Parameters
    ----------
    study : Study
        It needs `measures=["intervals"]`, and must have kept its replicates.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.
    rule : str, optional
        By default the first.
    name : str, optional
        The coefficient; by default the first whose true slope is not 0.

    Returns
    -------
    matplotlib.axes.Axes
    """
    require(study, "intervals", Study)
    rule = study.rules[0] if rule is None else _limits.one_of(rule, "rule", *study.rules)
    table = rows_of(study, "coverage", {"rule": rule})
    name = main_coefficient(table) if name is None else name
    column = table["name"].index(_limits.one_of(name, "name", *table["name"]))
    if np.isnan(truth := table["truth"][column]):
        raise ValueError(f"the truth of {name} differs between replicates; use plot.coverage")
    ends = study.intervals[rule][:, column]
    low, high = ends[~np.isnan(ends).any(1)].T
    misses = (truth < low) | (high < truth)
    with np.errstate(all="ignore"):  # a column that is left out has the interval [0, 0]
        distance = np.nan_to_num(np.abs(low + high - 2 * truth) / (high - low))
    ranks = np.unique(np.linspace(0, len(low) - 1, min(len(low), MOST_INTERVALS)).astype(int))
    drawn, shares = np.lexsort((distance, misses))[ranks], (ranks + 0.5) / len(low)

    ax = axes(ax)
    for missed, colour, label in ((False, "C0", "covers"), (True, "C3", "misses")):
        rows, heights = drawn[misses[drawn] == missed], shares[misses[drawn] == missed]
        ax.hlines(heights, low[rows], high[rows], colour, linewidth=0.8, label=label)
        points = low[rows] == high[rows]
        ax.plot(low[rows][points], heights[points], "|", color=colour, markersize=2)
    ax.axvline(truth, color="k", linewidth=0.8, label="truth")
    ax.set(
        xlabel=text(f"interval for {name}, by {rule}"), ylabel="share of replicates", ylim=(0, 1)
    )
    legend(ax, mark_ideal(ax, study, "coverage"))
    return ax
