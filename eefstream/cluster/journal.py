"""The state directory of a batch, from which an interrupted run resumes."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from eefstream.cluster.results import is_valid_result
from eefstream.errors import InputError, check_input
from eefstream.file_locks import FILE_LOCKS
from eefstream.output_files import write_atomically
from eefstream.settings import DEFAULT_VALUES, Settings
from eefstream.sources.recordings import Recording

STATE_VERSION = 1
_MANIFEST_NAME = "run.json"
_MANIFEST_PREFIX = b'{"version":'
_LOCK_NAME = "run.lock"
_DIGEST_LENGTH = 32
_STATE_FILE_PATTERNS = ("[0-9a-f]" * _DIGEST_LENGTH + ".*", ".eefstream-*.part", _MANIFEST_NAME)
_RESULT_INDEPENDENT_FIELDS = {"config", "sources", "overwrite", "workers", "scheduler", "state"}


def _compute_digest(*parts: object) -> str:
    """Hash the `repr` of `parts`, whose types and order are therefore part of the stored format."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:_DIGEST_LENGTH]


def _get_file_signature(path: str) -> object:
    """Return a value that changes when the file at `path` does."""
    with suppress(OSError):
        status = Path(path).stat()
        return str(Path(path).resolve()), status.st_size, status.st_mtime_ns
    return path


def _compute_settings_digest(settings: Settings) -> str:
    """Hash the non-default values by flat name, so that a new setting invalidates no state.

    Changing a default or a value's type requires a new `STATE_VERSION`.
    """
    values = sorted(
        (name, value)
        for name, value in settings.to_flat().items()
        if name not in _RESULT_INDEPENDENT_FIELDS and value != DEFAULT_VALUES[name]
    )
    background = settings.detection.background
    section_backgrounds = filter(None, (item.values.get("background") for item in settings.streams))
    return _compute_digest(
        values,
        background and _get_file_signature(background),
        *map(_get_file_signature, section_backgrounds),
    )


def _read_manifest(path: Path) -> dict[str, object]:
    content = path.read_bytes() if path.exists() else b""
    try:
        return msgspec.json.decode(content, type=dict[str, object])
    except msgspec.DecodeError:
        if _MANIFEST_PREFIX.startswith(content.rstrip(b"\0")[: len(_MANIFEST_PREFIX)]):
            return {}  # missing, or truncated by a power cut
        raise InputError(f"{path} is not a batch manifest: choose another --state") from None


class JournalEntry:
    """One stream's or file's state: its result at `result_path`, and a `.sent` marker beside it."""

    def __init__(self, result_path: Path) -> None:
        self._result_path = result_path

    def has_result(self) -> bool:
        """Return whether a result is stored."""
        return self._result_path.exists()

    def read_result(self) -> bytes:
        """Return the encoded result."""
        return self._result_path.read_bytes()

    def write_result(self, encoded_result: bytes) -> None:
        """Store `encoded_result` atomically."""
        write_atomically(self._result_path, encoded_result)

    def delete_result(self) -> None:
        """Delete the result, so that the next run tracks the stream again."""
        self._result_path.unlink()

    def delete_damaged_result(self) -> bool:
        """Delete the result if a power cut has damaged it, and return whether it was deleted."""
        is_damaged = self.has_result() and not is_valid_result(self.read_result())
        if is_damaged:
            self.delete_result()
        return is_damaged

    def is_sent(self) -> bool:
        """Return whether an earlier run sent the records to stdout and MQTT."""
        return self._result_path.with_suffix(".sent").exists()

    def mark_sent(self) -> None:
        """Record that the records were sent."""
        self._result_path.with_suffix(".sent").touch()


class Journal:
    """The state in `directory` of a run with `settings`: a manifest, and an entry per stream.

    Raises `InputError` if `directory` has a run with other settings, unless `overwrite` is set.
    """

    def __init__(self, directory: Path, settings: Settings) -> None:
        identity = {"version": STATE_VERSION, "settings": _compute_settings_digest(settings)}
        stored_manifest = _read_manifest(directory / _MANIFEST_NAME)
        self._directory, self._resolved_directory = directory, directory.resolve()
        self._manifest = identity | {"sources": _compute_digest(settings.sources)}
        self._is_resumable = identity.items() <= stored_manifest.items()
        self.owns_targets = stored_manifest == self._manifest
        """Whether the targets hold the partial output of this same run."""
        check_input(
            settings.output.overwrite or self._is_resumable or not stored_manifest,
            f"{directory} holds an interrupted run with other settings: "
            "use the same settings, or pass --overwrite",
        )

    @contextmanager
    def start_run(self) -> Iterator[None]:
        """Lock the directory, delete any state that cannot be resumed, and write the manifest.

        On exit, the directory is removed if it is empty.
        """
        self._directory.mkdir(parents=True, exist_ok=True)
        lock_path = self._directory / _LOCK_NAME
        descriptor = FILE_LOCKS.open_file(lock_path)
        try:
            if not self._is_resumable:
                self.delete_state()
            write_atomically(self._directory / _MANIFEST_NAME, msgspec.json.encode(self._manifest))
            yield
        finally:
            with suppress(OSError):
                lock_path.unlink()  # before it is unlocked, or another run's lock could be removed
            os.close(descriptor)
            with suppress(OSError):
                self._directory.rmdir()

    def is_state_file(self, path: Path) -> bool:
        """Return whether `path`, which is resolved, is a file of this state."""
        patterns = (*_STATE_FILE_PATTERNS, _LOCK_NAME)
        return path.parent == self._resolved_directory and any(map(path.match, patterns))

    def get_entry(self, sequence: list[Recording]) -> JournalEntry:
        """Return the entry for the current content of the files of `sequence`."""
        signatures = [_get_file_signature(recording.path) for recording in sequence]
        digest = _compute_digest(*signatures, sequence[0].stream)
        return JournalEntry(self._directory / f"{digest}.done")

    def delete_state(self) -> None:
        """Delete the manifest and the entries."""
        for pattern in _STATE_FILE_PATTERNS:
            for path in self._directory.glob(pattern):
                path.unlink()
