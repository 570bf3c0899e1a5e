"""Fits of linear predictors, and the choice among them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robic._typing import Codes, Columns, Floats, Indices, Mask

STATUS_CODES: dict[str, int]
TEAM_SIZE: int  # replicates that run in lockstep
FAMILIES: dict[str, KernelFamily]

class KernelFamily:
    """`Family` in families/family.pxd describes the traits."""

    @property
    def location_scale(self) -> bool: ...
    @property
    def log_response(self) -> bool: ...
    @property
    def has_dispersion(self) -> bool: ...
    def in_support(self, y: Floats, trials: Floats) -> Mask: ...
    def without_specialisation(self) -> KernelFamily:
        """The same family on the general passes, for tests."""
    def log_power_integral(
        self, power: float, eta: Floats, trials: Floats, dispersion: float
    ) -> Floats:
        """(n,): log M, for tests."""

class Table:
    """log M for the count families at one power. It fills as it is used."""

class Losses:
    """A family with DPD or the gamma-divergence, at any power."""

    def __init__(
        self, family: KernelFamily, divergence: str, table_of: Callable[[float], Table]
    ) -> None: ...

class Plan:
    """What to fit and measure for each model.

    With the rule's `settings`, beta is automatic: the one point has the mild beta, and the accounts
    may have the `narrow` law or the `wide` one.
    Unless it `is_guarded`, only a degenerate fit fails.
    """

    suits_lockstep: bool

    def __init__(
        self,
        losses: Losses,
        start: str,
        points: Sequence[Any],
        is_guarded: bool,
        settings: Any = None,
        narrow: KernelFamily | None = None,
        wide: KernelFamily | None = None,
    ) -> None: ...

class FitArrays:
    status: Codes  # (R, M, S)
    doubt: Codes  # likewise: the status that fitting/review.pxd would give
    coef: Floats  # (R, M, S, W)
    dispersion: Floats  # (R, M, S)
    statistics: NDArray[np.void]  # (R, M, S, requests): `Statistics` in objective/statistics.pxd
    scale_coef: Floats | None  # (R, M, S, 1 + columns of the variance model), the user's
    decision: NDArray[np.void] | None  # (R, M): `Decision` in fitting/automatic.pxd
    outlier_probability: Floats | None  # (R, M, n); this and the next two go with a decision
    set_aside: Mask | None
    is_remote: Mask | None
    rank: Indices  # (R, M)
    summary: NDArray[np.void]  # (R,): `DataSummary` in fitting/batch.pxd
    scaling: Floats  # (R, 2, P + 1): centres, then spreads; the response is last
    rows_off_centre: Indices  # (R, P)

def can_run_in_lockstep(
    plan: Plan, data_sets: Any, width: int, known_scale: float | None
) -> bool: ...
def fit(
    plan: Plan,
    data_sets: Any,
    columns: Columns,
    polynomial: bool,
    known_scale: float | None,
    given: Floats | None,
    lockstep: bool,
    enlist: Callable[[Callable[[], None]], None] | None,
    check: Callable[[], None] | None,
) -> FitArrays:
    """Fit every model to every replicate at every point.

    `columns` is (M, W), padded with -1. `known_scale` and the `given` start are the user's.
    `lockstep` puts one replicate in each lane, where `can_run_in_lockstep`.
    `enlist(task)` asks spare threads to call the task, and `check()` may raise to stop the work.
    """

def best_betas(
    statuses: Codes, values: Floats | None, betas: tuple[float, ...]
) -> tuple[Floats, Codes, Floats, Indices]:
    """The leading fields of `Scores`, from contiguous (R, M, betas). `values` is overwritten."""

def outcomes(
    values: Floats, statuses: Codes, beta_indices: Indices, winners: Indices
) -> tuple[Mask, Codes]:
    """Of each replicate: whether it failed, and its status."""

def best_models(values: Floats, ranks: Indices) -> Indices:
    """(R,), from contiguous arrays (R, M)."""

def to_user_units(
    values: Floats, divergence: str, power: float, log_unit: Floats, rows: Floats
) -> Floats:
    """A copy of criterion values (R, ...), which are twice a sum of rho and a trace."""

def to_user_coefficients(
    coef: Floats,
    columns: Columns,
    scaling: Floats,
    intercept: bool,
    polynomial: bool,
    differences: bool,
) -> None:
    """Convert coefficients (R, m, W) in place. `differences` leaves out the shift."""

def predict(
    coef: Floats, columns: Columns, scaling: Floats, intercept: bool, polynomial: bool, x: Floats
) -> Floats:
    """(R, m), from coefficients (R, W) and the user's points (R or 1, m, P)."""

def design(
    columns: Columns, scaling: Floats, intercept: bool, polynomial: bool, x: Floats
) -> Floats:
    """(m, W), from the user's points (m, P) and the first replicate's scaling."""

def elementary(name: str, x: Floats) -> Floats:
    """One of the vector functions of simd/vecmath.pxd, for tests."""
