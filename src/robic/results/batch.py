"""What every batch has, whatever its model: arrays with one row per replicate."""

import operator
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from robic import _limits
from robic._typing import Floats, Indices
from robic.engine.model import Estimates
from robic.errors import EXACT_FIT, STATUSES, FitError
from robic.inference.intervals import StandardErrors
from robic.results.collector import Collector, count_statuses
from robic.results.result import Result
from robic.results.tables import Table

Item = TypeVar("Item", bound=Result)


class Batch(Generic[Item]):
    """The results on R data sets. A failed replicate has NaN, and its status says why."""

    def __init__(self, collected: Collector) -> None:
        self._collected = collected
        self.coef, self.beta, self.n = collected.coef, collected.beta, collected.n

    @cached_property
    def status(self) -> NDArray[np.str_]:
        """The `Status` of each replicate, (R,), as text."""
        return np.array(STATUSES)[self._collected.codes]

    @property
    def names(self) -> list[str]:
        """The name of each column of `coef`."""
        candidates = self._collected.candidates
        return list(candidates.names(candidates.all_columns[: self.coef.shape[1]]))

    # One replicate

    @property
    def groups(self) -> list[Any]:
        """Each replicate's label in `by`, a tuple for several columns; or else its position."""
        return list(self._collected.groups.labels)

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {label: position for position, label in enumerate(self._collected.groups.labels)}

    def group(self, label: Hashable) -> Item:
        """The result of one group.

        Parameters
        ----------
        label : hashable
            One of `groups`.

        Returns
        -------
        Fit or Covariance
        """
        if label not in self._positions:
            raise KeyError(f"there is no group {label!r}; see groups")
        return self[self._positions[label]]

    def __getitem__(self, replicate: int) -> Item:
        if not hasattr(replicate, "__index__") or np.ndim(replicate):
            raise TypeError(
                f"a replicate is chosen by its position, not {replicate!r}; group() takes a label"
            )
        if not -len(self) <= replicate < len(self):
            raise IndexError(f"there is no replicate {replicate} among {len(self):,}")
        position = operator.index(replicate) % len(self)
        if position in (refusals := self._collected.groups.refusals or {}):
            raise FitError(refusals[position])
        number, place = self._collected.places[position].tolist()
        if number < 0:
            raise FitError("too few rows: the group could not be fitted")
        try:
            return self._collected.parts[number].estimates.result(place)
        except ValueError as cause:  # in a batch, a bad value fails only its own replicate
            if (code := self._collected.codes[position]) <= EXACT_FIT:
                raise
            raise FitError(str(cause), STATUSES[code]) from None

    def __iter__(self) -> Iterator[Item]:
        return (self[replicate] for replicate in range(len(self)))

    def __len__(self) -> int:
        return len(self.beta)

    # Inference. None of it accounts for a selection.

    def _errors_of(self, estimates: Estimates, n_jobs: int) -> StandardErrors:
        return estimates.errors(n_jobs)

    @cached_property
    def _errors(self) -> StandardErrors:
        collected = self._collected
        if any(part.estimates.is_average for part in collected.parts):
            raise ValueError(
                "an average of models has no standard errors; selections[i] has those of the "
                "model with the most weight"
            )
        stderr, dof = np.full(self.coef.shape, np.nan), np.ones(self.coef.shape)
        n_jobs = collected.n_jobs if len(collected.parts) == 1 else 1
        for which, found in collected.each(lambda part: self._errors_of(part.estimates, n_jobs)):
            stderr[which], dof[which] = found.stderr, found.dof
        bounds = collected.model.bounds(collected.candidates)
        return StandardErrors(
            self.coef, stderr, dof, None if bounds is None else bounds[:, : self.coef.shape[1]]
        )

    @property
    def stderr(self) -> Floats:
        """As `Fit.stderr`, (R, columns). 0 for a column that the chosen model lacks."""
        return self._errors.stderr

    def conf_int(self, level: float = 0.95) -> Floats:
        """Confidence intervals for the coefficients, as `Fit.conf_int` gives them.

        Parameters
        ----------
        level : float, default 0.95
            The coverage of each, between 0 and 1.

        Returns
        -------
        ndarray of shape (R, columns, 2)
            The lower and the upper ends. Both are 0 for a column that the chosen model lacks.
        """
        level = _limits.level(level)
        return self._errors.conf_int(level)

    # Display

    def _labelled(self, replicates: Indices, **columns: Any) -> Table:
        """With the group's label first, in a column for each key."""
        names, labels = self._collected.groups.names, self._collected.groups.labels
        picked = [labels[replicate] for replicate in replicates.tolist()]
        keys = (
            [picked] if len(names) == 1 else [[at[i] for at in picked] for i in range(len(names))]
        )
        titles = (f"{name}_group" if name in columns else str(name) for name in names)
        return Table(dict(zip(titles, keys, strict=True)), **columns)

    def _overview(self) -> dict[str, Any]:
        return {"status": self.status.tolist(), "n": self.n, "beta": self.beta}

    def overview(self) -> Table:
        """A table with a row for each replicate.

        Returns
        -------
        Table
            The group's label, as in `table`, and then status, n and beta. Fits also have family,
            scale and dispersion, and selections the model.
        """
        return self._labelled(np.arange(len(self)), **self._overview())

    def __repr__(self) -> str:
        size = f"{len(self):,} {self._collected.groups.unit}s"
        return f"<{type(self).__name__} of {size}: {count_statuses(self._collected.codes)}>"
