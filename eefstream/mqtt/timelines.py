"""Assigns sample indices to one sender's messages: by their index, timestamp or arrival time."""

import math
import statistics
import time
from dataclasses import replace
from itertools import pairwise

import numpy as np

from eefstream.arrays import Array
from eefstream.arrival_clock import ArrivalClock
from eefstream.mqtt.fields import find_units, list_exclusions
from eefstream.mqtt.message import SampleMessage
from eefstream.streams import STALL_SECONDS, Block, StreamStateChange
from eefstream.transforms.regrid.regridder import Regridder

_ARRIVAL_TOLERANCE_SECONDS = 0.5  # for messages with no index and no timestamp
_MAX_INDEX_JUMP_SECONDS = 3600.0  # a longer forward jump needs a confirming message
_MAX_CLOCK_ERROR_SECONDS = 1.5  # a larger difference from a timestamp resets the epoch
_MIN_PAUSE_SECONDS, _MIN_PAUSE_RATIO = 10.0, 8  # before an index that restarts in each burst
_MAX_BUFFERED_ROWS = 256
_MAX_RATELESS_ROWS = 8  # kept for a stream that ends before its rate is known
# Network jitter is comparable to a shorter interval, so arrival times would misplace readings.
_MIN_ARRIVAL_INTERVAL_SECONDS, _ARRIVAL_INTERVAL_COUNT = 0.15, 7

Items = list[Block | StreamStateChange]


class Timeline:
    """Numbers samples consecutively. Subclasses detect loss.

    `template` has the metadata of each block. Every `now` is a monotonic time in seconds.
    """

    def __init__(self, template: Block) -> None:
        self.template, self.end_index = template, 0
        self.warning = ""
        """A message for the log, which the caller clears."""
        self._dropped_count = 0

    def get_sample_counts(self) -> dict[str, int]:
        """Return the end index of each open stream, by name."""
        return {self.template.stream: self.end_index}

    def get_dropped_count(self) -> int:
        """Return the number of messages or rows that were dropped in whole or in part."""
        return self._dropped_count

    def can_accept_message(self, message: SampleMessage, elapsed_seconds: float) -> bool:
        """Return whether `message` can follow the last one, after `elapsed_seconds`."""
        return message.index is None or not self.template.rate

    def add_message(self, message: SampleMessage, now: float) -> Items:
        """Add `message`, and return the items whose index is now known."""
        return [self._build_block(self.end_index, message.samples)]

    def release_items(self, now: float) -> Items:
        """Return the buffered items that are due at `now`."""
        return []

    def flush_items(self, is_final: bool) -> Items:
        """Return the buffered items, as the topic is silent or, if `is_final`, has ended."""
        return self.release_items(math.inf)

    def _build_block(self, index: int, samples: Array) -> Block:
        self.end_index, template = index + len(samples), self.template
        return Block(  # several times faster than dataclasses.replace
            template.stream,
            index,
            template.rate,
            samples,
            epoch=template.epoch,
            names=template.names,
            description=template.description,
            live=True,
            has_sibling_streams=True,
            units=template.units,
            exclusions=template.exclusions,
        )


class IndexTimeline(Timeline):
    """Follows the sender's index, which counts samples or messages."""

    def __init__(self, template: Block, first_index: int) -> None:
        super().__init__(template)
        self.first_index = self._last_index = first_index  # in the sender's numbering
        self._last_length = self._burst_start = 0
        self._is_message_counter = False
        self._last_arrival_time = self._first_origin = self._origin = math.nan

    def compute_start(self, message: SampleMessage) -> int:
        """Return the stream's index of the first sample of `message`."""
        step = (message.index or 0) - self._last_index
        if self._is_message_counter and self._last_length:
            return self.end_index + (step - 1) * len(message.samples)
        return self.end_index - self._last_length + step

    def can_accept_message(self, message: SampleMessage, elapsed_seconds: float) -> bool:
        """Return whether the index advances, by no more than a plausible gap."""
        if self._is_next_burst(message, elapsed_seconds):
            return True
        if message.index is None or message.index < self._last_index:
            return False
        jump = self.compute_start(message) - self.end_index
        if jump < 0:
            step = message.index - self._last_index
            return step == 1 or (step > 0 and jump + len(message.samples) > 0)
        return jump <= (elapsed_seconds + _MAX_INDEX_JUMP_SECONDS) * self.template.rate

    def add_message(self, message: SampleMessage, now: float) -> Items:
        """Return the samples of `message` that follow the stream's end."""
        index, samples, template = message.index or 0, message.samples, self.template
        if index == self._last_index + 1 and self._last_length > 1 and not self._is_message_counter:
            self._is_message_counter = True
            self.warning = "index counts messages, not samples: loss is counted in whole messages"
        start, silent_seconds = self.compute_start(message), now - self._last_arrival_time
        if self._is_next_burst(message, silent_seconds):
            start = self.end_index + max(round(silent_seconds * template.rate) - len(samples), 0)
            self._burst_start = start
        self._last_index, self._last_length, self._last_arrival_time = index, len(samples), now
        if message.start_time and template.epoch is not None:
            epoch = message.start_time - start / template.rate
            if abs(epoch - template.epoch) > _MAX_CLOCK_ERROR_SECONDS:
                template.epoch = epoch  # the sender's clock was set, or has drifted
        elif template.epoch is not None:
            template.epoch += self._compute_epoch_change(start, len(samples), silent_seconds)
        if (overlap := self.end_index - start) > 0:
            self._dropped_count += 1
            self.warning = (
                "samples skipped: index must number a message's first sample, "
                f"got an overlap of {overlap} samples"
            )
            start, samples = self.end_index, samples[overlap:]
        return [self._build_block(start, samples)]

    def _is_next_burst(self, message: SampleMessage, silent_seconds: float) -> bool:
        """Return whether the index restarts at 0 after a pause that is far longer than its run."""
        if message.index != 0 or message.session_id is not None:
            return False
        run_seconds = (self.end_index - self._burst_start) / self.template.rate
        return silent_seconds >= max(_MIN_PAUSE_SECONDS, _MIN_PAUSE_RATIO * run_seconds)

    def _compute_epoch_change(self, start: int, length: int, silent_seconds: float) -> float:
        """Return the change of epoch in seconds, for an index that does not advance in a pause.

        An origin is the monotonic time of index 0. A backlog after the pause reverses the change.
        """
        rate, previous_origin = self.template.rate, self._origin
        origin = self._last_arrival_time - (start + length) / rate
        if math.isnan(previous_origin):
            self._first_origin = self._origin = origin
            return 0.0
        is_after_pause = silent_seconds > max(STALL_SECONDS, 2 * length / rate)
        if is_after_pause and origin > previous_origin + _MAX_CLOCK_ERROR_SECONDS:
            self._origin = origin
        elif origin < previous_origin - _MAX_CLOCK_ERROR_SECONDS:
            self._origin = max(origin, self._first_origin)
        return self._origin - previous_origin


class ArrivalTimeline(Timeline):
    """Infers loss from the arrival times of messages that have only a rate."""

    def __init__(self, template: Block) -> None:
        super().__init__(template)
        self._clock = ArrivalClock(template.rate, _ARRIVAL_TOLERANCE_SECONDS)

    def add_message(self, message: SampleMessage, now: float) -> Items:
        """Return the blocks that are not waiting for a backlog."""
        return [self._build_block(*pair) for pair in self._clock.add_samples(message.samples, now)]

    def release_items(self, now: float) -> Items:
        """Return the late blocks that no backlog has followed by `now`."""
        return [self._build_block(*pair) for pair in self._clock.release_expired_blocks(now)]


class _RegriddedTimeline(Timeline):
    """Leaves the interpretation of timestamps to a `Regridder`."""

    def __init__(self, template: Block) -> None:
        super().__init__(template)
        self._regridder = Regridder(replace(template), template.rate or None, is_unix_time=True)

    def get_sample_counts(self) -> dict[str, int]:
        return super().get_sample_counts() if self.end_index else self._regridder.sample_counts

    def get_dropped_count(self) -> int:
        return self._dropped_count + self._regridder.dropped_count

    def can_accept_message(self, message: SampleMessage, elapsed_seconds: float) -> bool:
        return bool(message.start_time) and super().can_accept_message(message, elapsed_seconds)

    def flush_items(self, is_final: bool) -> Items:
        items = self.release_items(math.inf)
        # A pause must not force a rate estimate from the first few timestamps.
        if is_final or self.template.rate or self.get_sample_counts():
            items += self._regridder.flush_items()
        return items


class StampedBlockTimeline(_RegriddedTimeline):
    """For messages with a rate, and one timestamp for several samples."""

    def add_message(self, message: SampleMessage, now: float) -> Items:
        """Return the blocks that the regridder releases."""
        return self._regridder.add_block(message.start_time or 0.0, message.samples)


class StampedRowTimeline(_RegriddedTimeline):
    """For readings with a timestamp each. They are regridded in batches, which costs less."""

    def __init__(self, template: Block) -> None:
        super().__init__(template)
        self._timestamps: list[float] = []
        self._sample_arrays: list[Array] = []
        self._first_rows = template.samples

    def add_message(self, message: SampleMessage, now: float) -> Items:
        """Buffer the rows of `message`, and return items only if the buffer is full."""
        start_time, row_count = message.start_time or 0.0, len(message.samples)
        if message.timestamps:
            self._timestamps += message.timestamps
        elif row_count > 1 and message.rate:
            self._timestamps += (start_time + np.arange(row_count) / message.rate).tolist()
        else:
            self._timestamps += [start_time] * row_count
        self._sample_arrays.append(message.samples)
        return self.release_items(now) if len(self._timestamps) >= _MAX_BUFFERED_ROWS else []

    def release_items(self, now: float) -> Items:
        """Pass the buffered rows to the regridder, and return what it releases."""
        if not self._timestamps:
            return []
        timestamps, arrays = np.array(self._timestamps), self._sample_arrays
        samples = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
        self._timestamps, self._sample_arrays = [], []
        if (free_count := _MAX_RATELESS_ROWS - len(self._first_rows)) > 0:
            self._first_rows = np.concatenate([self._first_rows, samples[:free_count]])
        return self._regridder.add_rows(timestamps, samples)

    def flush_items(self, is_final: bool) -> Items:
        """Return rows that are too few to give a rate as a block without one, if `is_final`."""
        items = super().flush_items(is_final)
        if is_final and len(self._first_rows) and not self.get_sample_counts():
            items.append(self._build_block(0, self._first_rows))
        return items


class UnstampedRowTimeline(StampedRowTimeline):
    """For single readings with no rate and no timestamp: the arrival time is the timestamp."""

    def __init__(self, template: Block) -> None:
        description = f"{template.description}, timed by arrival"
        super().__init__(replace(template, description=description))
        self._is_interval_valid = False

    def get_dropped_count(self) -> int:
        """Include the readings that have not given a valid interval."""
        unused_count = 0 if self._is_interval_valid else len(self._timestamps)
        return super().get_dropped_count() + unused_count

    def can_accept_message(self, message: SampleMessage, elapsed_seconds: float) -> bool:
        """Return whether `message` has no timestamp."""
        return not message.start_time

    def add_message(self, message: SampleMessage, now: float) -> Items:
        """Buffer the reading, and discard the first ones if they arrive too fast."""
        self._timestamps.append(now + time.time() - time.monotonic())
        self._sample_arrays.append(message.samples)
        if not self._is_interval_valid and len(self._timestamps) > _ARRIVAL_INTERVAL_COUNT:
            interval = statistics.median(end - start for start, end in pairwise(self._timestamps))
            self._is_interval_valid = interval >= _MIN_ARRIVAL_INTERVAL_SECONDS
            if not self._is_interval_valid:
                self._dropped_count += len(self._timestamps)
                self._timestamps, self._sample_arrays = [], []
                self.warning = (
                    "readings skipped: without timestamps, those less than "
                    f"{_MIN_ARRIVAL_INTERVAL_SECONDS:g} s apart need --rate"
                )
        return self.release_items(now) if len(self._timestamps) >= _MAX_BUFFERED_ROWS else []

    def release_items(self, now: float) -> Items:
        """Return nothing until the interval between arrivals is known to be valid."""
        return super().release_items(now) if self._is_interval_valid else []


def create_timeline(
    stream: str, message: SampleMessage, requires_rate: bool, holds_values: bool = False
) -> Timeline:
    """Return the timeline of `stream` that suits its first `message`, which is not yet added.

    Unless `requires_rate`, messages with no rate and no timestamp are only counted.
    With `holds_values`, the samples between two readings repeat the first, and are no loss.
    """
    template = _create_template(stream, message)
    template.holds_values = holds_values
    if message.rate and message.index is not None:
        return IndexTimeline(template, message.index)
    if message.start_time and message.has_row_times:
        return StampedRowTimeline(template)
    if message.rate:
        return StampedBlockTimeline(template) if message.start_time else ArrivalTimeline(template)
    return UnstampedRowTimeline(template) if requires_rate else Timeline(template)


def _create_template(stream: str, message: SampleMessage) -> Block:
    duration = len(message.samples) / message.rate if message.rate else 0.0
    template = Block(
        stream,
        0,
        message.rate or 0.0,
        message.samples[:0].copy(),
        epoch=message.start_time or time.time() - duration,
        names=message.names,
        description=message.description,
        live=True,
        has_sibling_streams=True,
    )
    if message.document:
        names = message.names or ("",) * message.samples.shape[1]
        template.units = find_units(message.document, names)
        template.exclusions = list_exclusions(message.document, message.field_paths)
    return template
