"""Linear predictors as a `Model`."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from robic._backend import kernels
from robic._method import Method
from robic._typing import Indices
from robic.criteria import ExtendedICB
from robic.data.candidates import Candidates, from_predictors, resolve
from robic.data.cells import without_idle_cells
from robic.data.column_sets import ColumnSets, Sparse, Stepwise
from robic.data.data import Data
from robic.data.options import Options
from robic.engine.choice import Choice
from robic.engine.model import Chunking, Model
from robic.engine.plan import ALL, Plan, Replicates, Search, Task, make_plan
from robic.engine.rules import AutoBeta, BetaRule, Guarded
from robic.errors import FitError
from robic.models.linear import guards
from robic.models.linear.assembly import linear_fit, predictor_of
from robic.models.linear.estimates import LinearEstimates
from robic.models.linear.failures import explain_failure
from robic.models.linear.fit import LinearFit
from robic.models.linear.mean import Predictor
from robic.models.linear.plan import kernel_plan, may_widen
from robic.models.linear.separation import alike_models
from robic.models.linear.solutions import LinearSolutions
from robic.models.linear.solve import fit_models

CHUNK_WORK = 1e8  # about 25 ms: long beside a thread's overhead, short beside a person's patience
CHUNK_NUMBERS = 2**20  # in the kernels' output, which then fits in the last cache
LEAST_MODELS = 8  # per chunk, so that a short run of nested models shares its basis
AUTOMATIC_FITS = 10  # about what the accounts of beta="auto" cost
SPARSE_RULE = Guarded(ExtendedICB())


def _is_guarded_selection(rule: BetaRule) -> bool:
    """A likelihood is computed as named."""
    return rule.is_guarded and rule.criterion is not None and rule.criterion.betas != (0.0,)


class LinearModel(Model):
    """The candidates differ in their columns. By default there is one, with every column."""

    shares_coefficients = True

    def __init__(self, column_sets: ColumnSets | None = None) -> None:
        self.column_sets = column_sets
        if isinstance(column_sets, Sparse):
            self.default_rule = SPARSE_RULE

    @property
    def description(self) -> str:
        return "a linear model"

    def method(self, options: Options) -> Method:
        """It takes every option."""
        return options.method()

    def search(self, data: Data, method: Method, rules: Sequence[BetaRule]) -> Search:
        if not method.family.location_scale or data.scale_x is not None:
            self.require_one_scale(rules)
        sets, formulas = self.column_sets, data.design.formula_models
        if sets is None and formulas is not None and len(formulas) > 1:
            return from_predictors(data.schema, list(formulas.values()), tuple(formulas))
        if sets is not None and isinstance(sets, Stepwise | Sparse):
            return sets
        return resolve(sets, data.design.schema)

    def company(self, task: Task, rule: BetaRule) -> Hashable:
        plan, _ = make_plan(task.method, (rule,))
        in_lockstep = task.data.is_batch and kernel_plan(plan, task.data).suits_lockstep
        return in_lockstep, _is_guarded_selection(rule)

    def prepare(self, task: Task) -> Iterable[tuple[Replicates, Task]]:
        data, method = task.data, task.method
        if data.cells is not None and not method.family.location_scale:
            task = task._replace(data=without_idle_cells(data, method.family))
        has_wider_family = may_widen(method, data) and method.family.wide() is not None
        if has_wider_family and _is_guarded_selection(task.rules[0]):
            return guards.by_family(self, task)
        return ((ALL, task),)

    def chunking(self, data: Data, candidates: Candidates, plan: Plan) -> Chunking:
        (count, width), known_scale = candidates.columns.shape, plan.method.known_scale
        in_lockstep = data.is_batch and kernels.can_run_in_lockstep(
            kernel_plan(plan, data), data, width, known_scale
        )
        team, slots = kernels.TEAM_SIZE if in_lockstep else 1, plan.slots
        path = slots if plan.grids else AUTOMATIC_FITS
        # A rough count of operations. The search costs ten fits, and a pass's overhead 100 rows.
        work = (path + 10) * (data.x.shape[1] + 100) * (width * width + 50) / 8
        fits = int(min(CHUNK_WORK / work, CHUNK_NUMBERS / (slots * (width + 10))))
        step, tables = max(fits // team, LEAST_MODELS), list[slice | Indices]()
        if data.cells is None or count == 1:
            tables += [slice(first, first + step) for first in range(0, count, step)]
        else:
            for alike in alike_models(data, candidates.columns):
                tables += np.split(alike, range(step, len(alike), step))
        return Chunking(max(fits // (count * team), 1) * team, tables, team)

    def solve(
        self, data: Data, candidates: Candidates, models: slice | Indices, plan: Plan, n_jobs: int
    ) -> list[LinearSolutions]:
        fits = fit_models(data, candidates, candidates.columns[models], plan, n_jobs)
        source = self, data, candidates, models
        if len(plan.grids) < 2:
            return [LinearSolutions(fits, plan, 0, source)]
        return [LinearSolutions(fits, plan, grid, source) for grid in range(len(plan.grids))]

    def review(self, choice: Choice, n_jobs: int) -> Iterable[tuple[Replicates, Choice]]:
        if isinstance(choice.rule, AutoBeta):
            return guards.in_best_family(self, choice, n_jobs)
        if _is_guarded_selection(choice.rule):
            return guards.guarded(_Unguarded(self.column_sets), choice, n_jobs)
        return ((ALL, choice),)

    def result(self, choice: Choice, model: int) -> LinearFit:
        return linear_fit(self, choice, model)

    def failure(self, choice: Choice) -> FitError:
        return explain_failure(choice)

    def estimates(self, choice: Choice) -> LinearEstimates:
        return LinearEstimates(self, choice)

    def average(self, choice: Choice, best: LinearFit) -> Predictor:
        return best.predictor._replace(linear=predictor_of(choice))


class _Unguarded(LinearModel):
    def prepare(self, task: Task) -> Iterable[tuple[Replicates, Task]]:
        return ((ALL, task),)

    def review(self, choice: Choice, n_jobs: int) -> Iterable[tuple[Replicates, Choice]]:
        return ((ALL, choice),)


EVERY_COLUMN = LinearModel()
