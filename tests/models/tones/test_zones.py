import numpy as np
import pytest
from scipy import signal

from eefstream import Tracker
from tests.support.signals import collect_events, filter_events, generate_white_noise

RATE = 32_000
TIMES = np.arange(20 * RATE) / RATE


def generate_line(hz, amplitude, deviation_hz=0.0, period_seconds=10.0):
    """Return a line whose frequency is `hz` plus a cosine of `deviation_hz`."""
    modulation = deviation_hz * period_seconds * np.sin(2 * np.pi * TIMES / period_seconds)
    return amplitude * np.cos(2 * np.pi * hz * TIMES + modulation)


def track_in_noise(samples, **options):
    """Return the `line` records of `samples` plus white noise."""
    tracker = Tracker(RATE, model="tones", detect=False, **options)
    events = collect_events(tracker, samples + generate_white_noise(len(samples)), None)
    return filter_events(events, "line")


@pytest.mark.parametrize("amplitude", [0.1, 3])
@pytest.mark.parametrize("band", [None, "5-500"])
def test_close_low_lines_are_resolved_with_their_amplitudes(amplitude, band):
    samples = sum(generate_line(hz, amplitude) for hz in (12, 100, 104))
    last_records = [line for line in track_in_noise(samples, band=band) if line.state == "lost"]
    assert [line.hz for line in last_records] == pytest.approx([12, 100, 104], abs=0.2)
    assert [line.amplitude for line in last_records] == pytest.approx([amplitude] * 3, rel=0.15)


def test_a_high_line_appears_as_early_as_with_one_window():
    samples = generate_line(5000, 0.2) * (TIMES > 3)
    assert track_in_noise(samples) == track_in_noise(samples, window=4096) != []


@pytest.mark.parametrize("amplitude", [0.3, 3])
@pytest.mark.parametrize(("hz", "deviation_hz"), [(20, 1), (200, 5), (1000, 20), (4000, 10)])
def test_a_wandering_line_is_one_line_with_a_width(hz, deviation_hz, amplitude):
    appeared, last = track_in_noise(generate_line(hz, amplitude, deviation_hz))
    assert (appeared.id, last.id, last.cut_short, last.t) == (1, 1, True, 20)
    assert last.width_hz == pytest.approx(np.sqrt(6) * deviation_hz, rel=0.2)


def test_a_strong_low_line_is_lost_promptly_and_no_longer_window_repeats_it():
    appeared, lost = track_in_noise(generate_line(200, 3) * ((TIMES > 5) & (TIMES < 10)))
    assert (appeared.t, lost.t) == pytest.approx((5.5, 10.5), abs=0.5)
    assert not lost.cut_short


@pytest.mark.parametrize("pole", [0.0, 0.9, 0.999])
def test_white_and_red_noise_have_no_lines(pole):
    samples = signal.lfilter([1], [1, -pole], generate_white_noise(60 * RATE, seed=2))
    assert not Tracker(RATE, model="tones", detect=False).push(samples).order.any()


def test_the_default_window_follows_the_band_unless_the_hop_forbids_it():
    assert Tracker(RATE, model="tones", band="5-500").window == 16_384
    assert Tracker(RATE, model="tones", band="5-500", hop=100).window == 4096


@pytest.mark.parametrize("options", [{}, {"band": "5-500"}, {"hop": 777}, {"hop": 20_001}])
def test_zones_give_the_same_records_for_any_split_and_for_lost_samples(options):
    samples = generate_line(50, 0.1) + generate_line(300, 1, 2) + generate_white_noise(len(TIMES))
    samples[250_000:400_000] = np.nan
    whole, split, skipping = (
        Tracker(RATE, model="tones", detect=False, **options) for _ in range(3)
    )
    expected = filter_events(collect_events(whole, samples, None), "line")
    assert len(expected) >= 4
    assert filter_events(collect_events(split, samples, 3001), "line") == expected
    events = skipping.push(samples[:250_000]).events
    events += skipping.push(samples[400_000:], index=400_000).events + skipping.close().events
    assert filter_events(events, "line") == expected
