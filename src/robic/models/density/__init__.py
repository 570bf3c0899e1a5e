"""Fits of any law to one sample, from its log-density alone.

    Density -> law -> sample -> starts -> descents -> path along beta -> DensityFit

`law` and `scipy_law` put a function in the form that the kernels call, and `sample` reduces the
data. The kernels, in `_ext/density`, take the integrals, the derivatives and the sums.
`automatic` is beta="auto", and `default_criterion` is what `select` does unless told otherwise.
"""

from robic.models.density.fit import DensityFit
from robic.models.density.model import Density

__all__ = ["Density", "DensityFit"]
