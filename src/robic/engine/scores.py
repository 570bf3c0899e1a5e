"""A model's fits on one grid of beta, and what is kept of them once a rule has scored them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robic._backend import kernels
from robic._method import Method
from robic._typing import Codes, Floats, Indices, Mask
from robic.criteria.evidence import Request
from robic.engine.rules import BetaRule
from robic.errors import CONVERGED

Arrays = dict[str, Any]
# Of each data set, as `DataSummary` in the kernels. Statistics are those of y in units of
# exp(log_unit). A data set is unusable if it holds a value that cannot be fitted.
SUMMARY = np.dtype([("total_weight", float), ("log_unit", float), ("unusable", np.intc)], True)
ONE_SLOT = (0.0,)  # the betas break only ties, which one fit cannot have


class Solutions(ABC):
    """The table of R replicates by M models by the betas of one grid: a criterion's `Evidence`.

    The engine slices and joins the model's own arrays without reading them, with two exceptions.
    Under "beta" is a beta that the model settled itself. The last axis of "coef" follows the
    columns of the table of candidates.
    """

    method: Method
    status: Codes  # (R, M, betas), contiguous
    rank: Indices  # (R, M), contiguous: the number of parameters, without the `dispersions`
    dispersions: int = 0  # parameters that every model has, and that a search does not count
    summary: NDArray[np.void]  # (R,)
    per_fit: Arrays  # the model's own, each (R, M, betas, ...)
    per_model: Arrays  # (R, M, ...)
    per_replicate: Arrays  # (R, ...)

    @property
    def rows(self) -> Floats:
        return self.summary["total_weight"][:, None, None]

    @property
    def log_unit(self) -> Floats:
        return self.summary["log_unit"][:, None, None]

    @property
    def converged(self) -> Mask:
        return self.status == CONVERGED

    @property
    def parameter_count(self) -> Indices:
        return self.rank[..., None] + self.dispersions

    @property
    def user_scale(self) -> Floats:
        return self.scale * np.exp(self.log_unit)

    @property
    @abstractmethod
    def scale(self) -> Floats: ...

    @abstractmethod
    def statistics(self, request: Request) -> NDArray[np.void]: ...

    @abstractmethod
    def theta(self) -> Floats: ...

    @abstractmethod
    def fit(self, replicate: int, model: int, beta_index: int) -> Any: ...


@dataclass(slots=True)
class Scores:
    """One rule on R replicates and M models, before any joint penalty. All is standardised."""

    values: Floats  # (R, M, betas): +inf where not admissible, -inf where exact
    status: Codes  # likewise
    best: Floats  # (R, M): this and `per_model` are at each model's best beta
    beta_index: Indices
    rank: Indices
    per_model: Arrays  # with "coefficient_trace", where the criterion asks for it
    summary: NDArray[np.void]
    per_replicate: Arrays
    dispersions: int

    @property
    def rows(self) -> Floats:
        return self.summary["total_weight"]

    @property
    def log_unit(self) -> Floats:
        return self.summary["log_unit"]

    def replicates(self, which: slice | Indices) -> "Scores":
        return combined(
            [self], lambda _, arrays: arrays[0][which], lambda _, arrays: arrays[0][which]
        )

    def in_order(self, models: Indices) -> "Scores":
        return combined([self], lambda _, arrays: arrays[0].take(models, 1))

    def of_models(self, models: Indices) -> "Scores":
        """Of one model on each replicate, so that M is 1."""
        if self.best.shape[1] == 1:
            return self
        cells = np.arange(len(models))[:, None], models[:, None]
        return combined([self], lambda _, arrays: arrays[0][cells])


Combine = Callable[[str, list[Any]], Any]  # takes an array's name, and that array of each part


def _first(name: str, arrays: list[Any]) -> Any:
    return arrays[0]


def combined(parts: Sequence[Scores], of_models: Combine, of_data: Combine = _first) -> Scores:
    """One function makes each array whose first axes are (R, M), and the other the rest."""
    first = parts[0]
    values, status, best, beta_index, rank = (
        of_models(name, [getattr(part, name) for part in parts])
        for name in ("values", "status", "best", "beta_index", "rank")
    )
    return Scores(
        values, status, best, beta_index, rank,
        {key: of_models(key, [p.per_model[key] for p in parts]) for key in first.per_model},
        of_data("summary", [part.summary for part in parts]),
        {key: of_data(key, [p.per_replicate[key] for p in parts]) for key in first.per_replicate},
        first.dispersions,
    )  # fmt: skip


def join_models(parts: Sequence[Scores]) -> Scores:
    """The scores of several tables of models on the same replicates."""
    if len(parts) == 1:
        return parts[0]
    joined = combined(parts, lambda _, arrays: np.concatenate(arrays, 1))
    joined.summary["unusable"] = np.any([part.summary["unusable"] for part in parts], 0)
    return joined


def score(solutions: Solutions, rule: BetaRule) -> Scores:
    """Keeps each model's fit at its best beta."""
    criterion, status, per_fit = rule.criterion, solutions.status, solutions.per_fit
    if criterion is None:
        best = kernels.best_betas(status, None, ONE_SLOT)
    else:
        best = kernels.best_betas(status, criterion.values(solutions), criterion.betas)
        if (request := criterion.unit_request) is not None:
            traces = solutions.statistics(request)["coefficient_trace"]
            per_fit = per_fit | {"coefficient_trace": traces}
    kept = solutions.per_model.copy()
    if (slots := status.shape[2]) == 1:
        for name, array in per_fit.items():
            kept[name] = array[:, :, 0]
    else:
        cells = np.arange(0, status.size, slots).reshape(best[3].shape) + best[3]
        for name, array in per_fit.items():
            kept[name] = array.reshape(status.size, *array.shape[3:]).take(cells, 0)
    return Scores(
        *best, solutions.rank, kept, solutions.summary, solutions.per_replicate,
        solutions.dispersions,
    )  # fmt: skip
