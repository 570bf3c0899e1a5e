"""One curve on one data set: along a grid of beta, or at the beta that "auto" chooses."""

from collections.abc import Sequence

from robic._method import GivenStart, Start
from robic.engine import settings
from robic.errors import COLLAPSED, CONVERGED, EXACT_FIT
from robic.models.curve.rows import CurveRows, Minimum
from robic.models.curve.starts import CurveStarts

NEARLY_EXACT = 1e-4  # the search's sigma, in spreads of y; only a descent can tell whether it is 0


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


def fit_automatically(starts: CurveStarts) -> tuple[CurveRows, Minimum]:
    """With the rows that it is a minimum on: those that the rule's best account keeps.

    Least squares stands if the fit at the mild beta fails, or narrows onto some of them.
    """
    rule, rows, basin = settings.SETTINGS, starts.rows, starts.basin
    if isinstance(rows.method.start, GivenStart):
        return rows, rows.descend(basin, rule.mild_beta)
    may_be_exact = basin[-1] < NEARLY_EXACT and not starts.tied_scale
    if may_be_exact and (exact := rows.descend(basin, 1.0)).status == EXACT_FIT:
        return rows, exact._replace(beta=rule.mild_beta)
    theta, verdicts = rows.judge(basin, starts.guess)
    rows, sigma = rows.without(verdicts.set_aside), theta[-1]
    theta[-1] = sigma or basin[-1]
    found = rows.descend(theta, rule.mild_beta)
    if found.status != CONVERGED or found.theta[-1] < rule.narrowing * sigma:
        found = rows.descend(theta, 0.0)
        if found.status == CONVERGED and sigma:
            found.theta[-1] = sigma  # on its degrees of freedom
    return rows, found._replace(verdicts=verdicts)
