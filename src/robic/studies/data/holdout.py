"""The test rows of a study: their offsets, trials and missing values, and the risk on them."""

from typing import Any, NamedTuple

import numpy as np

from robic._typing import Floats, Indices
from robic.data.arrays import to_floats


class Holdout(NamedTuple):
    """The m test rows of R replicates. A leading axis of 1 is shared by all replicates."""

    x: Floats  # (R or 1, m, p)
    target: Floats  # (R or 1, m)
    weights: Floats  # (R or 1, m); each row sums to 1
    least_pmse: float  # the variance of a response about its target
    offset: Floats | None = None  # these two are (m,)
    trials: Floats | None = None

    @classmethod
    def at(cls, points: Floats, offset: Floats | None, trials: Floats | None) -> "Holdout":
        """Points (m, p) to predict at, whose responses are unknown."""
        unknown = np.full((1, len(points)), np.nan)
        return cls(points[None], unknown, unknown, np.nan, offset, trials)

    def replicates(self, span: slice | Indices) -> "Holdout":
        if len(self.x) == 1:
            return self
        return self._replace(x=self.x[span], target=self.target[span], weights=self.weights[span])

    def risk(self, predicted: Floats) -> Floats:
        """The PMSE, (R,), of predicted means, (R, m). One that overflows is infinite."""
        with np.errstate(all="ignore"):
            squares = ((predicted - self.target) ** 2 * self.weights).sum(1)
        return self.least_pmse + np.fmin(squares, np.inf)

    def without_missing(self, drop: bool, start: int) -> "Holdout":
        """Refuses values that are not finite, or with `drop` gives rows with NaN no weight."""
        for name, values in (("X_test", self.x), ("y_test", self.target)):
            wrong = np.isinf(values) if drop else ~np.isfinite(values)
            if wrong.any():
                place = tuple(np.argwhere(wrong)[0])
                cause, advice = "is infinite", ""
                if np.isnan(values[place]):
                    cause, advice = "is missing (NaN)", "; missing='drop' leaves such rows out"
                raise ValueError(
                    f"{name} {cause} in row {place[1]} of replicate {start + place[0]}{advice}"
                )
        if not drop or (kept := ~np.isnan(self.x).any(2) & ~np.isnan(self.target)).all():
            return self
        if not (has_rows := kept.any(1)).all():
            replicate = start + has_rows.argmin()
            raise ValueError(f"every test row of replicate {replicate} has a missing value")
        # A complete row stands in for each dropped one, so that rules see only valid predictors.
        rows = np.where(kept, np.arange(kept.shape[1]), kept.argmax(1)[:, None])
        weights = self.weights * kept
        return self._replace(
            x=np.take_along_axis(self.x, rows[..., None], 1),
            target=np.take_along_axis(self.target, rows, 1),
            weights=weights / weights.sum(1, keepdims=True),
        )


def at_test_rows(name: str, options: dict[str, Any], rows: int, drawn: bool) -> Floats | None:
    """The option `name`, "offset" or "trials", for each of the test rows.

    They are `drawn` by a user's generator, or else the quadrature points of a built-in scenario.
    """
    test, training = options[f"test_{name}"], options[name]
    if training is None:
        if test is not None:
            raise ValueError(f"test_{name} needs {name}, for the training rows")
        return None
    label, given = (name, training) if test is None else (f"test_{name}", test)
    values = to_floats(given, label).ravel()
    if len(np.unique(values)) == 1:
        values = np.full(rows, values[0])
    elif not drawn:
        raise ValueError(
            f"{label} differs between rows, but a built-in scenario has no test rows to match; "
            f"pass one number as test_{name}, or write a generator"
        )
    elif len(values) != rows:
        raise ValueError(
            f"{label} has {len(values)} values but there are {rows} test rows; "
            f"pass test_{name} with one value, or one per test row"
        )
    if not np.isfinite(values).all():
        raise ValueError(f"{label} must be finite in the test rows; see test_{name}")
    if name == "trials" and ((values < 1) | (values % 1 != 0)).any():
        raise ValueError(f"{label} must hold whole numbers, of at least 1")
    return values
