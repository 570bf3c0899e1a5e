"""What a study needs of each kind of model."""

from typing import Any, Protocol

from robic._typing import Floats
from robic.criteria import Criterion
from robic.results import Selection
from robic.simulation.data.holdout import Holdout
from robic.simulation.data.source import Batch
from robic.simulation.fitters.outcomes import Fitted, Outcomes
from robic.simulation.measures.estimates import Estimates, Layout


class Fitter(Protocol):
    """All that a job knows of one kind of model."""

    def check(self, batch: Batch, criteria: tuple[Criterion, ...]) -> None:
        """Raises if the models cannot be fitted to such data."""

    def layout(self, scenario: Any, predictors: int, truth: Any) -> Layout:
        """The coefficients to measure."""

    def choose(
        self, rules: dict[int, Criterion], batch: Batch, holdout: Holdout | None, out: Outcomes
    ) -> dict[tuple[int, int], Fitted]:
        """Records the criteria, which are keyed by their place among the rules.

        For the user's measures, if any, it returns the successes by row and rule.
        """

    def rival_means(self, result: Any, x: Floats, holdout: Holdout) -> Floats:
        """(m,): at one replicate's test rows, from what a rival made of `x`."""

    def rival_model(
        self, selection: Selection, x: Floats, out: Outcomes, place: tuple[int, int]
    ) -> int:
        """The study's index of the model that a rival chose, at a row and a rule."""

    def rival_estimates(
        self, result: Any, x: Floats, y: Floats, layout: Layout, level: float | None
    ) -> Estimates | None:
        """None if the result has no such coefficients, as a forest has none; or `Unmatched`."""
