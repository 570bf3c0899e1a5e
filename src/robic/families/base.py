"""What the Python layer asks of a family."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np

from robic._backend import kernels
from robic._typing import Floats, Indices, Mask

# A row is an outlier when it is as far into one tail as a normal value beyond 3 sigma.
OUTLIER_TAIL = 0.0013498980316300957
BISECTIONS = 64  # one per bit of a double
FAMILIES: dict[str, "Family"] = {}
Kind = TypeVar("Kind", bound="Family")


class Law(NamedTuple):
    """The parameters of some rows' distributions. They broadcast against each other."""

    eta: Floats
    trials: Floats | float = 1.0
    dispersion: Floats | float = 1.0  # sigma, or alpha

    def of_rows(self, rows: Indices) -> "Law":
        """Rows are along the last axis of eta. They must share the dispersion."""
        trials = self.trials[rows] if isinstance(self.trials, np.ndarray) else self.trials
        return Law(self.eta[..., rows], trials, self.dispersion)


class Family(ABC):
    """Its traits are read from its kernel, so the two cannot disagree."""

    name: ClassVar[str]
    support: ClassVar[str]  # in words, for errors
    link: ClassVar[str]  # from the mean to eta: "identity", "log" or "logit"
    has_trials: ClassVar[bool] = False
    fixed_alpha: ClassVar[float] = np.nan  # at which the wide family is this one

    def __init__(self) -> None:
        traits = self.kernel(trials_given=True)
        self.location_scale = traits.location_scale
        self.has_dispersion = traits.has_dispersion
        self.has_counts = not self.possible(np.array([0.5]), 1.0)[0]  # only whole numbers

    def kernel(self, trials_given: bool) -> "kernels.KernelFamily":
        return kernels.FAMILIES[self.name]

    def wide(self) -> "Family | None":
        """Where dispersion="auto" may move to."""
        return None

    def account_kernel(self, trials_given: bool) -> "kernels.KernelFamily":
        """The form in which the rule compares its likelihood with the wider family's."""
        return self.kernel(trials_given)

    def alpha(self, dispersion: Floats | float) -> Floats | float:
        """Of fits with this dispersion parameter, which is alpha only in a wide family."""
        is_wide = self.has_dispersion and not self.location_scale
        return dispersion if is_wide else self.fixed_alpha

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
    def at_most(self, y: Floats, law: Law) -> Floats:
        """P(Y <= y)."""

    @abstractmethod
    def at_least(self, y: Floats, law: Law) -> Floats:
        """P(Y >= y)."""

    @abstractmethod
    def mixture_quantile(self, level: float, laws: Law, weights: Floats) -> Floats:
        """Of the mixture, with the given weights, of the laws along the first axis of eta."""

    def smaller_tail(self, y: Floats, laws: Law, weights: Floats, under: float = 0.5) -> Floats:
        """The less of P(Y <= y) and P(Y >= y), in a mixture as for `mixture_quantile`.

        The two add up to at least 1, so the one on y's side of the mean usually settles it. The
        result is exact if it is less than `under`, and always at the default.
        """
        tails = np.ones(len(y))

        def lower_to(tail: Callable[[Floats, Law], Floats], rows: Mask) -> None:
            if len(at := np.flatnonzero(rows)):
                tails[at] = np.minimum(tails[at], weights @ tail(y[at], laws.of_rows(at)))

        is_high = y > self.mean(laws.eta[len(weights) // 2], laws.trials)
        lower_to(self.at_least, is_high)
        lower_to(self.at_most, tails > 1 - under)
        lower_to(self.at_least, ~is_high & (tails > 1 - under))
        return tails

    def tail(self, y: Floats, law: Law, under: float = 0.5) -> Floats:
        """`smaller_tail` of some rows, (n,), each under its own law."""
        return self.smaller_tail(y, law._replace(eta=law.eta[None]), np.ones(1), under)

    def is_outlier(self, y: Floats, law: Law) -> Mask:
        return self.tail(y, law, OUTLIER_TAIL) < OUTLIER_TAIL


def register(family: type[Kind]) -> type[Kind]:
    """A class decorator. It fails at import for a family that lacks a method or a kernel."""
    FAMILIES[family.name] = family()
    return family


def exp(eta: Floats) -> Floats:
    """A mean may overflow, in a row with a fill value."""
    with np.errstate(over="ignore"):
        return np.exp(eta)


def bisect(reached: Callable[[Floats], Mask], low: Floats, high: Floats) -> Floats:
    """The least value in (low, high] that has reached a level."""
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        enough = reached(middle)
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return high
