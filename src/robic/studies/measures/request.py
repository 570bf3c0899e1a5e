"""What a study is asked to measure besides prediction, and the truth to measure it against."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from robic import _limits
from robic.families import FAMILIES
from robic.results.tables import MCSE
from robic.scenarios import Scenario
from robic.studies.measures.estimates import CoefficientLayout
from robic.studies.rules import name_of
from robic.studies.tallies.measures import GROUP_OF

GROUPS = ("coefficients", "support", "intervals", "all")
DEFAULT_LEVEL = 0.95
MAX_OWN = 1000  # each is a column of the summary, and is compared for every pair of rules
SUMMARY_COLUMNS: tuple[str, ...] = ("rule", "pmse", "median", "true_model", "scale", "failures")
SUMMARY_COLUMNS += tuple(f"family_{name}" for name in FAMILIES)

OwnMeasure = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class Measures:
    """As `simulate` was given them, once checked."""

    coefficients: bool  # their errors, and which of them each rule includes
    intervals: bool
    own: dict[str, OwnMeasure]
    level: float

    @property
    def needed_level(self) -> float | None:
        """None where no measure can read a standard error or an interval."""
        return self.level if self.intervals or self.own else None

    def described(self, layout: CoefficientLayout) -> dict[str, Any]:
        """All that a tally needs, so that a checkpoint can be read without the study's call."""
        support = {"intercept": layout.intercept, "by degree": layout.by_degree}
        return {
            "coefficients": layout.names if self.coefficients else None,
            "support": support if self.coefficients and layout.linear else None,
            "intervals": self.intervals,
            "level": self.needed_level,
            "own": list(self.own),
        }


def _groups_and_functions(measures: Any) -> tuple[set[str], dict[str, OwnMeasure]]:
    groups, own = set[str](), dict[str, OwnMeasure]()
    for entry in measures if isinstance(measures, list | tuple | set) else [measures]:
        if isinstance(entry, str):
            if entry in GROUP_OF:
                raise ValueError(
                    f"{entry!r} is one figure of measures={GROUP_OF[entry]!r}; pass that"
                )
            groups.add(_limits.one_of(entry, "each of measures", *GROUPS))
            continue
        named = entry if isinstance(entry, Mapping) else {name_of(entry): entry}
        for name, function in named.items():
            if not isinstance(name, str) or not callable(function):
                raise TypeError(
                    f"measures must be among {', '.join(map(repr, GROUPS))}, or a dict of names "
                    f"and functions of (result, truth), not {entry!r}"
                )
            if name in own:
                raise ValueError(f"two measures are named {name!r}; name them in a dict")
            own[name] = function
    _limits.integer(len(own), "the number of measures", 0, MAX_OWN)
    return groups, own


def read_measures(measures: Any, level: Any, truth: Any) -> Measures | None:
    """None where the study measures prediction alone."""
    groups, own = _groups_and_functions([] if measures is None else measures)
    intervals = not groups.isdisjoint(("intervals", "all"))
    # Any group brings every figure but those of intervals.
    figures = [k for k, group in GROUP_OF.items() if groups and (intervals or group != "intervals")]
    for name in own:
        if name in (*SUMMARY_COLUMNS, *figures) or name.endswith(MCSE):
            raise ValueError(f"a measure cannot be named {name!r}, which the study's tables use")
    if level is not None and not (intervals or own):
        raise ValueError("level applies only with measures='intervals', or measures of your own")
    if not groups and not own:
        if truth is not None:
            raise ValueError("truth applies only with measures; pass measures='coefficients'")
        return None
    level = DEFAULT_LEVEL if level is None else _limits.level(level)
    return Measures(bool(groups), intervals, own, level)


def truth_of_scenario(scenario: Scenario, options: dict[str, Any]) -> Any:
    """Its coefficients, or None where the options fit them on another scale."""
    drawn, fitted = FAMILIES[scenario.family], FAMILIES[options["family"]]
    if scenario.true_coef is None or drawn.link != fitted.link or options["offset"] is not None:
        return None
    return scenario.true_coef[0 if options["intercept"] else 1 :]
