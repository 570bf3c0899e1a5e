"""A measure against a setting of a sweep."""

from itertools import product
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from robic import _limits
from robic._typing import Floats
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
from robic.results.tables import Table
from robic.results.text import printable
from robic.studies import Sweep

DASHES: tuple[Any, ...] = ("-", "--", ":", "-.")  # more than these cannot be told apart
WIDE_RATIO = 8  # a setting whose values differ by more, such as n, gets a logarithmic axis
MOST_TICKS = 8  # with more values than this, the axis keeps its own ticks


def _numeric_axis(ax: Axes, values: list[Any]) -> None:
    if min(values) > 0 and max(values) >= WIDE_RATIO * min(values):
        ax.set_xscale("log")
    if len(values) <= MOST_TICKS:
        ax.set_xticks(values, [f"{value:g}" for value in values])
        ax.set_xticks([], minor=True)


def _groups(table: Table, keys: list[str]) -> list[dict[str, Any]]:
    """The combinations of those of these columns that vary."""
    keys = [key for key in keys if len(set(table[key])) > 1]
    found = distinct(tuple(row[key] for key in keys) for row in table.records())
    if len(found) > len(DASHES):
        raise ValueError(
            f"{' and '.join(keys)} would take {len(found)} styles of line, and there are "
            f"{len(DASHES)}; keep fewer, as in {keys[0]}={found[0][0]!r}"
        )
    return [dict(zip(keys, values, strict=True)) for values in found]


def _band(ax: Axes, x: Floats, values: Floats, margins: Floats, style: dict[str, Any]) -> Line2D:
    x, values, margins = np.array([x, values, margins])[:, np.argsort(x)]
    ax.fill_between(x, values - margins, values + margins, color=style["color"], alpha=0.2, lw=0)
    return ax.plot(x, values, **style)[0]


def sweep(
    result: Sweep,
    ax: Axes | None = None,
    *,
    measure: str = "pmse",
    against: str | None = None,
    **where: Any,
) -> Axes:
    """A measure against a setting, for each rule, with bands of two Monte Carlo errors.

    Other settings that vary get a style of line for each of their combinations, up to four.

    Parameters
    ----------
    result : Sweep
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.
    measure : str, default "pmse"
        A column of `summary`, `coefficients` or `support`.
    against : str, optional
        The setting on the horizontal axis; by default the one with the most values.
    **where
        The rows to draw, as for `Table.where`: such as `n=200`, `rule=["AIC", "BIC"]`, or the
        coefficient, `name="x1"`. By default that is the first whose true slope is not 0.

    Returns
    -------
    matplotlib.axes.Axes
    """
    require(result, "sweep", Sweep)
    table, title = rows_of(result, measure, where), WORDS.get(measure, measure)
    settings = list(table)[: len(result.over)]
    if not settings:
        raise ValueError("this sweep varies no setting")
    if against is None:
        against = max(settings, key=lambda key: len(set(table[key])))
    _limits.one_of(against, "against", *settings)
    if is_by_coefficient(table):
        table = table if "name" in where else table.where(name=main_coefficient(table))
        if len(set(table["name"])) == 1:
            title += f", {table['name'][0]}"
        settings.append("name")
    groups = _groups(table, [key for key in settings if key != against])

    ax, styles, rules = axes(ax), rule_styles(result), distinct(table["rule"])
    places, series = distinct(table[against]), []
    is_numeric = all(isinstance(x, Real) and not isinstance(x, bool) for x in places)
    for number, (rule, group) in enumerate(product(rules, groups)):
        rows = table.where(rule=rule, **group)
        style = styles[rule] | {"linestyle": DASHES[groups.index(group)]}
        if is_numeric:
            line = _band(ax, np.array(rows[against]), *figures(rows, measure), style)
        else:
            x = np.array(list(map(places.index, rows[against])))
            x = x + dodge(number, len(groups) * len(rules))
            # Only a line's style tells the groups apart.
            line = bars(ax, x, *figures(rows, measure), style | {"linewidth": 0.8 if group else 0})
        if group == groups[0]:
            line.set_label(text(rule))
            series.append(line)
    for group, dashes in zip(filter(None, groups), DASHES, strict=False):
        label = ", ".join(f"{key} = {printable(value)}" for key, value in group.items())
        series.append(Line2D([], [], color="0.3", linestyle=dashes, label=text(label)))
    if is_numeric:
        _numeric_axis(ax, places)
    slants = not is_numeric and categories(ax, places)
    ax.set(xlabel=text(against), ylabel=text(title))
    legend(ax, series + mark_ideal(ax, result, measure), beside=slants)
    return ax
