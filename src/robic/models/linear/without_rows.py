"""Copies of results that hold none of the training rows, for estimators to pickle."""

import copy
from dataclasses import replace
from typing import Any, NoReturn

from robic.models.linear.fit import LinearFit
from robic.models.linear.solutions import VERDICTS
from robic.results.selection import Selection
from robic.results.tables import Report


class _DroppedRows:
    """Stands where the data was, and says why to whatever needs it."""

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            "this needs the training rows, which an estimator's pickle leaves out; "
            "read it before pickling, or fit again"
        )


class FitWithoutRows(LinearFit):
    """Keeps the estimates, their standard errors, the default summary and `predict`."""

    def __init__(self, fit: LinearFit) -> None:
        dropped: Any = _DroppedRows()
        estimate = replace(fit.estimate, data=dropped, set_aside=None, outlier_probability=None)
        super().__init__(estimate, fit.status, fit.origin)
        self.reader = fit.reader
        self.stderr, self.notes, self._summary = fit.stderr, fit.notes, fit.summary()
        self._state, self._n = fit.describe_state(), fit.n

    @property
    def n(self) -> float:
        """As `Fit.n`."""
        return self._n

    def describe_state(self) -> str:
        return self._state

    def summary(self, level: float = 0.95) -> Report:
        """As `Fit.summary`, at the default level only."""
        return self._summary if level == 0.95 else super().summary(level)


class SelectionWithoutRows(Selection):
    """A copy whose size does not depend on the number of rows."""

    def __init__(self, selection: Selection) -> None:
        self.best, self.choice = FitWithoutRows(selection.best), copy.copy(selection.choice)
        self.choice.data, scores = self.best.data, selection.choice.scores
        kept = {name: each for name, each in scores.per_replicate.items() if name not in VERDICTS}
        self.choice.scores = replace(scores, per_replicate=kept)
        self.model_set, self.candidates = selection.model_set, selection.candidates
        self.criterion, self.beta = selection.criterion, selection.beta
        self.model_index = selection.model_index
        # These two may need the rows.
        self.weights = selection.weights
        self.chosen = self.best if selection.chosen is selection.best else selection.chosen


def without_rows(selection: Selection) -> Selection:
    is_without = isinstance(selection, SelectionWithoutRows)
    return selection if is_without else SelectionWithoutRows(selection)
