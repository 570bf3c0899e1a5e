"""`NamedModel`, and `Alternatives` for a choice among several."""

import copy
import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from robic._method import SMALLEST_SCALE, Method
from robic._typing import Floats, Indices
from robic.data.candidates import Candidates, by_parameters
from robic.data.checks import has_finite_values
from robic.data.data import Data
from robic.data.options import Options
from robic.engine.choice import Choice
from robic.engine.model import Chunking, Model
from robic.engine.plan import ALL, Grid, Plan, Replicates, Task
from robic.engine.rules import AutoBeta, BetaRule, ByCriterion, FixedBeta
from robic.engine.scores import SUMMARY
from robic.errors import COLLAPSED, CONVERGED, EXACT_FIT, INVALID, STATUSES, FitError
from robic.models.named.estimates import Average, FitEstimates
from robic.models.named.table import Solution, SolutionTable
from robic.results import Fit
from robic.results.origin import Origin
from robic.results.text import either, milder_betas

UNIT_ROWS = 256  # that the unit of y is taken from; it need only be roughly right
ONE_AT_A_TIME = Chunking(1, [ALL])


class InTurn(Model):
    """The `Model` of some members of one kind. Their code holds the GIL, so they take turns."""

    allows_threads = False

    @property
    @abstractmethod
    def members(self) -> "tuple[NamedModel, ...]": ...

    @property
    def candidates(self) -> Candidates:
        members = self.members
        return by_parameters(tuple([m.name for m in members]), tuple([m.names for m in members]))

    def search(self, data: Data, method: Method, rules: Sequence[BetaRule]) -> Candidates:
        first = self.members[0]
        if not first.location_scale or data.scale_x is not None:
            self.require_one_scale(rules)
        if "offset" not in first.options:
            first.refuse(offset=data.offset)  # a formula may hold one
        if len(data.design.formula_models or ()) > 1:
            raise TypeError(f"a {first.kind} takes one formula, which names its variables")
        if first.has_predictors and not data.schema.width:
            raise ValueError(f"{first.description} needs at least one predictor")
        if data.schema.width and not first.has_predictors:
            raise ValueError(f"{first.description} has no predictors: pass X=None")
        return self.candidates

    def prepare(self, task: Task) -> Iterable[tuple[Replicates, Task]]:
        return self.members[0].prepare_among(self.members, task)

    def chunking(self, data: Data, candidates: Candidates, plan: Plan) -> Chunking:
        return ONE_AT_A_TIME

    def solve(
        self, data: Data, candidates: Candidates, models: slice | Indices, plan: Plan, n_jobs: int
    ) -> list[SolutionTable]:
        data, members, method = data.one(0), self.members, plan.method
        is_usable = has_finite_values(data)
        is_judged = is_usable and issubclass(plan.kind, ByCriterion)
        log_unit = members[0].log_unit(data) if is_judged else 0.0
        summary = np.array([(data.total_weight(), log_unit, not is_usable)], SUMMARY)

        def solutions(member: NamedModel, grid: Grid | None) -> list[Solution]:
            if not is_usable:
                nothing = np.full(len(member.names), np.nan)
                return [Solution(INVALID, np.nan, nothing)] * (len(grid.betas) if grid else 1)
            if grid is None:
                return [member.solve_automatically(data, method)]
            return member.solve_along(data, method, grid, plan.kind.is_guarded)

        def result(model: int, solution: Solution) -> Fit:
            return members[model].unchosen_fit(data, method, solution)

        return [
            SolutionTable(
                [solutions(member, grid) for member in members], method,
                grid.requests if grid else (), summary, result,
            )
            for grid in plan.grids or [None]
        ]  # fmt: skip

    def why_invalid(self, choice: Choice, model: int) -> str:
        """Or why it failed in any other way."""
        code = int(choice.scores.status[0, model].min())
        return choice.scores.per_model["reasons"][0, model].get(code) or self.members[
            model
        ].explain(choice.data, choice.method, code, isinstance(choice.rule, AutoBeta))

    def _skipped(self, choice: Choice) -> list[str]:
        return [
            f"skipped {member.name!r}: {self.why_invalid(choice, model)}"
            for model, member in enumerate(self.members)
            if choice.totals.item(model) == np.inf
        ]

    def result(self, choice: Choice, model: int) -> Fit:
        member, solution = self.members[model], choice.scores.per_model["solution"].item(model)
        warnings = [*self._skipped(choice), *solution.warnings]
        origin = Origin(member, member.candidates, 0, choice.rule, choice.asked, warnings)
        return member.fit_of(choice.data, choice.method, solution, origin)

    def failure(self, choice: Choice) -> FitError:
        reasons = [self.why_invalid(choice, 0)] if len(self.members) == 1 else self._skipped(choice)
        code = int(choice.scores.status.min())
        return FitError("; ".join(reasons), STATUSES[code if code > EXACT_FIT else INVALID])

    def estimates(self, choice: Choice) -> FitEstimates:
        return FitEstimates(self, choice)

    def average(self, choice: Choice, best: Fit) -> Average:
        return Average.of(self, choice, best)


class NamedModel(InTurn):
    """A law of y with named parameters.

    The abstract methods get one data set, whose values are finite in every row of positive weight.
    """

    name: str
    names: tuple[str, ...]  # of the free parameters
    kind: str  # criteria are comparable only within a kind
    has_predictors = False
    location_scale: ClassVar[bool] = False  # its noise is Gaussian

    @property
    def description(self) -> str:
        return f"the {self.kind} {self.name!r}"

    @property
    def members(self) -> "tuple[NamedModel, ...]":
        return (self,)

    def numbered(self, number: int) -> Self:
        """Itself; or, if its function has no name, a copy that is named by its place in a list."""
        if self.name != "<lambda>":
            return self
        named = copy.copy(self)
        named.name = f"model {number}"
        return named

    def method(self, options: Options) -> Method:
        method = super().method(options)
        if options.weight_kind == "precision" and not self.location_scale:
            raise ValueError(f"weight_kind='precision' does not apply to a {self.kind}")
        return method

    def log_unit(self, data: Data) -> float:
        """The log of the unit in which y is judged, the same for all models of a kind.

        It is about half the median distance of y from its median.
        """
        y = data.y[0] if data.offset is None else data.y[0] - data.offset[0]
        y = y if data.weights is None else y[data.weights[0] > 0]
        y = np.sort(y[:: len(y) // UNIT_ROWS + 1]) / 2  # so that no difference overflows
        if not len(y):
            return 0.0
        distances = np.sort(abs(y - y[len(y) // 2]))
        distances = distances[distances > 0]
        spread = distances[(len(distances) - 1) // 2] if len(distances) else abs(y[0]) or 1
        return math.log(max(spread, SMALLEST_SCALE))

    def prepare_among(
        self, members: Sequence[Any], task: Task
    ) -> Iterable[tuple[Replicates, Task]]:
        """`Model.prepare`, for a choice among the members, of which it is the first."""
        return ((ALL, task),)

    @abstractmethod
    def solve_along(
        self, data: Data, method: Method, grid: Grid, is_guarded: bool
    ) -> list[Solution]:
        """The fit at each beta, with its statistics. A guarded rule may mend or pass over one."""

    @abstractmethod
    def solve_automatically(self, data: Data, method: Method) -> Solution:
        """The fit at beta="auto"."""

    @abstractmethod
    def fit_of(self, data: Data, method: Method, solution: Solution, origin: Origin) -> Fit:
        """The result of an admissible solution."""

    def unchosen_fit(self, data: Data, method: Method, solution: Solution) -> Any:
        """As if its beta had been given."""
        rule = FixedBeta((solution.beta,))
        origin = Origin(self, self.candidates, 0, rule, method, solution.warnings)
        return self.fit_of(data, method, solution, origin)

    def explain(self, data: Data, method: Method, status: int, is_automatic: bool) -> str:
        """Why there is no fit, in words. Where beta was "auto", that is no remedy."""
        sizes = f"n = {data.total_weight():g} for {len(self.names)} parameters"
        if status == INVALID:
            return f"too few rows: {sizes}" + data.describe_dropped_rows("; ")
        if status == COLLAPSED:
            remedies = either(*milder_betas(is_automatic), "a start nearer the data")
            return f"the fit collapsed onto a minority of the rows ({sizes}); try {remedies}"
        if status == CONVERGED:
            return "the criterion overflows at every fit; use a robust one, such as ICB()"
        return "the fit did not converge; try another start or beta"


class Alternatives(InTurn):
    """Some models to choose among. The first speaks for their kind."""

    def __init__(self, listed: Sequence[Any]) -> None:
        for model in listed:
            if not isinstance(model, NamedModel):
                raise TypeError(
                    f"a curve or density can be compared only with others, not {model!r}"
                )
        if len(kinds := sorted({model.kind for model in listed})) > 1:
            raise ValueError(f"a {kinds[0]} and a {kinds[1]} cannot be compared")
        self._members = tuple(model.numbered(number) for number, model in enumerate(listed))
        names, first = [model.name for model in self._members], self._members[0]
        if len(set(names)) < len(names):
            raise ValueError(f"the models need distinct names, not {names}; give each a name=")
        self.has_predictors, self.default_rule = first.has_predictors, first.default_rule

    @property
    def description(self) -> str:
        return self._members[0].description

    @property
    def members(self) -> tuple[NamedModel, ...]:
        return self._members

    def method(self, options: Options) -> Method:
        return self._members[0].method(options)

    def orient(self, X: Any, y: Any) -> Any:
        return self._members[0].orient(X, y)

    def bounds(self, candidates: Candidates) -> Floats | None:
        own: list[Any] = [member.bounds(member.candidates) for member in self._members]
        return None if own[0] is None else np.hstack(own)
