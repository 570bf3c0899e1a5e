"""The cells of a formula for counts: each row's level in each term that is made of factors alone.

A cell is pure if it has no events, or nothing else. Its mean then has no finite estimate.
"""

from typing import NamedTuple

import numpy as np

from robic._typing import Indices, Mask
from robic.data.data import Data
from robic.families import Family


class SupportEnds(NamedTuple):
    """Of R data sets, each (R, n)."""

    live: Mask
    zeros: Mask
    successes: Mask  # in every trial


def ends_of(data: Data, family: Family) -> SupportEnds:
    live = np.ones(data.y.shape, bool) if data.weights is None else data.weights > 0
    most = data.trials if data.trials is not None else 1.0 if family.has_trials else np.inf
    return SupportEnds(np.broadcast_to(live, data.y.shape), data.y == 0, data.y == most)


def in_pure_cell(cells: Indices, live: Mask, at_end: Mask) -> Mask:
    """The live rows of those cells whose live rows are all `at_end` of the support."""
    return live & (np.bincount(cells, live & ~at_end)[cells] == 0)


def with_pure_cells(data: Data, family: Family) -> Indices:
    """The replicates in which some cell is pure."""
    assert data.cells is not None
    (live, zeros, successes), count = ends_of(data, family), len(data.y)
    outcomes = live * (1 + zeros.view(np.int8) + 2 * (successes & ~zeros).view(np.int8))
    found = np.zeros(count, bool)
    for cells in np.moveaxis(data.cells, 2, 0):
        levels = int(cells.max()) + 1
        own, occurring = cells.astype(np.intp) + levels * np.arange(count)[:, None], None
        if count * levels > own.size:  # many small groups, each with few of the levels
            occurring, own = np.unique(own, return_inverse=True)
        seen = np.zeros((4, own.max() + 1), bool)  # by outcome, and by cell of a replicate
        seen[outcomes, own.reshape(count, -1)] = True
        _, between, some_zeros, some_successes = seen
        pure = np.flatnonzero(~between & (some_zeros != some_successes))
        found[(pure if occurring is None else occurring[pure]) // levels] = True
    return np.flatnonzero(found)


def without_idle_cells(data: Data, family: Family) -> Data:
    """Where none is pure, so that no later step looks for one again."""
    if data.cells is None or len(with_pure_cells(data, family)):
        return data
    return data._replace(cells=None)
