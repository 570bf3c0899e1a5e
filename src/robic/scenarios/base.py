"""What every scenario shares: its settings, the draw of a response, and the least PMSE."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from robic import _limits
from robic._typing import Floats, ModelLabel
from robic.data.column_sets import ColumnSets
from robic.families import FAMILIES, Law
from robic.scenarios.outliers import OUTLIERS, Outliers, Rng

Shape = tuple[int, ...]
MAX_SAMPLE = 2**28  # numbers in one replicate: 2 GiB
ALPHA_RANGE = 1e-8, 100.0  # below, a law is the narrow one; above, nearly every draw is 0
# Of the slopes of log(sigma), summed. Sigma then varies 20-fold per unit of the predictors.
MAX_NOISE_SLOPE = 3.0
# Marks a field that checkpoints store only where it is set, so that adding it changes no identity.
OPTIONAL = {"optional": True}

# Each has unit variance, except the Cauchy, which has unit scale.
NOISE_LAWS: dict[str, Callable[[Rng, Shape], Floats]] = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "laplace": lambda rng, shape: rng.laplace(0, 0.5**0.5, shape),
    "uniform": lambda rng, shape: rng.uniform(-(3**0.5), 3**0.5, shape),
    "t3": lambda rng, shape: rng.standard_t(3, shape) / 3**0.5,
    "t5": lambda rng, shape: rng.standard_t(5, shape) * 0.6**0.5,
    "cauchy": lambda rng, shape: rng.standard_cauchy(shape),
}


class Sample(NamedTuple):
    """What a user's generator returns; a plain tuple will do. PMSE needs the test data.

    Attributes
    ----------
    X : array of shape (n,) or (n, p), or None
    y : array of shape (n,), or None
    X_test : array of shape (m,) or (m, p), optional
    y_test : array of shape (m,), optional
        New responses, or their true means.
    truth : array or any object, optional
        This replicate's true coefficients, intercept first, or whatever the user's measures take.
    """

    X: Any
    y: Any
    X_test: Any = None
    y_test: Any = None
    truth: Any = None


@dataclass(frozen=True, kw_only=True)
class Scenario(ABC):
    """The settings that all built-in scenarios share.

    Parameters
    ----------
    n : int, default 100
        Rows per replicate.
    contamination : float, default 0.1
        Exactly round(contamination * n) rows, the first ones, are outliers.
    outliers : Outliers or {"shift", "spread", "cluster", "leverage"}, default "shift"
        A response that they move out of the family's support is moved back into it.
    noise : float, default 0.2
        Multiplies `noise_law`, in the Gaussian family.
    noise_law : str or callable, default "normal"
        A name in `NOISE_LAWS`, or a function of (rng, shape).
    noise_slope : float or sequence of float, optional
        Unequal variance, in the Gaussian family: the slope of log(sigma) along the first
        predictor, or along each predictor. `noise` is then sigma at the predictors' centre.
    family : str, default "gaussian"
        Outside the Gaussian family, the truth is the linear predictor.
    trials : int, default 1
        Of the binomial families.
    alpha : float, default 0.5
        The dispersion of the families that have one: negbin, betabinomial and gamma.
    test : {"uniform", "train"}, default "uniform"
        The distribution of the test predictors.
    """

    n: int = 100
    contamination: float = 0.1
    outliers: Any = "shift"
    noise: float = 0.2
    noise_law: Any = "normal"
    family: str = "gaussian"
    trials: int = 1
    alpha: float = 0.5
    test: str = "uniform"
    noise_slope: Any = dataclasses.field(default=None, metadata=OPTIONAL)

    def __post_init__(self) -> None:
        if not isinstance(self.outliers, Outliers):
            _limits.set_checked(
                self, outliers=OUTLIERS[_limits.one_of(self.outliers, "outliers", *OUTLIERS)]()
            )
        if not callable(self.noise_law):
            _limits.one_of(self.noise_law, "noise_law", *NOISE_LAWS)
        _limits.one_of(self.family, "family", *FAMILIES)
        _limits.one_of(self.test, "test", "uniform", "train")
        _limits.set_checked(
            self,
            n=_limits.integer(self.n, "n", 1, MAX_SAMPLE // (self.predictors + 1)),
            contamination=_limits.real(self.contamination, "contamination", 0, 1),
            noise=_limits.real(self.noise, "noise", 0),
            trials=_limits.integer(self.trials, "trials", 1, _limits.MAX_TRIALS),
            alpha=_limits.real(self.alpha, "alpha", *ALPHA_RANGE),
            noise_slope=None if self.noise_slope is None else self._checked_noise_slope(),
        )

    def _checked_noise_slope(self) -> float | tuple[float, ...]:
        if not FAMILIES[self.family].location_scale:
            raise ValueError(f"noise_slope applies to the Gaussian family, not to {self.family!r}")
        is_one = not isinstance(self.noise_slope, Iterable) or isinstance(self.noise_slope, str)
        given = [self.noise_slope] if is_one else self.noise_slope
        slopes = tuple(_limits.real(slope, "noise_slope") for slope in given)
        if not self.predictors or not (is_one or len(slopes) == self.predictors):
            raise ValueError(
                f"noise_slope needs one slope per predictor ({self.predictors}), not {len(slopes)}"
            )
        _limits.real(sum(map(abs, slopes)), "the total size of noise_slope", 0, MAX_NOISE_SLOPE)
        return slopes[0] if is_one else slopes

    @property
    def _noise_slopes(self) -> Floats:
        """Of log(sigma), one per predictor."""
        slopes = np.atleast_1d(self.noise_slope or 0.0)
        return np.pad(slopes, (0, self.predictors - len(slopes)))

    def _centred(self, x: Floats) -> Floats:
        """The predictors less their mean."""
        return x

    def noise_at(self, x: Floats) -> Floats:
        """The true scale of the noise, in the Gaussian family.

        Parameters
        ----------
        x : ndarray of shape (..., p)

        Returns
        -------
        ndarray of shape (...)
        """
        if self.noise_slope is None:
            return np.broadcast_to(self.noise, x.shape[:-1])
        return self.noise * np.exp(np.einsum("...j,j", self._centred(x), self._noise_slopes))

    def _law(self, eta: Floats) -> Law:
        return Law(eta, self.trials, self.alpha if FAMILIES[self.family].has_dispersion else 1.0)

    def replace(self, **changes: Any) -> Self:
        """A copy with other settings.

        Parameters
        ----------
        **changes
            The settings to change.

        Returns
        -------
        Scenario
        """
        return dataclasses.replace(self, **changes)

    @property
    @abstractmethod
    def predictors(self) -> int:
        """The number of columns of X."""

    @property
    @abstractmethod
    def true_model(self) -> ModelLabel | None:
        """The degree or the columns of the truth, or None if it has neither."""

    @property
    def true_coef(self) -> Floats | None:
        """The coefficients that `fit` estimates, intercept first, or None if they are unknown."""
        return None

    @property
    @abstractmethod
    def models(self) -> ColumnSets:
        """The candidates that `robic study` uses."""

    @abstractmethod
    def draw_x(self, rng: Rng, count: int) -> Floats:
        """Draw clean predictors.

        Parameters
        ----------
        rng : numpy.random.Generator
        count : int
            Of replicates.

        Returns
        -------
        ndarray of shape (count, n, p)
        """

    @abstractmethod
    def eta(self, x: Floats) -> Floats:
        """The true linear predictor.

        Parameters
        ----------
        x : ndarray of shape (..., p)

        Returns
        -------
        ndarray of shape (...)
        """

    @abstractmethod
    def quadrature(self) -> tuple[Floats, Floats]:
        """Points that stand for the test distribution.

        Returns
        -------
        x : ndarray of shape (m, p)
        weights : ndarray of shape (m,)
            They need not sum to 1.
        """

    def draw(self, rng: Rng, count: int) -> tuple[Floats, Floats]:
        """Draw replicates, outliers included.

        Parameters
        ----------
        rng : numpy.random.Generator
        count : int
            Of replicates.

        Returns
        -------
        x : ndarray of shape (count, n, p)
        y : ndarray of shape (count, n)
        """
        x, family = self.draw_x(rng, count), FAMILIES[self.family]
        if not family.location_scale:
            y = family.draw(rng, self._law(self.eta(x)))
        else:
            law = self.noise_law if callable(self.noise_law) else NOISE_LAWS[self.noise_law]
            y = self.eta(x) + self.noise_at(x) * law(rng, (count, self.n))
        bad = round(self.contamination * self.n)
        self.outliers.spoil(rng, x[:, :bad], y[:, :bad])
        y[:, :bad] = family.nearest_possible(y[:, :bad], self.trials)
        return x, y

    @property
    def calls_user_code(self) -> bool:
        """Whether a draw runs a function or a subclass of the user's, which may keep state."""
        parts = (self, *(getattr(self, field.name) for field in dataclasses.fields(self)))
        return any(
            callable(part) or (isinstance(part, Scenario | Outliers) and not _is_ours(type(part)))
            for part in parts
        )

    def _mean_variance(self, points: Floats, weights: Floats) -> float:
        """Of the noise, over the test distribution."""
        return float(weights @ self.noise_at(points) ** 2)

    @cached_property
    def test_points(self) -> tuple[Floats, Floats, Floats, float]:
        """The points (m, p), their true means (m,), their weights (m,), and the least PMSE."""
        (x, weights), family = self.quadrature(), FAMILIES[self.family]
        weights, eta = weights / weights.sum(), self.eta(x)
        if not family.location_scale:
            least_pmse = float(weights @ family.variance(self._law(eta)))
        elif self.noise_slope is None:
            least_pmse = self.noise**2
        else:
            least_pmse = self._mean_variance(x, weights)
        return x, family.mean(eta, self.trials), weights, least_pmse


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("robic.scenarios.")


def checked_truth(values: Iterable[float], most: int) -> tuple[float, ...]:
    """An intercept and at most `most` slopes."""
    coef = tuple(_limits.real(value, "each coefficient of the truth") for value in values)
    _limits.integer(len(coef), "the number of coefficients", 1, most + 1)
    return coef
