"""Type aliases."""

from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Columns = NDArray[np.int32]
Codes = NDArray[np.int8]
Mask = NDArray[np.bool_]
ModelLabel = int | str | tuple[Hashable, ...]
