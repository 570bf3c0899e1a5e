"""Mahalanobis distances."""

from typing import NamedTuple

import numpy as np

from robic._backend import kernels
from robic._backend.parallel import check_cancelled
from robic._typing import Floats
from robic.models.normal.plane import Plane


def squared_distances(x: Floats, location: Floats, whitening: Floats) -> Floats:
    """(R, n), for x of shape (R, n, p). NaN without a fit, or where a value is not finite."""
    if not x.size:
        return np.zeros(x.shape[:2])
    location, whitening = np.ascontiguousarray(location), np.ascontiguousarray(whitening)
    result = kernels.FittedRows(x, None, location, whitening, check_cancelled).squared_distances()
    result[~np.isfinite(x).all(2) | np.isnan(location[:, :1])] = np.nan
    return result


def cholesky_factor(whitening: Floats) -> Floats:
    """Of each covariance. Transposed, a triangle is never pivoted, so units do not matter."""
    return np.asarray(np.linalg.inv(whitening.mT).mT, float)


def log_unit(whitening: Floats) -> Floats:
    """Minus the log of each normal law's density at its centre."""
    return (np.log(2 * np.pi) / 2 - np.log(whitening.diagonal(0, 1, 2))).sum(1)


class Metric(NamedTuple):
    """All that one fit needs in order to measure new rows."""

    location: Floats  # these two have a leading axis of 1, and are of a plane's free columns
    whitening: Floats
    plane: Plane | None

    def squared_distances(self, x: Floats) -> Floats:
        """Infinite off the plane."""
        if self.plane is None:
            return squared_distances(x[None], self.location, self.whitening)[0]
        within = squared_distances(x[None, :, self.plane.free], self.location, self.whitening)[0]
        return np.where(self.plane.is_off(x), np.inf, within)
