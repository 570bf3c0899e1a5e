"""Selection rules. Each has its own grid of beta, asks the kernels for measures of every fit,
and turns those into values, of which the least wins."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from itertools import islice
from typing import Any, ClassVar, Protocol

import numpy as np

from robic import _limits
from robic._options import Method
from robic._typing import Floats

DEFAULT_BETAS = tuple(round(0.1 + 0.2 * step, 1) for step in range(10))
FINE_BETAS = tuple(step / 100 for step in range(101))


class Measure(IntEnum):
    """What the kernels can compute from a fit; `_ext/judge.pxd` lists the marks of each."""

    NOTHING = 0
    EMPIRICAL_TRACE = 1
    EXPECTED_TRACE = 2
    H_SCORE = 3
    TOTAL_VARIANCE = 4


Need = tuple[Measure, float | None]  # a measure and its power; None is the fit's own beta


class Evidence(Protocol):
    """The fits on one criterion's grid. Arrays broadcast to (replicates, models, betas)."""

    @property
    def rows(self) -> Floats: ...

    @property
    def log_unit(self) -> Floats: ...

    @property
    def scale(self) -> Floats: ...

    @property
    def method(self) -> Method: ...

    def marks(self, need: Need) -> Floats:
        """In standardised units, with a leading axis of three. NaN unless the fit converged."""

    def parameters(self) -> Floats:
        """The user's coefficients and then sigma, on a last axis."""


def _grid(betas: Any) -> tuple[float, ...]:
    listed = betas if isinstance(betas, Iterable) and not isinstance(betas, str) else [betas]
    grid = tuple(_limits.power(beta, "beta") for beta in islice(listed, _limits.MAX_BETAS + 1))
    _limits.integer(len(grid), "the number of betas", 1, _limits.MAX_BETAS)
    if len(set(grid)) < len(grid):
        raise ValueError("betas must be distinct")
    return grid


class Criterion(ABC):
    betas: tuple[float, ...]
    gaussian_only: ClassVar[bool] = False
    compares_models: ClassVar[bool] = True

    def __post_init__(self) -> None:
        _limits.set_checked(self, betas=_grid(self.betas))

    @property
    @abstractmethod
    def needs(self) -> tuple[Need, ...]: ...

    @abstractmethod
    def values(self, evidence: Evidence) -> Floats:
        """What candidates are ranked by."""

    @property
    def unit_need(self) -> Need | None:
        """For a rule that counts in units of one coefficient's trace, which is its third mark."""
        return None

    def price(self, rows: Floats) -> Floats | None:
        """What each parameter costs on top of `values`, in the unit of the best fit by them."""
        return None

    def reported(self, values: Floats, method: Method, log_unit: Any, rows: Any) -> Floats:
        """The values in the user's units."""
        return values


class Penalised(Criterion):
    """2 sum(rho_B) + a multiple of a trace."""

    B: float
    measure: ClassVar[Measure] = Measure.EMPIRICAL_TRACE

    def __post_init__(self) -> None:
        _limits.set_checked(self, B=_limits.power(self.B, "B"))
        super().__post_init__()

    def multiplier(self, rows: Floats) -> Floats | float:
        return 2.0

    @property
    def needs(self) -> tuple[Need, ...]:
        return ((self.measure, self.B),)

    def values(self, evidence: Evidence) -> Floats:
        marks = evidence.marks(self.needs[0])
        return 2 * marks[0] + self.multiplier(evidence.rows) * marks[1]

    def reported(self, values: Floats, method: Method, log_unit: Any, rows: Any) -> Floats:
        return method.rescaled(values, self.B, log_unit, rows)


@dataclass(frozen=True)
class ICB(Penalised):
    """Okuno and Shimodaira's IC_B: fit with each beta, judge every fit with the same B.

    `penalty="expected"` takes G and H as expectations under the fitted model, which overfits
    less. That variant is robic's own.
    """

    B: float = 1.0
    betas: tuple[float, ...] = DEFAULT_BETAS
    penalty: str = "empirical"

    def __post_init__(self) -> None:
        super().__post_init__()
        _limits.one_of(self.penalty, "penalty", "empirical", "expected")

    @property
    def needs(self) -> tuple[Need, ...]:
        return ((Measure.EXPECTED_TRACE if self.penalty == "expected" else self.measure, self.B),)


@dataclass(frozen=True)
class GIC(Penalised):
    """Konishi and Kitagawa's GIC: robust fits, judged by their likelihood. Not robust."""

    betas: tuple[float, ...] = DEFAULT_BETAS
    B = 0.0


@dataclass(frozen=True)
class AICR(Penalised):
    """Ronchetti's robust AIC: fit and judge with one beta."""

    beta: float

    def __post_init__(self) -> None:
        beta = _limits.power(self.beta, "beta")
        _limits.set_checked(self, beta=beta, B=beta, betas=(beta,))


@dataclass(frozen=True)
class TIC(Penalised):
    """Takeuchi's criterion, on maximum likelihood fits."""

    B = 0.0
    betas = (0.0,)


@dataclass(frozen=True)
class AIC(TIC):
    """Akaike's criterion, on maximum likelihood fits."""

    measure = Measure.EXPECTED_TRACE  # which at beta = B = 0 is the number of parameters


@dataclass(frozen=True)
class BIC(AIC):
    """Schwarz's criterion, on maximum likelihood fits."""

    def multiplier(self, rows: Floats) -> Floats | float:
        return np.log(np.maximum(rows, 1))


@dataclass(frozen=True)
class ConsistentICB(Penalised):
    """A BIC for robust fits, to find the true model. robic's own.

    It is IC_B with the expected trace, whose multiplier rises from 2 to log n + surcharge. A
    trace shrinks as sigma grows, so the rise is charged at a common sigma, or it would favour fits
    that swallow the outliers; docs/rules.md has the formula. At beta = B = 0 this is BIC.

    The surcharge is B by default, since a robust criterion has longer tails in small samples.
    """

    B: float = 0.85
    betas: tuple[float, ...] = DEFAULT_BETAS
    surcharge: float | None = None
    measure = Measure.EXPECTED_TRACE

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.surcharge is not None:
            _limits.set_checked(self, surcharge=_limits.real(self.surcharge, "surcharge"))

    @property
    def unit_need(self) -> Need:
        return self.needs[0]

    def price(self, rows: Floats) -> Floats:
        surcharge = self.B if self.surcharge is None else self.surcharge
        return np.log(np.maximum(rows, 1)) - 2 + surcharge

    def values(self, evidence: Evidence) -> Floats:
        expected, trace = super().values(evidence), evidence.marks(self.needs[0])[1]
        pilot = np.fmin(expected, np.inf).argmin(2)[..., None]
        ratio = evidence.scale / np.take_along_axis(evidence.scale, pilot, 2)
        with np.errstate(over="ignore", invalid="ignore"):
            rise = trace * ratio ** evidence.method.decay(self.B) - np.take_along_axis(
                trace, pilot, 2
            )
        return expected + self.price(evidence.rows) * rise


@dataclass(frozen=True)
class Averaged(Criterion):
    """An average of the candidates, weighted by a criterion, for prediction. robic's own."""

    criterion: Penalised = ConsistentICB(surcharge=0.3)

    def __post_init__(self) -> None:
        if not isinstance(self.criterion, Penalised):
            raise TypeError(f"Averaged needs an information criterion, not {self.criterion!r}")
        _limits.set_checked(self, betas=self.criterion.betas)

    @property
    def unit_need(self) -> Need:
        return Measure.EXPECTED_TRACE, self.criterion.B

    def price(self, rows: Floats) -> Floats | None:
        return self.criterion.price(rows)

    @property
    def needs(self) -> tuple[Need, ...]:
        return (*self.criterion.needs, self.unit_need)

    def values(self, evidence: Evidence) -> Floats:
        return self.criterion.values(evidence)

    def reported(self, values: Floats, method: Method, log_unit: Any, rows: Any) -> Floats:
        return self.criterion.reported(values, method, log_unit, rows)


@dataclass(frozen=True)
class HScore(Criterion):
    """Sugasawa and Yonekura's Hyvarinen score for beta. As published, it depends on y's units."""

    betas: tuple[float, ...] = FINE_BETAS
    gaussian_only = True

    @property
    def needs(self) -> tuple[Need, ...]:
        return ((Measure.H_SCORE, None),)

    def values(self, evidence: Evidence) -> Floats:
        # The common factor unit ** -2 is left for `reported`.
        second, squared_first, _ = evidence.marks(self.needs[0])
        decay = np.array([evidence.method.decay(beta) for beta in self.betas])
        with np.errstate(over="ignore", invalid="ignore"):
            size = np.exp(-decay * evidence.log_unit)
            return size * (2 * second + size * squared_first) / evidence.rows

    def reported(self, values: Floats, method: Method, log_unit: Any, rows: Any) -> Floats:
        with np.errstate(over="ignore"):
            return values * np.exp(np.clip(-2 * log_unit, -700, 700))


@dataclass(frozen=True)
class WarwickJones(Criterion):
    """The iterated Warwick-Jones choice of beta (Basak, Basu and Jones), for one model.

    It minimises the estimated mean squared error of (coefficients, sigma) about a pilot, and
    makes the winner the next pilot. The first pilot has the largest admissible beta.
    """

    betas: tuple[float, ...] = FINE_BETAS
    gaussian_only = True
    compares_models = False

    @property
    def needs(self) -> tuple[Need, ...]:
        return ((Measure.TOTAL_VARIANCE, None),)

    def values(self, evidence: Evidence) -> Floats:
        variance = evidence.marks(self.needs[0])[0]
        theta = np.nan_to_num(evidence.parameters())
        pilot = np.where(np.isnan(variance), -1, self.betas).argmax(-1)
        for _ in self.betas:  # each new pilot has a smaller variance, so none returns
            with np.errstate(over="ignore"):
                bias = theta - np.take_along_axis(theta, pilot[..., None, None], 2)
                values = variance + (bias * bias).sum(-1)
            previous, pilot = pilot, np.fmin(values, np.inf).argmin(-1)
            if (pilot == previous).all():
                break
        return values


@dataclass(frozen=True)
class FixedBeta(Criterion):
    """No choice at all: what `fit` uses at a given beta."""

    betas: tuple[float, ...]

    @property
    def needs(self) -> tuple[Need, ...]:
        return ()

    def values(self, evidence: Evidence) -> Floats:
        return np.zeros_like(evidence.rows)
