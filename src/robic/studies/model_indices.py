"""The index under which a study records a model. Checkpoints hold these, so none may change.

- A listed candidate has its position in the list.
- A search's candidates are not known in advance. Among few predictors, a model has the bit mask
  of its columns. Among more it has a hash, and the study keeps the columns of each hash.
- A rival may choose a model outside the candidates, which has an index from `BY_COLUMNS` up.
"""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from robic._typing import Columns, ModelLabel
from robic.data.candidates import Candidates, resolve
from robic.data.column_sets import ColumnSets, SubsetSearch
from robic.data.schema import Schema
from robic.studies.data.source import scramble

MASK_COLUMNS = 62  # the most predictors whose masks stay below `BY_COLUMNS`
OUTSIDE_MASK_COLUMNS = 61  # likewise, for the masks between `BY_COLUMNS` and `BY_DEGREE`
BY_COLUMNS = 1 << MASK_COLUMNS  # plus the bit mask of the model's columns
BY_DEGREE = BY_COLUMNS + (1 << OUTSIDE_MASK_COLUMNS)  # plus its degree
OTHER = (1 << 63) - 1  # it has neither

RivalModel = int | tuple[int, ...] | None  # a degree, columns of X, or a model of another form


def search_indices(columns: Columns, predictors: int) -> NDArray[np.int64]:
    """Of models whose columns of X are along the last axis, padded with negative numbers."""
    if predictors <= MASK_COLUMNS:
        parts = 1 << np.maximum(columns, 0).astype(np.int64)
        return np.where(columns >= 0, parts, 0).sum(-1)
    hashes = scramble((np.maximum(columns, -1) + 1).astype(np.uint64))  # which leaves 0 as it is
    return (hashes.sum(-1) >> 1).astype(np.int64)


def _columns_of_mask(index: int, predictors: int) -> tuple[int, ...]:
    return tuple(column for column in range(predictors) if index >> column & 1)


def columns_by_index(indices: NDArray[np.int64], columns: Columns) -> dict[int, tuple[int, ...]]:
    """Of the distinct models among some indices, (...), with their columns, (..., widest)."""
    distinct, places = np.unique(indices, return_index=True)
    models = columns.reshape(indices.size, columns.shape[-1])[places]
    return {
        index: tuple(sorted(model[model >= 0].tolist()))
        for index, model in zip(distinct.tolist(), models, strict=True)
        if index >= 0
    }


@lru_cache(maxsize=4)
def indices_by_label(candidates: Candidates) -> dict[ModelLabel, int]:
    """A model that is listed twice has its first position."""
    return {candidates.label(index): index for index in reversed(range(len(candidates)))}


def outside_index(model: RivalModel) -> int:
    if isinstance(model, int):
        return BY_DEGREE + model
    if model is None or max(model, default=0) >= OUTSIDE_MASK_COLUMNS:
        return OTHER
    return BY_COLUMNS + int(search_indices(np.array(model, np.int32), OUTSIDE_MASK_COLUMNS))


def label_of_index(
    index: int,
    models: ColumnSets | list[str] | None,
    schema: Schema,
    hashed: Mapping[int, tuple[int, ...]],
) -> ModelLabel | None:
    """None if no model has this index. Curves and densities are given as their names."""
    if index < 0:
        return None
    if index == OTHER:
        return "other"
    if isinstance(models, SubsetSearch) and schema.width > MASK_COLUMNS:
        return hashed.get(index)
    if index >= BY_DEGREE:
        return index - BY_DEGREE
    if index >= BY_COLUMNS:
        return _columns_of_mask(index, OUTSIDE_MASK_COLUMNS)
    if isinstance(models, SubsetSearch):
        return _columns_of_mask(index, schema.width)
    if isinstance(models, list):
        return models[index] if index < len(models) else None
    candidates = resolve(models, schema)
    return candidates.label(index) if index < len(candidates) else None
