"""The pieces of a fit's summary, as they are shown."""

import math
from collections import Counter
from typing import Any

from robic._typing import Floats
from robic.results.goodness import row_quantiles
from robic.results.tables import SHOWN_ROWS, Table
from robic.results.text import listed

LISTED_OUTLIERS = 30  # about two lines of a summary
SMALLEST_SHOWN_P = 1e-16  # no approximation to a tail is good for digits beyond
DIGITS = range(5, 16)  # significant ones of a coefficient: from a table's usual, to a double's all
QUANTILES = {"min": 0.0, "25%": 0.25, "median": 0.5, "75%": 0.75, "max": 1.0}


class Shown(float):
    """A number that brings its own text. A table still aligns it as a number."""

    text: str

    def __format__(self, specification: str) -> str:
        return self.text


def _shown(value: float, text: str) -> Shown:
    number = Shown(value)
    number.text = text
    return number


def p_text(p: float) -> str:
    return f"<{SMALLEST_SHOWN_P:g}" if p < SMALLEST_SHOWN_P else f"{p:.3g}"


def _to_its_error(value: float, stderr: float) -> Shown:
    """With enough digits to reach the second of the standard error."""
    digits = DIGITS[0]
    if 0 < stderr < abs(value) < math.inf:
        needed = math.floor(math.log10(abs(value))) - math.floor(math.log10(stderr)) + 2
        digits = min(max(needed, DIGITS[0]), DIGITS[-1])
    return _shown(value, f"{value:.{digits}g}")


def shown_coefficients(table: Table) -> Table:
    """Of `Fit.table`."""
    columns, errors = dict(table), table["stderr"].tolist()
    for name in ("coef", "low", "high"):
        columns[name] = list(map(_to_its_error, table[name].tolist(), errors))
    columns["p"] = [_shown(p, p_text(p)) for p in table["p"].tolist()]
    return Table(**columns)


def on_one_screen(table: Table, terms: list[str]) -> list[Table | str]:
    """`terms` has that of each row. The widest lose their last rows, so that every term shows."""
    sizes = Counter(terms)
    fitting = (
        m for m in range(1, SHOWN_ROWS) if sum(min(n, m) for n in sizes.values()) <= SHOWN_ROWS
    )
    most, seen = max(fitting, default=1), Counter[str]()
    rows = []
    for row, term in enumerate(terms):
        seen[term] += 1
        if seen[term] <= most:
            rows.append(row)
    shown = Table({name: [column[row] for row in rows] for name, column in table.items()})
    cut = [f"{size - most:,} of {term}" for term, size in sizes.items() if size > most]
    return (
        [shown, f"Not shown: {listed(cut, separator=', ')}. table() has all."] if cut else [shown]
    )


def describe_outliers(labels: list[Any]) -> str:
    listed = ", ".join(map(str, labels[:LISTED_OUTLIERS]))
    listed += ", ..." * (len(labels) > LISTED_OUTLIERS)
    return f"Outlying rows ({len(labels)}): {listed}" if labels else "Outlying rows: none"


def describe_residuals(residuals: Floats, weights: Floats) -> str:
    found = row_quantiles(residuals, list(QUANTILES.values()), weights)
    return "Residuals: " + ", ".join(f"{k} {v:.4g}" for k, v in zip(QUANTILES, found, strict=True))
