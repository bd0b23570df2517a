"""The kernel that merges the tracks of all zones into one list of lines.

Zones overlap, so one line can have a track in several. One of them is the line's source. A short
window follows a strong or wandering line, and a long one measures a weak and steady line, or
resolves several. A line keeps its id when its source changes.
"""

import math
from typing import NamedTuple

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.kernels.jit import compile_kernel, register_helper
from eefstream.models.tones.line_tracker import CANDIDATE, EVICTION_SNR_RATIO, Candidates
from eefstream.models.tones.tracks import CONFIRMATION_SCORE
from eefstream.states import ChannelState

LINE = np.dtype(
    [
        ("source", CANDIDATE),
        ("id", "i8"),
        ("start_index", "f8"),  # as in CANDIDATE
        ("known_index", "i8"),  # sample index at the end of the frame of its latest event
        ("is_lost", "?"),  # it then stays until no zone's window contains it
        ("low_hz", "f8"),  # this and the next: the range of its recent frequencies
        ("high_hz", "f8"),
        ("detection_count", "f8"),  # frames, over which the next three are taken
        ("mean_hz", "f8"),
        ("squared_deviations", "f8"),  # sum, in Hz squared
        ("error_variances", "f8"),  # the part of that sum which noise explains
    ],
    align=True,
)
MERGER_STATE = np.dtype(
    [
        ("line_count", "i8"),  # with the lost ones
        ("last_id", "i8"),
        ("elapsed_windows", "f8"),  # without gaps
    ],
    align=True,
)

_MIN_CONFIRMATION_WINDOWS = 3  # until then, the absence of lines is no evidence for order 0
_MAIN_LOBE_BINS = 2.0  # half its width under a Hann taper
_MIN_SEPARATION_BINS = 2.5
_MAX_JUMP_BINS = 10.0  # from a track that has lost its peak to the one that continues its line
# Below it, a peak can be a resonance, and a longer window decides whether there is a line.
_RELIABLE_PROMINENCE = 20.0
_MIN_RELIABLE_BIN = 32  # below it, a resonance of a given Q is as narrow as a line
_PRECISE_SNR = 200.0  # above it, a longer window is not needed to measure the frequency
# Fractions of a track's power that the tracks of longer windows have within its main lobe.
_RESOLVED_FRACTION, _UNRESOLVED_FRACTION, _NEGLIGIBLE_FRACTION = 0.6, 0.25, 0.03
_ERROR_VARIANCE = 0.6  # of a frequency in bins, times the SNR; by simulation


class MergerConfig(NamedTuple):
    """The settings of `merge_lines`."""

    window: int  # samples
    hop: int  # samples
    max_lines: int
    longest_window: int  # samples
    overlap_hz: Floats  # (zones,): the frequency below which the next zone overlaps each


class LineOutput(NamedTuple):
    """The results of `merge_lines`: the arrays of `SinusoidFrames`, and one channel's events."""

    scalars: Array
    peaks_hz: Floats
    amplitudes: Floats
    glr: Floats  # of each line alone
    scores: Floats  # of each line alone
    events: Array  # (2 * max_lines * frames,) of LINE, as they were when they appeared or were lost


def compute_width(line: np.void) -> float:
    """Return the width in Hz of `line`, a `LINE`: that of a linear sweep of the same variance."""
    excess = max(line["squared_deviations"] - line["error_variances"], 0.0)
    return math.sqrt(12 * excess / max(line["detection_count"], 1.0))


@register_helper
def _get_snr(candidate: np.void) -> float:
    return float(candidate["mean_power"] / candidate["floor"])


@register_helper
def _is_reliable(candidate: np.void, margin: float = 1.0) -> bool:
    """Return whether `candidate` is too prominent for a resonance, times `margin`."""
    low_ratio = max(_MIN_RELIABLE_BIN * candidate["bin_width_hz"] / candidate["hz"], 1.0)
    return bool(candidate["mean_prominence"] > margin * _RELIABLE_PROMINENCE * low_ratio**2)


@register_helper
def _is_source(line: np.void, candidate: np.void) -> bool:
    source = line["source"]
    is_same = source["zone"] == candidate["zone"] and source["track_id"] == candidate["track_id"]
    return bool(is_same and not line["is_lost"])


@register_helper
def _is_in_main_lobe(coarse: np.void, fine: np.void) -> bool:
    """Return whether `fine` is from a longer window than `coarse`, and in its main lobe."""
    is_near = abs(fine["hz"] - coarse["hz"]) < _MAIN_LOBE_BINS * coarse["bin_width_hz"]
    return bool(is_near and fine["zone"] > coarse["zone"])


@register_helper
def _find_line(lines: Array, candidate: np.void) -> int:
    """Return the index of the line whose source is `candidate`, or -1."""
    for i in range(len(lines)):
        if _is_source(lines[i], candidate):
            return i
    return -1


@register_helper
def _set_source(line: np.void, candidate: np.void) -> None:
    line["source"] = candidate


@register_helper
def _refine_source(line: np.void, lines: Array, candidates: Array, zone: int) -> None:
    """Move `line` to `zone`, if its longer window resolves several lines or measures it better."""
    source, best, count, power = line["source"], -1, 0, 0.0
    for j in range(len(candidates)):
        fine = candidates[j]
        if fine["zone"] == zone and fine["is_detected"] and _is_in_main_lobe(source, fine):
            count, power = count + 1, power + min(fine["power"], fine["mean_power"])
            is_best = best < 0 or fine["mean_power"] > candidates[best]["mean_power"]
            if is_best and _find_line(lines, fine) < 0:
                best = j
    is_resolved = source["is_detected"] and power > _RESOLVED_FRACTION * source["mean_power"]
    is_improved = is_resolved and (count > 1 or _get_snr(source) < _PRECISE_SNR)
    if best >= 0 and (is_improved or not _is_reliable(source, 0.5)):
        _set_source(line, candidates[best])


@register_helper
def _update_statistics(config: MergerConfig, line: np.void) -> None:
    source = line["source"]
    hz, decay = source["hz"], min(config.hop / (2 * config.longest_window), 1.0)
    line["low_hz"] = min(line["low_hz"] + decay * (hz - line["low_hz"]), hz)
    line["high_hz"] = max(line["high_hz"] + decay * (hz - line["high_hz"]), hz)
    if source["is_detected"]:
        deviation = hz - line["mean_hz"]
        line["detection_count"] += 1
        line["mean_hz"] += deviation / line["detection_count"]
        line["squared_deviations"] += deviation * (hz - line["mean_hz"])
        noise_ratio = source["floor"] / source["power"]
        line["error_variances"] += _ERROR_VARIANCE * noise_ratio * source["bin_width_hz"] ** 2


@register_helper
def _is_masked(lines: Array, candidate: np.void) -> bool:
    """Return whether `candidate` is a line, or part of one, that a shorter window follows."""
    for i in range(len(lines)):
        line, source = lines[i], lines[i]["source"]
        margin = _MAIN_LOBE_BINS * source["bin_width_hz"]
        is_in_range = line["low_hz"] - margin < candidate["hz"] < line["high_hz"] + margin
        if is_in_range and source["zone"] < candidate["zone"]:
            return True
    return False


@register_helper
def _find_finer_line(lines: Array, candidate: np.void) -> int:
    """Return the index of the strongest line from a longer window that is `candidate`, or -1."""
    strongest, max_power = -1, _NEGLIGIBLE_FRACTION * candidate["mean_power"]
    for i in range(len(lines)):
        source = lines[i]["source"]
        is_open = not lines[i]["is_lost"]
        if is_open and source["mean_power"] > max_power and _is_in_main_lobe(candidate, source):
            strongest, max_power = i, source["mean_power"]
    return strongest


@register_helper
def _promote_source(lines: Array, candidate: np.void) -> None:
    """Make `candidate` the source of a line from a longer window that is strong or wanders."""
    index, count, power = _find_finer_line(lines, candidate), 0, 0.0
    if index < 0:
        return
    for i in range(len(lines)):
        source = lines[i]["source"]
        distance_bins = abs(source["hz"] - candidate["hz"]) / candidate["bin_width_hz"]
        if not lines[i]["is_lost"] and distance_bins < 2 * _MAIN_LOBE_BINS:
            count, power = count + 1, power + source["power"]
    is_wandering = power < _UNRESOLVED_FRACTION * candidate["mean_power"]
    if is_wandering or (count == 1 and _get_snr(candidate) > 2 * _PRECISE_SNR):
        _set_source(lines[index], candidate)


@register_helper
def _is_unclaimed(lines: Array, candidate: np.void) -> bool:
    """Return whether `candidate` has a peak now, and is neither a source nor masked."""
    is_live = candidate["score"] > 0 and candidate["is_detected"]
    return is_live and _find_line(lines, candidate) < 0 and not _is_masked(lines, candidate)


@register_helper
def _is_new_line(config: MergerConfig, lines: Array, candidate: np.void) -> bool:
    if len(config.overlap_hz) == 1:
        return candidate["score"] > 0 and _find_line(lines, candidate) < 0
    if not _is_unclaimed(lines, candidate) or _extend_line(config, lines, candidate):
        return False
    is_overlapped = candidate["hz"] < config.overlap_hz[candidate["zone"]]
    if is_overlapped and not _is_reliable(candidate):
        return False
    return _find_finer_line(lines, candidate) < 0


@register_helper
def _extend_line(config: MergerConfig, lines: Array, candidate: np.void) -> bool:
    """Return whether `candidate` belongs to an adjacent line, and is not a line of its own.

    If the source of that line has lost its peak, `candidate` replaces it.
    """
    for i in range(len(lines)):
        source = lines[i]["source"]
        distance_bins = abs(source["hz"] - candidate["hz"]) / source["bin_width_hz"]
        if lines[i]["is_lost"] or source["zone"] < candidate["zone"]:
            continue
        is_stale = candidate["end_index"] - source["end_index"] > config.longest_window / 4
        if is_stale and not source["is_detected"] and distance_bins < _MAX_JUMP_BINS:
            _set_source(lines[i], candidate)
            return True
        if distance_bins < _MIN_SEPARATION_BINS:
            return True
    return False


@register_helper
def _is_duplicate(lines: Array, line: np.void) -> bool:
    """Return whether `line` has moved onto another of `lines`, from a longer window."""
    source = line["source"]
    index = _find_finer_line(lines, source)
    if index < 0:
        return False
    fine = lines[index]["source"]
    is_near = abs(fine["hz"] - source["hz"]) < 0.5 * source["bin_width_hz"]
    return bool(is_near and fine["power"] > _RESOLVED_FRACTION * source["mean_power"])


@register_helper
def _find_weakest_line(lines: Array) -> tuple[int, int]:
    """Return the index of the open line with the lowest SNR, and the number of open lines."""
    weakest, count = -1, 0
    for i in range(len(lines)):
        if not lines[i]["is_lost"]:
            count += 1
            if weakest < 0 or _get_snr(lines[i]["source"]) < _get_snr(lines[weakest]["source"]):
                weakest = i
    return weakest, count


@register_helper
def _start_line(line: np.void, candidate: np.void, line_id: int, end_index: int) -> None:
    _set_source(line, candidate)
    line["id"], line["is_lost"], line["known_index"] = line_id, False, end_index
    line["start_index"] = candidate["start_index"]
    line["low_hz"] = line["high_hz"] = line["mean_hz"] = candidate["hz"]
    line["detection_count"] = line["squared_deviations"] = line["error_variances"] = 0.0


@register_helper
def _update_lines(config: MergerConfig, lines: Array, candidates: Array, end_index: int) -> None:
    """Update each open line from its source among `candidates`, or mark it as lost."""
    for j in range(len(candidates)):
        i = _find_line(lines, candidates[j])
        if i >= 0:
            _set_source(lines[i], candidates[j])
    for i in range(len(lines)):
        line = lines[i]
        if not line["is_lost"]:
            for zone in range(line["source"]["zone"] + 1, len(config.overlap_hz)):
                _refine_source(line, lines, candidates, zone)
            _update_statistics(config, line)
            if line["source"]["score"] <= 0 or _is_duplicate(lines, line):
                line["is_lost"], line["known_index"] = True, end_index


@register_helper
def _add_lines(
    config: MergerConfig, state: np.void, lines: Array, candidates: Array, end_index: int
) -> None:
    """Start a line for each of `candidates` that is none yet, up to `config.max_lines`."""
    for j in range(len(candidates)):
        candidate, count = candidates[j], state["line_count"]
        if count == len(lines) - 1 or not _is_new_line(config, lines[:count], candidate):
            continue
        weakest, open_count = _find_weakest_line(lines[:count])
        if open_count >= config.max_lines:
            evicted = lines[weakest]
            is_stronger = _get_snr(candidate) > EVICTION_SNR_RATIO * _get_snr(evicted["source"])
            if not is_stronger or evicted["known_index"] == end_index:
                continue
            evicted["is_lost"], evicted["known_index"] = True, end_index
        state["last_id"] += 1
        state["line_count"] += 1
        _start_line(lines[count], candidate, state["last_id"], end_index)


@register_helper
def _compact_lines(config: MergerConfig, state: np.void, lines: Array, end_index: int) -> None:
    """Delete the lost lines that no window contains any more, and sort the rest by frequency."""
    kept_count, scratch = 0, len(lines) - 1
    for i in range(state["line_count"]):
        source = lines[i]["source"]
        is_in_window = end_index < source["end_index"] + 1.5 * config.longest_window
        can_mask = source["zone"] < len(config.overlap_hz) - 1 and _is_reliable(source)
        if not lines[i]["is_lost"] or (is_in_window and can_mask):
            lines[scratch] = lines[i]
            index = kept_count
            while index and lines[scratch]["source"]["hz"] < lines[index - 1]["source"]["hz"]:
                lines[index] = lines[index - 1]
                index -= 1
            lines[index] = lines[scratch]
            kept_count += 1
    state["line_count"] = kept_count


@register_helper
def _write_lines(
    config: MergerConfig, state: np.void, lines: Array, output: LineOutput, cell: tuple[int, int]
) -> None:
    """Write the open ones of `lines` to `output` at `cell`, a frame and a channel."""
    frame, channel = cell
    order = 0
    for i in range(state["line_count"]):
        source = lines[i]["source"]
        if not lines[i]["is_lost"]:
            output.peaks_hz[frame, channel, order] = source["hz"]
            output.amplitudes[frame, channel, order] = math.sqrt(source["power"])
            order += 1
            output.glr[frame, channel, order] = 2 * source["power"] / source["floor"]
            output.scores[frame, channel, order] = source["score"]
    output.scalars[frame, channel]["order"] = order
    if order or state["elapsed_windows"] >= _MIN_CONFIRMATION_WINDOWS:
        for absent in range(order + 1, config.max_lines + 1):
            output.scores[frame, channel, absent] = -CONFIRMATION_SCORE


@compile_kernel
def merge_lines(
    config: MergerConfig,
    states: Array,
    all_lines: Array,
    candidates: Candidates,
    output: LineOutput,
    first_cell: tuple[int, int],
) -> int:
    """Merge one channel's `candidates` into `output`, and return the number of events.

    `states` is (channels,) of MERGER_STATE, and `all_lines` (channels, capacity) of LINE, whose
    last is scratch. `first_cell` is the first frame's number in the stream, and the channel.
    """
    first_frame, channel = first_cell
    state, lines, event_count = states[channel], all_lines[channel], 0
    for frame in range(len(candidates.counts)):
        if output.scalars[frame, channel]["state"] == ChannelState.GAP.value:
            continue
        end_index = (first_frame + frame) * config.hop + config.window
        current = candidates.records[frame][: candidates.counts[frame]]
        _update_lines(config, lines[: state["line_count"]], current, end_index)
        _add_lines(config, state, lines, current, end_index)
        for j in range(len(current)):
            if _is_reliable(current[j]) and _is_unclaimed(lines[: state["line_count"]], current[j]):
                _promote_source(lines[: state["line_count"]], current[j])
        for i in range(state["line_count"]):
            if lines[i]["known_index"] == end_index:
                output.events[event_count] = lines[i]
                event_count += 1
        _compact_lines(config, state, lines, end_index)
        state["elapsed_windows"] += config.hop / config.window
        _write_lines(config, state, lines, output, (frame, channel))
    return event_count
