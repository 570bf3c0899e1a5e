"""Tables, and reports made of them. `formats` and `latex` write them out."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from robic._files import replacing
from robic.results import formats, latex
from robic.results.text import printable

SHOWN_ROWS = 60  # about a screenful
MCSE = "_mcse"  # ends the name of a column of Monte Carlo standard errors
PathLike = str | os.PathLike[str]


def _saved(text: str, path: PathLike | None) -> str:
    """Writes the text to the path, if there is one, and returns it."""
    if path is not None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"path must be a file's name, not a {type(path).__name__}")
        with replacing(os.fspath(path)) as stream:
            stream.write(text.encode())
    return text


def _names(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


class Table(dict[str, Any]):
    """Columns of equal length, by name.

    It is a dictionary, so `pandas.DataFrame(table)` and `polars.DataFrame(table)` accept it.

    Attributes
    ----------
    caveats : tuple of str
        The columns that qualify the other figures, as a study's `failures` do. Where one is not all
        0, `pivot` and `to_latex` keep it without being asked.

    Examples
    --------
    >>> robic.Table(rule=["AIC", "BIC"], pmse=[0.25, 0.5]).records()
    [{'rule': 'AIC', 'pmse': 0.25}, {'rule': 'BIC', 'pmse': 0.5}]
    """

    caveats: tuple[str, ...] = ()

    def qualified_by(self, caveats: Iterable[str]) -> "Table":
        """:meta private:"""
        self.caveats = tuple(caveats)
        return self

    def _live_caveats(self) -> list[str]:
        return [name for name in self.caveats if name in self and any(self._column(name))]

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
        return [dict(zip(self, row, strict=True)) for row in self._rows(limit)]

    def _rows(self, limit: int | None = None) -> formats.Rows:
        columns = [column[:limit] for column in self.values()]
        plain = [c.tolist() if isinstance(c, np.ndarray) else c for c in columns]
        return list(zip(*plain, strict=True))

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

    def to_csv(self, path: PathLike | None = None) -> str:
        """The table as CSV, with a header.

        Parameters
        ----------
        path : path, optional
            A file to write it to as well, in UTF-8.

        Returns
        -------
        str
            Text that a spreadsheet would run as a formula has a leading quote.
        """
        return _saved(formats.as_csv(list(self), self._rows()), path)

    def to_json(self, path: PathLike | None = None) -> str:
        """The table as a JSON list of records.

        Parameters
        ----------
        path : path, optional
            A file to write it to as well.

        Returns
        -------
        str
            NaN and infinities are null, dates are in ISO 8601, tuples are lists, and other labels
            that JSON cannot hold are their text.
        """
        return _saved(formats.as_json(list(self), self._rows()), path)

    @property
    def _height(self) -> int:
        return len(next(iter(self.values()), ()))

    def _column(self, name: Any) -> list[Any]:
        if name not in self:
            raise ValueError(f"the table has no column {name!r}; it has {list(self)}")
        if len(column := self[name]) != self._height:
            raise ValueError(f"column {name!r} has {len(column)} rows, not {self._height}")
        return column.tolist() if isinstance(column, np.ndarray) else list(column)

    def where(self, /, **wanted: Any) -> "Table":
        """The rows that hold given values.

        Parameters
        ----------
        **wanted
            For each column, a value or a list of values. One that no row holds is an error.

        Returns
        -------
        Table

        Examples
        --------
        >>> robic.Table(n=[50, 50, 200], rule=["AIC", "BIC", "AIC"]).where(rule="AIC")["n"]
        [50, 200]
        """
        rows = list(range(self._height))
        for name, given in wanted.items():
            column = self._column(name)
            values = list(given) if isinstance(given, list | range | np.ndarray) else [given]
            for value in values:
                if value not in column:
                    held = ", ".join(dict.fromkeys(map(repr, column)))
                    raise ValueError(f"no row has {name}={value!r}; the values are {held:.200}")
            rows = [row for row in rows if column[row] in values]
        columns = {name: self._column(name) for name in self}
        kept = Table({name: [column[row] for row in rows] for name, column in columns.items()})
        return kept.qualified_by(self.caveats)

    def pivot(self, rows: str | Sequence[str], columns: str, values: str) -> "Table":
        """One figure as a grid, with its Monte Carlo errors.

        Parameters
        ----------
        rows : str or list of str
            The columns that tell the new rows apart, such as a sweep's settings.
        columns : str
            Each value of this column, such as each rule, becomes a column.
        values : str
            The figure. A combination that has no row gets NaN.

        Returns
        -------
        Table

        Examples
        --------
        >>> long = robic.Table(n=[50, 50], rule=["AIC", "BIC"], pmse=[0.25, 0.5])
        >>> long.pivot("n", "rule", "pmse").records()
        [{'n': 50, 'AIC': 0.25, 'BIC': 0.5}]
        """
        keys = _names(rows)
        places = list(zip(*map(self._column, keys), strict=True))
        heads = list(map(str, self._column(columns)))
        cells = dict(zip(zip(places, heads, strict=True), range(len(heads)), strict=True))
        if len(cells) < len(heads):
            raise ValueError(
                f"several rows have the same {', '.join([*keys, columns])}; "
                "add a column to rows, or keep fewer rows with where()"
            )
        places = list(dict.fromkeys(places))
        table = Table({key: [place[i] for place in places] for i, key in enumerate(keys)})
        sources = {"": self._column(values)}
        if error := self._error_of(values):
            sources[MCSE] = self._column(error)
        caveats = {
            f" {name}": self._column(name) for name in self._live_caveats() if name != values
        }
        for head in dict.fromkeys(heads):
            found = [cells.get((place, head)) for place in places]
            own = {
                suffix: source
                for suffix, source in caveats.items()
                if any(source[row] for row in found if row is not None)
            }
            for suffix, source in (sources | own).items():
                if head + suffix in table:
                    raise ValueError(f"two columns would be named {head + suffix!r}")
                table[head + suffix] = [math.nan if row is None else source[row] for row in found]
            table.caveats += tuple(head + suffix for suffix in own)
        return table

    def _error_of(self, name: Any) -> str | None:
        """The column with the Monte Carlo errors of another."""
        return f"{name}{MCSE}" if f"{name}{MCSE}" in self else None

    def to_latex(
        self,
        columns: str | Sequence[str] | Mapping[str, str] | None = None,
        *,
        digits: int | Mapping[str, int] | None = None,
        caption: str | None = None,
        label: str | None = None,
        path: PathLike | None = None,
    ) -> str:
        r"""Every row as a LaTeX `tabular`, for the package booktabs. All text is escaped.

        A column `NAME_mcse` goes in brackets after the figures of `NAME`. Any `caveats` come last.

        Parameters
        ----------
        columns : list of str, or dict of str to str, optional
            The columns to show, in order, or those with their headings. By default all.
        digits : int or dict of str to int, optional
            The decimal places of all floats, or of some columns. By default a figure is rounded
            where its Monte Carlo error begins, and one without an error to 3 significant digits,
            or up to 5 where it takes those to tell the rows apart.
        caption : str, optional
            With it, the `tabular` stands in a floating `table`.
        label : str, optional
            The key for `\ref`. It needs a caption.
        path : path, optional
            A file to write it to as well, in UTF-8.

        Returns
        -------
        str

        Examples
        --------
        >>> table = robic.Table(rule=["IC_B"], pmse=[0.04263], pmse_mcse=[0.0005])
        >>> print(table.to_latex(), end="")
        \begin{tabular}{lr}
        \toprule
        rule & pmse \\
        \midrule
        IC\_B & 0.0426 (0.0005) \\
        \bottomrule
        \end{tabular}
        """
        if isinstance(columns, os.PathLike):
            raise TypeError("the first argument of to_latex is columns; pass a file as path=")
        if columns is None:
            errors = set(map(self._error_of, self))
            columns = [name for name in self if name not in errors]
        if not isinstance(columns, Mapping):
            columns = {name: name for name in _names(columns)}
        if not isinstance(digits, Mapping):
            digits = {} if digits is None else dict.fromkeys(columns, digits)
        for name in digits:
            if name not in columns:
                raise ValueError(f"digits names {name!r}, which is not among {list(columns)}")
        columns = {
            **columns,
            **{name: name for name in self._live_caveats() if name not in columns},
        }
        typeset = []
        for name, heading in columns.items():
            error = self._error_of(name)
            cells = self._column(name), self._column(error) if error else None
            typeset.append(latex.column(heading, *cells, digits.get(name)))
        return _saved(latex.table(typeset, caption, label), path)

    def __repr__(self) -> str:
        return formats.as_text(list(self), self._rows(SHOWN_ROWS), self._height)

    def _repr_html_(self) -> str:
        return formats.as_html(list(self), self._rows(SHOWN_ROWS), self._height)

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
            part._repr_html_() if isinstance(part, Table) else f"<p>{formats.html_text(part)}</p>"
            for part in self.parts
        )
        return (
            f"<div><p><strong>{formats.html_text(self.title)}</strong></p>{''.join(pieces)}</div>"
        )


def model_text(label: Any) -> str:
    """A degree, a formula or a tuple of columns, in words."""
    if isinstance(label, tuple):
        return ", ".join(map(str, label)) or "(intercept only)"
    return label if isinstance(label, str) else f"degree {label}"
