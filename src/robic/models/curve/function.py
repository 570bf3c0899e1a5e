"""The user's function of a curve: how it is called, and what is wrong if a call fails."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from robic._backend import kernels
from robic._method import Method
from robic._typing import Floats
from robic.data.arrays import to_floats
from robic.data.design import Orientation
from robic.models.linear.plan import losses_of

# A given Jacobian is wrong if, in this share of the rows where a derivative matters, it is off by
# this share of its largest entry. Differences are far better, and a kink spoils only a few rows.
WRONG_ROWS, WRONG_SIZE = 0.3, 0.01


def arranged(x: Floats, orientation: Orientation) -> Floats:
    """Rows (n, k) as the function takes them, which must not change them."""
    x = np.array(
        x[:, 0] if orientation == "vector" else x.T if orientation == "columns" else x, order="C"
    )
    x.flags.writeable = False
    return x


@dataclass(frozen=True)
class CurveFunction:
    function: Callable[..., Any]
    jacobian: Callable[..., Any] | None
    name: str
    names: tuple[str, ...]
    limits: Floats  # (3, p): the start, and the lower and upper bounds

    @property
    def start(self) -> Floats:
        return self.limits[0]

    def check_start(self) -> None:
        for name, guess, low, high in zip(self.names, *self.limits.tolist(), strict=True):
            if not low <= guess <= high:
                raise ValueError(
                    f"the start of {name!r}, {guess:g}, is outside its bounds {low:g} and {high:g}"
                )

    def starting_at(self, start: Floats) -> "CurveFunction":
        moved = replace(self, limits=np.vstack([start, self.limits[1:]]))
        moved.check_start()
        return moved

    def conform(self, result: Any, n: int, columns: int = 0) -> Floats:
        """What the function returned for n rows, or with some `columns` what the Jacobian did."""
        what = f"the jac of {self.name!r}" if columns else f"the curve {self.name!r}"
        values = to_floats(result, f"the result of {what}")
        shape = (n, columns) if columns else (n,)
        if values.shape == shape:
            return values
        if columns <= 1 and values.shape in ((), (n,), (n, 1), (1, n)):
            return np.broadcast_to(values.ravel(), n).reshape(shape)
        hint = "a column per parameter" if columns else "x has the shape in which it was given"
        raise ValueError(f"{what} must return shape {shape}, not {values.shape}; {hint}")

    def values(self, x: Floats, n: int, parameters: Floats) -> Floats:
        """At n rows that are `arranged`."""
        with np.errstate(all="ignore"):
            return np.array(self.conform(self.function(x, *parameters), n)) if n else np.empty(0)

    def values_at_start(self, x: Floats, n: int, describe_row: Callable[[int], str]) -> Floats:
        """Here no failure can be put down to too long a step."""
        place = ", ".join(f"{name}={at:g}" for name, at in zip(self.names, self.start, strict=True))
        try:
            result = self.function(x, *self.start)
        except Exception as error:
            error.add_note(f"the curve {self.name!r} raised this at its start ({place})")
            error.add_note(f"x has shape {x.shape}")
            raise
        values = self.conform(result, n)
        if len(bad := np.flatnonzero(~np.isfinite(values))):
            raise ValueError(
                f"the curve {self.name!r} is not finite at its start ({place}): it is "
                f"{values[bad[0]]} in {describe_row(bad[0])}, and {len(bad)} of {n} rows in all; "
                "choose a start at which it is finite in every row"
            )
        return values

    def solver(
        self, method: Method, x: Floats, y: Floats, weights: Floats | None, units: Floats | float
    ) -> kernels.CurveSolver:
        """It takes each row's response, sigma and curve in that row's unit."""
        return kernels.CurveSolver(
            losses_of(method, False), self.function, self.jacobian, self.conform, x, y, weights,
            np.broadcast_to(units, len(y)), self.limits,
        )  # fmt: skip

    def check_jacobian(self, method: Method, x: Floats, y: Floats, unit: float) -> None:
        """At the start. A wrong one would quietly give a wrong fit and wrong standard errors."""
        assert self.jacobian is not None
        theta = np.append(self.start, 0.0)
        solver = replace(self, jacobian=None).solver(method, x, y, None, unit)
        solver.begin(theta)
        _, design, units = solver.tangent(theta)
        given = self.conform(self.jacobian(x, *self.start), len(y), len(self.names)) * units / unit
        matters = np.maximum(abs(design), abs(given)) > WRONG_SIZE
        wrong = (abs(given - design) > WRONG_SIZE).sum(0) > 1 + WRONG_ROWS * matters.sum(0)
        if wrong.any():
            names = ", ".join(map(repr, np.array(self.names)[wrong].tolist()))
            raise ValueError(
                f"the jac of {self.name!r} disagrees with the curve's own slope in {names} at the "
                "start; correct it, or leave it out"
            )


def curve_at(
    function: CurveFunction, orientation: Orientation, parameters: Floats, x: Floats
) -> Floats:
    """At points (m, k). NaN in a row with a gap, which the function is spared."""
    usable, values = np.isfinite(x).all(1), np.full(len(x), np.nan)
    values[usable] = function.values(
        arranged(x[usable], orientation), int(usable.sum()), parameters
    )
    return values
