"""What the arguments `model` and `models` stand for, and the data that such a model reads."""

from collections.abc import Sequence
from typing import Any

from robic.data.column_sets import as_column_sets
from robic.data.data import Data
from robic.data.data_sets import many_data_sets, one_data_set
from robic.data.formula_arguments import is_formula
from robic.data.groups import Stack, are_listed, grouped_data
from robic.data.labels import Groups
from robic.data.options import Options
from robic.engine.model import Model
from robic.engine.plan import ALL
from robic.models.linear.model import EVERY_COLUMN, LinearModel
from robic.models.named import Alternatives


def one_model(model: Any) -> Model:
    if model is None:
        return EVERY_COLUMN
    if isinstance(model, Model):
        return model
    hint = "; select chooses among several" if isinstance(model, list | tuple) else ""
    raise TypeError(f"model must be a robic.Curve or a robic.Density, not {model!r}{hint}")


def model_set(models: Any) -> Model:
    if models is None:
        return EVERY_COLUMN
    listed: Sequence[Any] = models if isinstance(models, list | tuple) else (models,)
    if not any(Model in type(model).__mro__ for model in listed):  # an ABC's own check is slow
        return LinearModel(as_column_sets(models))
    return listed[0] if len(listed) == 1 else Alternatives(listed)


def _oriented(data: Data, orientation: Any) -> Data:
    if orientation is None:
        return data
    return data._replace(design=data.design._replace(given_orientation=orientation))


def _check_response(model: Model, X: Any, y: Any, name: str) -> None:
    if is_formula(X) and not model.has_response:
        raise TypeError(f"{model.description} takes a table of numbers, not a formula")
    if y is None and model.has_response and not is_formula(X):
        raise TypeError(f"{name} must hold real numbers, not None")
    if y is not None and not model.has_response:
        raise ValueError(f"{model.description} has no response: pass {name}=None")


def read_one(model: Model, X: Any, y: Any, options: Options) -> Data:
    """Call it after `model.method(options)`."""
    if y is None or not model.has_response:
        _check_response(model, X, y, "y")
    X, orientation = model.orient(X, y)
    data = one_data_set(X, y, options, model.column_sets)
    return data if orientation is None else _oriented(data, orientation)


def read_many(model: Model, X: Any, Y: Any, options: Options) -> Data:
    """As `read_one`, for data sets of one shape."""
    _check_response(model, X, Y, "Y")
    X, orientation = model.orient(X, Y)
    return _oriented(many_data_sets(X, Y, options), orientation)


def read_batch(
    model: Model, X: Any, Y: Any, by: Any, options: Options
) -> tuple[Groups, Data, list[Stack]]:
    """What the replicates are called, all of the data, and its stacks of equal-sized data sets."""
    _check_response(model, X, Y, "Y")
    if not (is_listed := are_listed(X, Y)) and by is None:
        if is_formula(X) or isinstance(Y, str):
            raise ValueError(
                "one table is a batch only with by=, which names the column of its groups"
            )
        data = read_many(model, X, Y, options)
        return Groups(("replicate",), range(len(data.y)), "replicate"), data, [Stack(ALL, data)]
    X, orientation = (X, None) if is_listed else model.orient(X, Y)
    groups, data, stacks = grouped_data(X, Y, by, options, model.column_sets)
    return groups, data, [Stack(which, _oriented(own, orientation)) for which, own in stacks]
