"""A fitted mean function for new rows, however the user holds them."""

from typing import Any, NamedTuple

from robic._typing import Floats
from robic.data.new_rows import NewRows, Reader
from robic.families import Family
from robic.models.linear.predictor import LinearPredictor


class Predictor(NamedTuple):
    """It holds none of the training rows, so it is small to keep and to pickle."""

    reader: Reader
    family: Family
    linear: LinearPredictor  # of one data set

    @property
    def coef(self) -> Floats:
        return self.linear.coefficients()[0]

    @property
    def names(self) -> list[str]:
        return list(self.linear.candidates.names(self.linear.columns))

    def eta(self, x: Floats, offset: Floats | float = 0.0) -> Floats:
        return self.linear.eta(x[None], offset)[0]

    def read(self, X: Any, offset: Any, trials: Any) -> NewRows:
        needed = self.linear.candidates.predictors(self.linear.columns)
        return self.reader.read(X, needed, offset, trials, self.family)

    def predict(self, X: Any, offset: Any = None, trials: Any = None) -> Floats:
        rows = self.read(X, offset, trials)
        eta = self.eta(rows.x, rows.offset)
        return rows.with_gaps(self.family.mean(eta, self.reader.mean_trials(rows.trials)))
