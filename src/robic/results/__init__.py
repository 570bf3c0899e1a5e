"""What fits and selections return."""

from robic.results.batch import Fits, Selections
from robic.results.fit import Fit
from robic.results.selection import Selection

__all__ = ["Fit", "Fits", "Selection", "Selections"]
