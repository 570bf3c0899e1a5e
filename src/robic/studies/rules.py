"""Tells a study's rules apart: robic applies a `BetaRule`, and a rival fits for itself."""

import inspect
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

from robic import _limits
from robic.criteria import Criterion
from robic.engine.rules import AutoBeta, BetaRule, beta_rule, criterion_rule
from robic.studies.rivals.reading import Rival, is_estimator

MAX_RULES = 100  # every pair of rules is compared

Rule = BetaRule | Rival


def name_of(value: Any) -> str:
    if isinstance(value, str | Real):
        return str(value)
    if isinstance(value, BetaRule):
        return "auto" if isinstance(value, AutoBeta) else name_of(value.criterion)
    return getattr(value, "__name__", type(value).__name__)


def named_rules(rules: Any, has_response: bool) -> dict[str, Rule]:
    """From a dict, a list or one rule. Without a response, a function of one argument takes X."""
    if not isinstance(rules, Mapping):
        listed = rules if isinstance(rules, list | tuple) else [rules]
        rules = {name_of(rule): rule for rule in listed}
        if len(rules) < len(listed):
            raise ValueError("two rules have the same name; pass a dict of names and rules")
    _limits.integer(len(rules), "the number of rules", 1, MAX_RULES)
    for name in rules:
        if not isinstance(name, str):
            raise TypeError(f"the names of rules must be strings, not {name!r}")
    return {name: _as_rule(name, rule, has_response) for name, rule in rules.items()}


def _as_rule(name: str, rule: Any, has_response: bool) -> Rule:
    if isinstance(rule, Real) or (isinstance(rule, str) and rule == "auto"):
        return beta_rule(rule)
    if not isinstance(rule, type):
        if isinstance(rule, Criterion | BetaRule) or (
            has_response and callable(rule) and _takes_a_fit(rule)
        ):
            return criterion_rule(rule)
        if callable(rule):
            return rule
        if is_estimator(rule):
            return rule.fit
    raise TypeError(
        f"rule {name!r} must be a criterion such as robic.ICB(), a function of a Fit, a beta, "
        f"'auto', an estimator, or a function of (X, y), not {rule!r}"
    )


def _takes_a_fit(function: Callable[..., Any]) -> bool:
    """Whether it takes a Fit, not (X, y). If it could take either, its parameters' names decide."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):  # some compiled functions have none
        return False

    def takes(count: int) -> bool:
        try:
            signature.bind(*range(count))
        except TypeError:
            return False
        return True

    if not (takes(1) and takes(2)):
        return takes(1)
    first, *others = signature.parameters.values()
    names = [parameter.name.lower() for parameter in (first, *others)]
    return first.kind != first.VAR_POSITIONAL and names[0] != "x" and names[1] != "y"
