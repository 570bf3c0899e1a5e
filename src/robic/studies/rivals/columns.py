"""Which terms of X a rival's columns hold. Their values decide, since a rival gets X unlabelled.

Term 0 is the constant. Term k is the k-th column of X, or the k-th power of a lone predictor.
"""

from typing import Any

import numpy as np

from robic import _limits
from robic._typing import Floats, Indices
from robic.data.data import Data

TOLERANCE = 1e-12  # relative; powers by repeated multiplication differ in the last digits


def all_terms(x: Floats) -> Floats:
    """(rows, terms): the value of every term in each row of x."""
    if x.shape[1] != 1:
        return np.column_stack([np.ones(len(x)), x])
    with np.errstate(over="ignore"):
        return x ** np.arange(_limits.MAX_DEGREE + 1)


def _term_of(column: Floats, terms: Floats) -> int | None:
    """Row by row; or, where the rule chose or reordered its rows, the only term with its values."""
    if (
        len(column) == len(terms)
        and (same := np.isclose(terms.T, column, TOLERANCE, 0).all(1)).any()
    ):
        return int(same.argmax())
    if (column == 1).all():
        return 0
    holding = [term for term, values in enumerate(terms.T) if np.isin(column, values).all()]
    return holding[0] if len(holding) == 1 else None


def terms_in_design(design: Floats, x: Floats) -> Indices | None:
    """The term in each column of a design that a rule built from `x`, if each holds one."""
    if np.array_equal(design, x, equal_nan=True):
        return np.arange(1, x.shape[1] + 1)
    terms = all_terms(x)
    found = [_term_of(column, terms) for column in design.T]
    if None not in found:
        return np.array(found, np.intp)
    # Some whole rows of X, whose columns need not be told apart one by one.
    constant = (design == 1).all(0) & (design.shape[1] > x.shape[1])
    if set(map(tuple, design[:, ~constant])) <= set(map(tuple, x)):
        return np.where(constant, 0, np.cumsum(~constant))
    return None


def _unit_columns(values: Floats) -> tuple[Floats, Floats, Floats]:
    """Centred and of length 1, or else 0; with their means and lengths."""
    means = values.mean(0)
    lengths = np.linalg.norm(values - means, axis=0)
    return np.nan_to_num((values - means) / lengths), means, lengths


@np.errstate(all="ignore")
def on_terms(slopes: Floats, design: Floats, x: Floats) -> Floats:
    """The coefficient of each term, for slopes on a design of rescaled terms.

    Each column is taken for the term that it follows most closely, so the result needs a check.
    """
    (own, own_means, own_lengths), (terms, means, lengths) = map(
        _unit_columns, (design, all_terms(x)[:, 1:])
    )
    found = np.arange(len(slopes))
    if own.shape != terms.shape or not np.allclose(own, terms):
        found = np.abs(own.T @ terms).argmax(1)
    rescaled = slopes * np.nan_to_num((own * terms[:, found]).sum(0) * own_lengths / lengths[found])
    return np.append(slopes @ own_means - rescaled @ means[found], np.bincount(found, rescaled))


def frame_at(data: Data, x: Floats, points: Floats) -> dict[str, Floats]:
    """The variables of a formula that robic fitted to `x`, at other points."""
    assert data.design.encoding is not None
    names, kept = data.design.encoding.sources(range(data.schema.width)), data.row_info.kept_rows
    training = all_terms(x[kept] if kept is not None and len(kept) == len(x) else x)
    held = dict(zip(data.design.encoding.names, data.x[0].T, strict=True)) | (
        data.row_info.sources or {}
    )
    found = [_term_of(held[name], training) if name in held else None for name in names]
    if None in found:
        raise ValueError(
            f"the formula's variables {names} are not all columns of X; "
            "return a prediction function that builds their frame"
        )
    test = all_terms(points)
    # The constant gives the frame its length, where the formula needs no column.
    return dict(zip(names, test.T[np.array(found, np.intp)], strict=True)) or {"": test[:, 0]}


def statsmodels_frame_at(model: Any, x: Floats, points: Floats) -> Any:
    """As `frame_at`. The model keeps its whole frame, whose other columns are left out."""
    import pandas as pd

    training, test, frame = all_terms(x), all_terms(points), {}
    for name, column in model.data.frame.items():
        values = np.asarray(column)
        is_numbers = values.dtype.kind in "biuf" and values.ndim == 1
        if is_numbers and (term := _term_of(values, training)) is not None:
            frame[name] = test[:, term]
    return pd.DataFrame(frame)
