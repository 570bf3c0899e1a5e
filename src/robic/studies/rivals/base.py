"""How a study reads a rival's result: by the terms of X, or by the names of the parameters."""

from typing import Any, Protocol

from robic._typing import Floats
from robic.results import Selection
from robic.studies.data.holdout import Holdout
from robic.studies.measures.estimates import CoefficientLayout, Coefficients
from robic.studies.outcomes import Outcomes


class RivalReader(Protocol):
    """For models that share their coefficients, and for those that do not."""

    def layout(self, scenario: Any, predictors: int, truth: Any) -> CoefficientLayout:
        """The coefficients to measure."""

    def rival_means(self, result: Any, x: Floats, holdout: Holdout) -> Floats:
        """(m,): at one replicate's test rows, from what a rival made of `x`."""

    def rival_model(
        self, selection: Selection, x: Floats, out: Outcomes, place: tuple[int, int]
    ) -> int:
        """The study's index of the model that a rival chose, at a row and a rule."""

    def rival_estimates(
        self, result: Any, x: Floats, y: Floats, layout: CoefficientLayout, level: float | None
    ) -> Coefficients | None:
        """None if the result has no such coefficients, as a forest has none; or `Unmatched`."""
