"""Recognises formulas among a call's arguments, without loading pandas or formulaic."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any


def is_formula_list(value: Any) -> bool:
    return (
        isinstance(value, (list, tuple))
        and len(value) > 0
        and all(isinstance(item, str) and "~" in item for item in value)
    )


def is_formula(X: Any) -> bool:
    return isinstance(X, str) or is_formula_list(X)


def frame_for_formulas(X: Any, y: Any, formulas: Sequence[str]) -> Any:
    """The data in `select(X, y, formulas)`, where y can only repeat the formulas' response."""
    if X is None:
        return y
    if is_formula(X):
        raise ValueError("formulas are given both as X and as models; list them all in one place")
    responses = {formula.partition("~")[0].strip(" `") for formula in formulas}
    if y is not None and not (isinstance(y, str) and responses == {y}):
        given = f"y={y!r}" if isinstance(y, str) else "y"
        raise ValueError(
            f"{given} conflicts with the formulas, whose response is {min(responses)!r}; "
            "call select(formulas, frame)"
        )
    return X


@contextmanager
def formula_extra() -> Iterator[None]:
    """Surrounds an import from `formula`."""
    try:
        yield
    except ImportError as error:
        raise ImportError("formulas need robic's 'formula' extra: formulaic and pandas") from error
