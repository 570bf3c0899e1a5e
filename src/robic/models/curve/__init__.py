"""Fits of a mean function with nonlinear parameters, and Gaussian noise.

    Curve -> function -> rows -> starts -> path along beta -> identification -> CurveFit

Near any point a curve is its `tangent`, a linear model, which chooses beta and gives the standard
errors. `noise` and `near_outliers` serve beta="auto". The kernels, in `_ext/curves`, take the
differences, the steps and the search.
"""

from robic.models.curve.fit import CurveFit
from robic.models.curve.model import Curve

__all__ = ["Curve", "CurveFit"]
