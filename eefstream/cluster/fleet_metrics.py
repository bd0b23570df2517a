"""Collects the metrics of a fleet's tasks, so that the command serves them at one address."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import msgspec

from eefstream.metrics.endpoint import MetricsEndpoint
from eefstream.metrics.recorder import MetricsRecorder
from eefstream.metrics.snapshots import TrackerSnapshot
from eefstream.pipeline import Pipeline
from eefstream.streams import Sink, SourceScope

_POLL_SECONDS, _RESPONSE_TIMEOUT_SECONDS = 2.0, 5.0

_RECORDERS: dict[str, MetricsRecorder] = {}  # in a worker process, by the key of a running task


@contextmanager
def record_task_metrics(
    key: str, pipeline: Pipeline, sinks: Sequence[Sink], scopes: Sequence[SourceScope]
) -> Iterator[MetricsRecorder]:
    """Yield the recorder of the task `key`. The other arguments are those of `MetricsRecorder`."""
    try:
        yield MetricsRecorder(pipeline, sinks, scopes, partial(_RECORDERS.__setitem__, key))
    finally:
        _RECORDERS.pop(key, None)


def encode_task_snapshot(key: str) -> bytes | None:
    """On a worker, return the encoded snapshot of the task `key`, or None if it is not ready."""
    recorder = _RECORDERS.get(key)
    return msgspec.msgpack.encode(recorder.create_snapshot()) if recorder else None


async def _fetch_snapshot(client: Any, name: str, worker: str | None, key: str) -> TrackerSnapshot:
    encoded = None
    if worker:
        try:
            async with asyncio.timeout(_RESPONSE_TIMEOUT_SECONDS):
                results = await client.run(encode_task_snapshot, key, workers=[worker])
            encoded = results[worker]
        except Exception:  # Dask has no common base class for the errors of a lost worker
            encoded = None
    if encoded is None:
        return TrackerSnapshot(name=name, is_up=False)
    return msgspec.structs.replace(msgspec.msgpack.decode(encoded, type=TrackerSnapshot), name=name)


async def poll_snapshots(
    client: Any,
    locate_tasks: Callable[[], dict[str, tuple[str | None, str]]],
    endpoint: MetricsEndpoint,
) -> None:
    """Pass the tasks' snapshots to `endpoint` periodically, until cancelled.

    `locate_tasks` returns each task's worker, if it has one, and key, by the tracker's name.
    """
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        requests = [_fetch_snapshot(client, name, *task) for name, task in locate_tasks().items()]
        endpoint.set_provider((await asyncio.gather(*requests)).copy)
