"""The parameters in one vector: the location, and then the covariance's lower triangle by rows."""

from functools import lru_cache

import numpy as np

from robic._typing import Floats, Indices
from robic.data.candidates import Candidates, by_parameters
from robic.data.schema import Schema

NAME = "multivariate normal"


@lru_cache(maxsize=16)
def candidates_of(schema: Schema) -> Candidates:
    columns = list(map(schema.name, range(schema.width)))
    entries = [
        f"cov({own}, {other})" for i, own in enumerate(columns) for other in columns[: i + 1]
    ]
    return by_parameters((NAME,), ((*columns, *entries),))


def column_count(candidates: Candidates) -> int:
    """p, from the p (p + 3) / 2 parameters."""
    return int(np.sqrt(2 * candidates.schema.width + 2.25) - 1)


@lru_cache(maxsize=16)
def triangle(p: int) -> tuple[Indices, Indices]:
    rows, columns = np.tril_indices(p)
    return rows, columns


def packed(location: Floats, covariance: Floats) -> Floats:
    return np.concatenate([location, covariance[..., *triangle(location.shape[-1])]], -1)


def unpacked(lower: Floats, p: int) -> Floats:
    """(..., p, p), from a lower triangle on the last axis."""
    (rows, columns), matrix = triangle(p), np.empty((*lower.shape[:-1], p, p))
    matrix[..., rows, columns] = matrix[..., columns, rows] = lower
    return matrix


def parameter_bounds(p: int) -> Floats:
    """A variance is positive."""
    lowest = packed(np.full(p, -np.inf), np.where(np.eye(p), 0, -np.inf))
    return np.array([lowest, np.full(len(lowest), np.inf)])
