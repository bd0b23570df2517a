"""The tasks that workers run. They return errors as text: Dask would log a task's arguments."""

import asyncio
import logging
from collections.abc import Coroutine, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from eefstream.app.factories import create_pipeline, load_kernels
from eefstream.app.runner import create_event_loop
from eefstream.app.state import open_stores
from eefstream.cluster.dask_adapter import import_distributed, is_event_set, is_task_active
from eefstream.cluster.fleet_metrics import record_task_metrics
from eefstream.cluster.results import TaskResult
from eefstream.errors import check_input
from eefstream.mqtt.address import is_mqtt_url, parse_address, validate_logins
from eefstream.mqtt.topics import FILTER_STATUS_LEVEL
from eefstream.settings import Settings
from eefstream.sinks.clip_names import add_clip_names
from eefstream.sinks.frames import build_records
from eefstream.sinks.mqtt import MqttSink
from eefstream.sinks.registry import open_sinks
from eefstream.sources.read_ahead import read_ahead
from eefstream.sources.recordings import Recording
from eefstream.sources.registry import apply_replay_transforms, open_sources
from eefstream.sources.sequence_reader import read_sequence
from eefstream.state.outbox import Outbox
from eefstream.streams import OutputBatches, Sink, Source, SourceScope

_MAX_RESULT_BYTES = 2**30
_POLL_INTERVAL_SECONDS = 0.25


@contextmanager
def _capture_warnings(result: TaskResult, paths: list[str]) -> Iterator[None]:
    """Add the warnings that name one of `paths` to `result`. Other threads run other tasks."""

    class ResultHandler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            message = record.getMessage()
            if record.levelno == logging.WARNING and any(path in message for path in paths):
                result.messages.append(message)

    log, handler = logging.getLogger("eefstream"), ResultHandler()
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


def _run_task(coroutine: Coroutine[Any, Any, None], result: TaskResult, subject: str = "") -> bytes:
    """Run `coroutine`, and return the encoded `result`, with any error attributed to `subject`."""
    try:
        with asyncio.Runner(loop_factory=create_event_loop) as runner:
            runner.run(coroutine)
    except Exception as error:
        result.add_error(error, subject)
    return msgspec.msgpack.encode(result)


def track_sequence(
    sequence: list[Recording], working_directory: str, encoded_settings: bytes
) -> bytes:
    """Track the files of `sequence` as one stream, and return the encoded `TaskResult`.

    Relative paths are in `working_directory`.
    The only targets in `encoded_settings` are clip directories, which need the samples.
    """
    settings, result = msgspec.msgpack.decode(encoded_settings, type=Settings), TaskResult()
    # The sections are matched against the path of the file that names the stream.
    settings = settings.replace_values(sources=[str(Path(working_directory, sequence[0].path))])
    paths = [str(Path(recording.path)) for recording in sequence]

    async def collect_outputs(batches: OutputBatches) -> None:
        total_bytes = 0
        async for batch in batches:
            for output in batch:
                records = list(build_records(output, settings.output.frames))
                total_bytes += result.add_output(output, records)
                check_input(
                    total_bytes < _MAX_RESULT_BYTES, "its records exceed 1 GB: use eefstream track"
                )

    async def run_file_pipeline() -> None:
        stop, report_error = asyncio.Event(), partial(result.add_error, subject=paths[0])
        pipeline = create_pipeline(settings, stop, report_error, is_batch_task=True, threads=1)
        with ExitStack() as stack:
            clip_sinks = open_sinks(settings.output.to, settings, stop, stack)
            result_sink = add_clip_names(collect_outputs) if clip_sinks else collect_outputs
            input_settings = settings.resolve_stream(sequence[0].stream).input
            blocks = read_sequence(sequence, input_settings, Path(working_directory))
            source = apply_replay_transforms(read_ahead(blocks, stop), settings, stop)
            await pipeline.run([source], [result_sink, *clip_sinks])

    with _capture_warnings(result, paths):
        return _run_task(run_file_pipeline(), result, paths[0])


def track_filter(encoded_settings: bytes, key: str, stop_event_name: str) -> bytes:
    """Track the one topic filter in `encoded_settings`, and return the encoded `TaskResult`.

    It ends when the Dask event `stop_event_name` is set, or this task, `key`, is cancelled.
    """
    settings, result = msgspec.msgpack.decode(encoded_settings, type=Settings), TaskResult()
    distributed = import_distributed()
    worker = distributed.get_worker()
    distributed.secede()  # frees the thread slot, so that one worker can run several filters

    async def run_filter_pipeline() -> None:
        stop = asyncio.Event()
        # The environment of a worker may have a password that the command's does not.
        validate_logins([*settings.sources, *settings.output.to], settings.mqtt)
        load_kernels(settings)
        pipeline = create_pipeline(settings, stop, result.add_error, threads=1)
        topic_filter = parse_address(settings.sources[0], settings.mqtt, allow_wildcards=True).topic
        status_topic = f"{topic_filter}/{FILTER_STATUS_LEVEL}"
        targets = settings.output.to
        mqtt_urls = filter(is_mqtt_url, targets)
        mqtt_sinks = [MqttSink(url, settings, stop, status_topic) for url in mqtt_urls]
        outboxes: list[Outbox] = [sink.outbox for sink in mqtt_sinks]
        push_targets = [target for target in targets if not is_mqtt_url(target)]
        push_sinks = open_sinks(push_targets, settings, stop, ExitStack(), outboxes)
        sinks: list[Sink] = [*mqtt_sinks, *push_sinks]
        monitor = asyncio.create_task(_wait_for_cancellation(worker, key, stop_event_name))
        monitor.add_done_callback(lambda _: stop.set())
        scopes: dict[Source, SourceScope] = {}
        sources = open_sources(settings, stop, scopes=scopes)
        pipeline.stores = open_stores(scopes, lambda: settings, outboxes)
        with record_task_metrics(key, pipeline, sinks, list(scopes.values())) as recorder:
            views = [] if settings.output.metrics is None else [recorder]
            await pipeline.run(sources, sinks, views)
        if not monitor.cancel() and not monitor.cancelled():
            monitor.result()  # reports an incompatible Dask version as a failure

    return _run_task(run_filter_pipeline(), result)


async def _wait_for_cancellation(worker: Any, key: str, stop_event_name: str) -> None:
    """Dask cannot interrupt a task. A cancelled one must end itself, or two would publish."""
    while is_task_active(worker, key):
        try:
            if await is_event_set(worker, stop_event_name):
                return
        except (OSError, RuntimeError):  # the scheduler connection is closed
            return
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)
