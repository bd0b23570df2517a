"""The loop that refreshes the screen on a timer, and immediately after a key."""

import asyncio
import logging
import os
import shlex
import signal
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress

from eefstream.monitoring.stream_registry import StreamRegistry
from eefstream.streams import Output, OutputBatches
from eefstream.text import escape_control_characters, redact_passwords
from eefstream.ui.terminal.capture import capture_screen
from eefstream.ui.terminal.exit_summary import render_exit_summary
from eefstream.ui.terminal.screen import draw_screen
from eefstream.ui.terminal.snapshot import ScreenContext
from eefstream.ui.terminal.terminal import Terminal
from eefstream.ui.terminal.view import View

log = logging.getLogger(__name__)

_REFRESH_INTERVAL_SECONDS = 0.125
_REFRESHES_PER_FULL_REDRAW = 40  # erases text that audio drivers write to the terminal
_LOG_DISPLAY_SECONDS = 8.0
_MAX_LOG_RECORDS = 100
_WRITE_TIMEOUT_SECONDS = 1.0


class _LogBuffer(logging.Handler):
    """Buffers log records, which would otherwise overwrite the screen."""

    def __init__(self) -> None:
        super().__init__()
        self.records: deque[logging.LogRecord] = deque(maxlen=_MAX_LOG_RECORDS)

    def emit(self, record: logging.LogRecord) -> None:
        self.records.append(record)

    def get_latest_message(self, can_expire: bool) -> str:
        if not self.records:
            return ""
        if can_expire and time.time() - self.records[-1].created >= _LOG_DISPLAY_SECONDS:
            return ""
        return escape_control_characters(redact_passwords(self.records[-1].getMessage()))


def _log_accept_command(stream: str) -> None:
    log.info("to accept, run on the tracker's host: eefstream accept %s", shlex.quote(stream))


class Dashboard:
    """A sink that skips refreshes, and never outputs, when the terminal is slow.

    Quitting sets `stop`. `sources` are named until samples arrive. `is_paced` means that files
    are replayed in real time. `get_caption` maps a stream time in seconds to a message.
    A failure to draw sets `stop` too, unless the run `has_sinks`. `accept_alarms` takes
    a stream's name; it is None if the trackers are in another process.
    """

    def __init__(
        self,
        stop: asyncio.Event,
        sources: list[str],
        is_paced: bool = False,
        get_caption: Callable[[float], str] | None = None,
        has_sinks: bool = False,
        accept_alarms: Callable[[str], None] | None = None,
    ) -> None:
        self.registry = StreamRegistry()
        self._view = View(self.registry, accept_alarms or _log_accept_command)
        self._stop, self._get_caption = stop, get_caption
        self._terminal, self._log_buffer = Terminal(), _LogBuffer()
        self._is_paced, self._source_names = is_paced, redact_passwords(", ".join(sources))
        self._refresh_requested = asyncio.Event()
        self._has_sinks = has_sinks
        self._terminal_cleanup = ExitStack()

    def load_kernels(self, output: Output) -> None:
        """Draw `output` off-screen, so that every kernel is loaded before samples arrive."""
        registry, capabilities = StreamRegistry(), self._terminal.capabilities
        registry.add_output(output, 0.0)
        context = ScreenContext(80, 24, 0.0, capabilities)
        canvas = draw_screen(capture_screen(View(registry), context))
        capabilities.encode_row(canvas.chars[0], canvas.styles[0])

    @contextmanager
    def acquire_terminal(self) -> Iterator[None]:
        """Control the terminal. On any exit, restore it and print the summary and the log."""
        with self._terminal_cleanup:
            self._terminal_cleanup.enter_context(self._redirect_output())
            yield

    @contextmanager
    def _redirect_output(self) -> Iterator[None]:
        logger, terminal = logging.getLogger("eefstream"), self._terminal
        handlers, logger.handlers = logger.handlers, [self._log_buffer]
        if not os.isatty(2):
            logger.handlers += handlers
        terminal.enable_cbreak_mode()
        try:
            yield
        finally:
            terminal.restore_modes()
            logger.handlers = handlers
            with terminal.console.capture() as captured:
                for renderable in render_exit_summary(self.registry):
                    terminal.console.print(renderable)
            terminal.write_text(terminal.capabilities.convert_text(captured.get()))
            timeout = _WRITE_TIMEOUT_SECONDS if self._stop.is_set() else None
            if terminal.wait_for_writes(timeout) and os.isatty(2):
                for record in self._log_buffer.records:
                    logger.handle(record)

    async def __call__(self, batches: OutputBatches) -> None:
        """Display `batches` until they end."""
        async with self.run_refresh_loop() as refresh_task:
            async for batch in batches:
                if refresh_task.done():
                    break
                clock = time.monotonic()
                for output in batch:
                    self.registry.add_output(output, clock)

    @asynccontextmanager
    async def run_refresh_loop(self) -> AsyncIterator[asyncio.Task[None]]:
        """Refresh the screen and handle keys in the yielded task. Its error is raised on exit."""
        loop = asyncio.get_running_loop()
        loop.add_reader(self._terminal.keyboard_fd, self._handle_keys)
        loop.add_signal_handler(signal.SIGWINCH, self._refresh_requested.set)
        loop.add_signal_handler(signal.SIGTSTP, self._suspend_process)
        refresh_task = asyncio.create_task(self._refresh_periodically())
        refresh_task.add_done_callback(self._handle_refresh_exit)
        try:
            yield refresh_task
        finally:
            loop.remove_reader(self._terminal.keyboard_fd)
            loop.remove_signal_handler(signal.SIGTSTP)
            if not refresh_task.cancel():
                refresh_task.result()

    def _handle_refresh_exit(self, task: asyncio.Task[None]) -> None:
        if task.cancelled():
            return
        if self._has_sinks:  # tracking continues, so the log and Ctrl-C need the terminal now
            self._terminal_cleanup.close()
        else:
            self._stop.set()

    async def _refresh_periodically(self) -> None:
        refresh_count = 0
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_REFRESH_INTERVAL_SECONDS):
                    await self._refresh_requested.wait()
            self._refresh_requested.clear()
            if self._terminal.wait_for_writes(timeout=0.0):
                refresh_count += 1
                canvas = draw_screen(capture_screen(self._view, self._build_context()))
                is_full_redraw = refresh_count % _REFRESHES_PER_FULL_REDRAW == 0
                self._terminal.show_canvas(canvas, is_full_redraw)

    def _build_context(self) -> ScreenContext:
        clock, open_channel, caption = time.monotonic(), self._view.get_open_channel(), ""
        if self._get_caption and open_channel:
            caption = self._get_caption(open_channel[0].get_current_time(clock))
        return ScreenContext(
            *self._terminal.size,
            clock=clock,
            capabilities=self._terminal.capabilities,
            is_paced=self._is_paced,
            caption=caption,
            log_message=self._log_buffer.get_latest_message(can_expire=bool(open_channel)),
            source_names=self._source_names,
        )

    def _handle_keys(self) -> None:
        try:
            keys = self._terminal.read_keys()
        except EOFError:
            asyncio.get_running_loop().remove_reader(self._terminal.keyboard_fd)
            keys = ["q"]
        for key in keys:
            if key in ("q", "Q"):
                self._stop.set()
            self._view.handle_key(key, time.monotonic())
        self._refresh_requested.set()

    def _suspend_process(self) -> None:
        self._terminal.restore_modes()
        self._terminal.wait_for_writes(_WRITE_TIMEOUT_SECONDS)
        os.kill(os.getpid(), signal.SIGSTOP)
        self._terminal.enable_cbreak_mode()
