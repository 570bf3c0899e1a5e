"""Candidate models, resolved against the data's columns into a table for the kernels."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, combinations

import numpy as np

from robic import _limits
from robic._input.schema import Schema, Term
from robic._typing import Columns, ModelLabel
from robic.models import Listed, Models, Nested, Polynomials, Subsets


@dataclass(frozen=True, eq=False)
class Candidates:
    schema: Schema
    columns: Columns  # (models, widest), padded with -1; 0 is the intercept if there is one
    polynomial: bool = False
    labels: tuple[ModelLabel, ...] | None = None  # by default, derived from the columns

    def __len__(self) -> int:
        return len(self.columns)

    @cached_property
    def rows(self) -> list[Columns]:
        """Cached for few models only: use `model`."""
        return [row[row >= 0] for row in self.columns[:64]]

    def model(self, index: int) -> Columns:
        if index < len(self.rows):
            return self.rows[index]
        return self.columns[index][self.columns[index] >= 0]

    @cached_property
    def all_columns(self) -> Columns:
        width = self.schema.width + self.schema.intercept
        return np.arange(self.columns.shape[1] if self.polynomial else width, dtype=np.int32)

    def predictors(self, columns: Columns) -> list[int]:
        """The columns of X that the design columns are made from."""
        used = [column - 1 for column in (columns + (not self.schema.intercept)).tolist() if column]
        return [0] * bool(used) if self.polynomial else used

    def label(self, index: int) -> ModelLabel:
        if self.labels is not None:
            return self.labels[index]
        return label_of(self.schema, self.predictors(self.model(index)))

    def names(self, columns: Columns) -> tuple[str, ...]:
        schema = self.schema
        positions = (columns + (not schema.intercept)).tolist()
        if self.polynomial:
            x = "x" if schema.names is None else schema.name(0)
            return tuple({0: "Intercept", 1: x}.get(k, f"{x}^{k}") for k in positions)
        return tuple(schema.name(k - 1) if k else "Intercept" for k in positions)


def label_of(schema: Schema, predictors: Sequence[int]) -> tuple[Hashable, ...]:
    if schema.formula_terms is None:
        return tuple(map(schema.label, predictors))
    present = set(predictors)
    return tuple(term.label for term in schema.formula_terms if present.intersection(term.columns))


def from_predictors(
    schema: Schema, models: Sequence[Sequence[int]], labels: tuple[ModelLabel, ...] | None = None
) -> Candidates:
    widest = _limits.integer(max(map(len, models)), "the number of columns", 0, _limits.MAX_COLUMNS)
    if not schema.intercept and not all(models):
        raise ValueError("a model needs an intercept or at least one column")
    _limits.check_output(len(models) * widest, "the table of models", "list fewer")
    table = np.full((len(models), widest + schema.intercept), -1, np.int32)
    for row, model in zip(table, models, strict=True):
        columns = [0] * schema.intercept + [column + schema.intercept for column in model]
        row[: len(columns)] = columns
    return Candidates(schema, table, labels=labels)


def column_finder(schema: Schema) -> Callable[[Iterable[Hashable]], tuple[int, ...]]:
    """Takes names of terms or columns, or column numbers, to the columns that they stand for."""
    known: dict[Hashable, tuple[int, ...]] = {column: (column,) for column in range(schema.width)}
    known |= {name: (column,) for column, name in enumerate(schema.names or ())}
    known |= {term.label: term.columns for term in schema.formula_terms or ()}

    def find(names: Iterable[Hashable]) -> tuple[int, ...]:
        columns: list[int] = []
        for name in names:
            if name not in known:
                options = [term.label for term in schema.terms[:30]]
                raise ValueError(f"models names column {name!r}, but X has {options}")
            columns += known[name]
        if len(set(columns)) < len(columns):
            raise ValueError(f"models lists a column twice in {names}")
        return tuple(columns)

    return find


class SearchSpace:
    """The terms of a subset search: those always kept, and the free ones with their parents."""

    def __init__(self, search: Subsets, schema: Schema) -> None:
        find = column_finder(schema)
        find(list(chain.from_iterable(search.groups)))  # refuses groups that overlap
        terms = list(schema.terms)
        for group in map(find, search.groups):
            merged = [term for term in terms if set(term.columns) & set(group)]
            if merged:
                columns = tuple(column for term in merged for column in term.columns)
                terms[terms.index(merged[0])] = Term(merged[0].label, columns)
                terms = [term for term in terms if term not in merged[1:]]
        wanted = set(find(search.keep))
        kept = [term for term in terms if wanted.intersection(term.columns)]
        kept = [t for t in terms if t in kept or any(_needs(other, t) for other in kept)]
        self.schema = schema
        self.kept = [column for term in kept for column in term.columns]
        self.free = [term for term in terms if term not in kept]
        self.parents = [
            frozenset(i for i, other in enumerate(self.free) if _needs(term, other))
            if len(term.factors) > 1
            else frozenset()
            for term in self.free
        ]
        cap = len(terms) if search.max_size is None else search.max_size
        self.most = min(cap - len(kept), len(self.free))
        self.least = int(not (schema.intercept or kept))
        if self.most < self.least:
            raise ValueError(
                f"max_size={cap} leaves no model that holds the {len(kept)} kept terms"
            )

    def predictors(self, chosen: Iterable[int]) -> list[int]:
        return sorted(chain(self.kept, *(self.free[term].columns for term in chosen)))


def _needs(term: Term, other: Term) -> bool:
    return bool(other.factors) and other.factors < term.factors


def _all_subsets(search: Subsets, schema: Schema) -> Candidates:
    space = SearchSpace(search, schema)
    count, sizes = len(space.free), range(space.least, space.most + 1)
    counts = [math.comb(count, size) for size in sizes]
    if sum(counts) > _limits.MAX_MODELS:
        raise ValueError(
            f"all_subsets of {count} terms has over {_limits.MAX_MODELS:,} models, the limit; "
            "set max_size, or use robic.stepwise()"
        )
    widths = sorted((len(term.columns) for term in space.free), reverse=True)
    widest = len(space.kept) + sum(widths[: space.most])
    _limits.integer(widest, "the number of columns", 0, _limits.MAX_COLUMNS)
    _limits.check_output(sum(counts) * widest, "the table of models", "use robic.stepwise()")

    absent = np.iinfo(np.int32).max  # sorts last
    own = np.full((count, max(widths, default=0)), absent, np.int32)
    for row, term in zip(own, space.free, strict=True):
        row[: len(term.columns)] = np.add(term.columns, schema.intercept)
    always = [0] * schema.intercept + [column + schema.intercept for column in space.kept]
    table = np.full((sum(counts), widest + schema.intercept), absent, np.int32)
    table[:, : len(always)] = always
    filled = 0
    for size, models in zip(sizes, counts, strict=True):
        flat = np.fromiter(chain.from_iterable(combinations(range(count), size)), np.int32)
        chosen = flat.reshape(models, size)
        for child, parents in enumerate(space.parents):
            for parent in parents:
                chosen = chosen[(chosen == parent).any(1) | ~(chosen == child).any(1)]
        columns = np.sort(own[chosen].reshape(len(chosen), size * own.shape[1]))
        columns = columns[:, : table.shape[1] - len(always)]
        table[filled : filled + len(chosen), len(always) : len(always) + columns.shape[1]] = columns
        filled += len(chosen)
    table = table[:filled]
    table.sort()
    table[table == absent] = -1
    return Candidates(schema, table)


def _polynomials(degrees: tuple[int, ...], schema: Schema) -> Candidates:
    if schema.width != 1:
        raise ValueError(f"polynomials needs one predictor, but X has {schema.width} columns")
    if min(degrees) == 0 and not schema.intercept:
        raise ValueError("degree 0 needs an intercept")
    widths = np.add(degrees, schema.intercept)
    columns = np.arange(widths.max(), dtype=np.int32)
    return Candidates(schema, np.where(columns < widths[:, None], columns, -1), True, degrees)


@lru_cache(maxsize=16)
def resolve(models: Models | None, schema: Schema) -> Candidates:
    """None stands for the one model with every column."""
    if models is None:
        return from_predictors(schema, [range(schema.width)])
    if isinstance(models, Polynomials):
        return _polynomials(models.degrees, schema)
    if isinstance(models, Listed):
        return from_predictors(schema, list(map(column_finder(schema), models.models)))
    if isinstance(models, Nested):
        ends = [term.columns[-1] + 1 for term in schema.terms if term.columns]
        return from_predictors(schema, [range(end) for end in ends or [0]])
    return _all_subsets(models, schema)
