"""The data of one screen refresh. No type here refers to a stream, a registry or a view."""

from typing import NamedTuple

from eefstream.arrays import Array, Floats
from eefstream.monitoring.plot_data import OrderData, TraceData
from eefstream.monitoring.snapshots import ChannelSnapshot, FrameSnapshot, StreamSnapshot
from eefstream.records import AnyRecord
from eefstream.ui.terminal.badges import StatusBadge
from eefstream.ui.terminal.layout import ChannelLayout, ListLayout
from eefstream.ui.terminal.styles import TerminalCapabilities

BadgeCounts = dict[StatusBadge, int]


class ScreenContext(NamedTuple):
    """The inputs of a refresh other than the streams and the view."""

    width: int
    height: int
    clock: float  # monotonic, in seconds
    capabilities: TerminalCapabilities
    is_paced: bool = False  # a file is replayed in real time
    caption: str = ""
    log_message: str = ""
    source_names: str = ""

    @property
    def message(self) -> str:
        """The text of the message line."""
        return self.log_message or self.caption


class SpectrumData(NamedTuple):
    """Spectra, newest first and shaped (rows, bins), in dB above `zero_db`; 0 is no data."""

    rate: float
    zero_db: float
    color_range: tuple[int, int] | None  # None before the first spectrum
    latest_rows: Array
    waterfall_rows: Array
    row_seconds: float  # of one waterfall row
    elapsed_seconds: float  # since the spectra were enabled
    peaks_hz: list[float]


class OrderMapData(NamedTuple):
    """Levels shaped (speeds, shaft orders), slowest first."""

    speeds_rpm: Floats
    levels_db: Floats
    order_step: float


class ChannelPlots(NamedTuple):
    """The body of the channel page. It does not advance while the view is frozen."""

    layout: ChannelLayout
    stream: StreamSnapshot
    traces: TraceData
    orders: OrderData
    span_seconds: float
    ends_now: bool  # the time axis is relative to the present
    spectrum: SpectrumData | OrderMapData | None
    frame: FrameSnapshot | None
    events: list[AnyRecord]  # newest first
    unit: str  # of the samples; empty if it is unknown


class ChannelPage(NamedTuple):
    """One channel in detail."""

    channel: ChannelSnapshot
    badge: StatusBadge
    plots: ChannelPlots | None
    other_alarmed_count: int  # other streams whose alarm is on or unacknowledged
    has_other_channels: bool


class RowSnapshot(NamedTuple):
    """One visible row of the channel list."""

    stream: StreamSnapshot
    badge: StatusBadge
    is_selected: bool
    order: int | None
    score: float
    traces: TraceData | None
    latest_event: AnyRecord | None


class ListPage(NamedTuple):
    """The visible part of the channel list, and totals over all streams."""

    layout: ListLayout
    rows: list[RowSnapshot]
    first_index: int
    badge_counts: BadgeCounts
    clock_stream: StreamSnapshot  # the stream whose time or progress the title shows
    stream_count: int
    lossy_stream_count: int
    max_lag_seconds: float | None  # None if no live stream delivers samples


class CompactPage(NamedTuple):
    """The status alone, for a terminal that is too small for plots."""

    channel: ChannelSnapshot
    badge: StatusBadge
    badge_counts: BadgeCounts


class ScreenSnapshot(NamedTuple):
    """The only argument of `draw_screen`."""

    context: ScreenContext
    is_help_open: bool
    is_frozen: bool
    page: ChannelPage | ListPage | CompactPage | None  # None under the help, or without samples
