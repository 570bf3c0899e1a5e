"""What the arguments `criterion` and `beta` stand for."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from robic import _limits
from robic.criteria import ICB, Criterion, ExtendedICB, FitCriterion, FixedBeta
from robic.criteria.base import AUTO_BETA
from robic.models import Sparse

DEFAULT_CRITERION, SPARSE_CRITERION = ICB()._as_default(), ExtendedICB()


def default_criterion(models: Any) -> Criterion:
    """A density brings its own."""
    if isinstance(models, Sparse):
        return SPARSE_CRITERION
    first = models[0] if isinstance(models, list | tuple) and models else models
    return getattr(first, "_default_criterion", DEFAULT_CRITERION)


def as_criterion(rule: Any) -> Criterion:
    """A criterion, checked; or a function of a Fit, made into one."""
    if isinstance(rule, Criterion):
        rule._check()
        return rule
    if isinstance(rule, type) and issubclass(rule, Criterion):
        raise TypeError(f"criterion must be an instance, such as {rule.__name__}(), not its class")
    if not callable(rule):
        raise TypeError(
            "criterion must be one such as robic.ICB(), a function of a Fit, or a dict of them, "
            f"not {rule!r}"
        )
    return FitCriterion(rule)


def as_criteria(criterion: Any) -> tuple[Criterion, ...]:
    """One criterion, or the values of a dictionary of them."""
    if isinstance(criterion, Mapping) and criterion:
        return tuple(map(as_criterion, criterion.values()))
    return (as_criterion(criterion),)


@lru_cache(maxsize=64)
def _fixed_beta(beta: float) -> Criterion:
    return FixedBeta((beta,))


def beta_rule(beta: Any) -> Criterion:
    """What the `beta` argument stands for."""
    if isinstance(beta, str):
        if beta != "auto":
            raise ValueError(f"beta must be a number, 'auto' or a criterion, not {beta!r}")
        return AUTO_BETA
    if type(beta) is not float and (isinstance(beta, Criterion) or callable(beta)):
        return as_criterion(beta)
    return _fixed_beta(_limits.power(beta, "beta"))
