from collections.abc import Callable
from typing import Any

from robic._kernels.regression import KernelFamily
from robic._typing import Columns, Floats, Indices

def propose_supports(
    family: KernelFamily,
    data_sets: Any,
    precision: Floats,
    known_scale: float,
    starts: Indices,
    columns: Indices,
    size_charges: Floats,
    column_charge: float,
    most_columns: int,
    enlist: Callable[[Callable[[], None]], None] | None,
    check: Callable[[], None] | None,
) -> tuple[Floats, Columns, bool]:
    """Searches the first replicate for good sets of terms.

    `precision` has each row's, of which a typical one is 1, or is empty.
    `size_charges` has the charge for 0, 1, ... terms, up to one more than a set may hold, and
    `column_charge` that for each column of a term beyond its first.
    Term t has `columns[starts[t] : starts[t + 1]]`, and those before `starts[0]` are always kept.
    Returns each set's value, on the scale of a deviance and infinite in an empty row; its terms,
    padded with -1; and whether a value of the data is unusable.
    """
