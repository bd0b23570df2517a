"""Runs one long-lived task per topic filter, and supervises their assignment to workers."""

import asyncio
import logging
import os
import time
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import combinations, filterfalse, zip_longest
from typing import Any

import msgspec

from eefstream.cluster.connection import connect_client
from eefstream.cluster.dask_adapter import import_distributed, is_scheduler_loss
from eefstream.cluster.fleet_metrics import poll_snapshots
from eefstream.cluster.results import TaskResult, decode_result
from eefstream.cluster.tasks import track_filter
from eefstream.errors import InputError, check_input
from eefstream.formatting import format_count, format_duration
from eefstream.metrics.endpoint import MetricsEndpoint
from eefstream.mqtt.address import Address, is_mqtt_url, list_earlier_filters, parse_address
from eefstream.mqtt.client_id import get_worker_id
from eefstream.mqtt.topics import DEFAULT_PREFIX
from eefstream.settings import Settings
from eefstream.shutdown import delivery_progress
from eefstream.sinks.registry import NETWORK_KINDS, open_sinks, parse_target
from eefstream.state.database import get_state_directory

log = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 0.25
_SHUTDOWN_POLL_INTERVAL_SECONDS = 0.05
_SHUTDOWN_TIMEOUT_SECONDS = 7.0  # long enough for a task to give up on a dead broker


@dataclass
class _WorkerAssignment:
    """A topic filter, its task, and the address of the worker that runs it."""

    topic_filter: str
    settings: Settings
    broker: str
    future: Any = None
    worker: str | None = None
    lost_at: float | None = None  # monotonic time at which its previous worker was lost

    def update_worker(self, worker: str | None, now: float) -> None:
        """Record that `worker` runs the task at the monotonic time `now`, and log any change."""
        if worker == self.worker:
            return
        if self.worker:
            log.warning("%s is not tracked: its worker %s is lost", self.topic_filter, self.worker)
            self.lost_at = now
        if worker:
            suffix = "" if self.lost_at is None else " again"
            if self.lost_at is not None and now > self.lost_at:
                suffix += f", after {format_duration(now - self.lost_at)}"
            log.info("%s is tracked by %s%s", self.topic_filter, worker, suffix)
        self.worker = worker


def _has_overlap(first: Address, second: Address) -> bool:
    """Return whether some topic matches both filters."""
    for levels in zip_longest(first.topic.split("/"), second.topic.split("/")):
        if "#" in levels:
            break
        if None in levels or (levels[0] != levels[1] and "+" not in levels):
            return False
    return first.broker == second.broker


def _parse_topic_filters(settings: Settings) -> list[Address]:
    """Return the address of each source, after validating the sources and targets."""
    sources, targets = settings.sources, settings.output.to
    check_input(
        sources
        and targets
        and all(map(is_mqtt_url, sources))
        and all(parse_target(target).kind in NETWORK_KINDS for target in targets),
        "a fleet needs `sources` and `to`, and each must be an mqtt:// URL, "
        "or in `to` a webhook or a notify: URL",
    )
    open_sinks(list(filterfalse(is_mqtt_url, targets)), settings, asyncio.Event(), ExitStack())
    for url in filter(is_mqtt_url, targets):
        parse_address(url, settings.mqtt, allow_wildcards=False, default_topic=DEFAULT_PREFIX)
    addresses = [parse_address(url, settings.mqtt, allow_wildcards=True) for url in sources]
    for first, second in combinations(addresses, 2):
        check_input(
            not _has_overlap(first, second),
            f"{first.topic} and {second.topic} overlap: a topic would be tracked twice",
        )
    return addresses


def _assign_topic_filters(settings: Settings) -> list[_WorkerAssignment]:
    """Return an assignment for each source, without the topics that earlier sources match."""
    addresses, assignments = _parse_topic_filters(settings), []
    for position, (address, url) in enumerate(zip(addresses, settings.sources, strict=True)):
        excluded = [*settings.input.exclude_topic, *list_earlier_filters(addresses, position)]
        worker_settings = settings.replace_values(sources=[url], exclude_topic=excluded)
        worker_settings = worker_settings.replace_values(client_id=get_worker_id(worker_settings))
        assignments.append(_WorkerAssignment(address.topic, worker_settings, address.broker))
    return assignments


class Fleet:
    """Tracks each topic filter in `settings.sources` on a worker until `stop` is set.

    Dask reschedules the task of a dead worker. This logs it, and resubmits a task that Dask drops.
    `metrics` receives the tasks' metrics, if `settings` enables them.
    """

    def __init__(
        self, settings: Settings, stop: asyncio.Event, metrics: MetricsEndpoint | None = None
    ) -> None:
        self._settings, self._stop, self._metrics = settings, stop, metrics
        self._stop_event_name = f"eefstream-{os.urandom(8).hex()}"
        self._assignments = _assign_topic_filters(settings)
        self._worker_count: int | None = None
        self.failed = False

    async def supervise_tasks(self) -> None:
        """Submit the tasks, and return when `stop` is set or all of them have ended."""
        if not self._settings.cluster.no_state:
            directory = get_state_directory(self._settings.cluster.state)
            log.info("state is in %s, as each worker sees it", directory)
        async with connect_client(self._settings.cluster, len(self._assignments)) as client:
            workers = sorted(await client.nthreads()) or [None]
            for index, assignment in enumerate(self._assignments):
                self._submit_task(client, assignment, workers[index % len(workers)])
            metrics_task = asyncio.create_task(self._poll_metrics(client))
            try:
                while self._assignments and not self._stop.is_set():
                    keys_by_worker = await client.processing()
                    await self._collect_results(client)
                    self._update_assignments(keys_by_worker)
                    await asyncio.sleep(_POLL_INTERVAL_SECONDS)
                await import_distributed().Event(self._stop_event_name, client).set()
            except Exception as error:
                if isinstance(error, OSError | RuntimeError) or is_scheduler_loss(client, error):
                    raise InputError("the scheduler is lost, and the fleet has stopped") from None
                raise
            finally:
                metrics_task.cancel()
            deadline = time.monotonic() + _SHUTDOWN_TIMEOUT_SECONDS
            while self._assignments and time.monotonic() < deadline:
                delivery_progress.set()
                await asyncio.sleep(_SHUTDOWN_POLL_INTERVAL_SECONDS)
                await self._collect_results(client)

    async def _poll_metrics(self, client: Any) -> None:
        assignments = list(self._assignments)  # a task that has failed is reported as down

        def locate_tasks() -> dict[str, tuple[str | None, str]]:
            return {f"{a.broker}/{a.topic_filter}": (a.worker, a.future.key) for a in assignments}

        if self._metrics and self._settings.output.metrics is not None:
            await poll_snapshots(client, locate_tasks, self._metrics)

    def _submit_task(
        self, client: Any, assignment: _WorkerAssignment, worker: str | None = None
    ) -> None:
        key = f"track_filter-{os.urandom(8).hex()}"
        encoded_settings = msgspec.msgpack.encode(assignment.settings)
        placement = {"workers": [worker], "allow_other_workers": True} if worker else {}
        assignment.future = client.submit(
            track_filter,
            encoded_settings,
            key,
            self._stop_event_name,
            key=key,
            pure=False,
            **placement,
        )

    async def _collect_results(self, client: Any) -> None:
        for assignment in [item for item in self._assignments if item.future.done()]:
            try:
                result = decode_result(await assignment.future)
            except import_distributed().KilledWorker:
                result = TaskResult()  # Dask drops a task after its third dead worker
            except Exception as error:
                result = TaskResult([f"{error!s:.200}"], failed=True)
            for message in result.messages:
                log.error("%s: %s", assignment.topic_filter, message)
            self.failed |= result.failed
            if result.failed or self._stop.is_set() or self._settings.input.duration:
                self._assignments.remove(assignment)
            else:
                self._submit_task(client, assignment)

    def _update_assignments(self, keys_by_worker: dict[str, list[str]]) -> None:
        worker_count, source_count = len(keys_by_worker), len(self._assignments)
        if worker_count != self._worker_count and worker_count < source_count:
            log.warning(
                "too few workers: %s for %s, so %s",
                format_count(worker_count, "worker"),
                format_count(source_count, "source"),
                "some share a worker" if worker_count else "all are queued",
            )
        self._worker_count, now = worker_count, time.monotonic()
        worker_by_key = {key: worker for worker, keys in keys_by_worker.items() for key in keys}
        for assignment in self._assignments:
            assignment.update_worker(worker_by_key.get(assignment.future.key), now)
