import asyncio

import numpy as np

from eefstream import InputError, Tracker
from eefstream.routing.router import Router
from eefstream.streams import Block
from tests.support.signals import filter_events, generate_bursts


def route_blocks(blocks, errors):
    router = Router(
        lambda block: Tracker(block.rate, name=block.stream), errors.append, asyncio.Event()
    )
    outputs = [output for block in blocks for output in router.route_item(block)]
    return [event for output in (*outputs, *router.end_streams()) for event in output.events]


def test_events_have_the_source_channels_and_clock_even_when_cut_short():
    samples = np.column_stack([generate_bursts(5.4, [], seed=1), generate_bursts(5.4, [5])])
    block = Block("a", 0, 8000, samples, epoch=0.0, names=("y", "z"), channel_numbers=(4, 7))
    events = route_blocks([block], [])
    (alarm,), (detection,) = filter_events(events, "alarm"), filter_events(events, "detection")
    assert (alarm.channel, alarm.channel_names) == (7, ["z"])
    assert (detection.channels, detection.channel_names, detection.cut_short) == ([7], ["z"], True)
    assert alarm.time.startswith("1970-01-01T00:00:05")
    assert {event.channel for event in filter_events(events, "status")} == {4, 7}


def test_a_rejected_stream_is_reported_once_and_its_siblings_continue():
    samples, errors = np.zeros((100, 1)), []
    invalid = Block("invalid", 0, -1, samples, has_sibling_streams=True)
    valid = Block("valid", 0, 100, samples, has_sibling_streams=True)
    summaries = filter_events(route_blocks([invalid, valid, invalid], errors), "summary")
    assert [(summary.stream, summary.samples) for summary in summaries] == [("valid", 100)]
    assert [type(error) for error in errors] == [InputError]
    assert "invalid is not tracked" in str(errors[0])


def test_a_record_has_the_time_of_the_clock_at_its_own_sample():
    samples = generate_bursts(12, [5, 9])[:, None]
    blocks = [
        Block("a", index, 8000, samples[index : index + 800], 0.0 if index < 41_600 else 3600.0)
        for index in range(0, len(samples), 800)
    ]
    times = [event.time[11:18] for event in filter_events(route_blocks(blocks, []), "detection")]
    assert times == ["00:00:0", "01:00:0"]
