"""What a batch keeps of its fits, in the pieces that were fitted together, and what follows."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from robic._core import parallel
from robic._core.choice import Replicates, Winners
from robic._core.predictor import LinearPredictor
from robic._input.problem import Problem
from robic._typing import Floats, Indices
from robic.errors import FitError
from robic.results.assembly import fit_of
from robic.results.fit import Fit
from robic.results.standard_errors import StandardErrors, standard_errors

Result = TypeVar("Result")


class Part(NamedTuple):
    """Some replicates that share their size and their family."""

    which: Replicates  # their positions in the batch
    data: Problem | None  # which may hold other replicates too; None if it was not kept
    within: Replicates  # their positions in `data`
    winners: Winners
    linear: LinearPredictor  # over all the columns; the average, if the criterion takes one

    def own_data(self) -> Problem:
        if self.data is None:
            raise ValueError(
                "this needs the data, which the batch did not keep; pass keep_data=True"
            )
        return self.data.replicates(self.within)


@dataclass
class Parts:
    """A replicate that moved to a wider family is in two parts, and the later one counts.

    A group that could not be fitted at all, such as one without rows, is in none.
    """

    count: int
    width: int  # all of the candidates' columns
    n_jobs: int
    items: list[Part]

    def _each(self, job: Callable[[Part], Result]) -> Iterator[tuple[Replicates, Result]]:
        threads = min(parallel.thread_count(self.n_jobs), len(self.items))
        results: Any = parallel.threaded_map(job, self.items, threads)
        with closing(results):
            yield from zip((part.which for part in self.items), results, strict=True)

    @cached_property
    def _places(self) -> Indices:
        """(count, 2): each replicate's part or -1, and its position there."""
        places = np.full((self.count, 2), -1)
        for number, part in enumerate(self.items):
            places[part.which, 0] = number
            places[part.which, 1] = np.arange(len(part.winners.model))
        return places

    def fit(self, replicate: int, named_family: str) -> Fit:
        number, position = self._places[replicate].tolist()
        if number < 0:
            raise FitError("too few rows: the group could not be fitted")
        part = self.items[number]
        # Narrowed first, since a list of replicates would copy the data of them all.
        within = part.within
        at = within.start + position if isinstance(within, slice) else within[position]
        data = part._replace(within=slice(at, at + 1)).own_data()
        return fit_of(data, part.winners.replicates(slice(position, position + 1)), 0, named_family)

    def standard_errors(self) -> StandardErrors:
        shape, n_jobs = (self.count, self.width), self.n_jobs if len(self.items) == 1 else 1
        stderr, dof = np.full(shape, np.nan), np.ones(shape)
        for which, found in self._each(
            lambda part: standard_errors(part.own_data(), part.winners, n_jobs)
        ):
            stderr[which], dof[which] = found
        return StandardErrors(stderr, dof)

    def eta(self, x: Floats) -> Floats:
        """(count, m), at points (count or 1, m, predictors)."""
        eta = np.empty((self.count, x.shape[1]))
        for which, found in self._each(
            lambda part: part.linear.eta(x if len(x) == 1 else x[part.which])
        ):
            eta[which] = found
        return eta

    def own_eta(self, x: Floats, replicates: Indices) -> Floats:
        """(m,): at each of the points (m, predictors), by the replicate that it belongs to."""
        numbers, positions = self._places[replicates].T
        eta, order = np.zeros(len(x)), np.argsort(numbers)
        bounds = np.searchsorted(numbers[order], np.arange(len(self.items) + 1))
        for part, rows in zip(self.items, np.split(order, bounds)[1:-1], strict=True):
            if len(rows):
                eta[rows] = part.linear.replicates(positions[rows]).eta(x[rows, None])[:, 0]
        return eta
