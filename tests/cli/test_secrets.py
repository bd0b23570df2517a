"""A secret is planted in every setting that takes one, and must appear in no output."""

import asyncio
import logging
import signal
import subprocess
from urllib.request import urlopen

import pytest

from eefstream.cli.main import run_cli
from tests.support.commands import run_command
from tests.support.mqtt import generate_payloads, publish_payloads
from tests.support.receiver import Receiver
from tests.support.services import Broker, find_free_port, find_program, wait_until
from tests.support.signals import generate_bursts

SECRET = "pl4nted"


def assert_no_secret(directory, *texts):
    """Search `texts`, and the names and contents of the files under `directory`."""
    for text in texts:
        assert SECRET not in text.lower()
    for path in directory.rglob("*"):
        assert SECRET not in str(path)
        assert path.is_dir() or SECRET.encode() not in path.read_bytes(), path


def list_push_targets(receiver, tmp_path, monkeypatch):
    """Return a webhook and a notify target in each form: literal, variable and file."""
    targets = []
    for kind, scheme in (("webhook", "http"), ("notify", "json")):
        url = f"{scheme}://{SECRET}:{SECRET}@{receiver.address}/{SECRET}?key={SECRET}"
        name = f"{kind}_{receiver.default_response}"
        monkeypatch.setenv(name, f"{url}1")
        (tmp_path / name).write_text(f"{url}2\n")
        targets += [url if kind == "webhook" else f"notify:{url}"]
        targets += [f"{kind}:env:{name}", f"{kind}:file:{tmp_path / name}"]
    return targets


@pytest.fixture
def output_directory(tmp_path):
    (tmp_path / "output").mkdir()
    return tmp_path / "output"


def test_a_live_run_and_its_reload_leak_no_secret(
    start, broker, tmp_path, output_directory, monkeypatch
):
    users, password_file, config = tmp_path / "users", tmp_path / "password", tmp_path / "c.toml"
    subprocess.run([find_program("mosquitto_passwd"), "-c", "-b", users, "me", SECRET], check=True)
    password_file.write_text(SECRET)
    monkeypatch.setenv("EEFSTREAM_MQTT_PASSWORD", SECRET)
    monkeypatch.setenv("SECTION_PASSWORD", SECRET)
    metrics_port, log_path = find_free_port(), output_directory / "log"

    def write_config(targets):
        config.write_text(f"""
            sources = ['{broker.get_url("a").replace("//", f"//me:{SECRET}@")}']
            to = {targets}
            username = 'me'
            [brokers."{file_broker.get_url("").rstrip("/")}"]
            username = 'me'
            password_file = '{password_file}'
            [brokers."{dead_url}"]
            username = 'me'
            password_env = 'SECTION_PASSWORD'
        """)

    with (
        Receiver() as healthy,
        Receiver(default_response=401) as failing,
        Broker(f"password_file {users}") as file_broker,
    ):
        dead_url = f"mqtt://127.0.0.1:{find_free_port()}"
        targets = [
            *list_push_targets(healthy, tmp_path, monkeypatch),
            *list_push_targets(failing, tmp_path, monkeypatch),
            f"http://127.0.0.1:{find_free_port()}/{SECRET}",
            *(broker.get_url("out"), file_broker.get_url("out"), f"{dead_url}/out"),
            *(str(output_directory / name) for name in ("a.jsonl", "a.csv", "a.html")),
        ]
        write_config(targets)
        flags = "--config", config, "--state", output_directory / "state", "--metrics", metrics_port
        with log_path.open("w") as log_file:
            process = start("track", *flags, stderr=log_file).process
        broker.wait_for_subscriber("a")
        asyncio.run(publish_payloads(broker, "a", generate_payloads(generate_bursts(7, [5]))))
        wait_until(lambda: len(healthy.requests) >= 9 and log_path.read_text().count("401") >= 6)
        with urlopen(f"http://127.0.0.1:{metrics_port}/metrics") as response:
            metrics = response.read().decode()
        write_config([*targets, f"notify:unknown://{SECRET}"])
        process.send_signal(signal.SIGHUP)
        wait_until(lambda: "not reloaded" in log_path.read_text())
        (tmp_path / "webhook_200").write_text(SECRET)  # a restart could not open this target
        write_config(targets[:-1])
        process.send_signal(signal.SIGHUP)
        wait_until(lambda: "stays in use: invalid webhook URL" in log_path.read_text())
        process.terminate()
        assert process.wait(60) == 1
    assert all(SECRET in request.path for request in healthy.requests)
    assert f"http://{failing.address}/***" in metrics
    assert "kept for the next run" in log_path.read_text()
    assert_no_secret(output_directory, metrics, str(healthy.accepted_bodies))


def test_a_failing_batch_leaks_no_secret(two_bursts, tmp_path, output_directory, monkeypatch):
    with Receiver(default_response=400) as receiver:
        flags = [f"--to={url}" for url in list_push_targets(receiver, tmp_path, monkeypatch)]
        result = run_command(
            "batch", two_bursts, "--state", output_directory, "--workers=1", *flags
        )
    assert result.returncode == 1
    assert result.stderr.count(b"records refused\n") == 6
    assert (output_directory / "run.json").exists()
    assert_no_secret(output_directory, result.stdout.decode(), result.stderr.decode())


@pytest.mark.parametrize(
    "arguments",
    [
        *(
            ["--to", target]
            for target in (
                "http://me:{0}/{0}@127.0.0.1/",
                "http://127.0.0.1:{0}/",
                "http://[{0}/",
                "http:/127.0.0.1/{0}",
                "http://127.0.0.1:1/a {0}",
                "htp://127.0.0.1/{0}",
                "json://127.0.0.1/{0}",
                "notify:{0}",
                "notify:unknown://{0}",
                "notify:json://127.0.0.1:1/{0}?method={0}",
                "notify:env:{0}",
                "webhook:file:{0}",
                "webhook:file:key",
                "notify:file:key",
                "mqtt://me:{0}/{0}@127.0.0.1:x/a",
                "me:{0}@127.0.0.1/a",
            )
        ),
        ["http://127.0.0.1/{0}"],
        ["notify:json://127.0.0.1/{0}"],
        ["--config", "replaced.toml", "--to", "a.wav"],
        ["--config", "section.toml"],
        ["--config", "password.toml"],
        ["--password", "{0}"],
        ["--to", "mqtts://127.0.0.1:1/a", "--cert-file", "key", "--key-file", "key"],
        ["--to", "mqtt://127.0.0.1:1/a", "--password-file", "key"],
    ],
    ids=lambda arguments: " ".join(arguments),
)
def test_an_invalid_setting_leaks_no_secret(
    arguments, two_bursts, output_directory, capfd, monkeypatch
):
    logger = logging.getLogger("eefstream")
    for name in ("handlers", "propagate"):  # `run_cli` replaces these
        monkeypatch.setattr(logger, name, getattr(logger, name))
    # A root handler prints what libraries log, as in an application that configures logging.
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler()])
    monkeypatch.chdir(two_bursts.parent)
    contents = {
        "key": SECRET,
        "replaced.toml": f"to = ['http://127.0.0.1/{SECRET}', 'notify:json://a {SECRET}']",
        "section.toml": f'[brokers."mqtt://me:{SECRET}@127.0.0.1"]\npassword = "{SECRET}"',
        "password.toml": f"password = '{SECRET}'",
    }
    for name, content in contents.items():
        two_bursts.with_name(name).write_text(content)
    assert run_cli(["track", str(two_bursts), *(word.format(SECRET) for word in arguments)]) == 2
    assert_no_secret(output_directory, *capfd.readouterr())
