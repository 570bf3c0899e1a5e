"""What a call asks for, and the fits that its rules need."""

from typing import NamedTuple

import numpy as np

from robic._method import Method
from robic._typing import Indices
from robic.criteria.evidence import Request
from robic.data.candidates import Candidates
from robic.data.column_sets import Sparse, Stepwise
from robic.data.data import Data
from robic.engine.rules import BetaRule, ByCriterion, FixedBeta

Replicates = slice | Indices  # a slice has its start and stop, unless it is ALL
ALL = slice(None)
Search = Candidates | Stepwise | Sparse


def within(outer: Replicates, inner: Replicates) -> Replicates:
    """The positions in the whole of the `inner` ones among the `outer` ones."""
    if inner is ALL or outer is ALL:
        return outer if inner is ALL else inner
    if not isinstance(outer, slice):
        return outer[inner]
    if isinstance(inner, slice):
        return slice(outer.start + inner.start, outer.start + inner.stop)
    return np.add(inner, outer.start)


class Task(NamedTuple):
    """Everything but the model."""

    data: Data
    search: Search
    rules: tuple[BetaRule, ...]
    method: Method
    asked: Method  # the user's, before robic chose any other family
    n_jobs: int = 1
    progress: bool | str = False


class Grid(NamedTuple):
    betas: tuple[float, ...]
    requests: tuple[Request, ...] = ()  # the statistics to take of each fit


class Plan(NamedTuple):
    """Hashable. Grids may share only a start, so that no result depends on its company."""

    method: Method
    kind: type[BetaRule]  # of all the rules that it serves
    grids: tuple[Grid, ...]  # none for `AutoBeta`, which takes one fit at the model's own beta

    @property
    def slots(self) -> int:
        """Fits per model."""
        return sum(len(grid.betas) for grid in self.grids) or 1


def make_plan(method: Method, rules: tuple[BetaRule, ...]) -> tuple[Plan, list[int]]:
    """For one rule, or for criteria of one kind. Also gives the number of each rule's grid."""
    first = rules[0]
    if not isinstance(first, ByCriterion):
        grids = (Grid(first.betas),) if isinstance(first, FixedBeta) else ()
        return Plan(method, type(first), grids), [0]
    requests: dict[tuple[float, ...], dict[Request, None]] = {}
    places = []
    for rule in rules:
        assert rule.criterion is not None
        betas = rule.criterion.betas
        requests.setdefault(betas, {}).update(dict.fromkeys(rule.criterion.requests))
        places.append(list(requests).index(betas))
    shared = tuple([Grid(betas, tuple(wanted)) for betas, wanted in requests.items()])
    return Plan(method, type(first), shared), places
