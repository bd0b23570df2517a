"""The alarms that the operator has not yet acknowledged."""

from eefstream.records import Alarm, AnyRecord, Detection


class Acknowledgements:
    """The source numbers of one stream's channels that have an unacknowledged alarm."""

    def __init__(self) -> None:
        self.pending_channels: set[int] = set()

    def apply_event(self, event: AnyRecord) -> None:
        """Mark the channels of `event`, if it is an alarm or ends an unacknowledged one."""
        if isinstance(event, Alarm):
            self.pending_channels.add(event.channel or 0)
        elif isinstance(event, Detection) and self.pending_channels:
            self.pending_channels.update(event.channels)

    def acknowledge_alarms(self) -> None:
        """Acknowledge the alarms of every channel."""
        self.pending_channels.clear()
