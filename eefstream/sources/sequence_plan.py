"""Groups files into sequences: consecutive files of one recorder, which are one stream."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from eefstream.errors import InputError
from eefstream.formats.options import log_warning_once
from eefstream.formats.registry import SOUND_SUFFIXES, read_file_blocks
from eefstream.formats.timestamps import parse_timezone
from eefstream.setting_groups import InputSettings
from eefstream.sources.recordings import (
    Recording,
    assign_stream_names,
    identify_recording,
    parse_start_time,
)
from eefstream.streams import Block

log = logging.getLogger(__name__)

STAMP_RESOLUTION_SECONDS = 1.0
_MAX_PAUSE_SECONDS = 86_400  # a longer pause is taken to be a new deployment
MAX_CLOCK_DRIFT = 2e-4  # of the sample clock, relative to the clock of the stamps
_MIN_SLIP_INTERVAL_SECONDS = 300  # a stamp that is 1 s late sooner than this marks a real pause
_ROUNDING_SECONDS = 1e-5


class _Extent(NamedTuple):
    """The Unix times that a file spans. `layout` must be equal throughout a stream."""

    recording: Recording
    start: float
    end: float
    layout: tuple[object, ...]
    resolution_seconds: float = STAMP_RESOLUTION_SECONDS

    @property
    def tolerance_seconds(self) -> float:
        """The largest error of `end` relative to the next file's start."""
        return self.resolution_seconds + MAX_CLOCK_DRIFT * (self.end - self.start)


@contextmanager
def _suppress_warnings() -> Iterator[None]:
    """A reader's warnings are logged when the file is tracked, and must not appear twice."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(previous_level)
        log_warning_once.cache_clear()  # a suppressed message has not been logged yet


def _read_header_extent(recording: Recording) -> _Extent | None:
    """Return the extent of a sound file whose header states a plausible length."""
    import soundfile

    start = recording.start_time
    with suppress(soundfile.LibsndfileError), Path(recording.path).open("rb") as file:
        header = soundfile.info(file)
        if start is not None and 0 < header.duration < _MAX_PAUSE_SECONDS:
            layout = header.samplerate, header.channels, ()
            return _Extent(recording, start, start + header.duration, layout)
    return None


def _scan_extent(recording: Recording, settings: InputSettings) -> _Extent | None:
    """Read the whole file. Return None unless it is a single stream with a known start."""
    extent = None
    for block in read_file_blocks(Path(recording.path), recording.stream, settings):
        if not isinstance(block, Block) and block.bad_messages:
            continue  # the final count of dropped rows, which is no change of rate
        if not isinstance(block, Block) or block.has_sibling_streams:
            return None
        epoch = recording.start_time if block.epoch is None else block.epoch
        if epoch is None:
            return None
        resolution_seconds = STAMP_RESOLUTION_SECONDS if block.epoch is None else 0.5 / block.rate
        start = extent.start if extent else epoch
        layout = block.rate, block.samples.shape[1], block.names
        extent = _Extent(
            recording, start, epoch + block.end / block.rate, layout, resolution_seconds
        )
    return extent


def _measure_extent(recording: Recording, settings: InputSettings) -> _Extent | None:
    with suppress(InputError, OSError), _suppress_warnings():  # tracking it reports the error
        is_sound = Path(recording.path).suffix.lower() in SOUND_SUFFIXES
        if is_sound and (extent := _read_header_extent(recording)):
            return extent
        # A sound header's channel count is that before the selection.
        all_channels = msgspec.structs.replace(settings, column=[])
        return _scan_extent(recording, all_channels if is_sound else settings)
    return None


def _find_overlapping(extents: list[_Extent]) -> set[Recording]:
    """Return the files that overlap another. `extents` are sorted by start."""
    overlapping: set[Recording] = set()
    latest = extents[0]
    for extent in extents[1:]:
        if extent.start == latest.start or extent.start < latest.end - latest.tolerance_seconds:
            overlapping |= {latest.recording, extent.recording}
        latest = max(latest, extent, key=lambda candidate: candidate.end)
    return overlapping


def _measure_pause(previous: _Extent, extent: _Extent, contiguous_since: float) -> float:
    """Return the seconds between two files, or 0 if the stamps' error can explain them."""
    pause_seconds = extent.start - previous.end
    can_slip = previous.end - contiguous_since >= _MIN_SLIP_INTERVAL_SECONDS
    tolerance_seconds = previous.tolerance_seconds if can_slip else previous.resolution_seconds
    return pause_seconds if pause_seconds > tolerance_seconds - _ROUNDING_SECONDS else 0.0


def _split_extents(extents: list[_Extent]) -> list[list[Recording]]:
    """Return the sequences in `extents`, which have one recorder and layout."""
    extents = sorted(extents, key=lambda extent: extent.start)
    overlapping = _find_overlapping(extents)
    sequences: list[list[Recording]] = []
    previous, contiguous_since = None, 0.0
    for extent in extents:
        recording = extent.recording
        pause_seconds = _measure_pause(previous, extent, contiguous_since) if previous else math.inf
        max_pause_seconds = _MAX_PAUSE_SECONDS if recording.allows_pause else 0.0
        if pause_seconds > max_pause_seconds or recording in overlapping:
            sequences.append([recording])
        else:
            sequences[-1].append(recording._replace(pause_seconds=pause_seconds))
        if pause_seconds:
            contiguous_since = extent.start
        previous = None if recording in overlapping else extent
    return sequences


def _group_recordings(
    recordings: list[Recording], settings: InputSettings
) -> Iterator[list[Recording]]:
    file_counts = Counter(recording.recorder for recording in recordings)
    extents_by_recorder: dict[object, list[_Extent]] = defaultdict(list)
    for recording in recordings:
        has_peers = recording.recorder is not None and file_counts[recording.recorder] > 1
        if has_peers and (extent := _measure_extent(recording, settings)):
            extents_by_recorder[recording.recorder, extent.layout].append(extent)
        else:
            yield [recording]
    for extents in extents_by_recorder.values():
        yield from _split_extents(extents)


def _move_sequence(sequence: list[Recording], start_time: float) -> list[Recording]:
    """Return `sequence` starting at the Unix time `start_time`, with its intervals unchanged."""
    first_time = sequence[0].start_time or 0.0
    return [
        recording._replace(
            start_time=start_time + ((recording.start_time or 0.0) - first_time),
            time_origin="--start-time",
        )
        for recording in sequence
    ]


def find_sequences(
    paths: list[str], settings: InputSettings, stream_names: dict[str, str] | None = None
) -> list[list[Recording]]:
    """Return the files of each stream in time order. Streams keep the order of `paths`.

    `settings` holds the format options, the time zone and any start time. `stream_names` is the
    result of `assign_stream_names`, if `paths` are only some of the run's files.
    """
    zone, start_time = parse_timezone(settings.timezone), parse_start_time(settings)
    stream_names = stream_names or assign_stream_names(paths)
    recordings = [identify_recording(path, stream_names[path], zone) for path in paths]
    index_by_path = {path: index for index, path in enumerate(paths)}
    sequences = sorted(
        _group_recordings(recordings, settings), key=lambda files: index_by_path[files[0].path]
    )
    if start_time is None:
        return sequences
    if len(sequences) > 1:
        log.warning("--start-time is applied to each of %d separate streams", len(sequences))
    return [_move_sequence(sequence, start_time) for sequence in sequences]
