"""The layout of a covariance's summary."""

from typing import TYPE_CHECKING

import numpy as np

from robic.results.summary import describe_outliers
from robic.results.tables import Report, Table

if TYPE_CHECKING:
    from robic.multivariate.result import Covariance

SHOWN_CORRELATIONS = 10  # columns; a wider table does not fit on a line


def summarise(
    cloud: "Covariance", level: float, flagged_share: float, origin_of_beta: str
) -> Report:
    names = cloud.names
    scale = np.sqrt(cloud.covariance.diagonal())
    tables: list[str | Table] = [Table(column=names, location=cloud.location, scale=scale)]
    if len(names) <= SHOWN_CORRELATIONS:
        correlations = Table(zip(names, cloud.correlation.round(3), strict=True))
        tables = [
            cloud.table(level),
            f"Intervals are at {100 * level:g}%. Correlations:",
            Table({"": names} | correlations),
        ]
    return Report(
        f"Location and covariance: {cloud.divergence}, n = {cloud.n:g}, p = {len(names)}",
        [
            f"beta {cloud.beta:g} (efficiency {cloud.efficiency:.1%}), {origin_of_beta}",
            f"status {cloud.status}, {flagged_share:.1%} of rows "
            f"flagged beyond a distance of {cloud.cutoff:.3g}"
            + cloud._data.describe_dropped_rows("; "),
            *tables,
            describe_outliers(cloud.outlier_labels),
            *(f"Note: {note}." for note in cloud.notes),
        ],
    )
