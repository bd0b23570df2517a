"""MATLAB's MAT-file format, versions 4 to 7."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from eefstream.arrays import Array
from eefstream.errors import check_input
from eefstream.formats.extras import convert_library_errors
from eefstream.formats.named_arrays import NamedArray, read_named_arrays
from eefstream.framing.geometry import MAX_CHANNELS, MAX_RATE
from eefstream.setting_groups import InputSettings
from eefstream.streams import Block, StreamStateChange

MAX_FILE_BYTES = 2**30  # SciPy loads whole variables
_MAX_VALUE_COUNT = 2**28
_HDF5_MAJOR_VERSION = 2
# A plain "rate" is not among these names: in the MFPT data set it is the shaft's speed.
_RATE_NAME = re.compile(r"(.*\.)?(fs|sr|srate|sampl(e|ing)_?(rate|freq|frequency))(_?hz)?", re.I)


def _load_variables(path: Path) -> dict[str, Any]:
    with convert_library_errors(path, "MAT"), path.open("rb") as file:
        check_input(
            scipy.io.matlab.matfile_version(file)[0] != _HDF5_MAJOR_VERSION,
            f"{path} is a MAT-file of version 7.3 (HDF5): save it again with save(FILE, '-v7')",
        )
        check_input(
            path.stat().st_size <= MAX_FILE_BYTES
            and sum(math.prod(shape) for _, shape, _ in scipy.io.whosmat(file)) <= _MAX_VALUE_COUNT,
            f"{path} exceeds the limit for a MAT-file, {MAX_FILE_BYTES:,} bytes and "
            f"{_MAX_VALUE_COUNT:,} values: split it, or save it as WAV or Parquet",
        )
        variables = scipy.io.loadmat(file, simplify_cells=True)
    return {name: value for name, value in variables.items() if not name.startswith("__")}


def _flatten_value(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    """Yield the arrays in `value`, named as in MATLAB: s.field, and c(1) from 1."""
    if isinstance(value, scipy.io.matlab.mat_struct):
        value = {field: item for field, item in vars(value).items() if not field.startswith("_")}
    if isinstance(value, dict):
        for field, item in value.items():
            yield from _flatten_value(f"{name}.{field}", item)
    elif isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype.kind == "O"):
        for number, item in enumerate(value, 1):
            yield from _flatten_value(f"{name}({number})", item)
    else:
        yield name, np.asarray(value)


def _find_exclusion_reason(array: Array) -> str | None:
    if array.dtype.kind not in "fiub":
        kinds = {"c": "complex numbers", "U": "text"}
        return kinds.get(array.dtype.kind, "a sparse matrix, or an object such as a table")
    if array.size <= 1:
        return f"a scalar, {array.item():.10g}" if array.size else "empty"
    if array.ndim > 2 or (array.ndim == 2 and min(array.shape) > MAX_CHANNELS):
        return f"has shape {array.shape}: expected 2 dimensions and up to {MAX_CHANNELS:,} channels"
    return None


def _find_stated_rate(values: dict[str, Array], name: str) -> tuple[float | None, str]:
    """Return the rate scalar in the innermost struct that contains `name`, and its own name."""
    rate_names = [
        key
        for key, value in values.items()
        if value.size == 1 and value.dtype.kind in "fiu" and _RATE_NAME.fullmatch(key)
        if name.startswith(key[: key.rfind(".") + 1]) and 0 < value.item() <= MAX_RATE
    ]
    if not rate_names:
        return None, ""
    rate_name = max(rate_names, key=lambda key: key.count("."))
    return float(values[rate_name].item()), rate_name


def _split_channels(name: str, array: Array) -> dict[str, Array]:
    """Return the vectors of `array` by name. The longer axis is time."""
    if array.ndim == 1:
        return {name: array}
    vectors = array if array.shape[1] > array.shape[0] else array.T
    return {f"{name}({number})": vector for number, vector in enumerate(vectors, 1)}


def read_mat(path: Path, name: str, settings: InputSettings) -> Iterator[Block | StreamStateChange]:
    """Yield the numeric arrays at `path`, as streams named after `name`.

    Arrays of one length in one struct are one stream. The rate is `settings.rate`, or else that
    of a scalar such as `fs`, or else that of a time vector.
    """
    values = {
        key: array
        for variable_name, variable in _load_variables(path).items()
        for key, array in _flatten_value(variable_name, variable)
    }
    arrays, exclusions = [], []
    group_names: dict[tuple[str, int], str] = {}
    for key, array in values.items():
        if reason := _find_exclusion_reason(array):
            exclusions.append(f"{key}: {reason}")
            continue
        length = max(array.shape)
        group = group_names.setdefault((key.rpartition(".")[0], length), key)
        rate, origin = (None, "") if settings.rate else _find_stated_rate(values, key)
        arrays += [
            NamedArray(channel_name, group, length, [vector], rate=rate, rate_origin=origin)
            for channel_name, vector in _split_channels(key, array).items()
        ]
    return read_named_arrays(arrays, exclusions, path, name, settings)
