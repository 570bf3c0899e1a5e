"""The arguments `by` and `cluster` hold labels, which become each row's group or cluster."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from robic._input.arrays import (
    as_frame,
    column_names,
    level_order,
    named_column,
    shared_labels,
    wrapped,
)
from robic._typing import Floats, Indices, Mask


class Groups(NamedTuple):
    names: tuple[Hashable, ...]  # of the keys
    labels: Sequence[Any]  # one per group: a tuple where there are several keys
    unit: str = "group"  # what messages call one
    # (groups, levels), for each categorical variable of a formula with a level that a group lacks.
    present_levels: dict[str, Mask] | None = None
    refusals: dict[int, str] | None = None  # by position: why the options do not suit a group


def _sorted_codes(values: Any, order: list[Any] | None) -> tuple[list[Any], Indices]:
    """The distinct values, and each row's position among them; -1 for a gap."""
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


def _read_key(key: Any, name: str = "by") -> tuple[list[Any], Indices]:
    """`_sorted_codes` of a column, an array or a list."""
    if (series := as_frame(key)) is not None and not hasattr(series, "columns"):
        gaps = series.is_null().to_numpy()
        known = series.filter(~series.is_null()) if gaps.any() else series
        values = known.to_numpy() if series.dtype.is_numeric() else known.to_list()
        codes = np.full(len(series), -1)
        levels, codes[~gaps] = _sorted_codes(values, level_order(series))
        return levels, codes
    if not (isinstance(key, list | tuple) or np.ndim(key) == 1):
        raise TypeError(f"{name} must name columns of the data frame, or hold one label per row")
    order = list(getattr(key, "categories", ())) or None
    # The gaps in one of pandas' arrays cannot be compared. A MultiIndex has tuples, and no gaps.
    if hasattr(key, "isna") and not hasattr(key, "levels"):
        key = [None if gap else label for gap, label in zip(key.isna(), key, strict=True)]
    elif np.ma.isMaskedArray(key) or (isinstance(key, np.ndarray) and key.dtype.kind in "US"):
        key = key.tolist()  # as plain text, or with None in the gaps
    try:
        return _sorted_codes(key, order)
    except TypeError as error:
        raise TypeError(
            f"the labels in {name} must be numbers, text, dates or tuples: {error}"
        ) from None


def _cluster_column(cluster: Any, table: Any) -> tuple[Any, list[str]]:
    """The labels that `cluster` holds or names, and the columns of `table` used."""
    frame, cluster = as_frame(wrapped(table), series=False), wrapped(cluster)
    taken = _names_in(cluster, frame)
    if (columns := as_frame(cluster, series=False)) is not None and len(columns.columns) == 1:
        cluster = columns.get_column(columns.columns[0])
    elif columns is not None or len(taken) > 1:
        raise ValueError("cluster takes one label per row, and so one column at most")
    key = named_column(frame, taken[0], "cluster") if taken else cluster
    shared_labels({"the data": table, "cluster": key})
    return key, taken


def read_clusters(cluster: Any, table: Any, is_batch: bool = False) -> tuple[Floats, list[str]]:
    """Each row's code, with NaN for a gap, and the columns of `table` used.

    A batch may have labels of shape (R, n).
    """
    key, taken = (cluster, []) if type(cluster) is np.ndarray else _cluster_column(cluster, table)
    if is_batch and isinstance(key, list) and key and isinstance(key[0], list | np.ndarray):
        key = np.array(key, object)
    shape: tuple[int, ...] = (-1,)
    if isinstance(key, np.ndarray) and key.ndim == 2 and (is_batch or key.shape[1] == 1):
        shape, key = key.shape if is_batch else shape, key.ravel()
    codes = _read_key(key, "cluster")[1].reshape(shape)
    return np.where(codes < 0, np.nan, codes), taken


def renumbered(codes: Floats) -> Floats:
    """(R, n): each replicate's codes, renumbered from 0 without gaps. NaN stays."""
    order = np.argsort(codes, 1)
    ascending, found = np.take_along_axis(codes, order, 1), np.empty(codes.shape)
    steps = np.diff(ascending, axis=1, prepend=ascending[:, :1])
    np.put_along_axis(found, order, np.sign(steps).cumsum(1), 1)
    return found


def _names_in(by: Any, frame: Any) -> list[str]:
    """The columns that `by` names; none if it holds the labels themselves."""
    if isinstance(by, str):
        return [by]
    is_text = isinstance(by, list | tuple) and all(isinstance(name, str) for name in by)
    if not is_text or frame is None:
        return []
    holds_labels = len(by) == len(frame) and not set(by) <= set(frame.columns)
    return [] if holds_labels else list(dict.fromkeys(by))


def read_labels(by: Any, table: Any) -> tuple[Groups, Indices, list[str]]:
    """The groups in sorted order, each row's group or -1, and the columns of `table` used."""
    frame = as_frame(wrapped(table), series=False)
    taken = _names_in(by, frame)
    keys = [named_column(frame, name, "by") for name in taken] or [by]
    shared_labels({"the data": table, "by": keys[0]})
    levels, codes = zip(*map(_read_key, keys), strict=True)
    if len(keys) == 1:
        series = as_frame(keys[0])
        names = None if series is None else column_names(series)
        return Groups(names or ("group",), levels[0]), codes[0], taken
    known, joint = np.min(codes, 0) >= 0, np.full(len(codes[0]), -1)
    joint[known] = 0
    for own_levels, own in zip(levels, codes, strict=True):
        combined = joint[known] * len(own_levels) + own[known]
        _, first, joint[known] = np.unique(combined, return_index=True, return_inverse=True)
    columns = (
        [own_levels[code] for code in own[known][first].tolist()]
        for own_levels, own in zip(levels, codes, strict=True)
    )
    return Groups(tuple(taken), list(zip(*columns, strict=True))), joint, taken
