"""A sigma that varies: by the user's model, or by the trend that dispersion="auto" found."""

from typing import Any, NamedTuple

import numpy as np

from robic._typing import Floats
from robic.data.arrays import as_frame, shared_labels, wrapped
from robic.data.new_rows import NewRows, Reader
from robic.families import FAMILIES


class Trend(NamedTuple):
    """How sigma follows the mean under dispersion="auto": see fitting/scale_trend.pxd."""

    centre: float
    unit: float
    lowest: float
    highest: float
    intercept: float
    slope: float

    def scales(self, means: Floats) -> Floats:
        """Both are in the units that it was found in."""
        u = (means.clip(self.lowest, self.highest) - self.centre) / self.unit
        return np.exp(self.intercept + self.slope * np.sign(u) * np.log1p(abs(u)))

    def in_units_of(self, size: float) -> "Trend":
        centre, unit, lowest, highest = (length / size for length in self[:4])
        return Trend(centre, unit, lowest, highest, self.intercept - np.log(size), self.slope)


class VarianceModel(NamedTuple):
    """It holds none of the training rows."""

    coef: Floats  # of log sigma, in the user's units: intercept first, and NaN where aliased
    source: Reader

    @property
    def names(self) -> list[str]:
        schema = self.source.schema
        return ["Intercept", *map(schema.name, range(schema.width))]

    def scales(self, columns: Floats) -> Floats:
        coef = np.nan_to_num(self.coef)
        with np.errstate(over="ignore", invalid="ignore"):
            return np.exp(coef[0] + columns @ coef[1:])

    def read(self, X: Any, dispersion: Any) -> Floats:
        """The user's columns at new rows, with NaN in a row that has a gap."""
        reader = self.source
        if dispersion is None and reader.encoding is None:
            raise ValueError(
                "the fit's dispersion was given as an array, so new rows need one: pass dispersion="
            )
        needed = list(range(reader.schema.width))
        table = X if dispersion is None else dispersion
        if reader.encoding is not None and as_frame(wrapped(table)) is None:
            raise TypeError("the fit's dispersion is a formula, so new rows must be a data frame")
        shared_labels({"X": X, "dispersion": dispersion})
        rows = reader.read(table, needed, None, None, FAMILIES["gaussian"])
        return rows.with_gaps(rows.x)

    def at_rows(self, columns: Floats, dispersion: Any, rows: NewRows) -> Floats:
        """The sigmas of the complete ones among new rows, from what `read` made of `dispersion`."""
        if np.isscalar(dispersion):
            columns = columns.repeat(len(rows.complete), 0)
        if len(columns) != len(rows.complete):
            raise ValueError(f"dispersion must have one row per new row ({len(rows.complete)})")
        return self.scales(columns[rows.complete])


def refuse_dispersion(variance: VarianceModel | None, dispersion: Any) -> None:
    """Of new rows."""
    if dispersion is not None and variance is None:
        raise ValueError("dispersion applies only to a fit that was given a dispersion model")
