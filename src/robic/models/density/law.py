"""A law in the form that the kernels call, and that form for the user's own log-density."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from robic import _limits
from robic._backend import kernels
from robic._typing import Floats
from robic.data.arrays import to_floats
from robic.models.named.signatures import parameter_names, read_bounds, signature_of

MAX_PARAMETERS = kernels.MOST_LAW_PARAMETERS
SAME_VALUE = 1e-9  # relative; NumPy's scalar and array functions differ by rounding


class Layout(NamedTuple):
    """The free parameters: the standard law's shapes, then any location and scale."""

    names: tuple[str, ...]
    shapes: int
    lower: tuple[float, ...]
    upper: tuple[float, ...]
    neutral: tuple[float, ...]  # ordinary values, far from any limit of the law
    support: tuple[float, float]  # of the standard law, whatever its shapes
    discrete: bool
    may_move_end: bool  # of the support of y, for a continuous law
    loc: float | None = 0.0  # None where it is free
    scale: float | None = 1.0

    def support_of_y(self) -> tuple[float, float]:
        """Whatever the free parameters are."""
        low, high = self.support
        if self.loc is None:
            return -np.inf, np.inf
        if self.scale is None:
            return self.loc if low >= 0 else -np.inf, self.loc if high <= 0 else np.inf
        return self.loc + self.scale * low, self.loc + self.scale * high

    def loc_and_scale(self, parameters: Floats) -> tuple[float, float]:
        loc = parameters[self.shapes] if self.loc is None else self.loc
        return loc, parameters[-1] if self.scale is None else self.scale

    def contains(self, parameters: Floats) -> bool:
        return bool(((parameters > self.lower) & (parameters < self.upper)).all())


class DensityLaw(ABC):
    """Called with x, (m,) or (points, m), and shapes, (count, points, 1); gives (points, m).

    One call that broadcasts serves all of the points. Not every function allows that, so the
    first such call is checked against the plain one.
    """

    layout: Layout
    name: str
    _broadcasts: bool | None = None  # until that is known

    @abstractmethod
    def _broadcast(self, x: Floats, shapes: Floats) -> Any:
        """The quick call, which may fail or be wrong."""

    @abstractmethod
    def _plain(self, x: Floats, shapes: Floats) -> Floats:
        """The slow and safe call."""

    def __call__(self, x: Floats, shapes: Floats) -> Floats:
        if self._broadcasts is False or shapes.shape[1] == 1:
            return self._plain(x, shapes)
        try:
            values = np.ascontiguousarray(self._broadcast(x, shapes), float)
        except Exception:  # a real fault recurs in the plain call
            values = np.empty(0)
        has_shape = values.shape == (shapes.shape[1], x.shape[-1])
        if self._broadcasts is None:
            self._broadcasts = has_shape and self._matches_plain(values, x, shapes)
        return values if has_shape and self._broadcasts else self._plain(x, shapes)

    def _matches_plain(self, values: Floats, x: Floats, shapes: Floats) -> bool | None:
        """At the first and the last point. None where one of those has no value to compare."""
        ends = [0, -1]
        plain = self._plain(x if x.ndim == 1 else x[ends], shapes[:, ends])
        finite = np.isfinite(plain)
        if not finite.any(1).all():
            return None
        gap = np.abs(values[ends] - plain)[finite]
        return bool((gap <= SAME_VALUE * (1 + np.abs(plain[finite]))).all())

    @np.errstate(all="ignore")
    def log_density(self, y: Floats, parameters: Floats) -> Floats:
        """At finite values of y, (m,). Minus infinity where there is no density."""
        layout, found = self.layout, np.full(len(y), -np.inf)
        loc, scale = layout.loc_and_scale(parameters)
        x = (y - loc) / scale
        inside = (x >= layout.support[0]) & (x <= layout.support[1]) & np.isfinite(x)
        if layout.discrete:
            inside &= x == np.rint(x)
        if inside.any():
            shapes = parameters[: layout.shapes, None, None]
            found[inside] = self._plain(x[inside], shapes)[0] - np.log(scale)
        return np.where(found < np.inf, found, -np.inf)

    def check(self, y: Floats) -> None:  # noqa: B027
        """Raises if the function is at fault on these values of the support."""

    @abstractmethod
    def candidates(self, quartiles: Floats) -> Floats:
        """(m, parameters): places to start from, for data with these quartiles."""

    def frozen(self, parameters: Floats) -> Any:
        """SciPy's own distribution, where that has fast tails and quantiles."""
        return None

    def moment(self, parameters: Floats, order: int) -> float | None:
        """About 0, where it has a closed form."""
        return None


def _fixed_value(name: str, value: Any) -> float:
    """A shape may be infinite, as the open end of a truncated law is."""
    if name not in ("loc", "scale") and isinstance(value, Real) and math.isinf(value):
        return float(value)
    return _limits.real(value, f"fixed[{name!r}]")


def read_fixed(fixed: Any, names: tuple[str, ...], law: str) -> dict[str, float]:
    if not isinstance(fixed, Mapping | None):
        raise TypeError(f"fixed must map names to numbers, as in {{'loc': 0}}, not {fixed!r}")
    for name in fixed or {}:
        if name not in names:
            raise ValueError(f"{law} has no parameter {name!r}; it has {', '.join(names)}")
    return {name: _fixed_value(name, value) for name, value in (fixed or {}).items()}


def read_guess(start: Any, layout: Layout) -> Floats:
    guess = np.array(to_floats(start, "start"), ndmin=1)
    if guess.shape != (len(layout.names),):
        raise ValueError(
            f"start must hold one number for each of {', '.join(layout.names)}, not {start!r}"
        )
    for name, value, low, high in zip(layout.names, guess, layout.lower, layout.upper, strict=True):
        if not low < value < high:
            raise ValueError(f"start for {name} must lie in ({low:g}, {high:g}), not {value:g}")
    return guess


class OwnLaw(DensityLaw):
    """logpdf(y, *parameters). All of its parameters count as shapes."""

    def __init__(
        self, function: Callable[..., Any], fixed: Any, start: Any, support: Any, bounds: Any,
        discrete: bool,
    ) -> None:  # fmt: skip
        if start is None:
            raise TypeError("a log-density needs start, a rough value for each of its parameters")
        self.function, self.name = function, getattr(function, "__name__", "density").strip("<>")
        count = _limits.integer(np.size(start), "the number of parameters", 1, MAX_PARAMETERS)
        total = count + (len(fixed) if isinstance(fixed, Mapping) else 0)
        names = tuple(parameter_names(signature_of(function), total))
        values = read_fixed(fixed, names, self.name)
        self.fixed = [(at, values[name]) for at, name in enumerate(names) if name in values]
        lower, upper = read_bounds(bounds, count)
        low, high = read_bounds(support, 1, "support").ravel().tolist()
        ends = (np.ceil(low), np.floor(high)) if discrete else (low, high)
        layout = Layout(
            tuple(name for name in names if name not in values), count, tuple(lower), tuple(upper),
            (), ends, discrete, not discrete,
        )  # fmt: skip
        self.layout = layout._replace(neutral=tuple(read_guess(start, layout)))

    def _broadcast(self, x: Floats, shapes: Any) -> Any:
        arguments = list(shapes.copy())  # copies, since the function may change its arguments
        for at, value in self.fixed:
            arguments.insert(at, value)
        return self.function(x.copy(), *arguments)

    def _at(self, x: Floats, shapes: Floats) -> Floats:
        values = np.asarray(self._broadcast(x, shapes))
        if values.dtype.kind not in "fiu" or values.shape not in (x.shape, ()):
            raise TypeError(
                f"{self.name} must return a real log-density for each y, of shape {x.shape}, "
                f"not {values.dtype} of shape {values.shape}"
            )
        return values

    def _plain(self, x: Floats, shapes: Floats) -> Floats:
        values = np.full((shapes.shape[1], x.shape[-1]), np.nan)
        for point, row in enumerate(values):
            try:
                row[:] = self._at(x if x.ndim == 1 else x[point], shapes[:, point, 0])
            except (ArithmeticError, ValueError):  # as math.log raises for a negative scale
                continue
        return values

    def check(self, y: Floats) -> None:
        if not self._at(y, np.array(self.layout.neutral)).ndim:
            raise TypeError(f"{self.name} must return a log-density for each y, not one number")

    def candidates(self, quartiles: Floats) -> Floats:
        return np.array([self.layout.neutral])
