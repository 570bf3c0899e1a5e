"""What the Python layer asks of a family."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np

from robic._core.backend import kernels
from robic._typing import Floats, Mask

# A row is an outlier when it is as far into one tail as a normal value beyond 3 sigma.
OUTLIER_TAIL = 0.0013498980316300957
BISECTIONS = 64  # one per bit of a double

FAMILIES: dict[str, "Family"] = {}
Kind = TypeVar("Kind", bound="Family")


class Law(NamedTuple):
    """The parameters of some rows' distributions. They broadcast against each other."""

    eta: Floats
    trials: Floats | float = 1.0
    dispersion: Floats | float = 1.0


class Family(ABC):
    """Its traits are read from its kernel, so the two cannot disagree."""

    name: ClassVar[str]
    support: ClassVar[str]  # in words, for errors
    has_trials: ClassVar[bool] = False

    def __init__(self) -> None:
        traits = self.kernel(trials_given=True)
        self.location_scale = traits.location_scale
        self.has_dispersion = traits.has_dispersion

    def kernel(self, trials_given: bool) -> "kernels.KernelFamily":
        return kernels.FAMILIES[self.name]

    def possible(self, y: Floats, trials: Floats | float) -> Mask:
        """Which finite responses lie in the support."""
        return self.kernel(True).in_support(y, np.broadcast_to(trials, y.shape))

    @abstractmethod
    def nearest_possible(self, y: Floats, trials: float) -> Floats: ...

    @abstractmethod
    def mean(self, eta: Floats, trials: Floats | float) -> Floats: ...

    @abstractmethod
    def variance(self, law: Law) -> Floats: ...

    @abstractmethod
    def mode(self, law: Law) -> Floats:
        """The response of the highest density."""

    @abstractmethod
    def draw(self, rng: "np.random.Generator", law: Law) -> Floats: ...

    @abstractmethod
    def tails(self, y: Floats, law: Law) -> tuple[Floats, Floats]:
        """P(Y <= y) and P(Y >= y)."""

    @abstractmethod
    def mixture_quantile(self, level: float, laws: Law, weights: Floats) -> Floats:
        """Of the mixture, with the given weights, of the laws along the first axis of eta."""

    def is_outlier(self, y: Floats, law: Law) -> Mask:
        return np.minimum(*self.tails(y, law)) < OUTLIER_TAIL


def register(family: type[Kind]) -> type[Kind]:
    """A class decorator. It fails at import for a family that lacks a method or a kernel."""
    FAMILIES[family.name] = family()
    return family


def exp(eta: Floats) -> Floats:
    """A mean may overflow, in a row with a fill value."""
    with np.errstate(over="ignore"):
        return np.exp(eta)


def bisect(reached: Callable[[Floats], Mask], low: Floats, high: Floats, whole: bool) -> Floats:
    """The least value in (low, high] that has reached a level."""
    for _ in range(BISECTIONS):
        middle = np.ceil((low + high) / 2) if whole else (low + high) / 2
        enough = reached(middle)
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        if whole and (high - low <= 1).all():
            break
    return high
