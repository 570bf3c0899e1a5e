"""What the bootstrap keeps of its replicates."""

import numpy as np

from robic._typing import Columns, Floats, Mask, ModelLabel
from robic.engine.choice import Choice
from robic.engine.plan import Replicates
from robic.errors import EXACT_FIT, INVALID


class Record:
    """Each replicate's outcome."""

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

    def add(self, which: Replicates, choice: Choice, coef: Floats, columns: Columns) -> None:
        """`coef` is over all of the candidates' columns, of which the record has some."""
        candidates = choice.candidates
        self.coef[which], self.beta[which], self.codes[which] = (
            coef[:, columns],
            choice.beta,
            choice.status,
        )
        # An aliased column has no part.
        self.held[which] = (candidates.held(choice.winner) & ~np.isnan(coef))[:, columns]
        winners, positions = np.unique(choice.winner, return_inverse=True)
        labels = map(candidates.label, winners.tolist())
        known = self.model_numbers
        numbers = [known.setdefault(label, len(known)) for label in labels]
        self.model[which] = np.take(numbers, positions)
