"""The results of a study. Every figure has its Monte Carlo standard error beside it."""

import math
from collections.abc import Iterable
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from robic import _limits
from robic._input.candidates import resolve
from robic._input.schema import plain_schema
from robic._typing import Floats, ModelLabel
from robic.errors import EXACT_FIT
from robic.models import Stepwise
from robic.results.tables import Report, Table, model_text
from robic.simulation.records import OUTCOMES
from robic.simulation.settings import Settings, restore
from robic.simulation.source import Source
from robic.simulation.tally import Tally


class Comparison(NamedTuple):
    """The mean PMSE of `rule` less that of `other`, on the replicates where both succeeded.

    Attributes
    ----------
    rule, other : str
    difference : float
        Negative where `rule` is the better.
    error : float
        The Monte Carlo standard error of the difference.
    pairs : int
        The replicates on which both succeeded.
    """

    rule: str
    other: str
    difference: float
    error: float
    pairs: int


def _table(names: str, rows: Iterable[tuple[Any, ...]]) -> Table:
    listed = list(rows)
    return Table({name: [row[i] for row in listed] for i, name in enumerate(names.split())})


class Study:
    """What `simulate` and `load_study` return.

    Results per replicate are dictionaries of arrays, by rule. They need `keep_replicates=True`.

    Attributes
    ----------
    rules : list of str
        The names of the rules.
    replicates : int
    seed : int
        As `rng`, it gives the same study again.
    settings : dict
        The scenario, models, rules and options, as plain values.
    """

    def __init__(self, settings: Settings, tally: Tally, scenario: Any = None) -> None:
        self.settings = settings
        self.rules: list[str] = settings["rule names"]
        self.replicates = tally.count
        self.seed: int = settings["rng"]
        self._tally, self._scenario = tally, scenario
        self._models = restore(settings["models"])

    def __getstate__(self) -> dict[str, Any]:
        # A user's generator may be a lambda. `data` rebuilds a built-in scenario.
        return vars(self) | {"_scenario": None}

    def _field(self, name: str) -> dict[str, Any]:
        if self._tally.records is None:
            raise AttributeError(f"{name} was not kept; pass keep_replicates=True")
        return dict(zip(self.rules, self._tally.records[name].T, strict=True))

    @property
    def pmse(self) -> dict[str, Floats]:
        """Each replicate's prediction mean squared error.

        Returns
        -------
        dict of str to ndarray of shape (replicates,)
            NaN where the rule failed, or there is no test data.
        """
        return self._field("pmse")

    @property
    def model_index(self) -> dict[str, Any]:
        """Each replicate's chosen model, which `model` names.

        Returns
        -------
        dict of str to ndarray of shape (replicates,)
            -1 where the rule failed, or states no model.
        """
        return self._field("model_index")

    @property
    def beta(self) -> dict[str, Floats]:
        """Each replicate's chosen beta.

        Returns
        -------
        dict of str to ndarray of shape (replicates,)
            NaN where the rule failed, or states none.
        """
        return self._field("beta")

    @property
    def scale(self) -> dict[str, Floats]:
        """Each replicate's estimate of sigma.

        Returns
        -------
        dict of str to ndarray of shape (replicates,)
            NaN where the rule failed, or states none.
        """
        return self._field("scale")

    @property
    def status(self) -> dict[str, Any]:
        """How each replicate's fit ended.

        Returns
        -------
        dict of str to ndarray of shape (replicates,)
            A `Status` value, or "error" where a user's rule failed.
        """
        return {rule: np.array(OUTCOMES)[codes] for rule, codes in self._field("status").items()}

    def model(self, index: int) -> ModelLabel:
        """The model that an index stands for.

        Parameters
        ----------
        index : int
            A value in `model_index`.

        Returns
        -------
        int or tuple of int
            The degree, or the columns.
        """
        width = self.settings["predictors"]
        if isinstance(self._models, Stepwise):
            return tuple(column for column in range(width) if index >> column & 1)
        candidates = resolve(self._models, plain_schema(width, self.settings["intercept"], None))
        return candidates.label(index) if 0 <= index < len(candidates) else f"index {index}"

    def data(self, replicate: int) -> tuple[Floats, Floats]:
        """The training data of one replicate, drawn again.

        Parameters
        ----------
        replicate : int
            Counting from 0.

        Returns
        -------
        X : ndarray of shape (n, p)
        y : ndarray of shape (n,)
        """
        replicate = _limits.integer(replicate, "replicate", 0)
        try:
            scenario = self._scenario or restore(self.settings["scenario"])
        except KeyError:
            raise ValueError(
                "this scenario holds a user's function, which is not stored; "
                "call simulate with it and the checkpoint instead"
            ) from None
        batch = Source(scenario, self.seed).draw(range(replicate, replicate + 1))
        return batch.x[0], batch.y[0]

    def _share(self, count: int) -> tuple[float, float]:
        share = count / self.replicates
        return share, math.sqrt(share * (1 - share) / self.replicates)

    def summary(self) -> Table:
        """One row per rule. Means and medians are over its successes, and shares are over all.

        Returns
        -------
        Table
            `rule`; the mean `pmse` and its `median`; `true_model`, the share of replicates that
            chose it; the mean `scale`; and the count of `failures`. A column that ends in
            `_error` is a Monte Carlo standard error.
        """
        truth, rows = restore(self.settings["true model"]), []
        for rule, tally in zip(self.rules, self._tally.rules, strict=True):
            hits = sum(count for index, count in tally.models.items() if self.model(index) == truth)
            known = truth is not None and tally.models
            rows.append((
                rule, tally.pmse.mean, tally.pmse.error, tally.median, tally.median_error,
                *(self._share(hits) if known else (math.nan, math.nan)),
                tally.scale.mean, tally.scale.error, tally.failures,
            ))  # fmt: skip
        return _table(
            "rule pmse pmse_error median median_error true_model true_model_error "
            "scale scale_error failures",
            rows,
        )

    def _shares(self, field: str) -> list[tuple[str, Any, float, float]]:
        return [
            (rule, key, *self._share(count))
            for rule, tally in zip(self.rules, self._tally.rules, strict=True)
            for key, count in sorted(getattr(tally, field).items())
        ]

    def model_shares(self) -> Table:
        """How often each rule chose each model.

        Returns
        -------
        Table
            `rule`, `model`, its `share` of all replicates, and the Monte Carlo `error` of that.
        """
        rows = (
            (rule, model_text(self.model(i)), *rest) for rule, i, *rest in self._shares("models")
        )
        return _table("rule model share error", rows)

    def beta_shares(self) -> Table:
        """How often each rule chose each beta.

        Returns
        -------
        Table
            `rule`, `beta`, its `share` of all replicates, and the Monte Carlo `error` of that.
        """
        return _table("rule beta share error", self._shares("betas"))

    def failures(self) -> Table:
        """How often each rule failed, by status.

        Returns
        -------
        Table
            `rule`, `status`, `count`, `share`, and the Monte Carlo `error` of the share.
        """
        rows = (
            (rule, OUTCOMES[code], round(share * self.replicates), share, error)
            for rule, code, share, error in self._shares("outcomes")
            if code > EXACT_FIT
        )
        return _table("rule status count share error", rows)

    def compare(self, rule: str, other: str) -> Comparison:
        """The paired difference in PMSE. Negative means that `rule` is the better.

        Parameters
        ----------
        rule, other : str
            Names in `rules`.

        Returns
        -------
        Comparison
        """
        first, second = (
            self.rules.index(_limits.one_of(n, "rule", *self.rules)) for n in (rule, other)
        )
        if first == second:
            return Comparison(rule, other, 0.0, 0.0, self._tally.rules[first].pmse.count)
        moments = self._tally.differences[min(first, second), max(first, second)]
        difference = moments.mean if first < second else -moments.mean
        return Comparison(rule, other, difference, moments.error, moments.count)

    def comparisons(self) -> Table:
        """`compare` for every pair of rules.

        Returns
        -------
        Table
            With the fields of `Comparison` as its columns.
        """
        rows = (self.compare(*pair) for pair in combinations(self.rules, 2))
        return _table(" ".join(Comparison._fields), rows)

    def _report(self) -> Report:
        parts: list[str | Table] = [self.summary()]
        if (failures := self.failures())["rule"]:
            parts += ["Failures, which the means leave out:", failures]
        return Report(f"Study of {self.replicates:,} replicates, seed {self.seed}", parts)

    def __repr__(self) -> str:
        return repr(self._report())

    def _repr_html_(self) -> str:
        return self._report()._repr_html_()
