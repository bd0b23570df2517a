"""The address of `--metrics`, and its server, which outlasts the restarts of a reload."""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from eefstream.errors import InputError, format_error
from eefstream.metrics.snapshots import TrackerSnapshot

_ADDRESS_PATTERN = re.compile(r"(?:(?P<host>\[[\w:.%]+\]|[\w.-]+):)?(?P<port>[0-9]{1,5})")
_DEFAULT_HOST, _MAX_PORT = "127.0.0.1", 65_535
_START_TIMEOUT_SECONDS = 5.0  # half of Prometheus's default scrape timeout


def parse_metrics_address(value: str | int) -> tuple[str, int]:
    """Return the host and port of `value`, which is [HOST:]PORT. The default host is loopback."""
    match = _ADDRESS_PATTERN.fullmatch(str(value))
    if not (match and 0 < int(match["port"]) <= _MAX_PORT):
        raise InputError(f"metrics must be [HOST:]PORT with a port of 1 to 65535, got {value!r}")
    return (match["host"] or _DEFAULT_HOST).strip("[]"), int(match["port"])


class MetricsEndpoint:
    """Serves metrics once `set_address` has been called with an address."""

    def __init__(self) -> None:
        self._address: tuple[str, int] | None = None
        self._stop_server: Callable[[], None] = lambda: None
        self._get_snapshots: Callable[[], Sequence[TrackerSnapshot]] = lambda: [
            TrackerSnapshot(is_up=False)
        ]
        self._has_provider = threading.Event()

    @contextmanager
    def serve_at(self, value: str | int | None) -> Iterator[None]:
        """Call `set_address(value)`, and stop listening at the end of the context."""
        self.set_address(value)
        try:
            yield
        finally:
            self.set_address(None)

    def set_address(self, value: str | int | None) -> None:
        """Listen at `value`, or nowhere if it is None. After `InputError`, nothing has changed."""
        address = None if value is None else parse_metrics_address(value)
        if address == self._address:
            return
        stop_previous = self._stop_server
        self._stop_server = self._start_server(*address) if address else lambda: None
        self._address = address
        stop_previous()

    def set_provider(self, get_snapshots: Callable[[], Sequence[TrackerSnapshot]]) -> None:
        """Serve the result of `get_snapshots`, which is called on the thread of each scrape."""
        self._get_snapshots = get_snapshots
        self._has_provider.set()

    def _read_snapshots(self) -> Sequence[TrackerSnapshot]:
        # A response without the restored alarms would resolve their alerts.
        self._has_provider.wait(_START_TIMEOUT_SECONDS)
        return self._get_snapshots()

    def _start_server(self, host: str, port: int) -> Callable[[], None]:
        from eefstream.metrics.server import start_server

        location = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        try:
            return start_server(host, port, self._read_snapshots)
        except (OSError, UnicodeError) as error:
            raise InputError(
                f"cannot serve metrics at {location}: {format_error(error)}: "
                "give --metrics another address"
            ) from None
