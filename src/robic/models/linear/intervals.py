"""Intervals at new rows: for the mean, and for a response that is not an outlier."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from robic._typing import Floats, Indices
from robic.data.arrays import wrapped
from robic.data.data import Data
from robic.data.new_rows import NewRows, positive_per_new_row
from robic.families import Family, Law
from robic.inference.student import t_quantile, t_quantiles
from robic.models.linear.inference import Inference
from robic.models.linear.noise import NoiseSample

# Gauss-Hermite nodes over the error of eta, each for errors up to so many of the law's standard
# deviations. All but the last rule move a tail of 2.5% by under a thousandth of itself.
NODES_UP_TO = {1: 0.01, 2: 0.1, 3: 0.25, 7: 0.7, 31: np.inf}


class NewPoints(NamedTuple):
    x: Floats
    offset: Floats
    trials: Floats
    scales: Floats | float  # sigma, in the user's units


def precision_ratios(data: Data, X: Any, weights: Any, rows: NewRows) -> Floats | float:
    """Each complete row's sigma, over that of a row of weight 1."""
    if weights is None:
        return 1.0
    if data.precision is None:
        raise ValueError(
            "weights applies only to a Gaussian fit with precision weights; rates take exposure, "
            "and proportions take trials"
        )
    precision = positive_per_new_row(wrapped(X), weights, "weights", len(rows.complete))
    return 1 / np.sqrt(precision[rows.complete])


def eta_and_error(inference: Inference, points: NewPoints) -> tuple[Floats, Floats]:
    return inference.estimate.linear.eta_and_error(points.x, points.offset, inference.default_root)


def mean_interval(inference: Inference, points: NewPoints, level: float) -> Floats:
    eta, error = eta_and_error(inference, points)
    dof, family = inference.mean_dof(points.x), inference.estimate.method.family
    quantile = t_quantiles(dof, level) if isinstance(dof, np.ndarray) else t_quantile(dof, level)
    margin = quantile * error
    return np.column_stack([family.mean(eta + sign * margin, points.trials) for sign in (-1, 1)])


@cache
def _normal_quadrature(count: int) -> tuple[Floats, Floats]:
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes[:, None], weights / weights.sum()


def mixtures(family: Family, law: Law, error: Floats) -> Iterator[tuple[Indices, Law, Floats]]:
    """Each row's law, mixed over a normal error of its eta: some rows, their laws, the weights."""
    with np.errstate(all="ignore"):
        low, high = (family.mean(law.eta + sign * error, law.trials) for sign in (-1, 1))
        # A law that is nearly all at 0 is narrow, but its tails still move with exp(eta).
        size = np.maximum((high - low) / 2 / np.sqrt(family.variance(law)), error)
    rules = np.searchsorted(list(NODES_UP_TO.values()), np.fmin(size, np.inf))
    for rule, count in enumerate(NODES_UP_TO):
        if len(rows := np.flatnonzero(rules == rule)):
            (nodes, weights), own = _normal_quadrature(count), law.of_rows(rows)
            yield rows, own._replace(eta=own.eta + nodes * error[rows]), weights


def _family_interval(family: Family, law: Law, error: Floats, level: float) -> Floats:
    ends = np.empty((len(error), 2))
    for rows, laws, weights in mixtures(family, law, error):
        for end, tail in enumerate(((1 - level) / 2, (1 + level) / 2)):
            ends[rows, end] = family.mixture_quantile(tail, laws, weights)
    return ends


def student(inference: Inference) -> tuple[float, float]:
    """The degrees of freedom of a new normal error, and its spread in sigmas."""
    dof = inference.residual_dof if inference.estimate.method.estimates_dispersion else np.inf
    # An estimated sigma is too small by the share of the rows that the fit used up.
    return dof, np.sqrt(1 + inference.rank / dof)


def observation_interval(
    inference: Inference, points: NewPoints, level: float, noise: NoiseSample | None
) -> Floats:
    """Without `noise`, a Gaussian fit's is Student's."""
    estimate, family = inference.estimate, inference.estimate.method.family
    eta, error = eta_and_error(inference, points)
    if not family.location_scale:
        return _family_interval(family, Law(eta, points.trials, estimate.dispersion), error, level)
    if inference.exact:
        return np.column_stack([eta, eta])
    if noise is None:
        dof, spread = student(inference)
        quantiles = spread * t_quantile(dof, level) * np.array([-1, 1])
    else:
        quantiles, spread = noise.interval((1 - level) / 2), noise.spread
    size = np.hypot(points.scales, error / spread)
    return np.column_stack([eta + size * quantile for quantile in quantiles])
