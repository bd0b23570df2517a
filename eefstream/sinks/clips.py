"""A WAV file of each detection, with a margin on both sides, within a disk budget."""

import io
import json
import logging
import tempfile
import textwrap
from collections import deque
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from eefstream.arrays import Array
from eefstream.errors import check_input
from eefstream.output_files import write_atomically
from eefstream.sinks.clip_buffer import Clip, ClipBuffer
from eefstream.sinks.clip_names import build_clip_name
from eefstream.sinks.full_disk import FullDiskGuard
from eefstream.sinks.writer import StreamWriter, Target
from eefstream.streams import Block, Output
from eefstream.transforms.calibration import restore_source_samples

log = logging.getLogger(__name__)

_MAX_COMMENT_LENGTH = 2000  # libsndfile does not read a comment of 2 KiB or more
_MAX_MARGIN_SECONDS = 3600


def _find_pcm_bit_depth(samples: Array) -> int | None:
    """Return the smallest PCM bit depth that represents `samples` exactly, if there is one."""
    if samples.size and -1 <= samples.min() <= samples.max() < 1:
        for bit_depth in (16, 24, 32):
            if not (samples * 2.0 ** (bit_depth - 1) % 1).any():
                return bit_depth
    return None


def _format_channel_comment(block: Block) -> str:
    """Return the source's numbers and names of the channels of `block`, as ASCII text."""
    comment = f"channels={list(block.channel_numbers)}"
    if block.names:
        comment += f" channel_names={json.dumps(block.names)}"
    return textwrap.shorten(comment, _MAX_COMMENT_LENGTH)


def _encode_wav(block: Block) -> bytes:
    """Return `block` as a WAV file: PCM, float32 or float64, whichever first is exact."""
    samples, rate = restore_source_samples(block), min(max(round(block.rate), 1), 2**31 - 1)
    if bit_depth := _find_pcm_bit_depth(samples):
        samples, subtype = (samples * 2.0**31).astype(np.int32), f"PCM_{bit_depth}"
    else:
        with np.errstate(over="ignore"):
            subtype = "FLOAT" if np.array_equal(samples.astype(np.float32), samples) else "DOUBLE"
    content = io.BytesIO()
    with soundfile.SoundFile(content, "w", rate, samples.shape[1], subtype, format="WAV") as file:
        file.write(samples)
        if block.channel_numbers:  # the file's channel indexes differ from the source's
            file.comment = _format_channel_comment(block)
    return content.getvalue()


def _has_same_samples(path: Path, content: bytes) -> bool:
    """Compare from the data chunk on, because a header can contain the time of writing."""
    data_chunk = content.partition(b"data")[2]
    return path.stat().st_size == len(content) and path.read_bytes().endswith(data_chunk)


class ClipWriter(StreamWriter[ClipBuffer]):
    """Never replaces or removes a file. Clips that exceed the budget are counted and skipped."""

    requires_block = True
    ignores_frames = True

    def __init__(self, target: Target) -> None:
        directory = Path(target.location)
        margin_seconds = target.settings.output.clip_seconds
        budget_mb = target.settings.output.clip_budget
        check_input(
            0 <= margin_seconds <= _MAX_MARGIN_SECONDS,
            f"--clip-seconds must be from 0 to {_MAX_MARGIN_SECONDS:,}, got {margin_seconds:g}",
        )
        check_input(budget_mb > 0, f"--clip-budget must be above 0 MB, got {budget_mb:g}")
        check_input(
            directory.is_dir() or not directory.exists(),
            f"{directory} is not a directory: choose another path for clips:",
        )
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()  # fails before tracking if it is read-only
        self._directory, self._margin_seconds = directory, margin_seconds
        self._budget_bytes, self._used_bytes = 1e6 * budget_mb, self._measure_used_bytes()
        self._guard = FullDiskGuard(target)
        self._skipped_count = self._failed_count = 0
        self._pending_clips: deque[Clip] = deque()

    def start_stream(self, output: Output) -> ClipBuffer:
        """Return an empty buffer for the stream of `output`."""
        assert output.update is not None  # clips are written in the process that tracks
        return ClipBuffer(output.update.rate, output.update.window, self._margin_seconds)

    def write_output(self, state: ClipBuffer, output: Output) -> None:
        """Add `output` to the buffer `state`, and queue the clips that it completes."""
        self._pending_clips += state.add_output(output)

    async def flush_batch(self) -> None:
        """Save the queued clips one at a time, which bounds the memory for their samples."""
        while self._pending_clips:
            clip = self._pending_clips.popleft()
            if not await self._guard.run_write(partial(self._save_clip, clip)):
                self._failed_count += 1

    async def finish_run(self) -> None:
        """Raise `InputError` if any clip was skipped."""
        check_input(
            not self._failed_count,
            f"{self._failed_count:,} clips were not written, because the disk was full",
        )
        check_input(
            not self._skipped_count,
            f"{self._skipped_count:,} clips were over the --clip-budget, and were not written",
        )

    def _measure_used_bytes(self) -> int:
        return sum(path.stat().st_size for path in self._directory.glob("*.wav") if path.is_file())

    def _find_unused_path(self, stem: str, content: bytes) -> Path | None:
        """Return a path that does not exist, or None if an earlier run has saved `content`."""
        path, copy_number = self._directory / f"{stem}.wav", 1
        while path.exists():
            if _has_same_samples(path, content):
                return None
            copy_number += 1
            path = self._directory / f"{stem}-{copy_number}.wav"
        return path

    def _save_clip(self, clip: Clip) -> None:
        content = _encode_wav(clip.extract_block())
        path = self._find_unused_path(Path(build_clip_name(clip.detection)).stem, content)
        if path is None:
            return
        if self._used_bytes + len(content) > self._budget_bytes:
            self._used_bytes = self._measure_used_bytes()  # files may have been deleted since
        if self._used_bytes + len(content) <= self._budget_bytes:
            write_atomically(path, content)
            self._used_bytes += len(content)
            return
        if not self._skipped_count:
            log.warning(
                "%s has reached --clip-budget (%g MB): delete clips, or raise the budget",
                self._directory,
                self._budget_bytes / 1e6,
            )
        self._skipped_count += 1
