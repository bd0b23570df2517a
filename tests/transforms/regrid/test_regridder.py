import pickle

import numpy as np
import pytest

from eefstream.streams import Block
from eefstream.transforms.regrid.regridder import Regridder

START_TIME = 1.77e9
INDICES = np.arange(3000)
RANDOM = np.random.default_rng(0)
LIVE_AND_FILE = pytest.mark.parametrize("is_live", [False, True], ids=["file", "live"])


def create_regridder(rate=None, is_live=False, is_unix_time=True, names=()):
    template = Block("s", 0, 0.0, np.empty((0, 1)), names=names, live=is_live)
    return Regridder(template, rate, is_unix_time=is_unix_time)


def feed_rows(times, values=None, chunk_length=None, **options):
    """Return the blocks of each stream. By default, each value is its row number."""
    times = np.asarray(times, float) + (START_TIME if options.get("is_unix_time", True) else 0)
    values = np.arange(len(times)) if values is None else values
    samples = np.asarray(values, float).reshape(len(times), -1)
    regridder, items = create_regridder(**options), []
    chunk_length = chunk_length or (1 if options.get("is_live") else len(times))
    for start in range(0, len(times), chunk_length):
        rows = slice(start, start + chunk_length)
        items += regridder.add_rows(times[rows], samples[rows])
    streams, open_streams = [], {}
    for item in items + regridder.flush_items():
        if not isinstance(item, Block):
            del open_streams[item.stream]
        elif item.stream in open_streams:
            open_streams[item.stream].append(item)
        else:
            streams.append(open_streams.setdefault(item.stream, [item]))
    return streams


def join_values(blocks):
    values = np.full(blocks[-1].end, np.nan)
    for block in blocks:
        values[block.index : block.end] = block.samples[:, 0]
    return values


def compute_times(blocks):
    """Return the time of each sample that has a value, relative to START_TIME."""
    times = []
    for block in blocks:
        offset = 0 if block.epoch is None else block.epoch - START_TIME
        indices = block.index + np.flatnonzero(~np.isnan(block.samples[:, 0]))
        times.append(offset + indices / block.rate)
    return np.concatenate(times)


@pytest.mark.parametrize(
    ("times", "rate"),
    [
        (INDICES / 100 + RANDOM.uniform(-0.003, 0.003, 3000), 100),
        (INDICES / 100 + RANDOM.exponential(0.002, 3000), 100),
        (np.round(INDICES / 800, 3), 800),
        (np.round(INDICES / 300, 3), 300),
        (np.round(INDICES / 1100, 3), 1100),
        (np.round(INDICES / 4410, 3), 4410),
        (np.floor(INDICES / 10), 10),
        (np.floor(INDICES * 1.047), 1 / 1.047),
        (INDICES // 10 / 10 + INDICES % 10 / 1000, 100),
    ],
    ids=["jitter", "late", "800", "300", "1100", "4410", "seconds", "1.047 s", "buffered"],
)
def test_missing_rows_are_a_gap_but_jitter_rounding_and_buffering_are_not(times, rate):
    [blocks] = feed_rows(times)
    assert blocks[0].rate == pytest.approx(rate, rel=2e-3)
    assert np.array_equal(np.sort(join_values(blocks)), INDICES)
    [blocks] = feed_rows(np.delete(times, range(1000, 1100)))
    is_missing = np.isnan(join_values(blocks))
    assert blocks[0].rate == pytest.approx(rate, rel=3e-3)
    assert is_missing.sum() == pytest.approx(100, abs=4 + rate / 1000)
    assert not is_missing[:1000].any()


@LIVE_AND_FILE
@pytest.mark.parametrize("loss_share", [0.05, 0.1, 0.3])
@pytest.mark.parametrize("jitter", [0, 0.5])
def test_randomly_missing_rows_are_nan_at_their_indices(is_live, loss_share, jitter):
    random = np.random.default_rng(1)
    kept = INDICES[(random.random(3000) > loss_share) | (INDICES == 0)]
    values = random.normal(size=len(kept)).round(1)
    times = 10 * kept + random.uniform(-jitter, jitter, len(kept))
    [blocks] = feed_rows(times, values, is_live=is_live)
    assert blocks[0].rate == 0.1
    assert np.array_equal(np.flatnonzero(~np.isnan(join_values(blocks))), kept)


@pytest.mark.parametrize("deviation", [1.5, 0.3])
def test_report_on_change_values_are_held(deviation):
    values = np.random.default_rng(2).normal(100, deviation, 3000).round()
    rows = np.flatnonzero(np.diff(values, prepend=0))
    [blocks] = feed_rows(5 * rows, values[rows])
    assert blocks[0].rate == 0.2
    assert np.array_equal(join_values(blocks), values[: rows[-1] + 1])
    [blocks] = feed_rows(5 * rows, values[rows], is_live=True)
    assert np.array_equal(join_values(blocks)[-2000:], values[: rows[-1] + 1][-2000:])


def test_live_report_on_change_values_are_held_from_the_first_row():
    values = np.random.default_rng(2).normal(100, 0.4, 300).round()
    rows = np.flatnonzero(np.diff(values, prepend=0))
    [blocks] = feed_rows(rows, values[rows], is_live=True)
    assert np.array_equal(join_values(blocks), values[: rows[-1] + 1])


def test_counter_with_missing_rows_is_not_held():
    kept = INDICES[np.random.default_rng(3).random(3000) > 0.1]
    [blocks] = feed_rows(kept, kept)
    assert np.isnan(join_values(blocks)).sum() == kept[-1] - kept[0] + 1 - len(kept)


@LIVE_AND_FILE
@pytest.mark.parametrize("delay", [0, 0.4, 3, 7, 9.5])
def test_resent_values_are_dropped(is_live, delay):
    rows = np.sort(np.append(np.arange(600), np.arange(2, 600, 4)))
    times = 10 * rows + np.where(np.diff(rows, prepend=-1) == 0, delay, 0)
    [blocks] = feed_rows(times, rows, is_live=is_live)
    assert blocks[0].rate == 0.1
    assert np.array_equal(join_values(blocks), np.arange(600))


@LIVE_AND_FILE
def test_swapped_rows_are_reordered(is_live):
    rows = np.arange(200)
    rows[[100, 101]] = 101, 100
    [blocks] = feed_rows(rows, rows, is_live=is_live)
    assert np.array_equal(join_values(blocks), np.arange(200))
    assert np.array_equal(compute_times(blocks), np.arange(200))


@LIVE_AND_FILE
@pytest.mark.parametrize("row", [0, 100, 199])
@pytest.mark.parametrize("error", [-START_TIME, 2e9])
def test_one_outlier_timestamp_moves_no_other_row(is_live, row, error):
    times = np.arange(200.0)
    times[row] += error
    [blocks] = feed_rows(times, is_live=is_live)
    assert np.array_equal(compute_times(blocks)[:199], np.arange(199))


@LIVE_AND_FILE
def test_duty_cycled_bursts_have_their_own_rate_and_gaps(is_live):
    times = INDICES[:2000] // 50 * 60 + INDICES[:2000] % 50 / 100
    [blocks] = feed_rows(times, is_live=is_live)
    assert blocks[0].rate == 100
    assert np.sum(np.diff(np.isnan(join_values(blocks)).astype(int)) == 1) == 39
    assert compute_times(blocks) == pytest.approx(times, abs=1e-3)


def test_event_rows_are_neither_samples_nor_gaps():
    times = np.sort(np.append(3600 * np.arange(300), [270, 360900, 361000, 720500]))
    [blocks] = feed_rows(times, np.where(times % 3600, np.nan, times / 3600))
    assert blocks[0].rate == pytest.approx(1 / 3600, rel=1e-9)
    assert np.array_equal(join_values(blocks), np.arange(300))


@LIVE_AND_FILE
def test_columns_at_different_rates_are_separate_streams(is_live):
    values = np.column_stack([INDICES, np.where(INDICES % 5, np.nan, INDICES), INDICES])
    streams = feed_rows(INDICES / 100, values, names=("x", "heat", "y"), is_live=is_live)
    assert [(b[0].stream, b[0].names, b[0].rate, b[-1].end) for b in streams] == [
        ("s", ("x", "y"), 100, 3000),
        ("s/heat", ("heat",), 20, 600),
    ]


@pytest.mark.parametrize("is_unix_time", [True, False])
@pytest.mark.parametrize("first_count", [500, 12_000, 40_000])
@pytest.mark.parametrize("new_rate", [10, 50, 70, 110, 200, 1000])
def test_rate_change_starts_a_stream_with_true_times(is_unix_time, first_count, new_rate):
    times = np.append(np.arange(first_count) / 100, first_count / 100 + np.arange(9000) / new_rate)
    streams = feed_rows(times, np.sin(np.arange(len(times)) ** 2), is_unix_time=is_unix_time)
    assert [blocks[0].rate for blocks in streams] == [100, new_rate]
    actual_times = np.concatenate([compute_times(blocks) for blocks in streams])
    assert actual_times == pytest.approx(times, abs=1 / min(100, new_rate))


@pytest.mark.parametrize("new_interval", [1, 60])
def test_live_rate_change_starts_a_stream(new_interval):
    times = np.append(10 * np.arange(100), 1000 + new_interval * np.arange(100))
    streams = feed_rows(times, is_live=True)
    assert [blocks[0].rate for blocks in streams] == [0.1, 1 / new_interval]


@LIVE_AND_FILE
def test_epoch_follows_a_drifting_clock(is_live):
    times = np.cumsum(1 + np.linspace(0, 0.005, 20_000)) - 1
    [blocks] = feed_rows(times, is_live=is_live)
    assert blocks[-1].end == 20_000
    assert compute_times(blocks) == pytest.approx(times, abs=0.2)


@LIVE_AND_FILE
@pytest.mark.parametrize(("step", "sample_count"), [(-3600, 200), (3600, 3800), (1e9, 200)])
def test_times_follow_a_clock_step(is_live, step, sample_count, caplog):
    times = np.arange(200) + np.repeat([0, step], 100)
    [blocks] = feed_rows(times, is_live=is_live)
    assert blocks[-1].end == sample_count
    assert compute_times(blocks) == pytest.approx(times, abs=1e-3)
    assert ("the clock steps back" in caplog.text) == (step < 0)


def test_huge_jump_allocates_no_samples():
    [blocks] = feed_rows(np.arange(200) + np.repeat([0, 1e12], 100), is_unix_time=False)
    assert [(block.index, len(block.samples)) for block in blocks] == [
        (0, 100),
        (10**12 + 100, 100),
    ]


def test_given_rate_labels_the_grid_of_a_counter():
    [blocks] = feed_rows([1, 2, 3, 4, 5, 8], rate=50, is_unix_time=False)
    assert blocks[0].rate == 50
    assert np.flatnonzero(np.isnan(join_values(blocks))).tolist() == [5, 6]


def test_constant_timestamps_give_no_rate():
    [[block]] = feed_rows([5, 5, 5])
    assert (block.rate, len(block.samples)) == (0, 3)


def test_live_sensor_starts_after_eight_readings_and_survives_pickling():
    regridder, counts = create_regridder(is_live=True), []
    for index in range(10):
        items = regridder.add_rows(np.array([START_TIME + 10 * index]), np.array([[index]]))
        counts.append(sum(len(block.samples) for block in items))
        regridder = pickle.loads(pickle.dumps(regridder))
    assert counts == [0] * 7 + [8, 1, 1]
    assert regridder.sample_counts == {"s": 10}


@pytest.mark.parametrize("rate", [None, 10])
def test_live_whole_second_timestamps_lose_no_rows(rate):
    [blocks] = feed_rows(np.floor(INDICES / 10 + 0.35), is_live=True, rate=rate)
    assert blocks[0].rate == 10
    assert np.array_equal(join_values(blocks), INDICES)


@pytest.mark.parametrize(
    ("times", "indices", "dropped_count"),
    [
        ([0, 0.13, 0.19, 2.3], [0, 10, 20, 230], 0),
        ([0, 0.2, 0.1, 0.3], [0, 10, 20, 30], 0),
        ([0, 0.1, 0.1, 0.2], [0, 10, 20], 1),
        ([0, 2e9, 0.2, 0.3], [0, 10, 20, 30], 0),
        ([0, -99.9, -99.8, -99.7], [0, 10, 20, 30], 0),
    ],
    ids=["jitter and gap", "swap", "duplicate", "outlier", "clock step"],
)
def test_stamped_blocks_get_their_indices(times, indices, dropped_count):
    regridder, blocks = create_regridder(100, is_live=True), []
    for time in times:
        blocks += regridder.add_block(START_TIME + 0.25 + time, np.zeros((10, 1)))
    blocks += regridder.flush_items()
    assert ([block.index for block in blocks], regridder.dropped_count) == (indices, dropped_count)
    last_time = blocks[-1].epoch + blocks[-1].index / 100
    assert last_time == pytest.approx(START_TIME + 0.25 + times[-1], abs=0.02)


@pytest.mark.parametrize("seed", range(12))
def test_faulty_rows_get_their_true_indices_for_any_chunk_length(seed):
    random = np.random.default_rng(seed)
    rate, all_rows = random.choice([1 / 60, 0.2, 1, 50, 1000]), np.arange(24_000)
    kept = all_rows[(random.random(24_000) > random.uniform(0, 0.15)) | (all_rows < 2)]
    rows = np.sort(np.append(kept, random.choice(kept, 100)))
    for position in range(500, len(rows) - 500, 1000):
        rows[[position, position + 1]] = rows[[position + 1, position]]
    times = (all_rows + random.uniform(-0.1, 0.1, 24_000) * random.random())[rows] / rate
    [expected] = feed_rows(times, rows)
    [actual] = feed_rows(times, rows, chunk_length=int(random.integers(3, 3000)))
    assert actual[0].rate == expected[0].rate == pytest.approx(rate, rel=1e-4)
    assert np.array_equal(join_values(actual), join_values(expected), equal_nan=True)
    assert np.array_equal(compute_times(actual), compute_times(expected))
    assert np.array_equal(join_values(actual)[kept], kept)
