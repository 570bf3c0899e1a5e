"""The notes on a curve: those of its tangent model, along the curve's own predictors."""

import numpy as np

from robic._input.problem import Problem
from robic._typing import Floats
from robic.results.adequacy import Adequacy
from robic.results.estimate import Estimate

SPARE_WAVES = 3  # beyond one per parameter, which the fit itself can absorb


class CurveAdequacy(Adequacy):
    def __init__(self, tangent: Estimate, data: Problem) -> None:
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
