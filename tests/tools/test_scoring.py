import numpy as np
import pytest

from tools.evaluation import scoring

WINDOWS = [(400, 499)]


@pytest.mark.parametrize(
    ("alarm_rows", "expected"),
    [
        pytest.param([], -1, id="missed window"),
        pytest.param([400], 1, id="first row of the window"),
        pytest.param([400, 450], 1, id="second alarm in the window"),
        pytest.param([450], np.tanh(1.25) / np.tanh(2.5), id="middle of the window"),
        pytest.param([149, 400], 1, id="probation period"),
        pytest.param([150, 400], 0.89, id="before any window"),
        pytest.param([400, 532], 1 - 0.11 * np.tanh(2.5 / 3), id="just after the window"),
        pytest.param([400, 999], 0.89, id="long after the window"),
    ],
)
def test_nab_score_follows_the_standard_profile(alarm_rows, expected):
    assert scoring.score_nab_series(alarm_rows, WINDOWS, 1000) == pytest.approx(expected)


def test_normalised_nab_score_runs_from_0_to_100():
    assert [scoring.normalise_nab_score(raw, 4) for raw in (-4, 0, 4)] == [0, 50, 100]


def test_flag_scores_are_f1_and_the_false_positive_rate():
    is_faulty = np.array([0, 0, 0, 0, 1, 1, 1], bool)
    is_flagged = np.array([0, 0, 0, 1, 1, 1, 0], bool)
    assert scoring.score_flags(is_flagged, is_faulty) == pytest.approx((2 / 3, 1 / 4))


@pytest.mark.parametrize(
    ("found_points", "expected"),
    [([40], 1), ([0, 40, 40, 100], 1), ([], 0.4**2 + 0.6**2), ([50], 0.4 * 0.8 + 0.6 * 5 / 6)],
)
def test_covering_weights_the_best_jaccard_index_by_segment_length(found_points, expected):
    assert scoring.compute_covering([40], found_points, 100) == pytest.approx(expected)
