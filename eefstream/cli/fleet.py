"""`eefstream fleet`."""

import argparse
import asyncio

from eefstream.app.config import resolve_paths
from eefstream.app.factories import load_kernels
from eefstream.app.reloader import Reloader
from eefstream.app.runner import run_until_stopped
from eefstream.app.service_log import log_start
from eefstream.cli.resolve import resolve_settings
from eefstream.cluster.fleet import Fleet
from eefstream.settings import Settings


def run_fleet(arguments: argparse.Namespace, settings: Settings) -> int:
    """Track each topic filter in `settings.sources` on a worker, and return the exit status."""

    def load_settings() -> Settings:
        reloaded = resolve_settings(arguments)
        Fleet(reloaded, asyncio.Event())  # validates the sources and targets
        return reloaded

    def supervise_fleet(settings: Settings) -> int:
        fleet = Fleet(resolve_paths(settings), reloader.stop, reloader.metrics)
        load_kernels(settings)
        log_start(settings.sources, settings.output.to)
        run_until_stopped(fleet.supervise_tasks(), reloader.stop, reloader)
        return int(fleet.failed)

    reloader = Reloader(settings, load_settings)
    return reloader.run_with_restarts(supervise_fleet)
