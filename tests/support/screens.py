"""Monitored streams and their dashboard screens, without a terminal."""

import asyncio

import pytest

from eefstream import Tracker
from eefstream.monitoring.stream_registry import StreamRegistry
from eefstream.routing.router import Router
from eefstream.states import ConnectionState
from eefstream.streams import Block, StreamStateChange
from eefstream.ui.terminal.capture import capture_screen
from eefstream.ui.terminal.screen import draw_screen
from eefstream.ui.terminal.snapshot import ScreenContext
from eefstream.ui.terminal.styles import TerminalCapabilities
from tests.support.signals import generate_bursts


def create_block(name, samples, index=0, **fields):
    return Block(name, index, 8000, samples.reshape(len(samples), -1), **fields)


class TrackedRegistry(StreamRegistry):
    """A registry with its own trackers. Each block arrives at the stream time of its end."""

    def __init__(self, *items, **options):
        super().__init__()
        self._router = Router(
            lambda block: Tracker(block.rate, name=block.stream, **options),
            pytest.fail,
            asyncio.Event(),
        )
        self.track_items(*items)

    def track_items(self, *items):
        for item in items:
            for output in self._router.route_item(item):
                self.add_output(output, output.block.end / output.block.rate if output.block else 0)


def create_fleet_registry():
    """Return 14 streams, of which pump-10 has had an alarm and pump-4 is stalled."""
    blocks = [
        create_block(
            f"plant/pump-{n}/vibration", generate_bursts(8, [5] if n == 10 else [], seed=n)
        )
        for n in range(14)
    ]
    return TrackedRegistry(
        *blocks, StreamStateChange("plant/pump-4/vibration", ConnectionState.STALLED)
    )


def capture_view(view, size=(80, 24), keys=(), clock=0.0):
    for key in keys:
        view.handle_key(key, clock)
    context = ScreenContext(*size, clock, TerminalCapabilities(None), is_paced=True)
    return capture_screen(view, context)


def render_screen(view, size=(80, 24), keys=(), clock=0.0):
    return "\n".join(draw_screen(capture_view(view, size, keys, clock)).get_lines())
