"""One curve on one data set: along a grid of beta, or at the beta that "auto" chooses."""

from collections.abc import Sequence

import numpy as np

from robic._method import Start
from robic._typing import Floats
from robic.engine.rules import AUTO_BETA
from robic.errors import COLLAPSED, CONVERGED, EXACT_FIT
from robic.models.curve.near_outliers import find_group
from robic.models.curve.noise import NoiseTrend, find_trend, is_borne_out
from robic.models.curve.rows import CurveRows, Minimum
from robic.models.curve.starts import CurveStarts
from robic.models.curve.tangent import Tangent, from_the_curve

# Sigma at a beta, over that of the tangent model. Beyond it, the curve has bent to the outliers.
SWALLOWED = 1.3
TREND_ROUNDS = 2  # the first pilot has one sigma, and may be far off at the top of the curve


def fit_along(starts: CurveStarts, betas: Sequence[float], is_guarded: bool) -> list[Minimum]:
    """The path begins at the end of the grid that is nearest its start."""
    rows, minima, last = starts.rows, {}, None
    for beta in sorted(betas, reverse=rows.method.start is not Start.MLE):
        continues = beta > 0 and rows.method.start is not Start.LOWEST
        found = rows.descend(last.theta, beta) if last and continues else None
        if found is None or found.status != CONVERGED:
            found = starts.fit_afresh(beta)
        minima[beta], last = found, found if found.status == CONVERGED else None
    if is_guarded and starts.tied_scale and all(m.status == COLLAPSED for m in minima.values()):
        # Or a curve that misses the ties would win by default.
        return [rows.descend(starts.basin, beta, starts.tied_scale) for beta in betas]
    return [minima[beta] for beta in betas]


def _choose_on_tangent(rows: CurveRows, tangent: Tangent, scale: float) -> tuple[float, float]:
    """By the linear model's rule, which needs no calls. Returns beta, or 0, and its sigma."""
    method, sigma = from_the_curve(rows.method), rows.known_scale or scale
    fits = tangent.fit(method, AUTO_BETA, sigma)
    assert fits.decision is not None
    if fits.status.item() != CONVERGED or fits.decision["holds_scale"].item():
        return 0.0, sigma
    return fits.decision["beta"].item(), sigma * fits.dispersion.item() * fits.scaling[0, 1, -1]


def _fit_at_chosen_beta(starts: CurveStarts) -> Minimum:
    """The tangent's choice; failing that a stronger beta, and then a milder one."""
    basin = starts.basin  # first, since the search may widen the sample and find ties
    rows, sample, method = starts.rows, starts.sample, starts.rows.method
    grid = method.family.automatic_grid(False, method.divergence)
    last_resorts = method.family.last_resorts
    if starts.tied_scale and not method.known_scale:
        return rows.descend(basin, last_resorts[0], starts.tied_scale)
    tangent, group = sample.tangent(basin), None
    chosen, sigma = _choose_on_tangent(sample, tangent, basin[-1])
    if method.searches_for_starts and not method.known_scale and sample is rows:
        group = find_group(tangent.residuals, basin[-1], rows.frequency, len(basin) - 1)

    start, too_wide = np.append(basin[:-1], sigma), []
    for beta in (beta for beta in grid if beta >= chosen):
        found = rows.descend(start, beta)
        if found.status == EXACT_FIT:
            return found
        if found.status != CONVERGED:
            continue
        if group and group.is_absorbed(rows.residuals(found.theta), found.theta[-1]):
            start[-1] = group.other_sigma
        elif not chosen or found.theta[-1] <= SWALLOWED * sigma:
            return found
        too_wide.append(found)
    if too_wide:
        return too_wide[0]
    for beta in (*(beta for beta in reversed(grid) if beta < chosen), *last_resorts):
        if (found := rows.descend(start, beta)).status <= EXACT_FIT:
            break
    return found


def _trend_at(rows: CurveRows, theta: Floats, sigma: float) -> NoiseTrend | None:
    """The rows have one sigma, which is given."""
    tangent = rows.tangent(np.append(theta[:-1], sigma))
    residuals = tangent.residuals * rows.unit
    return find_trend(
        tangent._replace(residuals=residuals), rows.y - residuals, theta[:-1], sigma * rows.unit,
        rows.method,
    )  # fmt: skip


def _fit_with_trend(starts: CurveStarts) -> tuple[CurveRows, Minimum] | None:
    """None unless the noise clearly grows with the curve, also when the fit allows for that."""
    theta, sigma, rows = starts.basin, starts.basin[-1], starts.rows
    if starts.tied_scale:
        return None
    for _ in range(TREND_ROUNDS):
        if (trend := _trend_at(starts.sample, theta, sigma)) is None:
            return None
        varying = CurveStarts(rows.anew(rows.function, trend), 0.0)
        theta = varying.basin
    found = _fit_at_chosen_beta(varying)
    if found.status != CONVERGED:
        return None
    before, after = rows.residuals(starts.basin) / sigma, varying.rows.residuals(found.theta)
    ratios = np.asarray(varying.rows.units / rows.unit)
    is_real = is_borne_out(before, after / found.theta[-1], ratios, rows.frequency)
    return (varying.rows, found) if is_real else None


def fit_automatically(starts: CurveStarts) -> tuple[CurveRows, Minimum]:
    """With the rows that it is a minimum on, whose units tell each one's sigma."""
    if starts.rows.method.adapts_dispersion and (found := _fit_with_trend(starts)) is not None:
        return found
    return starts.rows, _fit_at_chosen_beta(starts)
