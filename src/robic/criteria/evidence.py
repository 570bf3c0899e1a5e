"""What a criterion works from: the fits on its grid, as the kernels left them and for users."""

from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from robic._backend import kernels
from robic._method import Method
from robic._typing import Floats, Indices, Mask


class Request(NamedTuple):
    """Statistics to take of every fit. `Statistics`, in the kernels, says what each one sets."""

    measure: Literal["empirical_trace", "expected_trace", "h_score", "total_variance"]
    power: float | None  # of the judging loss; None is the fit's own beta


class Evidence(Protocol):
    """The fits on one criterion's grid. Arrays broadcast to (replicates, models, betas)."""

    @property
    def method(self) -> Method: ...

    @property
    def rows(self) -> Floats:
        """The total weight."""

    @property
    def log_unit(self) -> Floats:
        """Statistics are those of y in units of exp(log_unit)."""

    @property
    def scale(self) -> Floats:
        """The width of the law, in those units; 1 where it has none."""

    @property
    def user_scale(self) -> Floats:
        """Likewise, in the user's units."""

    @property
    def parameter_count(self) -> Indices: ...

    @property
    def converged(self) -> Mask:
        """It has the full shape."""

    def statistics(self, request: Request) -> NDArray[np.void]:
        """With named fields, which are NaN unless the fit converged."""

    def theta(self) -> Floats:
        """The user's coefficients and then sigma, on a last axis."""

    def fit(self, replicate: int, model: int, beta_index: int) -> Any:
        """The result of one that converged."""


class FitGrid:
    """Some models at every beta, on some data sets, as `Criterion.evaluate` gets them.

    Every attribute is an array that broadcasts to (replicates, models, betas), in the user's
    units, so a formula in them reads as it would for one fit. A failed fit has NaN.
    """

    def __init__(self, evidence: Evidence, betas: tuple[float, ...], request: Request) -> None:
        self._evidence, self._betas, self._request = evidence, betas, request

    @property
    def n(self) -> Floats:
        """The number of rows; with weights, their total."""
        return self._evidence.rows.copy()

    @property
    def k(self) -> Indices:
        """The number of parameters: the coefficients not aliased, and those of sigma or alpha."""
        return self._evidence.parameter_count

    @property
    def beta(self) -> Floats:
        """The robustness level."""
        return np.array([[self._betas]])

    @property
    def scale(self) -> Floats:
        """As `Fit.scale`."""
        return self._evidence.user_scale

    @cached_property
    def loss(self) -> Floats:
        """The sum of rho at the criterion's power B. At B = 0, minus the log-likelihood."""
        return self._in_user_units("loss", self._evidence.rows)

    @cached_property
    def trace(self) -> Floats:
        """tr(G inverse(H)) at that power, so that IC_B is 2 loss + 2 trace."""
        return self._in_user_units(self._request.measure, np.zeros_like(self._evidence.rows))

    def _in_user_units(self, statistic: str, rows: Floats) -> Floats:
        """A sum of rho over some `rows` takes a constant for each, and a trace none."""
        evidence, power = self._evidence, self._request.power
        values = evidence.statistics(self._request)[statistic]

        def convert(part: Floats, power: float) -> Floats:
            # The kernel converts IC_B, which holds each row's rho twice.
            return kernels.to_user_units(
                part, evidence.method.divergence, power, evidence.log_unit.ravel(), rows.ravel() / 2
            )

        if power is not None:
            return convert(values, power)
        return np.stack([convert(values[..., i], beta) for i, beta in enumerate(self._betas)], -1)
