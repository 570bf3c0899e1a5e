"""The work of one chunk: draw its replicates, apply every rule, and measure the predictions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robic._core import pipeline
from robic._core.choice import Choice, Replicates
from robic._core.predictor import LinearPredictor, identity_scaling
from robic._input.arrays import to_floats
from robic._input.candidates import Candidates, resolve
from robic._input.problem import many_data_sets
from robic._input.schema import plain_schema
from robic._options import Method, Options
from robic._typing import Floats
from robic.criteria import Criterion
from robic.errors import CONVERGED
from robic.models import Models, Polynomials, Stepwise
from robic.simulation import rivals
from robic.simulation.holdout import Holdout, at_test_rows
from robic.simulation.records import ERROR, RECORD, Chunk, Records
from robic.simulation.source import Batch, Source

Rule = Criterion | rivals.Rival

MAX_STEPWISE_COLUMNS = 62  # a stepwise model's index is the bit mask of its columns

# Those of `fit`, and what stands for two of them at the test rows.
DEFAULTS: dict[str, Any] = Options()._asdict() | {"test_offset": None, "test_trials": None}


@dataclass(frozen=True)
class Job:
    """A study as a function of a range of replicates. Picklable if the user's functions are."""

    source: Source
    models: Models | None
    rules: dict[str, Rule]
    options: dict[str, Any]
    fingerprinted: bool  # only a checkpoint needs them, and they add a quarter to the cheapest fits

    @property
    def fit_options(self) -> Options:
        return Options(*map(self.options.__getitem__, Options._fields))

    @property
    def method(self) -> Method:
        return self.fit_options.method()

    def __call__(self, span: range) -> tuple[Chunk, dict[str, str]]:
        """The results, and the first error of each user's rule that had one."""
        batch = self.source.draw(span)
        holdout = self._holdout(batch, span.start)
        records, errors = np.zeros((len(span), len(self.rules)), RECORD), {}
        criteria = {
            i: rule for i, rule in enumerate(self.rules.values()) if isinstance(rule, Criterion)
        }
        if criteria:
            self._apply_criteria(criteria, batch, holdout, records)
        for i, (name, rule) in enumerate(self.rules.items()):
            if not isinstance(rule, Criterion) and (
                error := self._apply_rival(rule, batch, holdout, records[:, i])
            ):
                errors[name] = error
        fingerprints = self.source.fingerprints(batch) if self.fingerprinted else None
        return Chunk(records, fingerprints), errors

    def check(self, batch: Batch) -> None:
        """Raises now, from replicate 0, what every chunk would."""
        family = self.method.family
        data = many_data_sets(batch.x, batch.y, self.fit_options)
        data.check_support(family)
        self._holdout(batch, 0)
        if not isinstance(self.models, Stepwise):
            resolve(self.models, data.schema)
        elif data.schema.width > MAX_STEPWISE_COLUMNS:
            raise ValueError(f"a stepwise study takes at most {MAX_STEPWISE_COLUMNS} columns")

    def _holdout(self, batch: Batch, first: int) -> Holdout | None:
        if batch.holdout is None:
            return None
        rows, drawn = batch.holdout.x.shape[1], not self.source.built_in
        return batch.holdout.complete(self.options["missing"] == "drop", first)._replace(
            offset=at_test_rows("offset", self.options, rows, drawn),
            trials=at_test_rows("trials", self.options, rows, drawn),
        )

    def _means(self, eta: Floats, holdout: Holdout) -> Floats:
        """The mean responses at the test rows, from linear predictors that lack the offset."""
        if holdout.offset is not None:
            eta = eta + holdout.offset
        return self.method.family.mean(eta, 1.0 if holdout.trials is None else holdout.trials)

    def _apply_criteria(
        self, rules: dict[int, Criterion], batch: Batch, holdout: Holdout | None, records: Records
    ) -> None:
        columns = list(rules)

        def record(span: Replicates, number: int, choice: Choice) -> None:
            out, chosen = records[span, columns[number]], ~choice.failed
            out["scale"], out["beta"], out["status"] = choice.scale, choice.beta, choice.status
            out["model_index"], out["pmse"] = choice.model_index, np.nan
            if isinstance(self.models, Stepwise):
                out["model_index"][chosen] = _masks(choice.candidates)[choice.winner[chosen]]
            if holdout is not None:
                rows = holdout.replicates(span)
                means = self._means(choice.predictor().eta(rows.x), rows)
                out["pmse"][chosen] = rows.risk(means)[chosen]
            records[span, columns[number]] = out  # which is a copy, for a list of replicates

        data = many_data_sets(batch.x, batch.y, self.fit_options)
        pipeline.run(data, self.models, tuple(rules.values()), self.method, 1, False, record)

    def _apply_rival(
        self, rule: rivals.Rival, batch: Batch, holdout: Holdout | None, out: Records
    ) -> str:
        """Returns the first error, if any."""
        first_error = ""
        out[:] = (np.nan, np.nan, np.nan, -1, ERROR)
        for r, (x, y) in enumerate(zip(batch.x, batch.y, strict=True)):
            own = rivals.private_copy(rule)
            # The turn lasts until the result is read, since the next call may overwrite it.
            with self.source.turns.take(alone=own is rule):
                try:
                    result, risk = own(x.copy(), y.copy()), np.nan
                    if holdout is not None:
                        risk = self._rival_risk(result, x, holdout.replicates(slice(r, r + 1)))
                    out[r] = (risk, *rivals.reported(result), CONVERGED)
                except Exception as error:  # a rule's failure is a result, and is counted
                    first_error = first_error or f"{type(error).__name__}: {error}"
        return first_error

    def _rival_risk(self, result: Any, x: Floats, holdout: Holdout) -> float:
        if rivals.is_predictor(result):
            means = rivals.predicted_means(result, x, holdout)[None]
        else:
            means = self._means(self._rival_predictor(result, x.shape[1]).eta(holdout.x), holdout)
        if not np.isfinite(means).all():
            raise ValueError("a prediction is not finite")
        return holdout.risk(means)[0]

    def _rival_predictor(self, result: Any, predictors: int) -> LinearPredictor:
        """From coefficients. Only a polynomial may leave some out, as it is plain which."""
        coef, intercept = to_floats(result, "a rule's result"), int(self.options["intercept"])
        if isinstance(self.models, Polynomials):
            least, most = 1, max(self.models.degrees) + intercept
            expected = f"from 1 to {most}, for rising powers up to the largest candidate degree"
        else:
            least = most = predictors + intercept
            order = "the intercept, then " * intercept
            expected = f"{most}: {order}one per column of X, with 0 for a column left out"
        if coef.squeeze().ndim > 1:
            raise ValueError(f"the rule's coefficients must be a vector, not shape {coef.shape}")
        if not least <= coef.size <= most:
            raise ValueError(f"the rule returned {coef.size} coefficients; expected {expected}")
        if not np.isfinite(coef).all():
            raise ValueError("a coefficient is not finite")
        models = self.models if isinstance(self.models, Polynomials) else None
        candidates = resolve(models, plain_schema(predictors, bool(intercept), None))
        columns = candidates.all_columns[: coef.size]
        return LinearPredictor(
            candidates, columns, identity_scaling(predictors), coef.reshape(1, -1)
        )


def _masks(candidates: Candidates) -> NDArray[np.int64]:
    predictors = candidates.columns.astype(np.int64) - candidates.schema.intercept
    return np.where(predictors >= 0, 1 << np.maximum(predictors, 0), 0).sum(1)
