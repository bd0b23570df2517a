"""Continues a stream's time line from its checkpoint, although its source counts from 0 again."""

import math
import time
from dataclasses import dataclass, field, replace
from typing import Any

from eefstream.records import Alarm, Clear
from eefstream.streams import Block

_RATE_TOLERANCE = 0.02  # a rate that is estimated from timestamps differs from run to run


@dataclass
class StreamCheckpoint:
    """What is stored of one stream. A new field needs a default."""

    template: Block
    """An empty block at the index after the latest sample."""
    arrival_time: float
    """The Unix time at which that sample arrived."""
    tracker: dict[str, Any]
    """From `Tracker.export_checkpoint`."""
    alarm_count: int
    alarms: list[Alarm]
    """The active alarms, as they were published."""
    epochs: list[tuple[float, float]]
    """Pairs of a stream time and its `Block.epoch`, for the times that later records refer to."""
    transforms: list[str] = field(default_factory=list)
    presence: dict[str, Any] = field(default_factory=dict)
    has_final_window: bool = True
    """False while a first burst may still shorten the tracker's window."""

    def find_layout_change(self, block: Block) -> str | None:
        """Return how `block` differs from the saved stream, or None if it can continue it."""
        saved = self.template
        if block.envelope_band != saved.envelope_band:
            return "the envelope band changed"
        if not math.isclose(block.rate, saved.rate, rel_tol=_RATE_TOLERANCE):
            return f"the rate changed from {saved.rate:g} Hz to {block.rate:g} Hz"
        if block.samples.shape[1] != saved.samples.shape[1] or {*block.names} != {*saved.names}:
            return "the channels changed"
        if block.channel_numbers != saved.channel_numbers and not any(block.names):
            return "the selected channels changed"
        return None if block.scale == saved.scale else "the scale changed"

    def build_clears(self, iso_time: str | None) -> list[Clear]:
        """Return a `superseded` clear for each alarm, whose `time` is `iso_time`."""
        t = self.template.index / self.template.rate
        return [
            Clear(
                a.id, max(t, a.t), "superseded", stream=a.stream, channel=a.channel, time=iso_time
            )
            for a in self.alarms
        ]


class BlockAligner:
    """Maps the blocks from `first_block` on to the time line of `checkpoint`."""

    def __init__(self, checkpoint: StreamCheckpoint, first_block: Block) -> None:
        saved = checkpoint.template
        self._columns: list[int] = []
        self._channel_numbers = first_block.channel_numbers
        self._rate = first_block.rate
        if not checkpoint.find_layout_change(first_block):
            self._rate, self._channel_numbers = saved.rate, saved.channel_numbers
            if first_block.names != saved.names:  # JSON keys can come in any order
                self._columns = [first_block.names.index(name) for name in saved.names]
        # Every outage is a gap, because the samples before it are not stored.
        gap_length = max(round(_measure_outage(checkpoint, first_block) * self._rate), 1)
        self._first_index = round(saved.index * self._rate / saved.rate) + gap_length
        self._offset = self._first_index - first_block.index

    def align_index(self, index: int) -> int:
        """Return the stream's index for the source's `index`."""
        return index + self._offset

    def align_block(self, block: Block) -> Block:
        """Return `block` with the stream's index, rate and column order, at the same Unix time."""
        if self._columns:
            block = block.take_channels(self._columns)
        epoch = block.epoch
        if epoch is not None:
            epoch += block.index * (1 / block.rate - 1 / self._rate) - self._offset / self._rate
        return replace(
            block,
            index=self.align_index(block.index),
            rate=self._rate,
            epoch=epoch,
            first_index=self._first_index,
            channel_numbers=self._channel_numbers,
        )


def _measure_outage(checkpoint: StreamCheckpoint, block: Block) -> float:
    """Return the seconds before `block` by the source's clock, or else by this machine's."""
    saved = checkpoint.template
    if block.epoch is not None and saved.epoch is not None:
        seconds = block.epoch + block.index / block.rate - saved.epoch - saved.index / saved.rate
        if seconds >= -1 / block.rate:
            return seconds
    return time.time() - checkpoint.arrival_time - len(block.samples) / block.rate
