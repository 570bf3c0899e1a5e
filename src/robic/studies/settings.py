"""A study's settings as plain JSON values: what a `Study` holds and a checkpoint stores."""

import dataclasses
import datetime
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from robic import criteria, scenarios
from robic.data import column_sets
from robic.engine import rules
from robic.models.named.model import InTurn
from robic.studies.data.source import Draws
from robic.studies.job import Job

Settings = dict[str, Any]

# What `restore` may build. Nothing else in a file is ever run.
STORED_CLASSES = {
    name: value
    for module in (criteria, rules, column_sets, scenarios)
    for name, value in vars(module).items()
    if isinstance(value, type) and dataclasses.is_dataclass(value)
}


def describe(value: Any) -> Any:
    """An object as its type and fields, a function as its name, and an array as lists.

    Any other object has only its type, and an optional field is left out while None.
    """
    if isinstance(value, rules.ByCriterion):
        return describe(value.criterion)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {
            field.name: describe(setting)
            for field in dataclasses.fields(value)
            if (setting := getattr(value, field.name)) is not None
            or not field.metadata.get("optional")
        }
        return {"type": type(value).__name__, **fields}
    if isinstance(value, criteria.Criterion):  # a plain subclass of the user's
        numbers = {
            k: v for k, v in vars(value).items() if isinstance(v, Real | str) and k[0] != "_"
        }
        return {"object": type(value).__qualname__, **describe(numbers | {"betas": value.betas})}
    if callable(value):
        return {"function": getattr(value, "__qualname__", type(value).__qualname__)}
    if isinstance(value, Mapping):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    plain = np.asarray(value).tolist()
    if isinstance(plain, list) and np.asarray(value).dtype.kind in "OMmS":
        return _labels(plain)
    if isinstance(plain, list | str | int | float | None):
        return plain
    if isinstance(plain, datetime.date | datetime.timedelta):
        return str(plain)
    return {"object": type(value).__qualname__}


def _labels(value: Any) -> Any:
    """Those that JSON cannot hold, such as dates, become their text."""
    if isinstance(value, list):
        return list(map(_labels, value))
    return value if isinstance(value, str | int | float | None) else str(value)


def restore(value: Any) -> Any:
    """The inverse of `describe`. Raises a KeyError for a user's function or class."""
    if isinstance(value, dict):
        fields = {key: restore(item) for key, item in value.items() if key != "type"}
        return STORED_CLASSES[value["type"]](**fields)
    return tuple(map(restore, value)) if isinstance(value, list) else value


def holds_function(described: Any) -> bool:
    """Whether a description stands for a user's code, of which it holds only the name."""
    if not isinstance(described, dict):
        return False
    return described.get("type") not in STORED_CLASSES or any(
        map(holds_function, described.values())
    )


def shown_cell(cell: dict[str, Any]) -> dict[str, Any]:
    """The settings of one cell of a sweep, as numbers and text."""
    return {
        name: describe(value)
        if isinstance(value, Real | str | np.bool_)
        else getattr(value, "__name__", repr(value))
        for name, value in cell.items()
    }


def _described_models(job: Job) -> Any:
    if job.candidates is None:
        return describe(job.model.column_sets)
    if isinstance(job.model, InTurn):
        return [
            {"kind": m.kind, "name": m.name, "parameters": list(m.names)} for m in job.model.members
        ]
    return [{"name": job.candidates.label(model)} for model in range(len(job.candidates))]


def _described_measures(job: Job) -> Settings:
    if job.measuring is None:
        return {}
    measures, layout, truth = job.measuring
    return describe({"measures": measures.described(layout), "truth": truth})


def settings_of(job: Job, first: Draws) -> Settings:
    """`first` is replicate 0. Checkpoints hold these keys, so none may change."""
    scenario = job.source.scenario
    return {
        "scenario": describe(scenario),
        "rng": job.source.seed,
        "models": _described_models(job),
        "rule names": list(job.rules),
        "rules": describe(job.rules),
        **describe(job.options),
        "predictors": first.x.shape[2],
        "true model": describe(
            getattr(scenario, "true_model", None) if job.model.shares_coefficients else None
        ),
        "least pmse": float(f"{first.holdout.least_pmse:.12g}") if first.holdout else 0.0,
        **_described_measures(job),
    }
