"""What a search over subsets chooses among. It is held in arrays, since X may be very wide."""

from collections.abc import Callable, Hashable, Iterable
from itertools import chain

import numpy as np

from robic._typing import Indices
from robic.data.column_sets import Subsets
from robic.data.schema import Schema

SHOWN_TERMS = 30  # in an error


def column_finder(schema: Schema) -> Callable[[Iterable[Hashable]], tuple[int, ...]]:
    """Takes names of terms or columns, or column numbers, to the columns that they stand for."""
    terms = {term.label: term.columns for term in schema.formula_terms or ()}
    named = dict(zip(schema.names or (), range(schema.width), strict=False))

    def columns_of(name: Hashable) -> tuple[int, ...]:
        if name in terms:
            return terms[name]
        if name in named:
            return (named[name],)
        if isinstance(name, int) and 0 <= name < schema.width:
            return (name,)
        options = [term.label for term in schema.terms[:SHOWN_TERMS]]
        raise ValueError(f"models names column {name!r}, but X has {options}")

    def find(names: Iterable[Hashable]) -> tuple[int, ...]:
        columns = tuple(chain.from_iterable(map(columns_of, names)))
        if len(set(columns)) < len(columns):
            raise ValueError(f"models lists a column twice in {names}")
        return columns

    return find


def _term_of_each_column(schema: Schema) -> Indices:
    """-1 for a column that only some other coding of a term has."""
    if schema.formula_terms is None:
        return np.arange(schema.width)
    owner = np.full(schema.width, -1)
    for number, term in enumerate(schema.formula_terms):
        owner[list(term.columns)] = number
    return owner


def _parent_units(schema: Schema, unit_of: Indices) -> dict[int, set[int]]:
    """Of the units that hold an interaction: those that hold a part of it."""
    terms, units = schema.formula_terms or (), unit_of.tolist()
    # A part is filed under just one of its factors, which the whole interaction also has.
    filed: dict[str, list[int]] = {}
    for number, term in enumerate(terms):
        if term.factors:
            filed.setdefault(min(term.factors), []).append(number)
    parents: dict[int, set[int]] = {}
    for term, unit in zip(terms, units, strict=False):
        for other in chain.from_iterable(filed.get(factor, ()) for factor in term.factors):
            if terms[other].factors < term.factors and units[other] != unit:
                parents.setdefault(unit, set()).add(units[other])
    return parents


def _by_unit(unit_of: Indices, count: int) -> tuple[Indices, Indices]:
    """Positions in order of their unit, from -1 up, and where each free unit starts."""
    return np.argsort(unit_of, kind="stable"), np.bincount(unit_of + 1, None, count + 1).cumsum()


class SearchSpace:
    """The units of a search: those always kept, and the free ones, numbered from 0.

    A unit is a term or a group of terms. Free unit u has `columns[starts[u] : starts[u + 1]]`, as
    they are in the model with every term, and the kept columns come before `starts[0]`.
    """

    def __init__(self, search: Subsets, schema: Schema) -> None:
        owner = _term_of_each_column(schema)
        # Until the free units are numbered, each goes by its first term.
        unit_of = np.arange(owner.max(initial=-1) + 1)
        kept: set[int] = set()
        if search.keep or search.groups:
            find = column_finder(schema)
            find(list(chain.from_iterable(search.groups)))  # refuses groups that overlap

            def terms_named(names: Iterable[Hashable]) -> Indices:
                terms = owner[list(find(names))]
                return terms[terms >= 0]

            for terms in map(terms_named, search.groups):
                if schema.formula_terms is not None:  # two groups may share a term's columns
                    terms = np.flatnonzero(np.isin(unit_of, unit_of[terms]))
                unit_of[terms] = terms.min(initial=len(unit_of))
            kept = set(unit_of[terms_named(search.keep)].tolist())
        parents = _parent_units(schema, unit_of)
        while missing := set().union(*(parents.get(unit, ()) for unit in kept)) - kept:
            kept |= missing

        is_free = unit_of == np.arange(len(unit_of))
        is_free[list(kept)] = False
        number = np.where(is_free, is_free.cumsum() - 1, -1)
        self.schema, self.breadth, self.kept = schema, int(is_free.sum()), len(kept)
        self.parents = {
            number.item(unit): frozenset(number[list(others - kept)].tolist())
            for unit, others in parents.items()
            if unit not in kept
        }
        self._terms, self._term_starts = _by_unit(number[unit_of], self.breadth)
        (owned,) = np.nonzero(owner >= 0)
        order, self.starts = _by_unit(number[unit_of[owner[owned]]], self.breadth)
        self.columns = owned[order]

        cap = self.kept + self.breadth if search.max_size is None else search.max_size
        self.most = min(cap - self.kept, self.breadth)  # these two count free units
        self.least = int(not (schema.intercept or kept))
        if self.most < self.least:
            raise ValueError(
                f"max_size={cap} leaves no model that holds the {self.kept} kept terms"
            )

    def parents_of(self, units: Iterable[int]) -> frozenset[int]:
        return frozenset().union(*(self.parents.get(unit, ()) for unit in units))

    def terms_of(self, units: Iterable[int]) -> list[int]:
        """Of the model with these free units: their positions in the schema, with the kept ones."""
        terms, starts = self._terms, self._term_starts
        own = (terms[starts[unit] : starts[unit + 1]].tolist() for unit in units)
        return sorted(chain(terms[: starts[0]].tolist(), *own))
