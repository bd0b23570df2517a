"""What SIGHUP does to a live run: it reopens the files and reloads the config."""

import asyncio
import gc
import logging
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from eefstream.app.factories import create_pipeline, load_kernels
from eefstream.errors import InputError, check_input, format_error
from eefstream.file_locks import FILE_LOCKS
from eefstream.log_files import reopen_log_files
from eefstream.metrics.endpoint import MetricsEndpoint
from eefstream.mqtt.address import is_mqtt_url
from eefstream.pipeline import Pipeline
from eefstream.settings import GROUP_BY_FIELD, Settings
from eefstream.sinks.registry import PUSH_KINDS, get_target_identity, open_sinks, parse_target
from eefstream.sources.registry import is_live_source, open_sources
from eefstream.sources.settings_updates import SettingsUpdates

log = logging.getLogger(__name__)

_STREAM_FIELDS = {
    name for name, group in GROUP_BY_FIELD.items() if group in ("model", "detection", "input")
} - {"duration", "max_streams", "max_memory"}


class _Snapshot:
    """`settings`, and the modification times of their backgrounds, which `learn` can replace."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        paths = [section.values.get("background") for section in settings.streams]
        self.modification_times = {
            path: Path(path).stat().st_mtime_ns
            for path in (settings.detection.background, *paths)
            if path
        }

    def describe_stream(self, name: str) -> object:
        """Return a value that differs between snapshots if the stream `name` must restart."""
        settings = self.settings.resolve_stream(name)
        values = settings.to_flat()
        modification_time = self.modification_times.get(settings.detection.background)
        return {field: values[field] for field in _STREAM_FIELDS}, modification_time


def _list_changed_keys(old: _Snapshot, new: _Snapshot) -> list[str]:
    old_values, new_values = (
        snapshot.settings.to_flat() | {"streams": snapshot.settings.streams}
        for snapshot in (old, new)
    )
    keys = {key for key in new_values if new_values[key] != old_values[key]}
    if any(old.modification_times.get(p, t) != t for p, t in new.modification_times.items()):
        keys.add("background")
    return sorted(keys)


class Reloader:
    """Runs a live command with `settings`, which `load_settings` reads again at each SIGHUP.

    Settings of streams are replaced while the sources stay subscribed. Any other change restarts
    the run within the process, from its checkpoints.
    """

    def __init__(self, settings: Settings, load_settings: Callable[[], Settings]) -> None:
        self._snapshot, self._load_settings = _Snapshot(settings), load_settings
        self._is_restart_due = self.is_terminating = False
        self.metrics = MetricsEndpoint()
        self.pipeline: Pipeline | None = None
        """Set by a run that tracks in this process, to have its streams changed in place."""
        self.stop, self.updates = asyncio.Event(), SettingsUpdates(settings)

    def run_with_restarts(self, run_command: Callable[[Settings], int]) -> int:
        """Call `run_command`, which ends at `stop`, after each restart. Return the worst status."""
        with self.metrics.serve_at(self._snapshot.settings.output.metrics):
            return self._repeat_command(run_command)

    def _repeat_command(self, run_command: Callable[[Settings], int]) -> int:
        status = run_command(self._snapshot.settings)
        while self._is_restart_due and not self.is_terminating:
            self._is_restart_due, self.pipeline = False, None
            self.stop, self.updates = asyncio.Event(), SettingsUpdates(self._snapshot.settings)
            gc.unfreeze()
            gc.collect()  # releases the memory that the previous run's trackers have reserved
            status = max(status, run_command(self._snapshot.settings))
        return status

    async def handle_hangup(self) -> None:
        """Reopen the files, and apply the config if it is valid."""
        reopen_log_files()
        if not (path := self._snapshot.settings.config):
            log.info("reopened the output files")
            return
        try:
            await self._apply_config(path)
        except Exception as error:  # no config may end the run
            cause = format_error(error) if isinstance(error, InputError | OSError) else repr(error)
            log.error("the config is not reloaded, and the previous one stays in use: %s", cause)

    async def _apply_config(self, path: str) -> None:
        old, new = self._snapshot, _Snapshot(await asyncio.to_thread(self._load_settings))
        if not (keys := _list_changed_keys(old, new)):
            log.info("reopened the output files: %s is unchanged", path)
            return
        settings = new.settings
        open_sources(settings, asyncio.Event())  # validates them, and reads nothing
        await asyncio.to_thread(load_kernels, settings)
        if self.stop.is_set():
            return
        is_stream_change = {*keys} <= {*_STREAM_FIELDS, "streams", "max_memory"}
        if self.pipeline and is_stream_change and all(map(is_mqtt_url, settings.sources)):
            self.pipeline.adopt_factories(create_pipeline(settings, self.stop))
            self.updates.publish_settings(
                settings, lambda name: old.describe_stream(name) != new.describe_stream(name)
            )
            log.info("reloaded %s: changed %s", path, ", ".join(keys))
        else:
            _check_restart(old.settings, settings)
            self.metrics.set_address(settings.output.metrics)
            log.info("restarting with %s: changed %s", path, ", ".join(keys))
            self._is_restart_due = True
            FILE_LOCKS.start_retaining_locks()
            self.stop.set()
        self._snapshot = new


def _check_restart(old: Settings, new: Settings) -> None:
    """Raise `InputError` or `OSError` if a run with `old` cannot be replaced by one with `new`."""
    for name in (*old.sources, *new.sources):
        check_input(is_live_source(name), f"the source {name} is not live: restart the command")
    # A push target is validated again, because the file that holds its URL may have changed.
    open_targets = {
        get_target_identity(to) for to in old.output.to if parse_target(to).kind not in PUSH_KINDS
    }
    added_targets = [to for to in new.output.to if get_target_identity(to) not in open_targets]
    with ExitStack() as stack:
        open_sinks(added_targets, new, asyncio.Event(), stack)
