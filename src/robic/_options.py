"""The options that say how every candidate is fitted."""

from typing import Any, NamedTuple

import numpy as np

from robic import _limits
from robic._input.arrays import to_floats
from robic._typing import Floats
from robic.families import FAMILIES, Family

ROBUST, LIKELIHOOD, GIVEN = range(3)  # the kernels' codes for the starts


class Method(NamedTuple):
    family_name: str
    gamma: bool
    scale: float  # 0 where it is estimated, or the family has none
    start: int
    theta: tuple[float, ...]  # a given start

    @property
    def family(self) -> Family:
        return FAMILIES[self.family_name]

    @property
    def free_scale(self) -> bool:
        return self.family.has_scale and not self.scale

    def decay(self, power: float) -> float:
        """Apart from a constant, rho scales as (units of y) ** -decay."""
        return power / (1 + power) if self.gamma else power

    def rescaled(self, value: Any, power: float, log_unit: Any, rows: Any) -> Any:
        """IC_B of data in units of exp(log_unit), from that of the standardised data."""
        if power == 0:
            return value + 2 * rows * log_unit
        exponent = np.minimum(-self.decay(power) * log_unit, 700)
        constant = -2 * rows * np.expm1(exponent) / (self.decay(power) * (1 + power))
        with np.errstate(over="ignore", invalid="ignore"):
            return np.where(np.isinf(value), value, value * np.exp(exponent) + constant)

    def given_start(self, models: int, width: int) -> Floats:
        """The coefficients, then sigma."""
        if models > 1:
            raise ValueError("start can be a vector only where there is one candidate model")
        if len(self.theta) != width + self.free_scale:
            content = f"{width} coefficients" + " and then log(scale)" * self.free_scale
            raise ValueError(f"start must hold {content}, not {len(self.theta)} numbers")
        sigma = np.exp(np.clip(self.theta[-1], -700, 700)) if self.free_scale else self.scale or 1
        return np.array([*self.theta[:width], sigma])


def make_method(family: str, divergence: str, scale: float | None, start: Any) -> Method:
    _limits.one_of(family, "family", *FAMILIES)
    gamma = _limits.one_of(divergence, "divergence", "dpd", "gamma") == "gamma"
    if scale is not None:
        if not FAMILIES[family].has_scale:
            raise ValueError(f"scale applies to the gaussian family, not to {family!r}")
        scale = _limits.real(scale, "scale", 1e-300, 1e300)
    if isinstance(start, str):
        robust = _limits.one_of(start, "start", "robust", "mle") == "robust"
        return Method(family, gamma, scale or 0.0, ROBUST if robust else LIKELIHOOD, ())
    theta = to_floats(start, "start")
    if theta.ndim != 1 or not np.isfinite(theta).all():
        raise ValueError("start must be 'robust', 'mle' or a vector of finite numbers")
    return Method(family, gamma, scale or 0.0, GIVEN, tuple(theta.tolist()))
