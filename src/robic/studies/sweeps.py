"""`sweep` and `load_sweep`: one study per combination of settings, which is called a cell."""

import dataclasses
import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from robic.scenarios import Scenario
from robic.studies.checkpoints.cells import cell_files, is_one_sweep, stored_cells
from robic.studies.checkpoints.file import open_checkpoint
from robic.studies.data.source import seed_of
from robic.studies.job import DEFAULT_OPTIONS
from robic.studies.results.sweep import Sweep
from robic.studies.runner import PathLike, check_scenario, load_study, simulate


def sweep(
    scenario: Any,
    models: Any = None,
    rules: Any = None,
    *,
    over: Mapping[str, Iterable[Any]] | None = None,
    rng: Any = 0,
    checkpoint: PathLike | None = None,
    **options: Any,
) -> Sweep:
    """Run `simulate` at every combination of some settings, with one seed.

    Parameters
    ----------
    scenario, models, rules, rng
        As for `simulate`. A dict of names and scenarios varies a first setting, "scenario".
    over : dict of str to iterable, optional
        Settings of the scenario, such as "n", or options of `fit`, such as "divergence", with
        their values. With a user's generator, the other keys are passed to it as keywords.
        "beta" takes the place of `rules`, unless the generator has that keyword.
    checkpoint : path, optional
        A directory, which gets one file per combination. The same call resumes the sweep, and one
        with more values or replicates runs only those.
    **options
        Passed to `simulate`, such as `measures`, `replicates` and `executor`.

    Returns
    -------
    Sweep

    Examples
    --------
    >>> grid = robic.sweep(robic.scenarios.subsets(), over={"n": [50, 200]}, replicates=20)
    >>> grid.summary()["n"]
    [50, 200]
    """
    seed, over = seed_of(rng, saved=checkpoint is not None), dict(over or {})
    for name, values in over.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise TypeError(f"over[{name!r}] must be a list of values, not {values!r}")
    if isinstance(scenario, Mapping):
        if "scenario" in over:
            raise ValueError("over cannot name 'scenario' beside a dict of scenarios")
        over = {"scenario": list(scenario)} | over
    cells = [dict(zip(over, values, strict=True)) for values in product(*over.values())]
    if not cells:
        raise ValueError(f"each of the settings {list(over)} needs at least one value")

    # Built first, so that a bad setting stops the sweep before it starts.
    runs = [{"rules": rules, **options} | _arguments(scenario, rules, cell) for cell in cells]
    files = [None] * len(cells) if checkpoint is None else cell_files(Path(checkpoint), cells)
    studies = [
        simulate(models=models, rng=seed, checkpoint=file, **run)
        for run, file in zip(runs, files, strict=True)
    ]
    return Sweep(cells, studies)


def _arguments(scenario: Any, rules: Any, cell: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `simulate` that a cell sets."""
    cell = dict(cell)
    if isinstance(scenario, Mapping):
        scenario = scenario[cell.pop("scenario")]
    check_scenario(scenario)
    built_in = isinstance(scenario, Scenario)
    fields = {field.name for field in dataclasses.fields(scenario)} if built_in else set()
    # Where a scenario's setting is also an option, as `family` is, the option follows the setting.
    options = DEFAULT_OPTIONS.keys() - fields
    arguments = {name: cell.pop(name) for name in list(cell) if name in options}
    if "beta" in cell and (built_in or not _takes_beta(scenario)):
        if rules is not None:
            raise ValueError("over['beta'] is the rule of each cell, so leave out rules")
        arguments["rules"] = {"fit": cell.pop("beta")}
    if not built_in:
        return arguments | {"scenario": partial(scenario, **cell)}
    if unknown := [name for name in cell if name not in fields]:
        message = f"over names {unknown[0]!r}, which is neither a setting nor an option of fit"
        if unknown[0] == "scenario":
            message += "; pass a dict of names and scenarios as the first argument"
        raise ValueError(message)
    return arguments | {"scenario": scenario.replace(**cell)}


def _takes_beta(generator: Callable[..., Any]) -> bool:
    try:
        inspect.signature(generator).bind_partial(beta=0)
    except TypeError:
        return False
    return True


def load_sweep(checkpoint: PathLike, *, keep_replicates: bool = True) -> Sweep:
    """Every cell that a sweep has saved, as far as it has got, without running anything.

    Parameters
    ----------
    checkpoint : path
        The directory that was given to `sweep`.
    keep_replicates : bool, default True
        False keeps only the summaries, in constant memory.

    Returns
    -------
    Sweep
        Of the cells that have replicates. A setting that is not a number is its text. Where the
        files are too old to name their cells, those are the settings in which they differ.
    """
    paths = sorted(path for path in Path(checkpoint).iterdir() if path.suffix == ".robic")
    studies = {
        path.name: load_study(path, keep_replicates=keep_replicates)
        for path in paths
        if _holds_replicates(path)
    }
    if not studies:
        raise ValueError(f"{checkpoint} holds no replicates yet")
    if not is_one_sweep([study.settings for study in studies.values()]):
        raise ValueError(
            f"{checkpoint} holds sweeps over different settings, or with different seeds, rules or "
            "measures; the call of sweep that wrote each one still reads it"
        )
    cells = stored_cells({name: study.settings for name, study in studies.items()})
    return Sweep(list(cells.values()), [studies[name] for name in cells])


def _holds_replicates(path: Path) -> bool:
    with open_checkpoint(path) as store:
        return store.settings() is not None and store.saved() > 0
