"""The multivariate normal: a robust location and covariance.

model           runs the kernels, and fits again within a `plane` that the rows lie on
clouds, errors  what follows from fits of full rank
result, batch   what the user gets, with `metric`'s distances, `cutoffs` and `notes`
"""

from robic.models.normal.batch import Covariances
from robic.models.normal.model import MultivariateNormal
from robic.models.normal.result import Covariance

__all__ = ["Covariance", "Covariances", "MultivariateNormal"]
