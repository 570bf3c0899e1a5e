"""Results for many data sets: arrays with one row per replicate."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from robic._input.candidates import Candidates
from robic._typing import Codes, Floats, Indices, ModelLabel
from robic.errors import STATUSES


def count_statuses(codes: Codes) -> str:
    counts = np.bincount(codes, minlength=len(STATUSES))
    return ", ".join(f"{n:,} {status}" for status, n in zip(STATUSES, counts, strict=True) if n)


@dataclass(repr=False, eq=False)
class Fits:
    """A failed replicate has NaN, and its status says why."""

    coef: Floats  # (R, columns); 0 for absent terms
    scale: Floats
    beta: Floats
    _codes: Codes
    _candidates: Candidates

    @cached_property
    def status(self) -> NDArray[np.str_]:
        return np.array(STATUSES)[self._codes]

    @property
    def names(self) -> list[str]:
        return list(self._candidates.names(self._candidates.all_columns))

    def __len__(self) -> int:
        return len(self.coef)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self):,} replicates: {count_statuses(self._codes)}>"


@dataclass(repr=False, eq=False)
class Selections(Fits):
    model_index: Indices  # into `models`; -1 if none is admissible
    values: Floats  # (R, models, betas); NaN where not admissible, or not visited
    betas: Floats

    @cached_property
    def models(self) -> list[ModelLabel]:
        return list(map(self._candidates.label, range(len(self._candidates))))
