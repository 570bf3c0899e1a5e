"""A chunk of results as bytes, beside a description from which any release can read them."""

import json
from typing import Any

import numpy as np

from robic.studies.records import (
    FAMILY_NAMES,
    MEASURED_FIELDS,
    NAMED_FAMILY,
    RECORD,
    STATUS_NAMES,
    UNRECORDED,
    Chunk,
)

# The fields whose codes are positions among some labels, which are stored with them.
_LABELS = {"status": STATUS_NAMES, "family": FAMILY_NAMES}

# Format 1 described nothing: its chunks are (replicates, rules) of these.
_RECORD_1 = np.dtype(
    [("pmse", "<f8"), ("scale", "<f8"), ("beta", "<f8"), ("model_index", "<i8"), ("status", "i1")]
)
_STATUS_NAMES_1 = (
    "converged", "exact_fit", "collapsed", "separated", "not_converged", "invalid", "error",
)  # fmt: skip


def _row_type(fields: list[dict[str, Any]]) -> np.dtype:
    return np.dtype([(field["name"], field["dtype"], tuple(field["shape"])) for field in fields])


def encode(chunk: Chunk) -> tuple[bytes, bytes]:
    """The JSON list of the fields, and one packed row of them per replicate."""
    columns: dict[str, Any] = {name: chunk.records[name] for name in RECORD.names or ()}
    columns |= chunk.measured
    if chunk.fingerprints is not None:
        columns["fingerprint"] = chunk.fingerprints
    if chunk.columns is not None:
        columns["columns"] = chunk.columns
    fields = [
        {"name": name, "dtype": column.dtype.str, "shape": column.shape[1:]}
        | ({"labels": _LABELS[name]} if name in _LABELS else {})
        for name, column in columns.items()
    ]
    rows = np.empty(len(chunk.records), _row_type(fields))
    for name, column in columns.items():
        rows[name] = column
    return json.dumps(fields, separators=(",", ":")).encode(), rows.tobytes()


def _chunk(rows: Any, labels: dict[str, Any]) -> Chunk:
    records, present = np.empty(rows["status"].shape, RECORD), rows.dtype.names
    for name in RECORD.names or ():
        records[name] = UNRECORDED if name == "family" and name not in present else rows[name]
    for name, stored in labels.items():
        for code in np.unique(rows[name]).tolist():
            if 0 <= code < len(stored) and stored[code] in _LABELS[name]:
                records[name][rows[name] == code] = _LABELS[name].index(stored[code])
            elif name != "family" or code not in (NAMED_FAMILY, UNRECORDED):
                raise ValueError(
                    f"a checkpoint is damaged, or of a later robic: unknown {name} {code}"
                )
    measured = {name: rows[name] for name in MEASURED_FIELDS if name in present}
    fingerprints, columns = (rows[k] if k in present else None for k in ("fingerprint", "columns"))
    return Chunk(records, fingerprints, measured, columns)


def decode(description: bytes, packed: bytes) -> Chunk:
    """The inverse of `encode`. Fields are found by name, and unknown ones are passed over."""
    fields = json.loads(description)
    labels = {field["name"]: field["labels"] for field in fields if field["name"] in _LABELS}
    return _chunk(np.frombuffer(packed, _row_type(fields)), labels)


def decode_version_1(packed: bytes, count: Any, rules: int) -> Chunk | None:
    """None if the bytes are not `count` replicates."""
    if not packed or len(packed) / (rules * _RECORD_1.itemsize) != count:
        return None
    return _chunk(np.frombuffer(packed, _RECORD_1).reshape(-1, rules), {"status": _STATUS_NAMES_1})
