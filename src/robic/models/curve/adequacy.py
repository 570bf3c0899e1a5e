"""How a curve falls short: the notes of its tangent model, and a fit that has missed the data."""

import numpy as np

from robic._typing import Floats
from robic.data.data import Data
from robic.families.gaussian import OUTLIER_BOUND
from robic.models.curve.rows import PATTERN_PREDICTORS, CurveRows, Minimum
from robic.models.curve.starts import CurveStarts, linear_parameters
from robic.models.linear.adequacy import CRITICAL, Adequacy
from robic.models.linear.estimate import Estimate

SPARE_WAVES = 3  # beyond one per parameter, which the fit itself can absorb


def _explains_nothing(rows: CurveRows, theta: Floats, is_robust: bool) -> bool:
    """Of the rows that it accepts: no more than chance would give it, by Schwarz's criterion, or
    less than their neighbours along some predictor explain of what it leaves."""
    residuals = rows.residuals(theta)
    kept = abs(residuals) <= (OUTLIER_BOUND * theta[-1] if is_robust else np.inf)
    weights, units = rows.frequency[kept], np.broadcast_to(rows.units, len(rows))[kept]
    residuals, y, n = residuals[kept], rows.y[kept], weights.sum()
    precision = weights * (units.min(initial=np.inf) / units) ** 2
    deviations = (y - precision @ y / precision.sum()) / units
    left, total = weights @ residuals**2, weights @ deviations**2
    if n * np.log(total / left) < (len(theta) - 1) * np.log(n):
        return True
    if not total < 2 * left:  # no pattern can explain more, so this spares the sorts
        return False
    orders = rows.predictors[kept].T[:PATTERN_PREDICTORS].argsort(kind="stable")
    in_order = (residuals * np.sqrt(weights))[orders]
    pattern = abs((in_order[:, 1:] * in_order[:, :-1]).sum(1)).max()
    return bool(pattern - CRITICAL * left / np.sqrt(len(y)) > total - left)


def may_have_missed(starts: CurveStarts, rows: CurveRows, found: Minimum) -> bool:
    """Whether a fit explains next to nothing, where another start might do better."""
    if not _explains_nothing(rows, found.theta, found.beta > 0):
        return False
    # Outliers can leave least squares with nothing to explain, though the search found the curve.
    is_searched = not found.beta and rows.method.searches_for_starts
    if is_searched and not _explains_nothing(rows, starts.basin, True):
        return False
    return not linear_parameters(starts.sample, starts.guess).all()


class CurveAdequacy(Adequacy):
    def __init__(self, tangent: Estimate, data: Data) -> None:
        super().__init__(tangent)
        schema = data.schema
        self.names = [repr(schema.name(column)) for column in range(schema.width)]
        if schema.names is None and schema.width == 1:
            self.names = ["x"]
        self.directions = data.x[0, self.rows]
        self.waves = np.arange(tangent.rank + SPARE_WAVES)

    def missing_terms(self, weight: Floats) -> Floats:
        """Cosines in the rank of each predictor, which suit any spacing of its values."""
        ranks = np.transpose([np.sort(x).searchsorted(x) for x in self.directions.T])
        phases = np.pi * ranks / len(ranks)
        return np.cos(phases[:, :, None] * self.waves).reshape(len(ranks), -1)

    def describe_missing_term(self, index: int) -> str:
        name = self.names[index // len(self.waves)]
        return f"the residuals follow a pattern along {name}: try another curve, or another start"
