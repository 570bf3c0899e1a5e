"""A table's rows as plain text, HTML, CSV and JSON. Whatever users named stays plain text."""

import csv
import datetime
import html
import io
import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from robic.results.text import printable

Rows = list[tuple[Any, ...]]


def _rows_left_out(shown: Rows, height: int) -> str:
    return f"... and {height - len(shown):,} more rows" if height > len(shown) else ""


def as_text(names: list[str], rows: Rows, height: int) -> str:
    """The first `rows` of a table that has `height`. Text stands left, and numbers right."""
    columns = []
    for name, *cells in zip(names, *rows, strict=True):
        texts = [printable(cell) for cell in (name, *cells)]
        pad = str.ljust if cells and isinstance(cells[0], str) else str.rjust
        width = max(map(len, texts))
        columns.append([pad(text, width) for text in texts])
    lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
    more = _rows_left_out(rows, height)
    return "\n".join([*lines, more] if more else lines)


def html_text(value: Any) -> str:
    # Notebooks typeset whatever stands between two dollar signs in one element.
    return html.escape(printable(value)).replace("$", "<span>$</span>")


def as_html(names: list[str], rows: Rows, height: int) -> str:
    """The first `rows` of a table that has `height`."""

    def line(tag: str, cells: Sequence[Any]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html_text(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    table = f"<table><thead>{line('th', names)}</thead><tbody>{body}</tbody></table>"
    more = _rows_left_out(rows, height)
    return f"{table}<p>{more}</p>" if more else table


def _spreadsheet_text(value: Any) -> Any:
    """A leading quote keeps a spreadsheet from running the cell as a formula."""
    risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if risky else value


def as_csv(names: list[str], rows: Rows) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_spreadsheet_text, row) for row in (names, *rows))
    return text.getvalue()


def _json_value(value: Any) -> Any:
    """Labels can be anything hashable, and JSON has few types."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return None if np.isnat(value) else str(value)
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, tuple | list):
        return [_json_value(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat() if value == value else None  # pandas' NaT is unequal to itself
    return value if isinstance(value, str | int | None) else str(value)


def as_json(names: list[str], rows: Rows) -> str:
    records = [dict(zip(map(str, names), map(_json_value, row), strict=True)) for row in rows]
    return json.dumps(records, indent=1)
