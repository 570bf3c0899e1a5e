"""The meat of a sandwich, for rows that may be weighted, clustered or in a time series."""

import numpy as np

from robic._backend import kernels
from robic._typing import Floats
from robic.data.data import Data
from robic.inference.matrices import matrix_root


def score_root(data: Data, scores: Floats) -> Floats:
    """F, where F F' is the covariance of the weighted sum of the scores (n, k), uncorrected."""
    if data.is_dependent:
        weights = np.array(data.frequencies())
        scores = np.where(weights[:, None] > 0, scores, 0)
        return matrix_root(kernels.cluster_products(data, weights, scores))
    if data.weights is not None:
        weights = data.weights.T if data.weight_kind == "sampling" else np.sqrt(data.weights.T)
        scores = np.where(weights > 0, scores, 0) * weights
    return np.linalg.qr(scores).R.T
