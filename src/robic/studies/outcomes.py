"""The results of one chunk while they are being filled in, and the user's measures of them."""

from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from robic._typing import Columns, Floats, Indices
from robic.studies.data.holdout import Holdout
from robic.studies.data.source import Draws
from robic.studies.measures.estimates import CoefficientLayout, Coefficients
from robic.studies.measures.request import Measures
from robic.studies.measures.rule_result import RuleResult
from robic.studies.records import (
    COEFFICIENT_FIELDS,
    ERROR,
    INTERVAL_FIELDS,
    NAMED_FAMILY,
    RECORD,
    Measured,
)


class Measuring(NamedTuple):
    """A study's measures, settled against its models and its first replicate."""

    measures: Measures
    layout: CoefficientLayout
    truth: Any  # None where it is unknown, or each replicate states its own

    def truths(self, batch: Draws, start: int) -> list[Any]:
        """One per replicate of the batch, whose replicates count from `start`."""
        truths = batch.truths or [self.truth] * len(batch.x)
        if not self.measures.coefficients or self.truth is not None:
            return list(map(self.layout.own_truth, truths))
        for replicate, truth in enumerate(truths, start):
            if truth is None:
                raise ValueError(f"the generator states no truth for replicate {replicate}")
        return list(map(self.layout.true_coefficients, truths))


class Fitted(NamedTuple):
    """What the user's measures may ask of one result, besides its estimates."""

    fit: Callable[[], Any]  # a Fit is built only if a measure wants it
    means: Callable[[Holdout], Floats]
    attributes: dict[str, Any]


class Outcomes:
    """Of every rule on the replicates of a batch. Until a rule is recorded, it has failed."""

    def __init__(
        self, batch: Draws, start: int, rules: list[str], measuring: Measuring | None
    ) -> None:
        shape = len(batch.x), len(rules)
        self.records = np.empty(shape, RECORD)
        self.records[:] = (np.nan, np.nan, np.nan, -1, ERROR, NAMED_FAMILY)
        self.columns: Columns | None = None  # see `Chunk`
        self._batch, self._start, self._rules, self.measuring = batch, start, rules, measuring
        self.has_own_measures = bool(measuring and measuring.measures.own)
        if measuring:
            self.estimates = Coefficients.unknown(*shape, len(measuring.layout.names))
            self._own = np.full((*shape, len(measuring.measures.own)), np.nan)
            self._truths = measuring.truths(batch, start)

    def keep_columns(self, rows: slice | Indices, rule: int, columns: Columns) -> None:
        """Of the models that a search chose, padded with negative numbers."""
        known, width = self.columns, columns.shape[1]
        if known is None or known.shape[2] < width:
            self.columns = np.full((*self.records.shape, width), -1, np.int32)
            if known is not None:
                self.columns[..., : known.shape[2]] = known
        assert self.columns is not None
        self.columns[rows, rule] = -1
        self.columns[rows, rule, :width] = np.maximum(columns, -1)

    def apply_own_measures(self, row: int, rule: int, fitted: Fitted) -> None:
        """After the rule's record and estimates. A measure's error is no failure of the rule's."""
        assert self.measuring is not None
        record, batch = self.records[row, rule], self._batch
        arrays = {
            name: getattr(self.estimates, name)[row, rule] for name in ("coef", *INTERVAL_FIELDS)
        }
        arrays |= {"X": batch.x[row], "y": batch.y[row]}
        result = RuleResult(
            fitted.fit, fitted.means, names=list(self.measuring.layout.names),
            scale=float(record["scale"]), beta=float(record["beta"]), **fitted.attributes,
            **{name: _read_only(array) for name, array in arrays.items()},
        )  # fmt: skip
        truth = self._truths[row]
        truth = _read_only(truth) if isinstance(truth, np.ndarray) else truth
        for column, (name, measure) in enumerate(self.measuring.measures.own.items()):
            try:
                self._own[row, rule, column] = _number(measure(result, truth), name)
            except Exception as error:
                error.add_note(
                    f"in measure {name!r}, for rule {self._rules[rule]!r} on replicate "
                    f"{self._start + row}; a measure returns NaN where it does not apply"
                )
                raise

    def measured(self) -> Measured:
        """The arrays that the measures keep of these replicates."""
        if self.measuring is None:
            return {}
        measures, found = self.measuring.measures, Measured()
        if measures.coefficients:
            names = COEFFICIENT_FIELDS + (INTERVAL_FIELDS if measures.intervals else ())
            found = {name: getattr(self.estimates, name) for name in names}
            found["truth"] = np.array(self._truths)
        if measures.own:
            found["own"] = self._own
        return found


def _read_only(array: Floats) -> Floats:
    """A view, through which one measure cannot change what the others see."""
    view = array.view()
    view.flags.writeable = False
    return view


def _number(value: Any, measure: str) -> float:
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    if not isinstance(value, Real):
        raise TypeError(f"measure {measure!r} must return one number, not {value!r:.80}")
    return float(value)
