"""The text of a formula becomes lists of terms. No data is read here.

The grammar is formulaic's, with four changes: products stop at a limit instead of growing without
bound, `x**2` is the square of x, `x %in% g` is x:g as in R, and `offset(...)` is set apart.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import chain, product
from typing import Any, NamedTuple

from formulaic import Formula
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver
from formulaic.parser.types import Factor, Operator, OrderedSet, Term

from robic import _limits

DOT = "."


class Parsed(NamedTuple):
    response: tuple[Factor, ...]  # empty for a one-sided formula
    terms: tuple[Term, ...]  # by degree, without the intercept
    offsets: tuple[Factor, ...]
    intercept: bool

    @property
    def predictors(self) -> list[Factor]:
        return [*(factor for term in self.terms for factor in variables_of(term)), *self.offsets]


def variables_of(term: Term) -> list[Factor]:
    """Its factors, less any number that scales it."""
    return [f for f in term.factors if f.eval_method is not Factor.EvalMethod.LITERAL]


def _interactions(left: Iterable[Term], right: Iterable[Term]) -> OrderedSet:
    terms: dict[Term, None] = {}
    for first, second in product(left, right):
        terms[first * second] = None
        if len(terms) > _limits.MAX_TERMS:
            raise ValueError(
                f"the formula expands to over {_limits.MAX_TERMS:,} terms, the limit, at "
                f"{str(first * second)!r}; keep to low-order interactions, as in (a + b + c)**2"
            )
    return OrderedSet(terms)


def _crossed(left: OrderedSet, right: OrderedSet) -> OrderedSet:
    return OrderedSet(chain(left, right, _interactions(left, right)))


def _is_bare(factor: Factor) -> bool:
    """Whether it was written out with no closing bracket between it and the power."""
    token = factor.token
    if token is None or token.source is None or token.source_end is None:
        return False
    return not token.source[token.source_end + 1 :].lstrip("`} ").startswith(")")


def _power(base: OrderedSet, exponent: OrderedSet) -> OrderedSet:
    text = " + ".join(map(str, exponent))
    if not text.isdecimal():
        raise ValueError(f"a power in a formula must be a whole number; write I(x**{text})")
    factor, *others = [factor for term in base for factor in term.factors] or [Factor(DOT)]
    if not others and int(text) > 1 and _is_bare(factor):
        # In the usual grammar x**2 is x:x, which is x. Nobody writes it to mean that.
        is_code = factor.eval_method is Factor.EvalMethod.PYTHON
        plain = factor.expr if is_code or factor.expr.isidentifier() else f"`{factor.expr}`"
        operand = f"({plain})" if is_code else plain
        return OrderedSet([Term([Factor(f"I({operand} ** {text})", eval_method="python")])])
    terms = base
    for _ in range(min(int(text), len(base)) - 1):
        terms = _interactions(terms, base)
    return terms


def _other_columns(context: Mapping[str, Any]) -> OrderedSet:
    return OrderedSet(Term([Factor(name, eval_method="lookup")]) for name in context["dot"])


class _Operators(DefaultOperatorResolver):
    @property
    def operators(self) -> list[Operator]:
        own: dict[str, Any] = {
            ":": _interactions, "in": _interactions, "*": _crossed, "**": _power, "^": _power,
            DOT: _other_columns,
        }  # fmt: skip
        return [
            Operator(
                usual.symbol,
                arity=usual.arity,
                precedence=usual.precedence,
                associativity=usual.associativity,
                fixity=usual.fixity,
                to_terms=own[usual.symbol],
            )
            if usual.symbol in own
            else usual
            for usual in super().operators
        ]


_PARSER = DefaultFormulaParser(operator_resolver=_Operators())


def _is_offset(factor: Factor) -> bool:
    return factor.eval_method is Factor.EvalMethod.PYTHON and factor.expr.startswith("offset(")


@lru_cache(maxsize=64)
def parse(text: str, dot: tuple[str, ...] = (DOT,)) -> Parsed:
    """`dot` lists the columns that "." stands for. By default it stays, as a factor."""
    try:
        formula: Any = Formula(text, _parser=_PARSER, _context={"dot": dot})
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(f"formula {text!r} cannot be parsed: {error}") from None
    left, right = (formula.lhs, formula.rhs) if hasattr(formula, "lhs") else ([], formula)
    if not all(isinstance(term, Term) for term in chain(left, right)):
        raise ValueError(f"formula {text!r} must have the form 'response ~ terms', with no '|'")
    if any(len(term.factors) > 1 for term in left):
        raise ValueError(f"the response of {text!r} must be one column; put arithmetic in I(...)")
    offsets = [term for term in right if any(map(_is_offset, term.factors))]
    if any(len(term.factors) > 1 for term in offsets):
        raise ValueError(f"offset(...) cannot be part of an interaction, as it is in {text!r}")
    return Parsed(
        tuple(factor for term in left for factor in variables_of(term)),
        tuple(term for term in right if term.degree and term not in offsets),
        tuple(term.factors[0] for term in offsets),
        any(not term.degree for term in right),
    )
