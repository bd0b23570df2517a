"""Exclusive advisory locks on files. A lock is on the inode, so it covers every link to it."""

import errno
import os
import sys
from pathlib import Path

if sys.platform != "win32":
    import fcntl

APPEND_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)

_UNSUPPORTED_LOCK_ERRORS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)

FileIdentity = tuple[int, int] | str


def get_file_identity(file: Path | int) -> FileIdentity:
    """Return a value that is equal for all paths and descriptors of `file`, which may not exist."""
    try:
        status = os.stat(file)
    except OSError:
        return os.path.realpath(str(file))
    return status.st_dev, status.st_ino


def acquire_lock(descriptor: int, path: Path) -> None:
    """Lock `descriptor` until it closes, or raise `BlockingIOError` that names its `path`.

    Nothing is locked on Windows, or on a file system without locks.
    """
    if sys.platform == "win32":
        return
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        message = "is locked by another run: stop that run, or choose another path"
        raise BlockingIOError(error.errno, message, str(path)) from None
    except OSError as error:
        if error.errno not in _UNSUPPORTED_LOCK_ERRORS:
            raise


class LockTable:
    """Opens and closes locked files, and can retain their locks from one run to the next."""

    def __init__(self) -> None:
        self._is_retaining = False
        self._retained_descriptors: dict[FileIdentity, int] = {}

    def open_file(self, path: Path) -> int:
        """Return a locked descriptor that appends to `path`, which is created if it is missing."""
        if (identity := get_file_identity(path)) in self._retained_descriptors:
            return self._retained_descriptors.pop(identity)
        while True:
            descriptor = os.open(path, APPEND_FLAGS, 0o666)
            try:
                acquire_lock(descriptor, path)
            except OSError:
                os.close(descriptor)
                raise
            if get_file_identity(descriptor) == get_file_identity(path):
                return descriptor
            os.close(descriptor)  # the previous owner has replaced or removed the file meanwhile

    def close_file(self, descriptor: int) -> None:
        """Close `descriptor`, unless locks are being retained."""
        if self._is_retaining:
            self._retained_descriptors[get_file_identity(descriptor)] = descriptor
        else:
            os.close(descriptor)

    def start_retaining_locks(self) -> None:
        """Keep each file that closes from now on locked for `open_file`."""
        self._is_retaining = True

    def release_retained_locks(self) -> None:
        """End `start_retaining_locks`, and unlock the files that were not opened again."""
        self._is_retaining = False
        while self._retained_descriptors:
            os.close(self._retained_descriptors.popitem()[1])


FILE_LOCKS = LockTable()
"""Process-wide, like the signal that restarts a run."""
