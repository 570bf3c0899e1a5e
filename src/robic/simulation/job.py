"""The work of one chunk: draw its replicates, apply every rule, and measure the predictions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robic._core.parallel import check_cancelled
from robic._core.pipeline import pick, search
from robic._input.arrays import to_floats
from robic._input.candidates import Candidates, resolve
from robic._input.problem import PER_ROW, Problem, many_data_sets
from robic._options import Method, make_method
from robic._typing import Floats
from robic.criteria import Criterion
from robic.errors import CONVERGED, STATUSES
from robic.models import Models, Polynomials, Stepwise
from robic.scenarios import Holdout
from robic.simulation.source import Batch, Source

Rule = Criterion | Callable[[Floats, Floats], Any]
Records = NDArray[np.void]

# One rule on one replicate. Checkpoints hold these bytes, so a change needs a new format version.
RECORD = np.dtype(
    [("pmse", "<f8"), ("scale", "<f8"), ("beta", "<f8"), ("model_index", "<i8"), ("status", "i1")]
)
OUTCOMES = (*(status.value for status in STATUSES), "error")
ERROR = len(STATUSES)  # a user's rule raised, or predicted a value that is not finite
MAX_STEPWISE_COLUMNS = 62  # a stepwise model's index is the bit mask of its columns

DEFAULTS: dict[str, Any] = {
    "family": "gaussian", "divergence": "dpd", "intercept": True, "scale": None, "start": "robust",
    "weights": None, "offset": None, "trials": None, "missing": "raise",
}  # fmt: skip


class Chunk(NamedTuple):
    records: Records  # (replicates, rules)
    errors: dict[str, str]  # the first that each user's rule raised


@dataclass(frozen=True)
class Job:
    """Picklable whenever the user's functions are."""

    source: Source
    models: Models | None
    rules: dict[str, Rule]
    options: dict[str, Any]

    @property
    def method(self) -> Method:
        options = self.options
        return make_method(
            options["family"], options["divergence"], options["scale"], options["start"]
        )

    def data(self, batch: Batch) -> Problem:
        options = self.options
        extras = [options[name] for name in PER_ROW]
        family = self.method.family
        return many_data_sets(
            batch.x, batch.y, family, options["intercept"], extras, options["missing"]
        )

    def __call__(self, span: range) -> Chunk:
        batch = self.source.draw(span)
        records, errors = np.zeros((len(span), len(self.rules)), RECORD), {}
        ours = {
            i: rule for i, rule in enumerate(self.rules.values()) if isinstance(rule, Criterion)
        }
        if ours:
            self._apply_criteria(ours, batch, records)
        for i, (name, rule) in enumerate(self.rules.items()):
            if not isinstance(rule, Criterion) and (
                error := self._apply(rule, batch, records[:, i])
            ):
                errors[name] = error
        return Chunk(records, errors)

    def _predictions(self, coef: Floats, x: Floats) -> Floats:
        """From coefficients (R, columns) and points (R or 1, m, p). No BLAS, whose rounding
        would depend on the size of the chunk."""
        intercept = int(self.options["intercept"])
        with np.errstate(all="ignore"):
            if isinstance(self.models, Polynomials):
                x = x ** np.arange(1, coef.shape[1] - intercept + 1)
            eta = np.einsum("rj,rmj->rm", coef[:, intercept:], x[..., : coef.shape[1] - intercept])
            trials = self.options["trials"]
            sizes = float(trials) if trials is not None and np.ndim(trials) == 0 else 1.0
            return self.method.family.mean(eta + coef[:, :1] * intercept, sizes)

    def _apply_criteria(self, rules: dict[int, Criterion], batch: Batch, records: Records) -> None:
        columns, criteria = list(rules), tuple(rules.values())
        for scored in search(self.data(batch), self.models, criteria, self.method, 1, False):
            picks, out = (
                pick(scored, criteria[scored.number]),
                records[scored.span, columns[scored.number]],
            )
            out["scale"], out["beta"], out["status"] = picks.scale, picks.beta, picks.status
            out["model_index"] = picks.model_index
            chosen = picks.model_index >= 0
            if isinstance(self.models, Stepwise):
                out["model_index"][chosen] = _masks(scored.candidates)[picks.model_index[chosen]]
            out["pmse"] = np.nan
            if batch.holdout is not None:
                holdout = _part(batch.holdout, scored.span)
                risk = _risk(self._predictions(np.nan_to_num(picks.coef), holdout.x), holdout)
                out["pmse"][chosen] = risk[chosen]

    def _apply(self, rule: Callable[[Floats, Floats], Any], batch: Batch, out: Records) -> str:
        first_error = ""
        out[:] = (np.nan, np.nan, np.nan, -1, ERROR)
        for r in range(len(out)):
            check_cancelled()
            try:
                result = rule(batch.x[r].copy(), batch.y[r].copy())
                risk = np.nan
                if batch.holdout is not None:
                    holdout = _part(batch.holdout, slice(r, r + 1))
                    risk = _risk(self._predict_with(result, holdout.x), holdout)[0]
                scale, beta = (getattr(result, name, np.nan) for name in ("scale", "beta"))
                out[r] = (risk, scale, beta, getattr(result, "model_index", -1), CONVERGED)
            except Exception as error:  # a rule's failure is a result, and is counted
                first_error = first_error or f"{type(error).__name__}: {error}"
        return first_error

    def _predict_with(self, result: Any, x: Floats) -> Floats:
        predict = getattr(result, "predict", result)
        if callable(predict):
            predicted = to_floats(predict(x[0].copy()), "a prediction").reshape(1, x.shape[1])
        else:
            predicted = self._predictions(to_floats(result, "a rule's result").reshape(1, -1), x)
        if not np.isfinite(predicted).all():
            raise ValueError("a prediction is not finite")
        return predicted

    def check(self, batch: Batch) -> None:
        """Raises now what every chunk would."""
        data = self.data(batch)
        data.check_support(self.method.family)
        if not isinstance(self.models, Stepwise):
            resolve(self.models, data.schema)
        elif data.schema.width > MAX_STEPWISE_COLUMNS:
            raise ValueError(f"a stepwise study takes at most {MAX_STEPWISE_COLUMNS} columns")


def _part(holdout: Holdout, span: slice) -> Holdout:
    if len(holdout.x) == 1:
        return holdout
    return holdout._replace(x=holdout.x[span], target=holdout.target[span])


def _risk(predicted: Floats, holdout: Holdout) -> Floats:
    with np.errstate(all="ignore"):
        squares = ((predicted - holdout.target) ** 2 * holdout.weights).sum(1)
    return holdout.floor + np.fmin(squares, np.inf)


def _masks(candidates: Candidates) -> NDArray[np.int64]:
    predictors = candidates.columns.astype(np.int64) - candidates.schema.intercept
    return np.where(predictors >= 0, 1 << np.maximum(predictors, 0), 0).sum(1)
