"""`Data`: the numbers of a call, as checked arrays with a leading axis of replicates."""

from typing import Any, NamedTuple

import numpy as np

from robic._typing import Floats, Indices, Mask
from robic.data.design import Design, RowInfo
from robic.data.labels import renumbered
from robic.data.new_rows import Reader
from robic.data.schema import Schema, Term
from robic.families import Family

PER_ROW = ("weights", "offset", "trials", "cluster")  # the options with a value for each row
ARRAYS = ("x", "y", *PER_ROW, "scale_x", "precision", "exposure", "cells")  # in `Data`'s order


class Data(NamedTuple):
    """R data sets of n rows each; a single call has R = 1.

    An array that all the replicates share has a leading axis of 1 in place of R.
    """

    design: Design
    x: Floats  # (R, n, width), without the intercept
    y: Floats  # (R, n), and never shared; (R, 0) for a model without a response
    weights: Floats | None = None  # (R, n), as are the next three
    offset: Floats | None = None
    trials: Floats | None = None
    cluster: Floats | None = None  # whole numbers from 0
    scale_x: Floats | None = None  # (R, n, columns): the predictors of a Gaussian's log sigma
    precision: Floats | None = None  # (R, n): sigma squared over a row's variance
    exposure: Floats | None = None  # (R, n): y is the user's rate or proportion times this
    cells: Floats | None = None  # (R, n, terms): see cells.py

    weight_kind: str = "frequency"  # or "sampling"; precision weights become other arrays
    hac: int | None = None  # the number of lags. Like `cluster`, it changes only the errors.
    is_batch: bool = False  # its replicates are many, so they are best fitted side by side
    used_columns: Mask | None = None  # where the candidates hold few of X's: the rest are not read
    row_info: RowInfo = RowInfo()

    @property
    def schema(self) -> Schema:
        return self.design.schema

    @property
    def shape(self) -> tuple[int, int]:
        """(R, n)."""
        return len(self.y), self.x.shape[1]

    def arrays(self) -> dict[str, Floats]:
        """Every array that has an entry for each row, by the name of its field."""
        fields: Any = self[1:]
        found = {
            name: array for name, array in zip(ARRAYS, fields, strict=False) if array is not None
        }
        if not self.y.shape[1]:
            del found["y"]
        return found

    @property
    def is_dependent(self) -> bool:
        """Whether standard errors allow for correlation between rows."""
        return self.cluster is not None or self.hac is not None

    def frequencies(self) -> Floats:
        """(n,), of the first replicate."""
        return np.ones(self.x.shape[1]) if self.weights is None else self.weights[0]

    def total_weight(self) -> float:
        """Of the first replicate."""
        return self.x.shape[1] if self.weights is None else self.weights[0].sum()

    def cluster_codes(self) -> Floats | None:
        """As the kernels take them: each is less than n."""
        codes = self.cluster
        if codes is not None and (codes >= codes.shape[1]).any():  # a part of a longer table
            return renumbered(codes)
        return codes

    def cluster_count(self) -> int:
        """Of the first replicate."""
        assert self.cluster is not None
        live = slice(None) if self.weights is None else self.weights[0] > 0
        return int(np.count_nonzero(np.bincount(self.cluster[0, live].astype(np.intp))))

    def row_counts(self, total_weight: Any) -> Any:
        """(replicates,): the total of frequencies, but the number of rows with sampling weights."""
        if self.weights is None or self.weight_kind != "sampling":
            return total_weight
        return np.broadcast_to(np.count_nonzero(self.weights, 1), len(self.y)).astype(float)

    def missing_rows(self) -> Mask:
        missing: Any = False
        for array in self.arrays().values():
            missing = missing | (np.isnan(array).any(2) if array.ndim == 3 else np.isnan(array))
        return missing

    def is_binary(self, family: Family) -> bool:
        """Whether every response is of one trial, and so can show no dispersion."""
        return family.has_trials and (self.trials is None or not (self.trials > 1).any())

    def factor_terms(self) -> list[Term]:
        """Those of a formula whose variables are all among the `factors`."""
        factors = set(self.row_info.factors or ())
        return [term for term in self.schema.formula_terms or () if term.factors <= factors]

    def basis_terms(self) -> dict[int, Term]:
        """By column of x: the term, where a number is spread over several, as by a spline."""
        factors = set(self.row_info.categories or ())
        return {
            column: term
            for term in self.schema.formula_terms or ()
            for _, columns in term.codings
            for column in columns
            if any(f"{name}[" in self.schema.name(column) for name in term.factors - factors)
        }

    def reader(self) -> Reader:
        design = self.design
        needs_offset = self.offset is not None and not design.offset_is_implied
        return Reader(design.schema, design.encoding, needs_offset, "X", self.exposure is not None)

    # Parts

    def replicates(self, which: slice | Indices) -> "Data":
        if len(self.y) == 1:
            return self
        chosen: dict[str, Any] = {
            name: array[which] for name, array in self.arrays().items() if len(array) > 1
        }
        chosen["y"] = self.y[which] if "y" not in chosen else chosen["y"]
        return self._replace(**chosen, row_info=self.row_info.replicates(which))

    def one(self, replicate: int) -> "Data":
        """One replicate, as a single call would hold it: without the rows that were dropped."""
        data = self.replicates(slice(replicate, replicate + 1))
        if (members := data.row_info.members) is not None:
            return data._as_group(members[0])
        if not data.is_batch:
            return data
        data = data._replace(is_batch=False)
        if data.weights is None:
            return data
        dropped = (data.missing_rows() & (data.weights == 0))[0]
        return data.only_rows(~dropped) if dropped.any() and not dropped.all() else data

    def _as_group(self, members: Indices) -> "Data":
        info, design = self.row_info.of_rows(members), self.design
        if design.encoding is not None and info.categories:
            present = {
                name: np.bincount(values.codes, minlength=len(values.categories)) > 0
                for name, values in info.categories.items()
            }
            design = design._replace(encoding=design.encoding._replace(present_levels=present))
        return self._replace(design=design, row_info=info, is_batch=False)

    def only_rows(self, kept: Mask) -> "Data":
        """Of one data set. The others count as dropped."""
        arrays: dict[str, Any] = {name: array[:, kept] for name, array in self.arrays().items()}
        info = self.row_info.of_rows(np.flatnonzero(kept))
        info = info._replace(kept_rows=kept, dropped_counts=(~kept).sum(keepdims=True))
        return self._replace(**arrays, row_info=info)

    # For a summary of one data set

    def describe_dropped_rows(self, prefix: str) -> str:
        """Nothing if there are none."""
        counts = self.row_info.dropped_counts
        if counts is None or not (count := counts.item(0)):
            return ""
        return f"{prefix}dropped {count:,} of {self.x.shape[1] + count:,} rows for missing values"

    def describe_errors(self) -> list[str]:
        """For a summary of one data set."""
        lines = []
        if self.weights is not None and self.weight_kind == "sampling":
            lines.append(f"Sampling weights, with an effective size of {self.weights.sum():.4g}.")
        if self.precision is not None:
            lines.append("Precision weights; the scale is that of a row of weight 1.")
        if self.cluster is not None:
            lines.append(f"Standard errors are clustered ({self.cluster_count()} clusters).")
        if self.hac is not None:
            lags = "1 lag" if self.hac == 1 else f"{self.hac} lags"
            lines.append(f"Standard errors allow for autocorrelation (HAC, Bartlett, {lags}).")
        return lines
