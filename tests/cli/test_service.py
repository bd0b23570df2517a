"""`eefstream track` as a service, on a real broker."""

import asyncio
import csv
import re
import signal
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from eefstream import __version__
from eefstream.mqtt.binary_frame import encode_frame
from eefstream.mqtt.message import SampleMessage
from tests.support.commands import read_records
from tests.support.mqtt import generate_payloads, publish_payloads, start_tracking
from tests.support.services import wait_until
from tests.support.signals import generate_bursts

# Runs the command, and logs each kernel signature that is compiled or read from the cache.
TRACED_COMMAND = """
import sys
from numba.core.dispatcher import Dispatcher
from eefstream.cli.main import run_and_exit

add_overload = Dispatcher.add_overload

def log_overload(self, result):
    print("kernel", self.__name__, result.signature, file=sys.stderr, flush=True)
    add_overload(self, result)

Dispatcher.add_overload = log_overload
run_and_exit()
"""


def encode_frames(samples, first_index=0, block_size=800):
    for index in range(0, len(samples), block_size):
        block = samples[index : index + block_size].reshape(block_size, -1)
        yield encode_frame(SampleMessage(block, rate=8000, index=first_index + index))


def test_the_same_config_starts_again_and_keeps_all_earlier_output(broker, start, tmp_path):
    (tmp_path / "plant.toml").write_text(
        f'version = 1\nsources = ["{broker.get_url("pump")}"]\noverwrite = true\n'
        'to = ["log.jsonl", "log.csv", "raven:raven.txt", "audacity:labels.txt", "report.html", '
        '"clips:clips"]\n'
    )
    for run_count in (1, 2):
        command = start("track", "--config", "plant.toml", cwd=tmp_path)
        broker.wait_for_subscriber("pump", run_count)
        payloads = generate_payloads(generate_bursts(9, [5], seed=run_count))
        asyncio.run(publish_payloads(broker, "pump", payloads))
        wait_until(lambda n=run_count: len(read_records(tmp_path / "log.jsonl", "detection")) == n)
        assert command.wait_for_exit(signal.SIGTERM) == 0, command.log
    assert f"version {__version__}: tracking {broker.get_url('pump')} to log.jsonl" in command.log
    assert "new stream pump: 8000 Hz, 1 channel\n" in command.log
    rows = csv.DictReader((tmp_path / "log.csv").read_text().splitlines())
    row_types = [row["type"] for row in rows]
    assert (row_types.count("detection"), row_types.count("type")) == (2, 0)
    raven_lines = (tmp_path / "raven.txt").read_text().splitlines()
    assert [line.split("\t")[0] for line in raven_lines] == ["Selection", "1", "2"]
    assert (tmp_path / "labels.txt").read_text().count("\tlevel_up") == 2
    assert len(list(tmp_path.glob("report*.html"))) == len(list(tmp_path.glob("clips/*"))) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_streams_over_the_memory_limit_are_refused_by_name_and_others_continue(broker, start):
    command = start_tracking(start, broker, "plant/#")
    payloads = list(generate_payloads(generate_bursts(7, [5])))
    asyncio.run(publish_payloads(broker, "plant/pump", payloads[:30]))
    command.wait_for("order_change")

    def read_peak_megabytes():
        status = Path(f"/proc/{command.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1000

    initial_megabytes = read_peak_megabytes()
    payload = struct.pack("<4sBBHIIdQd", b"EEFS", 1, 0, 256, 0, 1, 384_000, 0, 0) + bytes(512)
    for number in range(60):
        asyncio.run(publish_payloads(broker, f"plant/{number}", [payload]))
    asyncio.run(publish_payloads(broker, "plant/pump", payloads[30:]))
    command.wait_for("detection", stream="plant/pump")
    growth_megabytes = read_peak_megabytes() - initial_megabytes
    assert growth_megabytes < 50
    command.wait_for_exit(signal.SIGTERM)
    assert re.search(r"plant/59 is not tracked: it needs .* --max-memory", command.log)


def test_no_kernel_is_loaded_after_the_subscription(broker, tmp_path):
    targets = ["log.jsonl", "log.csv", "report.html", "raven:raven.txt", "clips:clips"]
    command = [sys.executable, "-c", TRACED_COMMAND, "track", broker.get_url("plant/#"), "--frames"]
    command += [f"--to={target}" for target in targets]
    log_path, samples = tmp_path / "stderr", generate_bursts(7, [5])
    stereo_samples = np.column_stack([samples, samples[::-1]])
    payloads_by_topic = {
        "plant/json": generate_payloads(samples),
        "plant/f32": encode_frames(samples.astype(np.float32)),
        "plant/f64": encode_frames(stereo_samples),
        "plant/s16": encode_frames((stereo_samples * 8192).round() / 32768),
    }
    with log_path.open("w") as log, subprocess.Popen(command, stderr=log, cwd=tmp_path) as process:
        try:
            broker.wait_for_subscriber("plant/#")
            initial_log = log_path.read_text()
            for topic, payloads in payloads_by_topic.items():
                asyncio.run(publish_payloads(broker, topic, payloads))
            wait_until(lambda: len(read_records(tmp_path / "log.jsonl", "detection")) >= 4)
        finally:
            process.terminate()
    assert "kernel " in initial_log
    assert re.findall("^kernel .*", log_path.read_text()[len(initial_log) :], re.M) == []
    assert (tmp_path / "report.html").stat().st_size
