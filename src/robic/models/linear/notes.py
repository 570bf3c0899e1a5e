"""What a linear fit's summary says of the model that robic settled on."""

import numpy as np

from robic.models.linear.estimate import Estimate
from robic.results.origin import Origin


def changes_to_model(origin: Origin, estimate: Estimate) -> list[str]:
    """A note on each thing that robic decided for the user."""
    notes, family = list(origin.remarks), estimate.method.family.name
    if family != origin.asked.family.name:
        notes.append(
            f"most rows reject family={origin.asked.family.name!r}, so the fit is {family}; "
            "dispersion=False keeps the family named"
        )
    if estimate.trend is not None:
        scales = np.compress(estimate.frequency > 0, estimate.user_sigma * estimate.scale_ratio)
        notes.append(
            f"the noise clearly changes with the mean, so the scale runs from "
            f"{scales.min():.3g} to {scales.max():.3g}; dispersion=False keeps one scale"
        )
    if origin.overruled is not None:
        notes.append(
            f"ICB's fit at beta {origin.overruled.beta:g} describes "
            "only a dense core, so this one has beta='auto'; criterion=ICB() keeps the first"
        )
    elif origin.rule.criterion and estimate.set_aside is not None and estimate.set_aside.any():
        notes.append(
            f"the selection left out remote outliers, in {estimate.set_aside.sum()} of the rows; "
            "criterion=ICB() uses every row"
        )
    return notes


def describe_dispersion(estimate: Estimate, scale: float) -> list[str]:
    """One phrase, or none for a family without a dispersion."""
    variance, family = estimate.variance, estimate.method.family
    if variance is not None:
        terms = zip(variance.names, variance.coef, strict=True)
        listed = ", ".join(f"{name} {value:.5g}" for name, value in terms)
        return [f"typical scale {scale:.5g} (log scale: {listed})"]
    if family.location_scale:
        return [f"scale {scale:.5g}" if estimate.trend is None else f"typical scale {scale:.5g}"]
    return [f"dispersion {estimate.alpha:.5g}"] if family.has_dispersion else []
