"""The current status of a stream, derived from its outputs or from its `state` records."""

from datetime import datetime
from itertools import islice

import numpy as np

from eefstream.arrays import Floats
from eefstream.monitoring.channels import ChannelMap
from eefstream.records import (
    Alarm,
    AnyRecord,
    Clear,
    Detection,
    OrderChange,
    State,
    Status,
    Summary,
)
from eefstream.states import CHANNEL_STATE_BY_LABEL, ChannelState, ConnectionState, get_worst_state
from eefstream.streams import Output, format_iso_time

UNKNOWN_ALARM_ID = -1  # of an alarm that is known only from a `state` record without `alarms`
MAX_STATE_ALARMS = 4  # the oldest are listed

_CONNECTION_STATE_BY_LABEL = {state.value: state for state in ConnectionState}


def _parse_channel_state(label: str) -> ChannelState:
    # A record from MQTT can have a label that this version does not define.
    return CHANNEL_STATE_BY_LABEL.get(label, ChannelState.WARMING)


class StreamStatus:
    """States, open alarms and stable orders. Channels are keyed by their source number."""

    def __init__(self, stream: str) -> None:
        self.stream = stream
        self.t = 0.0
        """The stream time of the latest sample, in seconds."""
        self.rate = 0.0
        self.epoch: float | None = None
        self.is_live = False
        self.expected_duration: float | None = None
        """In seconds, for a file."""
        self.channels = ChannelMap()
        self.open_alarms: dict[int, Alarm] = {}
        """By id: open events, and lasting changes until their `clear`."""
        self._lasting_channels: dict[int, list[int]] = {}  # by the id of an open alarm
        self.orders: dict[int, int] = {}
        self.channel_states: dict[int, ChannelState] = {}
        self.connection_state: ConnectionState | None = None
        """None while samples arrive."""
        self._peak_scores: Floats = np.zeros(0)

    @property
    def worst_channel_state(self) -> ChannelState:
        """The channel state that represents the whole stream."""
        labels = {state.label for state in set(self.channel_states.values())}
        return CHANNEL_STATE_BY_LABEL[get_worst_state(labels)]

    @property
    def state_label(self) -> str:
        """The `state` field of a `state` record, in which the connection state has priority."""
        if self.is_absent and not self.connection_state:
            return ConnectionState.STALLED.value
        return str(self.connection_state or self.worst_channel_state.label)

    @property
    def is_absent(self) -> bool:
        """Whether an `absent` alarm is on."""
        return any(alarm.kind == "absent" for alarm in self.open_alarms.values())

    @property
    def has_content(self) -> bool:
        """Whether there are samples or an alarm. A resumed stream can have only the alarm."""
        return bool(self.channels or self.open_alarms)

    def get_open_alarms(self, channel: int | None = None) -> list[Alarm]:
        """Return the alarms that are on in `channel`, or in any if it is None, oldest first."""
        return [
            alarm
            for alarm in self.open_alarms.values()
            if channel is None
            or alarm.channel in (None, channel)
            or channel in self._lasting_channels.get(alarm.id, ())
        ]

    @property
    def is_interrupted(self) -> bool:
        """Whether the stream has not ended, but delivers no samples."""
        return self.connection_state not in (None, ConnectionState.ENDED)

    def apply_output(self, output: Output) -> bool:
        """Apply `output`, and return whether the state label or the open alarms changed."""
        if block := output.block:
            self.t, self.rate, self.epoch = block.end / block.rate, block.rate, block.epoch
            if len(self._peak_scores) != block.samples.shape[1]:
                self.channels, self.is_live = ChannelMap.create_from_block(block), block.live
                self.expected_duration = block.length / block.rate if block.length else None
                self._peak_scores = np.zeros(len(self.channels))
        if output.update is not None:
            output.update.update_peak_scores(self._peak_scores)
        if not output.events:
            return False
        previous_key = self._get_change_key()
        for event in (*output.restored_alarms, *output.events):
            self.apply_event(event)
            if not self.channels and event.time:  # a resumed stream, before its first block
                self.epoch = datetime.fromisoformat(event.time).timestamp() - event.timestamp
                self.t, self.is_live = max(self.t, event.timestamp), True
        return previous_key != self._get_change_key()

    def _get_change_key(self) -> tuple[str, list[Alarm], bool]:
        return self.state_label, self._list_oldest_alarms(), bool(self.channel_states)

    def _list_oldest_alarms(self) -> list[Alarm]:
        return list(islice(self.open_alarms.values(), MAX_STATE_ALARMS))

    def apply_event(self, event: AnyRecord) -> None:
        """Apply `event`. Record types that do not affect the status are ignored."""
        match event:
            case Alarm():
                self.open_alarms[event.id] = event
            case Detection(lasting=True) if event.id in self.open_alarms:
                self._lasting_channels[event.id] = event.channels
            case Detection(kind="limit" | "absent", cut_short=True):
                pass  # the run ended, and the condition did not
            case Detection(lasting=False) | Clear():
                self.open_alarms.pop(event.id, None)
                self._lasting_channels.pop(event.id, None)
            case OrderChange():
                self.orders[event.channel or 0] = event.order
            case Status(channel=int(channel)):
                self.channel_states[channel] = _parse_channel_state(event.state)
            case Status():
                self.connection_state = _CONNECTION_STATE_BY_LABEL.get(event.state)
            case Summary():
                self.connection_state = ConnectionState.ENDED

    def apply_state_record(self, record: State) -> None:
        """Replace the status with that of `record`, which another process published."""
        self.t, self.rate = record.t, record.rate
        self.connection_state = _CONNECTION_STATE_BY_LABEL.get(record.state)
        channels = ChannelMap.create_from_state_record(record)
        self.channels = channels or self.channels
        orders = zip(channels.numbers, record.orders, strict=False)
        self.orders = {channel: order for channel, order in orders if order is not None}
        if self.connection_state is None:
            state = _parse_channel_state(record.state)
            # The record has only the worst state, so it cannot correct a single channel's.
            applies_to_all = state is ChannelState.OK or len(channels) == 1
            for channel in channels.numbers:
                if applies_to_all or channel not in self.channel_states:
                    self.channel_states[channel] = state
        if record.alarms or not record.alarm:
            self._replace_alarms(record.alarms or [])
        elif not self.open_alarms:
            self.open_alarms[UNKNOWN_ALARM_ID] = Alarm(
                id=UNKNOWN_ALARM_ID,
                t=self.t,
                start=self.t,
                kind="shape",
                score=1.0,
                peak_hz=0.0,
                stream=self.stream,
                channel=channels.numbers[int(np.argmax(record.scores))] if channels else None,
            )

    def _replace_alarms(self, oldest_alarms: list[Alarm]) -> None:
        alarms = {alarm.id: alarm for alarm in oldest_alarms}
        if len(alarms) >= MAX_STATE_ALARMS:  # the list may omit newer alarms
            newest_id = max(alarms)
            alarms |= {key: alarm for key, alarm in self.open_alarms.items() if key > newest_id}
        self.open_alarms = alarms
        for alarm_id in self._lasting_channels.keys() - alarms.keys():
            del self._lasting_channels[alarm_id]

    def create_state_record(self) -> State:
        """Return a `state` record with the peak scores since the last one, and reset them."""
        scores = self._peak_scores.round(3).tolist()
        self._peak_scores.fill(0.0)
        return State(
            t=self.t,
            state=self.state_label,
            alarm=bool(self.open_alarms),
            rate=self.rate,
            orders=[self.orders.get(channel) for channel in self.channels.numbers],
            scores=scores,
            channels=list(self.channels.numbers) if self.channels.is_selection else None,
            alarms=self._list_oldest_alarms() or None,
            stream=self.stream,
            time=format_iso_time(self.epoch, self.t),
        )
