"""Location and covariance. Here x is (R, n, P), weights are (R or 1, n), and units the user's."""

from collections.abc import Callable
from typing import Any

from robic._typing import Codes, Floats, Mask

class CovarianceArrays:
    status: Codes  # (R, S)
    beta: Floats  # (R, S)
    location: Floats  # (R, S, P); this and the next two are NaN for a failure
    covariance: Floats  # (R, S, P, P)
    whitening: (
        Floats  # (R, S, P, P): lower triangular, and whitening.T @ whitening is the precision
    )
    flat: Mask  # (R, S, P): the rows of `whitening` that are normals of an exact fit's plane
    captured: Mask  # (R, S): the fit takes in a detached cloud
    discrete: Mask  # (R, P): the columns with many ties
    set_aside: Mask  # (R, n): the rows that the automatic fit left out

def fit_covariances(
    x: Floats,
    weights: Floats | None,
    divergence: str,
    start: str,
    betas: tuple[float, ...] | None,
    settings: Any,
    absent_weight: float,
    check: Callable[[], None] | None,
) -> CovarianceArrays:
    """Without betas it takes the automatic one. `absent_weight` counts against a majority."""

class FittedRows:
    """Data sets with one fit each. Losses are relative to the density at the fit's centre."""

    def __init__(
        self,
        x: Floats,
        weights: Floats | None,
        location: Floats,
        whitening: Floats,
        check: Callable[[], None] | None,
    ) -> None:
        """`location` and `whitening` are contiguous."""

    def squared_distances(self) -> Floats:
        """(R, n). A value that is not finite reads as 0."""

    def losses(self, divergence: str, power: float) -> Floats:
        """(R,): the sum of rho."""

    def information(
        self, divergence: str, betas: Floats, powers: Floats | None
    ) -> tuple[Floats, Floats]:
        """n H and the symmetric part of n G, each (R, k, k), with k = P (P + 3) / 2.

        Without the judging powers, G is empty.
        """

    def influences(
        self, divergence: str, betas: Floats, through: Floats, of_locations: bool
    ) -> Floats:
        """(1, R, m, n): each row's scores times each row of `through`, (R, m, k).

        For locations it has three parts: see `take_influences` in covariance/information.pxd.
        """
