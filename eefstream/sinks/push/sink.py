"""Delivers records to a `Transport` in order, with retries, and without back-pressure."""

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass

from eefstream.errors import InputError
from eefstream.formatting import format_count
from eefstream.shutdown import STALL_TIMEOUT_SECONDS, abort_request, delivery_progress
from eefstream.sinks.push.transport import Failure, Request, Transport
from eefstream.state.outbox import AlarmRecord, Outbox
from eefstream.streams import Output, OutputBatches

log = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 0.05
_WARNING_INTERVAL_SECONDS = 600.0  # between two warnings with the same text
_MAX_RETRY_AFTER_SECONDS = 3600.0


@dataclass(frozen=True)
class DeliveryLimits:
    """The queue's size in records, and times in seconds."""

    max_queued_records: int = 100_000
    min_backoff: float = 0.5
    max_backoff: float = 30.0
    claim_interval: float = 30.0
    attempt_timeout: float = 90.0
    """For a receiver that sends its response too slowly for a socket's timeout to expire."""
    stall_timeout: float = 8.0
    """After the sources have ended, delivery stops after this long without progress."""
    shutdown_timeout: float = 6.0
    """This long after a stop request, a durable outbox is left to the next run despite progress."""


class PushSink:
    """Delivers to `transport`, at least once, first what an earlier run left in `outbox`.

    `stop` is the run's stop request. Records that are not delivered raise `InputError` at the end.
    """

    def __init__(
        self,
        transport: Transport,
        outbox: Outbox,
        stop: asyncio.Event,
        limits: DeliveryLimits | None = None,
    ) -> None:
        self._transport, self._outbox, self._stop = transport, outbox, stop
        self._limits, self.display_name = limits or DeliveryLimits(), transport.display_name
        self._queue: deque[AlarmRecord] = deque()
        self._in_flight: list[AlarmRecord] = []
        self._has_records, self._is_closing = asyncio.Event(), asyncio.Event()
        self._rejected_count = self._overflow_count = 0
        self._progress_time = 0.0
        self._failure: Failure | None = None  # of the latest attempt
        self._warning_times: dict[str, float] = {}
        self._is_failure_logged = False

    @property
    def queued_count(self) -> int:
        """The number of records that are waiting or being sent."""
        return len(self._queue) + len(self._in_flight)

    @property
    def dropped_count(self) -> int:
        """The number of records that the receiver refused, or that the full queue dropped."""
        return self._rejected_count + self._overflow_count

    async def __call__(self, batches: OutputBatches) -> None:
        """Queue the records in `batches` at once, and deliver them concurrently."""
        await self._restore_records()
        async with asyncio.TaskGroup() as tasks:
            delivery_task = tasks.create_task(self._deliver_records())
            claim_task = tasks.create_task(self._poll_outbox())
            async for batch in batches:
                for output in batch:
                    self._enqueue_output(output)
            claim_task.cancel()
            await self._drain_queue()
            delivery_task.cancel()
        self._report_losses()

    async def _restore_records(self) -> None:
        if restored := await self._outbox.claim_records():
            count = format_count(len(restored), "record")
            log.info("%s: sending %s of an earlier run", self.display_name, count)
            self._enqueue_output(self._build_restored_output(restored))

    async def _poll_outbox(self) -> None:
        """The previous run may still have been shutting down when this one started."""
        while True:
            await asyncio.sleep(self._limits.claim_interval)
            await self._restore_records()

    def _build_restored_output(self, records: list[AlarmRecord]) -> Output:
        return Output("", records)

    def _enqueue_output(self, output: Output) -> None:
        self._transport.observe_output(output)
        for record in output.events:
            if isinstance(record, AlarmRecord) and record.type in self._transport.record_types:
                self._queue.append(record)
                self._has_records.set()
        while self._queue and self.queued_count > self._limits.max_queued_records:
            self._delete_records([self._queue.popleft()])
            self._overflow_count += 1
            self._log_warning("the queue is full: its oldest records are dropped")

    async def _deliver_records(self) -> None:
        backoff = self._limits.min_backoff
        while True:
            is_after_idle = not self._queue
            while not self._queue:
                self._has_records.clear()
                await self._has_records.wait()
            await self._sleep_until_closing(self._transport.get_delay_seconds(is_after_idle))
            if failure := await self._try_delivery():
                retry_after = min(failure.retry_after_seconds, _MAX_RETRY_AFTER_SECONDS)
                min_delay = max(retry_after, self._limits.min_backoff)
                await asyncio.sleep(min_delay)
                await self._sleep_until_closing(backoff - min_delay)
                backoff = min(2 * backoff, self._limits.max_backoff)
            else:
                backoff = self._limits.min_backoff

    async def _sleep_until_closing(self, seconds: float) -> None:
        if seconds > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._is_closing.wait()

    async def _try_delivery(self) -> Failure | None:
        """Send the oldest records, and return the failure if they must be sent again."""
        request = self._transport.build_request(self._queue)
        self._in_flight = [self._queue.popleft() for _ in range(request.record_count)]
        failure = await _send_on_thread(request, self._limits.attempt_timeout)
        records, self._in_flight = self._in_flight, []
        if failure and not failure.is_permanent:
            self._queue.extendleft(reversed(records))
            self._failure = failure
            self._is_failure_logged |= self._log_warning(f"{failure.cause}; retrying")
            return failure
        if failure:
            self._rejected_count += len(records)
            self._log_warning(f"{failure.cause}; refused records are skipped")
        elif self._is_failure_logged:
            self._is_failure_logged = False
            log.info("%s: delivery has resumed", self.display_name)
        self._transport.confirm_request(records)
        self._delete_records(records)
        self._failure, self._progress_time = None, time.monotonic()
        delivery_progress.set()
        return None

    def _delete_records(self, records: Iterable[AlarmRecord]) -> None:
        for record in records:
            self._outbox.delete_record(record)

    async def _drain_queue(self) -> None:
        """Return when the queue is empty, or a timeout of `DeliveryLimits` has expired."""
        self._is_closing.set()
        self._progress_time = running_time = time.monotonic()
        while self.queued_count and not abort_request.is_set():
            now = time.monotonic()
            if not self._stop.is_set():
                running_time = now  # the latest time without a stop request
            deadline = min(
                self._progress_time + self._limits.stall_timeout,
                max(self._progress_time, running_time) + STALL_TIMEOUT_SECONDS,
            )
            if self._outbox.is_durable:
                deadline = min(deadline, running_time + self._limits.shutdown_timeout)
            if now >= deadline:
                return
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)

    def _log_warning(self, text: str) -> bool:
        """Log `text` unless it was logged recently, and return whether it was logged now."""
        now = time.monotonic()
        if now < self._warning_times.get(text, now):
            return False
        self._warning_times[text] = now + _WARNING_INTERVAL_SECONDS
        log.warning("%s: %s", self.display_name, text)
        return True

    def _report_losses(self) -> None:
        parts = []
        if self.queued_count:
            cause = f" ({self._failure.cause})" if self._failure else ""
            outcome = ", and kept for the next run" if self._outbox.is_durable else ""
            count = format_count(self.queued_count, "record")
            parts.append(f"{count} not delivered{cause}{outcome}")
        if self._rejected_count:
            parts.append(f"{format_count(self._rejected_count, 'record')} refused")
        if self._overflow_count:
            parts.append(f"{format_count(self._overflow_count, 'record')} dropped by a full queue")
        if parts:
            raise InputError(f"{self.display_name}: {'; '.join(parts)}")


async def _send_on_thread(request: Request, timeout_seconds: float) -> Failure | None:
    """Use a daemon thread, because an executor's would be joined while a receiver hangs."""
    future = Future[Failure | None]()
    future.set_running_or_notify_cancel()

    def run_request() -> None:
        try:
            future.set_result(request.send_message())
        except Exception as error:  # its text may contain the URL
            future.set_result(Failure(f"the request failed with {type(error).__name__}"))

    result = asyncio.wrap_future(future)
    threading.Thread(target=run_request, name="push", daemon=True).start()
    try:
        async with asyncio.timeout(timeout_seconds):
            return await result
    except TimeoutError:
        return Failure("the response timed out")
