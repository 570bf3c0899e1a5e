"""What `Curve` and `Density` both read: the parameters of the user's function, and their bounds."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from robic._typing import Floats
from robic.data.arrays import to_floats


def signature_of(function: Callable[..., Any]) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):  # as for some compiled functions
        return None


def parameter_names(signature: inspect.Signature | None, count: int | None = None) -> list[str]:
    """The positional arguments after the first. With a count, p2, p3, ... make up any shortfall."""
    arguments = () if signature is None else signature.parameters.values()
    names = [each.name for each in arguments if each.kind < each.VAR_POSITIONAL][1:]
    return names if count is None else names[:count] + [f"p{j}" for j in range(len(names), count)]


def read_bounds(bounds: Any, count: int, name: str = "bounds") -> Floats:
    """(2, count), from a pair or SciPy's Bounds. None sets no limits."""
    ends = np.empty((2, count))
    ends[0], ends[1] = -np.inf, np.inf
    if bounds is None:
        return ends
    pair = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
    try:
        ends[0], ends[1] = (to_floats(end, name) for end in pair)
    except (TypeError, ValueError):
        each = "a number" if count == 1 else f"a number or {count} numbers"
        raise ValueError(f"{name} must be (low, high), each {each}, not {bounds!r}") from None
    if not (ends[0] < ends[1]).all():
        raise ValueError(f"{name} must have low < high, with inf for no limit, not {bounds!r}")
    return ends
