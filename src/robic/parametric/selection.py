"""One curve or density, or a choice among several, on one data set."""

from collections.abc import Hashable, Sequence
from typing import Any

from robic._options import Options
from robic._typing import Floats
from robic.criteria import AutoBeta, Criterion
from robic.errors import EXACT_FIT, STATUSES, FitError
from robic.parametric.choice import Outcome, check_criteria, choose
from robic.parametric.inputs import checked_method, read_one
from robic.parametric.model import Model
from robic.results.fit import Fit
from robic.results.origin import Origin
from robic.results.selection import Selection


class ModelSelection(Selection):
    """The models share no coefficients, so `Averaged` averages only their predictions."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.best(), outcome.choice)
        self._outcome = outcome

    @property
    def coef(self) -> Floats:
        return self.best.coef

    @property
    def names(self) -> list[str]:
        return self.best.names

    def predict(self, X: Any = None, *, offset: Any = None, trials: Any = None) -> Floats:
        return self._outcome.average(lambda _, fit: fit.predict(X, offset=offset, trials=trials))

    @property
    def inclusion(self) -> dict[Hashable, float]:
        return dict(zip(self.models, self.weights.tolist(), strict=True))

    def _why_invalid(self, index: int) -> str:
        return self._outcome.why_failed(index)


def select_quietly(
    X: Any, y: Any, models: Sequence[Model], criteria: tuple[Criterion, ...], options: Options
) -> list[ModelSelection]:
    """One selection per criterion. It leaves the warnings in each fit's notes."""
    method = checked_method(models, options)
    check_criteria(models, criteria)
    data = read_one(X, y, models[0], options, method)
    return [ModelSelection(outcome) for outcome in choose(data, models, criteria, method)]


def fit_quietly(X: Any, y: Any, model: Model, rule: Criterion, options: Options) -> Fit:
    """The same for one model. At beta="auto" there is nothing to score."""
    if not isinstance(rule, AutoBeta):
        return select_quietly(X, y, [model], (rule,), options)[0].best
    method = checked_method([model], options)
    data = read_one(X, y, model, options, method)
    solution = model.solve_automatically(data, method)
    if solution.status > EXACT_FIT:
        reason = solution.reason or model.explain(data, method, solution.status, is_automatic=True)
        raise FitError(reason, STATUSES[solution.status])
    origin = Origin(rule, method.family.name, False, list(solution.warnings))
    return model.result(data, method, solution, origin)
