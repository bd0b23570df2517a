import numpy as np
import soundfile

from tests.support.commands import parse_records, run_command
from tests.support.recordings import write_deployment
from tests.support.signals import generate_bursts


def test_a_clip_has_the_samples_around_its_detection_from_a_file_or_a_pipe(
    run_track, two_bursts, tmp_path
):
    target, samples = f"--to=clips:{tmp_path}/clips", soundfile.read(two_bursts)[0]
    detections = parse_records(run_track(two_bursts, target, "--to=-").out, "detection")
    assert run_command("track", "-", target, input=two_bursts.read_bytes()).returncode == 0
    paths = sorted((tmp_path / "clips").iterdir())
    assert len(paths) == 4
    for path, detection in zip(paths, detections * 2, strict=True):
        start, end = round(8000 * (detection["start"] - 2)), round(8000 * (detection["end"] + 2))
        np.testing.assert_array_equal(soundfile.read(path)[0], samples[start:end])


def test_clips_stay_within_the_budget_and_replace_no_file(run_track, two_bursts, tmp_path):
    arguments = two_bursts, f"--to=clips:{tmp_path}/clips", "--clip-budget=0.22"
    run_track(*arguments)
    run_track(*arguments)
    soundfile.write(two_bursts, soundfile.read(two_bursts)[0] / 2, 8000)
    assert "over the --clip-budget" in run_track(*arguments, expected_status=1).err
    sizes = [path.stat().st_size for path in (tmp_path / "clips").iterdir()]
    assert len(sizes) == 3
    assert sum(sizes) <= 220_000


def test_a_clip_of_a_selected_column_names_its_source_channel(run_track, stereo_path, tmp_path):
    path = tmp_path / "input.csv"
    samples = soundfile.read(stereo_path)[0]
    np.savetxt(path, samples, header="left,data", delimiter=",", comments="")
    for _ in range(2):  # the second run finds its clip already saved
        run_track(path, "--rate=8000", "--column=1", f"--to=clips:{tmp_path}/clips")
    (clip_path,) = (tmp_path / "clips").iterdir()
    with soundfile.SoundFile(clip_path) as clip:
        assert clip.comment == 'channels=[1] channel_names=["data"]'
        clip_samples = clip.read()
    np.testing.assert_array_equal(clip_samples, samples[-len(clip_samples) :, 1])


def test_a_detection_names_its_clip_which_can_span_two_files(run_track, tmp_path):
    paths = write_deployment(tmp_path)
    output = run_track(*paths, f"--to=clips:{tmp_path}/clips", "--to=-").out
    detection = parse_records(output, "detection")[1]
    samples = np.concatenate([soundfile.read(path)[0] for path in paths])
    start, end = round(8000 * (detection["start"] - 2)), round(8000 * (detection["end"] + 2))
    assert start < 20 * 8000 < end
    clip_samples = soundfile.read(tmp_path / "clips" / detection["clip"])[0]
    np.testing.assert_array_equal(clip_samples, samples[start:end])


def test_a_clip_keeps_small_changes_of_a_large_value(run_track, tmp_path):
    samples, path = 101325 + 0.01 * generate_bursts(7, [5]), tmp_path / "pressure.csv"
    np.savetxt(path, samples, fmt="%.7f", header="pressure", comments="")
    run_track(path, "--rate=8000", "--clip-seconds=10", f"--to=clips:{tmp_path}/clips")
    clip_samples = soundfile.read(min((tmp_path / "clips").iterdir()))[0]
    np.testing.assert_allclose(clip_samples, np.loadtxt(path, skiprows=1), rtol=0, atol=1e-10)
