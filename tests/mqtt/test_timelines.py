import json
import pickle
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pytest

from eefstream import InputError
from eefstream.mqtt.payload_parser import PayloadParser
from eefstream.mqtt.sequencer import Sequencer
from eefstream.setting_groups import InputSettings
from eefstream.states import ConnectionState
from eefstream.streams import Block

START_TIME = 1_773_446_400


class Result(NamedTuple):
    blocks: list
    ends: list
    warnings: set

    def get_finite_values(self):
        """Return the index, Unix time and value of each finite sample of the first channel."""
        rows = [
            (block.index + row, block.epoch + (block.index + row) / block.rate, value)
            for block in self.blocks
            for row, value in enumerate(block.samples[:, 0])
            if np.isfinite(value)
        ]
        return np.array(rows).T


def feed_documents(documents, interval=0.1, arrival_times=None, **settings):
    items, warnings = [], set()
    parser = PayloadParser(InputSettings(**settings))
    sequencer = Sequencer("topic", items.append, 0.0)
    for number, document in enumerate(documents):
        now = number * interval if arrival_times is None else arrival_times[number]
        payload = json.dumps(document).encode()
        sequencer.check_timeouts(now, is_connected=True)
        sequencer.add_message(parser.parse_payload(payload)[0], payload, now)
        warnings.add(sequencer.warning)
    sequencer.end_stream(is_final=True)
    blocks = [item for item in items if isinstance(item, Block)]
    ends = [item for item in items if getattr(item, "state", None) is ConnectionState.ENDED]
    return Result(blocks, ends, warnings - {""})


def generate_block(number, **fields):
    """Return message `number` of a 100 Hz ramp, whose values equal their indices."""
    return {"rate": 100, "samples": list(range(100 * number, 100 * number + 100))} | fields


@pytest.mark.parametrize("key", ["index", "ts"])
def test_a_measured_rate_that_varies_is_one_stream(key):
    rates = 1000 + np.random.default_rng(1).uniform(-0.5, 0.5, 50)
    positions = {"index": 100 * np.arange(50), "ts": START_TIME + 0.1 * np.arange(50)}[key]
    result = feed_documents(
        generate_block(number, rate=rate, **{key: positions[number].item()})
        for number, rate in enumerate(rates)
    )
    assert [(end.samples, end.bad_messages) for end in result.ends] == [(5000, 0)]


def test_an_index_that_counts_messages_is_named_and_reveals_loss():
    result = feed_documents(generate_block(n, index=n + 7) for n in (0, 1, 2, 4, 4, 5))
    indices, _, values = result.get_finite_values()
    np.testing.assert_array_equal(indices, values)
    assert (len(values), result.ends[0].samples, result.ends[0].bad_messages) == (500, 600, 1)
    assert any("index counts messages" in warning for warning in result.warnings)


def test_overlapping_samples_are_counted_and_named():
    result = feed_documents(generate_block(n, index=60 * n) for n in range(3))
    assert [(block.index, block.end) for block in result.blocks] == [
        (0, 100),
        (100, 160),
        (160, 220),
    ]
    assert result.ends[0].bad_messages == 2
    assert any("overlap of 40" in warning for warning in result.warnings)


@pytest.mark.parametrize("start_time", [START_TIME, START_TIME + 0.25])
def test_swapped_stamped_blocks_leave_later_times_unchanged(start_time):
    numbers = [*range(10), 11, 10, *range(12, 30)]
    result = feed_documents(generate_block(n, ts=start_time + n) for n in numbers)
    indices, times, values = result.get_finite_values()
    np.testing.assert_array_equal(indices, values)
    np.testing.assert_allclose(times - start_time, values / 100, atol=1e-3)
    assert len(values) + 100 * result.ends[0].bad_messages == 3000


def test_swapped_stamped_readings_leave_later_times_unchanged():
    numbers = [*range(50), 51, 50, *range(52, 100)]
    result = feed_documents(({"ts": START_TIME + n, "value": n} for n in numbers), interval=1)
    _, times, values = result.get_finite_values()
    np.testing.assert_allclose(times - START_TIME, values, atol=1e-3)
    assert len(values) + result.ends[0].bad_messages == 100


def test_stamped_bursts_are_separated_by_gaps():
    numbers = [60 * burst + offset for burst in range(5) for offset in range(3)]
    documents = [generate_block(n, ts=START_TIME + n) for n in numbers]
    indices, _, values = feed_documents(documents, arrival_times=numbers).get_finite_values()
    np.testing.assert_array_equal(indices, values)
    assert len(values) == 1500


@pytest.mark.parametrize("has_index", [False, True])
@pytest.mark.parametrize(
    "get_offset",
    [lambda n: n * 1.004, lambda n: n - 3600 * (n > 400)],
    ids=["drift", "step"],
)
def test_times_follow_the_clock_of_the_sender(get_offset, has_index):
    result = feed_documents(
        generate_block(n, ts=START_TIME + get_offset(n), index=100 * n if has_index else None)
        for n in range(1000)
    )
    indices, times, values = result.get_finite_values()
    assert len(result.ends) == 1
    assert indices[-1] == values[-1] == len(values) - 1
    assert times[-100] == pytest.approx(START_TIME + get_offset(999), abs=1.5, rel=0)


def test_stamped_readings_need_no_rate_and_resent_values_add_no_samples():
    values, documents = np.random.default_rng(2).normal(50, 1, 600).round(3), []
    for number, value in enumerate(values):
        for delay in (0, 2, 4, 6) if 400 <= number < 450 else (0,):
            time = datetime.fromtimestamp(START_TIME + 10 * number + delay, UTC).isoformat()
            documents.append({"time": time, "power": value, "linkquality": 50 + delay})
    result = feed_documents(documents, interval=10)
    np.testing.assert_array_equal(result.get_finite_values()[2], values)
    assert [end.samples for end in result.ends] == [600]
    assert (result.blocks[0].rate, result.blocks[0].epoch) == (0.1, START_TIME)


def test_arrays_of_stamped_objects_give_their_rate():
    rows = [{"ts": 1000 * START_TIME + 100 * n, "x": n, "y": -n} for n in range(300)]
    result = feed_documents(rows[start : start + 10] for start in range(0, 300, 10))
    assert (result.blocks[0].rate, result.blocks[0].names) == (10, ("x", "y"))
    np.testing.assert_array_equal(result.get_finite_values()[2], np.arange(300))


def test_slow_unstamped_readings_are_timed_by_arrival():
    arrival_times = 5.0 * np.arange(100) + np.random.default_rng(3).uniform(0, 0.1, 100)
    numbers = [n for n in range(100) if n != 70]
    result = feed_documents(numbers, arrival_times=arrival_times[numbers])
    indices, _, values = result.get_finite_values()
    assert result.blocks[0].rate == pytest.approx(0.2, rel=0.01)
    np.testing.assert_array_equal(indices, numbers)
    np.testing.assert_array_equal(values, numbers)


def test_fast_unstamped_readings_need_a_rate():
    result = feed_documents(range(100), interval=0.01)
    assert (result.blocks, result.ends[0].bad_messages) == ([], 100)
    assert any("--rate" in warning for warning in result.warnings)


def test_readings_too_few_for_a_rate_are_counted():
    result = feed_documents([{"ts": START_TIME, "value": 1}])
    assert (result.blocks, [end.samples for end in result.ends]) == ([], [1])


def test_a_block_with_no_rate_is_refused():
    with pytest.raises(InputError, match="--rate"):
        feed_documents([{"ts": START_TIME, "samples": [1, 2]}])


@pytest.mark.parametrize(
    ("document", "field", "units", "excluded_paths"),
    [
        ({"value": 1, "unit": "g"}, [], ("g",), []),
        ({"power": 1, "linkquality": 9, "state": "ON"}, [], (), ["linkquality", "state"]),
        ({"data": {"x": 1, "y": 2, "temp": 3}}, [], (), ["data.temp"]),
        ({"state": "1", "attributes": {"unit_of_measurement": "W"}}, [], ("W",), []),
        (
            {"B": {"Temperature": 1, "Humidity": 2, "Pressure": 3}, "TempUnit": "C"},
            ["B.Temperature,B.Humidity"],
            ("C", ""),
            ["B.Pressure"],
        ),
    ],
)
def test_blocks_have_the_units_and_the_excluded_fields(document, field, units, excluded_paths):
    (block,) = feed_documents([document], rate=1.0, field=field).blocks
    assert block.units == units
    assert [exclusion.partition(": ")[0] for exclusion in block.exclusions] == excluded_paths


@pytest.mark.parametrize("row_count", [1, 10])
def test_the_state_of_a_topic_is_small_and_can_be_pickled(row_count):
    parser = PayloadParser(InputSettings(rate=100.0))
    sequencer = Sequencer("topic", id, 0.0)
    for number in range(5000):
        now = number * row_count / 100
        payload = json.dumps({"ts": START_TIME + now, "value": [number] * row_count}).encode()
        sequencer.add_message(parser.parse_payload(payload)[0], payload, now)
    sequencer.check_timeouts(now, is_connected=True)
    assert len(pickle.dumps(sequencer)) < 32_000
