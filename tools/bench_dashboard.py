"""Measure the render time, and the key latency with 1,000 streams on a real broker."""

import multiprocessing
import time

import numpy as np
from timing import print_table
from traffic import Broker, send_load

from eefstream import Tracker
from eefstream.monitoring.stream_registry import StreamRegistry
from eefstream.streams import Block, Output
from eefstream.ui.terminal.capture import capture_screen
from eefstream.ui.terminal.screen import draw_screen
from eefstream.ui.terminal.snapshot import ScreenContext
from eefstream.ui.terminal.styles import TerminalCapabilities
from eefstream.ui.terminal.view import View
from tests.support.terminals import TerminalCommand


def measure_render_time(streams, seconds):
    """Return the median ms to draw 200x50 and encode every row in true colour."""
    registry, capabilities, times = StreamRegistry(), TerminalCapabilities(), []
    x = np.random.default_rng(0).standard_normal((48_000 * seconds, 1))
    update = Tracker(48_000).push(x)
    for stream in map(str, range(streams)):
        registry.add_output(Output(stream, update.events, Block(stream, 0, 48_000, x), update), 0.0)
    view = View(registry)
    for _ in range(50):
        start_time = time.perf_counter()
        canvas = draw_screen(capture_screen(view, ScreenContext(200, 50, 0.0, capabilities)))
        list(map(capabilities.encode_row, canvas.chars, canvas.styles))
        times.append(1e3 * (time.perf_counter() - start_time))
    return np.median(times)


def measure_key_latency():
    with (
        Broker() as broker,
        TerminalCommand("track", broker.get_url("load/#"), size=(200, 50)) as terminal,
    ):
        broker.wait_for_subscriber("load/#")
        sender = multiprocessing.Process(target=send_load, args=(broker.port, 5000, 20, 1000))
        sender.start()
        terminal.wait_for("1,000 streams")
        latencies_ms = []
        for _ in range(30):
            terminal.read_screen(0.2)
            start_time = time.perf_counter()
            terminal.press_keys(" ")
            terminal.wait_for("LIVE" if len(latencies_ms) % 2 else "FROZEN")
            latencies_ms.append(1e3 * (time.perf_counter() - start_time))
        print(terminal.read_screen().splitlines()[-2].rstrip())
        sender.join()
    return np.median(latencies_ms), max(latencies_ms)


if __name__ == "__main__":
    rows = [
        ["one stream", measure_render_time(1, 60)],
        ["a list of 1,000", measure_render_time(1000, 3)],
    ]
    print_table(["200x50", "ms a redraw"], rows)
    print_table(["ms from a key to its redraw: median", "worst"], [measure_key_latency()])
