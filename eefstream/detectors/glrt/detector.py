"""The default detector: owns each channel's state, and runs the kernel over it."""

import math
from functools import partial
from typing import Any, ClassVar

import numpy as np

from eefstream.arrays import Array
from eefstream.detectors.base import Detector, DetectorConfig
from eefstream.detectors.event_merger import EventMerger
from eefstream.detectors.findings import Family
from eefstream.detectors.glrt.background import (
    Background,
    SavedChannel,
    SavedState,
    build_background,
)
from eefstream.detectors.glrt.background_state import (
    export_channel,
    export_constant_channel,
    find_learned_channels,
    import_channel,
)
from eefstream.detectors.glrt.config import (
    GlrtSettings,
    build_bin_tables,
    build_config,
    choose_window,
    compute_fade_length,
    compute_warm_up_length,
)
from eefstream.detectors.glrt.kernel import scan_channels
from eefstream.detectors.glrt.state import SEASON_DAYS, Mode, allocate_channels
from eefstream.detectors.onset_picker import SEARCH_WINDOWS
from eefstream.detectors.recovery import RecoveryTest
from eefstream.detectors.trigger import TRIGGER, close_triggers, compute_log_capacity
from eefstream.errors import check_input
from eefstream.framing.frame_buffer import FrameBuffer
from eefstream.framing.geometry import compute_band_bins
from eefstream.kernels.fft import build_fft_table
from eefstream.kernels.thread_pool import map_channel_ranges
from eefstream.models.frames import ModelFrames
from eefstream.quantities import parse_band
from eefstream.records import TimedEvent

_SLOW_HISTORY = 2048  # samples; a slow sensor's onset can lie many windows before its alarm
_MIN_ALARM_INTERVAL = 16  # in fade lengths; more frequent events would merge


class GlrtDetector(Detector):
    """Tests a stream against a `background`, or against one that it learns as it goes.

    With `learn`, it raises no alarms and averages the whole stream. `sample_scale` is the factor by
    which the samples were multiplied, and keeps the estimate of their quantisation step valid.
    """

    option_defaults: ClassVar[dict[str, Any]] = {
        "background": None,
        "learn": False,
        "sample_scale": 1.0,
    }
    uses_band = True
    state_names: tuple[str, ...] = ("_states", "_vectors", "_slot_means", "_merger")

    def __init__(
        self,
        config: DetectorConfig,
        background: Background | None = None,
        learn: bool = False,
        sample_scale: float = 1.0,
    ) -> None:
        check_input(
            0 < sample_scale < math.inf, f"sample_scale must be above 0, got {sample_scale}"
        )
        self._sample_scale = sample_scale
        self._mode = Mode.LEARN if learn else Mode.ADAPT
        self._saved_states = background.list_states() if background else []
        if background:
            check_input(not learn, "learn=True starts from no data, so background must be None")
            check_input(
                math.isclose(background.rate, config.rate, rel_tol=1e-3),
                f"the background was learned at {background.rate:g} Hz, "
                f"and {config.stream} is at {config.rate:g} Hz",
            )
            check_input(
                config.band in (None, background.band),
                f"the background is for another band: {background.band}, not {config.band}",
            )
            config = config._replace(band=parse_band(background.band), window=background.window)
            self._mode = Mode.HOLD
        config = config._replace(window=choose_window(config.window))
        super().__init__(config)
        compute_band_bins(config.band, config.window, config.rate)  # validates the band
        # One an hour is always allowed; a slow sensor just stays below it.
        self._fade_length = compute_fade_length(config.rate, config.window)
        interval = _MIN_ALARM_INTERVAL * self._fade_length
        limit = max(3600 * config.rate / interval, 1.0)
        check_input(
            config.false_alarms_per_hour <= limit,
            f"false_alarms_per_hour must be at most {limit:.4g} at {config.rate:g} Hz "
            f"(one per {interval:,} samples), got {config.false_alarms_per_hour:g}",
        )

    def allocate_state(self, channel_count: int) -> None:
        """Allocate the state of `channel_count` channels, and load the background into it."""
        rate, window = self.config.rate, self.config.window
        alarms_per_sample = min(
            self.config.false_alarms_per_hour / (3600 * rate),
            1 / (_MIN_ALARM_INTERVAL * self._fade_length),
        )
        self._settings = GlrtSettings(
            rate, window, self.config.band, self._mode, alarms_per_sample / channel_count
        )
        self._configs = build_config(self._settings)
        self._min_learning_count = max(
            7 * compute_warm_up_length(rate, window) // 4, 9 * window // 2
        )
        config = self._configs[0]
        tone_size = int(config["tone_size"])
        self.history = max(SEARCH_WINDOWS * window, tone_size) + window
        if config["is_slow"]:
            self.history = max(self.history, _SLOW_HISTORY)
        self._tables = build_fft_table(window), build_fft_table(tone_size), build_bin_tables(window)
        self._states, self._vectors = allocate_channels(channel_count, config)
        self._slot_means = np.zeros((channel_count, SEASON_DAYS * config["slots_per_day"]))
        self.lasting_length = int(config["trigger"]["lasting_length"])
        self._merger = EventMerger(
            self.config, self.lasting_length, self._fade_length, self.history
        )
        self._log, self._log_counter = np.empty(0, TRIGGER), np.zeros(1, np.int64)
        self._max_log_samples = -1
        if self._saved_states:
            self._load_channels(self._saved_states[0].channels, 0)

    def _build_configs(self, mode: Mode) -> Array:
        return build_config(self._settings._replace(mode=mode))

    def _create_channels(self, channels: list[SavedChannel] | None) -> tuple[Array, Array]:
        """Return the kernel's states and vectors that hold `channels`, or that learn if None."""
        channel_count = len(self._states)
        config = self._build_configs(Mode.LEARN if channels is None else Mode.HOLD)[0]
        states, vectors = allocate_channels(channel_count, config)
        if channels is not None:
            check_input(
                len(channels) == channel_count,
                f"the background has {len(channels)} channels, and the stream {channel_count}",
            )
            for channel, saved in enumerate(channels):
                import_channel(saved, states[channel], vectors[channel], config)
        return states, vectors

    def _load_channels(self, channels: list[SavedChannel] | None, index: int) -> None:
        """Restart the kernel at sample `index` with `channels`, or to learn if that is None."""
        self._states, self._vectors = self._create_channels(channels)
        quality = self._states["quality"]
        quality["next_index"] = quality["segment_start"] = index

    def detect_events(
        self, buffer: FrameBuffer, frames: ModelFrames, results: Array
    ) -> list[TimedEvent]:
        """Test the new samples of `buffer`, fill `results`, and return the new events."""
        start_index, end_index = buffer.append_index, buffer.end_index
        return self._scan_samples(buffer, frames.scalars, results, start_index, end_index)

    def _scan_samples(
        self,
        buffer: FrameBuffer,
        scalars: Array,
        results: Array,
        start_index: int,
        end_index: int,
        first_row: int = 0,
    ) -> list[TimedEvent]:
        """Test a range of the new samples, whose frames follow `first_row` other new frames."""
        first_frame_end = buffer.next_end_index + first_row * buffer.hop
        channel_count = len(self._states)
        if self._sample_scale != 1 and end_index > start_index:
            self._initialise_quanta(buffer.samples[:, start_index + buffer.column_offset])
        if end_index - start_index > self._max_log_samples:
            self._max_log_samples = end_index - start_index
            capacity = compute_log_capacity(self._max_log_samples, self._fade_length)
            self._log = np.empty(capacity * channel_count, TRIGGER)
        scan = partial(
            scan_channels,
            self._configs,
            self._tables,
            (self._states, self._vectors, self._slot_means),
            buffer.samples,
            (buffer.column_offset, start_index, end_index, first_frame_end, buffer.hop),
            scalars,
            results,
        )
        thread_count = buffer.count_threads(len(results))
        if thread_count == 1:
            count = scan(self._log, self._log_counter, 0, channel_count)
            return self._merger.process_transitions(buffer, self._log[:count]) if count else []

        def scan_range(start_channel: int, stop_channel: int) -> Array:
            log = self._log[start_channel * (len(self._log) // channel_count) :]
            return log[: scan(log, np.zeros(1, np.int64), start_channel, stop_channel)]

        logs = [
            log for log in map_channel_ranges(scan_range, channel_count, thread_count) if len(log)
        ]
        if not logs:
            return []
        return self._merger.process_transitions(buffer, np.concatenate(logs, dtype=TRIGGER))

    def _initialise_quanta(self, first_samples: Array) -> None:
        """Set the first estimate that `update_runs` would make for the unscaled samples."""
        quanta = self._states["quality"]["quantum"]
        if not quanta.all():
            magnitudes = np.abs(np.nan_to_num(first_samples, posinf=0.0, neginf=0.0))
            np.copyto(quanta, np.maximum(magnitudes / 16, self._sample_scale), where=quanta == 0)

    def close_events(self, buffer: FrameBuffer, end_index: int) -> list[TimedEvent]:
        """End the open events at sample `end_index`."""
        log = close_triggers(self._states["trigger"], end_index)
        return self._merger.process_transitions(buffer, log)

    def take_recovery_tests(self, event_id: int) -> list[RecoveryTest]:
        """Return a test for each channel of the lasting detection `event_id`, and forget them."""
        return self._merger.recovery_tests.pop(event_id, [])

    def export_background(self) -> Background:
        """Return what has been learned."""
        return build_background(self.config, [SavedState(1.0, None, self._export_channels())])

    def _export_channels(self, allows_all_constant: bool = False) -> list[SavedChannel]:
        states, config = self._states, self._configs[0]
        has_signal = find_learned_channels(states, self._min_learning_count)
        # Beside sensors that have signal, a setpoint or a flag may well be constant.
        may_be_constant = allows_all_constant or has_signal.any()
        is_usable = has_signal | (states["quality"]["is_stuck"] & may_be_constant)
        check_input(
            is_usable.all(),
            f"channel {is_usable.argmin()} has too little signal to learn from: "
            f"it takes {self._min_learning_count / self.config.rate:.3g} s",
        )
        stuck_values = states["trigger"]["findings"]["value_after"][:, Family.FLATLINE]
        return [
            export_channel(state, self._vectors[i], config)
            if has_signal[i]
            else export_constant_channel(
                state, config, stuck_values[i], state["quality"]["quantum"]
            )
            for i, state in enumerate(states)
        ]
