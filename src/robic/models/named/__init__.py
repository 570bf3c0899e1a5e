"""Models with named parameters, whose Python code fits one data set at a time.

A subclass of `NamedModel` gives its `Solution` at each beta, and the `Fit` of one. `table` and
`estimates` present those to the engine. Curves and densities are such models.
"""

from robic.models.named.model import Alternatives, NamedModel
from robic.models.named.table import Solution

__all__ = ["Alternatives", "NamedModel", "Solution"]
