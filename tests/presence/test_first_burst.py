import numpy as np

from tests.support.commands import run_for_records
from tests.support.signals import generate_white_noise


def test_bursts_shorter_than_the_default_window_are_tested(tmp_path):
    times = (60 * np.arange(40)[:, None] + np.arange(50) / 100).ravel()
    values = generate_white_noise(len(times)) * np.where(times >= 2100, 5, 1)
    path = tmp_path / "bursts.csv"
    np.savetxt(path, np.column_stack([times, values]), "%.3f", ",", header="time,z", comments="")
    records = run_for_records("track", path)
    assert sum(record["type"] == "gap" for record in records) == 39
    (alarm,) = (record for record in records if record["type"] == "alarm")
    assert 2100 < alarm["t"] < 2101
    assert records[-1]["samples"] == len(times)
