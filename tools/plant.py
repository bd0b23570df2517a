"""Simulates configs/plant.toml on a loopback Mosquitto, through faults, a SIGTERM and a SIGKILL.

The sensors' timestamps run faster than the wall clock. `expect` is wall-clock time, so it is
shortened for the sensors that die. Prints each check, and exits with status 1 if one fails.
"""

import argparse
import asyncio
import json
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import aiomqtt
import numpy as np
from scipy.signal import lfilter

from eefstream.mqtt.binary_frame import encode_frame
from eefstream.mqtt.message import SampleMessage

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from tests.support.services import Broker

CONFIG_PATH = ROOT / "configs/plant.toml"
VIBRATION_RATE, BURST_RATE, BURST_LENGTH, BURST_MINUTES = 200, 4000, 4096, 10
HEALTHY_MINUTES, FAULTY_MINUTES, OUTAGE_MINUTES, RESUMED_MINUTES = 60, 40, 5, 30
EXPECT_SECONDS, CHECKPOINT_SECONDS = 8, 10
REFERENCE_STREAM, MAX_LAG_MINUTES = "plant/3/vibration", 15
FAULTY_STREAMS = ("plant/1/vibration", "plant/2/bearing", "plant/3/process", "plant/4/oil")
DEAD_STREAMS = ("plant/4/vibration", "plant/2/process")  # from before, and in, the first outage


class Check(NamedTuple):
    claim: str
    actual: object
    expected: object


class Pump:
    """The four sensors of pump `number`. Each method returns the payload of one minute, or None."""

    def __init__(self, number, seed):
        self.number, self._rng = number, np.random.default_rng([seed, number])
        self._filter_state = np.zeros(1)
        self._oil_deviation, self._oil_code = 0.0, None

    def generate_vibration(self, start_time, minute, is_faulty):
        index, length = minute * 60 * VIBRATION_RATE, 60 * VIBRATION_RATE
        phase = 2 * np.pi * (index + np.arange(length)) / VIBRATION_RATE
        noise, self._filter_state = lfilter(
            [1], [1, -0.6], self._rng.standard_normal(length), zi=self._filter_state
        )
        samples = noise + 2 * np.sin(24.7 * phase) + (np.sin(73 * phase) if is_faulty else 0)
        column = samples.astype(np.float32)[:, None]
        return encode_frame(
            SampleMessage(column, "", VIBRATION_RATE, index, start_time, session_id=self.number)
        )

    def generate_bearing(self, start_time, minute, is_faulty):
        if (minute + self.number) % BURST_MINUTES:
            return None
        samples = lfilter([1], [1, -0.9, 0.5], self._rng.standard_normal(BURST_LENGTH))
        samples *= 2 if is_faulty else 1
        return json.dumps(
            {"ts": start_time, "rate": BURST_RATE, "samples": samples.round(3).tolist()}
        )

    def generate_process(self, start_time, _minute, is_faulty):
        means = [66 if is_faulty else 61, 4.1, 80]
        rows = self._rng.normal(means, [0.2, 0.05, 1], (60, 3)).round(2).tolist()
        names = ("ts", "temperature", "pressure", "flow")
        return json.dumps(
            [dict(zip(names, [start_time + n, *row], strict=True)) for n, row in enumerate(rows)]
        )

    def generate_oil(self, start_time, _minute, is_faulty):
        readings = []
        for second in range(60):
            self._oil_deviation = 0.9 * self._oil_deviation + self._rng.normal(0, 0.4)
            code = round(self._oil_deviation) + (680 if is_faulty else 700)
            if code != self._oil_code:
                self._oil_code = code
                readings.append({"ts": start_time + second, "level": code / 10})
        return json.dumps(readings) if readings else None


class Simulation:
    """Publishes `pump_count` pumps at `speed` times real time, and runs the tracker on them."""

    def __init__(self, broker, directory, pumps, speed):
        self._broker, self._directory, self._speed = broker, directory, speed
        self._pumps = pumps
        self._origin, self._start_count = round(time.time()) - 7 * 86400, 0
        self.minute, self.faulty_streams, self.dead_streams = 0, (), ()
        self._tracked_minute = 0.0
        self.process, self.alarm_by_stream = None, {}

    def copy_config(self, path):
        config = path.read_text().replace("localhost:1883", f"127.0.0.1:{self._broker.port}")
        for stream in DEAD_STREAMS:
            config += f'[streams."{stream}"]\nexpect = {EXPECT_SECONDS}\n'
        (self._directory / "plant.toml").write_text(config)

    async def start_tracker(self):
        command = [sys.executable, "-m", "eefstream", "track", "--config", "plant.toml"]
        with (self._directory / "stderr.log").open("a") as log:
            self.process = subprocess.Popen(
                [*command, "--state", "state"], cwd=self._directory, stderr=log
            )
        self._start_count += 1
        self.alarm_by_stream.clear()
        while self._broker.log.read_text().count(" plant/#\n") < self._start_count:
            if self.process.poll() is not None:
                raise RuntimeError((self._directory / "stderr.log").read_text())
            await asyncio.sleep(0.1)

    async def stop_tracker(self, signal_number):
        self.process.send_signal(signal_number)
        return await asyncio.to_thread(self.process.wait)

    def read_log(self):
        return (self._directory / "events.jsonl").read_text()

    async def receive_states(self, client):
        async for message in client.messages:
            state = json.loads(message.payload or "{}")
            if state.get("type") == "state":
                self.alarm_by_stream[state["stream"]] = state["alarm"]
                if state["stream"] == REFERENCE_STREAM:
                    self._tracked_minute = state["t"] / 60

    async def wait_for_tracker(self):
        """Limit the backlog on a slow machine, so that each check sees its phase's records."""
        # A stream's state is published only with new samples, so publishing must not stop.
        if self.minute - self._tracked_minute > MAX_LAG_MINUTES:
            await asyncio.sleep(1)

    async def publish_minutes(self, client, minute_count, min_seconds=0):
        """Publish `minute_count` minutes, and more until `min_seconds` of wall time have passed."""
        end_minute, end_time = self.minute + minute_count, time.monotonic() + min_seconds
        while self.minute < end_minute or time.monotonic() < end_time:
            next_time = time.monotonic() + 60 / self._speed
            for pump in self._pumps:
                for sensor in ("vibration", "bearing", "process", "oil"):
                    topic = f"plant/{pump.number}/{sensor}"
                    payload = getattr(pump, f"generate_{sensor}")(
                        self._origin + 60 * self.minute, self.minute, topic in self.faulty_streams
                    )
                    if payload and topic not in self.dead_streams:
                        await client.publish(topic, payload)
            self.minute += 1
            await asyncio.sleep(next_time - time.monotonic())
            await self.wait_for_tracker()


def select_records(log, record_type, **fields):
    """Return the records of `record_type` in the JSON lines `log` that have `fields`."""
    lines = log[: log.rfind("\n") + 1].splitlines()
    expected = {"type": record_type, **fields}.items()
    return [record for record in map(json.loads, lines) if expected <= record.items()]


def count_alarms(log):
    """Return the number of alarms of each stream in `log`, by whether they are `absent`."""
    alarms = select_records(log, "alarm")
    return dict(Counter((alarm["stream"], alarm["kind"] == "absent") for alarm in alarms))


async def run_scenario(simulation, client):
    """Return each check as (claim, actual value, expected value)."""
    await simulation.start_tracker()
    await simulation.publish_minutes(client, HEALTHY_MINUTES)
    simulation.faulty_streams, simulation.dead_streams = FAULTY_STREAMS, DEAD_STREAMS[:1]
    await simulation.publish_minutes(client, FAULTY_MINUTES, 2 * EXPECT_SECONDS)
    log = simulation.read_log()
    expected = {(stream, False): 1 for stream in FAULTY_STREAMS} | {(DEAD_STREAMS[0], True): 1}
    tested_streams = {record["stream"] for record in select_records(log, "status", state="ok")}
    interruptions = [*select_records(log, "gap"), *select_records(log, "status", state="stalled")]
    checks = [
        ("streams that are tested", len(tested_streams), len(simulation.alarm_by_stream)),
        ("each fault alarms once, and nothing else does", count_alarms(log), expected),
        (
            "burst streams with a gap or a stall",
            {record["stream"] for record in interruptions if "bearing" in record["stream"]},
            set(),
        ),
    ]
    simulation.dead_streams = DEAD_STREAMS
    for signal_number, new_alarms in (
        (signal.SIGTERM, {(DEAD_STREAMS[1], True): 1}),
        (signal.SIGKILL, {}),
    ):
        await simulation.stop_tracker(signal_number)
        earlier_log = simulation.read_log()
        simulation.minute += OUTAGE_MINUTES
        await simulation.start_tracker()
        min_seconds = EXPECT_SECONDS + 2 + (CHECKPOINT_SECONDS if new_alarms else 0)
        await simulation.publish_minutes(client, RESUMED_MINUTES, min_seconds)
        log, name = simulation.read_log(), signal_number.name
        new_log = log[len(earlier_log) :]
        checks += [
            (f"after {name}, earlier records are kept", log.startswith(earlier_log), True),
            (f"after {name}, new alarms", count_alarms(new_log), new_alarms),
            (
                f"after {name}, streams in alarm",
                sorted(stream for stream, is_on in simulation.alarm_by_stream.items() if is_on),
                sorted(FAULTY_STREAMS + DEAD_STREAMS),
            ),
            (
                f"after {name}, streams that warm up",
                {record["stream"] for record in select_records(new_log, "status", state="warming")},
                set(),
            ),
        ]
    return [*checks, ("exit status", await simulation.stop_tracker(signal.SIGTERM), 0)]


async def simulate_plant(config_path, directory, pump_count, speed, seed=0):
    """Run the scenario with its files in `directory`, for the config at `config_path`."""
    with Broker("allow_anonymous true\nmax_queued_messages 100000") as broker:
        pumps = [Pump(number, seed) for number in range(1, pump_count + 1)]
        simulation = Simulation(broker, directory, pumps, speed)
        simulation.copy_config(config_path)
        async with aiomqtt.Client("127.0.0.1", broker.port) as client:
            await client.subscribe("eefstream/plant/+/+/state")
            receiver = asyncio.create_task(simulation.receive_states(client))
            try:
                checks = await run_scenario(simulation, client)
            finally:
                receiver.cancel()
                if simulation.process:
                    await simulation.stop_tracker(signal.SIGKILL)
    print(f"{pump_count} pumps, {simulation.minute / 60:.1f} h of their time")
    return [Check(*check) for check in checks]


def run_tool():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pumps", type=int, default=20, help="at least 4")
    parser.add_argument("--speed", type=float, default=200, help="a multiple of real time")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--directory", type=Path, help="a new directory that keeps the records")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        directory = arguments.directory or Path(temporary) / "plant"
        directory.mkdir()
        checks = asyncio.run(
            simulate_plant(CONFIG_PATH, directory, arguments.pumps, arguments.speed, arguments.seed)
        )
    for claim, actual, expected in checks:
        outcome = "passed" if actual == expected else f"FAILED, expected {expected}"
        print(f"{claim}: {actual}: {outcome}")
    return int(any(actual != expected for _, actual, expected in checks))


if __name__ == "__main__":
    sys.exit(run_tool())
