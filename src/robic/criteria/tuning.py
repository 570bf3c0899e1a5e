"""Published ways to choose beta for a Gaussian model. Both depend on the units of y."""

from dataclasses import dataclass

import numpy as np

from robic._method import Method
from robic._typing import Floats
from robic.criteria.base import Criterion
from robic.criteria.evidence import Evidence, Request

FINE_BETAS = tuple(step / 100 for step in range(101))  # both methods treat beta as continuous
LARGEST_EXPONENT = 700  # exp of it is finite


@dataclass(frozen=True)
class HScore(Criterion):
    """Sugasawa and Yonekura's Hyvarinen score. As published, it depends on the units of y.

    Parameters
    ----------
    betas : iterable of float, default 0, 0.01, ..., 1
        The robustness levels to choose among.

    Examples
    --------
    >>> robic.fit(None, robic.datasets.newcomb()["time"], beta=robic.HScore()).beta
    0.09
    """

    betas: tuple[float, ...] = FINE_BETAS
    location_scale_only = True
    requests = (Request("h_score", None),)

    def values(self, evidence: Evidence) -> Floats:
        """The mean of 2 D'' + D'^2, without the common factor unit ** -2."""
        sums = evidence.statistics(self.requests[0])
        exponents = np.array(
            [evidence.method.divergence.unit_exponent(beta) for beta in self.betas]
        )
        with np.errstate(over="ignore", invalid="ignore"):
            size = np.exp(-exponents * evidence.log_unit)
            total = size * (2 * sums["second_derivative"] + size * sums["squared_derivative"])
            return total / evidence.rows

    def in_user_units(
        self, values: Floats, method: Method, log_unit: Floats, rows: Floats
    ) -> Floats:
        """The values with the factor unit ** -2 restored."""
        with np.errstate(over="ignore"):
            factor = np.exp(np.clip(-2 * log_unit, -LARGEST_EXPONENT, LARGEST_EXPONENT))
            return values * factor[:, None, None]


@dataclass(frozen=True)
class WarwickJones(Criterion):
    """The iterated Warwick-Jones choice of beta (Basak, Basu and Jones), for one model.

    It minimises the estimated mean squared error of (coefficients, sigma) about a pilot, and
    makes the winner the next pilot. The first pilot has the largest admissible beta.

    Parameters
    ----------
    betas : iterable of float, default 0, 0.01, ..., 1
        The robustness levels to choose among.

    Examples
    --------
    >>> robic.fit(None, robic.datasets.newcomb()["time"], beta=robic.WarwickJones()).beta
    0.23
    """

    betas: tuple[float, ...] = FINE_BETAS
    location_scale_only = True
    compares_models = False
    requests = (Request("total_variance", None),)

    def values(self, evidence: Evidence) -> Floats:
        """The estimated mean squared error about the last pilot."""
        variance = evidence.statistics(self.requests[0])["total_variance"]
        theta = np.nan_to_num(evidence.theta())
        pilot = np.where(np.isnan(variance), -1, self.betas).argmax(-1)
        for _ in self.betas:  # each new pilot has a smaller variance, so none returns
            with np.errstate(over="ignore"):
                bias = theta - np.take_along_axis(theta, pilot[..., None, None], 2)
                values = variance + (bias * bias).sum(-1)
            previous, pilot = pilot, np.fmin(values, np.inf).argmin(-1)
            if (pilot == previous).all():
                break
        return values
