import json

import msgspec
import numpy as np
import pytest
import soundfile

from eefstream import Tracker
from eefstream.records import AnyRecord
from tests.support.commands import run_for_records
from tests.support.signals import collect_events, filter_events, generate_white_noise

RATE = 4000
T = np.arange(20 * RATE) / RATE


def generate_comb(hz, harmonic_numbers):
    phase = 2 * np.pi * np.broadcast_to(hz, T.shape).cumsum() / RATE
    return sum(np.cos(number * phase + number**2) for number in harmonic_numbers)


def generate_scene():
    """Return a comb that rises from 100 to 106 Hz, and from 5 to 12 s one of 237 Hz."""
    rising = generate_comb(100 + 0.3 * T, range(2, 9))
    transient = generate_comb(237, range(1, 6)) * ((T > 5) & (T < 12))
    return rising + transient + generate_white_noise(len(T))


def test_families_appear_are_followed_and_are_lost():
    update = Tracker(RATE, model="tones", detect=False).push(generate_scene())
    rising, transient, lost = filter_events(update.events, "family")
    assert (rising.id, rising.harmonic_numbers) == (1, [2, 3, 4, 5, 6, 7, 8])
    assert (transient.id, transient.state, lost.id, lost.state) == (2, "appeared", 2, "lost")
    assert transient.hz == pytest.approx(237, abs=0.2)
    assert (lost.start, lost.end) == pytest.approx((5, 12), abs=2.5)
    is_followed = update.t >= rising.t
    expected = 100 + 0.3 * update.t[is_followed]
    np.testing.assert_allclose(update.fundamentals_hz[is_followed, 0], expected, atol=0.4)
    assert np.isnan(update.fundamentals_hz[~is_followed]).all()
    assert np.isnan(update.fundamentals_hz[-1, 1:]).all()


def test_families_do_not_depend_on_the_split_and_survive_a_gap():
    unrelated = sum(generate_comb(hz, [1]) for hz in (113.7, 291.1, 467.9, 829.3, 1303.7))
    x = np.c_[unrelated + generate_white_noise(len(T), seed=1), generate_scene()]
    x[70_000:70_500] = np.nan
    whole, parts = (
        filter_events(collect_events(Tracker(RATE, model="tones", detect=False), x, size), "family")
        for size in (None, 777)
    )
    assert whole == parts
    assert [(f.channel, f.id) for f in whole if f.state == "appeared"] == [(1, 1), (1, 2)]


def test_the_command_writes_family_records_and_fundamentals(tmp_path):
    soundfile.write(tmp_path / "a.wav", generate_scene() / 20, RATE)
    flags = "--model", "tones", "--frames", "--no-detect"
    records = run_for_records("track", tmp_path / "a.wav", *flags)
    family = next(record for record in records if record["type"] == "family")
    assert msgspec.json.decode(json.dumps(family), type=AnyRecord).harmonic_numbers[0] == 2
    frames = [record for record in records if record["type"] == "frame"]
    assert frames[0]["fundamentals_hz"] == []
    assert frames[-1]["fundamentals_hz"] == pytest.approx([106], abs=0.4)
