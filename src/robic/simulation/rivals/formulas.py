"""Test rows for a rival's formula, whose columns the rival named as it pleased."""

from itertools import islice, product
from typing import Any

import numpy as np

from robic._input.problem import Problem
from robic._typing import Floats

# Of columns that the fit does not keep, as in I(a * b). Each try encodes the training rows once.
MOST_TRIES = 256
TOLERANCE = 1e-9  # relative; powers by repeated multiplication differ in the last digits


def _training_values(data: Problem, name: str) -> Floats | None:
    """Of one column of the rival's frame, where the fit kept them."""
    assert data.encoding is not None
    if data.sources and name in data.sources:
        return data.sources[name]
    if name in data.encoding.names:
        return data.x[0, :, data.encoding.names.index(name)]
    return None


def _matches(values: Floats | None, terms: Floats, same_rows: bool) -> list[int]:
    """The terms that a column with these values may be."""
    if values is None:
        return list(range(1, terms.shape[1]))
    if same_rows:
        return np.flatnonzero(np.isclose(terms.T, values, TOLERANCE, 0).all(1)).tolist()
    return [term for term, column in enumerate(terms.T) if np.isin(values, column).all()]


def _reproduces(data: Problem, frame: dict[str, Floats]) -> bool:
    """Whether the rival's formula turns this frame into the design that it fitted."""
    assert data.encoding is not None
    try:
        design, _ = data.encoding.read(frame, range(data.schema.width))
    except ValueError:  # a wrong column may hold an unknown level, say
        return False
    return np.allclose(design, data.x[0], TOLERANCE, TOLERANCE * np.abs(data.x).max(initial=0))


def frame_at(data: Problem, training: Floats, test: Floats) -> Any:
    """The formula's columns at the test rows, given every term of X at both sets of rows."""
    assert data.encoding is not None
    names = data.encoding.sources(range(data.schema.width))
    if data.kept_rows is not None and len(data.kept_rows) == len(training):
        training = training[data.kept_rows]
    same_rows = len(training) == data.y.shape[1]
    known = [_training_values(data, name) for name in names]
    options = [_matches(values, training, same_rows) for values in known]
    if same_rows and not all(options):  # the rival may have sorted or resampled its rows
        same_rows, options = False, [_matches(values, training, False) for values in known]
    is_plain = all(len(terms) == 1 for terms in options)
    for terms in islice(product(*options), MOST_TRIES):
        if is_plain or (
            same_rows and _reproduces(data, dict(zip(names, training.T[list(terms)], strict=True)))
        ):
            # The constant gives the frame its length, where the formula needs no column.
            return dict(zip(names, test.T[list(terms)], strict=True)) or {"": test[:, 0]}
    raise ValueError(
        f"the formula's variables {names} are not all columns of X; "
        "return a prediction function that builds their frame"
    )


def is_statsmodels_formula(model: Any) -> bool:
    return hasattr(getattr(model.data, "frame", None), "items")


def statsmodels_frame_at(model: Any, training: Floats, test: Floats) -> Any:
    """As `frame_at`. The model keeps its whole frame, whose other columns are left out."""
    import pandas as pd

    frame = {}
    for name, column in model.data.frame.items():
        if (values := np.asarray(column)).dtype.kind in "biuf" and values.ndim == 1:
            terms = _matches(values, training, True) if len(values) == len(training) else []
            if terms := terms or _matches(values, training, False):
                frame[name] = test[:, terms[0]]
    return pd.DataFrame(frame)
