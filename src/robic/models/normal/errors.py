"""Standard errors of locations and covariances, from each row's influence.

In the kernels' coordinates (m, a), which covariance/information.pxd describes, and with L the
Cholesky factor, the location moves by L m and the covariance by -L A L'. A `basis` takes those to
the user's columns, where the fit lies within a plane.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from robic._typing import Floats, Indices
from robic.inference.dependence import score_root
from robic.inference.influences import FittedSample, Influence
from robic.models.normal.clouds import HESSIAN_NUMBERS, Clouds
from robic.models.normal.cutoffs import THREE_SIGMA
from robic.models.normal.metric import cholesky_factor
from robic.models.normal.parameters import triangle

INFLUENCE_NUMBERS = 2**20  # in one array of the rows' influences: 8 MiB


class Influences:
    """Of some replicates that have a fit."""

    @np.errstate(all="ignore")  # in units at the ends of the range
    def __init__(self, clouds: Clouds, which: Indices, basis: Floats) -> None:
        from scipy.special import chdtri

        self._p, self._divergence, beta = clouds.p, clouds.divergence, clouds.beta[which]
        self._rows = clouds.kernel_rows(which, clouds.fitted_frequencies)
        self._hessian, _ = self._rows.information(clouds.divergence, beta, None)
        distances, weights = self._rows.squared_distances(), clouds.fitted_frequencies[which]
        data = clouds.data.replicates(which)._replace(weights=weights)
        draws = weights > 0 if data.weight_kind == "sampling" else weights
        is_inlier = distances <= np.where(beta, chdtri(clouds.p, THREE_SIGMA), np.inf)[:, None]
        robustness = np.exp(distances * (-0.5 * beta[:, None]))
        self.sample = FittedSample(data, robustness, beta, (draws * is_inlier).sum(1))
        root = basis @ cholesky_factor(clouds.whitening[which])
        self.units = np.abs(root).max(2, initial=np.finfo(float).tiny)  # keeps products in range
        self._root = root / self.units[..., None]

    def _influence(self, through: Any, of_locations: bool) -> Influence:
        """`through` is inverse(H) J', where J is the Jacobian of the parameters."""
        through = np.ascontiguousarray(through.mT)
        found = self._rows.influences(self._divergence, self.sample.beta, through, of_locations)
        return Influence(*found.mT)

    @np.errstate(all="ignore")
    def on_location(self) -> Influence:
        """In `units`."""
        jacobian = np.zeros((*self._hessian.shape[:2], self._root.shape[1]))
        jacobian[:, : self._p] = self._root.mT
        through = np.linalg.solve(self._hessian, jacobian)
        own, others, curvature = self._influence(through, True)
        curvature /= (jacobian * through).sum(1)[:, None]
        return Influence(own, others, curvature)

    @np.errstate(all="ignore")
    def location_root(self, kind: str) -> Floats:
        """F, where F F' is the covariance of one data set's location."""
        if kind == "model":
            beta = self.sample.beta.item()
            inflation = (1 + beta**2 / (1 + 2 * beta)) ** (self._p / 2 + 1)
            root = self._root[0] * np.sqrt(inflation / self.sample.inliers.item())
        elif kind == "robust":
            influence = self.on_location()
            root = self.sample.root(influence, self.sample.of_locations(influence))
        else:
            own, others, _ = self.on_location()
            assert others is not None
            root = score_root(self.sample.data, (own + others)[0])
        return root * self.units[0, :, None]

    @np.errstate(all="ignore")
    def scatter(self) -> Floats:
        """(2, replicates, entries): the errors of the lower triangle, and their dof."""
        (i, j), (row, column) = triangle(self._p), triangle(self._root.shape[1])
        left, right = self._root[:, row], self._root[:, column]
        jacobian = np.zeros((len(left), len(row), self._hessian.shape[1]))
        jacobian[..., self._p :] = left[..., i] * right[..., j] + left[..., j] * right[..., i]
        jacobian[..., self._p :] *= np.where(i == j, 0.5, np.sqrt(0.5))
        through, found = np.linalg.solve(self._hessian, jacobian.mT), np.empty((2, *left.shape[:2]))
        step = max(INFLUENCE_NUMBERS // self.sample.robustness.size, self._p)
        for first in range(0, len(row), step):
            influence = self._influence(through[..., first : first + step], False)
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
        stderr, dof, _ = own.sample.of_locations(own.on_location())
        found[:, which] = stderr * own.units, dof
    return found


def scatter_errors(clouds: Clouds, basis: Floats) -> Floats:
    """Likewise, of the covariance's lower triangle."""
    found = _unknown(clouds, len(basis) * (len(basis) + 1) // 2)
    for which, own in _each(clouds, basis) if clouds.p else ():
        found[:, which] = own.scatter()
    return found
