"""The outcome of a choice among models on one data set."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from robic._core.scores import Scores, choose, model_weights, score_in_chunks
from robic._core.solve import make_plan
from robic._input.candidates import Candidates
from robic._typing import Floats, ModelLabel
from robic.criteria import Averaged, Criterion, Penalised
from robic.errors import EXACT_FIT, INVALID, STATUSES
from robic.results.fit import Fit
from robic.results.tables import Report, Table, model_text

SHOWN_MODELS = 10


def admissible_values(values: Floats) -> Floats:
    return np.where(values == np.inf, np.nan, values)


class Selection:
    """`best` is the chosen `Fit`. With `Averaged` it is the heaviest, and `coef` the average."""

    def __init__(
        self, best: Fit, index: int, criterion: Criterion, candidates: Candidates, scores: Scores
    ) -> None:
        self.best = best
        self.criterion = criterion
        self.beta = best.beta
        self.model_index = index
        self._candidates, self._scores = candidates, scores

    @property
    def model(self) -> ModelLabel:
        """A degree, a formula, or a tuple of names or 0-based columns."""
        return self._candidates.label(self.model_index)

    @cached_property
    def models(self) -> list[ModelLabel]:
        return list(map(self._candidates.label, range(len(self._candidates))))

    @property
    def betas(self) -> Floats:
        return np.array(self.criterion.betas)

    @cached_property
    def values(self) -> Floats:
        """(models, betas): the criterion; NaN where not admissible, and -inf where exact."""
        replicates, method = self._scores.replicates, self.best._estimate.method
        values = admissible_values(self._scores.values)
        return self.criterion.reported(values, method, replicates.log_unit, replicates.rows)[0]

    @property
    def statuses(self) -> Any:
        """(models, betas): the status of every fit, as text."""
        return np.array(STATUSES)[self._scores.status[0]]

    @cached_property
    def _curve(self) -> Any:
        curve = self.best._curve
        if not isinstance(self.criterion, Averaged):
            return curve
        coef = choose(self._scores, self._candidates, averaged=True).coef[0]
        return replace(curve, columns=self._candidates.all_columns, coef=coef)

    @property
    def coef(self) -> Floats:
        """That of `best`; with `Averaged`, the average, over all the candidates' columns."""
        return self._curve.to_user(self._curve.coef)

    @property
    def names(self) -> list[str]:
        return list(self._candidates.names(self._curve.columns))

    def predict(self, X: Any = None, *, offset: Any = None, trials: Any = None) -> Floats:
        """As `Fit.predict`. With `Averaged`, linear predictors are averaged."""
        return self._curve.predict(X, offset, trials, self.best._family)

    @cached_property
    def weights(self) -> Floats:
        """Each model's share of the evidence: the weights that `Averaged` gives this criterion."""
        criterion, unit = self.criterion, self._scores.unit[:, self.model_index]
        if criterion.unit_need is None and isinstance(criterion, Penalised):
            curve, data, method = self.best._curve, self.best._data, self.best._estimate.method
            plan = make_plan(method, data.trials is not None, (Averaged(criterion),))
            winner = replace(self._candidates, columns=curve.columns[None])
            ((_, (scores,)),) = score_in_chunks(data, winner, plan, -1)
            unit = scores.unit[:, 0]
        elif criterion.unit_need is None:
            unit = np.zeros(1)  # not an information criterion, so the winner takes all
        return model_weights(self._scores.best, np.array([self.model_index]), unit)[0]

    @property
    def inclusion(self) -> dict[Hashable, float]:
        """Each column's total weight over the models that hold it."""
        candidates = self._candidates
        schema, width = candidates.schema, len(candidates.all_columns)
        totals = np.zeros(width + 1)
        for columns in candidates.columns.T:
            totals += np.bincount(columns % (width + 1), self.weights, width + 1)
        labels: Any = map(schema.label, range(schema.width))
        if candidates.polynomial:
            labels = candidates.names(candidates.all_columns[schema.intercept :])
        return dict(zip(labels, np.minimum(totals[schema.intercept : -1], 1).tolist(), strict=True))

    def _note(self, index: int) -> str:
        """Why some or all of a model's fits were skipped."""
        codes, values = self._scores.status[0, index], self._scores.values[0, index]
        if codes[0] == INVALID:
            p = len(self._candidates.model(index))
            return f"invalid: too few rows (n = {self.best.n:g}, p = {p})"
        skipped: dict[str, list[str]] = {}
        for beta, code, value in zip(self.criterion.betas, codes, values, strict=True):
            if value == np.inf:
                reason = STATUSES[code] if code > EXACT_FIT else "criterion overflows"
                skipped.setdefault(reason, []).append(f"{beta:g}")
        return "; ".join(
            f"{reason} at every beta" if len(betas) == len(codes)
            else f"{reason} at beta {', '.join(betas)}"
            for reason, betas in skipped.items()
        )  # fmt: skip

    def table(self, top: int | None = None) -> Table:
        """The models from best to worst, each at its best beta; with `top`, only so many."""
        scores = self._scores
        best = scores.best[0]
        order = np.lexsort((np.where(best == -np.inf, scores.rank[0], 0), best))[:top]
        at, found = scores.beta_index[0, order], best[order] < np.inf
        codes = np.where(found, scores.status[0, order, at], scores.status[0, order].min(1))
        return Table(
            model=[model_text(self._candidates.label(index)) for index in order],
            beta=np.where(found, self.betas[at], np.nan),
            value=self.values[order, at],
            weight=self.weights[order],
            status=[STATUSES[code].value for code in codes],
            skipped=[self._note(index) for index in order],
        )

    def summary(self, top: int = SHOWN_MODELS) -> Report:
        count = len(self._candidates)
        parts: list[str | Table] = [
            f"Chosen: {model_text(self.model)}, at beta {self.beta:g}",
            self.table(top),
        ]
        if count > top:
            skipped = int((self._scores.best == np.inf).sum())
            parts.append(f"These are the best {top}; {skipped} were skipped. table() lists all.")
        if count > 1 and isinstance(self.model, tuple):
            totals = self.inclusion
            parts.append(Table(column=list(map(str, totals)), total_weight=list(totals.values())))
        return Report(f"Selection by {type(self.criterion).__name__} among {count:,} models", parts)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
