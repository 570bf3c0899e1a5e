"""The options that every call shares: their one list, and the checked form that the engine uses."""

import inspect
import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from robic import _limits
from robic._method import LARGEST_SCALE, SMALLEST_SCALE, GivenStart, Method, Start
from robic.data.arrays import to_floats
from robic.families import FAMILIES, Divergence

Call = TypeVar("Call", bound=Callable[..., Any])
WEIGHT_KINDS = ("auto", "frequency", "sampling", "precision")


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
        if kind != "precision" or family.has_counts:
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
    kind = Divergence(_limits.one_of(divergence, "divergence", *(d.value for d in Divergence)))
    if dispersion == "model" and not family.location_scale:
        raise ValueError(f"a dispersion model applies to the gaussian family, not to {name!r}")
    if scale is not None:
        if not family.location_scale:
            raise ValueError(f"scale applies to the gaussian family, not to {name!r}")
        if dispersion == "model":
            raise ValueError("give a known scale or a dispersion model, but not both")
        scale = _limits.real(scale, "scale", SMALLEST_SCALE, LARGEST_SCALE)
    if isinstance(start, str):
        named = Start(_limits.one_of(start, "start", *(each.value for each in Start)))
        return Method(family, kind, scale, dispersion == "auto" and scale is None, named)
    theta = to_floats(start, "start")
    if theta.ndim != 1 or not np.isfinite(theta).all():
        raise ValueError("start must be 'robust', 'lowest', 'mle' or a vector of finite numbers")
    return Method(family, kind, scale, False, GivenStart(tuple(theta.tolist())))


_remembered_method = lru_cache(maxsize=64)(_checked_method)


DEFAULT_OPTIONS = Options()


def read_options(call: str, given: dict[str, Any]) -> Options:
    if not given:
        return DEFAULT_OPTIONS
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
