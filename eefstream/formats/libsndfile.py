"""The adapter for soundfile, and the only code that relies on its internals."""

import io
from collections.abc import Iterator
from typing import Self

import soundfile

from eefstream.arrays import Array

DecodeError = soundfile.LibsndfileError

_FLOAT64_SUBTYPES = ("PCM_32", "DOUBLE", "ALAC_32")  # float32 would round these
_UNKNOWN_LENGTH = 2**60  # libsndfile reports at least this if the header states no length


class SoundDecoder:
    """Sequential reads from the open sound file `descriptor`, which the caller closes."""

    def __init__(self, descriptor: int) -> None:
        file = self._file = soundfile.SoundFile(descriptor, closefd=False)
        self.rate: int = file.samplerate
        self.length: int | None = file.frames if 0 < file.frames < _UNKNOWN_LENGTH else None
        self.encoding = f"{file.format}, {file.subtype}"

    def read_samples(self, block_samples: int) -> Iterator[Array]:
        """Yield arrays (n, channels) of about `block_samples` values."""
        file = self._file
        # read() seeks after each block unless seekable() is false, and that seek fails if the
        # header states no length. blocks() is no alternative: it pads a truncated file.
        file.seekable = lambda: False
        dtype = "float64" if file.subtype in _FLOAT64_SUBTYPES else "float32"
        row_count = block_samples // file.channels + 1
        while len(samples := file.read(row_count, dtype, always_2d=True)):
            yield samples

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._file.close()


def decode_companded(data: bytes, subtype: str) -> Array:
    """Return float32 samples (n,) of the G.711 codes in `data`. `subtype` is ULAW or ALAW."""
    samples, _ = soundfile.read(
        io.BytesIO(data),
        dtype="float32",
        samplerate=8000,
        channels=1,
        subtype=subtype,
        format="RAW",
    )
    return samples
