"""Selection rules. Each has its own grid of beta, asks the kernels for statistics of every fit,
and turns those into values, of which the least wins."""

from robic.criteria.averaged import Averaged
from robic.criteria.base import Criterion
from robic.criteria.consistent import ConsistentICB, ExtendedICB
from robic.criteria.evidence import FitGrid
from robic.criteria.function import FitCriterion
from robic.criteria.information import AIC, AICR, BIC, GIC, ICB, TIC, InformationCriterion
from robic.criteria.tuning import HScore, WarwickJones

__all__ = [
    "AIC",
    "AICR",
    "BIC",
    "GIC",
    "ICB",
    "TIC",
    "Averaged",
    "ConsistentICB",
    "Criterion",
    "ExtendedICB",
    "FitCriterion",
    "FitGrid",
    "HScore",
    "InformationCriterion",
    "WarwickJones",
]  # fmt: skip
