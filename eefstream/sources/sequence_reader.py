"""Reads a sequence of files as one stream, with the recorder's clock."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from eefstream.errors import InputError, check_input, format_error
from eefstream.formats.options import log_warning_once
from eefstream.formats.registry import read_file_blocks
from eefstream.setting_groups import InputSettings
from eefstream.sources.recordings import Recording
from eefstream.sources.sequence_plan import MAX_CLOCK_DRIFT, STAMP_RESOLUTION_SECONDS
from eefstream.states import ConnectionState
from eefstream.streams import Block, SourceFile, StreamStateChange
from eefstream.text import escape_control_characters

log = logging.getLogger(__name__)

_MAX_STAMP_ERROR_SECONDS = 2.0  # of two rounded stamps


def _annotate_block(block: Block, recording: Recording) -> Block:
    """Return `block` with its file, and with the file's start time unless it has a clock."""
    duration_seconds = block.length / block.rate if block.length and block.rate else None
    file = SourceFile(escape_control_characters(recording.path), 0.0, duration_seconds)
    if block.epoch is None and recording.start_time is not None:
        description = f"{block.description}, start time from {recording.time_origin}"
        return replace(block, file=file, epoch=recording.start_time, description=description)
    if recording.time_origin == "--start-time":
        log_warning_once("--start-time: not applied to a file that has its own timestamps")
    return replace(block, file=file)


class _FileJoiner:
    """Shifts the blocks of consecutive files to one sample index."""

    def __init__(self) -> None:
        self._end_index = self._first_index = 0
        self._layout: tuple[float, int] | None = None  # the rate and the channel count
        self._end_time = self._file_end_time = 0.0  # Unix times by the stream's and file's clocks
        self._clock_offset_seconds = self._file_seconds = 0.0

    def start_file(self, block: Block, pause_seconds: float, has_own_clock: bool) -> None:
        """Position the file that begins with `block`, `pause_seconds` after the previous one."""
        assert block.epoch is not None  # a file without a start time joins no sequence
        is_first = not self._end_index
        lag_seconds = block.epoch - self._end_time
        # Samples are also missing if the previous file was shorter than its header states.
        max_error_seconds = _MAX_STAMP_ERROR_SECONDS + MAX_CLOCK_DRIFT * self._file_seconds
        is_after_loss = block.epoch - self._file_end_time > max_error_seconds
        has_gap = not is_first and bool(pause_seconds or is_after_loss)
        gap_length = max(round(lag_seconds * block.rate), 0) if has_gap else 0
        self._first_index = self._end_index + gap_length
        # The sample count is more exact than a whole-second stamp, until the clocks drift apart.
        is_stamp_rounded = not has_own_clock and abs(lag_seconds) < STAMP_RESOLUTION_SECONDS
        self._clock_offset_seconds = -lag_seconds if is_stamp_rounded and not has_gap else 0.0

    def shift_block(self, block: Block) -> Block:
        """Return `block` of the current file with the index, clock and length of the stream."""
        assert block.epoch is not None
        assert block.file is not None
        layout = block.rate, block.samples.shape[1]
        self._layout = self._layout or layout
        check_input(
            layout == self._layout,
            f"{block.file.path} changes to {layout[0]:g} Hz and {layout[1]} channels, "
            "unlike the other files of its recorder: track it separately",
        )
        start_seconds = self._first_index / block.rate
        self._end_index = self._first_index + block.end
        self._file_seconds = block.end / block.rate
        self._file_end_time = block.epoch + self._file_seconds
        self._end_time = self._file_end_time + self._clock_offset_seconds
        return replace(
            block,
            index=self._first_index + block.index,
            epoch=block.epoch + self._clock_offset_seconds - start_seconds,
            length=block.length and self._first_index + block.length,
            file=block.file._replace(start_seconds=start_seconds),
        )


def read_sequence(
    sequence: list[Recording], settings: InputSettings, working_directory: Path = Path()
) -> Iterator[Block | StreamStateChange]:
    """Yield the files of `sequence`, read with `settings`, as a stream named after the first.

    Relative paths are in `working_directory`. If one of several files fails, it is logged and
    leaves a gap, and `InputError` is raised after the last file.
    """
    stream = sequence[0].stream
    if len(sequence) == 1:
        for item in read_file_blocks(working_directory / sequence[0].path, stream, settings):
            yield _annotate_block(item, sequence[0]) if isinstance(item, Block) else item
        return
    joiner, failure_count, dropped_count = _FileJoiner(), 0, 0
    for recording in sequence:
        items = read_file_blocks(working_directory / recording.path, stream, settings)
        try:
            for number, item in enumerate(items):
                if not isinstance(item, Block):
                    dropped_count += item.bad_messages
                    continue
                block = _annotate_block(item, recording)
                if number == 0:
                    joiner.start_file(block, recording.pause_seconds, item.epoch is not None)
                yield joiner.shift_block(block)
        except (InputError, OSError) as error:
            failure_count += 1
            log.warning("%s", format_error(error))
    if dropped_count:
        yield StreamStateChange(stream, ConnectionState.ENDED, bad_messages=dropped_count)
    check_input(
        not failure_count,
        f"{failure_count:,} of the {len(sequence):,} files from {sequence[0].path} on failed",
    )
