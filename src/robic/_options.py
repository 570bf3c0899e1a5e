"""The options that every call shares: their one list, and the checked form that the core uses."""

import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from robic import _limits
from robic._input.arrays import to_floats
from robic._typing import Floats
from robic.families import FAMILIES, Family

Call = TypeVar("Call", bound=Callable[..., Any])
SMALLEST_SCALE, LARGEST_SCALE = 1e-300, 1e300  # each has a finite inverse


class Method(NamedTuple):
    """How every candidate is fitted. Hashable, so that plans can be cached."""

    family_name: str
    gamma: bool  # the gamma-divergence, rather than DPD
    known_scale: float  # 0 where there is none
    start: str  # "robust", "mle" or "given"
    given_theta: tuple[float, ...] = ()

    @property
    def family(self) -> Family:
        return FAMILIES[self.family_name]

    @property
    def estimates_dispersion(self) -> bool:
        return self.family.has_dispersion and not self.known_scale

    def unit_exponent(self, power: float) -> float:
        """Apart from a constant, rho scales as (units of y) ** -unit_exponent."""
        return power / (1 + power) if self.gamma else power

    def given_start(self, models: int, width: int) -> Floats:
        """The coefficients, then the dispersion."""
        theta, estimated = self.given_theta, self.estimates_dispersion
        if models > 1:
            raise ValueError("start can be a vector only where there is one candidate model")
        if len(theta) != width + estimated:
            content = f"{width} coefficients" + " and then log(scale)" * estimated
            raise ValueError(f"start must hold {content}, not {len(theta)} numbers")
        bound = np.log(LARGEST_SCALE)
        return np.array([*theta[:width], np.exp(np.clip(theta[-1], -bound, bound) * estimated)])


class Options(NamedTuple):
    """As the user gave them. `robic.fit` describes each."""

    family: str = "gaussian"
    divergence: str = "dpd"
    intercept: bool = True
    scale: float | None = None
    start: Any = "robust"
    weights: Any = None
    offset: Any = None
    trials: Any = None
    missing: str = "raise"

    def method(self) -> Method:
        """Checks the options that do not depend on the data."""
        family, divergence, scale, start = self.family, self.divergence, self.scale, self.start
        if scale is None and type(family) is type(divergence) is type(start) is str:
            return _remembered_method(family, divergence, scale, start)
        return _checked_method(family, divergence, scale, start)


def _checked_method(family: str, divergence: str, scale: float | None, start: Any) -> Method:
    _limits.one_of(family, "family", *FAMILIES)
    gamma = _limits.one_of(divergence, "divergence", "dpd", "gamma") == "gamma"
    if scale is not None:
        if not FAMILIES[family].location_scale:
            raise ValueError(f"scale applies to the gaussian family, not to {family!r}")
        scale = _limits.real(scale, "scale", SMALLEST_SCALE, LARGEST_SCALE)
    method = Method(str(family), gamma, scale or 0.0, "given")
    if isinstance(start, str):
        return method._replace(start=str(_limits.one_of(start, "start", "robust", "mle")))
    theta = to_floats(start, "start")
    if theta.ndim != 1 or not np.isfinite(theta).all():
        raise ValueError("start must be 'robust', 'mle' or a vector of finite numbers")
    return method._replace(given_theta=tuple(theta.tolist()))


_remembered_method = lru_cache(maxsize=64)(_checked_method)


def read_options(call: str, given: dict[str, Any]) -> Options:
    try:
        return Options(**given)
    except TypeError:
        unknown = next(name for name in given if name not in Options._fields)
        raise TypeError(f"{call}() got an unexpected keyword argument {unknown!r}") from None


def takes_options(call: Call) -> Call:
    """Shows the options in place of a function's `**options`, to `help` and to editors."""
    signature = inspect.signature(call)
    *own, _ = signature.parameters.values()
    options = inspect.signature(Options).parameters.values()
    shared = [option.replace(kind=option.KEYWORD_ONLY) for option in options]
    call.__signature__ = signature.replace(parameters=own + shared)  # type: ignore[attr-defined]
    return call
