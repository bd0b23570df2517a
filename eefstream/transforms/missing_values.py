"""The transform behind `--missing`."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from eefstream.setting_groups import InputSettings
from eefstream.streams import Block
from eefstream.transforms.base import Transform

_INTEGER_FORMAT = re.compile(r"([su])(8|16|24|32|64)")


def parse_missing_values(settings: InputSettings) -> list[float]:
    """Return the sample values that `settings.missing` stands for.

    Text that is no number is omitted: it can only match a table's cell. With an integer
    `settings.format`, a value is an integer code, and is converted to a full scale of 1.
    """
    values = []
    for text in settings.missing:
        with suppress(ValueError):
            values.append(float(text))
    if match := _INTEGER_FORMAT.match((settings.format or "").lower()):
        full_scale = 2.0 ** (int(match[2]) - 1)
        offset = full_scale if match[1] == "u" else 0.0
        # A value beyond full scale matches no raw sample, but may match one of another source.
        literal_values = [value for value in values if abs(value) > 1]
        return [(value - offset) / full_scale for value in values] + literal_values
    return values


class MissingValueMask(Transform):
    """Replaces each sample that equals one of `values` with NaN."""

    def __init__(self, values: Sequence[float]) -> None:
        self._values = np.array(values)

    def process_block(self, block: Block) -> list[Block]:
        """Return `block`, with NaN for its missing samples."""
        samples, values = block.samples, self._values
        if samples.dtype.kind == "f":
            with np.errstate(over="ignore"):  # float32 samples store -999.9 rounded
                values = values.astype(samples.dtype)
        is_missing = np.isin(samples, values)
        if not is_missing.any():
            return [block]
        return [replace(block, samples=np.where(is_missing, np.nan, samples))]
