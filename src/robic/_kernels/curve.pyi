"""Curves."""

from collections.abc import Callable, Sequence
from typing import Any

from robic._kernels.regression import Losses
from robic._typing import Floats, Indices

class CurveSolver:
    """A curve on n rows of positive weight.

    A theta is contiguous, and holds the p parameters and then sigma. Sigma and the curve's values
    are in each row's `units`. `limits` is (3, p): the start, and the lower and upper bounds.
    `conform(result, n, columns)` makes floats of a result of the function (0 columns) or of the
    Jacobian. Methods raise whatever those raise, except that a ValueError or an ArithmeticError of
    the user's counts as a value that is not finite.
    """

    precision: float  # of the function's values, relative to the largest

    def __init__(
        self,
        losses: Losses,
        function: Callable[..., Any],
        jacobian: Callable[..., Any] | None,
        conform: Callable[[Any, int, int], Floats],
        x: Floats,
        y: Floats,
        weights: Floats | None,
        units: Floats,
        limits: Floats,
    ) -> None: ...
    def is_finite_at(self, theta: Floats) -> bool: ...
    def begin(self, theta: Floats) -> None:
        """Sets sigma to the residuals' S-scale, and measures `precision`."""
    def search(self, theta: Floats, orders: Indices) -> None:
        """From the start, in place. `orders` is (predictors, n): the rows, sorted by each."""
    def judge(
        self,
        settings: Any,
        theta: Floats,
        guess: Floats,
        offset: Floats,
        known_scale: float,
        has_wide_law: bool,
    ) -> tuple[Floats, dict[str, float] | None]:
        """By the rule: each row's probability of being an outlier, and any `Trend` in sigma.

        Theta is a robust fit, and becomes a rough fit to the good rows.
        """
    def descend(self, theta: Floats, beta: float, holds_scale: bool) -> tuple[int, tuple[str, ...]]:
        """In place. Returns the status, and each parameter's `Role` in curves/descent.pxd."""
    def tangent(self, theta: Floats, centrally: bool = False) -> tuple[Floats, Floats, Floats]:
        """The values, the design and its units: column j is the derivative times units[j]."""
    def second_derivatives(self, theta: Floats) -> tuple[Floats, Floats]:
        """(n, p (p + 1) / 2), as packed triangles in the design's coordinates; and the units."""
    def statistics(
        self,
        theta: Floats,
        beta: float,
        holds_scale: bool,
        requests: Sequence[tuple[str, float | None]],
    ) -> list[dict[str, float]]:
        """At a minimum, with the exact Hessian. "total_variance" is left NaN."""
