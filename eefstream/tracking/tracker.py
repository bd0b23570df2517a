"""`Tracker`: the one path from samples to frames and events."""

import math
from collections.abc import Sequence
from functools import cached_property
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from eefstream.arrays import Array, to_real_array
from eefstream.checkpoint import export_attributes, merge_attributes, restore_attributes
from eefstream.detectors.base import TEST_RESULT
from eefstream.errors import InputError, check_input
from eefstream.framing.frame_buffer import FrameBuffer
from eefstream.framing.geometry import MAX_CHANNELS
from eefstream.models.frames import ModelFrames
from eefstream.quantities import parse_duration
from eefstream.records import Alarm, Detection, Status, Summary, TimedEvent
from eefstream.states import ChannelState
from eefstream.tracking.alarms.limits import LimitMonitor, parse_limits
from eefstream.tracking.alarms.registry import AlarmRegistry
from eefstream.tracking.config import DEFAULT_THREADS, TrackerConfig, create_stages
from eefstream.tracking.coverage import Coverage, measure_coverage
from eefstream.tracking.gap_detector import GapDetector
from eefstream.tracking.gap_filler import FIT_LENGTH, GapFiller
from eefstream.tracking.order_debouncer import OrderDebouncer
from eefstream.tracking.stage_checkpoints import (
    describe_detector,
    describe_model,
    find_changed_settings,
    restore_stage,
)
from eefstream.tracking.state_monitor import StateMonitor
from eefstream.tracking.trends import TrendMonitor
from eefstream.tracking.update import FrameTiming, Update

if TYPE_CHECKING:
    from eefstream.detectors.glrt.background import Background

_CACHED_SAMPLES = 2**16  # pass through all stages together, so that they stay in the CPU cache
_MAX_CHUNK_SAMPLES = 2**23  # summed over the channels
_FIRST_CHANNEL, _ALL_CHANNELS = (slice(None), 0), (slice(None),)


def _choose_chunk_length(channel_count: int, hop: int, thread_count: int) -> int:
    """Return the number of sample times that pass through the stages together."""
    total = _CACHED_SAMPLES * (4 * thread_count if thread_count > 1 else 1)
    # Many channels overflow the cache anyway, so amortise loading each state over several hops.
    hop_count = min(max(_MAX_CHUNK_SAMPLES // (channel_count * hop), 2), 16)
    return min(max(total // channel_count, hop_count * hop), 256 * hop, 4 * _CACHED_SAMPLES)


class Tracker:
    """Tracks the model order of one stream of samples, and detects events in it.

    Args:
        rate: The sample rate in Hz. It is the only required parameter.
        window: The frame length, in samples or as a time such as "250ms".
        hop: The distance between frames, in the same units.
        max_order: The highest model order that is fitted. For "ar", the default follows the signal.
        detect: Whether the detector runs.
        false_alarms_per_hour: The expected rate of alarms on noise, over all channels.
            The default is 1, or below 1 Hz one per 3,600 samples.
        band: The frequencies to analyse in Hz, as (low, high) or "80-250".
        coefficients: Whether updates have AR coefficients and resonances.
        name: The `stream` field of records.
        threads: The maximum number of threads that share the channels of a large push.
        first_index: The `index` of the first push. Samples before it do not count as lost.
        model: "ar", "tones", "harmonics" or another registered name.
        detector: "glrt" or another registered name.
        null: "white" selects the paper's test against white noise as the detector.
        limits: Values outside (low, high) or "LOW:HIGH" raise an alarm. Either can be None or
            left out. A dict gives them by channel, and its key None stands for all others.
        auto_accept: The time, in seconds or as "10min", after which a lasting change is accepted.
        trends: Whether updates have a `trend` record for each channel and minute or burst.
        **options: The model's and the detector's own keywords. For "ar" they are `rule`,
            `demean`, `pfa` and `forget`; for "glrt", `background` and `learn`.

    >>> import numpy as np
    >>> x = np.random.default_rng(0).standard_normal(160_000)
    >>> x[80_000:88_000] *= 3
    >>> tracker = Tracker(rate=8000)
    >>> events = tracker.push(x).events + tracker.close().events
    >>> [(e.kind, round(e.start, 2), round(e.end, 2)) for e in events if e.type == "detection"]
    [('level_up', 10.0, 11.0)]
    """

    def __init__(
        self,
        rate: float,
        window: int | str | None = None,
        hop: int | str | None = None,
        max_order: int | None = None,
        detect: bool = True,
        false_alarms_per_hour: float | None = None,
        *,
        band: tuple[float, float] | str | None = None,
        coefficients: bool = False,
        name: str = "stream",
        threads: int = DEFAULT_THREADS,
        first_index: int = 0,
        model: str = "ar",
        detector: str = "glrt",
        null: str = "background",
        limits: Any = None,
        auto_accept: float | str | None = None,
        trends: bool = False,
        **options: Any,
    ) -> None:
        config = TrackerConfig(
            rate=rate,
            window=window,
            hop=hop,
            max_order=max_order,
            detect=detect,
            false_alarms_per_hour=false_alarms_per_hour,
            band=band,
            coefficients=coefficients,
            name=name,
            threads=threads,
            model=model,
            detector=detector,
            null=null,
            limits=limits,
            auto_accept=auto_accept,
        )
        self._model, self._detector = create_stages(config, options)
        self._config, self._options = config, options
        self.rate, self.name = float(rate), name
        self.window, self.hop = self._model.window, self._model.hop
        self.max_order = self._model.max_order
        self.rpm_channel = self._model.auxiliary_column
        """The column of the samples that holds the speed. It is not tracked or numbered."""
        self.channels = 0
        """The number of tracked channels; 0 before the first sample."""
        self.index = 0
        """The index that the next sample is expected to have."""
        self._settings = {
            "rate": self.rate,
            "window": self.window,
            "hop": self.hop,
            "max_order": self.max_order,
            "model": model,
            "detector": detector if detect else None,
            "null": null,
        }
        self._bounds = parse_limits(limits)
        seconds = None if auto_accept is None else parse_duration(auto_accept, "auto_accept")
        self._alarms = AlarmRegistry(name, self.rate, self._detector, seconds)
        self._timing = FrameTiming(self.rate, self.window, self.hop)
        self._max_threads, self._first_index = int(threads), first_index
        self._selector: tuple[Any, ...] = _FIRST_CHANNEL
        self._column_count = self._frame_count = self._detection_count = self._skipped_count = 0
        self._is_closed, self._has_trends = False, trends

    @property
    def state_names(self) -> tuple[str, ...]:
        """The attributes that `export_state` copies."""
        counters = ("index", "_frame_count", "_detection_count", "_skipped_count", "_is_closed")
        stages = ("_buffer", "_model", "_detector", "_gaps", "_filler", "_orders", "_states")
        monitors = ("_limits", "_alarms", "_trends")
        return (*counters, "_selector", *stages, *monitors) if self.channels else counters

    @property
    def states(self) -> list[str]:
        """The latest state of each channel."""
        return self._states.labels if self.channels else []

    @property
    def active_alarms(self) -> list[Alarm]:
        """The alarms that are on: open events, and lasting changes that have not been cleared."""
        return self._alarms.active_alarms

    def push(self, samples: ArrayLike, index: int | None = None) -> Update:
        """Process `samples`, of shape (n,) or (n, channels), and return what they complete.

        `index` is the index of the first sample. A jump in it is a gap, and repeats are dropped.
        """
        block = to_real_array(samples, "samples")
        if self._is_closed:
            raise InputError("this tracker is closed")
        if block.ndim > 2:
            raise InputError(f"samples must have shape (n,) or (n, channels), got {block.shape}")
        self._selector = _ALL_CHANNELS
        if block.ndim < 2:
            self._selector, block = _FIRST_CHANNEL, block.reshape(-1, 1)
        if self.rpm_channel is not None and len(block):
            block = _move_column_last(block, self.rpm_channel)
        if block.shape[1] != self._column_count and len(block):
            self._allocate_stages(block.shape[1])
        earlier, events = None, []
        if index is not None and index != self.index and self.channels:
            if index > self.index:
                earlier = self._skip_samples(index - self.index)
            block = block[self.index - index :]
        if self._alarms.absence and len(block):
            events = self._alarms.close_absence(self.index, self.channels, is_cut_short=False)
            self._detection_count += 1
        update = self._process_block(block, events)
        return update if earlier is None else earlier.concatenate_update(update)

    def accept_alarms(self) -> Update:
        """Accept the current state as normal. The update has a `clear` for each active alarm."""
        absence = self._alarms.absence
        index = max(self.index, math.ceil(absence.t * self.rate)) if absence else self.index
        return self._build_event_update(self._alarms.accept_alarms(index))

    def report_absence(self, silent_seconds: float) -> Update:
        """Raise an `absent` alarm `silent_seconds` after the latest sample, until the next."""
        alarm_index = self.index + silent_seconds * self.rate
        return self._build_event_update(self._alarms.open_absence(self.index, alarm_index))

    def report_states(self) -> Update:
        """Return an update with the current `status` of each channel."""
        t, self._selector = self.index / self.rate, _ALL_CHANNELS
        return self._build_event_update(
            [
                TimedEvent(self.index, Status(t, state, stream=self.name, channel=channel))
                for channel, state in enumerate(self.states)
            ]
        )

    def close(self, keep_alarms: bool = False) -> Update:
        """Return a last update, which ends open gaps, and open events unless `keep_alarms`."""
        was_open, self._is_closed = not self._is_closed, True
        withheld = self._build_event_update([])
        events: list[TimedEvent] = []
        if self.channels and was_open:
            orders = self._orders.get_provisional_orders()
            events += [TimedEvent(self.index, order) for order in orders]
            events += self._trends.close_period(self._buffer, events) if self._has_trends else []
            self._emit_events(self._gaps.close_gaps(self.index), events)
        if self.channels and was_open and not keep_alarms:
            events += self._model.close_events(self.index)
            if self._detector:
                self._emit_events(self._detector.close_events(self._buffer, self.index), events)
            self._emit_events(self._limits.close_excursions(self.index), events)
            if self._alarms.absence:
                events += self._alarms.close_absence(self.index, self.channels, is_cut_short=True)
                self._detection_count += 1
        return withheld.concatenate_update(self._build_event_update(events))

    def summary(self, bad_messages: int = 0) -> Summary:
        """Return the counts so far. `bad_messages` is the source's count of rejected messages."""
        coverage = self.measure_coverage()
        lost_count = self._skipped_count + (self._gaps.lost_count if self.channels else 0)
        return Summary(
            rate=self.rate,
            samples=self.index - lost_count,
            frames=self._frame_count,
            detections=self._detection_count,
            lost_samples=max(lost_count - self._first_index, 0),
            bad_messages=bad_messages,
            tested_share=coverage.tested_share if coverage else None,
            stream=self.name,
        )

    def measure_coverage(self) -> Coverage | None:
        """Return how much was tested so far, or None if there is no detector or no sample."""
        if not (self.channels and self._detector):
            return None
        unfilled_count = self._gaps.lost_value_count - self._filler.filled_count
        value_count = (self.index - self._skipped_count) * self.channels - unfilled_count
        if value_count <= 0:
            return None
        frame_counts = self._states.count_frames()
        return measure_coverage(frame_counts, self.hop, value_count, unfilled_count > 0)

    def background(self) -> "Background":
        """Return the background. With `learn=True` it is that of all the samples so far."""
        if self._detector is None or not self.channels:
            raise InputError("there is no background: the default detector has seen no samples")
        return self._detector.export_background()

    def export_state(self) -> dict[str, Any]:
        """Return a copy of everything that the samples so far have changed."""
        return {
            "settings": self._settings | {"column_count": self._column_count},
            "attributes": export_attributes(self),
        }

    def restore_state(self, state: dict[str, Any]) -> None:
        """Continue from `state`, the `export_state` of a tracker with the same settings."""
        check_input(not self.channels, "restore_state must be called before the first push")
        for name, value in self._settings.items():
            saved = state["settings"][name]
            check_input(saved == value, f"the state has {name}={saved!r}, the tracker {value!r}")
        if column_count := state["settings"]["column_count"]:
            self._allocate_stages(column_count)
        restore_attributes(self, state["attributes"])

    @property
    def alarm_count(self) -> int:
        """The id of the latest alarm, or 0."""
        return self._alarms.alarm_count

    def set_alarm_count(self, alarm_count: int) -> None:
        """Number the next alarm `alarm_count` + 1."""
        self._alarms.alarm_count = alarm_count

    def export_checkpoint(self) -> dict[str, Any]:
        """Return what is needed to resume after a gap. It is no copy: encode it before a push."""
        return {
            "index": self.index,
            "column_count": self._column_count,
            "settings": self._stage_settings,
            "model": self._model,
            "detector": self._detector,
            "limits": self._limits,
            "alarms": self._alarms,
            "states": self._states,
        }

    def restore_checkpoint(self, state: dict[str, Any], changes: Sequence[str] = ()) -> list[str]:
        """Resume from `state`, a decoded `export_checkpoint`, and return what had to be reset.

        `changes` names the settings that have changed the samples themselves. The next push must
        follow a gap. The counts of `summary` start from 0.
        """
        self.index = self._first_index = self._skipped_count = state["index"]
        self._allocate_stages(state["column_count"])
        buffer = self._buffer
        buffer.skip_frames(max(self.index - self.window, 0) // self.hop)
        buffer.append_samples(np.full((self.index - buffer.end_index, self._column_count), np.nan))
        buffer.advance_frames(buffer.count_frames_after(0))
        merge_attributes(self._alarms, state["alarms"])
        merge_attributes(self._limits, state["limits"])
        reasons = {}
        for name, stage in (("model", self._model), ("detector", self._detector)):
            changed = find_changed_settings(state["settings"][name], self._stage_settings[name])
            reasons[name] = restore_stage(stage, state[name], [*changes, *changed], self.channels)
        if reasons["detector"]:
            self._alarms.detach_detector_events()
            return [f"{reasons['detector']}: its background is reset, and its alarms stay on"]
        merge_attributes(self._states, {"_states": state["states"]["_states"]})
        if reasons["model"]:
            return [f"{reasons['model']}: its model is reset; its background and alarms are kept"]
        return []

    @cached_property
    def _stage_settings(self) -> dict[str, dict[str, Any]]:
        return {
            "model": describe_model(self._model, self._config, self._options),
            "detector": describe_detector(self._detector, self._config, self._options),
        }

    def _allocate_stages(self, column_count: int) -> None:
        check_input(
            not self.channels, f"samples have {column_count} channels, not {self._column_count}"
        )
        channel_count = column_count if self.rpm_channel is None else column_count - 1
        check_input(
            1 <= channel_count <= MAX_CHANNELS,
            f"samples have {channel_count} channels, and the limit is 1 to {MAX_CHANNELS}: "
            "their shape must be (n,) or (n, channels)",
        )
        self._model.allocate_state(channel_count)
        history = max(self._model.history, FIT_LENGTH)
        if self._detector:
            self._detector.allocate_state(channel_count)
            history = max(history, self._detector.history)
        thread_count = min(self._max_threads, channel_count)
        self._buffer = FrameBuffer(column_count, self.window, self.hop, history, thread_count)
        self._gaps = GapDetector(self.name, self.rate, channel_count, self._first_index)
        self._filler = GapFiller(self.rate, self.window)
        self._limits = LimitMonitor(self.name, self.rate, self._bounds, channel_count)
        self._orders = OrderDebouncer(self._model, channel_count)
        self._states = StateMonitor(self.name, self.rate, channel_count)
        self._trends = TrendMonitor(self.name, self.rate, channel_count, history)
        self._chunk_length = _choose_chunk_length(channel_count, self.hop, thread_count)
        self.channels, self._column_count = channel_count, column_count

    def _skip_samples(self, count: int) -> Update:
        """Pass over `count` lost samples. Enough NaN flushes every stage; the rest is counted."""
        frame_count = max(count - self._buffer.retained_count, 0) // self.hop
        skipped_count = frame_count * self.hop
        missing = np.broadcast_to(np.nan, (count - skipped_count, self._column_count))
        update = self._process_block(missing, [])
        self._buffer.skip_frames(frame_count)
        self.index += skipped_count
        self._skipped_count += skipped_count
        return update

    def _build_event_update(self, events: list[TimedEvent]) -> Update:
        return self._process_block(np.empty((0, self._column_count or 1)), events)

    def _process_block(self, block: Array, events: list[TimedEvent]) -> Update:
        if not self.channels:
            frames = self._model.allocate_frames(0, block.shape[1])
            results = np.empty((0, block.shape[1]), TEST_RESULT)
            return Update(frames, results, range(0), self._timing, self._selector, events)
        buffer, sample_count = self._buffer, len(block)
        frame_count = buffer.count_frames_after(buffer.withheld_count + sample_count)
        frames = self._model.allocate_frames(frame_count, self.channels)
        results = frames.scalars
        if self._detector:
            results = np.empty((frame_count, self.channels), TEST_RESULT)
        first, is_steady = buffer.frame_number, True
        if sample_count > self._chunk_length:
            for start in range(0, sample_count, self._chunk_length):
                chunk = block[start : start + self._chunk_length]
                is_steady &= self._process_chunk(chunk, frames, results, first, events)
        elif sample_count or (self._is_closed and buffer.withheld_count):
            is_steady = self._process_chunk(block, frames, results, first, events)
        numbers: range | Array = range(first, buffer.frame_number)
        if len(numbers) < frame_count:  # the last ones wait for the samples after a gap
            frames, results = frames.select_frames(slice(len(numbers))), results[: len(numbers)]
        if not is_steady:
            has_samples = (results["state"] != ChannelState.GAP).any(axis=1)
            if not has_samples.all():
                frames, results = frames.select_frames(has_samples), results[has_samples]
                numbers = first + np.flatnonzero(has_samples)
        self._frame_count += len(numbers)
        return Update(frames, results, numbers, self._timing, self._selector, events)

    def _process_chunk(
        self,
        chunk: Array,
        frames: ModelFrames,
        results: Array,
        first_frame: int,
        events: list[TimedEvent],
    ) -> bool:
        """Run all stages on `chunk`. Return whether its frames have no gap or change of state.

        `frames` and `results` are those of the whole push, whose first frame is `first_frame`.
        """
        buffer, is_steady = self._buffer, True
        timed_events: list[TimedEvent] = []
        if not buffer.append_samples(chunk) or self._gaps.is_open:
            self._gaps.scan_block(chunk[:, : self.channels], self.index)
            self._filler.fill_gaps(buffer, is_final=self._is_closed)
            timed_events += self._gaps.take_gaps(buffer.end_index)
        self.index += len(chunk)
        if (frame_count := buffer.count_frames_after(0)) < len(results):
            row = buffer.frame_number - first_frame
            rows = slice(row, row + frame_count)
            frames, results = frames.select_frames(rows), results[rows]
        if frame_count:
            self._model.fit_frames(buffer, frames, timed_events)
        if self._detector:  # a slow sensor's alarm must not wait for a frame
            timed_events += self._detector.detect_events(buffer, frames, results)
        if self._bounds or self._alarms:
            timed_events += self._limits.scan_samples(buffer)
        if frame_count:
            is_steady = self._states.accept_if_steady(results)
            if not is_steady:
                timed_events += self._states.find_changes(buffer, results)
            timed_events += self._orders.find_changes(buffer.frame_number, frames.scalars)
        if self._has_trends:
            self._trends.add_block(
                buffer, results.tobytes() if self._detector else b"", timed_events
            )
        if frame_count:
            buffer.advance_frames(frame_count)
        if timed_events or self._alarms:
            self._emit_events(timed_events, events)
        return is_steady

    def _emit_events(self, timed_events: list[TimedEvent], events: list[TimedEvent]) -> None:
        # The order of the samples that raised them does not depend on how the input was split.
        events += self._alarms.process_events(sorted(timed_events, key=itemgetter(0)), self._buffer)
        self._detection_count += sum(isinstance(event, Detection) for _, event in timed_events)


def _move_column_last(block: Array, column: int) -> Array:
    """Return `block` (n, columns) with `column` moved to the end."""
    columns = list(range(block.shape[1]))
    check_input(len(columns) > 1, "samples need a channel besides that of the speed")
    check_input(column in columns, f"samples have no channel {column}")
    return block[:, sorted(columns, key=lambda other: other == column)]
