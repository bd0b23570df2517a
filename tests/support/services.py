"""A real Mosquitto on loopback, and real PortAudio on a virtual microphone."""

import ctypes.util
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import distributed
import pytest


def skip_unless_installed(found, name):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return found


def find_program(name):
    return skip_unless_installed(
        shutil.which(name, path=os.environ["PATH"] + os.pathsep + "/usr/sbin"), name
    )


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"condition is still false after {timeout} s"
        time.sleep(0.02)


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Broker:
    def __init__(self, settings="allow_anonymous true"):
        self.directory, self.port = Path(tempfile.mkdtemp()), find_free_port()
        self.log = self.directory / "log"
        log_types = "".join(f"log_type {kind}\n" for kind in ("error", "information", "subscribe"))
        user = "user root\n" if os.geteuid() == 0 else ""
        listener = f"set_tcp_nodelay true\nlistener {self.port} 127.0.0.1\n"
        (self.directory / "conf").write_text(user + log_types + listener + settings + "\n")
        self.start_process()

    def get_url(self, topic):
        return f"mqtt://127.0.0.1:{self.port}/{topic}"

    def start_process(self):
        command = [find_program("mosquitto"), "-c", self.directory / "conf"]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, stderr=log)
        wait_until(lambda: "running" in self.log.read_text(), 10)

    def wait_for_subscriber(self, topic, count=1):
        wait_until(lambda: self.log.read_text().count(f" {topic}\n") >= count)

    def kill_process(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill_process()
        shutil.rmtree(self.directory)


class Cluster:
    """A Dask scheduler and workers, each in a process of its own."""

    def __init__(self, workers=2):
        self.address = f"tcp://127.0.0.1:{find_free_port()}"
        loopback_flags = (
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        )
        self._scheduler = self._start_dask_process(
            "scheduler", "--port", self.address.split(":")[2], *loopback_flags
        )
        flags = "--no-nanny", "--nthreads", "1", *loopback_flags
        self.workers = [
            self._start_dask_process("worker", self.address, *flags) for _ in range(workers)
        ]
        self.client = distributed.Client(self.address, timeout=60, set_as_default=False)
        self.client.wait_for_workers(workers, 60)

    @staticmethod
    def _start_dask_process(*arguments):
        command = [sys.executable, "-m", "dask", *arguments]
        return subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=tempfile.gettempdir())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        for process in (*self.workers, self._scheduler):
            process.kill()
            process.wait()


class Microphone:
    """A PulseAudio loopback: the device `eefmic` captures the samples of `play_file` exactly."""

    def __init__(self):
        skip_unless_installed(ctypes.util.find_library("portaudio"), "PortAudio")
        self.directory = directory = Path(tempfile.mkdtemp())
        (directory / "alsa").mkdir()
        (directory / "alsa/asoundrc").write_text("pcm.eefmic { type pulse; device eef.monitor }")
        self.env = os.environ | dict.fromkeys(
            ("HOME", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR"), str(directory)
        )
        self.env |= {"PULSE_SERVER": f"unix:{directory}/s", "DBUS_SESSION_BUS_ADDRESS": "disabled:"}
        self.start_server()

    def start_server(self):
        modules = (
            f"module-native-protocol-unix socket={self.directory}/s auth-anonymous=1",
            "module-null-sink sink_name=eef rate=48000 channels=2 format=s16le norewinds=1",
        )
        command = [find_program("pulseaudio"), "-n", "--exit-idle-time=-1", "--use-pid-file=no"]
        command += [argument for module in modules for argument in ("-L", module)]
        self.process = subprocess.Popen(command, env=self.env, stderr=subprocess.DEVNULL)
        list_command = [find_program("pactl"), "list", "short", "sources"]
        wait_until(
            lambda: b"eef" in subprocess.run(list_command, env=self.env, capture_output=True).stdout
        )

    def stop_server(self):
        self.process.terminate()
        self.process.wait()

    def play_file(self, path):
        subprocess.run(
            [find_program("paplay"), "-d", "eef", path], env=self.env, check=True, timeout=60
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop_server()
        shutil.rmtree(self.directory)
