"""The kernel that creates, confirms and deletes the tracks of one zone and channel."""

import math
from typing import NamedTuple

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.kernels.jit import compile_kernel, register_helper, register_inline
from eefstream.kernels.simd import Pointer, get_pointer
from eefstream.models.noise_floor import (
    FLOOR_REACH_BINS,
    Spectrum,
    estimate_noise_floor,
    is_peak,
    load_spectrum,
    map_spectrum,
    update_power,
)
from eefstream.models.tones.tracks import (
    CONFIRMATION_SCORE,
    DETECTION_SNR,
    Scoring,
    has_steady_peak,
    update_track,
)

CHANNEL_STATE = np.dtype(
    [
        ("track_count", "i8"),
        ("last_id", "i8"),  # of the most recently confirmed track
        ("end_index", "i8"),  # of the latest window, in decimated samples
    ],
    align=True,
)

CANDIDATE = np.dtype(  # a confirmed track, in units that do not depend on its zone
    [
        ("zone", "i8"),  # 0 has the shortest window
        ("track_id", "i8"),
        ("hz", "f8"),
        ("bin_width_hz", "f8"),
        ("power", "f8"),  # this and the next two: as in TRACK, in units of amplitude squared
        ("mean_power", "f8"),
        ("floor", "f8"),
        ("mean_prominence", "f8"),  # as in TRACK
        ("score", "f8"),  # at most 0 in the frame that deletes the track
        ("start_index", "f8"),  # sample index at the centre of the first window with a peak
        ("end_index", "f8"),  # the same for the last window with a peak
        ("is_detected", "?"),  # in the zone's latest window
    ],
    align=True,
)

EVICTION_SNR_RATIO = 4  # of a waiting track to the weakest line, when all lines are in use


class LineConfig(NamedTuple):
    """The settings of `track_lines`."""

    zone: int
    window: int  # decimated samples
    hop: int  # decimated samples
    factor: int  # of decimation
    centre_offset: float  # input samples from a window's centre to its end, with the filter's delay
    max_lines: int
    start_bin: int  # of the band
    stop_bin: int  # exclusive
    bin_width_hz: float
    scoring: Scoring


class LineState(NamedTuple):
    """The arrays that `track_lines` keeps from frame to frame."""

    channels: Array  # (channels,) of CHANNEL_STATE
    tracks: Array  # (channels, capacity) of TRACK, in ascending frequency; the last is scratch


class LineWorkspace(NamedTuple):
    """The scratch arrays of `track_lines`, which all channels share."""

    spectrum: Floats  # from `allocate_spectrum`
    is_free: Array  # (window / 2,): whether a bin is in the band and not yet associated
    priorities: Array  # (tracks,): from `_get_priority`


class ZoneSpectra(NamedTuple):
    """The input of `track_lines`: the zone's windows that end in consecutive frames."""

    dfts: Floats  # (windows, window + 2): real DFTs, as interleaved real and imaginary parts
    end_indices: Array  # (windows,): in decimated samples
    rows: Array  # (frames,): the window that ends in each frame, or -1


class Candidates(NamedTuple):
    """The confirmed tracks of all zones of one channel, in consecutive frames."""

    records: Array  # (frames, capacity) of CANDIDATE, in ascending zone
    counts: Array  # (frames,)


@register_helper
def _update_floor(spectrum: Spectrum, tracks: Array, min_floor: float) -> None:
    """Compute power and floor. The floor excludes lines, or a harmonic comb would raise it."""
    power, bin_count = spectrum.power, spectrum.size // 2
    update_power(spectrum)
    for j in range(len(tracks)):
        if tracks[j]["id"]:
            line_bin = int(tracks[j]["frequency"])
            for k in range(max(line_bin - 1, 1), min(line_bin + 3, bin_count)):
                power[k] = min(power[k], tracks[j]["floor"])
    estimate_noise_floor(spectrum, min_floor)
    update_power(spectrum)
    power[0], power[bin_count] = power[1], power[bin_count - 1]


@register_inline
def _start_track(track: np.void, spectrum: Spectrum, k: int, end_index: int) -> None:
    track["frequency"], track["score"], track["id"] = k, 0.0, 0
    track["mean_power"], track["floor"] = spectrum.power[k], spectrum.floor[k]
    track["mean_prominence"] = 0.0
    track["first_index"] = track["last_index"] = end_index


@register_inline
def _is_new_peak(spectrum: Spectrum, is_free: Pointer, k: int) -> bool:
    is_detected = spectrum.power[k] > DETECTION_SNR * spectrum.floor[k]
    return is_detected and is_free[k] and is_peak(spectrum.power, k, spectrum.size)


@register_helper
def _evict_weakest_line(tracks: Array, max_lines: int) -> int:
    """Zero the weakest line's score if a much stronger track is waiting. Return the line count."""
    line_count = weakest = 0
    weakest_snr, waiting_snr = math.inf, 0.0
    for j in range(len(tracks)):
        track = tracks[j]
        snr = track["mean_power"] / track["floor"]
        if track["id"]:
            line_count += 1
            if snr < weakest_snr:
                weakest, weakest_snr = j, snr
        elif track["score"] >= CONFIRMATION_SCORE:
            waiting_snr = max(waiting_snr, snr)
    if line_count >= max_lines and waiting_snr > EVICTION_SNR_RATIO * weakest_snr:
        tracks[weakest]["score"] = 0.0
    return line_count


@register_helper
def _confirm_tracks(config: LineConfig, state: np.void, tracks: Array) -> None:
    """Give an id to each track that has reached CONFIRMATION_SCORE, up to `config.max_lines`."""
    line_count = _evict_weakest_line(tracks, config.max_lines)
    for j in range(len(tracks)):
        track = tracks[j]
        is_confirmed = track["id"] == 0 and track["score"] >= CONFIRMATION_SCORE
        if track["id"] > 0 and track["score"] <= 0:
            line_count -= 1
        elif is_confirmed and line_count < config.max_lines:
            line_count += 1
            state["last_id"] += 1
            track["id"] = state["last_id"]


@register_helper
def _compact_tracks(tracks: Array, count: int) -> int:
    """Delete those of `count` tracks without score, and sort the rest. Return the new count."""
    kept_count, scratch = 0, len(tracks) - 1
    for j in range(count):
        if tracks[j]["score"] > 0:
            tracks[scratch] = tracks[j]
            index = kept_count
            while index and tracks[scratch]["frequency"] < tracks[index - 1]["frequency"]:
                tracks[index] = tracks[index - 1]
                index -= 1
            tracks[index] = tracks[scratch]
            kept_count += 1
    return kept_count


@register_helper
def _append_candidates(
    config: LineConfig, state: np.void, tracks: Array, candidates: Candidates, frame: int
) -> None:
    """Append the confirmed ones of `tracks` to the `candidates` of `frame`."""
    scale = 6 / config.window**2  # from Hann-tapered power to amplitude squared
    for j in range(state["track_count"]):
        track = tracks[j]
        if track["id"]:
            candidate = candidates.records[frame, candidates.counts[frame]]
            candidates.counts[frame] += 1
            candidate["zone"], candidate["track_id"] = config.zone, track["id"]
            candidate["hz"] = track["frequency"] * config.bin_width_hz
            candidate["bin_width_hz"], candidate["score"] = config.bin_width_hz, track["score"]
            candidate["power"], candidate["floor"] = scale * track["power"], scale * track["floor"]
            candidate["mean_power"] = scale * track["mean_power"]
            candidate["mean_prominence"] = track["mean_prominence"]
            candidate["start_index"] = track["first_index"] * config.factor - config.centre_offset
            candidate["end_index"] = track["last_index"] * config.factor - config.centre_offset
            candidate["is_detected"] = track["last_index"] == state["end_index"]


@register_helper
def _get_priority(config: LineConfig, track: np.void, spectrum: Spectrum) -> int:
    """Return the pass, 0 to 2, in which `track` takes its peak."""
    if not track["id"]:
        return 2
    # Lines are dense in a long window, where one that fades would take its neighbour's peak.
    return 1 if config.zone and not has_steady_peak(track, spectrum) else 0


@register_helper
def _update_tracks(
    config: LineConfig, state: np.void, tracks: Array, workspace: LineWorkspace, dft: Pointer
) -> None:
    """Update, start and confirm `tracks` with `dft`, of the window up to `state["end_index"]`."""
    spectrum = map_spectrum(workspace.spectrum, config.window)
    is_free = get_pointer(workspace.is_free, 0)
    end_index, count = state["end_index"], state["track_count"]
    min_floor = load_spectrum(spectrum, dft)
    # Bins that are far above the band have no effect on the floor within it.
    used_size = min(config.window, 2 * (config.stop_bin + FLOOR_REACH_BINS))
    _update_floor(map_spectrum(workspace.spectrum, used_size), tracks[:count], min_floor)
    for k in range(used_size // 2):
        is_free[k] = config.start_bin <= k < config.stop_bin
    priorities = workspace.priorities
    for j in range(count):
        priorities[j] = _get_priority(config, tracks[j], spectrum)
    for priority in range(3):
        for j in range(count):
            if priorities[j] == priority:
                update_track(tracks[j], spectrum, is_free, config.hop, end_index, config.scoring)
    for k in range(max(config.start_bin, 2), config.stop_bin):
        if _is_new_peak(spectrum, is_free, k) and count < len(priorities):
            _start_track(tracks[count], spectrum, k, end_index)
            update_track(tracks[count], spectrum, is_free, config.hop, end_index, config.scoring)
            count += 1
    _confirm_tracks(config, state, tracks[:count])
    state["track_count"] = count


@compile_kernel
def track_lines(
    config: LineConfig,
    line_state: LineState,
    workspace: LineWorkspace,
    spectra: ZoneSpectra,
    candidates: Candidates,
    channel: int,
) -> None:
    """Track `channel` of one zone through `spectra`, and append to each frame's `candidates`."""
    state, tracks = line_state.channels[channel], line_state.tracks[channel]
    for frame in range(len(spectra.rows)):
        row = spectra.rows[frame]
        if row >= 0:
            state["end_index"] = spectra.end_indices[row]
            dft = get_pointer(spectra.dfts, row * spectra.dfts.shape[1])
            _update_tracks(config, state, tracks, workspace, dft)
        _append_candidates(config, state, tracks, candidates, frame)
        if row >= 0:
            state["track_count"] = _compact_tracks(tracks, state["track_count"])
