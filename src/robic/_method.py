"""How every candidate is fitted, apart from its beta."""

from enum import StrEnum
from typing import NamedTuple

from robic.families import Divergence, Family

SMALLEST_SCALE, LARGEST_SCALE = 1e-300, 1e300  # each has a finite inverse


class Start(StrEnum):
    """Which local minimum is the estimate."""

    ROBUST = "robust"  # the one reached from a high-breakdown search
    LOWEST = "lowest"  # the one of least loss that any start reaches
    MLE = "mle"


class GivenStart(NamedTuple):
    """The minimum reached from the user's own point."""

    theta: tuple[float, ...]


class Method(NamedTuple):
    """Hashable, so that plans can be cached. A model with a law of its own ignores the family."""

    family: Family
    divergence: Divergence
    known_scale: float | None
    adapts_dispersion: bool  # dispersion="auto", where nothing else that was given forbids it
    start: Start | GivenStart

    @property
    def estimates_dispersion(self) -> bool:
        return self.family.has_dispersion and self.known_scale is None

    @property
    def searches_for_starts(self) -> bool:
        return self.start in (Start.ROBUST, Start.LOWEST)
