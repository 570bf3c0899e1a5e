"""Models given by the user's own function: curves and densities.

`model` says what such a model provides, and `choice` runs the criteria over some of them.
"""

from robic.parametric.curve import Curve
from robic.parametric.density import Density

__all__ = ["Curve", "Density"]
