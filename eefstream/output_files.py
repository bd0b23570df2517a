"""Output files that are locked, replace nothing by accident, and contain only complete lines."""

import errno
import os
import select
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from eefstream.errors import check_input
from eefstream.file_locks import APPEND_FLAGS, FILE_LOCKS, acquire_lock, get_file_identity

STDIN = 0
STDOUT = 1

# The directory is read-only or sticky, or the file is a mount point, as in a container.
_RENAME_DENIED_ERRORS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY)


class OutputFile:
    """An open `descriptor`, called `name` in errors."""

    def __init__(self, descriptor: int = STDOUT, name: str = "stdout") -> None:
        self.descriptor, self.name = descriptor, name
        self.is_used = False
        self.has_old_content = False
        """Whether the file holds an earlier result, which the first write replaces."""

    def needs_header(self) -> bool:
        """Return whether the next write is the first of the file."""
        return not self.is_used

    def append_lines(self, lines: bytes, header: bytes = b"") -> None:
        """Write `lines`, after `header` at the first write.

        If the disk fills, the file keeps its old content, or ends at its last complete line.
        """
        if header and self.needs_header():
            lines = header + lines
        if self.has_old_content:
            self.replace_content(lines)
        else:
            self._write_lines(lines)

    def replace_content(self, content: bytes) -> None:
        """Make `content` the whole file. A pipe or a device accepts this only once."""
        check_input(not self.is_used, f"{self.name} is not a regular file")
        self._write_lines(content)

    def _write_lines(self, lines: bytes) -> None:
        self.is_used = True
        written_bytes = 0
        try:
            while written_bytes < len(lines):
                try:
                    written_bytes += os.write(self.descriptor, memoryview(lines)[written_bytes:])
                except BlockingIOError:  # a full non-blocking pipe
                    select.select([], [self.descriptor], [])
        except OSError as error:
            error.filename = self.name
            file_status = os.fstat(self.descriptor)
            if stat.S_ISREG(file_status.st_mode):
                complete_bytes = lines.rfind(b"\n", 0, written_bytes) + 1
                os.ftruncate(self.descriptor, file_status.st_size - written_bytes + complete_bytes)
            raise


class LockedFile(OutputFile):
    """The regular file at the path `name`, which no other run can open until `close_file`."""

    def __init__(self, name: str) -> None:
        self._is_new = not Path(name).exists()
        super().__init__(FILE_LOCKS.open_file(Path(name)), name)

    def is_empty(self) -> bool:
        """Return whether the open file has no content."""
        return os.fstat(self.descriptor).st_size == 0

    def is_at_path(self) -> bool:
        """Return whether the open file is still the one at the path."""
        return get_file_identity(self.descriptor) == get_file_identity(Path(self.name))

    def replace_content(self, content: bytes) -> None:
        """Replace the file with `content`, atomically if its directory permits a rename."""
        try:
            self._switch_descriptor(_replace_file(Path(self.name), content))
        except OSError as error:
            if error.errno not in _RENAME_DENIED_ERRORS:
                raise
            os.ftruncate(self.descriptor, 0)
            self._write_lines(content)
        self.has_old_content, self.is_used = False, True

    def close_file(self) -> None:
        """Release the file, and remove it if this run has created it and not written to it."""
        is_unused = self._is_new and not self.is_used and self.is_empty() and self.is_at_path()
        if is_unused and os.name == "posix":  # Windows cannot remove an open file
            Path(self.name).resolve().unlink()
        FILE_LOCKS.close_file(self.descriptor)

    def _switch_descriptor(self, descriptor: int) -> None:
        os.close(self.descriptor)
        self.descriptor = descriptor


def is_stream(name: str) -> bool:
    """Return whether the output `name` is stdout, a pipe or a device, and not a regular file."""
    path = Path(name)
    # A link such as /dev/stdout names a descriptor of the caller, whatever file that is.
    is_descriptor = name == "-" or path.parent in (Path("/dev"), Path("/dev/fd"))
    return is_descriptor or (path.exists() and not path.is_file())


def check_not_input(name: str, input_paths: Iterable[Path]) -> None:
    """Raise `InputError` if the output `name` is one of `input_paths`, through any link.

    "-" is stdout as `name`, and stdin in `input_paths`.
    """
    output = STDOUT if name == "-" else Path(name)
    if os.path.exists(output) and not os.path.isfile(output):
        return  # a terminal or a socket can be both
    identities = (get_file_identity(STDIN if str(path) == "-" else path) for path in input_paths)
    check_input(
        get_file_identity(output) not in identities,
        f"{'stdout' if name == '-' else name} is an input of this run: choose another output path",
    )


@contextmanager
def open_output_file(
    name: str, overwrite: bool, input_paths: Iterable[Path]
) -> Iterator[OutputFile]:
    """Open the path `name` for writing, or stdout for "-". A new file left unused is removed.

    Raises `InputError` if it is one of `input_paths`, or has content and `overwrite` is false,
    and `BlockingIOError` if another run is writing to it.
    """
    check_not_input(name, input_paths)
    if name == "-":
        yield OutputFile()
    elif is_stream(name):
        with open(name, "ab", buffering=0) as stream:
            yield OutputFile(stream.fileno(), name)
    else:
        file = LockedFile(name)
        try:
            file.has_old_content = not file.is_empty()
            check_input(
                overwrite or not file.has_old_content,
                f"{name} exists: choose another path, or pass --overwrite",
            )
            yield file
        finally:
            file.close_file()


def _replace_file(path: Path, content: bytes) -> int:
    """Rename a new file with `content` to `path`, and return its locked descriptor."""
    path = path.resolve()
    check_input(path.is_file() or not path.exists(), f"{path} is not a regular file")
    temporary_path = path.with_name(f".eefstream-{os.urandom(6).hex()}.part")
    descriptor = None
    try:
        with temporary_path.open("xb") as file:
            if path.exists():
                shutil.copymode(path, temporary_path)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave an empty file at `path`
        if os.name == "posix":  # locked before another run can see it
            descriptor = os.open(temporary_path, APPEND_FLAGS)
            acquire_lock(descriptor, path)
        temporary_path.replace(path)
    except OSError as error:
        if descriptor is not None:
            os.close(descriptor)
        temporary_path.unlink(missing_ok=True)
        error.filename = str(path)
        raise
    return os.open(path, APPEND_FLAGS) if descriptor is None else descriptor


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` with `content` by a rename, so that no failure leaves a partial file."""
    os.close(_replace_file(path, content))
