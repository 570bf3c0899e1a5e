"""One study per combination of settings, in one tidy table."""

import dataclasses
import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from numbers import Real
from pathlib import Path
from typing import Any

from robic.results.tables import Table
from robic.scenarios import Scenario
from robic.simulation.job import DEFAULTS
from robic.simulation.runner import PathLike, simulate
from robic.simulation.settings import describe
from robic.simulation.source import seed_of
from robic.simulation.study import Study


@dataclass(repr=False)
class Sweep:
    """What `sweep` returns.

    Attributes
    ----------
    cells : list of dict
        Each combination of settings. The last key of `over` varies fastest.
    studies : list of Study
        One for each cell.
    """

    cells: list[dict[str, Any]]
    studies: list[Study]

    def _stacked(self, method: str) -> Table:
        table = Table()
        for cell, study in zip(self.cells, self.studies, strict=True):
            part = getattr(study, method)()
            shown = {k: v if isinstance(v, Real | str) else repr(v) for k, v in cell.items()}
            shown = {f"{k}_setting" if k in part else k: v for k, v in shown.items()}
            for name, column in (
                {k: [v] * len(part["rule"]) for k, v in shown.items()} | part
            ).items():
                table.setdefault(name, []).extend(column)
        return table

    def summary(self) -> Table:
        """`Study.summary` of every study, stacked.

        Returns
        -------
        Table
            With a leading column for each setting that varies.
        """
        return self._stacked("summary")

    def model_shares(self) -> Table:
        """`Study.model_shares` of every study, stacked.

        Returns
        -------
        Table
            With a leading column for each setting that varies.
        """
        return self._stacked("model_shares")

    def beta_shares(self) -> Table:
        """`Study.beta_shares` of every study, stacked.

        Returns
        -------
        Table
            With a leading column for each setting that varies.
        """
        return self._stacked("beta_shares")

    def comparisons(self) -> Table:
        """`Study.comparisons` of every study, stacked.

        Returns
        -------
        Table
            With a leading column for each setting that varies.
        """
        return self._stacked("comparisons")

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def sweep(
    scenario: Any,
    models: Any = None,
    rules: Any = None,
    *,
    over: Mapping[str, Iterable[Any]],
    rng: Any = 0,
    checkpoint: PathLike | None = None,
    **options: Any,
) -> Sweep:
    """Run `simulate` at every combination of some settings, with one seed.

    Parameters
    ----------
    scenario, models, rules, rng
        As for `simulate`.
    over : dict of str to iterable
        Settings of the scenario, such as "n", or options of `fit`, such as "divergence", with
        their values. With a user's generator, the other keys are passed to it as keywords.
    checkpoint : path, optional
        A directory, which gets one file per combination.
    **options
        Passed to `simulate`.

    Returns
    -------
    Sweep

    Examples
    --------
    >>> grid = robic.sweep(robic.scenarios.subsets(), over={"n": [50, 200]}, replicates=20)
    >>> grid.summary()["n"]
    [50, 200]
    """
    seed, built_in = seed_of(rng, saved=checkpoint is not None), isinstance(scenario, Scenario)
    fields = {field.name for field in dataclasses.fields(scenario)} if built_in else set()
    for name, values in over.items():
        if built_in and name not in fields | DEFAULTS.keys():
            raise ValueError(
                f"over names {name!r}, which is neither a setting nor an option of fit"
            )
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise TypeError(f"over[{name!r}] must be a list of values, not {values!r}")
    cells = [dict(zip(over, values, strict=True)) for values in product(*over.values())]

    runs = []  # built first, so that a bad setting stops the sweep before it starts
    for cell in cells:
        changes = {k: v for k, v in cell.items() if k in fields or k not in DEFAULTS}
        varied = scenario.replace(**changes) if built_in else partial(scenario, **changes)
        name = hashlib.sha256(json.dumps(describe(cell), sort_keys=True).encode()).hexdigest()[:16]
        path = None if checkpoint is None else Path(checkpoint) / f"{name}.robic"
        runs.append((varied, path, options | {k: v for k, v in cell.items() if k not in changes}))
    if checkpoint is not None:
        Path(checkpoint).mkdir(parents=True, exist_ok=True)
    studies = [simulate(s, models, rules, rng=seed, checkpoint=p, **rest) for s, p, rest in runs]
    return Sweep(cells, studies)
