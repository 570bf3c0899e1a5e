"""What the engine asks of a criterion. Users override `evaluate`, and robic's own `values`."""

from collections.abc import Iterable
from itertools import islice
from typing import Any, ClassVar, NamedTuple

import numpy as np

from robic import _limits
from robic._method import Method
from robic._typing import Floats, Indices
from robic.criteria.evidence import Evidence, FitGrid, Request

DEFAULT_BETAS = tuple(round(0.1 + 0.2 * step, 1) for step in range(10))  # the slides' grid


class Contenders(NamedTuple):
    """The models of some replicates, each at its best beta. Arrays are (replicates, models)."""

    value: Floats
    parameters: Floats  # their number
    coefficient_trace: Floats  # of one coefficient, where the criterion asks for it
    rows: Floats  # (replicates, 1)
    terms: Floats | Indices | int = 0  # the number that a search chose, so not the kept ones
    breadth: int = 1  # the number that it chose them from

    def unit(self) -> Floats:
        """(replicates, 1): the trace of one coefficient at the best of the fits."""
        return np.take_along_axis(self.coefficient_trace, self.value.argmin(1)[:, None], 1)


def checked_grid(betas: Any) -> tuple[float, ...]:
    if betas is DEFAULT_BETAS:  # checking it would show in a small selection
        return betas
    listed = betas if isinstance(betas, Iterable) and not isinstance(betas, str) else [betas]
    grid = tuple(_limits.power(beta, "beta") for beta in islice(listed, _limits.MAX_BETAS + 1))
    _limits.integer(len(grid), "the number of betas", 1, _limits.MAX_BETAS)
    if len(set(grid)) < len(grid):
        raise ValueError("betas must be distinct")
    return grid


class Criterion:
    """A rule that chooses a model and a beta. To write one, subclass it and define `evaluate`.

    The other methods are what robic's own criteria refine, and need no attention.

    Attributes
    ----------
    betas : iterable of float, default 0.1, 0.3, ..., 1.9
        The grid on which every candidate is fitted.
    B : float or None, default 1.0
        The power of `FitGrid.loss` and `FitGrid.trace`. None is each fit's own beta; values at
        different betas are then not comparable.
    trace_kind : {"empirical", "expected"}, default "empirical"
        Whether G and H in `FitGrid.trace` are means over the rows, or the model's expectations.

    Examples
    --------
    >>> class HannanQuinn(robic.Criterion):
    ...     betas, B = [0], 0
    ...
    ...     def evaluate(self, fits):
    ...         return 2 * fits.loss + 2 * fits.k * np.log(np.log(fits.n))
    >>> robic.select(robic.datasets.hbk(), "y", robic.all_subsets(), HannanQuinn()).model
    ('x2', 'x3')
    """

    betas: tuple[float, ...] = DEFAULT_BETAS
    B: float | None = 1.0
    trace_kind: str = "empirical"
    location_scale_only: ClassVar[bool] = False
    compares_models: ClassVar[bool] = True

    def __post_init__(self) -> None:
        _limits.set_checked(self, betas=checked_grid(self.betas))

    def evaluate(self, fits: FitGrid) -> Any:
        """The criterion of many fits at once. The least wins, and NaN rules a fit out.

        It is called on chunks of the models and replicates, from several threads, so each value
        must depend on its own fit alone.

        Parameters
        ----------
        fits : FitGrid

        Returns
        -------
        ndarray
            Of shape (replicates, models, betas), where any of the three may be 1.
        """
        raise NotImplementedError

    @property
    def requests(self) -> tuple[Request, ...]:
        """The statistics that `values` needs."""
        power = None if self.B is None else _limits.power(self.B, "B")
        kind = _limits.one_of(self.trace_kind, "trace_kind", "empirical", "expected")
        return (Request("expected_trace" if kind == "expected" else "empirical_trace", power),)

    @property
    def unit_request(self) -> Request | None:
        """Which of them gives `Contenders.coefficient_trace`, if the criterion needs that."""
        return None

    def values(self, evidence: Evidence) -> Floats | None:
        """(replicates, models, betas): the part of the criterion that needs one model only.

        The array is new, and in units that `in_user_units` converts. None stands for no preference.

        Parameters
        ----------
        evidence : Evidence
            The fits on this criterion's grid.
        """
        values = np.empty(evidence.converged.shape)
        with np.errstate(all="ignore"):  # failed fits hold anything, and are never chosen
            found = np.asarray(self.evaluate(FitGrid(evidence, self.betas, self.requests[0])))
        if found.dtype.kind not in "biuf":
            raise TypeError(f"evaluate must return real numbers, not {found.dtype}")
        sizes = np.array(found.shape)
        if len(sizes) != 3 or ((sizes != values.shape) & (sizes != 1)).any():
            raise ValueError(
                f"evaluate must return a value for each fit, of shape {values.shape} "
                f"(replicates, models, betas), not {found.shape}"
            )
        values[...] = found
        return values

    def joint_penalty(self, contenders: Contenders) -> Floats | None:
        """(replicates, models): the part that needs all of the models, if there is one.

        Parameters
        ----------
        contenders : Contenders
            Each model at its best beta.
        """
        return None

    def averaging_weights(self, values: Floats, winner: Any, unit: Floats) -> Floats | None:
        """(replicates, models), for a criterion whose result is an average of the models.

        Parameters
        ----------
        values : ndarray of shape (replicates, models)
            The criterion of each model at its best beta.
        winner : ndarray of shape (replicates,)
            The index of the chosen model.
        unit : ndarray of shape (replicates, 1)
            The trace of one coefficient at the best fit.
        """
        return None

    def in_user_units(
        self, values: Floats, method: Method, log_unit: Floats, rows: Floats
    ) -> Floats:
        """Values (replicates, ...) as they are reported.

        Parameters
        ----------
        values : ndarray of shape (replicates, ...)
            In standardised units.
        method : Method
            The family and the divergence.
        log_unit, rows : ndarray of shape (replicates,)
            The log of the unit of y, and the total weight.
        """
        return values


class GuardedCriterion(Criterion):
    """One of robic's own, which may change the family, and pass over a fit that is captured or
    wild. Any other criterion is computed as published."""


def check_criterion(criterion: Criterion) -> None:
    """A user's subclass need not be a dataclass, so nothing may have checked it yet."""
    kind = type(criterion)
    is_users = kind.values is Criterion.values  # robic's own override it
    if is_users != (kind.evaluate is not Criterion.evaluate):
        raise TypeError(
            f"{kind.__name__} must define evaluate(self, fits), and derive from "
            "robic.Criterion itself rather than from one of robic's criteria"
        )
    # By repr, since the grid may be an array, or hold integers that equal the floats.
    if is_users and repr(grid := checked_grid(criterion.betas)) != repr(criterion.betas):
        if isinstance(kind.betas, property):
            raise TypeError(f"{kind.__name__}.betas must return a tuple of floats")
        _limits.set_checked(criterion, betas=grid)
