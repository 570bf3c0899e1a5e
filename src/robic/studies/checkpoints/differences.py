"""Compares a file's settings with a run's. The file may be older than an option or a field."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from robic.studies.settings import STORED_CLASSES, Settings, describe

# For each option that is younger than some files: how a file that lacks it was run. Any other
# option that a file lacks was None.
OPTIONS_IF_ABSENT = {"dispersion": False, "weight_kind": "frequency"}
# Stored among the settings, but not compared: a sweep's cell, and format 1's digests.
_LABELS = ("cell", "the data of replicate 0", "the result on replicate 0 of rule")


def field_defaults(type_name: Any) -> Settings:
    """A field that a class has gained since a file was written had its default there."""
    known = isinstance(type_name, str) and type_name in STORED_CLASSES
    fields = dataclasses.fields(STORED_CLASSES[type_name]) if known else ()
    return {f.name: describe(f.default) for f in fields if f.default is not dataclasses.MISSING}


def options_of_older_file(saved: Settings | None, given: Mapping[str, Any]) -> Settings:
    """A study goes on as it began, where its file is older than an option that was not given, or
    than that option's default."""
    if saved is None:
        return {}
    older = {k: v for k, v in OPTIONS_IF_ABSENT.items() if k not in saved}
    if saved.get("weight_kind") == "frequency":
        older["weight_kind"] = "frequency"
    return {name: value for name, value in older.items() if name not in given}


def differences(saved: Settings, current: Settings) -> Iterator[str]:
    """Each setting of a file that is not the current one, in words."""
    absent = {name: value for name, value in OPTIONS_IF_ABSENT.items() if name in current}
    stated = {name: value for name, value in saved.items() if name not in _LABELS}
    if ("measures" in saved) != ("measures" in current):
        return iter([f"it was run {'with' if 'measures' in saved else 'without'} measures"])
    return _differences(absent | stated, current, "")


def _differences(saved: Any, current: Any, path: str) -> Iterator[str]:
    if isinstance(saved, dict) and isinstance(current, dict):
        saved = field_defaults(saved.get("type")) | saved
        for key in saved | current:
            yield from _differences(
                saved.get(key), current.get(key), f"{path}.{key}" if path else key
            )
    elif repr(saved) != repr(current) and saved != current:  # NaN equals itself here
        name = "the seed (rng)" if path == "rng" else path
        yield f"{name} is {current!r:.80} here but {saved!r:.80} there"
