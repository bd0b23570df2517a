import json
from pathlib import Path

import pytest

from tests.support.commands import run_command
from tests.support.mqtt import ANONYMOUS, listen_on_topic, publish_payloads, start_tracking
from tests.support.services import Broker, skip_unless_installed


def test_a_prefix_with_a_leading_slash_is_the_same_as_for_a_target(start, broker, two_bursts):
    url = broker.get_url("/site")
    watch = start("watch", url)
    broker.wait_for_subscriber("/site/#")
    assert run_command("track", two_bursts, "--to", url).returncode == 0
    assert watch.wait_for("summary")["detections"] == 2


async def test_a_late_watch_receives_the_open_alarm_and_then_its_trackers_death(start, broker):
    flags = "--limits", ":1", "--to", broker.get_url("out"), "--to", "-"
    tracker = start_tracking(start, broker, "in", *flags)
    await publish_payloads(broker, "in", ['{"rate": 10, "index": 0, "samples": [5, 6, 7]}'])
    async with listen_on_topic(broker, "out/in/state") as wait_for_message:
        await wait_for_message("state", b"alarms")
    watch = start("watch", broker.get_url("out"))
    assert watch.wait_for("state")["alarms"] == [tracker.wait_for("alarm")]
    tracker.process.kill()
    watch.wait_for("status", stream="in", state="offline")


@pytest.mark.parametrize("command", ["watch", "track"])
def test_an_acl_that_denies_subscribing_is_reported(tmp_path, command):
    plugins = sorted(Path("/usr/lib").glob("*/mosquitto_dynamic_security.so"))
    plugin = skip_unless_installed(plugins, "Mosquitto's dynamic security plugin")[0]
    config = tmp_path / "security.json"
    config.write_text(json.dumps({"defaultACLAccess": {"subscribe": False}}))
    with Broker(f"{ANONYMOUS}\nplugin {plugin}\nplugin_opt_config_file {config}") as broker:
        result = run_command(command, broker.get_url("in/#"))
    assert result.returncode == 1
    assert b"rejected the subscription to in/#: Not authorized" in result.stderr
