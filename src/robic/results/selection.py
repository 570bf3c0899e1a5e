"""The outcome of a choice among models on one data set."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np

from robic import _limits
from robic._typing import Floats, Indices, ModelLabel
from robic.criteria import Averaged, Criterion, InformationCriterion
from robic.engine.choice import Choice
from robic.engine.model import Model
from robic.errors import CONVERGED, INVALID, STATUSES, Status
from robic.results.tables import Report, Table, model_text

SHOWN_MODELS = 10  # a summary fits on one screen
SHOWN_COLUMNS = 30


class Selection:
    """A chosen model and beta, with the values of all the others, as `robic.select` returns it.

    Attributes
    ----------
    best : Fit
        The chosen fit. With `Averaged`, the one with the most weight.
    beta : float
        Its beta. That is one of `betas`, unless the default criterion's fit was replaced.
    model_index : int
        Its position in `models`.
    criterion : Criterion

    Examples
    --------
    >>> phones = robic.datasets.phones()
    >>> selection = robic.select(phones["year"], phones["calls"], robic.polynomials([0, 1]))
    >>> selection.model, selection.values.shape
    (1, (2, 10))
    """

    def __init__(self, model_set: Model, choice: Choice) -> None:
        self.best = best = model_set.best(choice)
        self.criterion = choice.rule.criterion or choice.rule
        self.beta = best.beta
        self.model_index = choice.winner.item()
        self.model_set, self.choice, self.candidates = model_set, choice, choice.candidates

    @property
    def model(self) -> ModelLabel:
        """The chosen model: a degree, a formula, a name, or a tuple of names or 0-based columns."""
        return self.candidates.label(self.model_index)

    @cached_property
    def models(self) -> list[ModelLabel]:
        """Every candidate, named as `model` is. For a search, those that it fitted."""
        return list(map(self.candidates.label, range(len(self.candidates))))

    @property
    def betas(self) -> Floats:
        """The criterion's grid."""
        return np.array(
            self.criterion.betas if isinstance(self.criterion, Criterion) else [self.beta]
        )

    @cached_property
    def values(self) -> Floats:
        """The criterion, (models, betas): NaN where not admissible, and -inf where exact."""
        return self.choice.values()[0]

    @property
    def statuses(self) -> Any:
        """The status of every fit, (models, betas), as text."""
        return np.array(STATUSES)[self.choice.scores.status[0]]

    @cached_property
    def chosen(self) -> Any:
        """What gives `coef`, `names` and `predict`: the best fit, or an average.

        :meta private:
        """
        if self.choice.averaging_weights is None:
            return self.best
        return self.model_set.average(self.choice, self.best)

    @property
    def coef(self) -> Floats:
        """The coefficients of `best`; with `Averaged`, the average, over all the columns."""
        return self.chosen.coef

    @property
    def names(self) -> list[str]:
        """The name of each coefficient."""
        return self.chosen.names

    def predict(self, X: Any = None, *, offset: Any = None, trials: Any = None) -> Floats:
        """The mean response at new rows. With `Averaged`, linear predictors or curves are averaged.

        Parameters
        ----------
        X, offset, trials
            As for `Fit.predict`.

        Returns
        -------
        ndarray of shape (m,)
        """
        return self.chosen.predict(X, offset=offset, trials=trials)

    @cached_property
    def weights(self) -> Floats:
        """Each model's share of the evidence, (models,): what `Averaged` gives this criterion."""
        choice, criterion = self.choice, self.criterion
        if choice.averaging_weights is not None:
            return choice.averaging_weights[0]
        if not isinstance(criterion, InformationCriterion) or self.best.status is Status.EXACT_FIT:
            return 1.0 * (np.arange(len(self.candidates)) == self.model_index)
        averaged = Averaged(criterion)
        if choice.contenders is not None:
            unit = choice.contenders.unit()
        else:
            unit = np.array(self.best.coefficient_trace(averaged.unit_request))
        return averaged.averaging_weights(choice.totals, choice.winner, unit)[0]

    @property
    def inclusion(self) -> dict[Hashable, float]:
        """Each column's total weight over the models that hold it, by its name or number.

        Models that share no columns, such as curves, each have their own.
        """
        if not self.model_set.shares_coefficients:
            return dict(zip(self.models, self.weights.tolist(), strict=True))
        candidates = self.candidates
        schema, width = candidates.schema, len(candidates.all_columns)
        totals = np.zeros(width + 1)  # the table's padding lands in the spare last place
        for columns in candidates.columns.T:
            totals += np.bincount(columns % (width + 1), self.weights, width + 1)
        labels: Any = schema.names or range(schema.width)
        if candidates.polynomial:
            labels = candidates.names(candidates.all_columns[schema.intercept :])
        return dict(zip(labels, np.minimum(totals[schema.intercept : -1], 1).tolist(), strict=True))

    def _why_skipped(self, index: int) -> str:
        """The betas at which a model's fit could not be chosen, each with its reason."""
        scores = self.choice.scores
        codes, values = scores.status[0, index], scores.values[0, index]
        if codes[0] == INVALID:
            return f"invalid: {self.model_set.why_invalid(self.choice, index)}"
        skipped: dict[str, list[str]] = {}
        for beta, code, value in zip(self.betas, codes, values, strict=True):
            if value == np.inf:
                reason = "criterion overflows" if code == CONVERGED else STATUSES[code]
                skipped.setdefault(reason, []).append(f"{beta:g}")
        return "; ".join(
            f"{reason} at every beta" if len(betas) == len(codes)
            else f"{reason} at beta {', '.join(betas)}"
            for reason, betas in skipped.items()
        )  # fmt: skip

    def _differences(self, order: Indices) -> Floats:
        """Of these models' values from the best, in the user's units.

        They are converted as if there were no rows, whose constant could swamp a difference.
        """
        choice, totals = self.choice, self.choice.totals[:, order]
        best = choice.totals.item(self.model_index)
        with np.errstate(invalid="ignore"):
            gaps = np.where(totals == best, 0, np.where(totals < np.inf, totals - best, np.nan))
        return choice.in_user_units(gaps, np.zeros(1))[0]

    def table(self, top: int | None = None) -> Table:
        """The models from best to worst, each at its best beta.

        Parameters
        ----------
        top : int, optional
            The number of models to list; by default all.

        Returns
        -------
        Table
            With the columns model, beta, value, difference (from the best value), weight, status,
            and skipped: the betas that were not admissible, and why.
        """
        scores, totals = self.choice.scores, self.choice.totals[0]
        top = None if top is None else _limits.integer(top, "top", 0)
        # Exact fits all have the value -inf, and the smallest of them wins.
        order = np.lexsort((np.where(totals == -np.inf, scores.rank[0], 0), totals))[:top]
        at, found = scores.beta_index[0, order], totals[order] < np.inf
        codes = np.where(found, scores.status[0, order, at], scores.status[0, order].min(1))
        return Table(
            model=[model_text(self.candidates.label(index)) for index in order],
            beta=np.where(found, self.betas[at], np.nan),
            value=self.values[order, at],
            difference=self._differences(order),
            weight=self.weights[order],
            status=[STATUSES[code].value for code in codes],
            skipped=[self._why_skipped(index) for index in order],
        )

    def summary(self, top: int = SHOWN_MODELS) -> Report:
        """The choice, the best models, and each column's total weight.

        Parameters
        ----------
        top : int, default 10
            The number of models to list.

        Returns
        -------
        Report
            It prints as text, and shows as HTML in a notebook.
        """
        count, table = len(self.candidates), self.table(top)
        if not any(table["skipped"]):
            table = Table({name: table[name] for name in table if name != "skipped"})
        parts: list[str | Table] = [
            f"Chosen: {model_text(self.model)}, at beta {self.beta:g}",
            f"{self.best.family}, {self.best.describe_state()}",
            table,
        ]
        if count > top:
            skipped = int((self.choice.totals == np.inf).sum())
            others = f"; {skipped} were skipped" if skipped else ""
            parts.append(f"These are the best {top}{others}. table() lists all.")
        if count > 1 and isinstance(self.model, tuple):
            totals = self.inclusion
            parts.append("Each column's total weight, over the models that hold it:")
            if len(totals) > SHOWN_COLUMNS:
                held = sorted(filter(totals.get, totals), key=totals.__getitem__, reverse=True)
                totals = {name: totals[name] for name in held[:SHOWN_COLUMNS]}
                parts[-1] = "The columns whose models have the most weight; inclusion has all:"
            parts.append(Table(column=list(map(str, totals)), total_weight=list(totals.values())))
        parts += [f"Note: {note}." for note in self.best.notes]
        return Report(f"Selection by {type(self.criterion).__name__} among {count:,} models", parts)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
