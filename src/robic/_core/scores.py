"""What is kept of the fits once a criterion has scored them: each model at its best beta."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from robic._typing import Codes, Floats, Indices
from robic.criteria.base import Contenders


@dataclass(slots=True)
class DataSummary:
    """What the kernels learnt about each of R data sets."""

    numbers: NDArray[np.void]  # (R,), with the fields of `DataSummary` in the kernels
    scaling: Floats  # see `LinearPredictor`
    rows_off_centre: Indices  # (R, predictors); exact only where they are few

    def arrays(self) -> tuple[NDArray, ...]:
        return self.numbers, self.scaling, self.rows_off_centre

    @property
    def rows(self) -> Floats:
        return self.numbers["total_weight"]

    @property
    def log_unit(self) -> Floats:
        return self.numbers["log_unit"]

    @property
    def unusable(self) -> NDArray[np.intc]:
        return self.numbers["unusable"]


@dataclass(slots=True)
class Scores:
    """One criterion on R replicates and M models, before its joint penalty. All is standardised."""

    values: Floats  # (R, M, betas): +inf where not admissible, -inf where exact
    status: Codes  # likewise
    best: Floats  # (R, M): this and the rest are at each model's best beta
    beta_index: Indices
    coef: Floats  # (R, M, widest)
    dispersion: Floats
    rank: Indices
    data: DataSummary
    decision: NDArray[np.void] | None = None  # `Decision` in the kernels, where they made any
    trend: Floats | None = None  # like `coef`: the index that an automatic variance model follows
    scale_coef: Floats | None = None  # (R, M, columns): the user's; NaN without a variance model
    coefficient_trace: Floats | None = None  # where the criterion asks for it
    reviewed_status: Codes | None = None  # at a given beta: what a guarded rule would make of it
    # Set by dense_core.py. Where the first is not NaN, `coef` and `dispersion` are those of a fit
    # at that beta; the second keeps the dispersion at the best beta.
    refit_beta: Floats | None = None
    best_dispersion: Floats | None = None

    def per_model(self) -> dict[str, NDArray]:
        """The arrays whose first axes are (R, M)."""
        found = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in found.items() if isinstance(value, np.ndarray)}

    def replicates(self, which: slice | Indices) -> "Scores":
        arrays = {name: array[which] for name, array in self.per_model().items()}
        return Scores(**arrays, data=DataSummary(*(array[which] for array in self.data.arrays())))

    def in_order(self, models: Indices) -> "Scores":
        arrays = {name: array.take(models, 1) for name, array in self.per_model().items()}
        return Scores(**arrays, data=self.data)

    def of_models(self, models: Indices) -> "Scores":
        """Of one model on each replicate, so that M is 1."""
        if self.best.shape[1] == 1:
            return self
        cells = np.arange(len(models))[:, None], models[:, None]
        arrays = {name: array[cells] for name, array in self.per_model().items()}
        return Scores(**arrays, data=self.data)

    def contenders(self, estimates_dispersion: bool) -> Contenders | None:
        """None for a criterion that has no use for them."""
        if self.coefficient_trace is None:
            return None
        parameters = self.rank.astype(float) + estimates_dispersion
        return Contenders(self.best, parameters, self.coefficient_trace, self.data.rows[:, None])


def join_models(parts: Sequence[Scores]) -> Scores:
    """The scores of several tables of models on the same replicates."""
    if len(parts) == 1:
        return parts[0]
    arrays = [part.per_model() for part in parts]
    joined = {name: np.concatenate([each[name] for each in arrays], 1) for name in arrays[0]}
    parts[0].data.unusable[:] = np.any([part.data.unusable for part in parts], 0)
    return Scores(**joined, data=parts[0].data)
