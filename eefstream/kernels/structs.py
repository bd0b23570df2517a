"""Named access to raw memory inside kernels, through a structured dtype."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic


def build_struct_cast(dtype: np.dtype[Any]) -> Callable[[Any], Any]:
    """Return a kernel function that views the memory at a pointer as one record of `dtype`."""
    record_type = numba.from_dtype(dtype)

    def infer_signature(_: Any, pointer: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.bitcast(values[0], context.get_value_type(record_type))

        return record_type(pointer), generate_code

    return intrinsic(infer_signature)
