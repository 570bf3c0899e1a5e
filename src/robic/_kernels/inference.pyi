"""The default covariance and its degrees of freedom."""

from collections.abc import Callable
from typing import Any

from robic._kernels.regression import KernelFamily, Losses
from robic._typing import Floats

INFERENCE_CONSTANTS: dict[str, float]

def cluster_products(data_sets: Any, weights: Floats, scores: Floats) -> Floats:
    """The sum of uu', where u is a cluster's or a window's sum of weights times scores."""

def influence_errors(
    fitted: Any, influence: Any, of_locations: bool, check: Callable[[], None]
) -> tuple[Floats, Floats, Floats]:
    """From a `FittedSample` and an `Influence`: the fields of `Errors`, with unbounded dof."""

class FitCovariance:
    """The default covariance of one fit, as `ErrorWorkspace` in inference/regression.pxd finds it.

    Matrices and contrasts are in its own design z, whose p columns span those that are not aliased.
    No degrees of freedom are bounded yet.
    """

    stderr: Floats  # (W,), of the user's coefficients
    dof: Floats
    sure_inliers: float  # a lower bound on the inliers, which is exact for the Gaussian
    cluster_count: int  # only with clusters
    matrix: Floats  # (p, p)
    to_standardised: Floats  # (p, p): takes a change in z's coefficients to the standardised ones
    gram_root: Floats  # lower triangular; times its transpose, z'z under the IRLS weights
    room: Floats  # (n,): these two are fields of `Sandwich`
    inflation: Floats

    def __init__(
        self, fit: Any, candidates: Any, user_scaling: Floats, outlier_tail: float
    ) -> None: ...
    def plain_matrix(self) -> Floats:
        """The sandwich without corrections."""
    def products(self, weights: Floats) -> Floats:
        """z' diag(weights) z."""
    def separate_dof(self, matrix: Floats) -> Floats:
        """Of each contrast in (m, p)."""
    def joint_dof(self, matrix: Floats) -> float:
        """Of all of them together, for independent rows."""

def standard_errors(
    losses: Losses,
    data_sets: Any,
    polynomial: bool,
    candidates: Any,
    known_scale: float | None,
    fits: Any,
    outlier_tail: float,
    enlist: Callable[[Callable[[], None]], None] | None,
    check: Callable[[], None],
) -> tuple[Floats, Floats, Floats]:
    """The user's standard errors and their unbounded dof, (R, all columns), and a lower bound on
    the inliers, (R,). They are 0, 1 and 0 for an absent column or a fit that did not converge."""

def t_quantiles(series: Floats, dof: Floats) -> Floats:
    """See inference/student.pxd."""

def count_tails(
    family: KernelFamily,
    y: Floats,
    eta: Floats,
    trials: Floats,
    alpha: float,
    weights: Floats,
    most_terms: int,
) -> Floats:
    """(2, m): P(Y <= y) and P(Y >= y), in the mixture of the laws along the first axis of eta.

    NaN in a row that families/count_tails.pxd cannot sum.
    """
