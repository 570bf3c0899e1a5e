"""A column of labels or categories becomes its levels, in order, and a code for each row."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from robic._typing import Floats, Indices
from robic.data.arrays import as_column, has_numpy_type, to_floats


def _sorted_codes(values: Any, order: list[Any] | None = None) -> tuple[list[Any], Indices]:
    """`level_codes` of an array or a list."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        levels, codes = np.unique(values, return_inverse=True)
        if len(levels) and levels[-1] != levels[-1]:  # the NaNs are one level, which sorts last
            levels = levels[:-1]
            codes[codes == len(levels)] = -1
        return levels.tolist(), codes
    present = [value for value in dict.fromkeys(values) if value is not None and value == value]
    rank = None if order is None else {level: i for i, level in enumerate(order)}.__getitem__
    with suppress(TypeError):  # labels of mixed types stay in the order of their appearance
        present = sorted(present, key=rank)
    position = {value: code for code, value in enumerate(present)}
    return present, np.array([position.get(value, -1) for value in values], np.intp)


def _codes_of_times(column: Any) -> tuple[list[Any], Indices]:
    """By rank, since Python's own times stop at the microsecond."""
    _, firsts, codes = np.unique(
        column.rank("dense").to_numpy(), return_index=True, return_inverse=True
    )
    levels = column[firsts].to_list()
    return levels if len(set(levels)) == len(levels) else list(column[firsts].to_numpy()), codes


def _codes_without_gaps(column: Any) -> tuple[list[Any], Indices]:
    import narwhals.stable.v2 as nw

    dtype, order = column.dtype, None
    if has_numpy_type(dtype):
        return _sorted_codes(column.to_numpy())
    if dtype.is_temporal():
        return _codes_of_times(column)
    if dtype == nw.Enum:
        order = list(dtype.categories)
    elif dtype == nw.Categorical:
        order = column.cat.get_categories().to_list()
    return _sorted_codes(column.to_list(), order)


def level_codes(labels: Any, name: str) -> tuple[list[Any], Indices]:
    """The levels that occur, and each row's position among them; -1 for a gap.

    Categories keep their declared order, and anything else is sorted.
    """
    if (column := as_column(labels)) is not None:
        gaps, codes = column.is_null().to_numpy(), np.full(len(column), -1)
        known = column.filter(~column.is_null()) if gaps.any() else column
        levels, codes[~gaps] = _codes_without_gaps(known)
        return levels, codes
    if not (isinstance(labels, list | tuple) or np.ndim(labels) == 1):
        raise TypeError(f"{name} must name columns of the data frame, or hold one label per row")
    if np.ma.isMaskedArray(labels) or (
        isinstance(labels, np.ndarray) and labels.dtype.kind in "US"
    ):
        labels = labels.tolist()  # as plain text, or with None in the gaps
    try:
        return _sorted_codes(labels)
    except TypeError as error:
        raise TypeError(
            f"the labels in {name} must be numbers, text, dates or tuples: {error}"
        ) from None


def successes(codes: Indices, levels: Sequence[Any], name: str) -> Floats:
    """A binomial response with two levels: the second is the success. The code -1 is a gap."""
    if len(levels) != 2:
        raise ValueError(
            f"the response {name!r} must be one column of numbers or have two levels, "
            f"but has {len(levels)}"
        )
    return np.where(codes < 0, np.nan, codes)


def binomial_response(y: Any, name: str) -> Any:
    """Text or categories become 0 and 1; anything else stays as it is."""
    if (column := as_column(y)) is not None:
        import narwhals.stable.v2 as nw

        if column.dtype not in (nw.String, nw.Categorical, nw.Enum):
            return y
    else:
        values = np.asarray(y)
        if values.ndim != 1 or values.dtype.kind not in "UO":
            return y
        column = np.asarray(y, object)  # or a NaN in a list would be the text "nan"
        is_text = np.array([isinstance(value, str) for value in column], bool)
        if not (is_text.any() and np.isnan(to_floats(column[~is_text], name)).all()):
            return y
    levels, codes = level_codes(column, name)
    return successes(codes, levels, name)
