"""The arguments of a call with curves or densities become checked data."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any, Literal

import numpy as np

from robic._core.copies import copy_arrays
from robic._input.arrays import as_frame, to_floats
from robic._input.data_sets import many_data_sets, one_data_set
from robic._input.formula_arguments import is_formula_list
from robic._input.problem import Problem
from robic._options import Method, Options
from robic._typing import Mask
from robic.parametric.model import Model, refuse

SHARED_OPTIONS = frozenset(
    {"divergence", "start", "weights", "missing", "weight_kind", "cluster", "hac"}
)
# How the user's function takes k predictors: as (n,) for one, as (n, k), or as (k, n).
Orientation = Literal["vector", "rows", "columns"]
_PROBLEM_FIELDS = attrgetter(*(field.name for field in fields(Problem)))


@dataclass(slots=True)
class Observations(Problem):
    """One data set or many, with what only curves and densities need to know of it."""

    orientation: Orientation = "vector"
    set_aside: Mask | None = None  # (n,): outliers whose weight a default criterion has made 0


def orientation_of(data: Problem) -> Orientation:
    assert isinstance(data, Observations)
    return data.orientation


def as_observations(data: Problem, orientation: Orientation | None) -> Observations:
    orientation = orientation or ("vector" if data.schema.width == 1 else "rows")
    found = Observations(*_PROBLEM_FIELDS(data))
    found.orientation = orientation
    return found


def checked_method(models: Sequence[Model], options: Options) -> Method:
    """Refuses the options that these models have no use for."""
    first = models[0]
    for name, default in Options._field_defaults.items():
        value = getattr(options, name)
        if value is default or name in SHARED_OPTIONS or name in first.options:
            continue
        is_default = isinstance(value, str) and value == default
        if not is_default and not (name == "dispersion" and value is False):
            refuse(first, **{name: True})
    method = options.method()
    if options.weight_kind == "precision" and not first.has_predictors:
        raise ValueError(f"weight_kind='precision' does not apply to a {first.kind}")
    if method.start == "given" and len(models) > 1:
        raise ValueError("start can be a vector only where there is one candidate model")
    return method


def check_predictors(model: Model, data: Problem) -> None:
    refuse(model, offset=data.offset)  # a formula may hold one
    if model.has_predictors and not data.schema.width:
        raise ValueError(f"the {model.kind} {model.name!r} needs at least one predictor")
    if data.schema.width and not model.has_predictors:
        raise ValueError(f"the {model.kind} {model.name!r} has no predictors: pass X=None")


def oriented(X: Any, y: Any) -> tuple[Any, Orientation | None]:
    """An array keeps its own shape for the user's function, as in SciPy's curve_fit."""
    if X is None or isinstance(X, str | dict) or is_formula_list(X) or as_frame(X) is not None:
        return X, None
    X = to_floats(X, "X")
    if X.ndim != 2:
        return X, None
    n = np.size(y) if np.shape(y)[-1:] in ((), (1,)) else np.shape(y)[-1]
    return (X.T, "columns") if X.shape[0] != n == X.shape[1] else (X, "rows")


def has_finite_values(data: Problem) -> bool:
    """Of one data set, in the rows of positive weight."""
    live = slice(None) if data.weights is None else data.weights[0] > 0
    return bool(np.isfinite(data.x[0, live]).all() and np.isfinite(data.y[0, live]).all())


def read_one(X: Any, y: Any, model: Model, options: Options, method: Method) -> Observations:
    if is_formula_list(X) and len(X) > 1:
        raise TypeError(f"a {model.kind} takes one formula, which names its variables")
    X, orientation = oriented(X, y)
    data = one_data_set(X, y, options)
    check_predictors(model, data)
    if not has_finite_values(data):
        data.check_values(method.family)
    copy_arrays(data, 1)
    return as_observations(data, orientation)


def read_many(X: Any, Y: Any, model: Model, options: Options) -> Observations:
    X, orientation = oriented(X, Y)
    data = many_data_sets(X, Y, options)
    check_predictors(model, data)
    copy_arrays(data, 1)
    data.is_batch = False  # each replicate is fitted on its own
    return as_observations(data, orientation)
