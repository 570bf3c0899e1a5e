"""How the data is perturbed. No scheme repeats a row, since a robust scale collapses onto ties."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from robic._typing import Floats, Indices
from robic.data.data import Data

BLOCK_CELLS = 2**20  # in an array of one batch of replicates: 8 MB


def _groups(data: Data, rng: np.random.Generator, count: int) -> tuple[Indices, int] | None:
    """Each row's cluster or block, (count or 1, n), and their number. None for independent rows."""
    if (clusters := data.cluster_codes()) is not None:
        codes = np.nan_to_num(clusters).astype(np.intp)
        return codes, int(codes.max()) + 1
    if not data.hac:
        return None
    # Blocks that begin at random leave two rows' draws correlated by Bartlett's kernel.
    n, length = data.x.shape[1], data.hac + 1
    return (np.arange(n) + rng.integers(length, size=(count, 1))) // length, n // length + 2


def _shared_draws(data: Data, rng: np.random.Generator, count: int, draw: Any) -> Any:
    """(count, n), alike within a cluster or a block. `draw` takes a shape."""
    if (groups := _groups(data, rng, count)) is None:
        return draw((count, data.x.shape[1]))
    return np.take_along_axis(draw((count, groups[1])), groups[0], 1)


def _stands_for_copies(data: Data) -> bool:
    """Whether the weights count independent rows, each of which needs its own draw."""
    if data.weights is None or data.weight_kind != "frequency":
        return False
    return data.cluster is None and not data.hac


def _batch(data: Data, **arrays: Any) -> Data:
    """The data with some arrays replaced by ones that differ by replicate."""
    return data._replace(is_batch=True, row_info=data.row_info._replace(labels=None), **arrays)


@dataclass
class RandomSigns:
    """The wild bootstrap, for a symmetric law: each residual keeps its row and its size.

    So do the outliers and the pattern of the variance, and the replicates share one X.
    """

    data: Data
    fitted: Floats  # (fits, n)
    residuals: Floats
    shares: Floats  # the chance that each of the fits generates a replicate

    description = "with random signs on the residuals"

    def draw(self, rng: np.random.Generator, count: int) -> Data:
        data, weights = self.data, self.data.weights
        which = rng.choice(len(self.shares), count, p=self.shares) if len(self.shares) > 1 else [0]
        fitted, residuals = self.fitted[which], self.residuals[which]
        with np.errstate(over="ignore", invalid="ignore"):
            above, below = np.nan_to_num(fitted + residuals), np.nan_to_num(fitted - residuals)
        if weights is None or not _stands_for_copies(data) or weights.max() <= 1:
            keeps = _shared_draws(
                data, rng, count, lambda shape: rng.integers(2, size=shape, dtype=bool)
            )
            return _batch(data, y=np.where(keeps, above, below))

        # A row with several copies appears with both signs, and its weight is split between them.
        part, whole = np.modf(np.broadcast_to(weights, (count, data.x.shape[1])))
        kept = rng.binomial(whole.astype(np.int64), 0.5) + part * rng.integers(2, size=part.shape)
        arrays = {name: np.hstack([array, array]) for name, array in data.arrays().items()}
        arrays["weights"] = np.hstack([kept, np.maximum(weights - kept, 0)])
        arrays["y"] = np.broadcast_to(np.hstack([above, below]), arrays["weights"].shape)
        return _batch(data, **arrays)


def random_signs(data: Data, fits: Sequence[Any], shares: Floats) -> RandomSigns:
    """The scheme around some fits that have `symmetric_residuals`."""
    fitted, residuals = zip(*((fit.fitted, fit.symmetric_residuals) for fit in fits), strict=True)
    return RandomSigns(data, np.array(fitted), np.array(residuals), shares / shares.sum())


@dataclass
class RandomWeights:
    """The Bayesian bootstrap, for any law: each row gets a weight of mean 1 and variance 1.

    Every row stays in, so that no rare level or rare event is lost.
    """

    data: Data

    description = "with random weights on the rows"

    def draw(self, rng: np.random.Generator, count: int) -> Data:
        data, shape = self.data, (count, self.data.x.shape[1])
        given = np.ones((1, shape[1])) if data.weights is None else data.weights
        if _stands_for_copies(data):
            weights = rng.standard_gamma(given, shape)  # the sum of its copies' weights
        else:
            weights = given * _shared_draws(data, rng, count, rng.standard_exponential)
        weights *= given.sum() / weights.sum(1, keepdims=True)
        return _batch(data, y=np.broadcast_to(data.y, (count, data.y.shape[1])), weights=weights)


Scheme = RandomSigns | RandomWeights
