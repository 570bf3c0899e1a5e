"""Robust location and covariance.

fitting         the public calls
solve, choice   run the kernels, and apply a criterion
solutions       what they give: `Estimates` of full rank, or the normals of a `Plane`
result, batch   what the user gets, with `metric`'s distances, `cutoffs`, `notes` and a `summary`
"""

from robic.multivariate.batch import Covariances
from robic.multivariate.fitting import covariance, covariance_many
from robic.multivariate.result import Covariance

__all__ = ["Covariance", "Covariances", "covariance", "covariance_many"]
