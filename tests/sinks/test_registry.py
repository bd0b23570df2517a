import asyncio
import re
from contextlib import ExitStack

import numpy as np
import pytest

from eefstream import Tracker
from eefstream.errors import InputError
from eefstream.records import Detection
from eefstream.settings import Settings
from eefstream.sinks.registry import TARGETS, open_sinks, parse_target
from eefstream.streams import Block, Output
from tests.support.docs import read_example
from tests.support.signals import generate_bursts


@pytest.mark.parametrize("prefix", ["count:", ""])
def test_a_new_target_is_one_class_and_one_registration(
    run_track, two_bursts, stereo_path, tmp_path, monkeypatch, prefix
):
    monkeypatch.setattr(TARGETS, "_entries", dict(TARGETS._entries))
    exec(read_example("docs/extending.md", "A target"), {})
    TARGETS.register_entry(".count", TARGETS.load_entry("count"))
    path = tmp_path / ("detections.txt" if prefix else "detections.count")
    run_track(two_bursts, stereo_path, "--to", f"{prefix}{path}")
    assert sorted(path.read_text().splitlines()) == ["bursts.wav 2", "stereo.wav 1"]


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("-", (".jsonl", "-")),
        ("events", (".jsonl", "events")),
        ("events.log", (".log", "events.log")),
        ("jsonl:events.txt", ("jsonl", "events.txt")),
        ("EVENTS.CSV", (".csv", "EVENTS.CSV")),
        (r"C:\events.csv", (".csv", r"C:\events.csv")),
        ("raven:table.csv", ("raven", "table.csv")),
        ("mqtt://127.0.0.1/site", ("bus", "mqtt://127.0.0.1/site")),
    ],
)
def test_a_prefix_or_else_a_suffix_selects_the_kind(target, expected):
    assert parse_target(target) == expected


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("ravn:table.txt", "choose from jsonl:, raven:, audacity:, clips:, webhook:, notify:$"),
        ("bus:site", "unknown --to prefix"),
        ("clips:", "needs a path"),
        ("events.wav", "use --to clips:DIR"),
        ("ftp://127.0.0.1/events", "URL must begin with mqtt:// or http://"),
    ],
)
def test_an_invalid_target_is_refused_with_the_remedy(target, message):
    with pytest.raises(InputError, match=message):
        parse_target(target)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "db", "jsonl.gz"])
def test_a_suffix_without_a_writer_is_refused_with_the_choices(suffix):
    with pytest.raises(InputError, match=r"is not an output format: choose from \.jsonl.*\.tsv"):
        parse_target(f"result.{suffix}")


def test_two_targets_cannot_share_a_path(run_track, two_bursts, tmp_path):
    targets = f"--to=raven:{tmp_path}/a.txt", f"--to=audacity:{tmp_path}/a.txt"
    assert "named by two targets" in run_track(two_bursts, *targets, expected_status=2).err


def test_stream_and_channel_names_are_escaped_in_every_target(run_track, tmp_path):
    samples, path = generate_bursts(7, [5]), tmp_path / "=1+1 <script>..csv"
    header = "<script>x</script>,../x"
    np.savetxt(path, np.c_[samples, samples], header=header, delimiter=",", comments="")
    directory = tmp_path / "output"
    directory.mkdir()
    targets = ["{}/a.html", "{}/a.csv", "clips:{}", "raven:{}/raven.txt"]
    run_track(path, "--rate", 8000, *(f"--to={target.format(directory)}" for target in targets))
    page = (directory / "a.html").read_text()
    assert "<script" not in page
    assert "<h3>&lt;script&gt;x" in page
    assert ",'=1+1" in (directory / "a.csv").read_text()
    assert "\t'=1+1" in (directory / "raven.txt").read_text()
    assert [clip.name[:15] for clip in directory.glob("*.wav")] == ["1_1_script_csv_"]


@pytest.mark.parametrize(
    "template", ["{}.jsonl", "{}.csv", "{}.html", "raven:{}", "audacity:{}", "clips:{}"]
)
def test_every_file_target_writes_a_detection_of_an_unknown_kind(tmp_path, template):
    block = Block("a", 0, 8000.0, generate_bursts(1, [])[:, None])
    detection = Detection(1, 0.25, 0.5, "new_kind", 2.0, 100.0, [0], stream="a")
    update = Tracker(block.rate, coefficients=True).push(block.samples)

    async def generate_batches():
        yield [Output("a", [detection], block, update), Output("a", [])]

    with ExitStack() as exit_stack:
        targets = [template.format(tmp_path / "output")]
        (sink,) = open_sinks(targets, Settings(), asyncio.Event(), exit_stack)
        asyncio.run(sink(generate_batches()))
    (path,) = (path for path in tmp_path.rglob("*") if path.is_file())
    assert re.search(b"new.kind", path.name.encode() + path.read_bytes())
