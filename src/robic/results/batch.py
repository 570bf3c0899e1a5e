"""Results for many data sets: arrays with one row per replicate."""

import math
import operator
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robic import _limits
from robic._input.arrays import per_row, to_floats
from robic._input.candidates import Candidates
from robic._input.labels import Groups, read_labels
from robic._input.new_rows import Reader
from robic._typing import Codes, Floats, Indices, Mask, ModelLabel
from robic.errors import EXACT_FIT, STATUSES, FitError
from robic.families import FAMILIES
from robic.results.fit import Fit
from robic.results.parts import Parts
from robic.results.standard_errors import StandardErrors
from robic.results.student import t_tests
from robic.results.tables import Table, model_text


def count_statuses(codes: Codes) -> str:
    counts = np.bincount(codes, minlength=len(STATUSES))
    return ", ".join(f"{n:,} {status}" for status, n in zip(STATUSES, counts, strict=True) if n)


@dataclass(repr=False, eq=False)
class Fits:
    """One model on each of R data sets, as `robic.fit_many` returns it.

    A failed replicate has NaN, and its status says why. `fits[i]` is the `Fit` of replicate i,
    and raises `FitError` for one that failed. The batch keeps its own copy of the data, and
    computes standard errors when they are first asked for.

    Attributes
    ----------
    coef : ndarray of shape (R, columns)
        Intercept first. NaN where aliased.
    scale : ndarray of shape (R,)
        As `Fit.scale`.
    dispersion : ndarray of shape (R,)
        As `Fit.dispersion`.
    beta : ndarray of shape (R,)
    n : ndarray of shape (R,)
        As `Fit.n`.

    Examples
    --------
    >>> Y = np.random.default_rng(0).normal(size=(1000, 50))
    >>> fits = robic.fit_many(np.arange(50), Y)
    >>> fits.stderr.shape, fits.conf_int().shape, fits.predict([60, 70, 80]).shape
    ((1000, 2), (1000, 2, 2), (1000, 3))
    >>> fits[3].status == fits.status[3]
    True
    """

    coef: Floats
    scale: Floats
    dispersion: Floats
    beta: Floats
    n: Floats
    _family_index: Indices  # (R,), into `_families`
    _families: tuple[str, ...]  # the one named comes first
    _codes: Codes  # (R,), into `STATUSES`
    _candidates: Candidates
    _groups: Groups
    _reader: Reader
    _parts: Parts

    @cached_property
    def status(self) -> NDArray[np.str_]:
        """The `Status` of each replicate, (R,), as text."""
        return np.array(STATUSES)[self._codes]

    @cached_property
    def family(self) -> NDArray[np.str_]:
        """The family that each replicate was fitted with, (R,)."""
        return np.array(self._families)[self._family_index]

    @property
    def names(self) -> list[str]:
        """The name of each column of `coef`."""
        return list(self._candidates.names(self._candidates.all_columns))

    # One replicate

    @property
    def groups(self) -> list[Any]:
        """Each replicate's label in `by`, a tuple for several columns; or else its position."""
        return list(self._groups.labels)

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {label: position for position, label in enumerate(self._groups.labels)}

    def group(self, label: Hashable) -> Fit:
        """The fit of one group.

        Parameters
        ----------
        label : hashable
            One of `groups`.

        Returns
        -------
        Fit
        """
        if label not in self._positions:
            raise KeyError(f"there is no group {label!r}; see groups")
        return self[self._positions[label]]

    def __getitem__(self, replicate: int) -> Fit:
        if not hasattr(replicate, "__index__") or np.ndim(replicate):
            raise TypeError(
                f"a replicate is chosen by its position, not {replicate!r}; group() takes a label"
            )
        if not -len(self) <= replicate < len(self):
            raise IndexError(f"there is no replicate {replicate} among {len(self):,}")
        position = operator.index(replicate) % len(self)
        if position in (refusals := self._groups.refusals or {}):
            raise FitError(refusals[position])
        return self._parts.fit(position, self._families[0])

    def __iter__(self) -> Iterator[Fit]:
        return (self[replicate] for replicate in range(len(self)))

    def __len__(self) -> int:
        return len(self.coef)

    # Inference. None of it accounts for a selection.

    @cached_property
    def _errors(self) -> StandardErrors:
        return self._parts.standard_errors()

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
        return self._errors.conf_int(self.coef, level)

    # Prediction

    def _has_column(self) -> Mask:
        """(R, columns): which ones are in each replicate's model."""
        return np.ones(self.coef.shape, bool)

    def _read(self, X: Any, offset: Any, trials: Any) -> tuple[Floats, Floats, Floats]:
        """The predictors, offset and trials. A row with a gap has an offset of NaN."""
        columns = np.flatnonzero(self._has_column().any(0)).astype(np.int32)
        needed, family = self._candidates.predictors(columns), FAMILIES[self._families[0]]
        rows = self._reader.read(X, needed, offset, trials, family)
        return rows.with_gaps(rows.x), rows.with_gaps(rows.offset), rows.with_gaps(rows.trials)

    def _lacking_levels(self, X: Any) -> Iterator[tuple[Mask, Indices]]:
        """Per categorical variable: the levels that each group lacks, and those of the new rows."""
        encoding, intercept = self._reader.encoding, self._reader.schema.intercept
        for name, present in (self._groups.present_levels or {}).items():
            assert encoding is not None
            columns = [column + intercept for column in encoding.columns_with(name)]
            if (uses := self._has_column()[:, columns].any(1, keepdims=True)).any():
                yield ~present & uses, self._reader.levels_at(X, name)

    def _replicates_of(self, by: Any, X: Any, rows: int) -> Indices:
        """Of each new row; -1 where its label is missing."""
        groups, codes, _ = read_labels(by, X)
        if len(codes) != rows:
            raise ValueError(f"by has {len(codes)} labels, but X has {rows} rows")
        for label in groups.labels:
            if label not in self._positions:
                raise ValueError(f"by holds {label!r}, which is not one of the fitted groups")
        return np.array([*map(self._positions.__getitem__, groups.labels), -1])[codes]

    def predict(
        self, X: Any = None, *, offset: Any = None, trials: Any = None, by: Any = None
    ) -> Floats:
        """The mean response at new rows.

        Parameters
        ----------
        X : array of shape (m, columns) or (R, m, columns), frame or Series, optional
            As for `Fit.predict`; or the new rows of each replicate.
        offset, trials : float, array of shape (m,) or (R, m), or str, optional
            As for `Fit.predict`.
        by : str, list of str, or array of shape (m,), optional
            The group of each new row, as for `fit_many`. Only that group's fit then predicts it.

        Returns
        -------
        ndarray of shape (R, m), or (m,) with `by`
            NaN for a failed replicate, for a row that lacks a value which a model needs, and for
            a level that the group's own rows never had.
        """
        family, failed = FAMILIES[self._families[0]], self._codes > EXACT_FIT
        if by is not None:
            x, offsets, sizes = self._read(X, offset, trials)
            replicates = self._replicates_of(by, X, len(x))
            eta = self._parts.own_eta(x, replicates)
            eta[failed[replicates] | (replicates < 0)] = np.nan
            for lacks, levels in self._lacking_levels(X):
                eta[lacks[replicates, levels]] = np.nan
            return family.mean(eta + offsets, self._reader.mean_trials(sizes))

        x, offsets, sizes = self._read_for_all(X, offset, trials)
        _limits.check_output(len(self) * x.shape[1], "the predictions", "pass fewer rows at a time")
        eta = self._parts.eta(x)
        eta[failed] = np.nan
        for lacks, levels in self._lacking_levels(X):
            eta[lacks[:, levels]] = np.nan
        with np.errstate(over="ignore"):
            eta += offsets
        return family.mean(eta, self._reader.mean_trials(sizes))

    def _read_for_all(self, X: Any, offset: Any, trials: Any) -> tuple[Floats, Floats, Floats]:
        """As `_read`, with a leading axis of the replicates, or of 1."""
        count, given = 1, {"offset": offset, "trials": trials}
        if isinstance(X, np.ndarray | list | tuple) and (x := to_floats(X, "X")).ndim == 3:
            if (count := len(x)) not in (1, len(self)):
                raise ValueError(f"X has {count} replicates, but the batch has {len(self)}")
            X = x.reshape(count * x.shape[1], x.shape[2])
        # The reader sees one long table and no replicates, so it gets a neutral value for an option
        # that differs by replicate, or that has a value for each row of a 3-D X.
        most_axes = 1 if count == 1 else 0
        own = {name: value for name, value in given.items() if np.ndim(value) > most_axes}
        x, offsets, sizes = self._read(
            X, 0.0 if "offset" in own else offset, 1.0 if "trials" in own else trials
        )
        shape = count, len(x) // max(count, 1)
        found = {"offset": offsets.reshape(shape), "trials": sizes.reshape(shape)}
        for name, value in own.items():
            values = per_row(value, name, (len(self), shape[1]))
            if np.isinf(values).any():
                raise ValueError(f"{name} must be finite")
            found[name] = found[name] + values if name == "offset" else values
        return x.reshape(*shape, x.shape[1]), found["offset"], found["trials"]

    # Display

    def _labelled(self, replicates: Indices, **columns: Any) -> Table:
        """With the group's label first, in a column for each key."""
        names, labels = self._groups.names, self._groups.labels
        picked = [labels[replicate] for replicate in replicates.tolist()]
        keys = (
            [picked] if len(names) == 1 else [[at[i] for at in picked] for i in range(len(names))]
        )
        titles = (f"{name}_group" if name in columns else str(name) for name in names)
        return Table(dict(zip(titles, keys, strict=True)), **columns)

    def table(self, level: float = 0.95) -> Table:
        """A tidy table, with a row for each coefficient of each replicate's model.

        Parameters
        ----------
        level : float, default 0.95
            The coverage of the intervals.

        Returns
        -------
        Table
            The group's label, in the columns that `by` named or else in "group" or "replicate";
            and then the columns of `Fit.table`. A replicate that failed has NaN.
        """
        ends, shown = self.conf_int(level), self._has_column() | (self._codes > EXACT_FIT)[:, None]
        replicates, columns = np.nonzero(shown)
        return self._labelled(
            replicates, term=np.array(self.names, object)[columns].tolist(), coef=self.coef[shown],
            stderr=self.stderr[shown], low=ends[shown, 0], high=ends[shown, 1],
            **t_tests(self.coef[shown], self.stderr[shown], self._errors.dof[shown]),
        )  # fmt: skip

    def _overview(self) -> dict[str, Any]:
        return {
            "status": self.status.tolist(), "n": self.n, "family": self.family.tolist(),
            "beta": self.beta, "scale": self.scale, "dispersion": self.dispersion,
        }  # fmt: skip

    def overview(self) -> Table:
        """A table with a row for each replicate.

        Returns
        -------
        Table
            The group's label, as in `table`, and then status, n, family, beta, scale and
            dispersion; for a selection, the model too.
        """
        return self._labelled(np.arange(len(self)), **self._overview())

    def __repr__(self) -> str:
        size = f"{len(self):,} {self._groups.unit}s"
        return f"<{type(self).__name__} of {size}: {count_statuses(self._codes)}>"


class ScatteredValues(NamedTuple):
    """Those of a search, in which each replicate may have visited few of all the models."""

    shape: tuple[int, int, int]
    pieces: list[tuple[Indices, Indices, Floats]]  # some replicates, their models, and the values

    def table(self) -> Floats:
        _limits.check_output(math.prod(self.shape), "values", "pass fewer replicates at a time")
        table = np.full(self.shape, np.nan)
        for replicates, models, values in self.pieces:
            table[replicates[:, None], models] = values
        return table


@dataclass(repr=False, eq=False)
class Selections(Fits):
    """A chosen model on each of R data sets, as `robic.select_many` returns it.

    It is a `Fits` whose `coef` has all of the candidates' columns, with 0 for absent ones.
    `selections[i]` is the chosen `Fit`. Intervals take the chosen model as given. With `Averaged`,
    `coef` and `predict` are averages, which have no standard errors, and `selections[i]` is the
    fit with the most weight.

    Attributes
    ----------
    model_index : ndarray of int, of shape (R,)
        Into `models`; -1 where none is admissible.
    betas : ndarray of shape (betas,)
        The criterion's grid.
    """

    model_index: Indices
    _values: Floats | ScatteredValues
    betas: Floats
    _is_average: bool

    @cached_property
    def values(self) -> Floats:
        """The criterion, (R, models, betas): NaN where not admissible, or not visited."""
        return self._values if isinstance(self._values, np.ndarray) else self._values.table()

    @cached_property
    def models(self) -> list[ModelLabel]:
        """Every candidate, named as `Selection.model` is."""
        return list(map(self._candidates.label, range(len(self._candidates))))

    @cached_property
    def _errors(self) -> StandardErrors:
        if self._is_average:
            raise ValueError(
                "an average of models has no standard errors; selections[i] has those of the "
                "model with the most weight"
            )
        return self._parts.standard_errors()

    def _has_column(self) -> Mask:
        if self._is_average:
            return np.nan_to_num(self.coef) != 0
        held = np.zeros((len(self), self.coef.shape[1] + 1), bool)  # the last takes the padding
        held[np.arange(len(self))[:, None], self._candidates.columns[self.model_index]] = True
        return held[:, :-1] & (self.model_index >= 0)[:, None]

    def _overview(self) -> dict[str, Any]:
        chosen = self.model_index.tolist()
        texts = {i: model_text(self._candidates.label(i)) if i >= 0 else "" for i in set(chosen)}
        return {"model": [texts[index] for index in chosen], **super()._overview()}
