"""Sequential reads with pushback, from files and from blocking or non-blocking pipes."""

import os
import select
from io import BufferedIOBase, UnsupportedOperation


class ByteReader:
    """Reads `file`, which the caller closes. An empty result always means the end of input."""

    def __init__(self, file: BufferedIOBase) -> None:
        self._file, self._pushback = file, b""

    def read_available(self, size: int) -> bytes:
        """Return 1 to `size` bytes as soon as there are any."""
        if self._pushback:
            data, self._pushback = self._pushback[:size], self._pushback[size:]
            return data
        data = self._file.read1(size)
        if not data and self._is_non_blocking():
            # Clearing O_NONBLOCK instead would affect every process that shares the pipe.
            select.select([self._file], [], [])
            data = self._file.read1(size)
        return data

    def read_bytes(self, size: int) -> bytes:
        """Return `size` bytes, or fewer at the end of input."""
        data = bytearray()
        while len(data) < size and (part := self.read_available(size - len(data))):
            data += part
        return bytes(data)

    def peek_bytes(self, size: int) -> bytes:
        """Return the next `size` bytes, or fewer at the end of input, without consuming them."""
        data = self.read_bytes(size)
        self.prepend_bytes(data)
        return data

    def prepend_bytes(self, data: bytes) -> None:
        """Make `data` the next bytes to be read."""
        self._pushback = data + self._pushback

    def _is_non_blocking(self) -> bool:
        try:
            return os.name == "posix" and not os.get_blocking(self._file.fileno())
        except UnsupportedOperation:  # an in-memory file
            return False
