"""The base of detectors that compute one statistic per frame."""

from abc import abstractmethod

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.detectors.base import Detector
from eefstream.detectors.event_merger import EventMerger
from eefstream.detectors.findings import Family, KindCode, set_score
from eefstream.detectors.onset_picker import SEARCH_WINDOWS
from eefstream.detectors.trigger import (
    TRIGGER,
    TRIGGER_CONFIG,
    close_triggers,
    compute_log_capacity,
    update_trigger,
)
from eefstream.framing.frame_buffer import FrameBuffer
from eefstream.kernels.jit import compile_kernel
from eefstream.models.frames import ModelFrames
from eefstream.records import Kind, TimedEvent

_MERGE_WINDOWS = 48  # channels that trigger further apart than this are separate events


@compile_kernel
def _update_triggers(
    configs: Array, triggers: Array, results: Array, ends: Array, log: Array, counter: Array
) -> None:
    for channel in range(len(triggers)):
        trigger = triggers[channel]
        for frame in range(len(results)):
            result = results[frame, channel]
            trigger.index = trigger.clock = ends[frame]
            set_score(trigger.findings[Family.WINDOW.value], result.statistic, result.threshold)
            update_trigger(trigger, configs[0], log, counter)


class FrameDetector(Detector):
    """Turns a statistic per frame into events, with hysteresis, onset picking and merging."""

    kind: Kind = "level_up"
    """The kind of every event."""
    threshold: float = 1.0
    """A statistic above this raises an alarm."""
    state_names: tuple[str, ...] = ("_triggers", "_merger")

    @abstractmethod
    def compute_statistics(self, buffer: FrameBuffer, frames: ModelFrames) -> Floats:
        """Return the statistic of the next windows of `buffer`, of shape (frames, channels).

        NaN counts as 0.
        """

    def allocate_state(self, channel_count: int) -> None:
        """Allocate the triggers of `channel_count` channels."""
        model = self.config.model
        self.history = max(self.history, SEARCH_WINDOWS * model.window + model.hop)
        self._trigger_config = np.zeros(1, TRIGGER_CONFIG)
        self._trigger_config["window"] = self._trigger_config["fade_length"] = model.window
        self._triggers = np.zeros(channel_count, TRIGGER)
        self._triggers["channel"] = np.arange(channel_count)
        findings = self._triggers["findings"][:, Family.WINDOW]
        findings["kind"], findings["length"] = KindCode[self.kind.upper()], model.window
        findings["is_held"], findings["frequency"] = True, np.nan
        self.lasting_length = _MERGE_WINDOWS * model.effective_length
        self._merger = EventMerger(
            self.config._replace(window=model.window), self.lasting_length, 0
        )

    def detect_events(
        self, buffer: FrameBuffer, frames: ModelFrames, results: Array
    ) -> list[TimedEvent]:
        """Fill `results` for `frames`, and return the events that start or end in them."""
        if not len(frames):
            return []
        results["statistic"] = np.fmax(self.compute_statistics(buffer, frames), 0.0)
        results["threshold"], results["state"] = self.threshold, frames.scalars["state"]
        ends = buffer.next_end_index + buffer.hop * np.arange(len(frames))
        capacity = compute_log_capacity(len(frames) * buffer.hop, buffer.window)
        log, counter = np.empty(capacity * len(self._triggers), TRIGGER), np.zeros(1, np.int64)
        _update_triggers(self._trigger_config, self._triggers, results, ends, log, counter)
        return self._merger.process_transitions(buffer, log[: counter[0]])

    def close_events(self, buffer: FrameBuffer, end_index: int) -> list[TimedEvent]:
        """End the open events at sample `end_index`."""
        return self._merger.process_transitions(buffer, close_triggers(self._triggers, end_index))
