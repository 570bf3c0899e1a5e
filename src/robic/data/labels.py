"""The arguments `by` and `cluster` hold labels, which become each row's group or cluster."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from robic._typing import Floats, Indices, Mask
from robic.data.arrays import as_frame, column_names, named_column, shared_labels, wrapped
from robic.data.levels import level_codes


class Groups(NamedTuple):
    names: tuple[Hashable, ...]  # of the keys
    labels: Sequence[Any]  # one per group: a tuple where there are several keys
    unit: str = "group"  # what messages call one
    # (groups, levels), for each categorical variable of a formula with a level that a group lacks.
    present_levels: dict[str, Mask] | None = None
    refusals: dict[int, str] | None = None  # by position: why the options do not suit a group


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
    codes = level_codes(key, "cluster")[1].reshape(shape)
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
    levels, codes = zip(*(level_codes(key, "by") for key in keys), strict=True)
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
