"""What goes with the numbers of a data set: the names and encoders of its columns, and the labels
of its rows. No fit depends on them."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from robic._typing import Floats, Indices, Mask
from robic.data.new_rows import Reader
from robic.data.schema import Schema

if TYPE_CHECKING:
    from robic.data.formula.encoding import Encoding

# How a function of the user's takes k predictors: as (n,) for one, as (n, k), or as (k, n).
Orientation = Literal["vector", "rows", "columns"]


class Design(NamedTuple):
    """It holds none of the rows."""

    schema: Schema
    response: str = "y"  # its name
    offset_is_implied: bool = False  # by a formula or an exposure, so new rows need none
    scale_reader: Reader | None = None  # makes the predictors of log sigma for new rows
    given_orientation: Orientation | None = None  # where X came as an array of two axes
    encoding: "Encoding | None" = None  # these two are set only by formulas
    formula_models: dict[str, tuple[int, ...]] | None = None  # each formula's columns of x

    @property
    def orientation(self) -> Orientation:
        return self.given_orientation or ("vector" if self.schema.width == 1 else "rows")


@lru_cache(maxsize=64)
def plain_design(width: int, intercept: bool) -> Design:
    """Of columns without names."""
    return Design(Schema(width, intercept))


class RowInfo(NamedTuple):
    """Where the replicates are groups of one table, the first four describe that whole table."""

    labels: Any = None  # where they are not 0 .. n - 1
    categories: dict[str, Any] | None = None  # a formula's categorical variables
    sources: dict[str, Floats] | None = None  # its numeric columns that x holds only transformed
    factors: dict[str, Any] | None = None  # of counts: the `categories`, and variables of 0 and 1
    members: Indices | None = None  # (R, n), for groups: each row's position in the table
    kept_rows: Mask | None = None  # among those of the input, if any may have been dropped
    dropped_counts: Indices | None = None  # (R,)
    set_aside: Mask | None = None  # (n,): outliers whose weight a default rule has made 0

    def of_rows(self, rows: Indices) -> "RowInfo":
        def narrowed(columns: dict[str, Any] | None) -> dict[str, Any] | None:
            return columns and {name: values[rows] for name, values in columns.items()}

        return self._replace(
            labels=rows if self.labels is None else self.labels[rows],
            categories=narrowed(self.categories),
            sources=narrowed(self.sources),
            factors=narrowed(self.factors),
            members=None,
        )

    def replicates(self, which: slice | Indices) -> "RowInfo":
        if self.members is None or self.dropped_counts is None:
            return self
        return self._replace(members=self.members[which], dropped_counts=self.dropped_counts[which])

    def describe_row(self, row: int) -> str:
        label = row if self.labels is None else self.labels[row : row + 1].tolist()[0]
        return f"row {row} (counting from 0)" if label == row else f"the row labelled {label!r}"
