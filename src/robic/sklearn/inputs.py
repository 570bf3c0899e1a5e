"""From what scikit-learn has validated to what robic's calls take."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from robic import _limits
from robic._input.arrays import as_frame, to_floats
from robic._typing import Floats


def with_feature_names(estimator: Any, given: Any, X: Floats) -> Any:
    """`X` holds the validated numbers of `given`. It becomes a frame again, if that had names."""
    if not hasattr(estimator, "feature_names_in_"):
        return X
    names, backend = estimator.feature_names_in_.tolist(), as_frame(given).implementation
    return nw.from_numpy(X, names, backend=backend).to_native()


def has_fractions(values: Floats) -> bool:
    return bool((values > np.floor(values)).any())


def weight_kind_of(setting: str, weights: Any, *kinds: str) -> str:
    """An estimator's `weight_kind`, which is "auto" or one of `kinds`, for the weights at hand."""
    kind = _limits.one_of(setting, "weight_kind", "auto", *kinds)
    if weights is None:
        return "frequency"
    if kind != "auto":
        return kind
    # scikit-learn takes whole numbers for repeats. Boosting passes shares of any total.
    return "sampling" if has_fractions(to_floats(weights, "sample_weight")) else "frequency"


def checked_weights(weights: Any) -> Any:
    if weights is not None and not (weights := np.asarray(weights)).any():
        raise ValueError("sample_weight must hold at least one weight that is not zero")
    return weights
