"""A study's `dispersion` formula, evaluated on each replicate's own predictors."""

import numpy as np

from robic._typing import Floats
from robic.data.formula.dispersion import variance_columns
from robic.studies.data.source import Draws


def columns_of_formula(formula: str, batch: Draws, drop: bool) -> Floats:
    """(R, n, q). Unless X is a frame, its columns are x0, x1 and so on. A lone one is also x."""
    x = batch.x
    names = batch.names or [f"x{column}" for column in range(x.shape[2])]
    positions = {name: column for column, name in enumerate(names)}
    positions |= {"x": 0} if x.shape[2] == 1 else {}
    terms = [term.strip() for term in formula.strip().removeprefix("~").split("+")]
    if positions.keys() >= set(terms):  # spares each replicate the milliseconds of a formula
        return x[..., list(dict.fromkeys(positions[term] for term in terms))]

    def evaluate(rows: Floats) -> Floats:
        frame = {name: rows[:, column] for name, column in positions.items()}
        try:
            return variance_columns(formula, frame, drop, None)[0][0]
        except ValueError as error:
            error.add_note(f"the columns of this study's X are {', '.join(names):.200}")
            raise

    # One at a time, so that a spline's knots or a mean do not depend on the chunk.
    columns = list(map(evaluate, x))
    if len({each.shape for each in columns}) > 1:
        raise ValueError(f"dispersion={formula!r} must have the same columns in every replicate")
    return np.array(columns)
