"""Builds a study's tables, in which each figure is followed by its Monte Carlo error."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from robic._typing import Floats
from robic.results.tables import MCSE, Table
from robic.studies.tallies.figures import FigureTally


def from_rows(names: str, rows: Iterable[tuple[Any, ...]]) -> Table:
    """`names` are separated by spaces."""
    listed = list(rows)
    return Table({name: [row[i] for row in listed] for i, name in enumerate(names.split())})


def as_column(values: Floats) -> list[float]:
    """With the one object for NaN, so that equal tables compare equal."""
    return [math.nan if math.isnan(value) else value for value in values.ravel().tolist()]


def figure_columns(tallies: Mapping[str, FigureTally]) -> dict[str, list[float]]:
    """Each figure and then its error, with a row for each rule and coefficient."""
    columns: dict[str, list[float]] = {}
    for name, tally in tallies.items():
        value, mcse, _ = tally.alone()
        columns |= {name: as_column(value), name + MCSE: as_column(mcse)}
    return columns
