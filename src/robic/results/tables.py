"""Tables and reports that show as text and as HTML. Whatever users named stays plain text."""

import csv
import html
import io
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

SHOWN_ROWS = 60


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


class Table(dict[str, Any]):
    """Columns by name. `pandas.DataFrame(table)` and `polars.DataFrame(table)` accept it."""

    def records(self, limit: int | None = None) -> list[dict[str, Any]]:
        """One dictionary of plain Python values per row."""
        columns = [column[:limit] for column in self.values()]
        plain = [c.tolist() if isinstance(c, np.ndarray) else c for c in columns]
        return [dict(zip(self, row, strict=True)) for row in zip(*plain, strict=True)]

    def to_pandas(self) -> Any:
        import pandas as pd

        return pd.DataFrame(dict(self))

    def to_polars(self) -> Any:
        import polars as pl

        return pl.DataFrame(dict(self), strict=False)

    def to_csv(self) -> str:
        text = io.StringIO()
        rows = [list(self), *(record.values() for record in self.records())]
        csv.writer(text).writerows(map(_spreadsheet_text, row) for row in rows)
        return text.getvalue()

    def to_json(self) -> str:
        """A list of records, with null for numbers that JSON cannot hold."""
        records = [
            {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in r.items()}
            for r in self.records()
        ]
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
    """A title, then lines of text and tables."""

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
    if isinstance(label, tuple):
        return ", ".join(map(str, label)) or "(intercept only)"
    return label if isinstance(label, str) else f"degree {label}"
