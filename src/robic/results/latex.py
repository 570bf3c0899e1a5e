"""Typesets a table for LaTeX, in which a figure has the digits that its error earns."""

import math
import re
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

from robic import _limits
from robic.results.latex_text import escape

# Significant digits of a figure that has no Monte Carlo error: the usual number, and the most that
# it gets in order to be exact, as a sweep's setting should be, or to differ from its neighbours.
USUAL_DIGITS, MOST_DIGITS = 3, 5
# To line up with its column, a figure may take this many more places than it needs.
SPARE_PLACES = 2
# Past these, a power of ten is shorter and easier to read.
MOST_PLACES, MOST_WHOLE_DIGITS = 6, 7
ROUNDING = 1e-12  # an error this small beside its figure is rounding in the sums
DOUBLE_DIGITS = 17  # no double has more
MISSING = "--"

_LABEL = re.compile(r"[\w:./+-]+", re.ASCII)


class Column(NamedTuple):
    alignment: str
    heading: str
    cells: list[str]


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _places(value: float, significant: int) -> int:
    """The decimal places that leave this many digits. Negative for tens, hundreds and so on."""
    return significant - 1 - int(f"{value:.{significant - 1}e}".partition("e")[2])


def _exact_places(values: list[float]) -> int | None:
    """The fewest decimal places that round none of the values, if those are short."""
    if any(abs(value) >= 10**MOST_WHOLE_DIGITS for value in values):
        return None
    if any(float(f"{value:.{MOST_DIGITS}g}") != value for value in values):
        return None
    enough = (p for p in range(MOST_PLACES + 1) if all(round(v, p) == v for v in values))
    return next(enough, None)


def _telling_digits(values: list[float]) -> int:
    """The significant digits that keep the values apart."""
    options = range(USUAL_DIGITS, MOST_DIGITS + 1)
    return max(options, key=lambda digits: len({f"{value:.{digits}g}" for value in values}))


def _needed_places(value: float, error: float, significant: int) -> int | None:
    """None for a figure that any number of places will serve."""
    if not math.isfinite(value):
        return None
    if ROUNDING * abs(value) < error < math.inf:
        # One digit of the error, or two where it starts with 1, as one could be a third off.
        return _places(error, 2 if f"{error:.1e}".startswith("1") else 1)
    return _places(value, significant) if value else None


def _fixed(value: float, places: int) -> str:
    if math.isnan(value):
        return MISSING
    text = r"$\infty$" if math.isinf(value) else f"{abs(value):.{places}f}"
    return f"$-${text}" if value < 0 and text.strip("0.") else text  # never -0.00


def _scientific(value: float, places: int) -> str:
    if not value or not math.isfinite(value):
        return _fixed(value, 0)
    decimals = max(places + math.floor(math.log10(abs(value))), 0)
    mantissa, _, exponent = f"{value:.{decimals}e}".partition("e")
    return rf"${mantissa} \times 10^{{{int(exponent)}}}$"


def _automatic(values: list[float], errors: list[float]) -> list[tuple[str, str]]:
    """Each figure and its error, with the same decimal places where their sizes allow."""
    significant = _telling_digits(values)
    needs = [_needed_places(*pair, significant) for pair in zip(values, errors, strict=True)]
    # An error of 0, as for a coverage of 1, says nothing about the digits of the others.
    with_error = [need for need, error in zip(needs, errors, strict=True) if error > 0]
    votes = [need for need in with_error or needs if need is not None and need <= MOST_PLACES]
    shared = max([0, *votes])
    if not with_error and (exact := _exact_places([*filter(math.isfinite, values)])) is not None:
        shared, needs = exact, [exact] * len(needs)

    pairs = []
    for value, error, need in zip(values, errors, needs, strict=True):
        need = shared if need is None else need
        is_huge = math.isfinite(value) and abs(value) >= 10**MOST_WHOLE_DIGITS
        if need > MOST_PLACES or is_huge:
            pairs.append((_scientific(value, need), _scientific(error, need)))
        else:
            places = max(min(shared, need + SPARE_PLACES), 0)
            pairs.append((_fixed(value, places), _fixed(error, places)))
    return pairs


def _figures(values: list[Any], errors: list[Any] | None, digits: int | None) -> list[str]:
    if errors is None and all(isinstance(value, Integral) for value in values):
        return [str(value).replace("-", "$-$") for value in values]
    numbers, spreads = (
        [float(cell) if _is_number(cell) else math.nan for cell in cells]
        for cells in (values, errors or [None] * len(values))
    )
    if digits is None:
        pairs = _automatic(numbers, spreads)
    else:
        pairs = [
            (_fixed(v, digits), _fixed(e, digits)) for v, e in zip(numbers, spreads, strict=True)
        ]
    return [
        figure if errors is None or figure == MISSING else f"{figure} ({error})"
        for figure, error in pairs
    ]


def column(heading: Any, values: list[Any], errors: list[Any] | None, digits: int | None) -> Column:
    """Numbers stand to the right, and text to the left."""
    if digits is not None:
        digits = _limits.integer(digits, "digits", 0, DOUBLE_DIGITS)
    cells = [
        figure if value is None or _is_number(value) else escape(value)
        for value, figure in zip(values, _figures(values, errors, digits), strict=True)
    ]
    return Column("r" if any(map(_is_number, values)) else "l", escape(heading), cells)


def table(columns: Sequence[Column], caption: str | None, label: str | None) -> str:
    if not columns:
        raise ValueError("a LaTeX table needs at least one column")
    if label is not None and caption is None:
        raise ValueError("label needs a caption, which numbers the table")
    if label is not None and not (isinstance(label, str) and _LABEL.fullmatch(label)):
        raise ValueError(f"label may hold only letters, digits and _:./+-, not {label!r}")
    rows = zip(*([item.heading, *item.cells] for item in columns), strict=True)
    head, *body = (" & ".join(row) + r" \\" for row in rows)
    lines = [
        rf"\begin{{tabular}}{{{''.join(item.alignment for item in columns)}}}",
        r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}",
    ]  # fmt: skip
    if caption is not None:
        title = rf"\caption{{{escape(caption)}}}"
        if label is not None:
            title += rf"\label{{{label}}}"
        lines = [r"\begin{table}", r"\centering", title, r"\smallskip", *lines, r"\end{table}"]
    return "\n".join(lines) + "\n"
