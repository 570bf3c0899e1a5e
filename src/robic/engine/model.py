"""What a kind of model provides. Every call, batch, bootstrap and study knows it only by this."""

import operator
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from robic._method import Method
from robic._typing import Floats, Indices
from robic.data.candidates import Candidates
from robic.data.checks import check_values
from robic.data.column_sets import ColumnSets
from robic.data.data import Data
from robic.data.design import Orientation
from robic.data.options import DEFAULT_OPTIONS, Options
from robic.engine.choice import Choice
from robic.engine.plan import ALL, Plan, Replicates, Search, Task
from robic.engine.rules import DEFAULT_RULE, BetaRule
from robic.engine.scores import Solutions
from robic.errors import FitError
from robic.inference.intervals import StandardErrors

# The options of `fit` that make sense for any model.
SHARED_OPTIONS = frozenset(
    {"divergence", "start", "weights", "missing", "weight_kind", "cluster", "hac"}
)


class Chunking(NamedTuple):
    """How much `solve` takes at a time. Only the cut among the models may affect rounding."""

    replicates: int  # at most
    models: Sequence[slice | Indices]  # their positions among the candidates, each once
    team: int = 1  # the number of replicates that are fitted side by side


class Estimates(ABC):
    """The winners of a choice on R replicates, as batches, bootstraps and studies read them."""

    coef: Floats  # (R, all of the candidates' columns): 0 where absent, and NaN for a failure
    scale: Floats  # (R,)
    dispersion: Floats
    family: Any  # the name of the law that was fitted: one, or one for each replicate
    is_average: bool = False  # `coef` is that of several models, and has no standard errors

    @abstractmethod
    def errors(self, n_jobs: int = 1) -> StandardErrors:
        """Of `coef`."""

    @abstractmethod
    def means(self, x: Floats, offset: Any, trials: Any, which: Indices | None = None) -> Floats:
        """(R, m), at points (R or 1, m, predictors); or by the replicates that `which` lists.

        The offset and the trials broadcast to the result.
        """

    @abstractmethod
    def result(self, replicate: int) -> Any:
        """As a single call gives it, but without a warning. Raises for a failure."""

    @abstractmethod
    def forget_data(self) -> None:
        """Only the attributes and `means` work afterwards."""

    def warnings(self) -> Counter[str]:
        """What single calls would warn of, apart from what `coef` shows."""
        return Counter()


def require_data(kept: Any) -> Any:
    """For `Estimates` that hold None once they have forgotten their data."""
    if kept is None:
        raise ValueError("this needs the data, which the batch did not keep; pass keep_data=True")
    return kept


class Model(ABC):
    """Some candidates that can be compared, and how to fit them."""

    options: ClassVar[frozenset[str]] = SHARED_OPTIONS
    has_response: ClassVar[bool] = True
    has_predictors: bool = True
    allows_threads: ClassVar[bool] = True  # not if it calls a function of the user's
    # Its candidates share their coefficients, so that one which a candidate lacks is 0.
    shares_coefficients: ClassVar[bool] = False
    column_sets: ColumnSets | None = None  # which a formula is encoded for
    default_rule: BetaRule = DEFAULT_RULE  # of `select`

    @property
    @abstractmethod
    def description(self) -> str:
        """For messages, as in "the curve 'decay'"."""

    # Reading a call

    def method(self, options: Options) -> Method:
        """Checks the options that do not depend on the data, and refuses those it cannot use."""
        if all(map(operator.is_, options, DEFAULT_OPTIONS)):  # the loop would show in a small fit
            return options.method()
        for name, value, default in zip(Options._fields, options, DEFAULT_OPTIONS, strict=True):
            is_default = value is default or (isinstance(value, str) and value == default)
            is_harmless = name == "dispersion" and value is False
            if not (is_default or is_harmless or name in self.options):
                self.refuse(**{name: True})
        return options.method()

    def refuse(self, **arguments: Any) -> None:
        """Raises for any of the arguments that was given."""
        for name, value in arguments.items():
            if value is not None:
                raise ValueError(f"{name} does not apply to {self.description}")

    def require_one_scale(self, rules: Sequence[BetaRule]) -> None:
        """For `search` to call where the law is not a Gaussian with one sigma."""
        for rule in rules:
            if rule.criterion is not None and rule.criterion.location_scale_only:
                raise ValueError(
                    f"{type(rule.criterion).__name__} does not apply to this model: it applies to "
                    "the gaussian family only, with one scale"
                )

    def orient(self, X: Any, y: Any) -> tuple[Any, Orientation | None]:
        """X with its rows first, and how it came, if the model needs to know."""
        return X, None

    @abstractmethod
    def search(self, data: Data, method: Method, rules: Sequence[BetaRule]) -> Search:
        """The candidates on this data. Raises if the data or a rule does not suit the model."""

    # Fitting

    def company(self, task: Task, rule: BetaRule) -> Hashable:
        """Criteria of one kind share their fits only where this is the same."""
        return None

    def prepare(self, task: Task) -> Iterable[tuple[Replicates, Task]]:
        """What a guarded rule decides before the fits. Each replicate is in one of the tasks."""
        return ((ALL, task),)

    @abstractmethod
    def chunking(self, data: Data, candidates: Candidates, plan: Plan) -> Chunking: ...

    @abstractmethod
    def solve(
        self, data: Data, candidates: Candidates, models: slice | Indices, plan: Plan, n_jobs: int
    ) -> Sequence[Solutions]:
        """Some of the candidates on every replicate: a table per grid, or the automatic one."""

    def review(self, choice: Choice, n_jobs: int) -> Iterable[tuple[Replicates, Choice]]:
        """What is decided after the choice. Each replicate is in one of the choices."""
        return ((ALL, choice),)

    # Results

    def best(self, choice: Choice) -> Any:
        """The result of a choice on one data set. Its warnings are only among its notes."""
        if choice.totals.item(choice.winner.item()) == np.inf:
            check_values(choice.data, choice.method.family)
            raise self.failure(choice)
        return self.result(choice, choice.winner.item())

    @abstractmethod
    def result(self, choice: Choice, model: int) -> Any:
        """The `Result` of an admissible candidate, on one data set."""

    @abstractmethod
    def failure(self, choice: Choice) -> FitError:
        """Why nothing is admissible on one data set, whose values are all usable."""

    @abstractmethod
    def estimates(self, choice: Choice) -> Estimates: ...

    def why_invalid(self, choice: Choice, model: int) -> str:
        rows, size = choice.data.row_counts(choice.scores.rows), len(choice.candidates.model(model))
        return f"too few rows (n = {rows.item():g}, p = {size})"

    def average(self, choice: Choice, best: Any) -> Any:
        """What gives `coef`, `names` and `predict` where the criterion averages."""
        return best

    def bounds(self, candidates: Candidates) -> Floats | None:
        """(2, all of the columns): the range that each parameter's interval stays in."""
        return None

    def parameters_in(self, value: Any, candidates: Candidates) -> Mapping[str, float] | None:
        """By name, from a truth or a rival's result in a form that is the model's own."""
        return None
