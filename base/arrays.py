"""Names for array types. Docstrings give the shapes."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Actions = NDArray[np.int16]
Bools = NDArray[np.bool_]
Keys = NDArray[np.uint64]
Arrays = tuple[Floats, ...]
