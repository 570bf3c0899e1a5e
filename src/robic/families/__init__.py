"""The families of response: one file each, which registers itself when imported.

A family's density is in the kernels, in the file of the same name in `_ext/families`. Here is what
needs no speed or needs SciPy: its mean, its tails, and how to draw from it.
"""

from robic.families import (  # noqa: F401
    betabinomial,
    binomial,
    exponential,
    gamma,
    gaussian,
    negbin,
    poisson,
)
from robic.families.base import FAMILIES, Family, Law
from robic.families.divergence import Divergence

__all__ = ["FAMILIES", "Divergence", "Family", "Law"]
