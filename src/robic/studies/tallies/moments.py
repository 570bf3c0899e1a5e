"""Running means and covariances, for many cells of a table at once."""

import numpy as np

from robic._typing import Floats


class Moments:
    """Of k terms in each cell, over the replicates in which none of the cell's terms is NaN.

    Blocks are merged about their own means, so a large mean does not cancel a small variance.
    """

    def __init__(self, terms: int, cells: tuple[int, ...]) -> None:
        self.count = np.zeros(cells, np.int64)
        self._sums = np.zeros((terms, *cells))
        self._products = np.zeros((terms, terms, *cells))  # of deviations from the means

    def add(self, terms: Floats) -> None:
        """`terms` is (k, *cells, replicates). The caller silences floating-point warnings."""
        missing = np.isnan(terms).any(0)
        has_gaps = missing.any()
        count = terms.shape[-1] - (missing.sum(-1) if has_gaps else 0)
        sums = (np.where(missing, 0, terms) if has_gaps else terms).sum(-1)
        means = sums / np.maximum(count, 1)
        deviations = terms - means[..., None]
        if has_gaps:
            deviations = np.where(missing, 0, deviations)
        self._products += np.einsum("i...r,j...r->ij...", deviations, deviations)

        step = means - self._sums / np.maximum(self.count, 1)
        weight = self.count * (count / np.maximum(self.count + count, 1))
        self._products += step[:, None] * (step * weight)
        self._sums += sums
        self.count += count

    @property
    def means(self) -> Floats:
        """(k, *cells): NaN in an empty cell."""
        return self._sums / self.count

    def standard_error(self, gradient: Floats, lost: int = 1) -> Floats:
        """Of a function of the means, by the delta method. `lost` counts degrees of freedom."""
        squares = np.einsum("i...,ij...,j...->...", gradient, self._products, gradient)
        variance = np.maximum(squares, 0) / self.count / (self.count - lost)
        return np.where(self.count > 1, np.sqrt(variance), np.nan)
