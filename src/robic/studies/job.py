"""The work of one chunk: draw its replicates, apply every rule, and measure the results."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from robic._typing import Floats
from robic.criteria import FitCriterion
from robic.data.candidates import Candidates
from robic.data.checks import check_support
from robic.data.design import Design
from robic.data.formula_arguments import formula_extra
from robic.data.options import Options
from robic.engine.model import Model
from robic.engine.plan import Task
from robic.engine.rules import BetaRule, ByCriterion
from robic.engine.run import new_task, run
from robic.errors import CONVERGED
from robic.models.arguments import read_many
from robic.models.linear.model import EVERY_COLUMN
from robic.results import Selection
from robic.scenarios import Scenario
from robic.studies.choices import record_choice
from robic.studies.data.holdout import Holdout, at_test_rows
from robic.studies.data.source import Draws, Source, as_truth
from robic.studies.measures.estimates import Coefficients
from robic.studies.measures.request import Measures, truth_of_scenario
from robic.studies.outcomes import Fitted, Measuring, Outcomes
from robic.studies.records import Chunk
from robic.studies.rivals import reading
from robic.studies.rivals.base import RivalReader
from robic.studies.rivals.linear import TermReader
from robic.studies.rivals.named import ParameterReader
from robic.studies.rules import Rule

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
    model: Model
    rules: dict[str, Rule]
    options: dict[str, Any]
    # Only a checkpoint needs the data's fingerprints, which add a quarter to the cheapest fits.
    fingerprinted: bool
    candidates: Candidates | None = None  # unless the model shares its coefficients
    measuring: Measuring | None = None

    @property
    def fit_options(self) -> Options:
        return Options(*map(self.options.__getitem__, Options._fields))

    @property
    def reader(self) -> RivalReader:
        if self.candidates is None:
            return TermReader(self.model.column_sets, self.fit_options, self.source.names)
        return ParameterReader(self.model, self.candidates, self.source.turns)

    def _task(self, batch: Draws, rules: tuple[BetaRule, ...]) -> Task:
        model, options = self.model, self.fit_options
        method = model.method(options)
        if isinstance(options.dispersion, str) and options.dispersion_kind == "model":
            with formula_extra():
                from robic.studies.data.variance_columns import columns_of_formula
            columns = columns_of_formula(options.dispersion, batch, options.missing == "drop")
            options = options._replace(dispersion=columns)
        data = read_many(model, batch.x, batch.y if batch.has_response else None, options)
        if batch.names and not model.has_response:  # its parameters are named after the columns
            data = data._replace(design=Design(data.schema._replace(names=batch.names)))
        return new_task(model, data, method, rules)

    def _apply_rules(self, batch: Draws, holdout: Holdout | None, out: Outcomes) -> None:
        """Those that are not rivals."""
        own = {
            number: self._taking_turns(rule)
            for number, rule in enumerate(self.rules.values())
            if isinstance(rule, BetaRule)
        }
        if not own:
            return
        turns, numbers, fitted = self.source.turns, list(own), dict[tuple[int, int], Fitted]()
        with turns.take(alone=not self.model.allows_threads):
            for which, number, choice in run(self.model, self._task(batch, tuple(own.values()))):
                with turns.take(alone=False):  # which gives up once the study has stopped
                    fitted |= record_choice(
                        self.model, choice, holdout, out, which, numbers[number]
                    )
        for (row, number), each in fitted.items():
            with turns.take():
                out.apply_own_measures(row, number, each)

    def __call__(self, span: range) -> tuple[Chunk, Remarks]:
        """The results, and what went wrong with the rivals."""
        batch = self.source.draw(span)
        holdout = self._holdout(batch, span.start)
        out, remarks = Outcomes(batch, span.start, list(self.rules), self.measuring), Remarks()
        self._apply_rules(batch, holdout, out)
        for name, rule in self.rules.items():
            if not isinstance(rule, BetaRule):
                self._apply_rival(name, rule, batch, holdout, out, remarks)
        fingerprints = self.source.fingerprints(batch) if self.fingerprinted else None
        return Chunk(out.records, fingerprints, out.measured(), out.columns), remarks

    def checked(self, first: Draws) -> "Job":
        """Raises now, from replicate 0, what every chunk would."""
        model, candidates = self.model, None
        rules = tuple(rule for rule in self.rules.values() if isinstance(rule, BetaRule))
        model.method(self.fit_options)
        if first.has_response or not model.has_response:
            task = self._task(first, rules)
            check_support(task.data, task.method.family)
            if not model.shares_coefficients and isinstance(task.search, Candidates):
                candidates = task.search
        elif rules or model is not EVERY_COLUMN:
            raise ValueError("the generator's y is None, but these models need a response")
        if first.holdout is not None and not model.has_predictors:
            raise ValueError(
                f"{model.description} has no predictors, and so no prediction error; "
                "let the generator return (None, y)"
            )
        self._holdout(first, 0)
        return replace(self, candidates=candidates)

    def with_measures(self, measures: Measures, truth: Any, first: Draws) -> "Job":
        """`truth` is the one that `simulate` was given, and `first` is replicate 0."""
        scenario, truth = self.source.scenario, as_truth(truth)
        if truth is not None and first.truths:
            raise ValueError("the generator states its own truth, so leave out truth=")
        # With only the user's own measures, a given truth may be any object.
        is_coefficients = measures.coefficients
        if truth is None and isinstance(scenario, Scenario):
            is_coefficients = True
            if self.model.shares_coefficients:  # it states those of a linear predictor
                truth = truth_of_scenario(scenario, self.options)
        example = first.truths[0] if first.truths else truth
        if measures.coefficients and example is None:
            raise ValueError(
                "these measures need the true coefficients, which the scenario does not state for "
                "this model; pass truth=, or have a generator return robic.scenarios.Sample(X, y, "
                "truth=...)"
            )
        layout = self.reader.layout(
            scenario, first.x.shape[2], example if is_coefficients else None
        )
        if is_coefficients and truth is not None:
            truth = layout.true_coefficients(truth)
        measuring = Measuring(measures, layout, truth)
        measuring.truths(first, 0)  # raises now if they do not fit the layout
        return replace(self, measuring=measuring)

    def _holdout(self, batch: Draws, start: int) -> Holdout | None:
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

    def _taking_turns(self, rule: BetaRule) -> BetaRule:
        """A function of a Fit may keep state, as any function of the user's may."""
        if not isinstance(criterion := rule.criterion, FitCriterion):
            return rule
        function = partial(self.source.turns.call, criterion.function)
        return ByCriterion(replace(criterion, function=function))

    def _apply_rival(
        self, name: str, rule: reading.Rival, batch: Draws, holdout: Holdout | None, out: Outcomes,
        remarks: Remarks,
    ) -> None:  # fmt: skip
        """Records a rival on every replicate."""
        number, reader, turns = list(self.rules).index(name), self.reader, self.source.turns
        for row, (x, y) in enumerate(zip(batch.x, batch.y, strict=True)):
            rival = reading.private_copy(rule)
            # The turn lasts until the result is read, since the next call may overwrite it.
            with turns.take(alone=rival is rule):
                try:
                    result = rival(x.copy(), y.copy()) if batch.has_response else rival(x.copy())
                    risk = np.nan
                    if holdout is not None:
                        rows = holdout.replicates(slice(row, row + 1))
                        risk = _risk(reader.rival_means(result, x, rows), rows)
                    scale, beta, index, family = reading.reported(result)
                    if isinstance(result, Selection):
                        index = reader.rival_model(result, x, out, (row, number))
                    if estimates := self._rival_estimates(name, reader, result, x, y, remarks):
                        out.estimates.store((row, number), estimates)
                except Exception as error:  # a rule's failure is a result, and is counted
                    remarks.errors.setdefault(name, f"{type(error).__name__}: {error}")
                    continue
                out.records[row, number] = risk, scale, beta, index, CONVERGED, family
                if out.has_own_measures:
                    fitted = Fitted(_constant(result), partial(reader.rival_means, result, x), {})
                    with turns.take():
                        out.apply_own_measures(row, number, fitted)

    def _rival_estimates(
        self, name: str, reader: RivalReader, result: Any, x: Floats, y: Floats, remarks: Remarks
    ) -> Coefficients | None:
        if self.measuring is None:
            return None
        measures, layout, _ = self.measuring
        try:
            found = reader.rival_estimates(result, x, y, layout, measures.needed_level)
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
