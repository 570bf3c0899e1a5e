"""Groups of unequal size: the rows of one table split by a label, or a list of data sets.

Either becomes one long data set, so that all groups have the same columns. Groups of the same size
are then stacked as replicates. None is padded, so each is fitted exactly as it would be alone.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from robic._typing import Indices, Mask
from robic.data import row_options
from robic.data.arrays import as_frame, row_labels, shared_labels, to_floats, wrapped
from robic.data.column_sets import ColumnSets
from robic.data.data import PER_ROW, Data
from robic.data.data_sets import one_data_set
from robic.data.formula_arguments import is_formula
from robic.data.labels import Groups, read_clusters, read_labels
from robic.data.options import Options
from robic.data.weights import rescaled
from robic.families import FAMILIES, Family


class Stack(NamedTuple):
    """Data sets of one shape."""

    which: slice | Indices  # their positions in the batch
    data: Data


def _is_list(value: Any) -> bool:
    """Whether it holds one array or frame per data set."""
    is_objects = isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1
    if not (isinstance(value, list | tuple) or is_objects) or not len(value):
        return False
    return all(np.iterable(item) and not isinstance(item, str) for item in value)


def _is_frame(value: Any) -> bool:
    return as_frame(wrapped(value), series=False) is not None


def are_listed(X: Any, Y: Any) -> bool:
    """Whether they are lists of data sets that cannot be read as the arrays of a batch."""
    if is_formula(X):
        return _is_list(Y)
    if _is_list(X) and _is_frame(X[0]) and isinstance(Y, str | list | tuple | None):
        return True
    if Y is None:
        return _is_list(X) and (isinstance(X, np.ndarray) or len(set(map(len, X))) > 1)
    if not _is_list(Y):
        return False
    if isinstance(Y, np.ndarray) or len(set(map(len, Y))) > 1:
        return True
    # One predictor per data set would be an (R, n) array, which stands for shared rows if R is n.
    return _is_list(X) and np.shape(X[0]) == (len(Y[0]),) and len(Y) == len(X) != len(Y[0])


def _joined_frames(frames: Sequence[Any]) -> tuple[Any, list[int]]:
    import narwhals.stable.v2 as nw

    views = [as_frame(wrapped(frame), series=False) for frame in frames]
    for number, view in enumerate(views):
        if view is None or set(view.columns) != set(views[0].columns):
            raise ValueError(f"data set {number} is not a frame with the columns of the first")
        if view.implementation != views[0].implementation:
            raise TypeError(f"data set {number} is from another library than the first")
    return nw.concat(views, how="diagonal").to_native(), list(map(len, views))


def _joined_arrays(parts: Any, name: str, sizes: list[int]) -> Any:
    if not _is_list(parts) or len(parts) != len(sizes):
        raise ValueError(f"{name} must be a list with an array for each of {len(sizes)} data sets")
    arrays = [to_floats(part, name) for part in parts]
    for number, (array, size) in enumerate(zip(arrays, sizes, strict=True)):
        if array.shape != (size, *arrays[0].shape[1:]):
            expected = (size, *arrays[0].shape[1:])
            raise ValueError(f"{name}[{number}] must have shape {expected}, not {array.shape}")
    return np.concatenate(arrays)


def _joined(X: Any, Y: Any, options: Options) -> tuple[Any, Any, Options, list[int]]:
    """Lists of data sets as one long one, and the size of each."""
    tables = Y if is_formula(X) else X
    if is_formula(X):
        Y, sizes = _joined_frames(tables)
    elif _is_list(X) and _is_frame(X[0]):
        X, sizes = _joined_frames(tables)
    else:
        sizes = list(map(len, X if Y is None else Y))
        X = None if X is None else _joined_arrays(X, "X", sizes)

    def join(value: Any, name: str) -> Any:
        if isinstance(value, str) or not np.iterable(value):
            return value
        joined = _joined_arrays(value, name, sizes)
        for table, part in zip(tables if _is_list(tables) else (), value, strict=False):
            shared_labels({"the data": table, name: part})
        return joined

    if _is_list(options.cluster):
        codes = [read_clusters(labels, None)[0] for labels in options.cluster]
        options = options._replace(cluster=codes)
    per_row = {name: join(getattr(options, name), name) for name in (*PER_ROW, "dispersion")}
    return X, Y if is_formula(X) else join(Y, "Y"), options._replace(**per_row), sizes


def _stacks(data: Data, codes: Indices, given_sizes: Indices) -> list[Stack]:
    """A group without rows is in none of them. The arrays are new."""
    order = np.argsort(codes, kind="stable")
    bounds = np.searchsorted(codes[order], np.arange(len(given_sizes) + 1))
    sizes, stacks = np.diff(bounds), []
    for size in np.unique(sizes[sizes > 0]).tolist():
        which = np.flatnonzero(sizes == size)
        members = order[bounds[which, None] + np.arange(size)]
        arrays: dict[str, Any] = {name: array[0][members] for name, array in data.arrays().items()}
        dropped = given_sizes[which] - size
        info = data.row_info._replace(members=members, kept_rows=None, dropped_counts=dropped)
        arrays.setdefault("y", np.empty((len(which), 0)))
        stacks.append(Stack(which, rescaled(data._replace(**arrays, row_info=info))))
    return stacks


def _without_refused(stacks: list[Stack], family: Family) -> tuple[list[Stack], dict[int, str]]:
    """Leaves out the groups whose options a single call would refuse, and gives the reasons."""
    kept = []
    reasons: dict[int, str] = {}
    for stack in stacks:
        refused = row_options.refusals(stack.data, family)
        if not refused:
            kept.append(stack)
            continue
        positions = np.asarray(stack.which)
        reasons |= {positions.item(member): reason for member, reason in refused.items()}
        others = np.delete(np.arange(len(positions)), list(refused))
        if len(others):
            kept.append(Stack(positions[others], stack.data.replicates(others)))
    return kept, reasons


def _present_levels(data: Data, codes: Indices, count: int) -> dict[str, Mask]:
    """For `Groups.present_levels`."""
    found = {}
    for name, values in (data.row_info.categories or {}).items():
        present = np.zeros((count, len(values.categories)), bool)
        present[codes[codes >= 0], values.codes[codes >= 0]] = True
        if not present.all():
            found[name] = present
    return found


def grouped_data(
    X: Any, Y: Any, by: Any, options: Options, models: ColumnSets | None
) -> tuple[Groups, Data, list[Stack]]:
    """After `options.method()`. The problem is the long data set."""
    taken: list[str] = []
    own_rows = None
    if by is None:
        tables = Y if is_formula(X) else X
        X, Y, options, sizes = _joined(X, Y, options)
        groups, codes = Groups(("group",), range(len(sizes))), np.arange(len(sizes)).repeat(sizes)
        if tables is None or not _is_frame(tables[0]) or row_labels(tables[0]) is None:
            own_rows = np.arange(len(codes)) - np.searchsorted(codes, codes)
    elif are_listed(X, Y):
        raise ValueError("by applies to one table, not to a list of data sets")
    else:
        groups, codes, taken = read_labels(by, Y if is_formula(X) else X)
    data = one_data_set(X, Y, options, models, taken)
    rows = data.x.shape[1] if data.row_info.kept_rows is None else len(data.row_info.kept_rows)
    if len(codes) != rows:
        raise ValueError(f"by has {len(codes)} labels, but the data has {rows} rows")
    kept = slice(None) if data.row_info.kept_rows is None else data.row_info.kept_rows
    count = len(groups.labels)
    given_sizes, codes = np.bincount(codes[codes >= 0], minlength=count), codes[kept]
    if own_rows is not None:  # a row without a label is counted within its own data set
        data = data._replace(row_info=data.row_info._replace(labels=own_rows[kept]))
    if options.missing == "raise" and (codes < 0).any():
        where = data.row_info.describe_row(int(codes.argmin()))
        raise ValueError(f"by is missing in {where}; missing='drop' leaves such rows out")
    stacks, refusals = _without_refused(_stacks(data, codes, given_sizes), FAMILIES[options.family])
    if refusals and not stacks:
        first = min(refusals)
        raise ValueError(
            f"no group can be fitted; in group {groups.labels[first]!r}, {refusals[first]}"
        )
    groups = groups._replace(present_levels=_present_levels(data, codes, count), refusals=refusals)
    return groups, data, stacks
