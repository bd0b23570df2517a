"""Assigns indices to blocks that have one timestamp each, at a known rate."""

from typing import NamedTuple

from eefstream.arrays import Floats
from eefstream.streams import Block
from eefstream.transforms.regrid.block_builder import BlockBuilder

_JITTER_BLOCKS, _JITTER_SECONDS = 0.75, 0.002
_MAX_GAP_SECONDS = 366 * 86400.0  # a longer jump is a clock that was set
_MAX_UNCONFIRMED_GAP_SECONDS = 86400.0
_MAX_SWAP_BLOCKS = 4
_CLOCK_GAIN = 0.125


class _StampedBlock(NamedTuple):
    time: float
    samples: Floats


class BlockSeries:
    """Indexes blocks for `builder`, the first of which is at `start_time`, in seconds.

    A block with an unexpected timestamp is held until the next one confirms or refutes it.
    """

    def __init__(self, builder: BlockBuilder, start_time: float) -> None:
        self.builder, self._start_time = builder, start_time
        self.dropped_count = 0
        self._clock_offset = self._epoch_offset = 0.0  # smoothed; as published
        self._has_whole_seconds = True
        self._pending: _StampedBlock | None = None

    def add_block(self, time: float, samples: Floats) -> list[Block]:
        """Add `samples` (n, channels), the first of which is at `time`."""
        self._has_whole_seconds &= time % 1 == 0
        block, blocks = _StampedBlock(time, samples), []
        if pending := self._pending:
            self._pending = None
            is_swapped = time < pending.time or not self._is_on_time(block, len(pending.samples))
            if is_swapped and self._is_on_time(block):
                blocks.append(self._emit_block(block))
                duration = len(samples) / self.builder.rate
                if not 0 < pending.time - time < _MAX_SWAP_BLOCKS * duration:
                    self.dropped_count += 1
                    return blocks
                block = pending  # the two were swapped
            elif self._is_on_time(pending):
                blocks.append(self._emit_block(pending))
            else:
                blocks.append(self._resolve_block(pending, block))
        # The tolerance for whole seconds can exceed a block, and must not hide a swap.
        delay, duration = self._compute_delay(block), len(samples) / self.builder.rate
        max_delay = self._compute_tolerance(block)
        is_block_ahead = duration >= 1 and delay > _JITTER_BLOCKS * duration
        if abs(delay) <= max_delay and not is_block_ahead:
            blocks.append(self._advance_clock(block.samples, delay, max_delay))
        else:
            self._pending = block
        return blocks

    def flush_blocks(self) -> list[Block]:
        """Return the held block, unless its timestamp is in the past or implausible."""
        pending, self._pending = self._pending, None
        if pending and self._is_on_time(pending):
            return [self._emit_block(pending)]
        if pending and 0 < self._compute_delay(pending) < _MAX_UNCONFIRMED_GAP_SECONDS:
            return [self._resolve_block(pending, None)]
        self.dropped_count += pending is not None
        return []

    def _compute_delay(self, block: _StampedBlock, skipped_count: int = 0) -> float:
        elapsed = (self.builder.end_index + skipped_count) / self.builder.rate
        return block.time - self._start_time - self._clock_offset - elapsed

    def _compute_tolerance(self, block: _StampedBlock) -> float:
        resolution = 1.0 if self._has_whole_seconds else _JITTER_SECONDS
        return _JITTER_BLOCKS * len(block.samples) / self.builder.rate + resolution

    def _is_on_time(self, block: _StampedBlock, skipped_count: int = 0) -> bool:
        return abs(self._compute_delay(block, skipped_count)) <= self._compute_tolerance(block)

    def _resolve_block(self, block: _StampedBlock, following: _StampedBlock | None) -> Block:
        """Emit `block` after a gap or a clock step, unless `following` shows it is an outlier."""
        delay = self._compute_delay(block)
        if following and self._is_on_time(following, len(block.samples)):
            return self.builder.build_block(block.samples, self._epoch_offset)
        if 0 < delay < _MAX_GAP_SECONDS:
            self.builder.end_index += round(delay * self.builder.rate)
        else:
            self._clock_offset += delay
        return self._emit_block(block)

    def _emit_block(self, block: _StampedBlock) -> Block:
        delay, max_delay = self._compute_delay(block), self._compute_tolerance(block)
        return self._advance_clock(block.samples, delay, max_delay)

    def _advance_clock(self, samples: Floats, delay: float, max_delay: float) -> Block:
        """Return `samples` as the next block, and correct the clock by their `delay` in seconds."""
        self._clock_offset += _CLOCK_GAIN * delay
        if abs(self._clock_offset - self._epoch_offset) > max_delay / 2:
            self._epoch_offset = self._clock_offset
        return self.builder.build_block(samples, self._epoch_offset)
