import csv
import re

import crowsetta
import pytest

from tests.support.commands import parse_records
from tests.support.recordings import write_recording


def test_crowsetta_reads_the_detections_from_both_label_formats(run_track, two_bursts, tmp_path):
    raven_path, audacity_path = tmp_path / "raven.txt", tmp_path / "audacity.txt"
    targets = f"--to=raven:{raven_path}", f"--to=audacity:{audacity_path}", "--to=-"
    detections = parse_records(run_track(two_bursts, *targets).out, "detection")
    assert len(detections) == 2
    expected = [
        pytest.approx((d["start"], d["end"], d.get("high_hz", 4000), "level_up"))
        for d in detections
    ]
    formats = crowsetta.formats.bbox
    for labels in (formats.Raven.from_file(raven_path), formats.AudBBox.from_file(audacity_path)):
        boxes = [(b.onset, b.offset, b.high_freq, b.label.split()[0]) for b in labels.to_bbox()]
        assert boxes == expected
    assert raven_path.read_text().splitlines()[2].startswith("2\tSpectrogram 1\t1\t")


def test_raven_has_the_source_channel_of_a_selected_column(run_track, stereo_path):
    lines = run_track(stereo_path, "--column=1", "--to=raven:-").out.splitlines()
    assert [row["Channel"] for row in csv.DictReader(lines, delimiter="\t")] == ["2"]


def test_audacity_labels_name_their_stream_among_several(run_track, two_bursts, stereo_path):
    labels = run_track(two_bursts, stereo_path, "--to=audacity:-").out
    assert len(re.findall(r"\tlevel_up.* in bursts.wav\n", labels)) == 2
    assert len(re.findall(r"\tlevel_up.* in stereo.wav\n", labels)) == 1


@pytest.mark.parametrize(
    "names",
    [
        ["sequence_0.wav", "sequence_1.wav", "sequence_2.wav"],
        ["20260314_050000.wav", "20260314_050012.wav", "20260314_051000.wav"],
    ],
    ids=["separate streams", "one stream with a pause"],
)
def test_label_times_run_through_the_files_end_to_end(run_track, tmp_path, names):
    paths = [write_recording(tmp_path / name, 12, [9]) for name in names]
    raven_path, audacity_path = tmp_path / "raven.txt", tmp_path / "audacity.txt"
    targets = f"raven:{raven_path}", f"audacity:{audacity_path}", f"clips:{tmp_path}/clips"
    run_track(*paths, *(f"--to={target}" for target in targets))
    formats = crowsetta.formats.bbox
    for labels in (formats.Raven.from_file(raven_path), formats.AudBBox.from_file(audacity_path)):
        assert [box.onset for box in labels.to_bbox()] == pytest.approx([9, 21, 33], abs=0.01)
        assert [box.offset for box in labels.to_bbox()] == pytest.approx(
            [9.5, 21.5, 33.5], abs=0.05
        )
    rows = list(csv.DictReader(raven_path.read_text().splitlines(), delimiter="\t"))
    for row, path in zip(rows, paths, strict=True):
        assert (row["Begin File"], row["Begin Path"]) == (path.name, str(path))
        assert float(row["File Offset (s)"]) == pytest.approx(9, abs=0.01)
        assert (tmp_path / "clips" / row["Clip"]).is_file()
        assert f" in {path.name}, clip {row['Clip']}\n" in audacity_path.read_text()
