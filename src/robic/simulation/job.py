"""The work of one chunk: draw its replicates, apply every rule, and measure the results."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from robic._options import Options
from robic._typing import Floats
from robic.criteria import Criterion, FitCriterion
from robic.errors import CONVERGED
from robic.models import Models
from robic.parametric.model import Model
from robic.results import Selection
from robic.scenarios import Scenario
from robic.simulation.data.holdout import Holdout, at_test_rows
from robic.simulation.data.source import Batch, Source, as_truth
from robic.simulation.fitters.base import Fitter
from robic.simulation.fitters.linear import LinearFitter
from robic.simulation.fitters.outcomes import Fitted, Measuring, Outcomes
from robic.simulation.fitters.parametric import ParametricFitter
from robic.simulation.measures.estimates import Estimates
from robic.simulation.measures.request import Measures, truth_of_scenario
from robic.simulation.records import Chunk
from robic.simulation.rivals import reading
from robic.simulation.rules import Rule

# The options of `fit`, and the offset and trials of the test rows.
DEFAULT_OPTIONS: dict[str, Any] = Options()._asdict() | {"test_offset": None, "test_trials": None}


@dataclass
class Remarks:
    """The first of each kind about each rival, by its name."""

    errors: dict[str, str] = field(default_factory=dict)
    # Why it has no figures for the coefficients: they may mean something else, or it has none.
    unmatched: dict[str, str] = field(default_factory=dict)
    without_coefficients: dict[str, str] = field(default_factory=dict)

    def add(self, later: "Remarks") -> None:
        for kind, own in vars(self).items():
            own |= vars(later)[kind] | own


@dataclass(frozen=True)
class Job:
    """A study as a function of a range of replicates. Picklable if the user's functions are."""

    source: Source
    models: Models | tuple[Model, ...] | None
    rules: dict[str, Rule]
    options: dict[str, Any]
    # Only a checkpoint needs the data's fingerprints, which add a quarter to the cheapest fits.
    fingerprinted: bool
    measuring: Measuring | None = None

    @property
    def fit_options(self) -> Options:
        return Options(*map(self.options.__getitem__, Options._fields))

    @property
    def fitter(self) -> Fitter:
        if isinstance(self.models, tuple):
            return ParametricFitter(self.models, self.fit_options, self.source.turns)
        return LinearFitter(self.models, self.fit_options, self.source.names)

    def __call__(self, span: range) -> tuple[Chunk, Remarks]:
        """The results, and what went wrong with the rivals."""
        batch, turns = self.source.draw(span), self.source.turns
        holdout = self._holdout(batch, span.start)
        out, remarks = Outcomes(batch, span.start, list(self.rules), self.measuring), Remarks()
        criteria = {
            number: self._taking_turns(rule)
            for number, rule in enumerate(self.rules.values())
            if isinstance(rule, Criterion)
        }
        if criteria:
            for (row, number), fitted in self.fitter.choose(criteria, batch, holdout, out).items():
                with turns.take():
                    out.apply_own_measures(row, number, fitted)
        for name, rule in self.rules.items():
            if not isinstance(rule, Criterion):
                self._apply_rival(name, rule, batch, holdout, out, remarks)
        fingerprints = self.source.fingerprints(batch) if self.fingerprinted else None
        return Chunk(out.records, fingerprints, out.measured(), out.columns), remarks

    def check(self, batch: Batch) -> None:
        """Raises now, from replicate 0, what every chunk would."""
        self.fit_options.method()
        criteria = tuple(rule for rule in self.rules.values() if isinstance(rule, Criterion))
        if batch.has_response:
            self.fitter.check(batch, criteria)
        elif self.models is not None or criteria:
            raise ValueError("the generator's y is None, but models and criteria need a response")
        self._holdout(batch, 0)

    def with_measures(self, measures: Measures, truth: Any, first: Batch) -> "Job":
        """`truth` is the one that `simulate` was given, and `first` is replicate 0."""
        scenario, truth = self.source.scenario, as_truth(truth)
        if truth is not None and first.truths:
            raise ValueError("the generator states its own truth, so leave out truth=")
        # With only the user's own measures, a given truth may be any object.
        is_coefficients = measures.coefficients
        if truth is None and isinstance(scenario, Scenario):
            is_coefficients = True
            if not isinstance(self.models, tuple):  # it states those of a linear predictor
                truth = truth_of_scenario(scenario, self.options)
        example = first.truths[0] if first.truths else truth
        if measures.coefficients and example is None:
            raise ValueError(
                "these measures need the true coefficients, which the scenario does not state for "
                "this model; pass truth=, or have a generator return robic.scenarios.Sample(X, y, "
                "truth=...)"
            )
        layout = self.fitter.layout(
            scenario, first.x.shape[2], example if is_coefficients else None
        )
        if is_coefficients and truth is not None:
            truth = layout.true_coefficients(truth)
        measuring = Measuring(measures, layout, truth)
        measuring.truths(first, 0)  # raises now if they do not fit the layout
        return replace(self, measuring=measuring)

    def _holdout(self, batch: Batch, start: int) -> Holdout | None:
        """The test rows, checked, with their offset and trials. Replicates count from `start`."""
        if batch.holdout is None:
            return None
        rows, drawn = batch.holdout.x.shape[1], not self.source.built_in
        trials = at_test_rows("trials", self.options, rows, drawn)
        if trials is not None and (batch.y > np.floor(batch.y)).any():
            trials = None  # the responses are proportions, so probabilities predict them
        holdout = batch.holdout.without_missing(self.options["missing"] == "drop", start)
        offset = at_test_rows("offset", self.options, rows, drawn)
        return holdout._replace(offset=offset, trials=trials)

    def _taking_turns(self, criterion: Criterion) -> Criterion:
        """A function of a Fit may keep state, as any function of the user's may."""
        if not isinstance(criterion, FitCriterion):
            return criterion
        return replace(criterion, function=partial(self.source.turns.call, criterion.function))

    def _apply_rival(
        self, name: str, rule: reading.Rival, batch: Batch, holdout: Holdout | None, out: Outcomes,
        remarks: Remarks,
    ) -> None:  # fmt: skip
        """Records a rival on every replicate."""
        number, fitter, turns = list(self.rules).index(name), self.fitter, self.source.turns
        for row, (x, y) in enumerate(zip(batch.x, batch.y, strict=True)):
            rival = reading.private_copy(rule)
            # The turn lasts until the result is read, since the next call may overwrite it.
            with turns.take(alone=rival is rule):
                try:
                    result = rival(x.copy(), y.copy()) if batch.has_response else rival(x.copy())
                    risk = np.nan
                    if holdout is not None:
                        rows = holdout.replicates(slice(row, row + 1))
                        risk = _risk(fitter.rival_means(result, x, rows), rows)
                    scale, beta, index, family = reading.reported(result)
                    if isinstance(result, Selection):
                        index = fitter.rival_model(result, x, out, (row, number))
                    if estimates := self._rival_estimates(name, fitter, result, x, y, remarks):
                        out.estimates.store((row, number), estimates)
                except Exception as error:  # a rule's failure is a result, and is counted
                    remarks.errors.setdefault(name, f"{type(error).__name__}: {error}")
                    continue
                out.records[row, number] = risk, scale, beta, index, CONVERGED, family
                if out.has_own_measures:
                    fitted = Fitted(_constant(result), partial(fitter.rival_means, result, x), {})
                    with turns.take():
                        out.apply_own_measures(row, number, fitted)

    def _rival_estimates(
        self, name: str, fitter: Fitter, result: Any, x: Floats, y: Floats, remarks: Remarks
    ) -> Estimates | None:
        if self.measuring is None:
            return None
        measures, layout, _ = self.measuring
        try:
            found = fitter.rival_estimates(result, x, y, layout, measures.needed_level)
        except reading.Unmatched as reason:
            if measures.coefficients:
                remarks.unmatched.setdefault(name, str(reason))
            return None
        except (TypeError, ValueError):
            if measures.coefficients:
                raise
            return None  # the user's measures may want a result that is no regression at all
        if found is None and measures.coefficients:
            remarks.without_coefficients[name] = "its result states none for the study's terms"
        return found


def _constant(value: Any) -> Callable[[], Any]:
    return lambda: value


def _risk(means: Floats, holdout: Holdout) -> float:
    if not np.isfinite(means).all():
        raise ValueError("a prediction is not finite")
    return holdout.risk(means[None])[0]
