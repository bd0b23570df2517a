"""Buffers a stream's samples, and cuts out those around each detection."""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from eefstream.records import Alarm, Clear, Detection
from eefstream.sinks.clip_names import has_clip
from eefstream.streams import Block, Output

MAX_BUFFERED_SAMPLES = 2**25  # per stream, summed over its channels
MAX_WAV_CHANNELS = 1024  # libsndfile's limit
_MAX_ONSET_LAG_WINDOWS = 8  # by which an onset can precede its alarm
_MIN_MARGIN_WINDOWS = 2


@dataclass(frozen=True)
class Clip:
    """A detection and the blocks around it. No sample is copied before `extract_block`."""

    detection: Detection
    blocks: tuple[Block, ...]
    margin_samples: int

    @property
    def rate(self) -> float:
        """The sample rate in Hz."""
        return self.blocks[0].rate

    def extract_block(self) -> Block:
        """Return the clip as one block. Lost samples are zeros, which preserves timing."""
        first_block, detection = self.blocks[0], self.detection
        channel_count = first_block.samples.shape[1]
        start = max(round(detection.start * self.rate) - self.margin_samples, first_block.index)
        end = min(
            round(detection.end * self.rate) + self.margin_samples,
            self.blocks[-1].end,
            start + MAX_BUFFERED_SAMPLES // channel_count,
        )
        samples = np.zeros((max(end - start, 0), channel_count))
        for block in self.blocks:
            low, high = max(block.index, start), min(block.end, end)
            if low < high:
                overlap = block.samples[low - block.index : high - block.index]
                samples[low - start : high - start] = overlap
        samples = np.nan_to_num(samples, posinf=0.0, neginf=0.0)
        clip_block = replace(first_block, index=start, samples=samples)
        if channel_count > MAX_WAV_CHANNELS:
            column_by_number = {first_block.get_channel_number(c): c for c in range(channel_count)}
            numbers = detection.channels[:MAX_WAV_CHANNELS]
            return clip_block.take_channels([column_by_number[number] for number in numbers])
        return clip_block


class ClipBuffer:
    """Retains one stream's blocks for as long as a clip may need them.

    `rate` is in Hz, `window` in samples, and `margin_seconds` precede and follow each detection.
    """

    def __init__(self, rate: float, window: int, margin_seconds: float) -> None:
        self._rate, self._window = rate, window
        self._margin_samples = 0
        if margin_seconds:
            self._margin_samples = max(round(margin_seconds * rate), _MIN_MARGIN_WINDOWS * window)
        self._blocks: deque[Block] = deque()
        self._sample_count = 0
        self._start_by_alarm_id: dict[int, float] = {}
        self._pending_detections: list[Detection] = []

    def add_output(self, output: Output) -> list[Clip]:
        """Buffer `output`, and return the clips that it completes."""
        if output.block:
            self._blocks.append(output.block)
            self._sample_count += output.block.samples.size
        for event in output.events:
            if isinstance(event, Alarm) and event.kind != "absent":
                self._start_by_alarm_id[event.id] = event.start
            elif isinstance(event, Detection | Clear):
                self._start_by_alarm_id.pop(event.id, None)
            if has_clip(event):
                self._pending_detections.append(event)
        # Without a block the stream has ended or stalled, so the margin may never arrive.
        clips = self._pop_clips(include_incomplete=output.block is None)
        self._drop_old_blocks()
        return clips

    def _pop_clips(self, include_incomplete: bool) -> list[Clip]:
        last_end = self._blocks[-1].end - self._margin_samples
        ready = [
            detection
            for detection in self._pending_detections
            if include_incomplete or round(detection.end * self._rate) <= last_end
        ]
        for detection in ready:
            self._pending_detections.remove(detection)
        blocks = tuple(self._blocks) if ready else ()
        return [Clip(detection, blocks, self._margin_samples) for detection in ready]

    def _drop_old_blocks(self) -> None:
        start_times = [self._blocks[-1].end / self._rate, *self._start_by_alarm_id.values()]
        start_times += [detection.start for detection in self._pending_detections]
        lookback_samples = self._margin_samples + _MAX_ONSET_LAG_WINDOWS * self._window
        first_needed_index = min(start_times) * self._rate - lookback_samples
        while len(self._blocks) > 1 and (
            self._blocks[0].end < first_needed_index or self._sample_count > MAX_BUFFERED_SAMPLES
        ):
            self._sample_count -= self._blocks.popleft().samples.size
