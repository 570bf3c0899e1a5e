"""What the predictors are called, and how they group into terms."""

from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

# What a term spans. g:h spans the constant, g, h and their interaction: {}, {g}, {h} and {g, h}.
Effects = frozenset[frozenset[str]]


class Term(NamedTuple):
    """Columns that enter or leave a model together."""

    label: Hashable
    columns: tuple[int, ...]  # in the model with every term
    factors: frozenset[str] = frozenset()  # a term needs those whose factors are among its own
    effects: Effects = frozenset()
    # Its columns, for each set of its effects that the terms before it may already span.
    codings: tuple[tuple[Effects, tuple[int, ...]], ...] = ()


def by_degree(terms: Iterable[Term]) -> list[Term]:
    """In the order that a formula gives them: main effects, then pairs, and so on."""
    return sorted(terms, key=lambda term: len(term.factors))


def with_overlaps(terms: Iterable[Term], intercept: bool) -> Iterator[tuple[Term, Effects]]:
    """Each term of a model, with those of its effects that are spanned before it enters."""
    spanned: set[frozenset[str]] = {frozenset()} if intercept else set()
    for term in terms:
        yield term, term.effects.intersection(spanned)
        spanned |= term.effects


class Schema(NamedTuple):
    """Hashable, so that resolved candidate models can be cached."""

    width: int
    intercept: bool
    names: tuple[Hashable, ...] | None = None
    formula_terms: tuple[Term, ...] | None = None

    def label(self, column: int) -> Hashable:
        return column if self.names is None else self.names[column]

    def name(self, column: int) -> str:
        return f"x{column}" if self.names is None else str(self.names[column])

    @property
    def terms(self) -> tuple[Term, ...]:
        if self.formula_terms is not None:
            return self.formula_terms
        return tuple(Term(self.label(column), (column,)) for column in range(self.width))

    @property
    def recodes(self) -> bool:
        """Whether some term's columns differ from one candidate to another."""
        return any(len(term.codings) > 1 for term in self.formula_terms or ())

    def columns_of(self, terms: Iterable[Term]) -> tuple[int, ...]:
        """The columns that a formula of just these terms has."""
        return tuple(
            column
            for term, overlap in with_overlaps(terms, self.intercept)
            for column in dict(term.codings).get(overlap, term.columns)
        )


plain_schema = lru_cache(maxsize=64)(Schema)
