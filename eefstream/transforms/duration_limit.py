"""The transform behind `--duration` and `--transform duration:TIME`."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from eefstream.errors import check_input
from eefstream.quantities import parse_duration
from eefstream.streams import Block
from eefstream.transforms.base import Transform


class DurationLimit(Transform):
    """Truncates a stream at `duration`: seconds, or text such as "5min". Gaps count towards it."""

    def __init__(self, duration: float | str) -> None:
        with suppress(ValueError):
            duration = float(duration)
        self._seconds = parse_duration(duration, "duration")

    def process_block(self, block: Block) -> Iterator[Block]:
        """Yield the samples of `block` that precede the limit."""
        check_input(block.rate, "a duration limit requires a sample rate: set --rate")
        end_index = max(round(self._seconds * block.rate), 1)
        self.is_finished = block.end >= end_index
        if block.index < end_index:
            block = replace(block, length=min(block.length or end_index, end_index))
            yield block.slice_samples(0, end_index - block.index)
