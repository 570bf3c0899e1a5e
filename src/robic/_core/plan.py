"""Which fits some criteria need, in what order, and which statistics of each."""

from functools import lru_cache
from typing import NamedTuple

from robic._core.backend import integral_table, kernels
from robic._options import Method
from robic.criteria import Criterion
from robic.criteria.base import Request


class Grid(NamedTuple):
    """The place of one grid of beta in the kernels' output."""

    slots: slice
    requests: list[Request]


class Plan(NamedTuple):
    kernel: kernels.Plan
    method: Method
    criteria: tuple[Criterion, ...]
    grids: tuple[Grid, ...]  # one per criterion
    slots: int  # fits per model


def divergence_of(method: Method, trials_given: bool) -> kernels.Divergence:
    return kernels.Divergence(method.family.kernel(trials_given), method.gamma, integral_table)


@lru_cache(maxsize=64)
def make_plan(method: Method, trials_given: bool, criteria: tuple[Criterion, ...]) -> Plan:
    """Criteria with the same grid share its fits.

    Different grids share only the start, so that no criterion's result depends on its company.
    """
    grids: dict[tuple[float, ...], Grid] = {}
    slots = 0
    for criterion in criteria:
        if criterion.location_scale_only and not method.family.location_scale:
            raise ValueError(f"{type(criterion).__name__} applies to the gaussian family only")
        if criterion.betas not in grids:
            grids[criterion.betas] = Grid(slice(slots, slots + len(criterion.betas)), [])
            slots += len(criterion.betas)
        requests = grids[criterion.betas].requests
        requests += [each for each in dict.fromkeys(criterion.requests) if each not in requests]

    most = max(len(grid.requests) for grid in grids.values())
    points = []
    for betas, grid in grids.items():
        padded = [*grid.requests, *[(None, 0.0)] * (most - len(grid.requests))]
        # A path begins at the end of the grid that is nearest its start.
        order = sorted(enumerate(betas), key=lambda point: point[1], reverse=method.start != "mle")
        for step, (slot, beta) in enumerate(order):
            wanted = [(measure, beta if power is None else power) for measure, power in padded]
            points.append((beta, grid.slots.start + slot, step > 0 and beta > 0, wanted))
    kernel = kernels.Plan(divergence_of(method, trials_given), method.start, points)
    return Plan(kernel, method, criteria, tuple(grids[c.betas] for c in criteria), slots)
