"""What the choice among curves or densities asks of each model."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from robic._input.problem import Problem
from robic._options import SMALLEST_SCALE, Method
from robic._typing import Floats
from robic.criteria.base import Criterion, Request
from robic.errors import COLLAPSED, CONVERGED, INVALID
from robic.models import Parametric
from robic.results.fit import Fit
from robic.results.origin import Origin
from robic.results.text import either, milder_betas

UNIT_ROWS = 256  # that the unit of y is taken from; it need only be roughly right


class Solution(NamedTuple):
    """One fit of one model at one beta."""

    status: int
    beta: float
    coef: Floats  # the free parameters, in the user's units
    scale: float = 1.0  # the width of the fitted law, likewise
    parameters: int = 0  # the number of estimates in theta
    statistics: tuple[dict[str, float], ...] = ()  # one per request, if the fit converged
    warnings: tuple[str, ...] = ()  # for the user, if this fit is chosen
    details: Any = None  # the model's own
    reason: str = ""  # why it cannot be chosen, where its fit tells more than `explain` can


class Model(Parametric, ABC):
    """A law of y with named parameters.

    Its methods get one data set, whose values are finite in every row of positive weight.
    """

    name: str
    names: tuple[str, ...]  # of the free parameters
    kind: str  # criteria are comparable only within a kind
    has_predictors: ClassVar[bool] = False
    location_scale: ClassVar[bool] = False
    options: ClassVar[frozenset[str]] = frozenset()  # of `fit`, beyond those that all models take

    def numbered(self, number: int) -> "Model":
        """Itself; or, if its function has no name, a copy that is named by its place in a list.

        Parameters
        ----------
        number : int
        """
        if self.name != "<lambda>":
            return self
        named = copy.copy(self)
        named.name = f"model {number}"
        return named

    def log_unit(self, data: Problem) -> float:
        """The log of the unit in which y is judged, the same for all models of a kind.

        It is about half the median distance of y from its median.

        Parameters
        ----------
        data : Problem
        """
        y = data.y[0] if data.weights is None else data.y[0, data.weights[0] > 0]
        y = np.sort(y[:: len(y) // UNIT_ROWS + 1]) / 2  # so that no difference overflows
        if not len(y):
            return 0.0
        distances = np.sort(abs(y - y[len(y) // 2]))
        distances = distances[distances > 0]
        spread = distances[(len(distances) - 1) // 2] if len(distances) else abs(y[0]) or 1
        return math.log(max(spread, SMALLEST_SCALE))

    @classmethod
    def _settled(
        cls, models: Sequence[Any], criteria: tuple[Criterion, ...], data: Problem, method: Method
    ) -> tuple[Problem, tuple[Criterion, ...]]:
        """The rows and the criteria to run. Only a default, which comes alone, may change them."""
        return data, criteria

    @abstractmethod
    def solve(
        self, data: Problem, method: Method, betas: Sequence[float], requests: Sequence[Request],
        is_guarded: bool = False,
    ) -> list[Solution]:  # fmt: skip
        """The fit at each beta, with the statistics that are requested.

        Parameters
        ----------
        data, method, betas, requests
        is_guarded : bool, default False
            Whether the rule is robic's own, which may mend or pass over a fit.
        """

    @abstractmethod
    def solve_automatically(self, data: Problem, method: Method) -> Solution:
        """The fit at beta="auto".

        Parameters
        ----------
        data, method
        """

    @abstractmethod
    def result(self, data: Problem, method: Method, solution: Solution, origin: Origin) -> Fit:
        """The `Fit` of an admissible solution.

        Parameters
        ----------
        data, method, solution, origin
        """

    def predict_rows(self, fit: Fit, x: Floats) -> Floats:
        """The means of one of its fits, at rows that are read already.

        Parameters
        ----------
        fit : Fit
        x : ndarray of shape (m, predictors)
        """
        return np.broadcast_to(fit.predict(), len(x))

    def explain(self, data: Problem, method: Method, status: int, is_automatic: bool) -> str:
        """Why there is no fit, in words.

        Parameters
        ----------
        data, method, status
        is_automatic : bool
            Whether beta was "auto", which is then no remedy.
        """
        sizes = f"n = {total_weight(data):g} for {len(self.names)} parameters"
        if status == INVALID:
            return f"too few rows: {sizes}" + data.describe_dropped_rows("; ")
        if status == COLLAPSED:
            remedies = either(*milder_betas(is_automatic), "a start nearer the data")
            return f"the fit collapsed onto a minority of the rows ({sizes}); try {remedies}"
        if status == CONVERGED:
            return "the criterion overflows at every fit; use a robust one, such as ICB()"
        return "the fit did not converge; try another start or beta"


def total_weight(data: Problem) -> float:
    """Of one data set."""
    return data.y.shape[1] if data.weights is None else data.weights[0].sum()


def refuse(model: Model, **arguments: Any) -> None:
    """Raises for any of the arguments that was given."""
    for name, value in arguments.items():
        if value is not None:
            raise ValueError(f"{name} does not apply to the {model.kind} {model.name!r}")
