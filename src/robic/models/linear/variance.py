"""A fitted model for log sigma: the user's, or the one that dispersion="auto" found."""

from typing import Any, NamedTuple

import numpy as np

from robic._typing import Floats
from robic.data.arrays import as_frame, shared_labels, wrapped
from robic.data.new_rows import NewRows, Reader
from robic.families import FAMILIES
from robic.models.linear.predictor import LinearPredictor


class Trend(NamedTuple):
    """The one column of an automatic model: see fitting/variance_trend.pxd in the kernels."""

    linear: LinearPredictor
    knots: Floats  # quantiles of that predictor
    scores: Floats  # their normal scores

    def column(self, x: Floats) -> Floats:
        """(m, 1), at points (m, predictors)."""
        return np.interp(self.linear.standardised(x[None])[0], self.knots, self.scores)[:, None]


class VarianceModel(NamedTuple):
    """It holds none of the training rows."""

    coef: Floats  # of log sigma, in the user's units: intercept first, and NaN where aliased
    source: Trend | Reader

    @property
    def names(self) -> list[str]:
        if isinstance(self.source, Trend):
            return ["Intercept", "trend"]
        schema = self.source.schema
        return ["Intercept", *map(schema.name, range(schema.width))]

    def scales(self, columns: Floats) -> Floats:
        coef = np.nan_to_num(self.coef)
        with np.errstate(over="ignore", invalid="ignore"):
            return np.exp(coef[0] + columns @ coef[1:])

    def read(self, X: Any, dispersion: Any) -> Floats:
        """The user's columns at new rows, with NaN in a row that has a gap."""
        reader = self.source
        assert isinstance(reader, Reader)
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
    if dispersion is not None and (variance is None or isinstance(variance.source, Trend)):
        raise ValueError("dispersion applies only to a fit that was given a dispersion model")
