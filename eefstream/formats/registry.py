"""The file formats, and the detection of a file's format.

To add a format, write a module with a reader and add one entry to `FILE_FORMATS`.
"""

import gzip
import re
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from eefstream.errors import InputError, check_input
from eefstream.formats.options import (
    FORMAT_SPECIFIC_OPTIONS,
    RAW_OPTIONS,
    TABLE_OPTIONS,
    find_unused_options,
    format_flags,
    warn_unused_options,
)
from eefstream.formats.wav import MAGICS
from eefstream.registry import Registry
from eefstream.setting_groups import InputSettings
from eefstream.streams import Block, StreamStateChange
from eefstream.transforms.select_channels import select_channels


@dataclass(frozen=True)
class FileFormat:
    """How to detect and read one file format."""

    reader: str
    """The "module:function" that takes (path, stream name, `InputSettings`) and yields blocks.

    It is imported on first use.
    """
    signature: bytes | None = None
    """A regular expression for the first bytes. Without one, `suffixes` identify the format."""
    suffixes: tuple[str, ...] = ()
    """In lower case. A batch reads the files of a directory that have one of them."""
    options: tuple[str, ...] = ()
    """The fields of `InputSettings` that the reader applies.

    Unless "column" is among them, channels are selected from the reader's blocks.
    """
    is_suffix_optional: bool = False
    """A batch also reads files that have only the signature."""
    is_suffix_required: bool = False
    """The signature alone does not identify the format, because other formats share it."""


SOUND_SUFFIXES = tuple(
    ".wav .wave .flac .ogg .oga .opus .mp3 .m4a .aac .aif .aiff .aifc .au .caf .w64 .rf64".split()
)

_TYPED_OPTIONS = ("rate", "column", "time_column", "time_unit")
_CELL_OPTIONS = (*_TYPED_OPTIONS, "decimal", "dates")  # cells may hold numbers and dates as text
_ARCHIVE_SIGNATURE = rb"PK\x03\x04|\xd0\xcf\x11\xe0"  # ZIP, or OLE as in .xls

FILE_FORMATS = Registry[FileFormat](
    "file format",
    {
        "WAV": FileFormat("eefstream.formats.sound:read_sound", b"|".join(MAGICS)),
        "FLAC or Ogg": FileFormat("eefstream.formats.sound:read_sound", b"fLaC|OggS"),
        "MP4 or Matroska": FileFormat(
            "eefstream.formats.sound:read_sound", rb"(?s:....ftyp)|\x1a\x45\xdf\xa3"
        ),
        "sound": FileFormat("eefstream.formats.sound:read_sound", suffixes=SOUND_SUFFIXES),
        "raw PCM": FileFormat("eefstream.formats.pipe:read_raw_file", options=RAW_OPTIONS),
        "NumPy": FileFormat("eefstream.formats.npy:read_npy", b"\x93NUMPY", (".npy",), ("rate",)),
        "miniSEED": FileFormat(
            "eefstream.formats.miniseed:read_miniseed",
            signature=rb"MS\x03|[\d \0]{6}[DRQM][ \0]|\d{6}V 0(?:05|08|10)",
            suffixes=(".mseed", ".seed"),
            options=("column",),
            is_suffix_optional=True,
        ),
        "MAT": FileFormat(
            "eefstream.formats.mat:read_mat", rb"MATLAB \d\.\d MAT-file", options=_TYPED_OPTIONS
        ),
        "MAT 4": FileFormat(
            "eefstream.formats.mat:read_mat", suffixes=(".mat",), options=_TYPED_OPTIONS
        ),
        "TDMS": FileFormat("eefstream.formats.tdms:read_tdms", b"TDSm", (".tdms",), _TYPED_OPTIONS),
        "Parquet": FileFormat(
            "eefstream.formats.parquet:read_parquet", b"PAR1\x15", (".parquet",), _CELL_OPTIONS
        ),
        "workbook": FileFormat(
            "eefstream.formats.workbook:read_workbook",
            signature=_ARCHIVE_SIGNATURE,
            suffixes=(".xlsx", ".xlsm", ".xls", ".ods"),
            options=_CELL_OPTIONS,
            is_suffix_required=True,
        ),
        "table": FileFormat(
            "eefstream.formats.tables.reader:read_table",
            suffixes=(".csv", ".tsv", ".lvm", ".csv.gz", ".tsv.gz"),
            options=(*TABLE_OPTIONS, "rate", "column"),
        ),
    },
)

_PREFIX_BYTES = 4096
_CONTROL_CHARACTER = re.compile(rb"[\0-\x08\x0e-\x1a]")
_GZIP_SIGNATURE = b"\x1f\x8b"
_UTF16_BYTE_ORDER_MARKS = (b"\xff\xfe", b"\xfe\xff")
_ERROR_BY_UNSUPPORTED_SIGNATURE = {
    _ARCHIVE_SIGNATURE: "is an archive, or a workbook without its suffix: extract or rename it",
    rb"\x89HDF": "is HDF5: export its samples as NumPy, Parquet or CSV",
}


def _get_formats() -> dict[str, FileFormat]:
    return {name: FILE_FORMATS.load_entry(name) for name in FILE_FORMATS}


def _read_prefix(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_PREFIX_BYTES)


def _has_signature(prefix: bytes, file_format: FileFormat) -> bool:
    return bool(file_format.signature and re.match(file_format.signature, prefix))


def _is_text(prefix: bytes) -> bool:
    if prefix.startswith(_UTF16_BYTE_ORDER_MARKS):
        return True
    # In UTF-16 LE without a byte order mark, every second byte of ASCII text is 0.
    characters = prefix if any(prefix[1::2]) else prefix[::2]
    return len(_CONTROL_CHARACTER.findall(characters)) <= len(characters) // 25


def _check_gzip_content(path: Path) -> None:
    """Raise `InputError` unless the gzip file at `path` contains text."""
    try:
        with gzip.open(path) as file:
            prefix = file.read1(_PREFIX_BYTES)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} is not a readable gzip file: {error}") from None
    check_input(_is_text(prefix), f"{path} is gzip-compressed and not a text table: decompress it")


def is_recording(path: Path) -> bool:
    """Return whether a batch should read the file at `path`, found in a directory."""
    if path.name.startswith("~$"):  # Excel's lock file for an open workbook
        return False
    formats = _get_formats().values()
    if any(path.name.lower().endswith(file_format.suffixes) for file_format in formats):
        return True
    try:
        prefix = _read_prefix(path)
    except OSError:
        return True  # reading it reports the error
    return any(entry.is_suffix_optional and _has_signature(prefix, entry) for entry in formats)


def _detect_format_name(path: Path, expects_raw: bool) -> str:
    """Return the format by signature, else by suffix, else by --format, else by content."""
    prefix, suffix, formats = _read_prefix(path), path.suffix.lower(), _get_formats()
    check_input(prefix, f"{path} is empty")
    # Raw samples that start with digital silence can match the miniSEED signature.
    is_raw_silence = expects_raw and prefix[0] == 0
    for name, entry in formats.items():
        needs_suffix = is_raw_silence or entry.is_suffix_required
        if _has_signature(prefix, entry) and (not needs_suffix or suffix in entry.suffixes):
            return name
    name_by_suffix = next(
        (
            name
            for name, entry in formats.items()
            if not entry.signature and suffix in entry.suffixes
        ),
        None,
    )
    if expects_raw and name_by_suffix is None:
        return "raw PCM"
    for signature, message in _ERROR_BY_UNSUPPORTED_SIGNATURE.items():
        check_input(not re.match(signature, prefix), f"{path} {message}")
    if name_by_suffix and name_by_suffix != "table":
        return name_by_suffix
    if prefix.startswith(_GZIP_SIGNATURE):
        _check_gzip_content(path)
        return "table"
    return "table" if _is_text(prefix) else "sound"


def read_file_blocks(
    path: Path, name: str, settings: InputSettings, needs_rate: bool = True
) -> Iterator[Block | StreamStateChange]:
    """Yield the blocks of the file at `path`, in any registered format, as the stream `name`.

    `settings` holds the format options and the channel selection. A file with no known sample
    rate raises `InputError` if `needs_rate`, and otherwise gives blocks whose rate is 0.
    """
    format_name = _detect_format_name(path, expects_raw=bool(settings.format))
    file_format = FILE_FORMATS.load_entry(format_name)
    selectors = [] if "column" in file_format.options else settings.column
    is_empty = True
    for item in resolve_name(file_format.reader)(path, name, settings):
        if not isinstance(item, Block):
            yield item
            continue
        if needs_rate and not item.rate:
            raise InputError(f"{path} {item.description}")
        if is_empty:
            warn_unused_options(settings, file_format.options, item, format_name)
        is_empty = False
        yield select_channels(item, selectors)
    check_input(not is_empty, f"{path} is empty: it has a header and no samples")


def check_file_options(
    sources: Sequence[str], settings: InputSettings, flag_names: Collection[str]
) -> None:
    """Raise `InputError` if all `sources` are files and an option has no effect on any of them.

    Only the fields of `settings` in `flag_names` are checked, so that a config written for a live
    source still applies to a recording. Reading logs the other unused options.
    """
    unused_options = [
        option
        for option in FORMAT_SPECIFIC_OPTIONS
        if option in flag_names and getattr(settings, option)
    ]
    if not (sources and unused_options):
        return
    for path in map(Path, sources):
        try:
            if not path.is_file():
                return
            format_name = _detect_format_name(path, expects_raw=bool(settings.format))
            file_format = FILE_FORMATS.load_entry(format_name)
            if set(unused_options) <= set(file_format.options):
                return
            block = next(resolve_name(file_format.reader)(path, path.name, settings))
        except (InputError, OSError, StopIteration):
            return  # reading the file reports the error
        unused_in_file = find_unused_options(settings, file_format.options, block)
        unused_options = [option for option in unused_options if option in unused_in_file]
        if not unused_options:
            return
    details = f"{format_name}, {block.rate:.10g} Hz" if block.rate else format_name
    others = " or to the other files" if len(sources) > 1 else ""
    raise InputError(
        f"{format_flags(settings, unused_options)} cannot be applied to {path} ({details})"
        f"{others}: omit it"
    )
