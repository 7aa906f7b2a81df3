"""The array type that crosses package borders."""

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float64]
