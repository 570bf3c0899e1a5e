"""Standard errors of locations and covariances, from each row's influence.

In the kernels' coordinates (m, a), which covariance/information.pxd describes, and with L the
Cholesky factor, the location moves by L m and the covariance by -L A L'. A `basis` takes those to
the user's columns, where the fit lies within a plane.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from robic._typing import Floats, Indices
from robic.inference.dependence import score_root
from robic.inference.influences import Errors, FittedSample
from robic.models.normal.clouds import HESSIAN_NUMBERS, Clouds
from robic.models.normal.cutoffs import THREE_SIGMA
from robic.models.normal.metric import cholesky_factor

INFLUENCE_NUMBERS = 2**22  # in one array of the rows' influences or products: 32 MiB
LARGEST_COORDINATE = 1e50  # as in covariance/information.pxd


class Influences:
    """Of some replicates that have a fit."""

    @np.errstate(all="ignore")  # in units at the ends of the range
    def __init__(self, clouds: Clouds, which: Indices, basis: Floats) -> None:
        from scipy.special import chdtri

        self._p, beta, weights = clouds.p, clouds.beta[which], clouds.fitted_frequencies[which]
        rows = clouds.kernel_rows(which, clouds.fitted_frequencies)
        self._hessian, _ = rows.information(clouds.divergence, beta, beta)
        robustness, *self._terms = rows.row_terms(clouds.divergence, beta)[..., None]
        z = (clouds.x[which] - clouds.location[which, None]) @ clouds.whitening[which].mT
        self._z = (
            np.nan_to_num(z).clip(-LARGEST_COORDINATE, LARGEST_COORDINATE)
            * (weights > 0)[..., None]
        )

        data = clouds.data.replicates(which)._replace(weights=weights)
        draws = weights > 0 if data.weight_kind == "sampling" else weights
        is_inlier = clouds.squared_distances[which] <= chdtri(clouds.p, THREE_SIGMA)
        inliers = (draws * (is_inlier | (beta == 0)[:, None])).sum(1)
        self.sample = FittedSample(data, np.ascontiguousarray(robustness[..., 0]), beta, inliers)
        root = basis @ cholesky_factor(clouds.whitening[which])
        self.units = np.abs(root).max(2, initial=np.finfo(float).tiny)  # keeps products in range
        self._root = root / self.units[..., None]

    def _through_location(self, through: Any) -> Floats:
        """The part of the influence that the scores in m make. `through` is inverse(H) J'."""
        return -2 * self._terms[0] * (self._z @ through[:, : self._p])

    def _through_scatter(self, through: Any) -> Floats:
        (score, scale_score, _), z, (i, j) = self._terms, self._z, np.tril_indices(self._p)
        in_a = through[:, self._p :] * np.where(i == j, 1, np.sqrt(2))[:, None]
        step = max(INFLUENCE_NUMBERS // (len(z) * len(i)), 1)
        blocks = (z[:, first : first + step] for first in range(0, z.shape[1], step))
        in_distance = np.concatenate([(own[..., i] * own[..., j]) @ in_a for own in blocks], 1)
        return score * in_distance - scale_score * in_a[:, None, i == j].sum(2) / 2

    @cached_property
    @np.errstate(all="ignore")
    def location(self) -> Errors:
        """In `units`."""
        jacobian = np.zeros((*self._hessian.shape[:2], self._root.shape[1]))
        jacobian[:, : self._p] = self._root.mT
        through = np.linalg.solve(self._hessian, jacobian)
        (score, _, in_distance), a = self._terms, through[:, : self._p]
        curvature = 4 * in_distance * (self._z @ a) ** 2 - 2 * score * (a * a).sum(1)[:, None]
        curvature /= (jacobian * through).sum(1)[:, None]
        own, others = self._through_location(through), self._through_scatter(through)
        return self.sample.of_locations(own, others, curvature)

    @np.errstate(all="ignore")
    def location_root(self, kind: str) -> Floats:
        """F, where F F' is the covariance of one data set's location."""
        if kind == "robust":
            root = self.sample.root(self.location)
        elif kind == "sandwich":
            jacobian = np.pad(self._root.mT, ((0, 0), (0, len(self._hessian[0]) - self._p), (0, 0)))
            through = np.linalg.solve(self._hessian, jacobian)
            influence = self._through_location(through) + self._through_scatter(through)
            root = score_root(self.sample.data, influence[0])
        else:
            beta = self.sample.beta.item()
            inflation = (1 + beta**2 / (1 + 2 * beta)) ** (self._p / 2 + 1)
            root = self._root[0] * np.sqrt(inflation / self.sample.inliers.item())
        return root * self.units[0, :, None]

    @np.errstate(all="ignore")
    def scatter(self) -> Floats:
        """(2, replicates, entries): the errors of the lower triangle, and their dof."""
        (i, j), (row, column) = np.tril_indices(self._p), np.tril_indices(self._root.shape[1])
        left, right = self._root[:, row], self._root[:, column]
        jacobian = np.zeros((len(left), len(row), self._hessian.shape[1]))
        jacobian[..., self._p :] = left[..., i] * right[..., j] + left[..., j] * right[..., i]
        jacobian[..., self._p :] *= np.where(i == j, 0.5, np.sqrt(0.5))
        through, found = np.linalg.solve(self._hessian, jacobian.mT), np.empty((2, *left.shape[:2]))
        step = max(INFLUENCE_NUMBERS // self._z[..., 0].size, 1)
        for first in range(0, len(row), step):
            own = through[..., first : first + step]
            influence = self._through_location(own) + self._through_scatter(own)
            found[..., first : first + step] = self.sample.of_others(influence, self._p + 1)[:2]
        found[0] *= self.units[:, row]
        found[0] *= self.units[:, column]
        return found


def _each(clouds: Clouds, basis: Floats) -> Iterator[tuple[Indices, Influences]]:
    clouds.check_hessian_size()
    fitted, k = np.flatnonzero(~np.isnan(clouds.location).any(1)), clouds.parameters
    step = max(min(HESSIAN_NUMBERS // k**2, HESSIAN_NUMBERS // (k * clouds.x.shape[1])), 1)
    for first in range(0, len(fitted), step):
        yield fitted[first : first + step], Influences(clouds, fitted[first : first + step], basis)


def _unknown(clouds: Clouds, width: int) -> Floats:
    """A fit that is one point has no error."""
    found = np.ones((2, len(clouds.x), width))
    found[0] = np.nan if clouds.p else 0
    return found


@np.errstate(all="ignore")
def location_errors(clouds: Clouds, basis: Floats) -> Floats:
    """(2, R, columns): the standard errors, and their degrees of freedom."""
    found = _unknown(clouds, len(basis))
    for which, own in _each(clouds, basis) if clouds.p else ():
        found[:, which] = own.location.stderr * own.units, own.location.dof
    return found


def scatter_errors(clouds: Clouds, basis: Floats) -> Floats:
    """Likewise, of the covariance's lower triangle."""
    found = _unknown(clouds, len(basis) * (len(basis) + 1) // 2)
    for which, own in _each(clouds, basis) if clouds.p else ():
        found[:, which] = own.scatter()
    return found
