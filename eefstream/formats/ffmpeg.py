"""Compressed sound, decoded packet by packet with PyAV so that damage becomes a gap."""

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import av
import numpy as np

from eefstream.arrays import Array
from eefstream.errors import InputError, check_input
from eefstream.formats.wav import check_same_layout, warn_truncated
from eefstream.formatting import format_duration
from eefstream.streams import BLOCK_SAMPLES, Block

log = logging.getLogger(__name__)

# No playlist formats and no protocols, so that a file cannot make FFmpeg open another resource.
_OPEN_OPTIONS = {"format_whitelist": "flac,ogg,mp3,aac,mov,matroska", "protocol_whitelist": "none"}
_FORMATS_WITHOUT_TIMESTAMPS = ("mp3", "aac")
_MIN_LENGTH_FRACTION = 0.99  # a stated length can include the encoder's delay and padding
_MIN_JUMP_FRAMES = 0.75  # smaller timestamp errors come from rounding and overlapping windows
_MAX_MISREAD_FRAMES = 8  # damaged bytes can decode as frames of another rate or channel count
_OPUS_RATES = (8000, 12_000, 16_000, 24_000, 48_000)
_OGG_HEADER_BYTES, _MAX_OGG_PAGE_BYTES, _OGG_END_FLAG = 27, 65_307, 4


@dataclass(frozen=True)
class _Segment:
    """Contiguous frames of one layout. `start_index` is in samples at `rate`."""

    start_index: int
    rate: int
    channel_count: int
    sample_format: str
    follows_gap: bool = False


class _FrameReader:
    """Decodes the audio `stream`, and divides its frames into segments."""

    def __init__(self, stream: av.AudioStream) -> None:
        self._stream = stream
        self._has_timestamps = stream.container.format.name not in _FORMATS_WITHOUT_TIMESTAMPS
        self._next_timestamp: int | None = None  # in samples
        self._max_frame_samples = self._lost_samples = 0
        self._decoded_bytes = self._decoded_packets = 0
        self.has_undecoded_end = False

    def read_frames(self) -> Iterator[tuple[_Segment, av.AudioFrame]]:
        segment, index, misread_count = None, 0, 0
        for frame, gap_samples in self._read_complete_frames():
            index += gap_samples
            layout = frame.sample_rate, frame.layout.nb_channels
            is_new_layout = segment and layout != (segment.rate, segment.channel_count)
            if is_new_layout and misread_count < _MAX_MISREAD_FRAMES:
                misread_count += 1
                index += self._max_frame_samples
                continue
            follows_gap, misread_count = bool(gap_samples or misread_count), 0
            if not segment or follows_gap or frame.format.name != segment.sample_format:
                segment = _Segment(index, *layout, frame.format.name, follows_gap)
            yield segment, frame
            index += frame.samples

    def _read_complete_frames(self) -> Iterator[tuple[av.AudioFrame, int]]:
        """Yield each frame, with the number of samples lost before it."""
        previous, seconds = None, 0.0
        for frame in self._decode_packets():
            if previous:
                yield previous
            previous = frame, self._measure_gap(frame)
            seconds += (frame.samples + previous[1]) / frame.sample_rate
        # The MP3 decoder accepts a partial frame, and outputs noise for the missing part.
        if previous and (
            self._has_timestamps or not _is_shorter_than_stated(self._stream, seconds)
        ):
            yield previous

    def _decode_packets(self) -> Iterator[av.AudioFrame]:
        container = self._stream.container
        assert isinstance(container, av.container.InputContainer)
        try:
            for packet in container.demux(self._stream):
                try:
                    frames = self._stream.decode(packet)
                except av.FFmpegError:
                    frames = []
                    self.has_undecoded_end = not _has_leading_tag(packet)
                if packet.size and not self._has_timestamps:
                    self._count_lost_samples(packet, is_decoded=bool(frames))
                if frames and packet.size:
                    self.has_undecoded_end = False
                yield from frames
        except av.FFmpegError:
            self.has_undecoded_end = True

    def _count_lost_samples(self, packet: "av.Packet[av.AudioStream]", is_decoded: bool) -> None:
        """Estimate the loss from the size of `packet`, which is exact at a constant bit rate.

        The parser prepends any bytes that it cannot synchronize on to the next frame.
        """
        if is_decoded and memoryview(packet)[0] == 0xFF:
            self._decoded_bytes += packet.size
            self._decoded_packets += 1
        elif self._decoded_packets and not _has_leading_tag(packet):
            frame_count = max(round(packet.size * self._decoded_packets / self._decoded_bytes), 1)
            lost_frames = frame_count - 1 if is_decoded else frame_count
            self._lost_samples += lost_frames * self._max_frame_samples

    def _measure_gap(self, frame: av.AudioFrame) -> int:
        """Return the number of samples lost before `frame`."""
        self._max_frame_samples = max(self._max_frame_samples, frame.samples)
        gap_samples, self._lost_samples = self._lost_samples, 0
        if self._has_timestamps and frame.pts is not None and frame.time_base:
            timestamp = round(frame.pts * float(frame.time_base) * frame.sample_rate)
            if self._next_timestamp is None:
                # FLAC numbers its frames from 0, so the loss of the first ones is measurable.
                is_flac = self._stream.container.format.name == "flac"
                self._next_timestamp = 0 if is_flac else timestamp
            jump = timestamp - self._next_timestamp
            if abs(jump) >= _MIN_JUMP_FRAMES * self._max_frame_samples:
                # A backward jump is the start of a concatenated file.
                gap_samples, self._next_timestamp = max(jump, 0), timestamp
        if self._next_timestamp is not None:
            self._next_timestamp += frame.samples
        return gap_samples


def _has_leading_tag(packet: "av.Packet[av.AudioStream]") -> bool:
    return bytes(packet).startswith((b"ID3", b"TAG", b"APETAGEX"))


def _get_output_rate(stream: av.AudioStream, decoded_rate: int) -> int:
    """Return the rate of the recording. FFmpeg decodes all Opus at 48 kHz."""
    header = stream.codec_context.extradata or b""
    if not header.startswith(b"OpusHead"):
        return decoded_rate
    input_rate = int.from_bytes(header[12:16], "little")
    return next((rate for rate in _OPUS_RATES if 0 < input_rate <= rate), decoded_rate)


def _get_stated_seconds(stream: av.AudioStream) -> float:
    return float((stream.duration or 0) * (stream.time_base or 0))


def _convert_frames(frames: Iterator[av.AudioFrame], rate: int) -> Iterator[Array]:
    """Yield `frames` as interleaved float32 at `rate` Hz, about `BLOCK_SAMPLES` at a time."""
    resampler, fifo = av.AudioResampler("flt", rate=rate), av.AudioFifo()

    def convert_frame(frame: av.AudioFrame | None) -> list[Array]:
        return [output.to_ndarray()[0] for output in resampler.resample(frame)]

    for frame in frames:
        frame.pts = None  # the FIFO rejects timestamps that do not start at 0
        fifo.write(frame)
        if fifo.samples * frame.layout.nb_channels >= BLOCK_SAMPLES:
            yield np.concatenate(convert_frame(fifo.read()))
    remainder = convert_frame(fifo.read()) if fifo.samples else []
    if remainder := remainder + convert_frame(None):
        yield np.concatenate(remainder)


def _has_ogg_end(path: Path) -> bool:
    """Return whether the last Ogg page is complete and has the end-of-stream flag."""
    with path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _MAX_OGG_PAGE_BYTES, 0))
        tail = file.read()
    page = tail[tail.rfind(b"OggS\0") :]
    if len(page) < _OGG_HEADER_BYTES:
        return False
    body_offset = _OGG_HEADER_BYTES + page[_OGG_HEADER_BYTES - 1]
    page_bytes = body_offset + sum(page[_OGG_HEADER_BYTES:body_offset])
    return bool(page[5] & _OGG_END_FLAG) and len(page) >= page_bytes


def _is_truncated(path: Path, stream: av.AudioStream, decoded_seconds: float) -> bool:
    if stream.container.format.name == "ogg":
        return not _has_ogg_end(path)
    return _is_shorter_than_stated(stream, decoded_seconds)


def _is_shorter_than_stated(stream: av.AudioStream, decoded_seconds: float) -> bool:
    # Only a Xing frame gives an MP3 a start time. Without one, the duration is an estimate.
    if stream.container.format.name in _FORMATS_WITHOUT_TIMESTAMPS and not stream.start_time:
        return False
    codec = stream.codec_context
    padding_seconds = 2 * codec.frame_size / (codec.sample_rate or 1)
    return decoded_seconds + padding_seconds < _MIN_LENGTH_FRACTION * _get_stated_seconds(stream)


def _read_stream(path: Path, name: str, stream: av.AudioStream) -> Iterator[Block]:
    stream.codec_context.options = {"err_detect": "crccheck+explode"}
    reader = _FrameReader(stream)
    description = f"{stream.codec_context.codec.canonical_name.upper()}, rate from its header"
    gap_count, first_gap_seconds, end_seconds = 0, 0.0, 0.0
    first_layout = None
    for segment, items in groupby(reader.read_frames(), key=lambda item: item[0]):
        first_layout = first_layout or (segment.rate, segment.channel_count)
        check_same_layout(path, first_layout, (segment.rate, segment.channel_count))
        if segment.follows_gap:
            first_gap_seconds = first_gap_seconds if gap_count else end_seconds
            gap_count += 1
        rate = _get_output_rate(stream, segment.rate)
        index = round(segment.start_index * rate / segment.rate)
        stated_length = round(_get_stated_seconds(stream) * rate)
        for values in _convert_frames((frame for _, frame in items), rate):
            samples = values.reshape(-1, segment.channel_count)
            length = max(stated_length, index + len(samples)) if stated_length else None
            yield Block(name, index, rate, samples, length=length, description=description)
            index += len(samples)
        end_seconds = index / rate
    check_input(end_seconds, f"{path} is not a readable sound file: no frame can be decoded")
    if gap_count:
        position = format_duration(first_gap_seconds)
        log.warning("%s is damaged: %d gap(s), the first after %s", path, gap_count, position)
    if reader.has_undecoded_end or _is_truncated(path, stream, end_seconds):
        warn_truncated(path, end_seconds)


def read_compressed_sound(path: Path, name: str, start_index: int = 0) -> Iterator[Block]:
    """Yield the first audio track at `path` as the stream `name`, from sample `start_index` on."""
    try:
        with (
            path.open("rb") as file,
            av.open(file, "r", container_options=_OPEN_OPTIONS) as source,
        ):
            check_input(source.streams.audio, f"{path} has no audio track")
            stream = source.streams.audio[0]
            check_input(stream.codec_context, f"{path} has an unsupported audio codec")
            for block in _read_stream(path, name, stream):
                if block.end > start_index:
                    yield block.slice_samples(max(start_index - block.index, 0), len(block.samples))
                    start_index = 0
    except av.FFmpegError as error:
        raise InputError(f"{path} is not a readable sound file: {error.strerror}") from None
