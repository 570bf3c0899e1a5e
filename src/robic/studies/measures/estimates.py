"""Every rule's coefficients in one order, so that rules can be compared with the truth."""

import re
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from robic._typing import Floats, Indices, Mask
from robic.data.arrays import to_floats
from robic.inference.intervals import StandardErrors
from robic.results.text import listed
from robic.studies.labelled import Labelled

# As robic, statsmodels and R call it.
INTERCEPT_NAMES = frozenset({"Intercept", "intercept", "const", "(Intercept)"})
_NUMBERED = re.compile("x?[0-9]+")


class Coefficients(NamedTuple):
    """Arrays of one shape, whose last axis is the coefficients. NaN stands for unknown."""

    coef: Floats
    included: Mask  # whether the rule's model holds it
    stderr: Floats
    lower: Floats  # the ends of its interval
    upper: Floats

    @classmethod
    def unknown(cls, *shape: int) -> "Coefficients":
        coef, *rest = np.full((4, *shape), np.nan)
        return cls(coef, np.zeros(shape, bool), *rest)

    @classmethod
    def of(cls, coef: Any, stderr: Any = None, intervals: Any = None) -> "Coefficients":
        """Of a rule that includes whatever is not 0. `intervals` has a last axis of 2."""
        coef = np.asarray(coef, float)
        included = (coef != 0) & ~np.isnan(coef)
        if stderr is None:
            return cls(coef, included, *np.full((3, *coef.shape), np.nan))
        ends = np.asarray(intervals, float)
        return cls(coef, included, np.asarray(stderr, float), ends[..., 0], ends[..., 1])

    @classmethod
    def with_errors(cls, errors: StandardErrors, level: float) -> "Coefficients":
        return cls.of(errors.coef, errors.stderr, errors.conf_int(level))

    def part(self, index: Any) -> "Coefficients":
        return Coefficients(*(array[index] for array in self))

    def store(self, index: Any, estimates: "Coefficients") -> None:
        for array, values in zip(self, estimates, strict=True):
            array[index] = values


class CoefficientLayout(NamedTuple):
    """The coefficients that a study measures."""

    names: tuple[str, ...]
    linear: bool  # of a linear predictor, where one that a model leaves out is 0
    intercept: bool = False
    by_degree: bool = False  # they are rising powers of one predictor
    by_name: Callable[[Any], Any] | None = None  # reads a truth in a form that is the model's own

    def placed(self, found: Coefficients, positions: Indices | slice) -> Coefficients:
        """A rule's estimates, which are those at `positions`, among all of the coefficients."""
        if isinstance(positions, slice) and found.coef.shape[-1] == len(self.names):
            return found
        estimates = Coefficients.unknown(*found.coef.shape[:-1], len(self.names))
        if self.linear:
            # A rule with intervals gives the single point 0 for a coefficient that it leaves out.
            for array, own in zip(estimates, found, strict=True):
                if array.dtype == float:
                    array[:] = np.where(np.isnan(own).all(-1, keepdims=True), np.nan, 0.0)
        estimates.store((..., positions), found)
        return estimates

    def named(self, found: Coefficients, names: Sequence[str]) -> Coefficients:
        """Estimates of the parameters with these names, among those that the study measures."""
        places = {name: position for position, name in enumerate(self.names)}
        measured = [number for number, name in enumerate(names) if name in places]
        positions = np.array([places[names[number]] for number in measured], np.intp)
        return self.placed(found.part((..., measured)), positions)

    def _positions(self, labels: Collection[Hashable]) -> dict[Hashable, int]:
        """Of each label that certainly stands for one of the coefficients."""
        found: dict[Hashable, int] = dict.fromkeys(INTERCEPT_NAMES, 0) if self.intercept else {}
        if self.linear and len(self.names) == 1 + self.intercept:
            found["x"] = int(self.intercept)
        own = {name: position for position, name in enumerate(self.names)}
        return found | {label: own[str(label)] for label in labels if str(label) in own}

    def is_only_numbered(self, labels: Collection[Hashable]) -> bool:
        """Whether a rival's labels just count its columns, so that their order is what matters.

        A rival gets X unlabelled. Libraries number whichever columns it passes on, from 0 or from
        1, so such labels may look like the study's and mean other columns. Raises where they could.
        """
        slopes = [str(label) for label in labels if label not in INTERCEPT_NAMES]
        if not (self.linear and slopes and all(map(_NUMBERED.fullmatch, slopes))):
            return False
        own, numbers = list(self.names[self.intercept :]), [int(s.lstrip("x")) for s in slopes]
        is_named = sorted(slopes) == sorted(own)
        is_counted = numbers[0] < 2 and numbers == list(range(numbers[0], numbers[0] + len(slopes)))
        is_counted &= INTERCEPT_NAMES.isdisjoint(list(labels)[1:])
        if is_named == is_counted and not (is_named and slopes == own):
            raise ValueError(
                f"the labels {list(labels)[:8]} may be a library's own numbering; name each of "
                f"{self._listed()}, or return the fit itself"
            )
        return not is_named

    def knows(self, labelled: Mapping[Hashable, Any]) -> bool:
        return labelled.keys() <= self._positions(labelled).keys()

    def in_order(self, labelled: Mapping[Hashable, Any], what: str) -> Floats:
        """The value of each coefficient. A linear predictor's is 0 where it has none."""
        positions = self._positions(labelled)
        if unknown := [label for label in labelled if label not in positions]:
            raise ValueError(
                f"{what} names {unknown[0]!r}, but the coefficients are {self._listed()}"
            )
        places = [positions[label] for label in labelled]
        if len(set(places)) < len(places):
            raise ValueError(f"{what} names a coefficient twice, among {list(labelled)}")
        if not self.linear and len(places) < len(self.names):
            raise ValueError(f"{what} must name each of {self._listed()}")
        values = np.zeros(len(self.names))
        values[places] = to_floats(list(labelled.values()), what)
        return values

    def true_coefficients(self, truth: Any) -> Floats:
        """From a vector in this order, or from values by name."""
        width, truth = len(self.names), (self.by_name and self.by_name(truth)) or truth
        if isinstance(truth, Mapping):
            truth = self.in_order(truth, "truth")
        values = np.atleast_1d(to_floats(truth, "truth"))
        if values.ndim != 1 or not (1 if self.by_degree else width) <= len(values) <= width:
            raise ValueError(
                f"truth must hold the {width} coefficients {self._listed()}, "
                f"not shape {values.shape}"
            )
        if not np.isfinite(values).all():
            raise ValueError(f"truth must be finite, not {values}")
        return np.concatenate([values, np.zeros(width - len(values))])

    def own_truth(self, truth: Any) -> Any:
        """As the user's measures get it: labelled numbers become a vector, in this order if the
        labels are those of the coefficients."""
        if not isinstance(truth, Labelled):
            return truth
        if self.knows(truth) and (self.linear or len(truth) == len(self.names)):
            return self.in_order(truth, "truth")
        return np.array(list(truth.values()))

    def _listed(self) -> str:
        return listed(self.names, most=8, separator=", ")
