"""A plane that the rows lie on: some columns are free, and the others follow from them."""

from typing import NamedTuple

import numpy as np

from robic._typing import Floats, Indices, Mask

OFF_PLANE = 4.0  # times the kernels' bound on a column's rounding
FAR_ROUNDING = 1e-12  # relative; a row far along the plane has more rounding than a typical one


class Plane(NamedTuple):
    """The points origin + basis @ (x - origin)[free]."""

    free: Indices
    origin: Floats
    basis: Floats  # (p, rank); its rows of the free columns are the identity
    tolerance: Floats  # of each column

    @classmethod
    def of_flat_fit(cls, location: Floats, whitening: Floats, flat: Mask) -> "Plane":
        """The `flat` rows of a whitening matrix are normals, in units of their rounding."""
        from scipy.linalg import solve_triangular

        free, identity = np.flatnonzero(~flat), np.eye(len(flat))
        inverse = solve_triangular(whitening[flat][:, flat], np.eye(flat.sum()), lower=True)
        basis, tolerance = identity[:, free], np.zeros(len(flat))
        basis[flat] = -inverse @ whitening[flat][:, free]
        tolerance[flat] = OFF_PLANE * np.abs(inverse).sum(1)
        # A slope that moves its column by less than the rounding is itself rounding.
        spread = np.abs(solve_triangular(whitening, identity, lower=True)).max(1)[free]
        basis[np.abs(basis) * spread < tolerance[:, None] / (4 * OFF_PLANE)] = 0
        return cls(free, location, basis, tolerance)

    @np.errstate(over="ignore", invalid="ignore")  # a fit in such units is refused later
    def point(self, coordinates: Floats) -> Floats:
        """From the values of the free columns, on the last axis."""
        point = self.origin + (coordinates - self.origin[self.free]) @ self.basis.T
        point[..., self.free] = coordinates
        return point

    def is_off(self, x: Floats) -> Mask:
        """For each row of x. False for one with a missing value."""
        with np.errstate(over="ignore", invalid="ignore"):
            reach = np.abs(x - self.origin)[:, self.free] @ np.abs(self.basis.T)
            gap = np.abs(x - self.point(x[:, self.free]))
            return (gap > self.tolerance + FAR_ROUNDING * reach).any(1)

    def narrowed(self, inner: "Plane") -> "Plane":
        """To a plane within this one, which is given in the free columns."""
        return Plane(
            self.free[inner.free], self.point(inner.origin), self.basis @ inner.basis,
            self.tolerance + np.abs(self.basis) @ inner.tolerance,
        )  # fmt: skip
