"""Rows as points: outliers are marked and labelled, and remote ones do not flatten the rest."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.text import Annotation
from matplotlib.ticker import FixedLocator, NullLocator
from matplotlib.transforms import Bbox

from robic._typing import Floats, Mask
from robic.plot.canvas import GUIDE, text

LABELLED_ROWS = 12  # more labels than this cannot be matched to their points
MANY_ROWS = 2000  # more are drawn small, and as a bitmap, which keeps a PDF light
REACH = 15  # in ranges of the inliers; an axis that went further would flatten them to a line
STRAYS = 0.02  # of the inliers, left out of each end of that range: a fit may meet a remote row
FAR = 3  # times the linear part of an axis: up to here, all of it can stay linear
MOST_DECADES = 3  # on the logarithmic part; a row beyond them is a fill value or the like
EDGE = 0.08  # the gap before the remote rows, as a share of the axis
CLEARANCE = 1.5  # points, between a label and any other label or mark
MARK_RADIUS = 2.75  # points, of an outlier's cross
# Where a label may stand, best first: its offset in points, and its alignment.
PLACES = [
    ((5, 0), "left", "center"), ((-5, 0), "right", "center"), ((0, 5), "center", "bottom"),
    ((0, -5), "center", "top"), ((4, 4), "left", "bottom"), ((4, -4), "left", "top"),
    ((-4, 4), "right", "bottom"), ((-4, -4), "right", "top"), ((0, 7), "center", "bottom"),
    ((0, -7), "center", "top"), ((9, 0), "left", "center"), ((-9, 0), "right", "center"),
]  # fmt: skip


class Flagged(Protocol):
    """A result that flags some of its rows."""

    @property
    def outliers(self) -> Mask: ...

    @property
    def outlier_labels(self) -> list[Any]: ...


class Label(Annotation):
    """Takes the first free place around its point, or hides. Only drawing tells what is free."""

    def __init__(self, name: str, point: Floats, earlier: list["Label"], marks: Floats) -> None:
        super().__init__(name, tuple(point), (0, 0), textcoords="offset points", fontsize="x-small")
        self.set_in_layout(False)
        self._earlier, self._marks = earlier, marks[(marks != point).any(1)]

    def _is_free(self, box: Bbox, renderer: Any) -> bool:
        assert self.axes is not None
        others = [
            label.get_window_extent(renderer) for label in self._earlier if label.get_visible()
        ]
        marks = self.axes.transData.transform(self._marks)
        clearance, radius = renderer.points_to_pixels(np.array([CLEARANCE, MARK_RADIUS]))
        return (
            self.axes.bbox.count_contains(box.corners()) == len(box.corners())
            and not box.padded(clearance).count_overlaps(others)
            and not box.padded(clearance + radius).count_contains(marks)
        )

    def draw(self, renderer: Any) -> None:
        for offset, across, up in PLACES:
            self.set(visible=True, position=offset, ha=across, va=up)
            if self._is_free(self.get_window_extent(renderer), renderer):
                super().draw(renderer)
                return
        self.set_visible(False)


def in_reach(values: Floats, flagged: Mask, guides: Sequence[float] = ()) -> Mask:
    """Which values an axis can hold without flattening the inliers. NaN is not among them."""
    core = np.sort(values[~flagged & np.isfinite(values)])
    strays = int(STRAYS * len(core))
    core = np.r_[core[strays : len(core) - strays], guides]
    if not len(core) or not (margin := REACH * np.ptp(core)):
        return np.isfinite(values)
    return (core.min() - margin <= values) & (values <= core.max() + margin)


def _at_edge(axis: Axis, values: Floats, reached: Mask, guides: Sequence[float]) -> Floats:
    """Moves the values that are out of reach to just beyond the others."""
    near = np.r_[values[reached], guides]
    if not len(near) or reached.all():
        return values
    scale = axis.get_transform()
    low, high = scale.transform(np.array([near.min(), near.max()]))
    gap = EDGE * (high - low)
    ends = scale.inverted().transform(np.array([low - gap, high + gap]))
    return np.where(reached, values, values.clip(*ends))


def scatter(
    ax: Axes,
    result: Flagged,
    x: Floats,
    y: Floats,
    *,
    x_guides: Sequence[float] = (),
    y_guides: Sequence[float] = (),
    x_in_reach: Mask | None = None,
    y_in_reach: Mask | None = None,
) -> None:
    """With a dotted line at each guide. A row that is off the scale stays on its side of them."""
    flagged, labels = result.outliers, result.outlier_labels
    for guides, line in ((x_guides, ax.axvline), (y_guides, ax.axhline)):
        for place in guides:
            line(place, **GUIDE)
    x_in_reach = in_reach(x, flagged, x_guides) if x_in_reach is None else x_in_reach
    y_in_reach = in_reach(y, flagged, y_guides) if y_in_reach is None else y_in_reach
    shown = np.column_stack(
        [_at_edge(ax.xaxis, x, x_in_reach, x_guides), _at_edge(ax.yaxis, y, y_in_reach, y_guides)]
    )
    moved = (shown != np.column_stack([x, y])).any(1) & ~np.isnan(shown).any(1)
    is_dense = len(x) > MANY_ROWS
    style: dict[str, Any] = {"linestyle": "", "rasterized": is_dense}
    for rows, marker, size, colour, label in (
        (~flagged & ~moved, "o", 3.5, "0.35", "data"),
        (flagged & ~moved, "x", 5.5, "C3", "outliers"),
        (~flagged & moved, "D", 5, "0.35", "data off the scale"),
        (flagged & moved, "D", 5, "C3", "outliers off the scale"),
    ):
        if rows.any():
            size /= 2.5 if is_dense else 1
            ax.plot(*shown[rows].T, marker=marker, ms=size, color=colour, label=label, **style)
    if len(labels) <= LABELLED_ROWS:
        placed: list[Label] = []
        # It fades a line that runs behind the label.
        backing = {"facecolor": ax.get_facecolor(), "alpha": 0.7, "linewidth": 0, "pad": 0}
        marks = np.vstack([shown[flagged], shown[:: len(x) // MANY_ROWS + 1]])
        for name, point in zip(labels, shown[flagged], strict=True):
            placed.append(Label(text(name), point, placed.copy(), marks))
            placed[-1].set_bbox(backing)
            ax.add_artist(placed[-1])


def _compress(ax: Axes, linear: float, farthest: float) -> None:
    """The values from `linear` to `farthest` get as much room as those from 0 to `linear`."""
    decades = np.log10(farthest / linear)
    # Matplotlib gives the stretch from 0 to `linear` the length of `linscale` decades.
    ax.set_yscale("symlog", linthresh=linear, linscale=decades)
    steps = [1, 2, 5] if decades < 1 else [1, 3] if decades < 2 else [1]
    far = np.outer(10.0 ** np.arange(np.log10(farthest) + 1), steps).ravel()
    ticks = np.r_[linear / 2, linear, far[far > 2 * linear]]
    ax.yaxis.set_major_locator(FixedLocator(np.r_[-ticks[::-1], 0, ticks].tolist()))
    ax.yaxis.set_major_formatter(lambda tick, _: f"{tick:g}".replace("-", "−"))
    ax.yaxis.set_minor_locator(NullLocator())


def scatter_on_known_scale(
    ax: Axes, result: Flagged, x: Floats, y: Floats, name: str, linear: float, **guides: Any
) -> None:
    """`scatter`, for a y whose inliers lie within ±`linear`, as standardised residuals do.

    Where far rows would flatten them, the axis, which is called `name`, is logarithmic from there.
    """
    reached = np.abs(y) <= linear * 10**MOST_DECADES
    if (farthest := np.abs(y[reached]).max(initial=0)) > FAR * linear:
        _compress(ax, linear, farthest)
        name += f"\n(logarithmic beyond {linear:g})"
    scatter(ax, result, x, y, y_in_reach=reached, **guides)
    ax.set(ylabel=name)
