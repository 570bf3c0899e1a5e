"""How far into a tail of the fitted law some new responses lie, given the error of the fit."""

import numpy as np

from robic._typing import Floats
from robic.data.new_rows import NewRows
from robic.families import Law
from robic.inference.student import t_tail
from robic.models.linear.inference import Inference
from robic.models.linear.intervals import NewPoints, eta_and_error, mixtures, student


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
