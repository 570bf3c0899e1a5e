"""Batches of a model with a response."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robic import _limits
from robic._typing import Floats, Indices, Mask, ModelLabel
from robic.data.arrays import per_row, to_floats
from robic.data.labels import read_labels
from robic.errors import EXACT_FIT
from robic.inference.student import t_tests
from robic.results.batch import Batch
from robic.results.collector import Collector, Part
from robic.results.fit import Fit
from robic.results.tables import Table, model_text


class Fits(Batch[Fit]):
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

    def __init__(self, collected: Collector) -> None:
        super().__init__(collected)
        self.scale, self.dispersion = collected.scale, collected.dispersion

    @cached_property
    def family(self) -> NDArray[np.str_]:
        """The family that each replicate was fitted with, (R,)."""
        names = np.full(len(self), self._collected.family.name, object)
        for which, estimates in self._collected.parts:
            names[which] = estimates.family
        return names.astype(str)

    # Prediction

    def _has_column(self) -> Mask:
        """(R, columns): which ones are in each replicate's model."""
        return np.ones(self.coef.shape, bool)

    def _read(self, X: Any, offset: Any, trials: Any) -> tuple[Floats, Floats, Floats]:
        """The predictors, offset and trials. A row with a gap has an offset of NaN."""
        collected, needed = self._collected, list(range(self._collected.reader.schema.width))
        if collected.model.shares_coefficients:
            columns = np.flatnonzero(self._has_column().any(0)).astype(np.int32)
            needed = collected.candidates.predictors(columns)
        rows = collected.reader.read(X, needed, offset, trials, collected.family)
        return rows.with_gaps(rows.x), rows.with_gaps(rows.offset), rows.with_gaps(rows.trials)

    def _lacking_levels(self, X: Any) -> Iterator[tuple[Mask, Indices]]:
        """Per categorical variable: the levels that each group lacks, and those of the new rows."""
        encoding, intercept = (
            self._collected.reader.encoding,
            self._collected.reader.schema.intercept,
        )
        for name, present in (self._collected.groups.present_levels or {}).items():
            assert encoding is not None
            columns = [column + intercept for column in encoding.columns_with(name)]
            if (uses := self._has_column()[:, columns].any(1, keepdims=True)).any():
                yield ~present & uses, self._collected.reader.levels_at(X, name)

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
        collected = self._collected
        if by is not None:
            return self._predict_by_group(X, offset, trials, by)
        x, offsets, sizes = self._read_for_all(X, offset, trials)
        _limits.check_output(len(self) * x.shape[1], "the predictions", "pass fewer rows at a time")
        arrays = x, offsets, np.broadcast_to(collected.reader.mean_trials(sizes), sizes.shape)
        means = np.empty((len(self), x.shape[1]))

        def own_means(part: Part) -> Floats:
            points, own_offsets, own_sizes = (a if len(a) == 1 else a[part.which] for a in arrays)
            return part.estimates.means(points, own_offsets, own_sizes)

        for which, found in collected.each(own_means):
            means[which] = found
        means[collected.codes > EXACT_FIT] = np.nan
        for lacks, levels in self._lacking_levels(X):
            means[lacks[:, levels]] = np.nan
        return means

    def _predict_by_group(self, X: Any, offset: Any, trials: Any, by: Any) -> Floats:
        collected, (x, offsets, sizes) = self._collected, self._read(X, offset, trials)
        sizes = np.broadcast_to(collected.reader.mean_trials(sizes), sizes.shape)
        replicates = self._replicates_of(by, X, len(x))
        numbers, positions = collected.places[replicates].T
        means, order = np.empty(len(x)), np.argsort(numbers)
        bounds = np.searchsorted(numbers[order], np.arange(len(collected.parts) + 1))
        for part, rows in zip(collected.parts, np.split(order, bounds)[1:-1], strict=True):
            if len(rows):
                own = x[rows, None], offsets[rows, None], sizes[rows, None]
                means[rows] = part.estimates.means(*own, positions[rows])[:, 0]
        means[(collected.codes > EXACT_FIT)[replicates] | (replicates < 0)] = np.nan
        for lacks, levels in self._lacking_levels(X):
            means[lacks[replicates, levels]] = np.nan
        return means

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
        ends, shown = (
            self.conf_int(level),
            self._has_column() | (self._collected.codes > EXACT_FIT)[:, None],
        )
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

    def __init__(self, collected: Collector) -> None:
        super().__init__(collected)
        assert collected.rule.criterion is not None
        self.model_index, self.betas = (
            collected.model_index,
            np.array(collected.rule.criterion.betas),
        )

    @cached_property
    def values(self) -> Floats:
        """The criterion, (R, models, betas): NaN where not admissible, or not visited."""
        return self._collected.values()

    @cached_property
    def models(self) -> list[ModelLabel]:
        """Every candidate, named as `Selection.model` is."""
        candidates = self._collected.candidates
        return list(map(candidates.label, range(len(candidates))))

    def _has_column(self) -> Mask:
        if any(part.estimates.is_average for part in self._collected.parts):
            return np.nan_to_num(self.coef) != 0
        return self._collected.candidates.held(self.model_index) & (self.model_index >= 0)[:, None]

    def _overview(self) -> dict[str, Any]:
        chosen, label = self.model_index.tolist(), self._collected.candidates.label
        texts = {index: model_text(label(index)) if index >= 0 else "" for index in set(chosen)}
        return {"model": [texts[index] for index in chosen], **super()._overview()}
