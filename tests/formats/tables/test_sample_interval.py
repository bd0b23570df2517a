import numpy as np
import pytest

from eefstream.formats.registry import read_file_blocks
from eefstream.setting_groups import InputSettings
from tests.formats.tables.exports import format_timed_rows

INDICES = np.arange(3000)
RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("times", "rate"),
    [
        (INDICES / 100 + RANDOM.uniform(-0.003, 0.003, 3000), 100),
        (INDICES / 100 + RANDOM.exponential(0.002, 3000), 100),
        (INDICES / 800, 800),
        (INDICES / 4410, 4410),
        (np.floor(INDICES * 1.047), 1 / 1.047),
        (INDICES // 10 / 10 + INDICES % 10 / 1000, 100),
    ],
    ids=["jitter", "late", "rounded", "repeated", "two-second steps", "bursts"],
)
def test_missing_rows_are_a_gap_but_jitter_and_rounding_are_not(read_csv, times, rate):
    samples, first_block = read_csv(format_timed_rows(times))
    assert (len(samples), first_block.rate) == (3000, pytest.approx(rate, rel=2e-3))
    samples, first_block = read_csv(format_timed_rows(np.delete(times, range(1000, 1100))))
    assert first_block.rate == pytest.approx(rate, rel=3e-3)
    assert np.isnan(samples).sum() == pytest.approx(
        100, abs=4 + rate / 1000
    )  # the timestamp resolution
    assert not np.isnan(samples[:1000]).any()


def test_missing_rows_and_cells_are_gaps_at_their_indices(read_csv, caplog):
    missing_indices = np.flatnonzero(np.random.default_rng(1).random(200_000) < 0.02)
    samples, first_block = read_csv(
        format_timed_rows(np.delete(np.arange(200_010), missing_indices) / 100, "{:.2f}")
    )
    assert (first_block.rate, np.flatnonzero(np.isnan(samples)).tolist()) == (
        100,
        missing_indices.tolist(),
    )
    samples, _ = read_csv("n,a,b\n1,1,\n2,#DIV/0!,2\n3,ERR,3\n4,4,4\n5,5,5\n8,8,8\n", rate=1)
    assert np.isnan(samples).sum(axis=1).tolist() == [1, 1, 1, 0, 0, 2, 2, 0]
    assert "'ERR' in line 4" in caplog.text


def test_interval_of_600_seconds_gives_the_exact_rate(read_csv):
    _, first_block = read_csv(format_timed_rows(600.0 * INDICES), time_unit="s")
    assert first_block.rate == 1 / 600


def test_resent_rows_are_counted_as_bad_messages(tmp_path):
    rows = "".join(f"{n},{np.sin(n * n)}\n" for n in sorted([*range(300), 50, 120, 200]))
    (tmp_path / "a.csv").write_text(f"time (s),x\n{rows}")
    *_, end = read_file_blocks(tmp_path / "a.csv", "a", InputSettings())
    assert (end.samples, end.bad_messages) == (300, 3)


@pytest.mark.parametrize("note", ["", "logger restarted\n"])
def test_iso_times_in_later_chunks_keep_their_zone_and_gaps(read_csv, monkeypatch, note):
    monkeypatch.setattr("eefstream.formats.tables.reader._CHUNK_CHARACTERS", 2**13)
    times = np.datetime64("2026-01-01T00:00:00") + INDICES
    rows = [f"{time},{index}.5\n" for index, time in enumerate(times)]
    text = "".join(["time,x\n", *rows[:2000], note, *rows[2100:]])
    samples, first_block = read_csv(text, timezone="Europe/Berlin")
    expected = np.where((INDICES < 2000) | (INDICES >= 2100), INDICES + 0.5, np.nan)
    np.testing.assert_array_equal(samples[:, 0], expected)
    assert first_block.epoch == 1767222000
