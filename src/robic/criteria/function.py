"""Any function of a `Fit` as a criterion."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from robic._typing import Floats
from robic.criteria.base import DEFAULT_BETAS, Criterion
from robic.criteria.evidence import Evidence

CriterionLike = Criterion | Callable[[Any], float]  # what the public calls take


@dataclass(frozen=True, repr=False)
class _NameOnceStored:
    """Calls a function, which a pickle leaves out: a lambda could not be stored."""

    name: str
    function: Callable[[Any], float] | None = None

    def __call__(self, fit: Any) -> float:
        if self.function is None:
            raise ValueError(f"a pickled result keeps only the name of its criterion, {self.name}")
        return self.function(fit)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return type(self), (self.name,)

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True)
class FitCriterion(Criterion):
    """A function of a `Fit`, to be minimised. Passing the function itself takes the default grid.

    It is called for every fit that converged, one at a time. Subclass `Criterion` for full speed.

    Parameters
    ----------
    function : callable
        Takes a `Fit` and returns a number. NaN or +inf rules that fit out.
    betas : iterable of float, default 0.1, 0.3, ..., 1.9
        The robustness levels to choose among.

    Examples
    --------
    >>> rule = robic.FitCriterion(lambda fit: fit.ic(1.0) + len(fit.coef), betas=[0.5, 1.0])
    >>> robic.select(robic.datasets.hbk(), "y", robic.all_subsets(), rule).model
    ()
    """

    function: Callable[[Any], float]
    betas: tuple[float, ...] = DEFAULT_BETAS
    requests = ()

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(f"FitCriterion needs a function of a Fit, not {self.function!r}")
        super().__post_init__()

    def values(self, evidence: Evidence) -> Floats:
        """The function's, in whatever units it has."""
        converged = evidence.converged
        values = np.full(converged.shape, np.nan)
        for replicate, model, at in np.argwhere(converged).tolist():
            value = self.function(evidence.fit(replicate, model, at))
            if isinstance(value, np.ndarray) and value.size == 1:
                value = value.item()
            if not isinstance(value, Real | np.bool_):
                raise TypeError(
                    f"a criterion must return one number for a Fit, not {type(value).__name__}"
                )
            values[replicate, model, at] = value
        return values


def for_results(criterion: Criterion) -> Criterion:
    """What results keep of it. They are lazy, and a user's own may change later."""
    if not isinstance(criterion, FitCriterion):
        return copy.copy(criterion) if type(criterion).values is Criterion.values else criterion
    if isinstance(function := criterion.function, _NameOnceStored):
        return criterion
    name = getattr(function, "__name__", type(function).__name__)
    return replace(criterion, function=_NameOnceStored(name, function))
