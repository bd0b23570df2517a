"""NumPy's .npy format."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from eefstream.arrays import Array, to_real_array
from eefstream.errors import InputError, check_input
from eefstream.setting_groups import InputSettings
from eefstream.streams import BLOCK_SAMPLES, Block


def _map_array(path: Path) -> Array:
    """Return a memory map of the file, shaped (n, channels)."""
    try:
        array = to_real_array(np.load(path, mmap_mode="r", allow_pickle=False), "its values")
    except (ValueError, EOFError) as error:
        cause = "it is truncated" if "file size" in str(error) else error
        raise InputError(f"{path} is not a readable array: {cause}") from None
    check_input(array.ndim in (1, 2), f"{path} has shape {array.shape}: expected 1 or 2 dimensions")
    check_input(array.size, f"{path} is empty: it has shape {array.shape}")
    array = array[:, None] if array.ndim == 1 else array
    return array.T if array.shape[1] > len(array) else array


def read_npy(path: Path, name: str, settings: InputSettings) -> Iterator[Block]:
    """Yield the array at `path` as blocks of the stream `name`, at `settings.rate` or else 0.

    The longer axis is time.
    """
    length, channel_count = _map_array(path).shape
    rate = settings.rate or 0.0
    description = (
        "NumPy, rate from --rate" if rate else "states no rate: give its sample rate with --rate"
    )
    rows_per_block = BLOCK_SAMPLES // channel_count + 1
    for index in range(0, length, rows_per_block):
        # A new mapping for each block releases the pages that were already read.
        samples = np.array(_map_array(path)[index : index + rows_per_block], order="C")
        yield Block(name, index, rate, samples, length=length, description=description)
