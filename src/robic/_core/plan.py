"""Which fits some criteria need, in what order, and which statistics of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from robic._core.backend import integral_table, kernels
from robic._input.problem import Problem
from robic._options import Method
from robic.criteria import AutoBeta, Criterion, FixedBeta
from robic.criteria.evidence import Request


class Point(NamedTuple):
    """One fit of each model. The kernels visit the points in order."""

    beta: float
    slot: int  # in the output
    begins_grid: bool  # otherwise it may start from the point before it
    review: str | None = None  # what is then tested for admissibility: the "grid", or it "alone"
    requests: Sequence[tuple[str | None, float]] = ()


class Grid(NamedTuple):
    """The place of one grid of beta in the kernels' output."""

    betas: tuple[float, ...]
    slots: slice
    requests: list[Request]


@dataclass(frozen=True, slots=True)
class Needs:
    """Stands for a criterion in the cache of plans. A user's own may be mutable, or unhashable."""

    betas: tuple[float, ...]
    requests: tuple[Request, ...]
    _is_guarded: bool


class Plan(NamedTuple):
    """The kernels' plan, and where each criterion finds its fits in their output."""

    kernel: kernels.Plan
    method: Method
    criteria: tuple[Criterion, ...]
    grids: tuple[Grid, ...]  # one per criterion
    slots: int  # fits per model, in the output
    fits: int  # per model, in all


def divergence_of(method: Method, trials_given: bool) -> kernels.Divergence:
    return kernels.Divergence(method.family.kernel(trials_given), method.gamma, integral_table)


def _automatic_plan(
    method: Method, trials_given: bool, variance_given: bool, criterion: AutoBeta
) -> Plan:
    method = method._replace(family=method.family.automatic_form())
    grid = sorted(method.family.automatic_grid(trials_given, method.gamma), reverse=True)
    points = [Point(beta, 0, beta == grid[0]) for beta in grid]
    points += [Point(beta, 0, True) for beta in method.family.last_resorts]
    adapts = method.adapts_dispersion and method.family.location_scale and not variance_given
    kernel = kernels.Plan(
        divergence_of(method, trials_given), method.start, points, grid_size=len(grid),
        may_model_variance=adapts, is_guarded=True,
    )  # fmt: skip
    winner = Grid(criterion.betas, slice(0, 1), [])  # the only fit in the output
    return Plan(kernel, method, (criterion,), (winner,), slots=1, fits=len(grid))


def _review(method: Method, betas: tuple[float, ...], is_guarded: bool, warns: bool) -> str | None:
    """`Point.review`, for the last point of one grid."""
    if len(betas) > 1:
        return "grid" if is_guarded else None
    return "alone" if warns and betas[0] > 0 and method.start == "robust" else None


@lru_cache(maxsize=64)
def _plan(
    method: Method,
    trials_given: bool,
    variance_given: bool,
    criteria: tuple[Any, ...],
    warns: bool = False,
) -> Plan:
    """For one `AutoBeta` or `FixedBeta`, or for the `Needs` of other criteria.

    A fit at a given beta that `warns` is compared with a more robust one.
    """
    if isinstance(criteria[0], AutoBeta):
        return _automatic_plan(method, trials_given, variance_given, criteria[0])
    grids: dict[tuple[float, ...], Grid] = {}
    slots, is_guarded = 0, criteria[0]._is_guarded
    for criterion in criteria:
        if criterion.betas not in grids:
            first, slots = slots, slots + len(criterion.betas)
            grids[criterion.betas] = Grid(criterion.betas, slice(first, slots), [])
        requests = grids[criterion.betas].requests
        requests += [each for each in dict.fromkeys(criterion.requests) if each not in requests]

    # The kernels take the same number of statistics at every point.
    most = max(len(grid.requests) for grid in grids.values())
    points = []
    for betas, grid in grids.items():
        padded = [*grid.requests, *[(None, 0.0)] * (most - len(grid.requests))]
        # A path begins at the end of the grid that is nearest its start.
        order = sorted(enumerate(betas), key=lambda point: point[1], reverse=method.start != "mle")
        for step, (slot, beta) in enumerate(order):
            wanted = [(measure, beta if power is None else power) for measure, power in padded]
            points.append(Point(beta, grid.slots.start + slot, step == 0, None, wanted))
        points[-1] = points[-1]._replace(review=_review(method, betas, is_guarded, warns))
    kernel = kernels.Plan(
        divergence_of(method, trials_given), method.start, points, grid_size=0,
        may_model_variance=False, is_guarded=is_guarded,
    )  # fmt: skip
    own_grids = tuple(grids[criterion.betas] for criterion in criteria)
    return Plan(kernel, method, criteria, own_grids, slots, fits=slots)


def make_plan(method: Method, data: Problem, criteria: tuple[Criterion, ...]) -> Plan:
    """Criteria with the same grid share its fits. An `AutoBeta` or `FixedBeta` is alone.

    Different grids share only the start, so that no criterion's result depends on its company.
    All of the criteria are guarded, or none is.
    """
    trials_given, variance_given = data.trials is not None, data.scale_x is not None
    if type(criteria[0]) in (AutoBeta, FixedBeta):
        return _plan(method, trials_given, variance_given, criteria, not data.is_batch)
    for criterion in criteria:
        if criterion.location_scale_only and (variance_given or not method.family.location_scale):
            name = type(criterion).__name__
            raise ValueError(f"{name} applies to the gaussian family only, with one scale")
    needs = tuple(Needs(each.betas, each.requests, each._is_guarded) for each in criteria)
    return _plan(method, trials_given, variance_given, needs)._replace(criteria=criteria)
