"""`eefstream batch`."""

import argparse
import asyncio
import logging
import tempfile
from contextlib import ExitStack
from pathlib import Path

from eefstream.app.config import resolve_paths
from eefstream.app.factories import create_pipeline, load_kernels
from eefstream.app.runner import run_pipeline
from eefstream.cluster.archive import find_recordings
from eefstream.cluster.batch import Batch, Job, skip_repeated_outputs
from eefstream.cluster.dask_adapter import import_distributed
from eefstream.cluster.journal import Journal
from eefstream.errors import check_input
from eefstream.formatting import format_count
from eefstream.settings import Settings
from eefstream.sinks.clip_names import is_clip_name
from eefstream.sinks.registry import NETWORK_KINDS, open_sinks, parse_target
from eefstream.sinks.signatures import is_result_file
from eefstream.sources.sections import find_included_sequences, warn_of_unmatched_sections
from eefstream.streams import Sink
from eefstream.ui.progress import can_show_progress, create_progress_bar

log = logging.getLogger(__name__)


class _BatchTargets:
    """The `--to` values, grouped by how a resumed run writes them."""

    def __init__(self, targets: list[str]) -> None:
        self.clips: list[str] = []  # written by the workers
        self.streams: list[str] = []  # stdout and URLs, which get only records not yet sent
        self.files: list[str] = []  # rewritten whole by each run
        self.paths: list[Path] = []  # of the clips and files
        self._clip_directories: set[Path] = set()
        self._file_paths: set[Path] = set()
        for target in dict.fromkeys(targets or ["-"]):
            kind, location = parse_target(target)
            if kind in NETWORK_KINDS or (location == "-" and kind != "clips"):
                self.streams.append(target)
                continue
            self.paths.append(Path(location))
            if kind == "clips":
                self.clips.append(f"clips:{Path(location).absolute()}")
                self._clip_directories.add(Path(location).resolve())
            else:
                self.files.append(target)
                self._file_paths.add(Path(location).resolve())

    def is_output(self, path: Path, journal: Journal) -> bool:
        """Return whether an earlier run has written `path`, which is resolved.

        A recording at the path of a target stays an input, so that the target is refused.
        """
        if path in self._file_paths:
            return journal.owns_targets or is_result_file(path)
        is_clip = path.parent in self._clip_directories and is_clip_name(path.name)
        return is_clip or journal.is_state_file(path)

    def get_default_state_directory(self) -> str | None:
        return f"{self.paths[0]}.state" if self.paths and not self.streams else None

    def open_sinks(self, settings: Settings, stop: asyncio.Event, stack: ExitStack) -> list[Sink]:
        open_sinks(self.clips, settings, stop, stack)  # fails here instead of on every worker
        stream_sinks = map(skip_repeated_outputs, open_sinks(self.streams, settings, stop, stack))
        return [*open_sinks(self.files, settings, stop, stack), *stream_sinks]


def run_batch(_arguments: argparse.Namespace, settings: Settings) -> int:
    """Track the files that `settings.sources` match on Dask workers, and return the exit status."""
    check_input(settings.sources, "name a directory, or a pattern such as 'archive/**/*.wav'")
    import_distributed()
    if settings.input.realtime:
        log.warning("%s: realtime is not used by batch", settings.config)
    stop, targets = asyncio.Event(), _BatchTargets(settings.output.to)
    state_directory = settings.cluster.state or targets.get_default_state_directory()
    with ExitStack() as stack:
        directory = Path(state_directory or stack.enter_context(tempfile.TemporaryDirectory()))
        journal = Journal(directory, settings)
        settings = settings.replace_values(
            sources=find_recordings(
                settings.sources, lambda path: targets.is_output(path, journal)
            ),
            overwrite=settings.output.overwrite or journal.owns_targets,
        )
        warn_of_unmatched_sections(settings)
        sinks = targets.open_sinks(settings, stop, stack)
        load_kernels(settings)
        stack.enter_context(journal.start_run())
        jobs = [
            Job(files, journal) for files in find_included_sequences(settings.sources, settings)
        ]
        file_count = _count_files(jobs)
        bar = stack.enter_context(create_progress_bar(can_show_progress(settings.output.to)))
        bar_task = bar.add_task(format_count(file_count, "file"), total=file_count)
        worker_settings = resolve_paths(settings).replace_values(
            sources=[], to=targets.clips, realtime=False
        )
        batch = Batch(
            jobs, worker_settings, stop, lambda job: bar.advance(bar_task, len(job.sequence))
        )
        status = run_pipeline(create_pipeline(settings, stop), [batch.read_outputs()], sinks)
        if not status and len(batch.merged_jobs) == len(jobs):
            journal.delete_state()
            return 0
        for job in batch.merged_jobs if not status else ():
            job.mark_sent()
        for job in batch.failed_jobs:
            job.entry.delete_result()
        _log_incomplete_run(batch, file_count, is_resumable=bool(state_directory))
        return 1


def _count_files(jobs: list[Job]) -> int:
    return sum(len(job.sequence) for job in jobs)


def _log_incomplete_run(batch: Batch, file_count: int, is_resumable: bool) -> None:
    message = f"{_count_files(batch.merged_jobs):,} of {format_count(file_count, 'file')} done"
    if batch.failed_jobs:
        message += f", {_count_files(batch.failed_jobs):,} failed"
    if is_resumable:
        message += "; run the same command to resume"
    log.warning("%s", message)
