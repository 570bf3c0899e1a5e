"""Any value as one line of plain text."""

from typing import Any


def printable(value: Any) -> str:
    """With line breaks and terminal control codes spelled out."""
    if isinstance(value, float):
        return f"{value:.5g}"
    text = str(value)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
