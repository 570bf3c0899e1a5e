"""Single solutions, as the table that the engine reads."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robic._method import Method
from robic._typing import Floats
from robic.criteria.evidence import Request
from robic.engine.scores import Solutions
from robic.errors import CONVERGED

STATISTICS = (
    "loss", "empirical_trace", "expected_trace", "coefficient_trace", "second_derivative",
    "squared_derivative", "total_variance",
)  # fmt: skip
_STATISTICS = np.dtype([(name, float) for name in STATISTICS])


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


class SolutionTable(Solutions):
    """Of one data set."""

    def __init__(
        self,
        table: Sequence[Sequence[Solution]],
        method: Method,
        requests: Sequence[Request],
        summary: NDArray[np.void],
        result: Callable[[int, Solution], Any],
    ) -> None:
        """`table` is by model, then by beta. `result` takes a model's position and a solution."""
        self._table, self._requests, self._result = table, requests, result
        self.method, self.summary, self.per_replicate = method, summary, {}
        # By status, the first reason that a model's fits give.
        reasons = [{one.status: one.reason for one in row[::-1] if one.reason} for row in table]
        self.per_model = {"reasons": np.array([reasons], object)}
        self.status = self._each("status", np.int8)
        self.rank = np.array([[max(one.parameters for one in row) for row in table]], np.intp)
        solutions = np.fromiter((one for row in table for one in row), object, self.status.size)
        self.per_fit = {
            "solution": solutions.reshape(self.status.shape),
            "beta": self._each("beta"),
        }

    def _each(self, field: str, dtype: Any = float) -> NDArray:
        return np.array([[[getattr(one, field) for one in row] for row in self._table]], dtype)

    @property
    def scale(self) -> Floats:
        return np.where(self.converged, self._each("scale") / np.exp(self.log_unit), 1.0)

    def statistics(self, request: Request) -> NDArray[np.void]:
        at = self._requests.index(request)

        def record(solution: Solution) -> tuple[float, ...]:
            found = solution.statistics[at] if solution.status == CONVERGED else {}
            return tuple(found.get(name, np.nan) for name in STATISTICS)

        return np.array([[list(map(record, row)) for row in self._table]], _STATISTICS)

    def theta(self) -> Floats:
        return np.array([[[[*one.coef, one.scale] for one in self._table[0]]]])

    def fit(self, replicate: int, model: int, beta_index: int) -> Any:
        return self._result(model, self._table[model][beta_index])
