"""One monitored stream: its status, history, acknowledgements and lag."""

import re

from eefstream.monitoring.acknowledgements import Acknowledgements
from eefstream.monitoring.history import RetentionConfig, StreamHistory
from eefstream.monitoring.lag import LagEstimator
from eefstream.monitoring.stream_status import StreamStatus
from eefstream.records import AnyRecord, Frame, State
from eefstream.streams import Output


class MonitoredStream:
    """Passes the outputs or the records of stream `name` to each of its components."""

    def __init__(self, name: str, retention: RetentionConfig) -> None:
        self.name = name
        self.sort_key = re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)
        """Sorts numbers in names by value: pump-2 before pump-10."""
        self.status = StreamStatus(name)
        self.history = StreamHistory(retention)
        self.acknowledgements = Acknowledgements()
        self.lag = LagEstimator()

    @property
    def has_ended(self) -> bool:
        """Whether the stream's summary has arrived."""
        return self.history.summary is not None

    def add_output(self, output: Output) -> None:
        """Add `output`, which comes from the pipeline."""
        self.status.apply_output(output)
        self.history.add_output(output)
        for event in (*output.restored_alarms, *output.events):
            self.acknowledgements.apply_event(event)

    def add_record(self, record: AnyRecord) -> None:
        """Add `record`, which another process published."""
        status = self.status
        status.is_live = True
        if isinstance(record, State):
            previous_time, had_alarm = status.t, bool(status.open_alarms)
            status.apply_state_record(record)
            self.history.add_state_record(record, status, previous_time)
            if not had_alarm:
                for alarm in status.open_alarms.values():
                    self.acknowledgements.apply_event(alarm)
        elif isinstance(record, Frame):
            self.history.latest_frame_records[record.channel or 0] = record
        else:
            status.apply_event(record)
            self.history.add_event(record)
            self.acknowledgements.apply_event(record)

    def get_current_time(self, clock: float) -> float:
        """Return the stream time at monotonic time `clock`. It advances during an interruption."""
        status, arrival_time = self.status, self.lag.last_arrival_time
        if status.is_interrupted and self.history.traces and arrival_time is not None:
            return status.t + (clock - arrival_time)
        return status.t
