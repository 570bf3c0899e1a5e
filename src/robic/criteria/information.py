"""IC_B, and the published criteria that are special cases of it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from robic import _limits
from robic._backend import kernels
from robic._method import Method
from robic._typing import Floats
from robic.criteria.base import DEFAULT_BETAS, Criterion
from robic.criteria.evidence import Evidence, Request


class InformationCriterion(Criterion):
    """2 sum(rho_B) + a multiple of tr(G inverse(H)).

    Attributes
    ----------
    B : float
        The power of the loss that judges every fit.
    """

    B: float

    def __post_init__(self) -> None:
        _limits.set_checked(self, B=_limits.power(self.B, "B"))
        super().__post_init__()

    @property
    def requests(self) -> tuple[Request, ...]:
        """The empirical trace, unless a subclass asks for the expected one."""
        return (Request("empirical_trace", self.B),)

    def multiplier(self, rows: Any) -> Any:
        """What the trace is multiplied by.

        Parameters
        ----------
        rows : float or ndarray
            The total weight.
        """
        return 2.0

    def formula(self, statistics: Any, rows: Any) -> Any:
        """The criterion of one fit or of many.

        Parameters
        ----------
        statistics : structured array
            With the loss and the trace that `requests` names.
        rows : float or ndarray
            The total weight.
        """
        trace = statistics[self.requests[0].measure]
        return 2 * statistics["loss"] + self.multiplier(rows) * trace

    def values(self, evidence: Evidence) -> Floats:
        """`formula` at every fit."""
        return self.formula(evidence.statistics(self.requests[0]), evidence.rows)

    def in_user_units(
        self, values: Floats, method: Method, log_unit: Floats, rows: Floats
    ) -> Floats:
        """The values are ranked without their constant, which extreme units would make huge."""
        return kernels.to_user_units(values, method.divergence, self.B, log_unit, rows)


@dataclass(frozen=True)
class ICB(InformationCriterion):
    """Okuno and Shimodaira's IC_B: fit with each beta, and judge every fit with the same B.

    Parameters
    ----------
    B : float, default 1.0
        The power of the judging loss.
    betas : iterable of float, default 0.1, 0.3, ..., 1.9
        The robustness levels to choose among.
    penalty : {"empirical", "expected"}, default "empirical"
        "expected" takes G and H as expectations under the fitted model, which overfits less. That
        variant is robic's own.

    Examples
    --------
    >>> phones = robic.datasets.phones()
    >>> rule = robic.ICB(betas=[0.5, 1.0])
    >>> robic.select(phones["year"], phones["calls"], robic.polynomials([0, 1]), rule).model
    1
    """

    B: float = 1.0
    betas: tuple[float, ...] = DEFAULT_BETAS
    penalty: str = "empirical"

    def __post_init__(self) -> None:
        super().__post_init__()
        _limits.one_of(self.penalty, "penalty", "empirical", "expected")

    @property
    def requests(self) -> tuple[Request, ...]:
        """The trace that `penalty` names."""
        expected = self.penalty == "expected"
        return (Request("expected_trace" if expected else "empirical_trace", self.B),)


@dataclass(frozen=True)
class GIC(InformationCriterion):
    """Konishi and Kitagawa's GIC: robust fits, judged by their likelihood. Not robust.

    Parameters
    ----------
    betas : iterable of float, default 0.1, 0.3, ..., 1.9
        The robustness levels to choose among.
    """

    betas: tuple[float, ...] = DEFAULT_BETAS
    B = 0.0


@dataclass(frozen=True)
class AICR(InformationCriterion):
    """Ronchetti's robust AIC: fit and judge with one beta.

    Parameters
    ----------
    beta : float
        The robustness level.
    """

    beta: float

    def __post_init__(self) -> None:
        beta = _limits.power(self.beta, "beta")
        _limits.set_checked(self, beta=beta, B=beta, betas=(beta,))


@dataclass(frozen=True)
class TIC(InformationCriterion):
    """Takeuchi's criterion, on maximum likelihood fits. Not robust."""

    B = 0.0
    betas = (0.0,)


@dataclass(frozen=True)
class AIC(TIC):
    """Akaike's criterion, on maximum likelihood fits. Not robust."""

    @property
    def requests(self) -> tuple[Request, ...]:
        """At beta = B = 0 the expected trace is the number of parameters."""
        return (Request("expected_trace", 0.0),)


@dataclass(frozen=True)
class BIC(AIC):
    """Schwarz's criterion, on maximum likelihood fits. Not robust."""

    def multiplier(self, rows: Any) -> Any:
        """log n."""
        return np.log(np.maximum(rows, 1))
