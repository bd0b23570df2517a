import os
import subprocess

import pytest

from eefstream import InputError
from eefstream.mqtt.address import parse_address, validate_logins
from eefstream.setting_groups import BrokerSettings, MqttSettings
from tests.support.commands import run_command, run_expecting_error
from tests.support.services import Broker, find_program

SOURCE_URL, TARGET_URL = "mqtt://127.0.0.1:1/in", "mqtts://127.0.0.1:2/out"


def test_login_of_a_section_is_sent_only_to_its_broker(tmp_path):
    users, config = tmp_path / "users", tmp_path / "c.toml"
    command = [find_program("mosquitto_passwd"), "-c", "-b", users, "pump", "s3cret"]
    subprocess.run(command, check=True)
    with (
        Broker("log_type notice\nallow_anonymous true") as source,
        Broker(f"log_type notice\npassword_file {users}") as target,
    ):
        config.write_text(f"""
            sources = "{source.get_url("in")}"
            to = "{target.get_url("out")}"
            duration = 1
            [brokers."{target.get_url("")}"]
            username = "pump"
            password_env = "TARGET_PASSWORD"
        """)
        environment = os.environ | {"TARGET_PASSWORD": "s3cret"}
        result = run_command("track", "--config", config, env=environment)
        assert result.returncode == 0, result.stderr
        assert "u'pump'" in target.log.read_text()
        assert "New client connected" in source.log.read_text()
        assert "pump" not in source.log.read_text()


def test_run_wide_password_is_refused_if_it_would_reach_several_brokers():
    environment = os.environ | {"EEFSTREAM_MQTT_PASSWORD": "s3cret"}
    arguments = "track", SOURCE_URL, "--to", TARGET_URL, "--username", "pump"
    assert "ambiguous with several brokers" in run_expecting_error(*arguments, env=environment)


def test_run_wide_login_goes_to_the_only_broker_without_a_section(monkeypatch):
    monkeypatch.setenv("EEFSTREAM_MQTT_PASSWORD", "s3cret")
    settings = MqttSettings(username="pump", brokers={"mqtt://127.0.0.1:1": BrokerSettings()})
    validate_logins([SOURCE_URL, TARGET_URL], settings)
    source, target = (parse_address(url, settings, False) for url in (SOURCE_URL, TARGET_URL))
    assert (source.username, source.password) == (None, None)
    assert (target.username, target.password) == ("pump", "s3cret")


def test_login_of_a_tls_section_is_not_used_without_tls():
    settings = MqttSettings(brokers={"mqtts://127.0.0.1:1": BrokerSettings(username="pump")})
    assert parse_address(SOURCE_URL, settings, False).username is None


@pytest.mark.parametrize(
    ("url", "values", "cause"),
    [
        ("127.0.0.1", {}, "must be named"),
        ("mqtt://127.0.0.1/topic", {}, "must be named"),
        ("mqtt://127.0.0.1", {"ca_file": "ca.pem"}, "need TLS"),
        ("mqtt://127.0.0.1:1", {"username": "pump", "password_env": "UNSET_NAME"}, "is not set"),
    ],
)
def test_invalid_broker_section_is_refused(url, values, cause):
    with pytest.raises(InputError, match=cause):
        parse_address(SOURCE_URL, MqttSettings(brokers={url: BrokerSettings(**values)}), False)


@pytest.mark.parametrize(
    "arguments",
    [
        ["track", SOURCE_URL, "--username", "pump", "--password", "hunter2"],
        ["track", SOURCE_URL, "--pass=hunter2"],
        ["track", SOURCE_URL, "--mqtt-password=hunter2"],
        ["track", "pump:hunter2@127.0.0.1/in"],
        ["track", SOURCE_URL, "--to", "pump1:hunter2@127.0.0.1"],
        ["watch", "pump:hunter2@127.0.0.1:1"],
        ["devices", "pump:hunter2@127.0.0.1"],
    ],
)
def test_misplaced_password_is_never_printed(tmp_path, arguments):
    assert "hunter2" not in run_expecting_error(*arguments, cwd=tmp_path)
    assert not list(tmp_path.iterdir())
