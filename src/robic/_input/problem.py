"""`Problem`: the data of a call, as checked arrays with a leading axis of replicates."""

from dataclasses import dataclass, replace
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from robic._input.labels import renumbered
from robic._input.new_rows import Reader
from robic._input.schema import Schema, Term
from robic._input.weights import effective_weights, has_counts
from robic._typing import Floats, Indices, Mask
from robic.families import Family

if TYPE_CHECKING:
    from robic._input.encoding import Encoding

PER_ROW = ("weights", "offset", "trials", "cluster")  # the options with a value for each row
_OPTIONAL_ARRAYS = (*PER_ROW, "scale_x", "precision", "exposure", "cells")
_optional_arrays = attrgetter(*_OPTIONAL_ARRAYS)


@dataclass(slots=True)
class Problem:
    """R data sets of n rows each; a single call has R = 1.

    An array that all the replicates share has a leading axis of 1 in place of R.
    """

    schema: Schema
    x: Floats  # (R, n, width), without the intercept
    y: Floats  # (R, n), and never shared
    weights: Floats | None = None  # (R, n), as are the next two
    offset: Floats | None = None
    trials: Floats | None = None
    labels: Any = None  # of the rows, where they are not 0 .. n - 1
    response: str = "y"  # its name

    # What the weights mean. `weights.apply_weight_kind` sets these.
    weight_kind: str = "frequency"  # or "sampling"; precision weights become one of the next two
    precision: Floats | None = None  # (R, n): sigma squared over a row's variance
    exposure: Floats | None = None  # (R, n): y is the user's rate or proportion times this
    offset_is_implied: bool = False  # by a formula or an exposure, so new rows need none

    # Dependence between rows, which changes only the standard errors.
    cluster: Floats | None = None  # (R, n): whole numbers from 0
    hac: int | None = None  # the number of lags

    # A model for a Gaussian's log sigma.
    scale_x: Floats | None = None  # (R, n, columns): its predictors
    scale_reader: Reader | None = None  # makes those for new rows

    # Set only by formulas.
    encoding: "Encoding | None" = None
    formula_models: dict[str, tuple[int, ...]] | None = None  # each formula's columns of x
    categories: dict[str, Any] | None = None  # the categorical variables, row by row
    sources: dict[str, Floats] | None = None  # numeric columns that x holds only transformed
    factors: dict[str, Any] | None = None  # of counts: the `categories`, and variables of 0 and 1
    # Of counts: (R, n, terms), each row's level in each of the `factor_terms`. See separation.py.
    cells: Floats | None = None
    largest_response: float = np.inf  # where there are no `trials`

    is_batch: bool = False  # its replicates are many, so they are best fitted side by side
    dropped_counts: Indices | None = None  # (R,): where the replicates are groups
    kept_rows: Mask | None = None  # among those of the input, if any may have been dropped
    # (R, n), where the replicates are groups of one table: each row's position in that table,
    # the whole of which `labels`, `categories` and `sources` then describe.
    members: Indices | None = None
    used_columns: Mask | None = None  # where the candidates hold few of X's: the rest are not read

    def arrays(self) -> dict[str, Floats]:
        """Every array that has an entry for each row, by the name of its field."""
        found = {"x": self.x, "y": self.y}
        for name, array in zip(_OPTIONAL_ARRAYS, _optional_arrays(self), strict=False):
            if array is not None:
                found[name] = array
        return found

    @property
    def is_dependent(self) -> bool:
        """Whether standard errors allow for correlation between rows."""
        return self.cluster is not None or self.hac is not None

    def frequencies(self) -> Floats:
        """(n,), of the first replicate."""
        return np.ones(self.y.shape[1]) if self.weights is None else self.weights[0]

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

    def rescale_sampling_weights(self) -> None:
        if self.weights is not None and self.weight_kind == "sampling":
            self.weights = effective_weights(self.weights, self.schema.width)

    def describe_dropped_rows(self, prefix: str) -> str:
        """Of one data set. Nothing if there are none."""
        if self.kept_rows is not None:
            count, rows = int((~self.kept_rows).sum()), len(self.kept_rows)
        else:
            count = 0 if self.dropped_counts is None else self.dropped_counts.item(0)
            rows = self.y.shape[1] + count
        return f"{prefix}dropped {count:,} of {rows:,} rows for missing values" if count else ""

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

    def factor_terms(self) -> list[Term]:
        """Those of a formula whose variables are all among the `factors`."""
        factors = set(self.factors or ())
        return [term for term in self.schema.formula_terms or () if term.factors <= factors]

    def basis_terms(self) -> dict[int, Term]:
        """By column of x: the term, where a number is spread over several, as by a spline."""
        factors = set(self.categories or ())
        return {
            column: term
            for term in self.schema.formula_terms or ()
            for _, columns in term.codings
            for column in columns
            if any(f"{name}[" in self.schema.name(column) for name in term.factors - factors)
        }

    def is_binary(self, family: Family) -> bool:
        """Whether every response is of one trial, and so can show no dispersion."""
        return family.has_trials and (self.trials is None or not (self.trials > 1).any())

    def reader(self) -> Reader:
        needs_offset = self.offset is not None and not self.offset_is_implied
        return Reader(self.schema, self.encoding, needs_offset, per_unit=self.exposure is not None)

    def replicates(self, which: slice | Indices) -> "Problem":
        if len(self.y) == 1:
            return self
        chosen: dict[str, Any] = {
            name: array[which] for name, array in self.arrays().items() if len(array) > 1
        }
        if self.members is not None:
            chosen["members"] = self.members[which]
        if self.dropped_counts is not None:
            chosen["dropped_counts"] = self.dropped_counts[which]
        return replace(self, **chosen)

    def one(self, replicate: int) -> "Problem":
        """One replicate, as a single call would hold it: without the rows that were dropped."""
        data = self.replicates(slice(replicate, replicate + 1))
        if not data.is_batch and data.members is None:
            return data
        data = replace(data, is_batch=False, members=None)
        if self.members is not None:
            data.describe_only(self.members[replicate])
            if data.encoding is not None and data.categories:
                present = {
                    name: np.bincount(values.codes, minlength=len(values.categories)) > 0
                    for name, values in data.categories.items()
                }
                data.encoding = data.encoding._replace(present_levels=present)
        elif data.weights is not None:
            dropped = (data.missing_rows() & (data.weights == 0))[0]
            if dropped.any() and not dropped.all():
                data.keep_only(~dropped)
        return data

    def describe_only(self, rows: Indices) -> None:
        """Narrows what describes the rows, but not the arrays that are fitted."""
        self.labels = rows if self.labels is None else self.labels[rows]
        for name in ("categories", "factors", "sources"):
            if columns := getattr(self, name):
                setattr(self, name, {key: values[rows] for key, values in columns.items()})

    def keep_only(self, rows: Mask) -> None:
        for name, array in self.arrays().items():
            setattr(self, name, array[:, rows])
        self.describe_only(np.flatnonzero(rows))
        self.kept_rows = rows

    def row_label(self, row: int) -> Any:
        return row if self.labels is None else self.labels[row : row + 1].tolist()[0]

    def missing_rows(self) -> Mask:
        missing: Any = False
        for array in self.arrays().values():
            missing = missing | (np.isnan(array).any(2) if array.ndim == 3 else np.isnan(array))
        return missing

    def check_values(self, family: Family) -> None:
        """Raises for the first value of the first replicate that cannot be fitted."""
        live = True if self.weights is None else self.weights[0] > 0
        for name, array in self.arrays().items():
            columns = array[0].T if array.ndim == 3 else array[:1]
            wrong = ~np.isfinite(columns) & live
            if not wrong.any():
                continue
            column, row = np.argwhere(wrong)[0].tolist()
            what, where = self._describe_column(name, column), self.describe_row(row)
            if np.isnan(value := columns[column, row]):
                raise ValueError(
                    f"{what} is missing (NaN) in {where}; missing='drop' leaves such rows out"
                )
            raise ValueError(f"{what} is {value} in {where}")
        self.check_support(family)

    def check_support(self, family: Family) -> None:
        """Raises for the first response of the first replicate that the family cannot produce."""
        y, trials = self.y[0], 1.0 if self.trials is None else self.trials[0]
        live = np.isfinite(y + trials) & (True if self.weights is None else self.weights[0] > 0)
        wrong = ~family.possible(y, trials) & live
        if not wrong.any():
            return
        row, article = int(wrong.argmax()), "an" if family.name[0] in "aeiou" else "a"
        message = (
            f"the response {self.response!r} is {y[row]:g} in {self.describe_row(row)}, but "
            f"{article} {family.name} response must be {family.support}"
        )
        if has_counts(family) and y[row] % 1:
            message += "; a rate or a proportion, times its weight or its trials, must be one"
        raise ValueError(message)

    def _describe_column(self, array: str, column: int) -> str:
        if array == "x":
            return f"column {self.schema.label(column)!r} of X"
        return {"y": f"the response {self.response!r}", "scale_x": "dispersion"}.get(array, array)

    def describe_row(self, row: int) -> str:
        label = self.row_label(row)
        return f"row {row} (counting from 0)" if label == row else f"the row labelled {label!r}"

    def refuse(self, name: str, values: Floats, wrong: Mask, rule: str) -> None:
        """Raises if any of an option's `values` is `wrong`, and says which `rule` it breaks."""
        if not wrong.any():
            return
        replicate, row = np.argwhere(wrong)[0].tolist()
        value, where = np.broadcast_to(values, wrong.shape)[replicate, row], self.describe_row(row)
        if len(wrong) > 1:
            where += f" of replicate {replicate}"
        raise ValueError(f"{name} must be {rule}, but is {value:g} in {where}")
