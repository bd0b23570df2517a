"""The types that sources pass to the pipeline, and that the pipeline passes to sinks."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

from eefstream.arrays import Array
from eefstream.records import Alarm, AnyRecord, Event
from eefstream.states import ConnectionState

if TYPE_CHECKING:
    from eefstream.tracking.update import Update

BLOCK_SAMPLES = 2**19  # read size of a file source, summed over channels
STALL_SECONDS = 2.0  # minimum time without samples before a live source is stalled
HEARTBEAT_SECONDS = 0.5
_MAX_UNIX_TIME = 6e10  # datetime cannot represent much larger magnitudes


class SourceFile(NamedTuple):
    """The file that a block was read from."""

    path: str
    start_seconds: float
    """The stream time of the file's first sample; above 0 for a later file of a sequence."""
    duration_seconds: float | None = None
    """The length that the file states, which can be an estimate."""


@dataclass(slots=True)
class Block:
    """Samples shaped (n, channels). `index` is that of the first; a jump in it is a gap."""

    stream: str
    index: int
    rate: float
    samples: Array
    epoch: float | None = None
    """The Unix time of this block minus `index / rate`, where the source has a clock.

    It changes from block to block when that clock drifts or is set.
    """
    names: tuple[str, ...] = ()
    length: int | None = None
    """The number of samples that the whole stream is expected to have."""
    description: str = ""
    """The encoding and the origin of the rate, for `eefstream inspect`."""
    live: bool = False
    has_sibling_streams: bool = False
    """The source has other streams, which continue if this one cannot be tracked."""
    channel_numbers: tuple[int, ...] = ()
    """The source's own number of each column, if only some of its channels were selected."""
    units: tuple[str, ...] = ()
    """The physical unit of each column, or "" where it is unknown."""
    scale: float = 1.0
    """The factor by which `--scale` or `--sensitivity` has multiplied the source's samples."""
    exclusions: tuple[str, ...] = ()
    """Each column or record of the source that is left out, as "NAME: reason"."""
    file: SourceFile | None = None
    first_index: int = 0
    """The index at which the stream starts. Earlier indices are not lost samples."""
    holds_values: bool = False
    """The sensor reports only changes, so its silence is no sign of a fault."""
    burst_length: int = 0
    """The number of samples in a burst, if the default window must be shortened to fit it."""
    envelope_band: tuple[float, float] | None = None
    """The band of the source, in Hz, whose envelope the samples are."""
    records: tuple[Event, ...] = ()
    """What a transform knows at `end`. The router sets the `stream` and `t` of each."""

    def get_channel_number(self, column: int) -> int:
        """Return the number by which records refer to `column` of `samples`."""
        return self.channel_numbers[column] if self.channel_numbers else column

    @property
    def end(self) -> int:
        """The index after the last sample."""
        return self.index + len(self.samples)

    def slice_samples(self, start: int, count: int) -> "Block":
        """Return up to `count` samples, from row `start` on."""
        if not start and count >= len(self.samples):
            return self
        return replace(self, index=self.index + start, samples=self.samples[start : start + count])

    def take_channels(self, channels: list[int]) -> "Block":
        """Return the columns listed in `channels`, with their source numbers and names."""
        return replace(
            self,
            samples=self.samples[:, channels],
            names=tuple(self.names[column] for column in channels) if self.names else (),
            units=tuple(self.units[column] for column in channels) if self.units else (),
            channel_numbers=tuple(map(self.get_channel_number, channels)),
        )

    def drop_channel(self, column: int) -> "Block":
        """Return the block without `column`. Unless channels were selected, they are renumbered."""
        block = self.take_channels([c for c in range(self.samples.shape[1]) if c != column])
        return block if self.channel_numbers else replace(block, channel_numbers=())


@dataclass(slots=True)
class StreamStateChange:
    """A change of connection state. After `ended`, the next block starts a new stream."""

    stream: str
    state: ConnectionState
    samples: int = 0
    """For `ended`: the total sample count, including dropped samples."""
    bad_messages: int = 0


@dataclass(slots=True)
class Heartbeat(StreamStateChange):
    """A live source has listened for `elapsed_seconds` more. None is sent while it cannot."""

    stream: str = ""
    state: ConnectionState = ConnectionState.CONNECTED
    elapsed_seconds: float = HEARTBEAT_SECONDS
    is_reconnected: bool = False
    """The source has just connected, so it may have missed any stream's samples."""
    named_streams: Collection[str] = ()
    """Streams that the address or the config names without a wildcard, until they first send."""
    received_streams: Collection[str] = ()
    """The streams that have had a message since the last heartbeat, even if it is held back."""
    retained_streams: set[str] = field(default_factory=set)
    """The receiver lists here the streams that the source must not end for being idle."""


@dataclass(slots=True)
class Output:
    """The events that a block or a state change raised, with the block and its frames if any."""

    stream: str
    events: Sequence[AnyRecord]
    block: Block | None = None
    update: "Update | None" = None
    is_repeat: bool = False
    """An earlier, interrupted run of the batch has already sent this output."""
    restored_alarms: Sequence[Alarm] = ()
    """The alarms that are still on from before a restart. Their records were sent then."""


class SourceStatistics(NamedTuple):
    """What a running source has rejected so far, and what it holds now."""

    bad_message_count: int = 0
    queued_bytes: int = 0


BandLookup = Callable[[str], tuple[float, float] | None]
"""Returns the saved `Block.envelope_band` of the stream with a name, or None."""


class SourceScope(NamedTuple):
    """Identifies the streams of a source in a state directory."""

    origin: str
    """The broker, device or file, without a login. With a stream's name, it is its identity."""
    can_resume: bool = False
    """A later run continues the same signal, which is not so for a recording."""
    is_live: bool = False
    has_default_state: bool = False
    description: str = ""
    """The topic filter."""
    matches_stream: Callable[[str], bool] = lambda _: False
    """Whether the source is sure to deliver the stream with a name, if that is sending."""
    get_statistics: Callable[[], SourceStatistics] = SourceStatistics
    band_lookups: list[BandLookup] | None = None
    """A router that has checkpoints appends its lookup, for `--envelope auto`."""


Source = AsyncGenerator[Block | StreamStateChange, None]
OutputSource = AsyncGenerator[Output, None]  # outputs of trackers in other processes
OutputBatches = AsyncIterator[list[Output]]  # each list holds the outputs queued since the last
Sink = Callable[[OutputBatches], Awaitable[None]]


def format_iso_time(epoch: float | None, seconds: float) -> str | None:
    """Return `seconds` after the Unix time `epoch` as ISO 8601 in UTC, or None without `epoch`."""
    if epoch is None or abs(epoch + seconds) > _MAX_UNIX_TIME:
        return None
    timestamp = datetime.fromtimestamp(0, UTC) + timedelta(seconds=epoch + seconds)
    return timestamp.isoformat(timespec="microseconds").replace("+00:00", "Z")
