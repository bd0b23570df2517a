"""All monitored streams, with limits on the memory that they share."""

from collections import deque

from eefstream.monitoring.history import RetentionConfig
from eefstream.monitoring.stream import MonitoredStream
from eefstream.records import AnyRecord, Detection, State, Summary
from eefstream.states import ConnectionState
from eefstream.streams import Block, Output

MAX_SPECTRUM_CHANNELS = 16  # one more channel has spectra: the one that was opened last
MAX_ENDED_STREAMS = 1000
MAX_RECENT_DETECTIONS = 200


class StreamRegistry:
    """The streams by name, and the most recent detections of all of them."""

    def __init__(self) -> None:
        self.streams: dict[str, MonitoredStream] = {}
        self.recent_detections: deque[Detection] = deque(maxlen=MAX_RECENT_DETECTIONS)
        self.detection_count = 0
        self._ended_names: dict[str, None] = {}  # an ordered set
        self._spectrum_channels: list[tuple[MonitoredStream, int]] = []

    def add_output(self, output: Output, clock: float) -> None:
        """Add `output` of the pipeline, which arrived at monotonic time `clock`."""
        if not (output.block or output.events):
            return
        stream = self._get_or_create_stream(output.stream)
        is_new = stream.history.traces is None
        stream.add_output(output)
        if output.block:
            stream.lag.record_arrival(stream.status.t, clock)
            if is_new:
                self._allocate_spectra(stream, output.block)
        for event in output.events:
            self._register_event(stream, event)

    def add_record(self, record: AnyRecord, clock: float, epoch: float | None) -> None:
        """Add a published `record`, which arrived at monotonic time `clock`.

        `epoch` is the Unix time of the stream's first sample, if it is known.
        """
        stream = self.streams.get(record.stream)
        if isinstance(record, State) and stream:
            if stream.has_ended and record.state == ConnectionState.ENDED:
                return
            if record.t < stream.status.t:  # the tracker has restarted
                self._ended_names[stream.name] = None
        stream = self._get_or_create_stream(record.stream)
        previous_time = stream.status.t
        stream.add_record(record)
        if stream.status.t != previous_time or stream.lag.last_arrival_time is None:
            stream.status.epoch = epoch or stream.status.epoch
            stream.lag.record_arrival(stream.status.t, clock)
        self._register_event(stream, record)

    def enable_spectra(self, stream: MonitoredStream, channel: int) -> None:
        """Enable spectra for `channel` of `stream`. At the limit, evict the last one enabled."""
        history = stream.history
        if channel in history.spectra or history.latest_update is None or stream.has_ended:
            return
        if len(self._spectrum_channels) > MAX_SPECTRUM_CHANNELS:
            self._evict_spectra(*self._spectrum_channels[-1])
        history.enable_spectra(channel)
        self._spectrum_channels.append((stream, channel))

    def _evict_spectra(self, stream: MonitoredStream, channel: int) -> None:
        self._spectrum_channels.remove((stream, channel))
        del stream.history.spectra[channel]

    def _allocate_spectra(self, stream: MonitoredStream, first_block: Block) -> None:
        channels = stream.status.channels.numbers
        for other, channel in self._spectrum_channels[:]:
            is_full = len(self._spectrum_channels) + len(channels) > MAX_SPECTRUM_CHANNELS
            if is_full and other.has_ended:
                self._evict_spectra(other, channel)
        for channel in channels[: max(MAX_SPECTRUM_CHANNELS - len(self._spectrum_channels), 0)]:
            self.enable_spectra(stream, channel)
        stream.history.add_samples(first_block)

    def _get_or_create_stream(self, name: str) -> MonitoredStream:
        previous = self.streams.get(name)
        if previous and name not in self._ended_names:
            return previous
        self._ended_names.pop(name, None)
        stream = self.streams[name] = MonitoredStream(name, RetentionConfig())
        if previous:  # a restart must not acknowledge an alarm
            stream.acknowledgements = previous.acknowledgements
        return stream

    def _register_event(self, stream: MonitoredStream, event: AnyRecord) -> None:
        if isinstance(event, Detection):
            self.recent_detections.append(event)
            self.detection_count += 1
        elif isinstance(event, Summary):
            self._ended_names[stream.name] = None
            if len(self._ended_names) > MAX_ENDED_STREAMS:
                oldest = next(iter(self._ended_names))
                del self._ended_names[oldest], self.streams[oldest]
