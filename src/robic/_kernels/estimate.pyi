"""What is computed of finished fits."""

from typing import Any

from robic._typing import Columns, Floats, Indices

class KernelEstimate:
    """A finished fit on its one data set."""

    def __init__(self, fit: Any) -> None: ...
    def statistics(self, measure: str, power: float) -> dict[str, float]: ...
    def basis(self) -> tuple[Floats, Floats]:
        """Z, (n, W), and T, where Z is the design times T."""
    def row_terms(self, power: float, y: Floats | None = None) -> dict[str, Floats]:
        """The fields of `Terms` in objective/divergences.pxd, each (n,)."""
    def expected_products(self, power: float, judging_power: float) -> Floats:
        """(n,): the model's expectation of the product of the two losses' scores in eta."""

def row_gradients(design: Floats, p: int, slope: Floats, scale_slope: Floats) -> Floats:
    """(n, k). The design's first p columns are those of eta, and the others the dispersion's."""

def row_hessians(
    design: Floats, p: int, h_eta_eta: Floats, h_eta_scale: Floats, h_scale_scale: Floats
) -> Floats:
    """(n, k, k), likewise."""

def products(design: Floats, weights: Floats) -> Floats:
    """Z' diag(weights) Z."""

def predict_with_errors(
    coef: Floats,
    root: Floats,
    columns: Columns,
    scaling: Floats,
    intercept: bool,
    polynomial: bool,
    x: Floats,
) -> Floats:
    """(2, m): `predict` at points (m, P), and its errors. root' root is the covariance of coef."""

def robust_scaling(data_sets: Any, polynomial: bool) -> tuple[Floats, Indices]:
    """As a fit's `scaling` and `rows_off_centre`, but with the response's spread at 1."""

def whitened_design(
    columns: Columns, scaling: Floats, intercept: bool, polynomial: bool, x: Floats, factors: Floats
) -> Floats:
    """(R, n, W): the design of each of R scalings, with each row times its factor, (R or 1, n)."""
