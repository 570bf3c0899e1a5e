"""The kernels for densities. k counts a law's free parameters.

A position, (3, k), holds coordinates without bounds, the steps of the differences, and the
parameters' widths. Derivatives are counted per step, and losses are those of y / exp(log_unit).
"""

from collections.abc import Callable
from typing import Any

from robic._typing import Floats

MOST_LAW_PARAMETERS: int

def merge_ties(y: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """The distinct values of a sorted y, and the weight of each."""

def condense(
    y: Floats, weights: Floats, centre: float, spread: float, low: float, high: float
) -> tuple[Floats, Floats]:
    """Fewer values and weights with the same sums of smooth functions. y is sorted and distinct."""

class LawRows:
    """A copy of some finite values, at least one. `describe` and `condensed` need them sorted."""

    def __init__(self, y: Floats, weights: Floats) -> None: ...

class LawSolver:
    """One law. The quartiles are the data's, and guide the quadrature."""

    def __init__(
        self,
        function: Callable[[Floats, Floats], Floats],
        layout: Any,
        divergence: str,
        log_unit: float,
        quartiles: Floats,
    ) -> None: ...
    def position(self, parameters: Floats) -> Floats:
        """With a first guess at the steps."""
    def parameters(self, coordinates: Floats) -> Floats:
        """(3, m, k): the values, their derivatives, and the second derivatives over the first."""
    def likelihood_losses(self, rows: LawRows, parameters: Floats) -> Floats:
        """At each of (m, k). An impossible row costs 1e307, and nothing checks normalisation."""
    def descend(
        self,
        rows: LawRows,
        condensed: LawRows,
        start: Floats,
        power: float,
        tolerance: float,
        levels: int,
        budget: int,
        held: tuple[int, ...] = (),
    ) -> tuple[int, Floats, float, tuple[int, ...], bool]:
        """The first fields of a `Trial`. The status is INVALID if the start is inadmissible."""
    def least_determined(self) -> tuple[int, bool]:
        """After a descent: a parameter, and whether the others can stand in for it."""
    def place(self, position: Floats, levels: int = 2) -> None:
        """Sets the point for the methods below. A descent leaves it at its last evaluation."""
    def mass(self) -> float:
        """The density's integral, or NaN if that could not be found."""
    def log_integral(self, power: float) -> float:
        """log M. Infinite too if the density is not normalised."""
    def loss(self, rows: LawRows, power: float) -> float: ...
    def loss_and_trace(
        self,
        rows: LawRows,
        power: float,
        judging_power: float,
        expected: bool,
        kinked: bool,
        held: tuple[int, ...],
    ) -> tuple[float, float]:
        """The judging loss and the trace."""
    def describe(self, rows: LawRows) -> tuple[Floats, Floats, float]:
        """Each row's log-density, its weight if it is an inlier, and the inliers' misfit."""
    def moving_end(self, widths: Floats) -> int | None:
        """A parameter that moves an end of the support where the density does not vanish."""
    def nodes(self) -> Floats:
        """(2, m): the standard law's nodes, and its distribution function at them."""
    def row_derivatives(
        self, rows: LawRows, power: float, curvature: bool
    ) -> tuple[Floats, Floats | None]:
        """Minus the gradients of rho, (k, n), and its Hessians, (k, k, n)."""
    def hessian(self, rows: LawRows, power: float, kinked: bool) -> Floats: ...
    def expected_products(self, power: float) -> tuple[Floats, Floats] | None:
        """G and H of one row under the law, at B = power. None unless they are finite."""

def judge_sample(
    settings: Any,
    refit: Callable[[Floats, bool], tuple[Floats, Floats] | None],
    y: Floats,
    weights: Floats,
    start: Floats,
    parameters: int,
    is_discrete: bool,
) -> tuple[Floats, float]:
    """By the rule: each value's probability of being an outlier, and the best account's score.

    `refit(weights, is_first)` fits the law, and returns the `residual` and `saturated` of
    rule/subject.pxd, or None. `start` is 1 in the values that are surely good.
    """
