import numpy as np
import pytest
import soundfile

from tests.support.signals import (
    KAY_AR4,
    compute_lstsq_variances,
    fit_least_squares,
    generate_ar_process,
    generate_white_noise,
    get_recording_path,
)
from tests.support.trackers import assert_least_squares, create_tracker


@pytest.mark.parametrize("demean", [True, False])
@pytest.mark.parametrize(
    ("window", "hop", "max_order"),
    [
        (2048, 512, 32),
        (100, 1, 5),
        (101, 7, 33),
        (64, 56, 8),
        (64, 64, 8),
        (64, 200, 8),
        (9, 2, 3),
        (3000, 2500, 17),
    ],
)
def test_every_order_has_the_least_squares_variance(window, hop, max_order, demean):
    x = generate_ar_process(KAY_AR4, 9000) + 3
    update = create_tracker(window, hop, max_order, demean=demean).push(x)
    assert len(update) == (len(x) - window) // hop + 1
    assert update.t[0] == window / 1000
    assert_least_squares(update, x, window, rtol=1e-6, demean=demean)


def test_glr_compares_with_the_mean_square_of_the_same_rows():
    x = generate_ar_process(KAY_AR4, 256)
    fits = [fit_least_squares(x, order) for order in range(9)]
    expected = [(256 - order) * np.log(null / fit) for order, (fit, null, _) in enumerate(fits)]
    np.testing.assert_allclose(create_tracker().push(x).glr[0], expected, rtol=1e-9)


@pytest.mark.parametrize(
    "name",
    [
        "hydrophone/right_whale.wav",
        "hydrophone/ambient_1.flac",
        "bearing/97_normal_1796rpm.wav",
        "bearing/130_outer007at6_1796rpm.wav",
        "birdsong/finch_0.wav",
        "runup/car_cabin.wav",
    ],
)
def test_real_recordings_match_the_oracle(name):
    x = soundfile.read(get_recording_path(name), frames=200_000, always_2d=True)[0][:, 0]
    update = create_tracker(2048, 512, 32).push(x)
    gain = update.variances[:, 0] / update.variances[:, -1]
    hardest = np.argmax(np.where(gain < 1e7, gain, 0))
    assert_least_squares(update, x, 2048, (0, hardest, -1), rtol=1e-6)


def test_seventy_db_of_prediction_gain_match_the_oracle():
    n = np.arange(6000)
    x = np.sin(0.05 * n) + np.sin(0.31 * n + 1) + 2.5e-4 * generate_white_noise(6000)
    update = create_tracker(2048, 512, 32).push(x)
    assert (update.variances[:, 0] / update.variances[:, -1]).min() > 1e7
    assert_least_squares(update, x, 2048, rtol=1e-6)


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e6), (1e-9, 1e6)])
def test_scale_and_offset_cost_no_precision(scale, offset):
    x = generate_ar_process(KAY_AR4, 3000)
    moved = scale * (x + offset * x.std())
    update = create_tracker().push(moved)
    assert_least_squares(update, moved, 256)
    np.testing.assert_array_equal(update.order, create_tracker().push(x).order)


@pytest.mark.parametrize("hop", [1, 64])
@pytest.mark.parametrize("spike", [0, 639, 640])
def test_a_spike_that_has_left_the_window_leaves_no_trace(hop, spike):
    x = generate_ar_process(KAY_AR4, 2000)
    x[spike] = 1e9
    update = create_tracker(hop=hop).push(x)
    clear = spike // hop + 1
    assert_least_squares(update, x, 256, (clear, clear + 1, -1))
    assert np.isfinite(update.scores).all()


def test_a_billion_samples_leave_no_error():
    x = generate_ar_process(KAY_AR4, 2**20) + 100
    long_run = create_tracker(2048, 512, 8)
    for _ in range(954):
        update = long_run.push(x)
    assert long_run.index > 1e9
    np.testing.assert_allclose(
        update.variances[-1], compute_lstsq_variances(x[-2048:], 8), rtol=1e-8
    )


@pytest.mark.parametrize(("forget", "hop"), [(0.99, 64), (0.999, 1), (0.9, 300), (0.9995, 1500)])
def test_forgetting_is_weighted_least_squares(forget, hop):
    x = generate_ar_process(KAY_AR4, 4000) + 1e4
    update = create_tracker(hop=hop, max_order=6, forget=forget, coefficients=True).push(x)
    for frame in (0, 1, -1):
        past, order = x[: round(update.t[frame] * 1000)], update.order[frame]
        expected = compute_lstsq_variances(past, 6, forget=forget)
        np.testing.assert_allclose(update.variances[frame], expected, rtol=1e-7)
        a = fit_least_squares(past, order, forget=forget)[2]
        np.testing.assert_allclose(update.coefficients[frame, :order], a, atol=1e-6)


def test_forgetting_recovers_from_a_long_silence():
    x = np.concatenate(
        [generate_white_noise(500), np.zeros(80_000), generate_ar_process(KAY_AR4, 600)]
    )
    update = create_tracker(hop=50, forget=0.99).push(x)
    assert np.isfinite(update.scores).all()
    assert update.state[100] == "flat"
    frame = np.searchsorted(update.t, 80.6)
    past = x[75_000 : round(update.t[frame] * 1000)]
    expected = compute_lstsq_variances(past, 8, forget=0.99)
    np.testing.assert_allclose(update.variances[frame], expected, rtol=1e-6)
    assert update.order[-1] == 4


def test_each_channel_is_tracked_as_if_alone():
    x = generate_ar_process(KAY_AR4, 1000, records=(19,)).T
    update = create_tracker().push(x)
    assert update.variances.shape == (12, 19, 9)
    for channel in (0, 7, 8, 18):
        alone = create_tracker().push(x[:, channel])
        np.testing.assert_array_equal(update.variances[:, channel], alone.variances)
