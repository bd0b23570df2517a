import numpy as np
import pytest

from eefstream.monitoring.stream_status import UNKNOWN_ALARM_ID, StreamStatus
from eefstream.records import Alarm, OrderChange, State, Status
from eefstream.states import ChannelState, ConnectionState
from eefstream.streams import Block, Output


def create_status(*events, channel_numbers=()):
    status = StreamStatus("a")
    block = Block("a", 0, 100, np.zeros((100, 2)), channel_numbers=channel_numbers)
    status.apply_output(Output("a", events, block))
    return status


def test_an_interruption_does_not_replace_the_channel_states():
    status = create_status(Status(0, "clipped", stream="a", channel=1))
    assert status.apply_output(Output("a", [Status(1, "stalled", stream="a")]))
    assert status.connection_state is ConnectionState.STALLED
    assert status.channel_states == {1: ChannelState.CLIPPED}
    assert status.state_label == "stalled"
    assert status.apply_output(Output("a", [Status(2, "clipped", stream="a")]))
    assert (status.connection_state, status.state_label) == (None, "clipped")


@pytest.mark.parametrize(("numbers", "expected"), [((), None), ((0, 1), None), ((5, 1), [5, 1])])
def test_a_state_record_lists_channel_numbers_only_for_a_selection(numbers, expected):
    change = OrderChange(0, None, 4, stream="a", channel=1)
    record = create_status(change, channel_numbers=numbers).create_state_record()
    assert (record.channels, record.orders) == (expected, [None, 4])


def test_a_state_record_restores_orders_and_an_alarm_by_channel_number():
    status = StreamStatus("a")
    status.apply_state_record(State(9, "ok", True, 100, [2, 4], [0.1, 3], [5, 1], stream="a"))
    assert status.orders == {5: 2, 1: 4}
    assert status.open_alarms[UNKNOWN_ALARM_ID].channel == 1


def test_an_alarm_is_a_change_but_an_order_change_is_not():
    status = create_status(Status(0, "ok", stream="a", channel=0))
    assert not status.apply_output(Output("a", [OrderChange(0, None, 4, stream="a", channel=0)]))
    assert status.apply_output(Output("a", [Alarm(1, 1, 1, "tone", 2, 10, stream="a", channel=0)]))


def create_alarms(count):
    return [Alarm(index, index, index, "tone", 2, 10, stream="a") for index in range(count)]


def test_a_late_subscriber_learns_the_oldest_alarms_from_a_state_record():
    alarms, subscriber_status = create_alarms(6), StreamStatus("a")
    subscriber_status.apply_state_record(create_status(*alarms).create_state_record())
    assert subscriber_status.get_open_alarms() == alarms[:4]


def test_a_state_record_removes_ended_alarms_and_keeps_those_beyond_its_limit():
    alarms = create_alarms(6)
    subscriber_status = create_status(*alarms)
    subscriber_status.apply_state_record(create_status(*alarms[1:]).create_state_record())
    assert subscriber_status.get_open_alarms() == alarms[1:]


def test_a_second_alarm_is_a_change():
    first, second = create_alarms(2)
    assert create_status(first).apply_output(Output("a", [second]))
