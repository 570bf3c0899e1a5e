"""A study's settings as plain JSON values: what a checkpoint stores and compares."""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from robic import criteria, models, scenarios
from robic.simulation.job import Job, Rule
from robic.simulation.source import Batch

Settings = dict[str, Any]

# What `restore` may build. Nothing else in a file is ever run.
_CLASSES = {
    name: value
    for module in (criteria, models, scenarios)
    for name, value in vars(module).items()
    if isinstance(value, type) and dataclasses.is_dataclass(value)
}


def describe(value: Any) -> Any:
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


def _digest(*arrays: Any) -> str:
    """Of the leading digits, which are the same on every machine."""
    text = " ".join(f"{value:.5g}" for array in arrays for value in np.ravel(array)[:1000].tolist())
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def settings_of(job: Job, first: Batch) -> Settings:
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


def fingerprints(job: Job, first: Batch) -> Settings:
    """A function can change and keep its name, so what it does to replicate 0 is stored too."""
    holdout = (first.holdout.x, first.holdout.target) if first.holdout else ()
    own: dict[str, Rule] = {name: rule for name, rule in job.rules.items() if callable(rule)}
    records = dataclasses.replace(job, rules=own)(range(1)).records[0]
    return {
        "the data of replicate 0": _digest(first.x.shape, first.x, first.y, *holdout),
        "the result on replicate 0 of rule": {
            name: _digest(record.tolist()) for name, record in zip(own, records, strict=True)
        },
    }


def differences(saved: Any, current: Any, path: str = "") -> Iterator[str]:
    if isinstance(saved, dict) and isinstance(current, dict):
        for key in saved | current:
            yield from differences(
                saved.get(key), current.get(key), f"{path}.{key}" if path else key
            )
    elif repr(saved) != repr(current) and saved != current:  # NaN equals itself here
        name = "the seed (rng)" if path == "rng" else path
        yield f"{name} is {current!r:.80} here but {saved!r:.80} there"
