"""Tables and reports that show as text and as HTML. Whatever users named stays plain text."""

import csv
import datetime
import html
import io
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

SHOWN_ROWS = 60  # about a screenful


def printable(value: Any) -> str:
    """With line breaks and terminal control codes spelled out."""
    if isinstance(value, float):
        return f"{value:.5g}"
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def _markup(value: Any) -> str:
    # Notebooks typeset whatever stands between two dollar signs in one element.
    return html.escape(printable(value)).replace("$", "<span>$</span>")


def _spreadsheet_text(value: Any) -> Any:
    """A leading quote keeps a spreadsheet from running the cell as a formula."""
    risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if risky else value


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


class Table(dict[str, Any]):
    """Columns of equal length, by name.

    It is a dictionary, so `pandas.DataFrame(table)` and `polars.DataFrame(table)` accept it.

    Examples
    --------
    >>> robic.Table(rule=["AIC", "BIC"], pmse=[0.25, 0.5]).records()
    [{'rule': 'AIC', 'pmse': 0.25}, {'rule': 'BIC', 'pmse': 0.5}]
    """

    def records(self, limit: int | None = None) -> list[dict[str, Any]]:
        """The rows, in plain Python values.

        Parameters
        ----------
        limit : int, optional
            The most rows to return.

        Returns
        -------
        list of dict
        """
        columns = [column[:limit] for column in self.values()]
        plain = [c.tolist() if isinstance(c, np.ndarray) else c for c in columns]
        return [dict(zip(self, row, strict=True)) for row in zip(*plain, strict=True)]

    def to_pandas(self) -> Any:
        """The table for pandas.

        Returns
        -------
        pandas.DataFrame
        """
        import pandas as pd

        return pd.DataFrame(dict(self))

    def to_polars(self) -> Any:
        """The table for Polars.

        Returns
        -------
        polars.DataFrame
        """
        import polars as pl

        return pl.DataFrame(dict(self), strict=False)

    def to_csv(self) -> str:
        """The table as CSV, with a header.

        Returns
        -------
        str
            Text that a spreadsheet would run as a formula has a leading quote.
        """
        text = io.StringIO()
        rows = [list(self), *(record.values() for record in self.records())]
        csv.writer(text).writerows(map(_spreadsheet_text, row) for row in rows)
        return text.getvalue()

    def to_json(self) -> str:
        """The table as a JSON list of records.

        Returns
        -------
        str
            NaN and infinities are null, dates are in ISO 8601, tuples are lists, and other labels
            that JSON cannot hold are their text.
        """
        records = [{str(k): _json_value(v) for k, v in row.items()} for row in self.records()]
        return json.dumps(records, indent=1)

    def _shown(self) -> tuple[list[list[Any]], str]:
        hidden = len(next(iter(self.values()), ())) - SHOWN_ROWS
        rows = [list(record.values()) for record in self.records(SHOWN_ROWS)]
        return rows, f"... and {hidden:,} more rows" * (hidden > 0)

    def __repr__(self) -> str:
        rows, more = self._shown()
        columns = []
        for name, *cells in zip(self, *rows, strict=True):
            texts = [printable(cell) for cell in (name, *cells)]
            pad = str.ljust if cells and isinstance(cells[0], str) else str.rjust
            columns.append([pad(text, max(map(len, texts))) for text in texts])
        lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
        return "\n".join(lines + [more] * bool(more))

    def _repr_html_(self) -> str:
        def line(tag: str, cells: Any) -> str:
            return "<tr>" + "".join(f"<{tag}>{_markup(cell)}</{tag}>" for cell in cells) + "</tr>"

        rows, more = self._shown()
        body = "".join(line("td", row) for row in rows)
        note = f"<p>{more}</p>" * bool(more)
        return f"<table><thead>{line('th', self)}</thead><tbody>{body}</tbody></table>{note}"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))


@dataclass(frozen=True, repr=False)
class Report:
    """A summary, which prints as text and shows in a notebook as HTML.

    Attributes
    ----------
    title : str
    parts : sequence of str or Table
        The lines of text and the tables, in order.
    """

    title: str
    parts: Sequence[str | Table]

    def __repr__(self) -> str:
        texts = [
            f"\n{part}\n" if isinstance(part, Table) else printable(part) for part in self.parts
        ]
        return "\n".join([printable(self.title), *texts]).replace("\n\n\n", "\n\n").rstrip()

    def _repr_html_(self) -> str:
        pieces = (
            part._repr_html_() if isinstance(part, Table) else f"<p>{_markup(part)}</p>"
            for part in self.parts
        )
        return f"<div><p><strong>{_markup(self.title)}</strong></p>{''.join(pieces)}</div>"


def model_text(label: Any) -> str:
    """A degree, a formula or a tuple of columns, in words."""
    if isinstance(label, tuple):
        return ", ".join(map(str, label)) or "(intercept only)"
    return label if isinstance(label, str) else f"degree {label}"
