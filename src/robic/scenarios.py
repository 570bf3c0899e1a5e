"""Data-generating processes for `robic.simulate`.

PMSE is the expected squared error of the predicted mean against a new clean response, with the
predictors from the test distribution: the response's variance plus E(predicted - true mean)^2.
For binary data that is the Brier score.
"""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.polynomial import hermite_e, legendre
from numpy.polynomial.polynomial import polyval

from robic import _limits
from robic._typing import Floats, ModelLabel
from robic.families import FAMILIES, Law
from robic.models import Models, all_subsets, polynomials

Rng = np.random.Generator
Shape = tuple[int, ...]
MAX_SAMPLE = 2**28  # numbers in one replicate: 2 GiB
ALPHA_RANGE = 1e-8, 100.0  # below, a law is the narrow one; above, nearly every draw is 0

# Each has unit variance, except the Cauchy, which has unit scale.
NOISE_LAWS: dict[str, Callable[[Rng, Shape], Floats]] = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "laplace": lambda rng, shape: rng.laplace(0, 0.5**0.5, shape),
    "uniform": lambda rng, shape: rng.uniform(-(3**0.5), 3**0.5, shape),
    "t3": lambda rng, shape: rng.standard_t(3, shape) / 3**0.5,
    "t5": lambda rng, shape: rng.standard_t(5, shape) * 0.6**0.5,
    "cauchy": lambda rng, shape: rng.standard_cauchy(shape),
}


class Outliers(ABC):
    """A way to contaminate rows. A subclass is a frozen dataclass of numbers, with `spoil`."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            low = 0 if name.endswith("sd") else -np.inf
            _limits.set_checked(self, **{name: _limits.real(value, name, low)})

    @abstractmethod
    def spoil(self, rng: Rng, x: Floats, y: Floats) -> None:
        """Contaminate rows in place.

        Parameters
        ----------
        rng : numpy.random.Generator
        x : ndarray of shape (R, m, p)
        y : ndarray of shape (R, m)
            The m outlying rows of R replicates.
        """


@dataclass(frozen=True)
class Shift(Outliers):
    """Adds `size` to y.

    Parameters
    ----------
    size : float, default 3
    """

    size: float = 3.0

    def spoil(self, rng: Rng, x: Floats, y: Floats) -> None:
        """See `Outliers.spoil`."""
        y += self.size


@dataclass(frozen=True)
class Spread(Outliers):
    """Adds N(0, sd^2) to y.

    Parameters
    ----------
    sd : float, default 3
    """

    sd: float = 3.0

    def spoil(self, rng: Rng, x: Floats, y: Floats) -> None:
        """See `Outliers.spoil`."""
        y += rng.normal(0, self.sd, y.shape)


@dataclass(frozen=True)
class Cluster(Outliers):
    """Replaces y by N(y, sd^2), whatever x is.

    Parameters
    ----------
    y : float, default 3
    sd : float, default 0.2
    """

    y: float = 3.0
    sd: float = 0.2

    def spoil(self, rng: Rng, x: Floats, y: Floats) -> None:
        """See `Outliers.spoil`."""
        y[:] = rng.normal(self.y, self.sd, y.shape)


@dataclass(frozen=True)
class Leverage(Outliers):
    """Replaces every predictor by N(x, x_sd^2), and y by N(y, sd^2).

    Parameters
    ----------
    x : float, default 1.1
    y : float, default -3
    x_sd : float, default 0.05
    sd : float, default 0.2
    """

    x: float = 1.1
    y: float = -3.0
    x_sd: float = 0.05
    sd: float = 0.2

    def spoil(self, rng: Rng, x: Floats, y: Floats) -> None:
        """See `Outliers.spoil`."""
        x[:] = rng.normal(self.x, self.x_sd, x.shape)
        y[:] = rng.normal(self.y, self.sd, y.shape)


OUTLIERS = {kind.__name__.lower(): kind for kind in (Shift, Spread, Cluster, Leverage)}


class Sample(NamedTuple):
    """What a user's generator returns; a plain tuple will do. PMSE needs the test data.

    Attributes
    ----------
    X : array of shape (n,) or (n, p), or None
    y : array of shape (n,)
    X_test : array of shape (m,) or (m, p), optional
    y_test : array of shape (m,), optional
        New responses, or their true means.
    """

    X: Any
    y: Any
    X_test: Any = None
    y_test: Any = None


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
        )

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
    @abstractmethod
    def models(self) -> Models:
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
            y = self.eta(x) + self.noise * law(rng, (count, self.n))
        bad = round(self.contamination * self.n)
        self.outliers.spoil(rng, x[:, :bad], y[:, :bad])
        y[:, :bad] = family.nearest_possible(y[:, :bad], self.trials)
        return x, y

    @property
    def calls_user_code(self) -> bool:
        """Whether a draw runs a function or a subclass of the user's, which may keep state."""
        parts = (self, *(getattr(self, field.name) for field in dataclasses.fields(self)))
        return any(
            callable(part)
            or (isinstance(part, Scenario | Outliers) and type(part).__module__ != __name__)
            for part in parts
        )

    @cached_property
    def test_points(self) -> tuple[Floats, Floats, Floats, float]:
        """The points (m, p), their true means (m,), their weights (m,), and the least PMSE."""
        (x, weights), family = self.quadrature(), FAMILIES[self.family]
        weights, eta = weights / weights.sum(), self.eta(x)
        floor = self.noise**2
        if not family.location_scale:
            floor = float(weights @ family.variance(self._law(eta)))
        return x, family.mean(eta, self.trials), weights, floor


def _coefficients(values: Iterable[float], most: int) -> tuple[float, ...]:
    coef = tuple(_limits.real(value, "each coefficient of the truth") for value in values)
    _limits.integer(len(coef), "the number of coefficients", 1, most + 1)
    return coef


@dataclass(frozen=True)
class Polynomial(Scenario):
    """One predictor, x ~ N(0.5, 0.3^2); "uniform" tests on (0, 1).

    Parameters
    ----------
    truth : sequence of float or callable, default (0, -1, 0, 6)
        The coefficients of rising powers of u = x - 0.5, or any vectorised function of x.
    **settings
        Those of `Scenario`.

    Examples
    --------
    >>> from robic.scenarios import Polynomial, Spread
    >>> Polynomial(np.sin, n=200, outliers=Spread(2)).predictors
    1
    """

    truth: Any = (0.0, -1.0, 0.0, 6.0)

    def __post_init__(self) -> None:
        if not callable(self.truth):
            _limits.set_checked(self, truth=_coefficients(self.truth, _limits.MAX_DEGREE))
        super().__post_init__()

    @property
    def predictors(self) -> int:
        """Always 1."""
        return 1

    @property
    def true_model(self) -> int | None:
        """The degree of the truth, or None for a function."""
        return None if callable(self.truth) else int(np.flatnonzero([1, *self.truth[1:]])[-1])

    @property
    def models(self) -> Models:
        """Degrees 1 to 5, as on the slides."""
        return polynomials(range(1, 6))

    def draw_x(self, rng: Rng, count: int) -> Floats:
        """See `Scenario.draw_x`."""
        return rng.normal(0.5, 0.3, (count, self.n, 1))

    def eta(self, x: Floats) -> Floats:
        """See `Scenario.eta`."""
        return (
            self.truth(x[..., 0]) if callable(self.truth) else polyval(x[..., 0] - 0.5, self.truth)
        )

    def quadrature(self) -> tuple[Floats, Floats]:
        """Gaussian quadrature, exact for the square of a polynomial of any degree allowed."""
        uniform = self.test == "uniform"
        nodes, weights = (legendre.leggauss if uniform else hermite_e.hermegauss)(32)
        return 0.5 + (0.5 if uniform else 0.3) * nodes[:, None], weights


@dataclass(frozen=True)
class Linear(Scenario):
    """Standard normal predictors; "uniform" tests on independent ones on (-2, 2).

    Parameters
    ----------
    truth : sequence of float, default (1, 1, 1, 1, 0, 0, 0)
        The intercept, then one slope per predictor.
    correlation : float, default 0
        Of every pair of predictors.
    **settings
        Those of `Scenario`, with the defaults `Shift(10)`, noise 1 and `test="train"`.

    Examples
    --------
    >>> robic.scenarios.Linear((1, 2, 0, -1), correlation=0.5).true_model
    (0, 2)
    """

    truth: tuple[float, ...] = (1.0, 1.0, 1.0, 1.0, 0.0, 0.0, 0.0)
    correlation: float = 0.0
    outliers: Any = dataclasses.field(default=Shift(10.0), kw_only=True)
    noise: float = dataclasses.field(default=1.0, kw_only=True)
    test: str = dataclasses.field(default="train", kw_only=True)

    def __post_init__(self) -> None:
        _limits.set_checked(
            self,
            truth=_coefficients(self.truth, _limits.MAX_COLUMNS),
            correlation=_limits.real(self.correlation, "correlation", 0, 1),
        )
        super().__post_init__()

    @property
    def predictors(self) -> int:
        """The number of slopes."""
        return len(self.truth) - 1

    @property
    def true_model(self) -> tuple[int, ...]:
        """The columns whose slopes are not 0."""
        return tuple(np.flatnonzero(self.truth[1:]).tolist())

    @property
    def models(self) -> Models:
        """Every subset of the predictors."""
        return all_subsets()

    def _correlated(self, normal: Floats) -> Floats:
        return (1 - self.correlation) ** 0.5 * normal[..., 1:] + self.correlation**0.5 * normal[
            ..., :1
        ]

    def draw_x(self, rng: Rng, count: int) -> Floats:
        """See `Scenario.draw_x`."""
        return self._correlated(rng.standard_normal((count, self.n, self.predictors + 1)))

    def eta(self, x: Floats) -> Floats:
        """See `Scenario.eta`."""
        return self.truth[0] + np.einsum("...j,j", x, self.truth[1:])

    def quadrature(self) -> tuple[Floats, Floats]:
        """A fixed sample with the exact mean and covariance, and so exact for linear errors."""
        shape = (max(128, 4 * self.predictors), self.predictors + 1)
        half = NOISE_LAWS["normal" if self.test == "train" else "uniform"](
            np.random.default_rng(0), shape
        )
        half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / len(half))).T
        points = np.concatenate([half, -half])
        x = self._correlated(points) if self.test == "train" else points[:, 1:] * (2 / 3**0.5)
        return x, np.ones(len(x))


def _named(template: Scenario, doc: str) -> Callable[..., Scenario]:
    def scenario(**changes: Any) -> Scenario:
        return template.replace(**changes)

    scenario.__doc__ = f"""{doc}

    Parameters
    ----------
    **changes
        Settings of `{type(template).__name__}` to change, such as `n` or `contamination`.

    Returns
    -------
    {type(template).__name__}
    """
    return scenario


okuno_shimodaira = _named(Polynomial(), "The slides' study: 6u^3 - u, with 3 added to 10% of y.")
shift = okuno_shimodaira
clean = _named(Polynomial(contamination=0), "The slides' cubic without outliers.")
heavy = _named(Polynomial(contamination=0.25, outliers=Shift(1)), "1 added to 25% of y.")
weak = _named(Polynomial((0, 1, 0, 2), outliers=Spread(3)), "2u^3 + u, with 10% spread widely.")
quintic = _named(Polynomial((0, 1, 0, -8, 0, 12)), "12u^5 - 8u^3 + u, with 10% shifted.")
leverage = _named(Polynomial(outliers=Leverage()), "The cubic, with 10% bad leverage points.")
subsets = _named(Linear(), "Three of six predictors matter, with 10% shifted.")
counts = _named(
    Linear((1.5, 0.5, -0.3, 0, 0), family="poisson", outliers=Shift(40)),
    "Poisson counts on two of four predictors, with 40 added to 10%.",
)
binary = _named(
    Linear((0, 2, 1.5, 0, 0), family="binomial", n=200, contamination=0.05,
           outliers=Leverage(3, 0, 0.3, 0)),
    "A logistic model on two of four predictors, with 5% remote and mislabelled.",
)  # fmt: skip
lifetimes = _named(
    Linear((1, 0.5, -0.5, 0, 0), family="exponential", outliers=Shift(100)),
    "Exponential times on two of four predictors, with 100 added to 10%.",
)
overdispersed_counts = _named(
    Linear((1.5, 0.5, -0.3, 0, 0), family="negbin", alpha=0.3, outliers=Shift(150)),
    "Negative binomial counts on two of four predictors, with 150 added to 10%.",
)
proportions = _named(
    Linear((-1.5, 0.5, -0.5, 0, 0), family="betabinomial", trials=40, alpha=0.05,
           outliers=Cluster(40, 0)),
    "Beta-binomial successes in 40 trials on two of four predictors, with 10% set to 40.",
)  # fmt: skip
costs = _named(
    Linear((1, 0.5, -0.5, 0, 0), family="gamma", alpha=0.2, outliers=Shift(100)),
    "Gamma responses on two of four predictors, with 100 added to 10%.",
)

NAMED = {
    "okuno_shimodaira": okuno_shimodaira, "shift": shift, "clean": clean, "heavy": heavy,
    "weak": weak, "quintic": quintic, "leverage": leverage, "subsets": subsets, "counts": counts,
    "binary": binary, "lifetimes": lifetimes, "overdispersed_counts": overdispersed_counts,
    "proportions": proportions, "costs": costs,
}  # fmt: skip
