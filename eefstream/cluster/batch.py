"""Submits one task per stream, and merges their records in order."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from eefstream.cluster.connection import connect_client
from eefstream.cluster.dask_adapter import is_scheduler_loss
from eefstream.cluster.journal import Journal
from eefstream.cluster.results import TaskResult, decode_result
from eefstream.cluster.tasks import track_sequence
from eefstream.errors import InputError
from eefstream.settings import Settings
from eefstream.sources.recordings import Recording
from eefstream.streams import Output, OutputBatches, OutputSource, Sink, SourceFile
from eefstream.text import escape_control_characters

log = logging.getLogger(__name__)

_MAX_PENDING_TASKS = 2048


class Job:
    """The files of one stream, `sequence`, and their entries in `journal`.

    The result is that of the whole stream. Each file has its own sent marker, so that its records
    are not sent again when the stream is tracked again with a new or repaired file.
    """

    def __init__(self, sequence: list[Recording], journal: Journal) -> None:
        self.sequence, self.entry = sequence, journal.get_entry(sequence)
        self._file_entries = {
            escape_control_characters(recording.path): journal.get_entry([recording])
            for recording in sequence
        }

    def decode_outputs(self, result: TaskResult) -> Iterator[Output]:
        """Yield the outputs in `result`, marking those that an earlier run has sent."""
        sent_paths = {path for path, entry in self._file_entries.items() if entry.is_sent()}
        file = SourceFile(next(iter(self._file_entries)), 0.0)
        for output in result.decode_outputs():
            if output.block:  # the first release stored no file
                file = output.block.file = output.block.file or file
            output.is_repeat = file.path in sent_paths
            yield output

    def mark_sent(self) -> None:
        """Record that the records of every file were sent."""
        for entry in self._file_entries.values():
            entry.mark_sent()


class Batch:
    """Runs `jobs` with `settings` until `stop` is set. `on_progress` gets each finished job.

    Results are saved in completion order, so a long file delays only the merge.
    """

    def __init__(
        self,
        jobs: list[Job],
        settings: Settings,
        stop: asyncio.Event,
        on_progress: Callable[[Job], None],
    ) -> None:
        self._jobs, self._settings, self._stop = jobs, settings, stop
        self._on_progress = on_progress
        self._state_changed = asyncio.Event()
        self.merged_jobs: list[Job] = []
        self.failed_jobs: list[Job] = []

    async def read_outputs(self) -> OutputSource:
        """Yield each job's outputs in order, until all are done or `stop` is set."""
        for job in self._jobs:
            if job.entry.delete_damaged_result():
                log.warning(
                    "%s: its saved result is damaged: tracking it again", job.sequence[0].path
                )
        run_task = asyncio.create_task(self._run_pending_jobs())
        stop_task = asyncio.create_task(self._stop.wait())
        for task in (run_task, stop_task):
            task.add_done_callback(lambda _: self._state_changed.set())
        try:
            for job in self._jobs:
                while not (job.entry.has_result() or run_task.done() or stop_task.done()):
                    await self._state_changed.wait()
                    self._state_changed.clear()
                if self._stop.is_set() or not job.entry.has_result():
                    break
                result = decode_result(job.entry.read_result())
                for message in result.messages:
                    log.warning("%s", message)
                for output in job.decode_outputs(result):
                    yield output
                (self.failed_jobs if result.failed else self.merged_jobs).append(job)
        finally:
            stop_task.cancel()
            if len(self.merged_jobs) + len(self.failed_jobs) < len(self._jobs):
                run_task.cancel()
            await asyncio.wait([run_task])
        if not run_task.cancelled():
            run_task.result()

    async def _run_pending_jobs(self) -> None:
        jobs = [job for job in self._jobs if not job.entry.has_result()]
        for job in set(self._jobs) - set(jobs):
            self._on_progress(job)
        if not jobs:
            return
        encoded_settings = msgspec.msgpack.encode(self._settings)
        capacity = asyncio.Semaphore(_MAX_PENDING_TASKS)
        async with connect_client(self._settings.cluster, len(jobs)) as client:
            if not await client.nthreads():
                log.warning("the scheduler has no workers; waiting for one")
            try:
                async with asyncio.TaskGroup() as save_tasks:
                    for index, job in enumerate(jobs):
                        await capacity.acquire()
                        future = client.submit(
                            track_sequence,
                            job.sequence,
                            str(Path.cwd()),
                            encoded_settings,
                            pure=False,
                            priority=-index,
                        )
                        save_task = save_tasks.create_task(self._save_result(job, future, client))
                        save_task.add_done_callback(lambda _: capacity.release())
            except* (InputError, OSError) as errors:
                raise errors.exceptions[0] from None

    async def _save_result(self, job: Job, future: Any, client: Any) -> None:
        try:
            encoded_result = await future
        except Exception as error:
            if is_scheduler_loss(client, error):
                raise InputError("the scheduler is lost: run the same command to resume") from None
            result = TaskResult([f"{job.sequence[0].path}: {error!s:.200}"], failed=True)
            encoded_result = msgspec.msgpack.encode(result)
        future.release()
        await asyncio.to_thread(job.entry.write_result, encoded_result)
        self._on_progress(job)
        self._state_changed.set()


def skip_repeated_outputs(sink: Sink) -> Sink:
    """Return a sink that passes to `sink` only the outputs that no earlier run has sent."""

    async def filter_batches(batches: OutputBatches) -> OutputBatches:
        async for batch in batches:
            yield [output for output in batch if not output.is_repeat]

    return lambda batches: sink(filter_batches(batches))
