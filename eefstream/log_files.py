"""The output files of live runs, which are appended to and can be rotated."""

import logging
import mmap
import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from eefstream.errors import format_error
from eefstream.file_locks import FILE_LOCKS
from eefstream.output_files import LockedFile, check_not_input

log = logging.getLogger(__name__)

_open_files: set["LogFile"] = set()  # process-wide, like the signal that reopens them


class LineFormat(NamedTuple):
    """How a file of lines begins."""

    header: bytes = b""
    first_bytes: tuple[bytes, ...] = ()
    """For a format without a header: each prefix that its first line can have."""

    def match_file(self, path: Path) -> bool:
        """Return whether lines of this format can be appended to the file at `path`."""
        prefixes = self.first_bytes or (self.header,)
        with path.open("rb") as file:
            return file.read(max(map(len, prefixes))).startswith(prefixes)


def rename_with_timestamp(path: Path) -> Path:
    """Rename the file at `path` to STEM.MODIFICATION_TIME.SUFFIX, and return the new path."""
    path = path.resolve()
    timestamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(path.stat().st_mtime))
    new_path, copy_number = path.with_stem(f"{path.stem}.{timestamp}"), 1
    while new_path.exists():
        copy_number += 1
        new_path = path.with_stem(f"{path.stem}.{timestamp}-{copy_number}")
    return path.rename(new_path)


def has_content(path: Path) -> bool:
    """Return whether `path` is a regular file that is not empty."""
    return path.is_file() and path.stat().st_size > 0


def find_last_line(path: Path) -> bytes:
    """Return the last line of the non-empty file at `path`, with its newline if it has one."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content[content.rfind(b"\n", 0, len(content) - 1) + 1 :]


def _move_incomplete_line(path: Path) -> None:
    if not (last_line := find_last_line(path)).endswith(b"\n"):
        fragment_path = path.with_name(f"{path.name}.incomplete")
        with fragment_path.open("ab") as file:
            file.write(last_line + b"\n")
        os.truncate(path, path.stat().st_size - len(last_line))
        log.warning("%s ended in an incomplete line: moved that line to %s", path, fragment_path)


class LogFile(LockedFile):
    """The regular file at the path `name`, whose lines have `line_format`.

    Without a `line_format` it is a document, such as a report, and an earlier one is renamed.
    """

    def __init__(self, name: str, line_format: LineFormat | None) -> None:
        super().__init__(name)
        self._line_format = line_format
        self._lock = threading.Lock()  # it is written on a worker thread

    def prepare_file(self) -> None:
        """Move away the content that cannot be appended to."""
        path = Path(self.name)
        if self.is_empty():
            return
        if self._line_format and self._line_format.match_file(path):
            _move_incomplete_line(path)
            return
        new_path = rename_with_timestamp(path)
        if self._line_format:
            log.warning("%s has other columns or another format: moved to %s", path, new_path)
        else:
            log.info("the previous %s is kept as %s", path, new_path)
        self._switch_descriptor(FILE_LOCKS.open_file(path))
        self._is_new = True

    def needs_header(self) -> bool:
        """Return whether the file is empty, as it also is after a rotation."""
        return self.is_empty()

    def append_lines(self, lines: bytes, header: bytes = b"") -> None:
        """Write `lines`, after `header` if the file is empty. A failed call can be repeated."""
        with self._lock:
            previous_size = os.fstat(self.descriptor).st_size
            try:
                super().append_lines(lines, header)
            except OSError:
                if os.fstat(self.descriptor).st_size > previous_size:
                    os.ftruncate(self.descriptor, previous_size)
                raise

    def replace_content(self, content: bytes) -> None:
        """Replace the file with `content`."""
        with self._lock:
            super().replace_content(content)

    def reopen_path(self) -> None:
        """Continue in the file that is now at the path. After an error, the old one stays open."""
        with self._lock:
            if self.is_at_path():
                return
            previous_descriptor = self.descriptor
            self.descriptor = FILE_LOCKS.open_file(Path(self.name))
            try:
                self.prepare_file()
            except OSError:
                self._switch_descriptor(previous_descriptor)
                raise
            os.close(previous_descriptor)


@contextmanager
def open_log_file(
    name: str, line_format: LineFormat | None, input_paths: Iterable[Path]
) -> Iterator[LogFile]:
    """Open the path `name` as a `LogFile` with `line_format`, unless it is one of `input_paths`.

    A new file that is left empty is removed.
    """
    check_not_input(name, input_paths)
    file = LogFile(name, line_format)
    _open_files.add(file)
    try:
        file.prepare_file()
        yield file
    finally:
        _open_files.remove(file)
        file.close_file()


def reopen_log_files() -> None:
    """Reopen each open `LogFile` by its path, and log any failure."""
    for file in _open_files:
        try:
            file.reopen_path()
        except OSError as error:
            log.error("%s: writing continues in the previous file", format_error(error))
