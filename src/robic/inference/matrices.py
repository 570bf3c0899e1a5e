"""Covariance matrices and their roots, in any units."""

import numpy as np

from robic._typing import Floats


@np.errstate(over="ignore")
def norms(rows: Floats) -> Floats:
    """Of each row. Nothing overflows or underflows unless the result does."""
    return np.hypot.reduce(rows, axis=-1, initial=0.0)


def inverse(matrix: Floats) -> Floats:
    """Of a symmetric matrix in any units. NaN where fill values have made it overflow."""
    if not np.isfinite(matrix).all():
        return np.full_like(matrix, np.nan)
    size = np.sqrt(np.abs(matrix).max(1) + 1e-300)
    return np.linalg.pinv(matrix / size / size[:, None], hermitian=True) / size / size[:, None]


def matrix_root(covariance: Floats) -> Floats:
    """F, where F F' is the covariance."""
    if not np.isfinite(covariance).all():
        return np.full_like(covariance, np.nan)
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(np.maximum(values, 0))
