"""Noise that grows with the curve, as that of counts and concentrations does.

With one sigma, a robust fit takes the scale of the quiet rows, and rejects the top of the curve.
"""

from typing import NamedTuple

import numpy as np

from robic._method import Method
from robic._typing import Floats
from robic.engine.rules import FixedBeta
from robic.errors import CONVERGED
from robic.families.gaussian import OUTLIER_BOUND
from robic.models.curve.tangent import Tangent, from_the_curve

TREND_QUANTILE = 2.6  # normal, at the 0.5% level: equal noise seldom switches
LEAST_TREND = 0.15  # the standard deviation of log sigma over the rows; a smaller one does no harm
FLOOR = 3  # in sigmas: under this level a curve is as good as 0, and its noise is that of the floor
# The power is 1/2 for counts, and 1 for a constant relative error.
FIRST_POWER, STEEPEST = 0.75, 1.5
TREND_RULE = FixedBeta((0.4,))  # resists a fifth of outliers, and seldom collapses
# Unequal noise is symmetric, and a group of outliers is not.
SWALLOWED_SIGN, LEAST_SWALLOWED = 0.8, 3


class NoiseTrend(NamedTuple):
    """Sigma is in proportion to a power of the level of a pilot curve, within the data's range."""

    pilot: Floats  # its parameters
    floor: float  # added to its size, in the user's units
    power: float
    lowest: float  # these three are logs of levels
    centre: float
    highest: float

    def ratios(self, pilot_values: Floats) -> Floats:
        """Of each row's sigma to the typical one."""
        logs = np.log(abs(pilot_values) + self.floor)
        return np.exp(
            self.power * (np.fmax(np.fmin(logs, self.highest), self.lowest) - self.centre)
        )


def _has_trend(logs: Floats, residuals: Floats, frequency: Floats) -> bool:
    """By the correlation of the centred levels with the ranks of the residuals' sizes."""
    order, n = abs(residuals).argsort(), frequency.sum()
    logs, frequency = logs[order], frequency[order]
    ranks, weighted = (frequency.cumsum() - frequency / 2) / n, frequency * logs
    # The ranks run evenly from 0 to 1, so their variance is 1 / 12.
    return bool(weighted @ ranks > TREND_QUANTILE * np.sqrt(weighted @ logs / 12))


def find_trend(
    tangent: Tangent, values: Floats, pilot: Floats, sigma: float, method: Method
) -> NoiseTrend | None:
    """At a pilot curve with these values. They, its sigma and its tangent are the user's."""
    frequency = np.ones(len(values)) if tangent.weights is None else tangent.weights
    logs = np.log(abs(values) + FLOOR * sigma)
    centre = frequency @ logs / frequency.sum()
    if not _has_trend(logs - centre, tangent.residuals, frequency):
        return None
    ratios = np.exp(FIRST_POWER * (logs - centre))
    even = Tangent(tangent.design / ratios[:, None], tangent.residuals / ratios, tangent.weights)
    fits = even.fit(from_the_curve(method), TREND_RULE, sigma, (logs - centre)[:, None])
    assert fits.scale_coef is not None
    power = min(FIRST_POWER + fits.scale_coef.item(1), STEEPEST)
    spread = np.sqrt(np.average((logs - centre) ** 2, weights=frequency))
    if fits.status.item() != CONVERGED or not power * spread > LEAST_TREND:
        return None
    return NoiseTrend(pilot, FLOOR * sigma, power, logs.min(), centre, logs.max())


def is_borne_out(before: Floats, after: Floats, ratios: Floats, frequency: Floats) -> bool:
    """From the standard residuals with one sigma, and those with the trend's ratios.

    Outliers at the top of a curve look like a trend too. So the trend must show among the rows
    that the new fit accepts, and that fit must not take in a group from one side.
    """
    accepted = abs(after) <= OUTLIER_BOUND
    taken_in = frequency * accepted * (abs(before) > OUTLIER_BOUND)
    count, logs, kept = taken_in.sum(), np.log(ratios[accepted]), frequency[accepted]
    if count >= LEAST_SWALLOWED and abs(taken_in @ np.sign(after)) > SWALLOWED_SIGN * count:
        return False
    return _has_trend(logs - kept @ logs / kept.sum(), (after * ratios)[accepted], kept)
