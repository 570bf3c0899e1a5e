"""How beta is settled: it is given, or a criterion chooses it, or robic does."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

from robic import _limits
from robic.criteria import ICB, Criterion, FitCriterion
from robic.criteria.base import GuardedCriterion, check_criterion
from robic.criteria.function import for_results


class BetaRule:
    """Checkpoints store the names of the classes that have no criterion, and their fields."""

    criterion: Criterion | None = None
    is_guarded: ClassVar[bool] = False  # robic answers for the result: see `GuardedCriterion`

    @property
    def slots(self) -> int:
        """The number of fits of each model that it looks at."""
        return 1

    @property
    def allows_threads(self) -> bool:
        """A function of a Fit holds the GIL, and may not be safe to share."""
        return not isinstance(self.criterion, FitCriterion)

    def check_compares_models(self) -> None:
        """Raises unless it can choose among several."""
        raise NotImplementedError

    def for_results(self) -> "BetaRule":
        return self


@dataclass(frozen=True)
class FixedBeta(BetaRule):
    """No choice at all."""

    betas: tuple[float]

    def check_compares_models(self) -> None:
        (beta,) = self.betas
        raise ValueError(
            f"the rule {beta} is a beta, which fits one model; to choose among models at that "
            f"beta, use a criterion such as robic.ICB(betas=[{beta}])"
        )


@dataclass(frozen=True)
class AutoBeta(BetaRule):
    """beta="auto": each kind of model settles it from the data."""

    is_guarded = True

    def check_compares_models(self) -> None:
        raise ValueError("beta='auto' chooses beta for one model; it cannot compare models")


class ByCriterion(BetaRule):
    """The least value of a criterion wins, exactly as published."""

    criterion: Criterion

    def __init__(self, criterion: Criterion) -> None:
        self.criterion = criterion

    @property
    def betas(self) -> tuple[float, ...]:
        return self.criterion.betas

    @property
    def slots(self) -> int:
        return len(self.criterion.betas)

    def check_compares_models(self) -> None:
        if not self.criterion.compares_models:
            name = type(self.criterion).__name__
            raise ValueError(f"{name} chooses beta for one model; it cannot compare models")

    def for_results(self) -> BetaRule:
        kept = for_results(self.criterion)
        return self if kept is self.criterion else type(self)(kept)


class Guarded(ByCriterion):
    """By one of robic's own criteria, or by the one that the user left to robic."""

    is_guarded = True


AUTO_BETA, DEFAULT_RULE = AutoBeta(), Guarded(ICB())


def criterion_rule(given: Any) -> BetaRule:
    """What the argument `criterion` stands for: one, checked, or a function of a Fit."""
    if isinstance(given, BetaRule):
        return given
    if isinstance(given, Criterion):
        check_criterion(given)
        return Guarded(given) if isinstance(given, GuardedCriterion) else ByCriterion(given)
    if isinstance(given, type) and issubclass(given, Criterion):
        raise TypeError(f"criterion must be an instance, such as {given.__name__}(), not its class")
    if not callable(given):
        raise TypeError(
            "criterion must be one such as robic.ICB(), a function of a Fit, or a dict of them, "
            f"not {given!r}"
        )
    return ByCriterion(FitCriterion(given))


def criterion_rules(given: Any) -> tuple[BetaRule, ...]:
    """Of one criterion, or of the values of a dictionary of them."""
    if isinstance(given, Mapping) and given:
        return tuple(map(criterion_rule, given.values()))
    return (criterion_rule(given),)


@lru_cache(maxsize=64, typed=True)
def _fixed_beta(beta: float) -> FixedBeta:
    return FixedBeta((_limits.power(beta, "beta"),))


def beta_rule(beta: Any) -> BetaRule:
    """What the argument `beta` stands for."""
    if type(beta) is float:
        return _fixed_beta(beta)
    if isinstance(beta, str):
        if beta != "auto":
            raise ValueError(f"beta must be a number, 'auto' or a criterion, not {beta!r}")
        return AUTO_BETA
    if isinstance(beta, BetaRule | Criterion) or callable(beta):
        return criterion_rule(beta)
    return _fixed_beta(_limits.power(beta, "beta"))
