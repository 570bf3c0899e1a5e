"""The options that every call shares: their one list, and the checked form that the core uses."""

import inspect
import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from robic import _limits
from robic._input.arrays import to_floats
from robic._input.weights import has_counts
from robic._typing import Floats
from robic.families import FAMILIES, Family

Call = TypeVar("Call", bound=Callable[..., Any])
SMALLEST_SCALE, LARGEST_SCALE = 1e-300, 1e300  # each has a finite inverse
STARTS = ("robust", "lowest", "mle")
WEIGHT_KINDS = ("auto", "frequency", "sampling", "precision")


class Method(NamedTuple):
    """How every candidate is fitted. Hashable, so that plans can be cached."""

    family: Family
    gamma: bool  # the gamma-divergence, rather than DPD
    known_scale: float  # 0 where there is none
    adapts_dispersion: bool  # dispersion="auto", where nothing else that was given forbids it
    start: str  # one of STARTS, or "given"
    given_theta: tuple[float, ...] = ()  # the start, where it is "given"

    @property
    def estimates_dispersion(self) -> bool:
        return self.family.has_dispersion and not self.known_scale

    @property
    def searches_for_starts(self) -> bool:
        return self.start in ("robust", "lowest")

    def unit_exponent(self, power: float) -> float:
        """Apart from a constant, rho scales as (units of y) ** -unit_exponent."""
        return power / (1 + power) if self.gamma else power

    def given_start(self, models: int, width: int, scale_columns: int) -> Floats:
        """The coefficients; then the dispersion, or with a variance model those of log sigma."""
        theta, estimated = self.given_theta, self.estimates_dispersion
        if models > 1:
            raise ValueError("start can be a vector only where there is one candidate model")
        if len(theta) != width + estimated + scale_columns:
            last = "log(scale)" if self.family.location_scale else "log(alpha)"
            last = f"{1 + scale_columns} of log(scale)" if scale_columns else last
            content = f"{width} coefficients" + (f" and then {last}" if estimated else "")
            raise ValueError(f"start must hold {content}, not {len(theta)} numbers")
        if scale_columns:
            return np.array(theta)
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
    dispersion: Any = "auto"
    weight_kind: str = "auto"
    cluster: Any = None
    hac: int | None = None

    @property
    def dispersion_kind(self) -> str:
        """One of "auto", "fixed", and "model" for a formula or an array."""
        dispersion = self.dispersion
        if type(dispersion) is str and dispersion == "auto":
            return "auto"
        if dispersion is False or dispersion is np.False_:
            return "fixed"
        is_formula = isinstance(dispersion, str) and dispersion.lstrip().startswith("~")
        if not is_formula and (dispersion is None or np.isscalar(dispersion)):
            raise ValueError(
                "dispersion must be 'auto', False, a formula such as '~ x', or an array of "
                f"predictors of log(scale), not {dispersion!r}"
            )
        return "model"

    def method(self) -> Method:
        """Checks the options that do not depend on the data."""
        family, divergence, scale, start = self.family, self.divergence, self.scale, self.start
        is_plain = scale is None and type(family) is type(divergence) is type(start) is str
        checked = _remembered_method if is_plain else _checked_method
        method = checked(family, divergence, scale, start, self.dispersion_kind)
        if self.intercept not in (True, False):
            raise TypeError(f"intercept must be True or False, not {self.intercept!r}")
        if type(self.missing) is not str or self.missing != "raise":
            _limits.one_of(self.missing, "missing", "raise", "drop")
        if self.hac is not None:
            _limits.integer(self.hac, "hac", 0, sys.maxsize)
            if self.cluster is not None:
                raise ValueError("give cluster or hac, but not both")
        if type(self.weight_kind) is str and self.weight_kind == "auto":
            return method
        return self._with_weight_kind(method)

    def _with_weight_kind(self, method: Method) -> Method:
        kind, family = _limits.one_of(self.weight_kind, "weight_kind", *WEIGHT_KINDS), method.family
        if kind in ("sampling", "precision") and self.weights is None:
            raise ValueError(f"weight_kind={kind!r} needs weights")
        if kind != "precision" or has_counts(family):
            return method
        if not family.location_scale:
            raise ValueError(
                "weight_kind='precision' applies to the gaussian family, to rates and to "
                f"proportions, not to {family.name!r}; use 'sampling'"
            )
        if self.dispersion_kind == "model":
            raise ValueError("give weight_kind='precision' or a dispersion model, but not both")
        return method._replace(adapts_dispersion=False)  # the weights are the variance model


def _checked_method(
    name: str, divergence: str, scale: float | None, start: Any, dispersion: str
) -> Method:
    family = FAMILIES[_limits.one_of(name, "family", *FAMILIES)]
    gamma = _limits.one_of(divergence, "divergence", "dpd", "gamma") == "gamma"
    if dispersion == "model" and not family.location_scale:
        raise ValueError(f"a dispersion model applies to the gaussian family, not to {name!r}")
    if scale is not None:
        if not family.location_scale:
            raise ValueError(f"scale applies to the gaussian family, not to {name!r}")
        if dispersion == "model":
            raise ValueError("give a known scale or a dispersion model, but not both")
        scale = _limits.real(scale, "scale", SMALLEST_SCALE, LARGEST_SCALE)
    if isinstance(start, str):
        start = str(_limits.one_of(start, "start", *STARTS))
        return Method(family, gamma, scale or 0.0, dispersion == "auto" and not scale, start)
    theta = to_floats(start, "start")
    if theta.ndim != 1 or not np.isfinite(theta).all():
        raise ValueError("start must be 'robust', 'lowest', 'mle' or a vector of finite numbers")
    return Method(family, gamma, scale or 0.0, False, "given", tuple(theta.tolist()))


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
