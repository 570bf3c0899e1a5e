"""Names the value that cannot be fitted. The kernels notice one, so these run only then."""

import numpy as np

from robic._typing import Floats, Mask
from robic.data.data import Data
from robic.families import Family


def has_finite_values(data: Data) -> bool:
    """Of one data set, in the rows of positive weight."""
    live = slice(None) if data.weights is None else data.weights[0] > 0
    return all(np.isfinite(array[0, live]).all() for array in data.arrays().values())


def check_values(data: Data, family: Family) -> None:
    """Raises for the first value of the first replicate that cannot be fitted."""
    live = True if data.weights is None else data.weights[0] > 0
    for name, array in data.arrays().items():
        columns = array[0].T if array.ndim == 3 else array[:1]
        wrong = ~np.isfinite(columns) & live
        if not wrong.any():
            continue
        column, row = np.argwhere(wrong)[0].tolist()
        what, where = _describe_column(data, name, column), data.row_info.describe_row(row)
        if np.isnan(value := columns[column, row]):
            raise ValueError(
                f"{what} is missing (NaN) in {where}; missing='drop' leaves such rows out"
            )
        raise ValueError(f"{what} is {value} in {where}")
    check_support(data, family)


def check_support(data: Data, family: Family) -> None:
    """Raises for the first response of the first replicate that the family cannot produce."""
    if not data.y.shape[1]:
        return
    y, trials = data.y[0], 1.0 if data.trials is None else data.trials[0]
    live = np.isfinite(y + trials) & (True if data.weights is None else data.weights[0] > 0)
    wrong = ~family.possible(y, trials) & live
    if not wrong.any():
        return
    row, article = int(wrong.argmax()), "an" if family.name[0] in "aeiou" else "a"
    message = (
        f"the response {data.design.response!r} is {y[row]:g} in "
        f"{data.row_info.describe_row(row)}, but {article} {family.name} response must be "
        f"{family.support}"
    )
    if family.has_counts and y[row] % 1:
        message += "; a rate or a proportion, times its weight or its trials, must be one"
    raise ValueError(message)


def _describe_column(data: Data, array: str, column: int) -> str:
    if array == "x":
        return f"column {data.schema.label(column)!r} of X"
    return {"y": f"the response {data.design.response!r}", "scale_x": "dispersion"}.get(
        array, array
    )


def refuse(data: Data, name: str, values: Floats, wrong: Mask, rule: str) -> None:
    """Raises if any of an option's `values` is `wrong`, and says which `rule` it breaks."""
    if not wrong.any():
        return
    replicate, row = np.argwhere(wrong)[0].tolist()
    value, where = (
        np.broadcast_to(values, wrong.shape)[replicate, row],
        data.row_info.describe_row(row),
    )
    if len(wrong) > 1:
        where += f" of replicate {replicate}"
    raise ValueError(f"{name} must be {rule}, but is {value:g} in {where}")
