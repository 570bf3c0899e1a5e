"""What the calls return, as far as it is the same for every kind of model."""

from robic.results.fit import Fit
from robic.results.fits import Fits, Selections
from robic.results.result import Result
from robic.results.selection import Selection

__all__ = ["Fit", "Fits", "Result", "Selection", "Selections"]
