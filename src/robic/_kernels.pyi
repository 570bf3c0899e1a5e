"""The interface of every kernel build. Callers check shapes; the kernels check values."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
_Columns = NDArray[np.int32]
_MassesOf = Callable[[float], Masses | None]

class Masses:
    """The table of log M for the count families at one power. It fills as it is used."""

class Plan:
    """What to fit and measure for each model.

    A stop is (beta, slot in the output, whether it may start from the stop before it,
    judgements), and a judgement is (measure, power). Stops are visited in the order given.
    """

    def __init__(
        self,
        family: int,
        gamma: bool,
        start: int,
        stops: Sequence[tuple[float, int, bool, Sequence[tuple[int, float]]]],
        masses: _MassesOf,
    ) -> None: ...

def fit(
    plan: Plan,
    columns: _Columns,
    intercept: bool,
    polynomial: bool,
    x: _Floats,
    y: _Floats,
    weights: _Floats | None,
    offset: _Floats | None,
    trials: _Floats | None,
    scale: float,
    given: _Floats | None,
    enlist: Callable[[Callable[[], None]], None] | None,
    check: Callable[[], None] | None,
) -> tuple[NDArray[np.int8], _Floats, _Floats, _Floats, _Floats]:
    """Fit every model to every replicate at every stop.

    `columns` is (M, W), padded with -1. `y` is (R, n); `x` is (R or 1, n, P) and the other
    arrays are (R or 1, n). `enlist(task)` asks spare threads to call the task, and `check()`
    may raise to stop the work. Returns:

    - status, (R, M, stops);
    - standardised coefficients, (R, M, stops, W);
    - the standardised scale and then three marks per judgement, (1 + 3 judgements, R, M, stops);
    - centres and spreads of the predictors and the response, (R, 2, P + 1);
    - facts, (R, 3 + M + P): the total weight, the log unit of the densities, whether a value is
      unusable, each model's rank, and each predictor's number of rows off its centre.
    """

def user_coefficients(
    coef: _Floats,
    columns: _Columns,
    frames: _Floats,
    intercept: bool,
    polynomial: bool,
    differences: bool,
) -> None:
    """Convert standardised coefficients (R, m, W) in place. `differences` leaves out the shift."""

def design(
    x: _Floats, columns: _Columns, frames: _Floats, intercept: bool, polynomial: bool
) -> _Floats:
    """The standardised design, (n, W)."""

def row_terms(
    family: int,
    gamma: bool,
    power: float,
    masses: _MassesOf,
    log_unit: float,
    y: _Floats,
    eta: _Floats,
    trials: _Floats,
) -> _Floats:
    """(8, n): the fields of `Terms` in `divergences.pxd`. A Gaussian y is in units of sigma."""

def expected_terms(
    family: int,
    gamma: bool,
    power: float,
    judging_power: float,
    masses: _MassesOf,
    log_unit: float,
    eta: _Floats,
    trials: _Floats,
) -> _Floats:
    """Per row, the model's expectation of the product of the two losses' slopes in eta."""

def row_gradients(design: _Floats, slope: _Floats, scale: _Floats | None) -> _Floats:
    """(n, k)."""

def row_hessians(
    design: _Floats, bend: _Floats, cross: _Floats | None, corner: _Floats | None
) -> _Floats:
    """(n, k, k)."""

def products(design: _Floats, weights: _Floats) -> _Floats:
    """[[Z' diag(w0) Z, Z' w2], [w1' Z, unset]] for weights of shape (3, n)."""

def trace_of_ratio(g: _Floats, h: _Floats) -> float:
    """tr(g inverse(h)) for a positive definite h."""
