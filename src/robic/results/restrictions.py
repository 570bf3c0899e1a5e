"""The hypothesis of a Wald test, as users state it, becomes a matrix and a vector."""

from typing import Any

import numpy as np

from robic._input.arrays import to_floats
from robic._input.schema import Schema
from robic._typing import Floats


def _positions(wanted: list[str], schema: Schema, names: list[str]) -> list[int]:
    """Of the coefficients that some names of coefficients or of terms stand for."""
    terms = {}
    for term in schema.formula_terms or ():
        codings = [list(map(schema.name, columns)) for _, columns in term.codings]
        held = [coding for coding in codings if set(coding) <= set(names)]
        terms[term.label] = max(held, key=len, default=codings[0])
    expanded = [name for item in wanted for name in terms.get(item, [item])]
    for name in expanded:
        if name not in names:
            raise ValueError(f"the fit has no coefficient {name!r}; it has {names}")
    return [names.index(name) for name in expanded]


def read_restrictions(
    restrictions: Any, value: Any, schema: Schema, names: list[str], coef: Floats
) -> tuple[Floats, Floats]:
    if np.asarray(restrictions).dtype.kind == "U":
        matrix = np.eye(len(coef))[_positions(np.atleast_1d(restrictions).tolist(), schema, names)]
    else:
        matrix = np.atleast_2d(to_floats(restrictions, "restrictions"))
    if matrix.shape[1:] != coef.shape or not (matrix.size and np.isfinite(matrix).all()):
        raise ValueError(f"restrictions must be names, or a finite matrix with {len(coef)} columns")
    if matrix[:, np.isnan(coef)].any():
        raise ValueError("restrictions involve an aliased column, which has no estimate")
    target = to_floats(value, "value")
    if target.shape not in ((), (len(matrix),)) or not np.isfinite(target).all():
        raise ValueError(f"value must be one finite number, or {len(matrix)}")
    return matrix, target
