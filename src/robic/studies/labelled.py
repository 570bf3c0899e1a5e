"""Numbers that come with labels, which a study matches by those and never by position."""

from collections.abc import Hashable, Mapping
from typing import Any

from robic.data.arrays import as_frame, row_labels, to_floats


class Labelled(dict[Hashable, Any]):
    """The numbers of a Series, a frame or a named tuple, in their own order."""


def by_label(value: Any) -> Mapping[Hashable, Any] | None:
    """None for anything whose numbers have only positions."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return Labelled(zip(value._fields, value, strict=True))
    if (frame := as_frame(value)) is None or 1 not in (*frame.shape, 1)[:2]:
        return None
    is_row = len(frame.shape) == 2 and frame.shape[1] > 1
    found = frame.columns if is_row else row_labels(frame)
    if found is None or (labels := list(found)) == list(range(len(labels))):
        return None
    if len(set(labels)) < len(labels):
        raise ValueError(f"the labels {labels[:8]} must be distinct")
    return Labelled(
        zip(labels, to_floats(frame, "a labelled vector").ravel().tolist(), strict=True)
    )
