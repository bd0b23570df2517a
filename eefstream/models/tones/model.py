"""The tones model: the order is the number of spectral lines that are tracked."""

import math

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.framing.frame_buffer import FrameBuffer
from eefstream.framing.geometry import resolve_hop, resolve_window
from eefstream.kernels.jit import compile_kernel
from eefstream.kernels.simd import LANES, broadcast_scalar, get_pointer, load_lanes, sum_lanes
from eefstream.models.base import ModelConfig
from eefstream.models.frames import ModelFrames
from eefstream.models.sinusoids import MAX_HOPS_PER_WINDOW, MAX_WINDOW, SinusoidModel
from eefstream.models.tones.families import FamilyFrames, FamilyTracker
from eefstream.models.tones.line_merger import (
    LINE,
    MERGER_STATE,
    LineOutput,
    MergerConfig,
    compute_width,
    merge_lines,
)
from eefstream.models.tones.line_tracker import (
    CANDIDATE,
    CHANNEL_STATE,
    Candidates,
    LineState,
    track_lines,
)
from eefstream.models.tones.tracks import CONFIRMATION_SCORE, TRACK
from eefstream.models.tones.zones import build_zones, choose_factor
from eefstream.records import Line, TimedEvent
from eefstream.states import ChannelState

_DEFAULT_MAX_LINES = 64


@compile_kernel
def _compute_variances(
    samples: Floats, start_column: int, config: MergerConfig, variances: Floats
) -> None:
    """Set order 0 of `variances` (frames, channels, orders) to the variance of each window."""
    window, vector_count = config.window, config.window & -LANES
    for frame in range(variances.shape[0]):
        for channel in range(variances.shape[1]):
            x = get_pointer(samples, channel * samples.shape[1] + start_column + frame * config.hop)
            sums = squares = broadcast_scalar(0.0)
            for n in range(0, vector_count, LANES):
                deviations = load_lanes(x, n) - x[0]  # a large mean would cost precision
                sums, squares = sums + deviations, squares + deviations * deviations
            total, square_total = sum_lanes(sums), sum_lanes(squares)
            for n in range(vector_count, window):
                total, square_total = total + (x[n] - x[0]), square_total + (x[n] - x[0]) ** 2
            variances[frame, channel, 0] = square_total / window - (total / window) ** 2


class TonesModel(SinusoidModel):
    """Tracks the lines of each channel, and raises a `Line` when one appears or is lost."""

    uses_band = True
    window_scale = 3.2
    is_order_steady = True
    state_names = (
        "_zone_states",
        "_tracks",
        "_tails",
        "_last_frame",
        "_merger_states",
        "_lines",
        "_families",
    )

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config, _DEFAULT_MAX_LINES)
        if config.window is None and config.band is not None:
            self._fit_window_to_band(config.band[1])
        self._zones = build_zones(self)
        self.history = max(zone.history for zone in self._zones)
        self._merger_config = MergerConfig(
            window=self.window,
            hop=self.hop,
            max_lines=self.max_order,
            longest_window=self._zones[-1].window,
            overlap_hz=np.array([*(zone.high_hz for zone in self._zones[1:]), 0.0]),
        )

    def _fit_window_to_band(self, high_hz: float) -> None:
        """Lengthen the window to the default of the rate that a band up to `high_hz` needs."""
        config, limit = self.config, MAX_WINDOW
        if config.hop is not None:
            limit = min(limit, MAX_HOPS_PER_WINDOW * self.hop)
        factor = choose_factor(config.rate, high_hz)
        window = factor * resolve_window(config.rate / factor, None, None, self.window_scale)
        self.window = max(min(window, 2 ** math.floor(math.log2(limit))), self.window)
        self.hop = resolve_hop(config.rate, config.hop, self.window)
        self.effective_length = self.window

    def allocate_state(self, channel_count: int) -> None:
        """Allocate the tracks and lines of `channel_count` channels."""
        zones, shape = self._zones, (len(self._zones), channel_count)
        max_tracks = max(zone.max_tracks for zone in zones)
        self._zone_states = np.zeros(shape, CHANNEL_STATE)
        self._tracks = np.zeros((*shape, max_tracks + 1), TRACK)
        self._tails = np.full((*shape, max(zone.tail_length for zone in zones)), np.nan)
        self._last_frame = -1
        self._merger_states = np.zeros(channel_count, MERGER_STATE)
        self._lines = np.zeros((channel_count, 3 * self.max_order + 1), LINE)
        self._families = FamilyTracker(self, channel_count)

    def allocate_frames(self, frame_count: int, channel_count: int) -> FamilyFrames:
        """Return uninitialised arrays for `frame_count` frames of `channel_count` channels."""
        return FamilyFrames(frame_count, channel_count, self.max_order)

    def fit_frames(
        self, buffer: FrameBuffer, frames: ModelFrames, events: list[TimedEvent]
    ) -> None:
        """Track the next windows of `buffer` into `frames` and `events`."""
        assert isinstance(frames, FamilyFrames)
        windows = buffer.get_windows(len(frames))
        frames.reset_results(windows, CONFIRMATION_SCORE)
        output = LineOutput(
            scalars=frames.scalars,
            peaks_hz=frames.peaks_hz,
            amplitudes=frames.amplitudes,
            glr=frames.glr,
            scores=frames.scores,
            events=np.empty(2 * self.max_order * len(frames), LINE),
        )
        with np.errstate(invalid="ignore", over="ignore"):
            samples = [
                zone.read_samples(buffer, len(frames), tail, self._last_frame)
                for zone, tail in zip(self._zones, self._tails, strict=True)
            ]
            for channel in range(len(windows)):
                is_valid = frames.scalars["state"][:, channel] != ChannelState.GAP.value
                candidates = self._track_zones(buffer, samples, is_valid, channel)
                count = merge_lines(
                    self._merger_config,
                    self._merger_states,
                    self._lines,
                    candidates,
                    output,
                    (buffer.frame_number, channel),
                )
                events += [self._build_event(line, channel) for line in output.events[:count]]
        _compute_variances(
            buffer.samples, buffer.start_column, self._merger_config, frames.variances
        )
        events += self._families.track_families(frames, buffer.frame_number)
        self._last_frame = buffer.frame_number + len(frames) - 1
        frames.accumulate_orders()
        frames.scores[:] = frames.scores.cumsum(axis=-1)
        frames.scalars["statistic"] = frames.scores.max(axis=-1)

    def close_events(self, index: int) -> list[TimedEvent]:
        """Return a last record for each line and family that is open at the sample `index`."""
        events = []
        for channel, count in enumerate(self._merger_states["line_count"]):
            lines = self._lines[channel, :count]
            lines = lines[~lines["is_lost"]]
            lines["is_lost"], lines["known_index"] = True, index
            events += [self._build_event(line, channel, is_cut_short=True) for line in lines]
        return events + self._families.close_families(index)

    def _track_zones(
        self, buffer: FrameBuffer, samples: list[Floats], is_valid: Array, channel: int
    ) -> Candidates:
        """Track `channel` through each zone's `samples`, in the frames that are `is_valid`."""
        shape = len(is_valid), 2 * self.max_order * len(self._zones)
        candidates = Candidates(np.empty(shape, CANDIDATE), np.zeros(len(is_valid), np.int64))
        for number, zone in enumerate(self._zones):
            spectra = zone.compute_spectra(samples[number][channel], buffer, is_valid)
            state = LineState(self._zone_states[number], self._tracks[number])
            track_lines(zone.config, state, zone.workspace, spectra, candidates, channel)
        return candidates

    def _build_event(self, line: np.void, channel: int, is_cut_short: bool = False) -> TimedEvent:
        """Return the record of `line`, a `LINE`. Its times are those of window centres."""
        rate, source, is_lost = self.config.rate, line["source"], line["is_lost"]
        known_index = int(line["known_index"])
        record = Line(
            id=int(line["id"]),
            t=known_index / rate,
            state="lost" if is_lost else "appeared",
            start=float(line["start_index"]) / rate,
            hz=float(source["hz"]),
            amplitude=math.sqrt(source["mean_power" if is_lost else "power"]),
            end=float(source["end_index"]) / rate if is_lost else None,
            width_hz=compute_width(line),
            cut_short=is_cut_short,
            stream=self.config.stream,
            channel=channel,
        )
        return TimedEvent(known_index, record)
