"""What is kept of a choice on many replicates."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from robic._typing import Floats, Indices
from robic.engine.choice import Choice
from robic.engine.model import Estimates, Model, require_data
from robic.errors import CONVERGED, EXACT_FIT
from robic.inference.intervals import StandardErrors
from robic.models.normal.clouds import Clouds, clouds_of
from robic.models.normal.errors import location_errors, scatter_errors
from robic.models.normal.parameters import NAME, packed, parameter_bounds
from robic.models.normal.result import Covariance


class NormalEstimates(Estimates):
    """Fits of full rank are handled together, and each exact fit through its own result."""

    family = NAME

    def __init__(self, kind: Model, choice: Choice) -> None:
        status = choice.status
        self._kind, self._clouds = kind, clouds_of(choice).without(status != CONVERGED)
        self._choice: Choice | None = choice
        self._exact: dict[int, Covariance] = {
            replicate: kind.result(choice.one(replicate), 0)
            for replicate in np.flatnonzero(status == EXACT_FIT).tolist()
        }
        self.coef = self.each(
            lambda clouds: packed(clouds.location, clouds.covariance),
            lambda cloud, x: cloud.parameters,
        )
        self.coef[status > EXACT_FIT] = np.nan
        self.scale = self.dispersion = np.full(len(status), np.nan)

    def each(
        self, of_clouds: Callable[[Clouds], Floats], of_exact: Callable[[Covariance, Floats], Any]
    ) -> Floats:
        """A new array, (R, ...). `of_exact` takes a result, and all the rows of its replicate."""
        clouds = require_data(self._clouds)
        values = np.array(of_clouds(clouds))
        for replicate, cloud in self._exact.items():
            values[replicate] = of_exact(cloud, clouds.x[replicate])
        return values

    def _errors(self, find: Callable[[Clouds, Floats], Floats]) -> Floats:
        return self.each(
            lambda clouds: find(clouds, np.eye(clouds.p)).swapaxes(0, 1),
            lambda cloud, x: find(cloud.clouds, cloud.basis)[:, 0],
        ).swapaxes(0, 1)

    def location_errors(self) -> StandardErrors:
        stderr, dof = self._errors(location_errors)
        return StandardErrors(self.coef[:, : stderr.shape[1]], stderr, dof)

    def scatter_errors(self) -> Floats:
        return self._errors(scatter_errors)

    def errors(self, n_jobs: int = 1) -> StandardErrors:
        stderr, dof = np.concatenate([self._errors(location_errors), self.scatter_errors()], 2)
        return StandardErrors(self.coef, stderr, dof, parameter_bounds(self._clouds.p))

    def means(self, x: Floats, offset: Any, trials: Any, which: Indices | None = None) -> Floats:
        raise TypeError("a covariance has no response to predict")

    def result(self, replicate: int) -> Covariance:
        return self._kind.best(require_data(self._choice).one(replicate))

    def warnings(self) -> Counter[str]:
        return Counter(["the covariance is singular"] * len(self._exact))

    def forget_data(self) -> None:
        self._choice, self._clouds, self._exact = None, None, {}  # type: ignore[assignment]
