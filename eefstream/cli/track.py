"""`eefstream track` and `eefstream demo`."""

import argparse
import asyncio
import logging
from collections.abc import Callable
from contextlib import ExitStack

from eefstream.app.factories import create_pipeline, load_kernels
from eefstream.app.reloader import Reloader
from eefstream.app.runner import has_terminal, run_pipeline
from eefstream.app.service_log import NewStreamLogger, log_start
from eefstream.app.state import open_stores
from eefstream.cli.resolve import resolve_settings
from eefstream.metrics.endpoint import MetricsEndpoint
from eefstream.metrics.recorder import MetricsRecorder
from eefstream.mqtt.address import is_mqtt_url
from eefstream.settings import Settings
from eefstream.sinks.registry import open_sinks
from eefstream.sources.demo import DEMO_CAPTIONS, generate_demo_blocks, get_demo_caption
from eefstream.sources.read_ahead import read_ahead
from eefstream.sources.registry import apply_replay_transforms, has_live_source, open_sources
from eefstream.state.outbox import Outbox
from eefstream.streams import Sink, Source, SourceScope
from eefstream.ui.progress import can_show_progress, show_progress

log = logging.getLogger(__name__)


def run_track(arguments: argparse.Namespace, settings: Settings) -> int:
    """Track `settings.sources`, and return the exit status. A reload applies `arguments` again."""
    if not has_live_source(settings):
        return _track_named_sources(settings, asyncio.Event())
    reloader = Reloader(settings, lambda: resolve_settings(arguments))
    return reloader.run_with_restarts(
        lambda current: _track_named_sources(current, reloader.stop, reloader)
    )


def _track_named_sources(
    settings: Settings, stop: asyncio.Event, reloader: Reloader | None = None
) -> int:
    scopes: dict[Source, SourceScope] = {}
    updates = reloader.updates if reloader else None
    sources = open_sources(settings, stop, updates=updates, scopes=scopes)
    return _track_sources(sources, settings, stop, reloader=reloader, scopes=scopes)


def run_demo(_arguments: argparse.Namespace, settings: Settings) -> int:
    """Track the synthetic signal with `settings`. On a dashboard, the default is real time."""
    stop = asyncio.Event()
    realtime = settings.get_explicit_values().get("realtime", _can_show_dashboard(settings))
    settings = settings.replace_values(sources=["the demo"], realtime=realtime)
    source = apply_replay_transforms(read_ahead(generate_demo_blocks(), stop), settings, stop)
    status = _track_sources([source], settings, stop, get_demo_caption)
    if not stop.is_set():
        for start_seconds in DEMO_CAPTIONS:
            log.info("%s", get_demo_caption(start_seconds))
    return status


def _can_show_dashboard(settings: Settings) -> bool:
    targets = settings.output.to
    writes_to_stdout = "-" in targets or (settings.output.frames and not targets)
    return has_terminal() and not writes_to_stdout


def _track_sources(
    sources: list[Source],
    settings: Settings,
    stop: asyncio.Event,
    get_caption: Callable[[float], str] | None = None,
    reloader: Reloader | None = None,
    scopes: dict[Source, SourceScope] | None = None,
) -> int:
    pipeline, targets = create_pipeline(settings, stop), settings.output.to
    if reloader:
        reloader.pipeline = pipeline
        if settings.output.overwrite:
            log.warning("overwrite has no effect on a live source: earlier output is kept")

    outboxes: list[Outbox] = []

    def open_state() -> None:
        pipeline.stores = open_stores(
            scopes or {}, lambda: reloader.updates.settings if reloader else settings, outboxes
        )

    def create_metrics_views(sinks: list[Sink]) -> list[Sink]:
        if settings.output.metrics is None:
            return []

        def serve_recorder(recorder: MetricsRecorder) -> None:
            endpoint.set_provider(lambda: [recorder.create_snapshot()])

        return [MetricsRecorder(pipeline, sinks, list((scopes or {}).values()), serve_recorder)]

    with ExitStack() as stack:
        endpoint = reloader.metrics if reloader else MetricsEndpoint()
        if not reloader:
            stack.enter_context(endpoint.serve_at(settings.output.metrics))
        if not _can_show_dashboard(settings):
            sinks = open_sinks(targets or ["-"], settings, stop, stack, outboxes)
            load_kernels(settings)
            views: list[Sink] = [show_progress] if can_show_progress(targets) else []
            if reloader:
                # A device named on the command line gives its stream's line, or its error, at once.
                if settings.config or any(map(is_mqtt_url, settings.sources)):
                    log_start(settings.sources, targets or ["-"])
                views.append(NewStreamLogger())
            views += create_metrics_views(sinks)
            open_state()
            return run_pipeline(pipeline, sources, sinks, views, reloader)
        from eefstream.ui.terminal.dashboard import Dashboard

        dashboard = Dashboard(
            stop,
            settings.sources,
            settings.input.realtime,
            get_caption,
            has_sinks=bool(settings.output.to),
            accept_alarms=pipeline.accept_alarms,
        )
        sinks = open_sinks(targets, settings, stop, stack, outboxes)
        load_kernels(settings, dashboard.load_kernels)
        open_state()
        stack.enter_context(dashboard.acquire_terminal())
        views = [dashboard, *create_metrics_views(sinks)]
        return run_pipeline(pipeline, sources, sinks, views, reloader)
