"""The divergences. Their mathematics is in the kernels' objective/divergences.pxd."""

from enum import StrEnum


class Divergence(StrEnum):
    DPD = "dpd"  # the density power divergence
    GAMMA = "gamma"

    def unit_exponent(self, power: float) -> float:
        """Apart from a constant, rho scales as (units of y) ** -unit_exponent."""
        return power if self is Divergence.DPD else power / (1 + power)
