"""Precision weights: a row times the root of its precision has the common sigma.

The kernels fit those whitened rows, as a model without an intercept. The design is standardised
first, so that the coefficients are those of the user's own model, in standardised coordinates.
"""

from typing import Any

import numpy as np

from robic._backend import kernels
from robic._typing import Columns, Floats, Indices
from robic.data.candidates import Candidates
from robic.data.data import Data
from robic.data.design import plain_design
from robic.models.linear.predictor import identity_scaling


@np.errstate(all="ignore")
def whitened(data: Data, candidates: Candidates, scaling: Floats) -> Data:
    """Column j of its x is the candidates' column j. The response is centred but not scaled."""
    assert data.precision is not None
    root, columns = np.sqrt(data.precision), candidates.all_columns
    is_shared = len(data.x) == len(root) == 1 and (data.weights is None or len(data.weights) == 1)
    design = kernels.whitened_design(
        columns, np.ascontiguousarray(scaling[:1] if is_shared else scaling),
        candidates.schema.intercept, candidates.polynomial, data.x, root,
    )  # fmt: skip
    response = data.y if data.offset is None else data.y - data.offset
    return data._replace(
        design=plain_design(len(columns), False), x=design,
        y=(response - scaling[:, 0, -1:]) * root, offset=None, precision=None, used_columns=None,
    )  # fmt: skip


def whitened_scaling(candidates: Candidates, scaling: Floats) -> Floats:
    """That of the `whitened` rows under which a finished fit keeps its coefficients."""
    own = identity_scaling(len(candidates.all_columns)).repeat(len(scaling), 0)
    own[:, 1, -1] = scaling[:, 1, -1]
    return own


class WhitenedFits:
    """The kernels' `FitArrays` of whitened rows, made to describe the user's own."""

    def __init__(
        self, fits: kernels.FitArrays, columns: Columns, scaling: Floats, off_centre: Indices
    ) -> None:
        self._arrays, self.scaling, self.rows_off_centre = fits, scaling, off_centre
        spreads = fits.scaling[:, 1]
        scaling[:, 1, -1] = spreads[:, -1]
        with np.errstate(all="ignore"):  # a failed fit holds anything
            fits.coef[...] /= spreads[:, columns][:, :, None]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._arrays, name)
