"""What the plots of a study's measures share: their rows, words and styles."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from robic._typing import Floats
from robic.plot.canvas import ERRORS, GUIDE
from robic.results.tables import MCSE, Table
from robic.studies import Study, Sweep

MARKERS = "osD^vP*X<>"  # one per rule, so that a figure survives printing in grey
IDEALS = {"bias": 0, "se_ratio": 1}
# The words for an axis. Any other measure goes by its own name.
WORDS = {
    "pmse": "PMSE", "median": "median PMSE", "true_model": "share choosing the true model",
    "scale": r"mean $\sigma$", "empirical_se": "empirical standard error", "rmse": "RMSE",
    "model_se": "model standard error", "se_ratio": "model over empirical standard error",
    "width": "interval width", "rejection": "rejection rate", "exact": "exact recovery rate",
    "true_positive": "true positive rate", "false_positive": "false positive rate",
}  # fmt: skip


def distinct(values: Any) -> list[Any]:
    return list(dict.fromkeys(values))


def figures(table: Table, measure: str) -> tuple[Floats, Floats]:
    """The values, and the half-widths of their bars."""
    values = np.array(table[measure], float)
    errors = np.array(table.get(measure + MCSE, np.zeros(len(values))), float)
    return np.where(np.isfinite(values), values, np.nan), ERRORS * errors


def rows_of(result: Study | Sweep, measure: str, where: dict[str, Any]) -> Table:
    table = result.table_of(measure).where(**where)
    if np.isnan(figures(table, measure)[0]).all():
        raise ValueError(f"{measure} is not defined for any of these rules")
    return table


def rule_styles(result: Study | Sweep) -> dict[str, dict[str, Any]]:
    """By its place among all the rules, so that a rule looks the same in every figure."""
    rules = distinct(result.summary()["rule"])
    return {
        rule: {"color": f"C{i}", "marker": MARKERS[i % len(MARKERS)], "markersize": 4.5}
        for i, rule in enumerate(rules)
    }


def mark_ideal(ax: Axes, result: Study | Sweep, measure: str) -> list[Line2D]:
    """The value that a faultless method has, if there is one. Returns its entry in the legend."""
    if measure == "coverage" and result.level is not None:
        return [ax.axhline(result.level, label=f"nominal {result.level:g}", zorder=1, **GUIDE)]
    if measure in IDEALS:
        ax.axhline(IDEALS[measure], zorder=1, **GUIDE)
    return []


def is_by_coefficient(table: Table) -> bool:
    return "bias" + MCSE in table


def main_coefficient(table: Table) -> str:
    """The first slope that is not 0, or else the first coefficient."""
    slopes = (row for row in table.records() if row["name"] != "Intercept" and row["truth"])
    return next(slopes, table.records(1)[0])["name"]


def bars(ax: Axes, x: Floats, values: Floats, margins: Floats, style: dict[str, Any]) -> Line2D:
    ax.vlines(x, values - margins, values + margins, color=style["color"])
    return ax.plot(x, values, **style)[0]
