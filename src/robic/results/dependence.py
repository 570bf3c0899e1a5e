"""The meat of a sandwich, for rows that may be weighted, clustered or in a time series."""

import numpy as np

from robic._core.backend import kernels
from robic._input.problem import Problem
from robic._typing import Floats
from robic.results.matrices import matrix_root


def score_products(data: Problem, scores: Floats) -> Floats:
    """The covariance of the weighted sum of the scores (n, k), with no correction."""
    weights = np.ones(len(scores)) if data.weights is None else np.array(data.weights[0])
    scores = np.where(weights[:, None] > 0, scores, 0)
    if not data.is_dependent:
        return kernels.products(scores, weights**2 if data.weight_kind == "sampling" else weights)
    return kernels.cluster_products(data, weights, scores)


def score_root(data: Problem, scores: Floats) -> Floats:
    """Of `score_products`. For independent rows it does not square the scores' conditioning."""
    if data.is_dependent:
        return matrix_root(score_products(data, scores))
    if data.weights is not None:
        weights = data.weights.T if data.weight_kind == "sampling" else np.sqrt(data.weights.T)
        scores = np.where(weights > 0, scores, 0) * weights
    return np.linalg.qr(scores).R.T
