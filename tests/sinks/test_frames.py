import numpy as np
import pytest

from eefstream import Tracker
from eefstream.sinks.frames import build_frame_records, build_records
from eefstream.streams import Block, Output
from tests.support.commands import parse_records
from tests.support.signals import generate_bursts


def test_frames_have_the_source_channel_of_a_selected_column(run_track, stereo_path):
    all_frames = parse_records(run_track(stereo_path, "--frames").out, "frame")
    frames = parse_records(run_track(stereo_path, "--frames", "--column=1").out, "frame")
    expected = [(f["t"], 1, f["order"]) for f in all_frames if f["channel"] == 1]
    assert expected
    assert [(f["t"], f["channel"], f["order"]) for f in frames] == expected


@pytest.mark.parametrize(
    ("flags", "expected_fields"),
    [
        ([], set()),
        (["--model=tones"], {"amplitudes"}),
        (["--model=harmonics", "--rpm=3000"], {"amplitudes", "rpm"}),
    ],
)
def test_frames_have_the_columns_that_the_model_declares(
    run_track, stereo_path, flags, expected_fields
):
    frames = parse_records(run_track(stereo_path, "--frames", *flags).out, "frame")
    assert frames[-1].keys() & {"amplitudes", "rpm"} == expected_fields


def test_declared_columns_are_written_without_nan_and_the_others_have_defaults():
    class SpeedUpdate:
        columns, rate, t = ("rpm", "not_a_frame_field"), 100.0, np.array([0.5, 1.0])
        order, state = np.array([[1, 2], [3, 4]]), np.full((2, 2), "ok")
        statistic = threshold = np.ones((2, 2))
        at_ceiling = exact = np.zeros((2, 2), bool)
        rpm = np.array([[60.12345, np.nan], [61.0, 62.0]])

        def __len__(self):
            return 2

    block = Block("a", 0, 100.0, np.zeros((100, 2)), channel_numbers=(5, 3))
    frames = list(build_frame_records(Output("a", [], block, SpeedUpdate())))
    assert [(frame.t, frame.channel, frame.order, frame.rpm) for frame in frames] == [
        (0.5, 5, 1, 60.123),
        (0.5, 3, 2, None),
        (1.0, 5, 3, 61.0),
        (1.0, 3, 4, 62.0),
    ]
    assert (frames[0].peaks_hz, frames[0].amplitudes) == ([], None)


@pytest.mark.parametrize("model", ["ar", "tones"])
def test_the_order_of_frames_and_events_does_not_depend_on_the_block_size(model):
    samples = generate_bursts(12, [5, 9]).reshape(-1, 1)
    samples[56_000:64_000, 0] += np.sin(np.arange(8000))
    samples[86_000:86_500] = np.nan

    def collect_records(block_size):
        tracker, records = Tracker(8000, model=model, coefficients=True), []
        for index in range(0, len(samples), block_size):
            block = Block("a", index, 8000, samples[index : index + block_size])
            update = tracker.push(block.samples)
            records += build_records(Output("a", update.events, block, update), True)
        return records

    expected = collect_records(len(samples))
    assert {"frame", "order_change", "detection", "gap"} <= {record.type for record in expected}
    for block_size in (100, 3001):
        assert collect_records(block_size) == expected
