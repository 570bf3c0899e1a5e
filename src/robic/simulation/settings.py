"""A study's settings as plain JSON values: what a checkpoint stores and compares."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from robic import criteria, models, scenarios
from robic.simulation.job import Job
from robic.simulation.source import Batch

Settings = dict[str, Any]

# For each option that is younger than some files: how a file that lacks it was run. Any other
# option that a file lacks was None.
OPTIONS_IF_ABSENT = {"dispersion": False}
# Format 1 kept digests of replicate 0 among the settings. They are not settings.
_DIGESTS = ("the data of replicate 0", "the result on replicate 0 of rule")

# What `restore` may build. Nothing else in a file is ever run.
_CLASSES = {
    name: value
    for module in (criteria, models, scenarios)
    for name, value in vars(module).items()
    if isinstance(value, type) and dataclasses.is_dataclass(value)
}


def describe(value: Any) -> Any:
    """An object as its type and fields, a function as its name, and an array as lists."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {f.name: describe(getattr(value, f.name)) for f in dataclasses.fields(value)}
        return {"type": type(value).__name__, **fields}
    if callable(value):
        return {"function": getattr(value, "__qualname__", type(value).__qualname__)}
    if isinstance(value, Mapping):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    return np.asarray(value).tolist()


def restore(value: Any) -> Any:
    """The inverse of `describe`. Raises a KeyError for a user's function or class."""
    if isinstance(value, dict):
        fields = {key: restore(item) for key, item in value.items() if key != "type"}
        return _CLASSES[value["type"]](**fields)
    return tuple(map(restore, value)) if isinstance(value, list) else value


def holds_function(described: Any) -> bool:
    """Whether a description stands for a user's code, of which it holds only the name."""
    if not isinstance(described, dict):
        return False
    return described.get("type") not in _CLASSES or any(map(holds_function, described.values()))


def settings_of(job: Job, first: Batch) -> Settings:
    """`first` is replicate 0."""
    scenario = job.source.scenario
    return {
        "scenario": describe(scenario),
        "rng": job.source.seed,
        "models": describe(job.models),
        "rule names": list(job.rules),
        "rules": describe(job.rules),
        **describe(job.options),
        "predictors": first.x.shape[2],
        "true model": describe(getattr(scenario, "true_model", None)),
        "least pmse": float(f"{first.holdout.floor:.12g}") if first.holdout else 0.0,
    }


def _defaults(type_name: Any) -> Settings:
    """A field that a class has gained since a file was written had its default there."""
    known = isinstance(type_name, str) and type_name in _CLASSES
    fields = dataclasses.fields(_CLASSES[type_name]) if known else ()
    return {f.name: describe(f.default) for f in fields if f.default is not dataclasses.MISSING}


def options_of_older_file(saved: Settings | None, given: Mapping[str, Any]) -> Settings:
    """A study goes on as it began, where its file is older than an option that was not given."""
    if saved is None:
        return {}
    return {k: v for k, v in OPTIONS_IF_ABSENT.items() if k not in saved and k not in given}


def differences(saved: Settings, current: Settings) -> Iterator[str]:
    """Each setting of a file that is not the current one, in words."""
    absent = {name: value for name, value in OPTIONS_IF_ABSENT.items() if name in current}
    stated = {name: value for name, value in saved.items() if name not in _DIGESTS}
    return _differences(absent | stated, current, "")


def _differences(saved: Any, current: Any, path: str) -> Iterator[str]:
    if isinstance(saved, dict) and isinstance(current, dict):
        saved = _defaults(saved.get("type")) | saved
        for key in saved | current:
            yield from _differences(
                saved.get(key), current.get(key), f"{path}.{key}" if path else key
            )
    elif repr(saved) != repr(current) and saved != current:  # NaN equals itself here
        name = "the seed (rng)" if path == "rng" else path
        yield f"{name} is {current!r:.80} here but {saved!r:.80} there"
