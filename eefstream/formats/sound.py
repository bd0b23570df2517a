"""Sound files. Selects the decoder that reads a file to its real end."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from eefstream.errors import InputError
from eefstream.formats.byte_reader import ByteReader
from eefstream.formats.pcm_headers import SIGNATURE_BYTES, read_header
from eefstream.formats.wav import read_pcm_blocks, warn_truncated
from eefstream.setting_groups import InputSettings
from eefstream.streams import BLOCK_SAMPLES, Block

# Ogg, MPEG audio, MP4 and Matroska. libsndfile stops early in the first two, or skips damage.
_FFMPEG_SIGNATURE = re.compile(rb"OggS|ID3|\xff[\xe2-\xfd]|....ftyp|\x1a\x45\xdf\xa3", re.DOTALL)


def read_sound(path: Path, name: str, settings: InputSettings) -> Iterator[Block]:
    """Yield the sound file at `path` as blocks of the stream `name`, with full scale at 1.

    `settings` is unused, because the header describes the samples.
    """
    with path.open("rb") as file:
        reader = ByteReader(file)
        prefix = reader.peek_bytes(SIGNATURE_BYTES)
        try:
            header = read_header(reader)
        except InputError as error:
            raise InputError(f"{path} is not a readable sound file: {error}") from None
        if header and header.sample_format:
            frame_bytes = header.sample_format.width * header.channel_count
            length = (path.stat().st_size - file.tell()) // frame_bytes
            for block in read_pcm_blocks(reader, header, name, path):
                yield replace(block, length=length)
            return
    if _FFMPEG_SIGNATURE.match(prefix) or (path.suffix.lower() == ".mp3" and not header):
        yield from _read_with_ffmpeg(path, name)
    else:
        yield from _read_with_libsndfile(path, name, is_flac=prefix.startswith(b"fLaC"))


def _read_with_ffmpeg(path: Path, name: str, start_index: int = 0) -> Iterator[Block]:
    from eefstream.formats.ffmpeg import read_compressed_sound  # slow to import

    return read_compressed_sound(path, name, start_index)


def _read_with_libsndfile(path: Path, name: str, is_flac: bool) -> Iterator[Block]:
    from eefstream.formats.libsndfile import DecodeError, SoundDecoder

    index = 0
    try:
        with path.open("rb") as file, SoundDecoder(file.fileno()) as decoder:
            rate, length = decoder.rate, decoder.length
            description = f"{decoder.encoding}, rate from its header"
            for samples in decoder.read_samples(BLOCK_SAMPLES):
                yield Block(name, index, rate, samples, length=length, description=description)
                index += len(samples)
        if length is None or index >= length:
            return
    except DecodeError as error:
        if not (index or is_flac):
            cause = error.error_string
            raise InputError(f"{path} is not a readable sound file or table: {cause}") from None
    if is_flac:  # libsndfile cannot resume after a damaged frame
        yield from _read_with_ffmpeg(path, name, start_index=index)
    else:
        warn_truncated(path, index / rate)
