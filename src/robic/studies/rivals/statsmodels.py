"""What the classes of statsmodels state about a fit: its link, and the meaning of its `scale`."""

import math
from typing import Any

# By the name of a model's class, or of a class that it derives from. In each of these the first
# parameters are those of the design's columns, and the link takes the mean to their sum.
_LINKS = {
    "RegressionModel": "identity", "RLM": "identity", "MixedLM": "identity",
    "TLinearModel": "identity", "Poisson": "log", "NegativeBinomial": "log",
    "NegativeBinomialP": "log", "GeneralizedPoisson": "log", "Logit": "logit", "Probit": "probit",
}  # fmt: skip


def is_result(result: Any) -> bool:
    return type(result).__module__.startswith("statsmodels.")


def _lineage(model: Any) -> list[str]:
    return [kind.__name__ for kind in type(model).__mro__]


def link(model: Any) -> str | None:
    """None for a model whose parameters mean something else, as a zero-inflated one's do."""
    lineage = _lineage(model)
    if "GLM" in lineage:
        return type(model.family.link).__name__.lower()
    return next((_LINKS[name] for name in lineage if name in _LINKS), None)


def sigma(model: Any, scale: float) -> float:
    """From a result's `scale`, which many models leave at 1. NaN for those."""
    lineage = set(_lineage(model))
    if "RLM" in lineage:
        return scale
    is_variance = lineage & {"RegressionModel", "GLM", "MixedLM"} and "QuantReg" not in lineage
    return math.sqrt(scale) if is_variance else math.nan


def is_formula(model: Any) -> bool:
    return hasattr(getattr(model.data, "frame", None), "items")
