"""The `StreamWriter` interface, and the dispatch of outputs to their streams."""

import asyncio
from abc import ABC, abstractmethod
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import ClassVar, Generic, TypeVar

from eefstream.log_files import LineFormat, open_log_file
from eefstream.output_files import OutputFile, is_stream, open_output_file
from eefstream.records import Summary
from eefstream.settings import Settings
from eefstream.state.database import list_protected_paths
from eefstream.state.outbox import Outbox
from eefstream.streams import Output, OutputBatches

StateT = TypeVar("StateT")


@dataclass(frozen=True)
class Target:
    """One `--to` value and the run that it belongs to. A sink is constructed from this."""

    location: str
    """The path or URL, without the prefix that selected the sink."""
    settings: Settings
    stop: asyncio.Event
    """Set when the run is asked to stop."""
    exit_stack: ExitStack
    """Closed after the run."""
    is_live: bool = False
    """The run has a live source, so earlier content is kept, even with `--overwrite`."""
    outboxes: list[Outbox] = field(default_factory=list)
    """A sink appends its outbox here, for the run to attach to its state directory."""

    def open_file(self, line_format: LineFormat | None = None) -> OutputFile:
        """Lock `location` until the run ends, refusing inputs and honouring `--overwrite`.

        A live run appends lines of `line_format`. Without one, it renames an existing file.
        """
        input_paths = list_protected_paths(self.settings)
        if self.is_live and not is_stream(self.location):
            return self.exit_stack.enter_context(
                open_log_file(self.location, line_format, input_paths)
            )
        return self.exit_stack.enter_context(
            open_output_file(self.location, self.settings.output.overwrite, input_paths)
        )


def is_end_of_stream(output: Output) -> bool:
    """Return whether `output` is its stream's last. A stream without samples has no summary."""
    return output.block is None and (not output.events or isinstance(output.events[-1], Summary))


class StreamWriter(ABC, Generic[StateT]):
    """A `Sink` defined by what it does at a stream's start, for each output, and at its end.

    Streams are interleaved, so each has its own state, which `start_stream` creates. The
    synchronous methods run on the event loop: blocking I/O belongs in `flush_batch`, on a thread.
    """

    requires_block: ClassVar[bool] = False
    """Skip the outputs before a stream's first block, so that `start_stream` receives a block."""
    ignores_frames: ClassVar[bool] = False
    """The target has no frame records, so `--frames` is refused if all targets set this."""

    @abstractmethod
    def start_stream(self, output: Output) -> StateT:
        """Return the state of a new stream. `write_output` receives the same `output` next."""

    @abstractmethod
    def write_output(self, state: StateT, output: Output) -> None:
        """Process one `output` of the stream that has `state`."""

    def end_stream(self, state: StateT) -> None:
        """Finish the stream that has `state`. A later output with its name starts a new stream."""

    async def flush_batch(self) -> None:
        """Write what was buffered. Called whenever no further output is waiting."""

    async def finish_run(self) -> None:
        """Complete the target after the last batch. Not called if another method has raised."""

    async def __call__(self, batches: OutputBatches) -> None:
        """Dispatch each output in `batches` to its stream."""
        states: dict[str, StateT] = {}
        async for batch in batches:
            for output in batch:
                if output.stream not in states:
                    if self.requires_block and output.block is None:
                        continue
                    states[output.stream] = self.start_stream(output)
                self.write_output(states[output.stream], output)
                if is_end_of_stream(output):
                    self.end_stream(states.pop(output.stream))
            await self.flush_batch()
        await self.finish_run()
