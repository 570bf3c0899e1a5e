"""A plan as the kernels take it: the fits in their order, and the statistics of each."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from robic._backend import integral_table, kernels
from robic._method import GivenStart, Method, Start
from robic.data.data import Data
from robic.engine import settings
from robic.engine.plan import Plan
from robic.engine.rules import AutoBeta, FixedBeta
from robic.engine.settings import RuleSettings


class Point(NamedTuple):
    """One fit of each model. The kernels visit the points in order."""

    beta: float
    slot: int  # in the output
    begins_grid: bool  # otherwise it may start from the point before it
    is_reviewed: bool = False  # see fitting/review.pxd
    requests: Sequence[tuple[str | None, float]] = ()


def losses_of(method: Method, trials_given: bool) -> kernels.Losses:
    return kernels.Losses(method.family.kernel(trials_given), method.divergence, integral_table)


def _points(plan: Plan, is_batch: bool) -> list[Point]:
    warns = plan.kind is FixedBeta and not is_batch
    is_reviewed = (warns or plan.kind.is_guarded) and plan.method.start is Start.ROBUST
    # The kernels take the same number of statistics at every point.
    most, points = max(len(grid.requests) for grid in plan.grids), list[Point]()
    for betas, requests in plan.grids:
        padded, first = [*requests, *[(None, 0.0)] * (most - len(requests))], len(points)
        # A path begins at the end of the grid that is nearest its start.
        downwards = plan.method.start is not Start.MLE
        order = sorted(enumerate(betas), key=lambda point: point[1], reverse=downwards)
        for step, (slot, beta) in enumerate(order):
            wanted = [(measure, beta if power is None else power) for measure, power in padded]
            points.append(Point(beta, first + slot, step == 0, is_reviewed, wanted))
    return points


@lru_cache(maxsize=64)
def _kernel_plan(
    plan: Plan, trials_given: bool, tries_wide: bool, is_batch: bool, rule: RuleSettings | None
) -> kernels.Plan:
    method, family = plan.method, plan.method.family
    start = "given" if isinstance(method.start, GivenStart) else method.start
    losses = losses_of(method, trials_given)
    if rule is None:
        return kernels.Plan(losses, start, _points(plan, is_batch), plan.kind.is_guarded)
    narrow, wide = family.account_kernel(trials_given), None
    if tries_wide and (wider := family if family.location_scale else family.wide()):
        wide = wider.account_kernel(trials_given)
    # Where there is an alpha, or a mode at 0, a beta mostly follows the quiet rows.
    is_mild = family.location_scale or (family.has_counts and not family.has_dispersion)
    beta = rule.mild_beta if is_mild else 0.0
    return kernels.Plan(losses, start, [Point(beta, 0, True)], True, rule, narrow, wide)


def may_widen(method: Method, data: Data) -> bool:
    """Binary responses cannot be overdispersed."""
    return method.adapts_dispersion and not data.is_binary(method.family)


def kernel_plan(plan: Any, data: Data) -> kernels.Plan:
    method, trials_given = plan.method, data.trials is not None
    if plan.kind is not AutoBeta:
        return _kernel_plan(plan, trials_given, False, data.is_batch, None)
    return _kernel_plan(
        plan, trials_given, may_widen(method, data), data.is_batch, settings.SETTINGS
    )
