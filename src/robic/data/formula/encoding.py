"""Terms become columns, through formulaic, and new rows get the same columns.

Several right-hand sides share one matrix, which holds each distinct column once.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import ModelSpec, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor
from formulaic.parser.types import Term as FormulaTerm

from robic import _limits
from robic._typing import Floats, Indices, Mask
from robic.data.column_sets import ColumnSets, Listed, Nested, Subsets
from robic.data.formula.columns import Columns
from robic.data.formula.syntax import variables_of
from robic.data.formula.variables import ModelFrame, Variable, new_frame
from robic.data.schema import Effects, Schema, Term, by_degree, with_overlaps
from robic.errors import warn

_INTERCEPT = FormulaTerm([Factor("1", eval_method="literal")])


class Block(NamedTuple):
    """One term, as it is coded in one right-hand side."""

    spec: int
    term: FormulaTerm
    columns: tuple[int, ...]


class Encoding(NamedTuple):
    """Repeats the training encoding on new rows. It holds none of the training rows."""

    variables: dict[str, Variable]
    specs: tuple[ModelSpec, ...]
    blocks: tuple[Block, ...]  # by degree
    names: tuple[str, ...]
    offsets: tuple[str, ...]  # the variables that are added to the linear predictor
    # For one group of a table: which levels of each categorical variable its rows have.
    present_levels: dict[str, Mask] | None = None

    def _needs(self, needed: Sequence[int]) -> tuple[list[Block], list[Variable]]:
        """The terms that make the `needed` columns, and their variables with the offsets."""
        wanted, blocks = set(needed), []
        for block in self.blocks:
            if wanted.intersection(block.columns):
                wanted.difference_update(block.columns)
                blocks.append(block)
        names = [factor.expr for block in blocks for factor in variables_of(block.term)]
        return blocks, [self.variables[name] for name in dict.fromkeys([*names, *self.offsets])]

    def sources(self, needed: Sequence[int]) -> list[str]:
        """The columns of the data that the `needed` columns are made from."""
        return list(dict.fromkeys(name for each in self._needs(needed)[1] for name in each.columns))

    def columns_with(self, variable: str) -> list[int]:
        """Those of every term that holds it."""
        holding = (b for b in self.blocks if any(f.expr == variable for f in variables_of(b.term)))
        return [column for block in holding for column in block.columns]

    def levels_at(self, table: Any, variable: str) -> Indices:
        """A categorical variable's codes at new rows; 0 in a gap."""
        data = Columns(table, {})
        frame, codes = new_frame([self.variables[variable]], data), np.zeros(len(data), np.intp)
        if len(frame.rows):
            codes[frame.rows] = frame.values[variable].data.codes
        return codes

    def transformed(self, table: Any, variable: str) -> Floats:
        """A numeric variable at new rows; NaN in a gap."""
        data = Columns(table, {})
        frame, values = new_frame([self.variables[variable]], data), np.full(len(data), np.nan)
        if len(frame.rows):
            values[frame.rows] = numbers(frame, variable)
        return values

    def read(self, table: Any, needed: Sequence[int]) -> tuple[Floats, Floats]:
        """The predictors and the offset, which is NaN in a row with a gap or an absent level."""
        data, (blocks, variables) = Columns(table, {}), self._needs(needed)
        for variable in variables:
            if variable.uses_other_rows:
                warn(
                    f"{variable.name!r} depends on the other rows, and is computed from the new "
                    "rows alone; to predict as in the fit, make it a column of the data"
                )
        frame = new_frame(variables, data)
        x, offset = np.zeros((len(data), len(self.names))), np.full(len(data), np.nan)
        if len(frame.rows):
            offset[frame.rows] = total(frame, self.offsets)
            for name, present in (self.present_levels or {}).items():
                if name in frame.values:
                    offset[frame.rows[~present[frame.values[name].data.codes]]] = np.nan
            position = {name: column for column, name in enumerate(self.names)}
            for number in {block.spec for block in blocks}:
                spec = self.specs[number].subset([b.term for b in blocks if b.spec == number])
                columns = [position[name] for name in spec.column_names]
                x[frame.rows[:, None], columns] = _model_matrix(spec, frame)
        return x, offset


class Encoded(NamedTuple):
    """The training rows, encoded."""

    x: Floats
    schema: Schema
    encoding: Encoding
    models: list[tuple[int, ...]]  # the columns of each right-hand side


def numbers(frame: ModelFrame, name: str) -> Floats:
    values = frame.values[name]
    if values.is_categorical or values.width != 1:
        raise ValueError(f"{name!r} must be one column of numbers")
    return values.matrix[:, 0]


def total(frame: ModelFrame, names: Sequence[str]) -> Floats:
    return sum((numbers(frame, name) for name in names), np.zeros(len(frame.rows)))


def _model_matrix(spec: ModelSpec, frame: ModelFrame) -> Any:
    names = {factor.expr for term in spec.formula for factor in variables_of(term)}
    values = {name: frame.values[name].for_formulaic() for name in names}
    try:
        with np.errstate(over="ignore", invalid="ignore"):  # reported later, with the row
            return spec.get_model_matrix(pd.DataFrame(index=range(len(frame.rows))), context=values)
    except (FormulaicError, ValueError) as error:
        raise ValueError(f"the terms {spec.formula} cannot be encoded: {error}") from None


def _evaluated(term: FormulaTerm) -> FormulaTerm:
    """The term with its variables to be looked up, since their values are known by now."""
    variables = variables_of(term)
    return FormulaTerm(
        Factor(f.expr, eval_method="lookup") if f in variables else f for f in term.factors
    )


def _too_wide(what: str, width: int, names: Sequence[str], frame: ModelFrame) -> ValueError:
    widest = max(names, key=lambda name: frame.values[name].width)
    values = frame.values[widest]
    cause = f"; {widest!r} has {values.width:,} levels" if values.is_categorical else ""
    return ValueError(
        f"{what} needs {width:,} columns, but the number of columns must be at most "
        f"{_limits.MAX_COLUMNS:,} (the limit){cause}"
    )


def _effects(term: FormulaTerm, frame: ModelFrame) -> Effects:
    names = [factor.expr for factor in variables_of(term)]
    optional = [name for name in names if frame.values[name].spans_intercept]
    # Checked first, because there are 2 ** len(optional) effects.
    width = max(math.prod(frame.values[name].width for name in names), 2 ** len(optional))
    if width > _limits.MAX_COLUMNS + 1:
        raise _too_wide(f"the term {str(term)!r}", width, names, frame)
    return frozenset(
        frozenset(names).difference(left_out)
        for size in range(len(optional) + 1)
        for left_out in combinations(optional, size)
    )


def _width(terms: Sequence[Term], frame: ModelFrame) -> int:
    """The columns that the terms will take, besides the constant."""
    effects = {effect for term in terms for effect in term.effects if effect}
    return sum(
        math.prod(frame.values[name].width - frame.values[name].spans_intercept for name in effect)
        for effect in effects
    )


def _other_codings(terms: Sequence[Term], intercept: bool) -> Iterator[list[Term]]:
    """A short model for each further way in which a subset search may have to code a term.

    In `0 + g + h`, h has one column more when g is absent, and so has x:h in `x:g + x:h`.
    """
    for position, (term, usual) in enumerate(with_overlaps(terms, intercept)):
        earlier = terms[:position] if len(term.effects) > 1 else []
        related = [other for other in earlier if other.effects & term.effects]

        def overlap(model: list[Term], term: Term = term) -> Effects:
            return list(with_overlaps([*model, term], intercept))[-1][1]

        parents = [other for other in related if other.factors < term.factors]
        models = {overlap(parents): parents}
        for other in related:
            for model in list(models.values()):
                models.setdefault(overlap([*model, other]), [*model, other])
            _limits.integer(len(models), f"the codings of {term.label!r}", 1, _limits.MAX_COLUMNS)
        for found, model in models.items():
            if found != usual:
                yield [*sorted(model, key=terms.index), term]


def _smaller_models(
    terms: list[Term], intercept: bool, candidates: ColumnSets | None
) -> list[list[Term]]:
    """Models that between them code each term in every way that the candidates do."""
    if isinstance(candidates, Subsets):
        return [terms, *_other_codings(terms, intercept)]
    if isinstance(candidates, Listed):
        known = {term.label: term for term in terms}
        listed = ([known[name] for name in names if name in known] for names in candidates.models)
        return list(map(by_degree, listed))
    return [terms] if isinstance(candidates, Nested) else []


def _materialise(
    models: Sequence[Sequence[Term]],
    sources: Mapping[Hashable, FormulaTerm],
    frame: ModelFrame,
    intercept: bool,
) -> tuple[dict[str, Floats], list[ModelSpec], dict[tuple[Hashable, Effects], Block]]:
    """The distinct columns in order of appearance, their specs, and each coding of each term."""
    columns: dict[str, Floats] = {}
    position: dict[str, int] = {}
    specs: list[ModelSpec] = []
    blocks: dict[tuple[Hashable, Effects], Block] = {}
    for model in models:
        codings = [(term.label, overlap) for term, overlap in with_overlaps(model, intercept)]
        if all(coding in blocks for coding in codings):
            continue
        formula = SimpleFormula([_INTERCEPT] * intercept + [sources[t.label] for t in model])
        matrix = _model_matrix(ModelSpec(formula, output="numpy", na_action="ignore"), frame)
        spec, values = matrix.model_spec, iter(np.asarray(matrix, float).T[intercept:])
        for coding, (term, _, names) in zip(codings, spec.structure[intercept:], strict=True):
            for name in names:
                columns.setdefault(name, next(values))
            own = tuple(position.setdefault(name, len(position)) for name in names)
            blocks.setdefault(coding, Block(len(specs), term, own))
        specs.append(spec)
    return columns, specs, blocks


def encode(
    sides: Sequence[Sequence[FormulaTerm]],
    frame: ModelFrame,
    intercept: bool,
    offsets: tuple[str, ...] = (),
    candidates: ColumnSets | None = None,
) -> Encoded:
    """The columns of each right-hand side, and after them any others that `candidates` need."""
    described = {
        term: Term(
            str(term), (), frozenset(f.expr for f in variables_of(term)), _effects(term, frame)
        )
        for side in sides
        for term in side
    }
    terms, models = by_degree(described.values()), [[described[t] for t in side] for side in sides]
    # A search may choose among more columns than one model can hold.
    if not isinstance(candidates, Listed | Subsets):
        for model in models:
            if (width := _width(model, frame)) > _limits.MAX_COLUMNS:
                raise _too_wide("the formula", width, [n for t in model for n in t.factors], frame)
    size = _width(terms, frame) * len(frame.rows)
    _limits.check_output(size, "the formula's matrix", "use fewer terms")

    sources = {term.label: _evaluated(source) for source, term in described.items()}
    columns, specs, blocks = _materialise(
        models + _smaller_models(terms, intercept, candidates), sources, frame, intercept
    )
    codings = defaultdict(list)
    for (label, overlap), block in blocks.items():
        codings[label].append((overlap, block.columns))
    coded = {
        term: term._replace(columns=codings[term.label][0][1], codings=tuple(codings[term.label]))
        for term in terms
    }
    names = tuple(columns)
    schema = Schema(len(names), intercept, names, tuple(coded.values()))
    simplest_first = tuple(sorted(blocks.values(), key=lambda block: block.term.degree))
    return Encoded(
        np.array(list(columns.values())).reshape(len(names), len(frame.rows)).T,
        schema,
        Encoding(frame.variables, tuple(specs), simplest_first, names, offsets),
        [schema.columns_of(coded[term] for term in model) for model in models],
    )
