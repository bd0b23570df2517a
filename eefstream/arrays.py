"""Array type aliases, aligned allocation, and validation of users' arrays."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from eefstream.errors import InputError, check_input

Floats: TypeAlias = NDArray[np.float64]
Array: TypeAlias = NDArray[Any]


def allocate_aligned_zeros(*shape: int, dtype: DTypeLike = np.float64) -> Array:
    """Return zeros of `shape` and `dtype` that start on a 64-byte cache line.

    A vector load across two cache lines costs twice as much.
    """
    buffer = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, buffer, offset=-buffer.ctypes.data % 64)


def to_real_array(values: ArrayLike, name: str) -> Array:
    """Return `values` as a real array, with NaN where masked. Errors call it `name`."""
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be real numbers in rows of one length: {error}") from None
    if array.dtype.kind not in "fiub":
        raise InputError(f"{name} must be real numbers, not {array.dtype.name}")
    # The attribute is tested, not the class, because importing numpy.ma slows start-up.
    mask = getattr(values, "mask", None) if isinstance(values, np.ndarray) else None
    return array if mask is None else np.where(mask, np.nan, array)


def to_finite_floats(values: ArrayLike, name: str) -> Floats:
    """Return `values` as contiguous, finite float64. Errors call it `name`."""
    array = np.asarray(to_real_array(values, name), np.float64, order="C")
    finite = np.isfinite(array)
    if not finite.all():
        index = ", ".join(map(str, np.argwhere(~finite)[0])) if array.ndim else ""
        raise InputError(f"{name}[{index}] is {array[~finite][0]}: every value must be finite")
    return array


def to_records(values: ArrayLike, name: str = "x", min_length: int = 1) -> Floats:
    """Return `values` as finite float64 of shape (samples,) or (records, samples).

    A single column is one record. `min_length` is the minimum number of samples in a record.
    Errors call the array `name`.
    """
    records = to_finite_floats(values, name)
    if records.ndim == 2 and records.shape[1] == 1:
        records = records[:, 0]
    check_input(
        records.ndim in (1, 2),
        f"{name} must be one record or rows of records, got shape {records.shape}",
    )
    length = records.shape[-1]
    check_input(
        length >= min_length,
        f"{name} has {length} samples per record: it needs at least {min_length}",
    )
    return records
