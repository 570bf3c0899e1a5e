"""From what scikit-learn has validated to what robic's calls take."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from robic._typing import Floats
from robic.data.arrays import as_frame, row_labels, to_floats


def with_feature_names(estimator: Any, given: Any, X: Floats) -> Any:
    """`X` holds the validated numbers of `given`. It becomes a frame again, if that had names."""
    if not hasattr(estimator, "feature_names_in_"):
        return X
    names, backend = estimator.feature_names_in_.tolist(), as_frame(given).implementation
    return nw.from_numpy(X, names, backend=backend).to_native()


def with_row_labels(given: Any, X: Any, y: Any) -> tuple[Any, Any]:
    """The validated X and y, with the index of `given` if it has one. They may repeat its rows."""
    if (labels := row_labels(given)) is None:
        return X, y
    import pandas as pd

    labels = labels[np.arange(len(y)) % len(labels)]
    return X.set_axis(labels) if isinstance(X, pd.DataFrame) else X, pd.Series(y, labels)


def checked_weights(weights: Any) -> Floats | None:
    """As an array, since scikit-learn matches rows by position."""
    if weights is not None and not (weights := to_floats(weights, "sample_weight")).any():
        raise ValueError("sample_weight must hold at least one weight that is not zero")
    return weights
