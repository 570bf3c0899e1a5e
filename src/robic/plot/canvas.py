"""What every plot shares: its arguments, its axes, users' text and the legend."""

import textwrap
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.transforms import offset_copy

from robic.models.curve import CurveFit
from robic.models.linear.fit import LinearFit
from robic.results import Fit, Fits, Selection
from robic.results.text import printable

# In mathtext, which the pgf backend passes to LaTeX. That would stop at the letter itself.
BETA = r"$\beta$"
SHOWN_SERIES = 8  # within matplotlib's ten colours
GUIDE: dict[str, Any] = {"color": "0.5", "linestyle": ":"}  # a line to compare the data with
LONGEST_NAME = 60  # characters; a longer one would take the room of the plot itself
SHORT_NAME = 26  # characters; a longer one is wrapped where it stands beside the axes
LONG_LINE = 70  # characters; what fits in a legend under them
UPRIGHT_LINE = 40  # characters; what fits along a vertical axis
LINE_POINTS = 300  # smooth at the size of a page
LEVEL_LETTERS = 48  # about what fits under an axis without slanting
SLANT = 40  # degrees
CATEGORY_WIDTH = 0.7  # the rest is the gap that tells categories apart
ERRORS = 2  # Monte Carlo errors on each side of a bar or band: about 95%
# In font sizes: the depth of the ticks and the label under an axis, the mean width of a letter,
# and that of a legend entry's symbol with its gaps.
AXIS_DEPTH, LETTER_WIDTH, SYMBOL_WIDTH = 3.3, 0.5, 3
POINTS_PER_INCH = 72


def require(value: Any, plot: str, *kinds: type) -> None:
    if not isinstance(value, kinds):
        wanted = " or a ".join(kind.__name__ for kind in kinds)
        given = "Fit" if isinstance(value, Fit) else type(value).__name__  # not a private subclass
        hint = "; pick one of its items" if isinstance(value, dict | list | Fits) else ""
        raise TypeError(f"plot.{plot} draws a {wanted}, not a {given}{hint}")


def fit_of(result: Fit | Selection, plot: str) -> Fit:
    require(result, plot, Fit, Selection)
    return result.best if isinstance(result, Selection) else result


def linear_form(result: Fit) -> LinearFit:
    """What residuals and leverage are taken from: for a curve, the fit of its tangent."""
    if isinstance(result, CurveFit):
        return result.tangent
    if not isinstance(result, LinearFit):
        raise TypeError("this plot needs a model with predictors; a density has plot.fit and qq")
    return result


def new_figure(size: tuple[float, float] | None = None) -> Figure:
    import matplotlib.pyplot as plt

    return plt.figure(figsize=size, layout="constrained")


def axes(ax: Axes | None, least_height: float = 0) -> Axes:
    """`ax`, or those of a new figure, which is at least so many inches high."""
    if ax is not None and not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, not {ax!r:.60}; options go by keyword")
    width, height = rcParams["figure.figsize"]
    return new_figure((width, max(height, least_height))).add_subplot() if ax is None else ax


def text(value: Any) -> str:
    """A user's name, safe from mathtext. A long one loses its middle."""
    name, half = printable(value), LONGEST_NAME // 2
    if len(name) > LONGEST_NAME:
        name = f"{name[:half]}…{name[-half:]}"
    return name.replace("$", r"\$")


def wrap(label: str, width: int = SHORT_NAME) -> str:
    """Breaks a result of `text` into lines, but never between a dollar sign and its escape."""
    lines = textwrap.wrap(label.replace(r"\$", "$"), width) if len(label) > width else None
    return label if lines is None else "\n".join(lines).replace("$", r"\$")


def told_apart(labels: list[str]) -> list[str]:
    """Numbers them if two are the same, as long names may be once they are cut."""
    if len(set(labels)) == len(labels):
        return labels
    return [f"{number}. {label}" for number, label in enumerate(labels, 1)]


def categories(ax: Axes, values: Sequence[Any]) -> bool:
    """Names the places 0, 1, 2 ... of the horizontal axis. Returns whether the names slant."""
    names = told_apart(list(map(text, values)))
    crowding = max((len(left + right) / 2 for left, right in pairwise(names)), default=0)
    slants = len(names) * crowding > LEVEL_LETTERS
    if slants:
        if len(names) <= SHOWN_SERIES:  # so there is room between them for a second line
            names = list(map(wrap, names))
        size = "small" if max(map(len, names)) > SHORT_NAME else None
        ax.set_xticks(
            range(len(names)), names, rotation=SLANT, ha="right", rotation_mode="anchor", size=size
        )
    else:
        ax.set_xticks(range(len(names)), names)
    ax.set_xlim(-0.5, max(len(names), 1) - 0.5)
    return slants


def dodge(number: int, count: int) -> float:
    """The shift of one of several marks that share a category."""
    return CATEGORY_WIDTH * ((number + 0.5) / count - 0.5)


def _below(ax: Axes, labels: list[str]) -> dict[str, Any]:
    """Under the axis label, in as many columns as the width holds."""
    size = FontProperties(size="small").get_size_in_points()
    width = ax.bbox.width / ax.figure.dpi * POINTS_PER_INCH / size
    widths = [LETTER_WIDTH * min(len(label), LONG_LINE) + SYMBOL_WIDTH for label in labels]
    columns = min(len(labels), SHOWN_SERIES)
    while columns > 1 and sum(map(max, np.array_split(widths, columns))) > width:
        columns -= 1
    depth = AXIS_DEPTH * rcParams["font.size"]
    # A subfigure's `figure` is the whole one.
    anchor = offset_copy(ax.transAxes, ax.figure.figure, y=-depth, units="points")
    return {
        "loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": anchor,
        "ncols": columns, "frameon": False,
    }  # fmt: skip


def legend(ax: Axes, series: Sequence[Any] = (), *, beside: bool = False) -> None:
    """Outside the axes, since any place inside them may hide an outlier.

    `series` are listed even if their names start with an underscore, which matplotlib skips.
    """
    named = [*(item for item in ax.get_legend_handles_labels()[0] if item not in series), *series]
    labels = [str(item.get_label()) for item in named]
    if not named:
        return
    labels = [wrap(label, SHORT_NAME if beside else LONG_LINE) for label in labels]
    place: dict[str, Any]
    if ax.figure.figure.get_layout_engine() is None:  # nothing would make room outside
        place = {"loc": "best"}
    elif beside:
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    else:
        place = _below(ax, labels)
    # The labels are set afterwards, since older matplotlib drops one with a leading underscore.
    box = ax.legend(
        named,
        [" "] * len(named),
        fontsize="small",
        handlelength=1.6,
        handletextpad=0.4,
        columnspacing=1,
        **place,
    )
    for entry, label in zip(box.get_texts(), labels, strict=True):
        entry.set_text(label)
