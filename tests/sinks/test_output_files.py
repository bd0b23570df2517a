import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import crowsetta
import pytest
import soundfile

from eefstream.state.database import connect_database
from tests.support.commands import (
    EEFSTREAM,
    parse_records,
    read_records,
    run_command,
    run_expecting_error,
)
from tests.support.services import wait_until
from tests.support.signals import generate_bursts


@pytest.mark.parametrize("template", ["{}.csv", "{}.html", "raven:{}", "audacity:{}"])
def test_a_failed_run_reports_one_line_and_preserves_existing_files(
    run_track, two_bursts, tmp_path, template
):
    def capture_error(*arguments, expected_status=2):
        (line,) = run_track(*arguments, expected_status=expected_status).err.splitlines()
        return line

    assert "No such file" in capture_error(two_bursts, "--to", template.format(tmp_path / "no/a"))
    path = tmp_path / template.format("a").split(":")[-1]
    path.write_text("earlier")
    target = f"--to={template.format(tmp_path / 'a')}"
    assert "--overwrite" in capture_error(two_bursts, target)
    assert "is an input" in capture_error(path, target, "--overwrite")
    missing_path = tmp_path / "missing"
    assert "No such file" in capture_error(missing_path, target, "--overwrite", expected_status=1)
    assert path.read_text() == "earlier"


def test_a_full_disk_leaves_complete_lines_and_no_partial_clip(two_bursts, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    directory = tmp_path / "output"
    directory.mkdir()
    targets = f"--to={directory}/a.jsonl", f"--to={directory}/a.csv", f"--to=clips:{directory}"
    result = run_command("track", two_bursts, "--frames", *targets, preexec_fn=limit_file_size)
    assert (result.returncode, result.stderr.count(b"File too large")) == (1, 3)
    assert len(parse_records((directory / "a.jsonl").read_text())) > 10
    assert (directory / "a.csv").read_text().endswith("\n")
    assert sorted(path.name for path in directory.iterdir()) == ["a.csv", "a.jsonl"]


def test_detections_and_a_complete_report_survive_sigkill(start, tmp_path):
    targets = f"--to={tmp_path}/a.html", f"--to=raven:{tmp_path}/raven.txt", "--to=-"
    command = start("track", "-", "--format=f32le", "--rate=8000", *targets, stdin=subprocess.PIPE)
    command.process.stdin.write(generate_bursts(7, [5]).astype("<f4").tobytes())
    command.process.stdin.flush()
    command.wait_for("status", state="stalled")
    command.wait_for_exit(signal.SIGKILL)
    assert len(crowsetta.formats.bbox.Raven.from_file(tmp_path / "raven.txt").to_bbox()) == 1
    assert (tmp_path / "a.html").read_text().endswith("</html>")


def test_redirected_stdin_is_not_overwritten(tmp_path):
    path, content = tmp_path / "raw", generate_bursts(1, []).astype("<f4").tobytes()
    path.write_bytes(content)
    arguments = "track", "-", "--format=f32le", "--rate=8000", "--to", path, "--overwrite"
    with path.open("rb") as file:
        assert "is an input" in run_expecting_error(*arguments, stdin=file)
    assert path.read_bytes() == content


@pytest.mark.parametrize("create_link", [os.link, os.symlink])
@pytest.mark.parametrize("name", ["bursts.wav", "background.json", "state/state.db"])
def test_a_link_to_an_input_or_to_the_state_is_refused(
    run_track, two_bursts, tmp_path, create_link, name
):
    background, config = tmp_path / "background.json", tmp_path / "config.toml"
    shutil.copy(Path(__file__).parents[1] / "stored/background-v1.json", background)
    config.write_text(f'[streams."other.wav"]\nbackground = "{background}"')
    connect_database(tmp_path / "state", create=True).close()
    content, link = (tmp_path / name).read_bytes(), tmp_path / "link.jsonl"
    create_link(tmp_path / name, link)
    flags = "--config", config, "--state", tmp_path / "state", "--to", link, "--overwrite"
    assert "is an input" in run_track(two_bursts, *flags, expected_status=2).err
    assert (tmp_path / name).read_bytes() == content


@pytest.mark.parametrize(("command", "name"), [("learn", "a.json"), ("track", "a.csv")])
def test_overwriting_on_a_full_disk_keeps_the_old_file(tmp_path, command, name):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    source, path = tmp_path / "noise.wav", tmp_path / name
    soundfile.write(source, generate_bursts(10, []), 8000)
    path.write_text("earlier")
    result = run_command(command, source, "--to", path, "--overwrite", preexec_fn=limit_file_size)
    assert result.returncode != 0
    assert f"{name}: File too large" in result.stderr.decode()
    assert path.read_text() == "earlier"
    assert set(tmp_path.iterdir()) == {source, path}


def test_a_run_without_detections_replaces_earlier_labels(run_track, two_bursts, tmp_path):
    (path := tmp_path / "labels.txt").write_text("earlier")
    run_track(two_bursts, "--duration=3", f"--to=audacity:{path}", "--overwrite")
    assert path.read_text() == ""


def test_a_second_run_on_the_targets_of_a_running_one_is_refused(
    start, run_track, two_bursts, tmp_path
):
    paths = tmp_path / "a.jsonl", tmp_path / "a.html"
    flags = "--format=f32le", "--rate=8000", "--to=-", *(f"--to={path}" for path in paths)
    command = start("track", "-", *flags, stdin=subprocess.PIPE)
    command.process.stdin.write(generate_bursts(7, [5]).astype("<f4").tobytes())
    command.process.stdin.flush()
    wait_until(lambda: read_records(paths[0], "detection") and paths[1].stat().st_size)
    for path in paths:
        error = run_track(two_bursts, "--to", path, "--overwrite", expected_status=2).err
        assert f"{path}: is locked by another run" in error
    command.process.stdin.close()
    assert command.wait_for_exit() == 0
    assert parse_records(paths[0].read_text()) == command.records


def test_a_file_is_complete_although_stdout_is_closed(run_track, tmp_path):
    source, path = tmp_path / "long.wav", tmp_path / "all.jsonl"
    soundfile.write(source, generate_bursts(600, [5, 590]), 8000)
    command = [*EEFSTREAM, "track", source, "--frames", "--to=-", "--to", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
    assert process.returncode == 0
    assert path.read_text() == run_track(source, "--frames").out
