import re

import numpy as np
import soundfile


def test_a_ten_hour_report_is_small_self_contained_and_shows_its_detection(run_track, tmp_path):
    samples = np.random.default_rng(0).normal(0, 0.01, 3_600_000)
    samples[1_800_000:1_800_100] *= 30
    soundfile.write(tmp_path / "a.wav", samples, 100)
    run_track(tmp_path / "a.wav", "--to", tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text()
    assert len(page) < 300_000
    assert not re.search(r'(src|href)="(?!data:)', page)
    assert ">5:00:00.00<" in page
    assert '<rect class="event" x="582.0"' in page
