"""The Python side of each family: its support, its link and its tails.

The densities themselves are kernel blocks, in `_ext/families.pxd`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from robic._typing import Floats, Mask

# A row is an outlier when it is as far into one tail as a normal value beyond 3 sigma.
OUTLIER_TAIL = 0.0013498980316300957


class Family(ABC):
    name: str
    code: int  # in the kernels
    support: str
    has_scale = False
    has_trials = False
    needs_masses = False  # tables of M

    def kernel_code(self, trials_given: bool) -> int:
        return self.code

    @abstractmethod
    def possible(self, y: Floats, trials: Floats | float) -> Mask:
        """Which finite responses lie in the support."""

    def mean(self, eta: Floats, trials: Floats | float) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(eta)

    def nearest_possible(self, y: Floats, trials: float) -> Floats:
        return y

    def mode(self, eta: Floats, trials: Floats) -> Floats:
        """The likeliest response; for the Gaussian, the likeliest residual."""
        return np.zeros_like(eta)

    @abstractmethod
    def is_outlier(self, y: Floats, eta: Floats, trials: Floats | float) -> Mask:
        """A Gaussian y and eta are in units of sigma."""


class Unscaled(Family):
    """A family whose mean fixes the whole distribution."""

    @abstractmethod
    def draw(self, rng: "np.random.Generator", eta: Floats, trials: int) -> Floats: ...

    @abstractmethod
    def variance(self, eta: Floats, trials: Floats | float) -> Floats: ...

    def nearest_possible(self, y: Floats, trials: float) -> Floats:
        return np.clip(y, 0, trials if self.has_trials else None)

    @abstractmethod
    def tails(self, y: Floats, eta: Floats, trials: Floats | float) -> tuple[Floats, Floats]:
        """P(Y <= y) and P(Y >= y)."""

    def is_outlier(self, y: Floats, eta: Floats, trials: Floats | float) -> Mask:
        return np.minimum(*self.tails(y, eta, trials)) < OUTLIER_TAIL

    @abstractmethod
    def quantile(self, level: float, etas: Floats, weights: Floats, trials: Floats) -> Floats:
        """Of the mixture, with the given weights, of the distributions at each row of `etas`."""


def _bisect(reached: Callable[[Floats], Mask], low: Floats, high: Floats, whole: bool) -> Floats:
    """The least value in (low, high] that has reached the level."""
    for _ in range(64):
        middle = np.ceil((low + high) / 2) if whole else (low + high) / 2
        enough = reached(middle)
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        if whole and (high - low <= 1).all():
            break
    return high


class Gaussian(Family):
    name, code, support = "gaussian", 0, "any finite number"
    has_scale = True

    def possible(self, y: Floats, trials: Floats | float) -> Mask:
        return np.isfinite(y)

    def mean(self, eta: Floats, trials: Floats | float) -> Floats:
        return eta

    def is_outlier(self, y: Floats, eta: Floats, trials: Floats | float) -> Mask:
        return np.abs(y - eta) > 3


class Counts(Unscaled):
    needs_masses = True

    def possible(self, y: Floats, trials: Floats | float) -> Mask:
        return (y >= 0) & (y == np.floor(y))

    def nearest_possible(self, y: Floats, trials: float) -> Floats:
        return np.rint(super().nearest_possible(y, trials))

    def mode(self, eta: Floats, trials: Floats) -> Floats:
        top = trials if self.has_trials else 1e300
        return np.minimum(np.floor(self.mean(eta, trials + 1)), top)

    def quantile(self, level: float, etas: Floats, weights: Floats, trials: Floats) -> Floats:
        def reached(y: Floats) -> Mask:
            return weights @ self.tails(y, etas, trials)[0] >= level

        top = np.minimum(self.mean(etas, trials).max(0), 1e15)
        high = trials if self.has_trials else np.ceil(top + 10 * np.sqrt(top) + 50)
        return _bisect(reached, np.full_like(high, -1), high, whole=True)


class Poisson(Counts):
    name, code, support = "poisson", 1, "a non-negative whole number"

    def draw(self, rng: "np.random.Generator", eta: Floats, trials: int) -> Floats:
        return rng.poisson(self.mean(eta, 1)).astype(float)

    def variance(self, eta: Floats, trials: Floats | float) -> Floats:
        return self.mean(eta, 1)

    def tails(self, y: Floats, eta: Floats, trials: Floats | float) -> tuple[Floats, Floats]:
        from scipy.special import gammainc, gammaincc

        mean = self.mean(eta, trials)
        return gammaincc(y + 1, mean), np.where(y > 0, gammainc(np.maximum(y, 1), mean), 1.0)


class Binomial(Counts):
    name, code, support = "binomial", 3, "a whole number from 0 to trials (1 by default)"
    has_trials = True

    def kernel_code(self, trials_given: bool) -> int:
        return self.code if trials_given else 2  # one trial has a closed form

    def possible(self, y: Floats, trials: Floats | float) -> Mask:
        return super().possible(y, trials) & (y <= trials)

    def mean(self, eta: Floats, trials: Floats | float) -> Floats:
        return trials / (1 + super().mean(-eta, trials))

    def draw(self, rng: "np.random.Generator", eta: Floats, trials: int) -> Floats:
        return rng.binomial(trials, self.mean(eta, 1)).astype(float)

    def variance(self, eta: Floats, trials: Floats | float) -> Floats:
        return self.mean(eta, trials) * self.mean(-eta, 1)

    def tails(self, y: Floats, eta: Floats, trials: Floats | float) -> tuple[Floats, Floats]:
        from scipy.special import betainc

        def at_least(k: Floats, chance: Floats) -> Floats:
            return np.where(k > 0, betainc(np.maximum(k, 1), trials - k + 1, chance), 1.0)

        return at_least(trials - y, self.mean(-eta, 1)), at_least(y, self.mean(eta, 1))


class Exponential(Unscaled):
    name, code, support = "exponential", 4, "a non-negative number"

    def possible(self, y: Floats, trials: Floats | float) -> Mask:
        return y >= 0

    def draw(self, rng: "np.random.Generator", eta: Floats, trials: int) -> Floats:
        return rng.exponential(self.mean(eta, 1))

    def variance(self, eta: Floats, trials: Floats | float) -> Floats:
        return self.mean(2 * eta, 1)

    def tails(self, y: Floats, eta: Floats, trials: Floats | float) -> tuple[Floats, Floats]:
        with np.errstate(divide="ignore", over="ignore"):
            ratio = np.exp(np.log(y) - eta)
        return -np.expm1(-ratio), np.exp(-ratio)

    def is_outlier(self, y: Floats, eta: Floats, trials: Floats | float) -> Mask:
        # The density peaks at 0, so a short time is never surprising.
        return self.tails(y, eta, trials)[1] < 2 * OUTLIER_TAIL

    def quantile(self, level: float, etas: Floats, weights: Floats, trials: Floats) -> Floats:
        def reached(log_y: Floats) -> Mask:
            return weights @ self.tails(self.mean(log_y, 1), etas, trials)[0] >= level

        return self.mean(_bisect(reached, etas.min(0) - 40, etas.max(0) + 4, whole=False), 1)


FAMILIES: dict[str, Family] = {
    family.name: family for family in (Gaussian(), Poisson(), Binomial(), Exponential())
}
