"""The directory of a sweep: which file holds which cell."""

import hashlib
import json
from collections import Counter
from pathlib import Path
from typing import Any

from robic.studies.checkpoints.differences import OPTIONS_IF_ABSENT, field_defaults
from robic.studies.checkpoints.file import CellFile
from robic.studies.job import DEFAULT_OPTIONS
from robic.studies.settings import Settings, describe, holds_function, restore, shown_cell

Cell = dict[str, Any]


def cell_files(directory: Path, cells: list[Cell]) -> list[CellFile]:
    """Creates the directory. Names follow from the settings alone, so added cells move no file."""
    directory.mkdir(parents=True, exist_ok=True)
    files, seen = [], Counter[str]()
    for position, cell in enumerate(cells):
        stem = hashlib.sha256(json.dumps(describe(cell), sort_keys=True).encode()).hexdigest()[:16]
        seen[stem] += 1  # two lambdas have one description
        name = f"{stem}.robic" if seen[stem] == 1 else f"{stem}-{seen[stem]}.robic"
        label = {"position": position, "settings": shown_cell(cell)}
        files.append(CellFile(directory / name, label))
    return files


def is_one_sweep(stored: list[Settings]) -> bool:
    """Whether the settings of some files agree in all that the cells of one sweep share."""

    def shared(settings: Settings) -> tuple[Any, ...]:
        measures = settings.get("measures", {})
        asked = bool(measures.get("coefficients")), measures.get("level"), measures.get("own")
        return settings["rng"], settings["rule names"], asked

    varied = {frozenset(settings["cell"]["settings"]) for settings in stored if "cell" in settings}
    return len(varied) <= 1 and all(shared(settings) == shared(stored[0]) for settings in stored)


def stored_cells(stored: dict[str, Settings]) -> dict[str, Cell]:
    """From each file's name and settings to its cell, in the order of the sweep."""
    if not all("cell" in settings for settings in stored.values()):
        return _inferred_cells(stored)
    files = sorted(stored, key=lambda file: stored[file]["cell"]["position"])
    return {file: stored[file]["cell"]["settings"] for file in files}


def _inferred_cells(stored: dict[str, Settings]) -> dict[str, Cell]:
    """Where files are too old to name their cells: the settings that differ, in rising order."""
    variable = {file: _variable_settings(settings) for file, settings in stored.items()}
    names = dict.fromkeys(name for settings in variable.values() for name in settings)
    varied = [
        name for name in names if _count_distinct([s.get(name) for s in variable.values()]) > 1
    ]
    cells = {
        file: shown_cell({name: _as_given(settings.get(name)) for name in varied})
        for file, settings in variable.items()
    }
    if _count_distinct(list(cells.values())) < len(cells):  # a generator's keywords are not stored
        cells = {file: cell | {"file": file} for file, cell in cells.items()}

    def rising(file: str) -> list[tuple[bool, Any]]:
        return [(isinstance(value, str), value) for value in cells[file].values()]

    return {file: cells[file] for file in sorted(cells, key=rising)}


def _variable_settings(settings: Settings) -> Settings:
    """All that a sweep can vary: a built-in scenario's fields, the options, and a named cell."""
    scenario = dict(settings["scenario"])
    fields = field_defaults(scenario.pop("type")) | scenario if "type" in scenario else {}
    options = {name: settings.get(name, OPTIONS_IF_ABSENT.get(name)) for name in DEFAULT_OPTIONS}
    named = settings["cell"]["settings"] if "cell" in settings else {}
    return fields | {name: value for name, value in (named | options).items() if name not in fields}


def _count_distinct(values: list[Any]) -> int:
    return len(set(map(repr, values)))


def _as_given(described: Any) -> Any:
    """A user's function or class is not stored, so its name stands in."""
    if not holds_function(described):
        return restore(described)
    return described["function"].rpartition(".")[2] if "function" in described else str(described)
