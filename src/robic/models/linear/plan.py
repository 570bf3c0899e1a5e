"""A plan as the kernels take it: the fits in their order, and the statistics of each."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from robic._backend import integral_table, kernels
from robic._method import GivenStart, Method, Start
from robic.data.data import Data
from robic.engine.plan import Plan
from robic.engine.rules import AutoBeta, FixedBeta


class Point(NamedTuple):
    """One fit of each model. The kernels visit the points in order."""

    beta: float
    slot: int  # in the output
    begins_grid: bool  # otherwise it may start from the point before it
    review: str | None = None  # what is then tested for admissibility: the "grid", or it "alone"
    requests: Sequence[tuple[str | None, float]] = ()


def losses_of(method: Method, trials_given: bool) -> kernels.Losses:
    return kernels.Losses(method.family.kernel(trials_given), method.divergence, integral_table)


def _automatic_points(method: Method, trials_given: bool) -> tuple[list[Point], int]:
    """And the number of them that the kernels choose among. The others are last resorts."""
    grid = sorted(method.family.automatic_grid(trials_given, method.divergence), reverse=True)
    points = [Point(beta, 0, beta == grid[0]) for beta in grid]
    return points + [Point(beta, 0, True) for beta in method.family.last_resorts], len(grid)


def _review(plan: Plan, betas: tuple[float, ...], is_batch: bool) -> str | None:
    """`Point.review`, for the last point of one grid. A single fit at a given beta may warn."""
    if len(betas) > 1:
        return "grid" if plan.kind.is_guarded else None
    warns = plan.kind is FixedBeta and not is_batch
    return "alone" if warns and betas[0] > 0 and plan.method.start is Start.ROBUST else None


def _points(plan: Plan, is_batch: bool) -> list[Point]:
    # The kernels take the same number of statistics at every point.
    most, points = max(len(grid.requests) for grid in plan.grids), list[Point]()
    for betas, requests in plan.grids:
        padded, first = [*requests, *[(None, 0.0)] * (most - len(requests))], len(points)
        # A path begins at the end of the grid that is nearest its start.
        downwards = plan.method.start is not Start.MLE
        order = sorted(enumerate(betas), key=lambda point: point[1], reverse=downwards)
        for step, (slot, beta) in enumerate(order):
            wanted = [(measure, beta if power is None else power) for measure, power in padded]
            points.append(Point(beta, first + slot, step == 0, None, wanted))
        points[-1] = points[-1]._replace(review=_review(plan, betas, is_batch))
    return points


@lru_cache(maxsize=64)
def _kernel_plan(
    plan: Plan, trials_given: bool, variance_given: bool, is_batch: bool
) -> kernels.Plan:
    method = plan.method
    if plan.kind is AutoBeta:
        points, choices = _automatic_points(method, trials_given)
        adapts = method.adapts_dispersion and method.family.location_scale and not variance_given
    else:
        points, choices, adapts = _points(plan, is_batch), 0, False
    start = "given" if isinstance(method.start, GivenStart) else method.start
    return kernels.Plan(
        losses_of(method, trials_given), start, points, grid_size=choices,
        may_model_variance=adapts, is_guarded=plan.kind.is_guarded,
    )  # fmt: skip


def kernel_plan(plan: Any, data: Data) -> kernels.Plan:
    return _kernel_plan(plan, data.trials is not None, data.scale_x is not None, data.is_batch)
