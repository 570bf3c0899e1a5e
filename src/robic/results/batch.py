"""Results for many data sets: arrays with one row per replicate."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from robic._input.candidates import Candidates
from robic._typing import Codes, Floats, Indices, Mask, ModelLabel
from robic.errors import STATUSES


def count_statuses(codes: Codes) -> str:
    counts = np.bincount(codes, minlength=len(STATUSES))
    return ", ".join(f"{n:,} {status}" for status, n in zip(STATUSES, counts, strict=True) if n)


@dataclass(repr=False, eq=False)
class Fits:
    """One model on each of R data sets, as `robic.fit_many` returns it.

    A failed replicate has NaN, and its status says why.

    Attributes
    ----------
    coef : ndarray of shape (R, columns)
        Intercept first. NaN where aliased.
    scale : ndarray of shape (R,)
        As `Fit.scale`.
    dispersion : ndarray of shape (R,)
        As `Fit.dispersion`.
    beta : ndarray of shape (R,)
    """

    coef: Floats
    scale: Floats
    dispersion: Floats
    beta: Floats
    _widened: Mask
    _families: tuple[str, str]  # as named, and as widened
    _codes: Codes
    _candidates: Candidates

    @cached_property
    def status(self) -> NDArray[np.str_]:
        """The `Status` of each replicate, (R,), as text."""
        return np.array(STATUSES)[self._codes]

    @cached_property
    def family(self) -> NDArray[np.str_]:
        """The family that each replicate was fitted with, (R,)."""
        return np.array(self._families)[self._widened.astype(np.intp)]

    @property
    def names(self) -> list[str]:
        """The name of each column of `coef`."""
        return list(self._candidates.names(self._candidates.all_columns))

    def __len__(self) -> int:
        return len(self.coef)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self):,} replicates: {count_statuses(self._codes)}>"


@dataclass(repr=False, eq=False)
class Selections(Fits):
    """A chosen model on each of R data sets, as `robic.select_many` returns it.

    It is a `Fits` whose `coef` has all of the candidates' columns, with 0 for absent ones.

    Attributes
    ----------
    model_index : ndarray of int, of shape (R,)
        Into `models`; -1 where none is admissible.
    values : ndarray of shape (R, models, betas)
        The criterion; NaN where not admissible, or not visited.
    betas : ndarray of shape (betas,)
        The criterion's grid.
    """

    model_index: Indices
    values: Floats
    betas: Floats

    @cached_property
    def models(self) -> list[ModelLabel]:
        """Every candidate, named as `Selection.model` is."""
        return list(map(self._candidates.label, range(len(self._candidates))))
