"""Fits of a mean function with nonlinear parameters, and Gaussian noise.

    Curve -> function -> rows -> starts -> path along beta -> identification -> CurveFit

Near any point a curve is its `tangent`, a linear model, which gives the standard errors. The
kernels, in `_ext/curves`, take the differences, the steps, the search and the rule.
"""

from robic.models.curve.fit import CurveFit
from robic.models.curve.model import Curve

__all__ = ["Curve", "CurveFit"]
