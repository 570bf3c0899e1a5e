"""How a fit came to be chosen, and the words in which its summary says so."""

from typing import NamedTuple

import numpy as np

from robic.criteria import AutoBeta, Criterion
from robic.results.estimate import Estimate
from robic.results.variance import Trend


class Origin(NamedTuple):
    """What a fit keeps of the call and the choice behind it."""

    criterion: Criterion
    named_family: str  # as the user gave it, before any move to a wider one
    holds_scale: bool  # beta="auto" fixed sigma, which would have collapsed onto ties
    warnings: list[str]
    remarks: tuple[str, ...] = ()  # on the search: notes that are not also warnings
    overruled_beta: float | None = None  # the criterion's, where beta="auto" replaced its fit

    def describe_choice_of_beta(self) -> str:
        if isinstance(self.criterion, AutoBeta) or self.overruled_beta is not None:
            return "chosen as the mildest that the data allows"
        if len(self.criterion.betas) == 1:
            return "as given"
        return f"chosen by {type(self.criterion).__name__}"

    def changes_to_model(self, estimate: Estimate) -> list[str]:
        """A note on each thing that robic decided for the user."""
        notes, family = list(self.remarks), estimate.method.family.name
        if family != self.named_family:
            notes.append(
                f"most rows reject family={self.named_family!r}, so the fit is {family}; "
                "dispersion=False keeps the family named"
            )
        if estimate.variance is not None and isinstance(estimate.variance.source, Trend):
            scales = np.compress(estimate.frequency > 0, estimate.user_sigma * estimate.scale_ratio)
            notes.append(
                f"the noise clearly changes with the predictors, so the scale runs from "
                f"{scales.min():.3g} to {scales.max():.3g}; dispersion=False keeps one scale"
            )
        if self.overruled_beta is not None:
            notes.append(
                f"the noise is unequal, and ICB's fit at beta {self.overruled_beta:g} describes "
                "only the quiet rows, so this one has beta='auto'; criterion=ICB() keeps the first"
            )
        if self.holds_scale:
            notes.append("the scale is held at that of the untied rows, or it would collapse to 0")
        return notes


def describe_dispersion(estimate: Estimate, scale: float) -> list[str]:
    """One phrase, or none for a family without a dispersion."""
    variance, family = estimate.variance, estimate.method.family
    if variance is not None and not isinstance(variance.source, Trend):
        terms = zip(variance.names, variance.coef, strict=True)
        listed = ", ".join(f"{name} {value:.5g}" for name, value in terms)
        return [f"typical scale {scale:.5g} (log scale: {listed})"]
    if family.location_scale:
        return [f"scale {scale:.5g}" if variance is None else f"typical scale {scale:.5g}"]
    return [f"dispersion {estimate.alpha:.5g}"] if family.has_dispersion else []
