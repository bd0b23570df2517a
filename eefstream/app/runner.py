"""Runs a command's coroutine until it ends or a termination signal arrives."""

import asyncio
import gc
import os
import signal
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Protocol, TypeVar

from eefstream.errors import InputError
from eefstream.pipeline import Pipeline
from eefstream.shutdown import abort_request, delivery_progress
from eefstream.streams import OutputSource, Sink, Source

T = TypeVar("T")

_SHUTDOWN_TIMEOUT_SECONDS = 5.0  # without progress
_SHUTDOWN_POLL_SECONDS = 0.25
_TERMINAL_POLL_SECONDS = 0.5
# As under nohup. It is read once, because a restarted run finds the previous run's handler.
_IGNORES_HANGUP = os.name == "posix" and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN


class HangupHandler(Protocol):
    """Gives SIGHUP a meaning other than termination."""

    is_terminating: bool
    """Set once the process must end. It outlasts a run, so that a restart loses no signal."""

    async def handle_hangup(self) -> None:
        """Respond to one or more SIGHUP."""


def has_terminal() -> bool:
    """Return whether stdout is a capable terminal, and this process is in its foreground."""
    if os.name != "posix" or not os.isatty(1) or os.environ.get("TERM") in ("dumb", "unknown"):
        return False
    try:
        return os.tcgetpgrp(1) == os.getpgrp()  # a background job would get SIGTTOU
    except OSError:
        return True


def _find_terminals() -> set[int | str]:
    """Return the standard descriptors and the controlling terminal, as far as they are usable."""
    terminals: set[int | str] = {descriptor for descriptor in range(3) if os.isatty(descriptor)}
    with suppress(OSError):
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
        terminals.add("/dev/tty")
    return terminals


async def _serve_hangups(
    hangup: asyncio.Event,
    handler: HangupHandler,
    terminals: set[int | str],
    request_termination: Callable[[], None],
) -> None:
    """Call `handler` for each `hangup`, or `request_termination` if one of `terminals` closes."""
    await hangup.wait()
    while terminals <= _find_terminals():
        if hangup.is_set():
            hangup.clear()
            await handler.handle_hangup()
        with suppress(TimeoutError):  # a shell can forward SIGHUP before its terminal closes
            await asyncio.wait_for(hangup.wait(), _TERMINAL_POLL_SECONDS if terminals else None)
    request_termination()


def _stop_loop_when_stalled(loop: asyncio.AbstractEventLoop, idle_seconds: float = 0.0) -> None:
    """Stop `loop` once no sink has made progress for the shutdown timeout.

    Polls are counted, not timed, so that ending many streams does not consume the timeout.
    """
    if delivery_progress.is_set() and not abort_request.is_set():
        delivery_progress.clear()
        idle_seconds = 0.0
    if idle_seconds >= _SHUTDOWN_TIMEOUT_SECONDS:
        loop.stop()
    else:
        idle_seconds += _SHUTDOWN_POLL_SECONDS
        loop.call_later(_SHUTDOWN_POLL_SECONDS, _stop_loop_when_stalled, loop, idle_seconds)


def create_event_loop() -> asyncio.AbstractEventLoop:
    """Return a selector loop. MQTT needs `add_reader`, which the default on Windows lacks."""
    return asyncio.SelectorEventLoop()


def run_until_stopped(
    awaitable: Awaitable[T], stop: asyncio.Event, hangup_handler: HangupHandler | None = None
) -> T:
    """Return the result of `awaitable`, which must finish once a signal sets `stop`.

    The wait lasts while sinks set `delivery_progress`. With a `hangup_handler`, SIGHUP ends the
    run only if its terminal has closed.
    """
    # asyncio.run would join a thread that is blocked in a write or a DNS lookup.
    loop = create_event_loop()
    task = asyncio.ensure_future(awaitable, loop=loop)

    is_terminating = False

    def begin_shutdown() -> None:
        stop.set()
        _stop_loop_when_stalled(loop)

    def request_termination(signal_number: int = 0, _frame: object = None) -> None:
        nonlocal is_terminating
        if is_terminating:
            if signal_number == signal.SIGINT:  # supervisors repeat SIGTERM as a matter of course
                abort_request.set()
            return
        is_terminating = True
        if hangup_handler:
            hangup_handler.is_terminating = True
        loop.call_soon_threadsafe(begin_shutdown)

    signal.signal(signal.SIGINT, request_termination)
    signal.signal(signal.SIGTERM, request_termination)
    hangup_task = None
    if os.name == "posix" and hangup_handler:
        hangup, terminals = asyncio.Event(), set() if _IGNORES_HANGUP else _find_terminals()
        signal.signal(signal.SIGHUP, lambda *_: loop.call_soon_threadsafe(hangup.set))
        serving = _serve_hangups(hangup, hangup_handler, terminals, request_termination)
        hangup_task = loop.create_task(serving)
    elif os.name == "posix" and not _IGNORES_HANGUP:
        signal.signal(signal.SIGHUP, request_termination)
    if hangup_handler and hangup_handler.is_terminating:
        request_termination()
    gc.freeze()  # a full collection of Numba's objects would stall a live source
    task.add_done_callback(lambda _: loop.stop())
    loop.run_forever()
    if hangup_task and task.done() and hangup_task.cancel():
        hangup_task.add_done_callback(lambda _: loop.stop())
        loop.run_forever()
    if not task.done():
        raise InputError(
            f"shutdown timed out after {_SHUTDOWN_TIMEOUT_SECONDS:g} s: "
            "a target is blocked, and its last records were not written"
        )
    return task.result()


def run_pipeline(
    pipeline: Pipeline,
    sources: Sequence[Source | OutputSource],
    sinks: Sequence[Sink],
    views: Sequence[Sink] = (),
    hangup_handler: HangupHandler | None = None,
) -> int:
    """Run `pipeline` until `sources` end or a signal arrives, and return the exit status.

    `sinks` and `views` are as in `Pipeline.run`, and `hangup_handler` in `run_until_stopped`.
    """
    run_until_stopped(pipeline.run(sources, sinks, views), pipeline.stop, hangup_handler)
    return int(pipeline.failed)
