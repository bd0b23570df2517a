"""Sequential input: WAV or raw PCM from a pipe, and raw PCM from a file."""

from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path

from eefstream.errors import InputError, check_input
from eefstream.formats.byte_reader import ByteReader
from eefstream.formats.options import RAW_OPTIONS, warn_unused_options
from eefstream.formats.pcm import get_sample_format
from eefstream.formats.pcm_headers import SIGNATURE_BYTES, read_header
from eefstream.formats.wav import read_pcm_blocks, read_raw_samples
from eefstream.setting_groups import InputSettings
from eefstream.streams import Block


def read_pipe(file: BufferedIOBase, name: str, settings: InputSettings) -> Iterator[Block]:
    """Yield the samples of `file` as they arrive, as blocks of the stream `name`.

    `settings` describes raw samples. A header takes precedence over it.
    """
    reader = ByteReader(file)
    check_input(reader.peek_bytes(SIGNATURE_BYTES), f"{name} is empty")
    try:
        header = read_header(reader)
    except InputError as error:
        raise InputError(f"{name} is not readable WAV: {error}") from None
    if header and header.sample_format is None:
        raise InputError(
            f"{name} is compressed {header.container}: pipe it as PCM, or pass the file's path"
        )
    if header:
        blocks = read_pcm_blocks(reader, header, name, source=name)
    else:
        blocks = _read_raw_blocks(reader, name, settings)
    if (first_block := next(blocks, None)) is None:
        raise InputError(f"{name} is empty: it ended before its first sample")
    format_name, applied_options = (header.container, ()) if header else ("raw PCM", RAW_OPTIONS)
    warn_unused_options(settings, applied_options, first_block, format_name)
    yield first_block
    yield from blocks


def _read_raw_blocks(reader: ByteReader, name: str, settings: InputSettings) -> Iterator[Block]:
    if not (settings.format and settings.rate):
        raise InputError(f"{name} is not WAV: for raw samples give --format and --rate")
    sample_format, index = get_sample_format(settings.format), 0
    description = f"raw {sample_format.name}, rate from --rate"
    for samples in read_raw_samples(reader, sample_format, settings.channels or 1):
        yield Block(name, index, settings.rate, samples, description=description)
        index += len(samples)


def read_raw_file(path: Path, name: str, settings: InputSettings) -> Iterator[Block]:
    """Yield the raw PCM at `path`, which `settings` describes, as blocks of the stream `name`."""
    with path.open("rb") as file:
        yield from read_pipe(file, name, settings)
