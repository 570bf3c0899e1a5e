"""What the bootstrap needs of the choice that it repeats, and the record of the replicates."""

from typing import Protocol

import numpy as np

from robic._core.choice import Choice, Replicates
from robic._input.problem import Problem
from robic._typing import Floats, Mask, ModelLabel
from robic.errors import EXACT_FIT, INVALID
from robic.resampling.schemes import Scheme


class Record:
    """Each replicate's outcome. A later one replaces an earlier one."""

    def __init__(self, count: int, width: int) -> None:
        self.coef, self.held = np.full((count, width), np.nan), np.zeros((count, width), bool)
        self.beta, self.codes = np.full(count, np.nan), np.full(count, INVALID, np.int8)
        self.model = np.full(count, -1)  # a value of `model_numbers`
        self.model_numbers: dict[ModelLabel, int] = {}  # in the order of their first choice

    @property
    def succeeded(self) -> Mask:
        return self.codes <= EXACT_FIT

    def inclusion(self) -> Floats:
        return self.held[self.succeeded].mean(0)

    def add(self, which: Replicates, choice: Choice, coef: Floats, beta: Floats | float) -> None:
        """`coef` is over the record's columns; those of a lone candidate may be only its own."""
        candidates, (count, width) = choice.candidates, coef.shape
        self.coef[which], self.beta[which], self.codes[which] = coef, beta, choice.status
        held = np.ones((count, width + 1), bool)  # the table's padding lands in the last column
        if candidates.columns.shape != (1, width):
            held[:] = False
            held[np.arange(count)[:, None], candidates.columns[choice.winner]] = True
        self.held[which] = held[:, :width] & ~np.isnan(coef)  # an aliased column has no part
        winners, positions = np.unique(choice.winner, return_inverse=True)
        labels = map(candidates.label, winners.tolist())
        known = self.model_numbers
        numbers = [known.setdefault(label, len(known)) for label in labels]
        self.model[which] = np.take(numbers, positions)


class PlainIntervals(Protocol):
    """Each coefficient's interval in a model that holds it, as if no choice had been made."""

    @property
    def dof(self) -> Floats:
        """(columns,): of each one's t quantile, and huge where there is none."""

    def conf_int(self, level: float) -> Floats:
        """(columns, 2), and NaN where there is none."""


class Procedure(Protocol):
    """A choice of model and beta, with the data that it was made on."""

    names: list[str]
    estimate: Floats  # (columns,): what it gave on the data itself

    def scheme(self) -> Scheme: ...

    def plain_intervals(self, inclusion: Floats) -> PlainIntervals:
        """`inclusion` is the share of the replicates that chose each column."""

    def repeat(self, data: Problem, record: Record, first: int) -> None:
        """On a batch, whose replicates are numbered from `first`."""
