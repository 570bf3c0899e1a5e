"""How far into a tail of the fitted law some new responses lie, given the error of the fit."""

from typing import Any

import numpy as np

from robic._input.arrays import as_frame, named_column, shared_labels, to_floats, wrapped
from robic._input.new_rows import NewRows
from robic._input.problem import Problem
from robic._typing import Floats
from robic.families import Law
from robic.results.inference import Inference
from robic.results.intervals import NewPoints, eta_and_error, mixtures, student
from robic.results.student import t_tail


def read_responses(X: Any, y: Any, data: Problem) -> Floats:
    """(m,), from values or the name of a column of X, which is transformed as the response was."""
    if isinstance(y, str) and data.encoding is not None:
        response = data.encoding.variables[data.response]
        if response.expression is not None and (y == data.response or [y] == [*response.columns]):
            return data.encoding.transformed(X, data.response)
    X = wrapped(X)
    y = wrapped(named_column(as_frame(X, series=False), y, "y"))
    shared_labels({"X": X, "y": y})
    if y is None:
        raise TypeError("y must hold the new responses, or name their column in X")
    values = to_floats(y, "y")
    if values.shape[1:] not in ((), (1,)):
        raise ValueError(f"y must have shape (m,), not {values.shape}")
    return values.reshape(-1)


def responses_of(rows: NewRows, y: Floats) -> Floats:
    """Those of the complete rows."""
    if len(y) != len(rows.complete):
        raise ValueError(f"X has {len(rows.complete)} rows but y has {len(y)}")
    return y[rows.complete]


@np.errstate(all="ignore")
def smaller_tail(inference: Inference, points: NewPoints, y: Floats) -> Floats:
    """The less of P(Y <= y) and P(Y >= y). NaN where y is."""
    estimate, family = inference.estimate, inference.estimate.method.family
    eta, error = eta_and_error(inference, points)
    if family.location_scale:
        if inference.exact:  # its sigma is the rounding of the data
            is_off = family.is_outlier(y, Law(eta, 1.0, estimate.user_sigma))
            return np.where(np.isnan(y), np.nan, 0.5 * ~is_off)
        dof, spread = student(inference)
        return t_tail(dof, np.abs(y - eta) / np.hypot(spread * points.scales, error))

    impossible = y[~(np.isfinite(y) & family.possible(y, points.trials)) & ~np.isnan(y)]
    if len(impossible):
        raise ValueError(
            f"y holds {impossible[0]:g}, but a response of this fit must be {family.support}"
        )
    tails, law = np.empty(len(y)), Law(eta, points.trials, estimate.dispersion)
    for rows, laws, weights in mixtures(family, law, error):
        tails[rows] = family.smaller_tail(y[rows], laws, weights)
    return np.where(np.isnan(y), np.nan, tails)
