"""How a result came to be chosen."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from robic._method import Method
from robic.data.candidates import Candidates
from robic.engine.model import Model
from robic.engine.rules import AutoBeta, BetaRule
from robic.errors import warn


class Overruled(NamedTuple):
    """A criterion's own fit, which that of beta="auto" replaced."""

    beta: float
    dispersion: float  # standardised


class Origin(NamedTuple):
    """What a result keeps of the call and the choice behind it: enough to make that again."""

    model: Model
    candidates: Candidates
    position: int  # among them
    rule: BetaRule
    asked: Method  # before robic chose any other family
    warnings: Sequence[str] = ()
    remarks: Sequence[str] = ()  # on the search: notes that are not also warnings
    overruled: Overruled | None = None

    def warn(self) -> None:
        for message in self.warnings:
            warn(message)

    def alone(self) -> Candidates:
        """The table with just the result's own model, and no padding."""
        own = self.candidates.model(self.position)[None]
        return replace(self.candidates.only(self.position), columns=own, extent=None)

    def describe_choice_of_beta(self) -> str:
        if isinstance(self.rule, AutoBeta) or self.overruled is not None:
            return "chosen automatically"
        if self.rule.slots == 1:
            return "as given"
        return f"chosen by {type(self.rule.criterion).__name__}"
