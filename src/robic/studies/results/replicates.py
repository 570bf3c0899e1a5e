"""The results of a study's single replicates, and their data."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from robic import _limits
from robic._typing import Floats, ModelLabel
from robic.data.schema import plain_schema
from robic.studies.data.source import Source
from robic.studies.model_indices import label_of_index
from robic.studies.records import FAMILY_NAMES, NAMED_FAMILY, STATUS_NAMES, UNRECORDED
from robic.studies.settings import Settings, restore
from robic.studies.tallies.tally import Tally


class ReplicateResults:
    """The part of a `Study` that answers for single replicates."""

    def __init__(
        self, settings: Settings, tally: Tally, scenario: Any = None, notes: Sequence[str] = ()
    ) -> None:
        self.settings, self.notes = settings, list(notes)
        self.rules: list[str] = settings["rule names"]
        self.replicates = tally.count
        self.seed: int = settings["rng"]
        self._tally, self._scenario = tally, scenario
        measures = settings.get("measures")
        self.level: float | None = measures["level"] if measures and measures["intervals"] else None

    @cached_property
    def _models(self) -> Any:
        """The candidates. Of curves and densities, the settings hold only the names."""
        described = self.settings["models"]
        if isinstance(described, list):
            return [model["name"] for model in described]
        return restore(described)

    def __getstate__(self) -> dict[str, Any]:
        # A user's generator may be a lambda. `data` rebuilds a built-in scenario.
        return vars(self) | {"_scenario": None}

    def _field(self, name: str, measures: str = "") -> dict[str, Any]:
        """By rule. `measures` is the request that records this field, unless every study does."""
        kept = self._tally.kept
        if kept is None:
            raise AttributeError("the replicates were not kept; pass keep_replicates=True")
        if measures and name not in kept:
            raise AttributeError(f"the study did not measure this; pass measures={measures}")
        values = kept[name] if measures else kept["records"][name]
        return dict(zip(self.rules, values.swapaxes(0, 1), strict=True))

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
        return {
            rule: np.array(STATUS_NAMES)[codes] for rule, codes in self._field("status").items()
        }

    @property
    def family(self) -> dict[str, Any]:
        """The family that each replicate was fitted with.

        Returns
        -------
        dict of str to ndarray of shape (replicates,)
            The study's own, unless the rule moved to a wider one. Empty text for a replicate that
            a checkpoint holds without its family.
        """
        names = np.array([*FAMILY_NAMES, "", ""])
        names[NAMED_FAMILY], names[UNRECORDED] = self.settings["family"], ""
        return {rule: names[codes] for rule, codes in self._field("family").items()}

    @property
    def coef(self) -> dict[str, Floats]:
        """Each replicate's coefficients, in the order of `coefficients`.

        Returns
        -------
        dict of str to ndarray of shape (replicates, coefficients)
            0 for a column that the rule left out, and NaN where it failed.
        """
        return self._field("coef", "'coefficients'")

    @property
    def stderr(self) -> dict[str, Floats]:
        """Each replicate's standard errors.

        Returns
        -------
        dict of str to ndarray of shape (replicates, coefficients)
            Likewise, and NaN where the rule states none.
        """
        return self._field("stderr", "'intervals'")

    @property
    def intervals(self) -> dict[str, Floats]:
        """Each replicate's confidence intervals, at `level`.

        Returns
        -------
        dict of str to ndarray of shape (replicates, coefficients, 2)
            The lower and the upper ends.
        """
        lower, upper = (self._field(end, "'intervals'") for end in ("lower", "upper"))
        return {rule: np.stack([lower[rule], upper[rule]], -1) for rule in self.rules}

    def values(self, measure: str) -> dict[str, Floats]:
        """Each replicate's value of one of your own measures.

        Parameters
        ----------
        measure : str

        Returns
        -------
        dict of str to ndarray of shape (replicates,)
            NaN where the rule failed.
        """
        by_rule, names = self._field("own", "{name: function}"), self.settings["measures"]["own"]
        column = names.index(_limits.one_of(measure, "measure", *names))
        return {rule: values[:, column] for rule, values in by_rule.items()}

    def model(self, index: int) -> ModelLabel:
        """The model that an index stands for.

        Parameters
        ----------
        index : int
            A value in `model_index`.

        Returns
        -------
        int, tuple of int or str
            The degree, the columns, or the name of a curve or density. A rival's choice that is
            none of these is "other".
        """
        schema = plain_schema(self.settings["predictors"], self.settings["intercept"], None)
        label = label_of_index(index, self._models, schema, self._tally.hashed_models)
        return f"index {index}" if label is None else label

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
            Empty if the generator draws none.
        """
        replicate = _limits.integer(replicate, "replicate", 0)
        try:
            scenario = self._scenario or restore(self.settings["scenario"])
        except KeyError:
            raise ValueError(
                "this scenario holds a user's function, which is not stored; "
                "call simulate with it and the checkpoint instead"
            ) from None
        source, _ = Source(scenario, self.seed).begin()
        batch = source.draw(range(replicate, replicate + 1))
        return batch.x[0], batch.y[0]
