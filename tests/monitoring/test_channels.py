from eefstream.monitoring.channels import ChannelMap
from eefstream.records import State


def test_a_label_is_the_name_or_the_source_number_except_for_mono():
    assert ChannelMap([0]).get_label(0) == ""
    assert ChannelMap([1]).get_label(1) == "channel 1"
    assert ChannelMap([3, 1], ("Az", "Ax")).get_label(1) == "Ax"


def test_a_channel_list_of_the_wrong_length_is_ignored():
    record = State(1, "ok", False, 100, [1, 1], [0.1, 0.1], [7], stream="a")
    assert ChannelMap.create_from_state_record(record).numbers == (0, 1)
