"""A curve whose log sigma follows the user's predictors.

The linear model on the tangent gives the sigmas, and a descent with those held moves the curve.
They take turns until neither changes, which is where the joint loss is stationary.
"""

import numpy as np

from robic._method import GivenStart
from robic._typing import Floats
from robic.engine.rules import BetaRule, FixedBeta
from robic.errors import CONVERGED, EXACT_FIT, NOT_CONVERGED
from robic.models.curve.rows import CurveRows, Minimum, Verdicts
from robic.models.curve.starts import CurveStarts
from robic.models.curve.tangent import from_the_curve

MOST_ROUNDS = 100  # a few suffice, since the mean and sigma are nearly orthogonal
SETTLED = 1e-7  # the change in any row's log sigma; the descents are not much more precise


def _with_scales(rows: CurveRows, beta: float, ratios: Floats) -> CurveRows:
    """Rows of one sigma with the same loss. Rho shrinks as a row's own sigma grows."""
    data, factors = rows.data, ratios ** -rows.method.divergence.unit_exponent(beta)
    precision = np.ones(data.y.shape)
    precision[0, rows.where] = ratios**-2
    part = rows.where, rows.frequency * factors / np.average(factors, weights=rows.frequency)
    return CurveRows(
        rows.function, data._replace(precision=precision), rows.method, rows.unit, part
    )


def fit_with_variance_model(starts: CurveStarts, rule: BetaRule) -> Minimum:
    """At a given beta or the automatic one."""
    rows, method, theta = starts.rows, starts.rows.method, starts.basin
    assert rows.data.scale_x is not None
    columns, sigma = rows.data.scale_x[0, rows.where], theta[-1]
    log_unit, logs, start = np.log(sigma * rows.unit), np.full(len(rows), np.inf), None
    if isinstance(method.start, GivenStart) and len(method.start.theta) >= len(theta):
        start = np.array(method.start.theta[len(theta) - 1 :])
        start[0] -= log_unit
    moves, verdicts = np.ones(len(theta) - 1, bool), None
    for _ in range(MOST_ROUNDS):
        tangent = rows.tangent(np.append(theta[:-1], sigma))
        tangent = tangent._replace(design=tangent.design[:, moves]) if moves.any() else tangent
        fits = tangent.fit(method, rule, sigma, columns, start)
        assert fits.scale_coef is not None
        if isinstance(rule, FixedBeta):
            beta = rule.betas[0]
        else:
            assert fits.decision is not None and fits.outlier_probability is not None
            beta = fits.decision["beta"].item()
            verdicts = Verdicts(np.zeros(rows.data.shape[1]), None)
            verdicts.outlier_probability[rows.where] = fits.outlier_probability.ravel()
            rows = rows.without(verdicts.set_aside)
        coef, status = fits.scale_coef.ravel(), fits.status.item()
        if status != CONVERGED or np.isnan(coef[0]):  # one sigma is all that an exact fit has
            plain = rows.descend(theta, beta if np.isfinite(beta) else 0.0)
            plain = plain._replace(verdicts=verdicts)
            return plain if status <= EXACT_FIT else plain._replace(status=status)

        start = np.nan_to_num(coef)
        before, logs = logs, start[0] + columns @ start[1:]
        typical = np.average(logs, weights=rows.frequency)
        held = _with_scales(rows, beta, np.exp(logs - typical))
        held.solver.precision = rows.solver.precision
        found = held.descend(theta, beta, sigma * np.exp(typical))
        if found.status != CONVERGED:
            return found
        if np.abs(logs - before).max() < SETTLED:
            scale_coef = np.append(coef[0] + log_unit, coef[1:])
            return found._replace(holds_scale=False, verdicts=verdicts, scale_coef=scale_coef)
        theta, moves = found.theta, np.isin(found.roles, ("free", "aliased"))
        method, rule = from_the_curve(method), FixedBeta((beta,))
    return found._replace(status=NOT_CONVERGED)
