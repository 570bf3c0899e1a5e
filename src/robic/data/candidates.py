"""Candidate models, resolved against the data's columns into a table for the kernels."""

import math
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import chain, combinations
from typing import NamedTuple

import numpy as np

from robic import _limits
from robic._typing import Columns, Indices, Mask, ModelLabel
from robic.data.column_sets import ColumnSets, Listed, Nested, Polynomials, Subsets
from robic.data.schema import Schema, Term, by_degree
from robic.data.search_space import SearchSpace, column_finder

CACHED_MODELS = 64  # whose columns stay unpadded: all those of a small call, where the time shows


class Extent(NamedTuple):
    """Of the search that some candidates came from. It counts a group of terms as one."""

    sizes: Indices  # of each candidate, in free terms
    breadth: int  # the number of free terms
    most: int  # of them in one model
    kept: int  # terms
    is_wide: bool = False  # sparse, or stepwise among many terms: reaching `most` then warns

    @property
    def is_capped(self) -> bool:
        return self.most < self.breadth


@dataclass(frozen=True, eq=False)
class Candidates:
    """Models as lists of design columns: the intercept, and then those of X or its powers."""

    schema: Schema
    columns: Columns  # (models, widest), padded with -1; 0 is the intercept if there is one
    polynomial: bool = False
    labels: tuple[ModelLabel, ...] | None = None  # by default, derived from the columns
    extent: Extent | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.columns)

    @cached_property
    def _first_models(self) -> list[Columns]:
        return [row[row >= 0] for row in self.columns[:CACHED_MODELS]]

    def model(self, index: int) -> Columns:
        """Its design columns, without the padding."""
        if index < CACHED_MODELS:
            return self._first_models[index]
        return self.columns[index][self.columns[index] >= 0]

    def only(self, index: int) -> "Candidates":
        """The table with just this model."""
        if len(self) == 1:
            return self
        labels = None if self.labels is None else self.labels[index : index + 1]
        extent = self.extent and self.extent._replace(sizes=self.extent.sizes[index : index + 1])
        columns = self.columns[index : index + 1]
        return Candidates(self.schema, columns, self.polynomial, labels, extent=extent)

    @cached_property
    def all_columns(self) -> Columns:
        width = self.schema.width + self.schema.intercept
        return np.arange(self.columns.shape[1] if self.polynomial else width, dtype=np.int32)

    def held(self, models: Indices) -> Mask:
        """(len(models), all the columns): those that each of these models has."""
        held = np.zeros(
            (len(models), len(self.all_columns) + 1), bool
        )  # the last takes the padding
        np.put_along_axis(held, self.columns[models], True, 1)
        return held[:, :-1]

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


def merged(tables: Sequence[Candidates], schema: Schema) -> tuple[Candidates, list[Indices]]:
    """The models of some searches in one table, and where each search's are in it."""
    if not tables:
        return from_predictors(schema, [range(min(schema.width, 1))]), []
    keys = [
        [(tuple(table.predictors(table.model(i))), table.label(i)) for i in range(len(table))]
        for table in tables
    ]
    models = keys[0]
    if any(own != models for own in keys):
        models = sorted(set(chain(*keys)), key=lambda key: (len(key[0]), key[0], str(key[1])))
    position = {key: index for index, key in enumerate(models)}
    places = [np.array([position[key] for key in own], np.intp) for own in keys]
    predictors, labels = zip(*models, strict=True)
    return from_predictors(schema, predictors, labels), places


def _from_terms(schema: Schema, models: Sequence[Sequence[Term]]) -> Candidates:
    """Where terms are recoded they may share columns, which then do not tell the labels."""
    labels = tuple(tuple(term.label for term in model) for model in models)
    return from_predictors(schema, list(map(schema.columns_of, models)), labels)


def _extent(space: SearchSpace, sizes: Indices) -> Extent:
    return Extent(sizes, space.breadth, space.most, space.kept)


def from_search(space: SearchSpace, models: Iterable[Collection[int]]) -> Candidates:
    """Each model lists the free units that it holds."""
    models, schema = list(models), space.schema
    held, terms = list(map(space.terms_of, models)), schema.formula_terms
    if terms is None:
        table = from_predictors(schema, held)
    elif schema.recodes:
        table = _from_terms(schema, [[terms[term] for term in model] for model in held])
    else:
        columns = [[column for term in model for column in terms[term].columns] for model in held]
        table = from_predictors(schema, columns)
    return replace(table, extent=_extent(space, np.fromiter(map(len, models), np.intp)))


def _subsets(space: SearchSpace, size: int) -> Columns:
    """(models, size): the sets of free units that hold the parents of each of their own."""
    flat = np.fromiter(chain.from_iterable(combinations(range(space.breadth), size)), np.int32)
    chosen = flat.reshape(math.comb(space.breadth, size), size)
    for child, parents in space.parents.items():
        for parent in parents:
            chosen = chosen[(chosen == parent).any(1) | ~(chosen == child).any(1)]
    return chosen


def _all_subsets(search: Subsets, schema: Schema) -> Candidates:
    space = SearchSpace(search, schema)
    count, sizes = space.breadth, range(space.least, space.most + 1)
    total = 0
    for size in sizes:
        if (total := total + math.comb(count, size)) > _limits.MAX_MODELS:
            raise ValueError(
                f"all_subsets of {count} terms has over {_limits.MAX_MODELS:,} models, the limit; "
                "set max_size, or use robic.stepwise() or robic.sparse()"
            )
    kept, *free = (part.tolist() for part in np.split(space.columns, space.starts[:-1]))
    widths = sorted(map(len, free), reverse=True)
    widest = len(kept) + sum(widths[: space.most])
    _limits.integer(widest, "the number of columns", 0, _limits.MAX_COLUMNS)
    _limits.check_output(total * widest, "the table of models", "use robic.stepwise()")
    if schema.recodes:
        return from_search(space, chain(*(_subsets(space, size).tolist() for size in sizes)))

    absent = np.iinfo(np.int32).max  # sorts last
    own = np.full((count, max(widths, default=0)), absent, np.int32)
    for row, unit in zip(own, free, strict=True):
        row[: len(unit)] = np.add(unit, schema.intercept)
    always = [0] * schema.intercept + [column + schema.intercept for column in kept]
    table = np.full((total, widest + schema.intercept), absent, np.int32)
    table[:, : len(always)] = always
    filled, held = 0, np.empty(total, np.intp)
    for size in sizes:
        chosen = _subsets(space, size)
        held[filled : filled + len(chosen)] = size
        columns = np.sort(own[chosen].reshape(len(chosen), chosen.shape[1] * own.shape[1]))
        columns = columns[:, : table.shape[1] - len(always)]
        table[filled : filled + len(chosen), len(always) : len(always) + columns.shape[1]] = columns
        filled += len(chosen)
    table = table[:filled]
    table.sort()
    table[table == absent] = -1
    return Candidates(schema, table, extent=_extent(space, held[:filled]))


def _polynomials(degrees: tuple[int, ...], schema: Schema) -> Candidates:
    if schema.width != 1:
        raise ValueError(f"polynomials needs one predictor, but X has {schema.width} columns")
    if min(degrees) == 0 and not schema.intercept:
        raise ValueError("degree 0 needs an intercept")
    widths = np.add(degrees, schema.intercept)
    columns = np.arange(widths.max(), dtype=np.int32)
    return Candidates(schema, np.where(columns < widths[:, None], columns, -1), True, degrees)


def _listed(listed: Listed, schema: Schema) -> Candidates:
    """A list of terms is coded as its own formula, and any other list is taken column by column."""
    models = list(map(column_finder(schema), listed.models))
    if not schema.recodes:
        return from_predictors(schema, models)
    terms, labels = {term.label: term for term in schema.terms}, []
    for index, names in enumerate(listed.models):
        if all(name in terms for name in names):
            models[index] = schema.columns_of(by_degree(terms[name] for name in names))
            labels.append(tuple(label for label in terms if label in names))
        else:
            labels.append(label_of(schema, models[index]))
    return from_predictors(schema, models, tuple(labels))


def _listed_extent(listed: Listed) -> Extent:
    """A list is as broad as its choice among models of one size, so a nested one is narrow."""
    sizes = np.fromiter(map(len, listed.models), np.intp)
    breadth = min(len(set(chain(*listed.models))), int(np.bincount(sizes).max()))
    return Extent(sizes, breadth, most=breadth, kept=0)


@lru_cache(maxsize=16)
def resolve(models: ColumnSets | None, schema: Schema) -> Candidates:
    """None stands for the one model with every column."""
    if models is None:
        return from_predictors(schema, [range(schema.width)])
    if isinstance(models, Polynomials):
        return _polynomials(models.degrees, schema)
    if isinstance(models, Listed):
        return replace(_listed(models, schema), extent=_listed_extent(models))
    if isinstance(models, Nested) and schema.formula_terms:
        terms = schema.formula_terms
        return _from_terms(schema, [terms[: end + 1] for end in range(len(terms))])
    if isinstance(models, Nested):
        return from_predictors(schema, [range(end) for end in range(1, schema.width + 1) or [0]])
    return _all_subsets(models, schema)


@lru_cache(maxsize=64)
def by_parameters(labels: tuple[str, ...], names: tuple[tuple[str, ...], ...]) -> Candidates:
    """Of models that share nothing: each parameter of each is a column. `names` is by model."""
    sizes = np.fromiter(map(len, names), np.int32)
    steps = np.arange(sizes.max(), dtype=np.int32)
    table = np.where(steps < sizes[:, None], (sizes.cumsum() - sizes)[:, None] + steps, -1)
    qualified = tuple(
        name if len(labels) == 1 else f"{label}.{name}"
        for label, own in zip(labels, names, strict=True)
        for name in own
    )
    return Candidates(
        Schema(len(qualified), False, qualified), table.astype(np.int32), False, labels
    )
