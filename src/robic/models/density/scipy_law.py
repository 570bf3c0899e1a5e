"""A law of scipy.stats in the form that the kernels call, and rough fits of it by its quartiles.

This calls `_logpdf`, `_logpmf`, `_argcheck` and `_get_support`, which SciPy documents as the
methods that define a law. The public ones copy every argument to full size first.
"""

import itertools
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy import stats

from robic._typing import Floats
from robic.models.density.formulas import FORMULAS
from robic.models.density.law import DensityLaw, Layout, read_fixed

UNFIT = {
    "levy_stable": "each value of its density is a numerical integral",
    "studentized_range": "each value of its density is a numerical integral",
    "ksone": "each value of its density is a sum of n terms",
    "kstwo": "each value of its density is a numerical derivative",
    "vonmises": "it repeats around a circle; use vonmises_line, with loc and scale fixed",
    "poisson_binom": "its parameter is a vector",
}
# SciPy has no public list of a shape's range, so it is probed: on both sides of each usual end,
# far out, and at whole numbers.
ENDS = np.array([-np.inf, -1, 0, 1, 2, np.inf])
PROBES = np.array([-50.5, -1.001, -0.999, -0.001, 0.001, 0.999, 1.001, 1.999, 2.001, 50.5, 1, 7])
# Values to try for each shape, by the number of free shapes. They are distances from its bound, and
# avoid 1, where many laws change their form.
TRIALS = (
    np.geomspace(0.012, 700, 28),
    np.geomspace(0.15, 90, 10),
    np.geomspace(0.3, 20, 5),
    np.geomspace(0.4, 12, 4),
)
EXTREME_TRIALS = np.array([1e-4, 1e-3, 4e-3, 3e3, 2e4, 2e5])  # for a narrow law far from 0
MAX_SHAPES = len(TRIALS)
ZOOMS, GRID, DEPTH = 3, 96, 9.0  # a grid closes in on where the log-density is near its peak


def is_scipy_law(law: Any) -> bool:
    return isinstance(law, stats.rv_continuous | stats.rv_discrete)


def _defines(dist: Any, method: str) -> bool:
    base = stats.rv_discrete if isinstance(dist, stats.rv_discrete) else stats.rv_continuous
    return getattr(type(dist), method) is not getattr(base, method)


def _shape_names(dist: Any) -> tuple[str, ...]:
    return tuple(name.strip() for name in dist.shapes.split(",")) if dist.shapes else ()


def _allowed_probes(dist: Any, fixed: dict[str, float]) -> dict[str, Floats]:
    """Of each free shape, with any values of the others. `support` is NaN for invalid shapes."""
    names = _shape_names(dist)
    # One shape may bound another, as in truncnorm, so fixed ones vary too if there is room.
    varied = PROBES if len(names) <= MAX_SHAPES else np.empty(0)
    axes = [np.append(varied, fixed[name]) if name in fixed else PROBES for name in names]
    grid = [axis.ravel() for axis in np.meshgrid(*axes)]
    with np.errstate(all="ignore"):
        valid = ~np.isnan(dist.support(*grid)[0])
    return {
        name: values[np.broadcast_to(valid, values.shape)]
        for name, values in zip(names, grid, strict=True)
        if name not in fixed
    }


def _ranges(dist: Any, fixed: dict[str, float]) -> list[tuple[float, float]]:
    """Of the free shapes: the nearest of the usual ends that enclose the allowed probes."""
    if len(set(_shape_names(dist)) - set(fixed)) > MAX_SHAPES:
        raise ValueError(f"{dist.name} may have at most {MAX_SHAPES} free shapes (the limit)")
    if dist.name == "erlang":  # which only warns of a fraction
        allowed = {} if "a" in fixed else {"a": np.ones(1)}
    else:
        allowed = _allowed_probes(dist, fixed)
    if whole := [name for name, values in allowed.items() if len(values) and not any(values % 1)]:
        example = ", ".join(f"{name!r}: ..." for name in whole)
        raise ValueError(
            f"{dist.name} takes only whole numbers for {', '.join(whole)}, which cannot be "
            f"estimated; give fixed={{{example}}}"
        )
    return [
        (float(ENDS[values.min() >= ENDS][-1]), float(ENDS[values.max() <= ENDS][0]))
        if len(values)
        else (-np.inf, np.inf)
        for values in allowed.values()
    ]


def _spread_over(trials: Floats, low: float, high: float) -> Floats:
    if np.isfinite(low) and np.isfinite(high):
        return low + (high - low) * trials / (1 + trials)
    if np.isfinite(low) or np.isfinite(high):
        return low + trials if np.isfinite(low) else high - trials
    return np.sinh(0.8 * np.log(trials)) / 2


class ScipyLaw(DensityLaw):
    def __init__(self, dist: Any, fixed: dict[str, float]) -> None:
        self.dist, self.name, self.fixed = dist, dist.name, fixed
        discrete = isinstance(dist, stats.rv_discrete)
        loc = fixed.get("loc", 0.0 if discrete else None)
        scale = fixed.get("scale", 1.0 if discrete else None)
        if scale is not None and scale <= 0:
            raise ValueError(f"the scale must be positive, not {scale:g}")
        if discrete and loc != round(loc or 0):
            raise ValueError(f"the loc of a discrete law must be a whole number, not {loc:g}")
        self._template = [
            np.array([[fixed[name]]]) if name in fixed else None for name in _shape_names(dist)
        ]
        self._hook = "_logpmf" if discrete else "_logpdf"
        # SciPy's default asks only for positive shapes, which the ranges ensure.
        self._checks_shapes = _defines(dist, "_argcheck")
        ranges = _ranges(dist, fixed)
        self._trials, low, high = self._valid_trials(ranges, loc is not None)
        self._has_own_ends = bool(np.ptp(np.arctan(low)) or np.ptp(np.arctan(high)))
        support = (
            float(low[0]) if (low == low[0]).all() else 0.0 if (low >= 0).all() else -np.inf,
            float(high[0]) if (high == high[0]).all() else np.inf,
        )
        ends = [end for end in support if np.isfinite(end)]
        moves_end = self._has_own_ends or any(
            loc is None or (scale is None and end != 0) for end in ends
        )

        names = [name for name in _shape_names(dist) if name not in fixed]
        neutral = [_spread_over(np.ones(1), *each).item() for each in ranges]
        for name, value, bound in (("loc", loc, -np.inf), ("scale", scale, 0.0)):
            if value is None:
                names, ranges, neutral = [*names, name], [*ranges, (bound, np.inf)], [*neutral, 1.0]
        if not names:
            raise ValueError(f"every parameter of {self.name} is fixed, so there is nothing to fit")
        lower, upper = zip(*ranges, strict=True)
        self.layout = Layout(
            tuple(names), self._trials.shape[1], lower, upper, tuple(neutral), support, discrete,
            moves_end and not discrete, loc, scale,
        )  # fmt: skip

    def _all_shapes(self, free: Any) -> list[Any]:
        """The free shapes and the fixed ones, in SciPy's order."""
        remaining = iter(free)
        return [next(remaining) if value is None else value for value in self._template]

    @np.errstate(all="ignore")
    def _valid_trials(
        self, ranges: list[tuple[float, float]], extreme: bool
    ) -> tuple[Floats, Floats, Floats]:
        """Combinations of shapes, (m, shapes), and the two ends of each one's support."""
        values = TRIALS[len(ranges) - 1]
        if extreme and len(ranges) == 1:
            values = np.concatenate([values, EXTREME_TRIALS])
        axes = [_spread_over(values, *each) for each in ranges]
        trials = np.array(list(itertools.product(*axes)))
        shapes = np.broadcast_arrays(*self._all_shapes(trials.T[..., None]))
        low, high = (np.ravel(end) * np.ones(len(trials)) for end in self.dist.support(*shapes))
        valid = low <= high
        if not valid.any():
            raise ValueError(f"{self.name} does not allow fixed={self.fixed}")
        return trials[valid], low[valid], high[valid]

    def _masked(self, x: Floats, shapes: list[Any], values: Floats) -> Floats:
        if not self._has_own_ends:
            return values
        low, high = self.dist._get_support(*shapes)
        return np.where((x >= low) & (x <= high), values, -np.inf)

    def _broadcast(self, x: Floats, shapes: Floats) -> Floats:
        arguments = self._all_shapes(shapes)
        if self._checks_shapes and not np.all(self.dist._argcheck(*arguments)):
            return self._plain(x, shapes)
        return self._masked(x, arguments, getattr(self.dist, self._hook)(x, *arguments))

    def _plain(self, x: Floats, shapes: Floats) -> Floats:
        x = np.broadcast_to(x, (shapes.shape[1], x.shape[-1]))
        try:
            values = getattr(self.dist, self._hook[1:])(x, *self._all_shapes(shapes))
        except ArithmeticError:  # some special functions raise where they overflow
            return np.full(x.shape, np.nan)
        return np.ascontiguousarray(values, float)

    @cached_property
    def _quartiles(self) -> Floats:
        """(trials, 3), of the standard law; NaN where they cannot be found. SciPy's own quantiles
        take seconds for some laws."""
        low, high = self.layout.support
        shapes, rows = self._trials.T[..., None], np.arange(len(self._trials))
        first, last = np.full((2, len(rows), 1), [[[-4.5]], [[4.5]]])
        for _ in range(ZOOMS):
            t = first + (last - first) * np.linspace(0, 1, GRID)
            x = np.sinh(np.sinh(t))
            if np.isfinite(low) or np.isfinite(high):
                x = _spread_over(np.exp(np.sinh(t if np.isfinite(low) else -t)), low, high)
            height = self(x if len(rows) > 1 else x[0], shapes) + np.log(np.gradient(x, axis=1))
            height[~np.isfinite(height)] = -np.inf
            near = height >= height.max(1, keepdims=True) - DEPTH
            first = t[rows, np.maximum(near.argmax(1) - 1, 0), None]
            last = t[rows, np.minimum(GRID - near[:, ::-1].argmax(1), GRID - 1), None]
        mass = np.exp(height)
        levels = mass.cumsum(1) - mass / 2
        found = np.array(
            [np.interp([0.25, 0.5, 0.75], *pair) for pair in zip(levels, x, strict=True)]
        )
        return np.where(np.abs(levels[:, -1:] - 1) < 0.1, found, np.nan)

    def candidates(self, quartiles: Floats) -> Floats:
        """Each trial of the shapes, with the location and scale that match the quartiles."""
        loc, scale = self.layout.loc, self.layout.scale
        if loc is not None and scale is not None:
            return self._trials
        low, middle, high = self._quartiles.T
        columns = []
        if scale is None and loc is None:
            columns = [(quartiles[2] - quartiles[0]) / (high - low)]
        elif scale is None:
            size = abs(quartiles[0] - loc) + abs(quartiles[2] - loc)
            columns = [size / (np.abs(low) + np.abs(high))]
        if loc is None:
            columns.insert(0, quartiles[1] - (columns[0] if columns else scale) * middle)
        found = np.column_stack([self._trials, *columns])
        return found[np.isfinite(found).all(1)]

    def _at(self, parameters: Floats) -> Any:
        return self.dist(**self.fixed, **dict(zip(self.layout.names, parameters, strict=True)))

    def frozen(self, parameters: Floats) -> Any:
        is_fast = _defines(self.dist, "_cdf") and _defines(self.dist, "_ppf")
        return self._at(parameters) if is_fast else None

    def moment(self, parameters: Floats, order: int) -> float | None:
        is_known = _defines(self.dist, "_munp") or (order < 3 and _defines(self.dist, "_stats"))
        return float(self._at(parameters).moment(order)) if is_known else None


class FormulaLaw(ScipyLaw):
    """One whose log-density is among `FORMULAS`."""

    def _plain(self, x: Floats, shapes: Floats) -> Floats:
        values = FORMULAS[type(self.dist)](x, *self._all_shapes(shapes))
        if len(values) < shapes.shape[1]:  # the shape is fixed, and x is common to all points
            return values.repeat(shapes.shape[1], 0)
        return values

    __call__ = _broadcast = _plain


class TukeyLaw(FormulaLaw):
    def candidates(self, quartiles: Floats) -> Floats:
        """From a shape of 1 the density jumps at its ends, and mimics the regular laws below 1."""
        found = super().candidates(quartiles)
        return found[found[:, 0] < 1] if self.layout.shapes else found


@lru_cache(maxsize=256)
def _remembered(dist: Any, fixed: tuple[tuple[str, float], ...]) -> ScipyLaw:
    if type(dist) not in FORMULAS:
        return ScipyLaw(dist, dict(fixed))
    return (TukeyLaw if dist.name == "tukeylambda" else FormulaLaw)(dist, dict(fixed))


def scipy_law(dist: Any, fixed: Any) -> ScipyLaw:
    """Laws are shared, since their quartiles cost as much as a fit."""
    if dist.name in UNFIT:
        raise ValueError(f"{dist.name} cannot be fitted: {UNFIT[dist.name]}")
    if isinstance(dist, stats.rv_continuous) and not (
        _defines(dist, "_pdf") or _defines(dist, "_logpdf")
    ):
        raise ValueError(
            f"{dist.name} cannot be fitted: it defines neither _pdf nor _logpdf, and the "
            "differences of its _cdf are too rough to take derivatives of"
        )
    names = (*_shape_names(dist), "loc", *["scale"] * isinstance(dist, stats.rv_continuous))
    return _remembered(dist, tuple(sorted(read_fixed(fixed, names, dist.name).items())))
