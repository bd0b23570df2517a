"""A progress bar on stderr, for runs that take long enough to need one."""

import sys
import time
from typing import TYPE_CHECKING

from eefstream.streams import OutputBatches
from eefstream.text import escape_control_characters

if TYPE_CHECKING:
    from rich.progress import Progress

_DISPLAY_DELAY_SECONDS = 0.5


def can_show_progress(targets: list[str]) -> bool:
    """Return whether stderr is a terminal, and `targets` write no records to a terminal."""
    return sys.stderr.isatty() and not ("-" in (targets or ["-"]) and sys.stdout.isatty())


def create_progress_bar(is_enabled: bool = True) -> "Progress":
    """Return a bar that is erased when it stops. It draws nothing unless `is_enabled`."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        "{task.percentage:3.0f}%",
        TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not is_enabled,
    )


async def show_progress(batches: OutputBatches) -> None:
    """Draw a bar for each stream of known length in `batches`."""
    display_time = time.monotonic() + _DISPLAY_DELAY_SECONDS
    async for _ in batches:
        if time.monotonic() > display_time:
            break
    else:
        return
    task_ids = {}
    with create_progress_bar() as bar:
        async for batch in batches:
            for block in (output.block for output in batch if output.block and output.block.length):
                if block.stream not in task_ids:
                    task_ids[block.stream] = bar.add_task(
                        escape_control_characters(block.stream), total=block.length
                    )
                bar.update(task_ids[block.stream], completed=block.end)
