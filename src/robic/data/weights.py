"""Each kind of weight becomes what the kernels know: frequencies, precisions, offsets or trials."""

import numpy as np

from robic import _limits
from robic._typing import Floats, Mask
from robic.data.checks import refuse
from robic.data.data import Data
from robic.families import Family

COUNT_TOLERANCE = 2e-7  # relative: a rate may have been stored in single precision


def effective_weights(weights: Floats, columns: int) -> Floats:
    """Sampling weights (R, n), scaled to a total of Kish's effective size, (sum w)^2 / sum w^2.

    Criteria and tests take the total for the amount of evidence, which unequal weights reduce.
    """
    with np.errstate(invalid="ignore"):
        relative = np.nan_to_num(weights / weights.max(1, keepdims=True))
    total, rows = relative.sum(1).clip(1), np.count_nonzero(relative, 1)
    size = total**2 / (relative**2).sum(1).clip(1)
    # However few rows hold the weight, there are enough for an intercept, the slopes and sigma.
    size = np.maximum(size, np.where(rows >= columns + 2, columns + 2, 0))
    return relative * (size / total)[:, None]


def _is_whole(values: Floats) -> Mask:
    """True also where a value is not finite, which is another check's concern."""
    with np.errstate(invalid="ignore"):
        return ~(np.abs(values - np.rint(values)) > COUNT_TOLERANCE * np.abs(values))


def counts_of(rates: Floats, sizes: Floats, argument: str) -> Floats:
    """Of new rows, whose exposures or trials are the `sizes` that `argument` gave."""
    with np.errstate(over="ignore", invalid="ignore"):
        counts = rates * sizes
    if not (whole := _is_whole(counts)).all():
        row = whole.argmin()
        raise ValueError(
            f"y times {argument} must be a whole number, but is {counts[row]:g} in row {row}; "
            f"pass each row's {argument}="
        )
    return np.rint(counts)


def _live(data: Data) -> Mask:
    """The rows of positive weight, in a shape that broadcasts to that of y."""
    return np.ones((1, 1), bool) if data.weights is None else data.weights > 0


def _take_weights(data: Data) -> tuple[Data, Floats]:
    """Takes the weights for another use, and leaves frequencies of 1, or 0 where they were 0."""
    weights, live = data.weights, _live(data)
    assert weights is not None
    left = data._replace(weights=None if live.all() else live.astype(float))
    return left, np.where(live, weights, 1.0)


def _scales_to_counts(data: Data, sizes: Floats) -> bool:
    """Whether the response cannot be counts, but is so once multiplied by these."""
    dead = ~_live(data)
    if (~(data.y > np.floor(data.y)) | dead).all():
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        return bool((_is_whole(data.y * sizes) | dead).all())


def _make_counts(data: Data, exposure: Floats) -> Data:
    with np.errstate(over="ignore", invalid="ignore"):
        counts = data.y * exposure
    refuse(
        data,
        "the response times its weight",
        counts,
        ~_is_whole(counts) & _live(data),
        "a whole number",
    )
    return data._replace(y=np.rint(counts), exposure=exposure)


def _weights_as_exposure(data: Data, family: Family) -> Data:
    if family.has_trials and data.trials is not None:
        raise ValueError(
            "the precision weights of proportions are their trials; give weights or trials, but "
            "not both"
        )
    data, exposure = _take_weights(data)
    if family.has_trials:
        wrong = ~_is_whole(exposure) | (exposure > _limits.MAX_TRIALS)
        refuse(data, "weights", exposure, wrong, "whole numbers of trials")
        exposure = np.rint(exposure)
        data = data._replace(trials=exposure)
    elif data.offset is None:
        data = data._replace(
            design=data.design._replace(offset_is_implied=True), offset=np.log(exposure)
        )
    else:
        data = data._replace(offset=data.offset + np.log(exposure))
    return _make_counts(data, exposure)


def _holds_rates(data: Data, family: Family) -> bool:
    """As R's glm and scikit-learn take them: with the exposure or the trials for a weight."""
    if data.weights is None or data.trials is not None or not family.has_counts:
        return False
    return _scales_to_counts(data, data.weights)


def _holds_proportions(data: Data, trials: Floats) -> bool:
    return not ((data.y > 1) & _live(data)).any() and _scales_to_counts(data, trials)


def implied_kind(weights: Floats) -> str:
    """Of weight_kind="auto". Only whole numbers can count repeats."""
    has_fractions = (weights > np.floor(weights)).any()
    return "sampling" if has_fractions or (weights > _limits.MAX_WEIGHT).any() else "frequency"


def rescaled(data: Data) -> Data:
    """With sampling weights at their effective size."""
    if data.weights is None or data.weight_kind != "sampling":
        return data
    return data._replace(weights=effective_weights(data.weights, data.schema.width))


def with_weight_kind(data: Data, family: Family, kind: str) -> Data:
    """After rows are dropped. Also turns rates and proportions into counts."""
    if kind in ("auto", "frequency") and _holds_rates(data, family):
        kind = "precision"
    if kind == "precision" and family.location_scale:
        data, precision = _take_weights(data)
        return data._replace(precision=precision)
    if kind == "precision":
        return _weights_as_exposure(data, family)
    if data.trials is not None and _holds_proportions(data, data.trials):
        data = _make_counts(data, data.trials)
    if data.weights is not None and kind == "auto":
        kind = implied_kind(data.weights)
    return rescaled(data._replace(weight_kind=kind)) if kind == "sampling" else data


def without(data: Data, set_aside: Mask | None) -> Data:
    """With no weight on some rows."""
    if set_aside is None or not set_aside.any():
        return data
    weights = np.where(set_aside, 0.0, 1.0 if data.weights is None else data.weights)
    return data._replace(weights=weights.reshape(-1, weights.shape[-1]))
