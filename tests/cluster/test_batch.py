import os
import signal
import time

import psutil
import pytest
import soundfile

from tests.support.commands import parse_records, run_command, run_expecting_error, run_for_records
from tests.support.recordings import write_deployment
from tests.support.services import Cluster, wait_until
from tests.support.signals import generate_bursts


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    directory = tmp_path_factory.mktemp("archive")
    (directory / "sub").mkdir()
    (directory / "notes.md").write_text("no recording")
    paths = [directory / f"{'sub/' * (n > 19)}{n:02}.flac" for n in range(24)]
    for n, path in enumerate(paths):
        soundfile.write(path, generate_bursts(100, [5 + n], seed=n), 8000)
    return directory, paths


def test_a_batch_gives_the_records_of_single_runs_though_a_worker_is_killed(start, archive):
    directory, paths = archive
    with Cluster() as cluster:
        command = start("batch", directory, "--scheduler", cluster.address, "--frames")
        wait_until(
            lambda: cluster.client.processing() and all(cluster.client.processing().values())
        )
        command.wait_for("summary")
        assert any(cluster.client.processing().values())
        cluster.workers[0].kill()
        assert command.wait_for_exit() == 0
    assert command.records == run_for_records("track", *paths, "--frames")


def test_a_killed_batch_resumes_and_its_workers_listen_on_loopback_only(start, archive, tmp_path):
    (directory, paths), results, state = archive, tmp_path / "a.jsonl", tmp_path / "a.jsonl.state"
    arguments = "batch", f"{directory}/**/*.flac", "--to", results, "--frames"
    command = start(*arguments, "--workers", 1)
    wait_until(lambda: len(list(state.glob("*.done"))) >= 3)
    processes = [parent := psutil.Process(command.process.pid), *parent.children(recursive=True)]
    sockets = [
        s for process in processes for s in process.net_connections() if s.status == "LISTEN"
    ]
    command.wait_for_exit(signal.SIGKILL)
    assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}
    done = {path: path.stat().st_mtime_ns for path in state.glob("*.done")}
    assert len(done) < len(paths)
    assert "--overwrite" in run_expecting_error("batch", paths[0], *arguments[2:])
    assert "other settings" in run_expecting_error(*arguments, "--max-order", 4)

    (bad := directory / "bad.flac").write_text("not sound")
    finished = run_command(*arguments)
    bad.unlink()
    assert (finished.returncode, b"bad.flac is not a readable" in finished.stderr) == (1, True)
    assert done == {path: path.stat().st_mtime_ns for path in done}
    assert (run_command(*arguments).returncode, state.exists()) == (0, False)
    assert results.read_bytes() == run_command("track", *paths, "--frames").stdout
    assert "--overwrite" in run_expecting_error(*arguments)


def test_every_target_gets_what_track_gives_it_and_a_stream_gets_nothing_twice(archive, tmp_path):
    paths, outputs = archive[1][:3], {}
    for command in ("track", "batch"):
        (output_directory := tmp_path / command).mkdir()
        targets = (
            f"raven:{output_directory}/r",
            f"{output_directory}/a.csv",
            f"clips:{output_directory}",
            f"{tmp_path}/{command}.html",
        )
        assert (
            run_command(command, *paths, *(f"--to={target}" for target in targets)).returncode == 0
        )
        outputs[command] = {path.name: path.read_bytes() for path in output_directory.iterdir()}
    assert outputs["batch"] == outputs["track"]
    assert "3 detections" in (tmp_path / "batch.html").read_text()
    (late := tmp_path / "late.wav").touch()
    first = run_command("batch", *paths, late, "--state", tmp_path / "state")
    soundfile.write(late, generate_bursts(3, []), 8000)
    second = run_for_records("batch", *paths, late, "--state", tmp_path / "state", kind="summary")
    assert (len(parse_records(first.stdout, "summary")), [r["stream"] for r in second]) == (
        3,
        ["late.wav"],
    )


def test_ctrl_c_while_workers_start_prints_no_traceback(start, archive):
    command = start("batch", archive[0], start_new_session=True)
    wait_until(lambda: len(psutil.Process(command.process.pid).children()) > 1)
    time.sleep(0.1)
    os.killpg(command.process.pid, signal.SIGINT)
    assert command.wait_for_exit() == 1
    assert command.log.splitlines()[-1].endswith("of 24 files done")
    assert "Traceback" not in command.log


def test_two_workers_track_two_deployments_as_track_does(tmp_path):
    directory = tmp_path / "archive"
    paths = write_deployment(directory, "a_") + write_deployment(directory, "b_", seed=1)
    names, outputs = [path.relative_to(tmp_path) for path in paths], []
    for arguments in (["track", *names], ["batch", "archive", "--workers=2"]):
        targets = "--to=-", "--to=raven:raven.txt", f"--to=clips:{arguments[0]}", "--overwrite"
        records = run_for_records(*arguments, *targets, cwd=tmp_path)
        clip_names = sorted(path.name for path in (tmp_path / arguments[0]).iterdir())
        outputs.append((records, (tmp_path / "raven.txt").read_text(), clip_names))
    assert outputs[1] == outputs[0]
    assert [record["detections"] for record in records if record["type"] == "summary"] == [5, 5]


def test_a_resumed_batch_sends_only_the_file_that_extends_a_deployment(tmp_path):
    directory = tmp_path / "archive"
    paths = write_deployment(directory)
    hidden_path = paths[2].rename(directory / ".incomplete")
    (directory / "empty.wav").touch()  # its failure keeps the state
    arguments = "batch", directory, "--state", tmp_path / "state", "--workers=1"
    first = parse_records(run_command(*arguments).stdout, "detection")
    hidden_path.rename(paths[2])
    second = parse_records(run_command(*arguments).stdout, "detection")
    assert (len(first), len(second)) == (3, 2)
    assert first + second == run_for_records("track", *paths, kind="detection")
