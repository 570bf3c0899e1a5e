"""Choose and fit models on data with outliers, by the robust criterion IC_B."""

import importlib
from typing import TYPE_CHECKING, Any

from robic._backend.build import show_config
from robic.api.batch import fit_many, select_many
from robic.api.fitting import fit, select
from robic.criteria import (
    AIC,
    AICR,
    BIC,
    GIC,
    ICB,
    TIC,
    Averaged,
    ConsistentICB,
    Criterion,
    ExtendedICB,
    FitCriterion,
    FitGrid,
    HScore,
    WarwickJones,
)
from robic.data.column_sets import all_subsets, nested, polynomials, sparse, stepwise
from robic.errors import FitError, FitWarning, Status
from robic.inference.wald import WaldTest
from robic.results import Fit, Fits, Selection, Selections
from robic.results.tables import Table

if TYPE_CHECKING:
    from robic import datasets, scenarios
    from robic.api.covariance import covariance, covariance_many
    from robic.models.curve import Curve
    from robic.models.density import Density
    from robic.models.normal import Covariance, Covariances, MultivariateNormal
    from robic.studies import RuleResult, Study, Sweep, load_study, load_sweep, simulate, sweep
    from robic.studies.bootstrap import Bootstrap, bootstrap

__all__ = [
    "AIC", "AICR", "BIC", "GIC", "ICB", "TIC", "Averaged", "Bootstrap", "ConsistentICB",
    "Covariance", "Covariances", "Criterion", "Curve", "Density", "ExtendedICB", "Fit",
    "FitCriterion", "FitError", "FitGrid", "FitWarning", "Fits", "HScore", "MultivariateNormal",
    "RuleResult", "Selection", "Selections", "Status", "Study", "Sweep", "Table", "WaldTest",
    "WarwickJones", "all_subsets", "bootstrap", "covariance", "covariance_many", "datasets", "fit",
    "fit_many", "load_study", "load_sweep", "nested", "polynomials", "scenarios", "select",
    "select_many", "show_config", "simulate", "sparse", "stepwise", "sweep",
]  # fmt: skip

_LAZY_NAMES = {
    "api.covariance": ("covariance", "covariance_many"),
    "models.curve": ("Curve",),
    "models.density": ("Density",),
    "models.normal": ("Covariance", "Covariances", "MultivariateNormal"),
    "studies.bootstrap": ("Bootstrap", "bootstrap"),
    "studies": ("RuleResult", "Study", "Sweep", "load_study", "load_sweep", "simulate", "sweep"),
}


def __getattr__(name: str) -> Any:
    """Loads on first use what a plain fit does not need."""
    if name in ("datasets", "plot", "scenarios", "sklearn"):
        return importlib.import_module(f"robic.{name}")
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("robic")
    for package, names in _LAZY_NAMES.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(f"robic.{package}"), name)
            return globals()[name]
    raise AttributeError(f"module 'robic' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
