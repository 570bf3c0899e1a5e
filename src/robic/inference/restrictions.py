"""The hypothesis of a Wald test, as users state it, becomes a matrix and a vector."""

import ast
import re
from typing import Any

import numpy as np

from robic._typing import Floats
from robic.data.arrays import to_floats
from robic.data.schema import Schema
from robic.inference.equations import read_equations, unknown_name

MAX_CHARACTERS = 100_000  # in one restriction: a hundred for each of the most coefficients
FACTOR_SEPARATOR = re.compile(r":(?![^\[(]*[\])])")  # a colon outside brackets
CROSSING = re.compile(r"\*(?![^\[(]*[\])])")  # a star, likewise


def _spelling(factor: str) -> str:
    """The same for all the ways to type one factor, which formulas respell as Python would."""
    factor = factor.replace("`", "").strip()
    if factor.startswith("{") and factor.endswith("}"):
        factor = factor[1:-1].strip()
    try:
        return ast.unparse(ast.parse(factor, mode="eval"))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return "".join(factor.split())


def _factors(name: str) -> frozenset[str]:
    return frozenset(map(_spelling, FACTOR_SEPARATOR.split(name)))


def _named(schema: Schema, names: list[str]) -> dict[str, list[str]]:
    """The coefficients that each name of a coefficient or of a term stands for."""
    named = {name: [name] for name in names}
    for term in schema.formula_terms or ():
        codings = [list(map(schema.name, columns)) for _, columns in term.codings]
        held = [coding for coding in codings if set(coding) <= set(names)]
        named[str(term.label)] = max(held, key=len, default=codings[0])
    return named


def _crossed(item: str, terms: dict[frozenset[str], list[str]]) -> list[str]:
    """The coefficients of "a*b", which a formula reads as a + b + a:b. Any other item has none."""
    parts = frozenset(map(_spelling, CROSSING.split(item)))
    if parts not in terms:
        return []
    held = (name for factors, names in terms.items() if factors <= parts for name in names)
    return list(dict.fromkeys(held))


def _from_text(items: list[str], schema: Schema, names: list[str]) -> tuple[Floats, Floats | None]:
    """The right-hand sides are None if no item is an equation."""
    named, identity = _named(schema, names), np.eye(len(names))
    respelled = {} if set(items) <= set(named) else {_factors(k): v for k, v in named.items()}
    rows, sides, has_equation = [identity[:0]], [], False
    for item in items:
        if len(item) > MAX_CHARACTERS:
            raise ValueError(f"a restriction may have {MAX_CHARACTERS:,} characters, the limit")
        if wanted := named.get(item) or respelled.get(_factors(item)) or _crossed(item, respelled):
            for name in set(wanted) - set(names):
                raise unknown_name(name, names)
            matrix, side = identity[list(map(names.index, wanted))], np.zeros(len(wanted))
        elif "=" in item:
            (matrix, side), has_equation = read_equations(item, names), True
        else:
            raise unknown_name(item, names)
        rows.append(matrix)
        sides.append(side)
    return np.vstack(rows), np.concatenate(sides) if has_equation else None


def read_restrictions(
    restrictions: Any, value: Any, schema: Schema, names: list[str], coef: Floats
) -> tuple[Floats, Floats]:
    target, sides = to_floats(value, "value"), None
    if np.asarray(restrictions).dtype.kind == "U":
        matrix, sides = _from_text(np.ravel(restrictions).tolist(), schema, names)
    else:
        matrix = np.atleast_2d(to_floats(restrictions, "restrictions"))
    if sides is not None:
        if target.any():
            raise ValueError("value does not apply to an equation, which holds its own")
        target = sides
    if matrix.shape[1:] != coef.shape or not (matrix.size and np.isfinite(matrix).all()):
        raise ValueError(f"restrictions must be names, or a finite matrix with {len(coef)} columns")
    if matrix[:, np.isnan(coef)].any():
        raise ValueError("restrictions involve an aliased column, which has no estimate")
    if matrix[:, np.isinf(coef)].any():
        raise ValueError("restrictions involve an infinite coefficient, which has no Wald test")
    if target.shape not in ((), (len(matrix),)) or not np.isfinite(target).all():
        raise ValueError(f"value must be one finite number, or {len(matrix)}")
    return matrix, target
