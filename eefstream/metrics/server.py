"""Serves snapshots over HTTP with prometheus-client, on threads of its own."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import cast

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, start_http_server
from prometheus_client.samples import Sample

from eefstream.metrics.families import Series, generate_families
from eefstream.metrics.snapshots import TrackerSnapshot

SnapshotGetter = Callable[[], Sequence[TrackerSnapshot]]

# Formatting holds the interpreter lock, so a scrape releases it to tracking after each chunk.
_CHUNK_SERIES, _PAUSE_SECONDS = 50, 0.002


def _encode_label(text: str) -> str:
    """A file name can have bytes that are not UTF-8, which would fail the whole scrape."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


class SnapshotCollector:
    """A prometheus-client collector for the result of `get_snapshots`."""

    def __init__(self, get_snapshots: SnapshotGetter) -> None:
        self._get_snapshots = get_snapshots
        self._pause_lock = threading.Lock()  # concurrent scrapes share one rate limit

    def collect_metrics(self) -> Iterator[Metric]:
        """Yield each metric. Its samples are created while they are formatted."""
        for family, series in generate_families(self._get_snapshots()):
            name = f"eefstream_{family.name}"
            metric = Metric(name.removesuffix("_total"), family.description, family.type)
            metric.samples = cast(list[Sample], self._generate_samples(name, series))
            yield metric

    collect = collect_metrics  # the name that prometheus-client calls

    def _generate_samples(self, name: str, series: Series) -> Iterator[Sample]:
        remaining = iter(series)
        while chunk := list(islice(remaining, _CHUNK_SERIES)):
            for labels, value in chunk:
                encoded = {key: _encode_label(text) for key, text in labels.items() if text}
                yield Sample(name, encoded, float(value))
            if len(chunk) == _CHUNK_SERIES:
                with self._pause_lock:
                    time.sleep(_PAUSE_SECONDS)


def start_server(host: str, port: int, get_snapshots: SnapshotGetter) -> Callable[[], None]:
    """Serve the result of `get_snapshots` at `host`:`port`. Return a function that stops that."""
    registry = CollectorRegistry()
    registry.register(SnapshotCollector(get_snapshots))
    ProcessCollector(registry=registry)
    server, _ = start_http_server(port, host, registry)
    # The default prints a traceback for each scraper that disconnects early.
    server.handle_error = lambda *_: None  # type: ignore[method-assign]

    def stop_server() -> None:
        server.shutdown()
        server.server_close()

    return stop_server
