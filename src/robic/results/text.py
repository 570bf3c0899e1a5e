"""Any value as one line of plain text, and the lists that messages hold."""

from collections.abc import Sequence
from typing import Any

LISTED = 5  # items of a list in a message


def listed(items: Sequence[str], most: int = LISTED, separator: str = "; ") -> str:
    """The first few."""
    return separator.join([*items[:most], "..."] if len(items) > most else items)


def either(*remedies: str) -> str:
    """As in: a, b, or c."""
    *others, last = remedies
    return f"{', '.join(others)}{',' * (len(others) > 1)} or {last}" if others else last


def milder_betas(is_automatic: bool) -> tuple[str, ...]:
    """The remedies for a beta that is too strong, of which beta="auto" has tried all."""
    return () if is_automatic else ("a lower beta", "beta='auto' in fit")


def printable(value: Any) -> str:
    """With line breaks and terminal control codes spelled out."""
    if isinstance(value, float):
        return f"{value:.5g}"
    text = str(value)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
