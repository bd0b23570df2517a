import json
import signal
import socket
import subprocess
import sys

from tests.support.commands import run_expecting_error
from tests.support.mqtt import generate_payloads, publish_payloads, start_tracking
from tests.support.prometheus import fetch_text, fetch_values, run_prometheus, run_promtool
from tests.support.services import find_free_port, wait_until
from tests.support.signals import generate_bursts


def generate_fault_payloads():
    """Return 6 s of normal payloads, and 1 s with a tenfold level."""
    samples = generate_bursts(7, [])
    samples[48_000:] *= 10
    payloads = list(generate_payloads(samples))
    return payloads[:60], payloads[60:]


async def test_prometheus_fires_the_alarm_rule_on_a_fault(start, broker, tmp_path):
    port, (normal, faulty) = find_free_port(), generate_fault_payloads()
    with run_prometheus(tmp_path, port) as call_api:

        def list_firing_alerts():
            alerts = call_api("alerts").get("alerts", [])
            return [alert["labels"] for alert in alerts if alert["state"] == "firing"]

        start_tracking(start, broker, "pump/#", "--metrics", port, "--to", broker.get_url("out"))
        await publish_payloads(broker, "pump/1", [*normal[:5], "{broken", *normal[6:]])
        wait_until(lambda: call_api("query?query=eefstream_channel_order").get("result"))
        wait_until(lambda: fetch_values(port, "bad_messages_total") == {None: 1})
        assert fetch_values(port, "lost_samples_total") == {None: 800}
        assert fetch_values(port, "samples_total") == {None: 47_200}
        assert fetch_values(port, "stream_alarm") == {"pump/1": 0}
        assert list_firing_alerts() == []
        await publish_payloads(broker, "pump/1", faulty)
        wait_until(list_firing_alerts)
        [labels] = list_firing_alerts()
    expected = {"alertname": "EefstreamAlarm", "stream": "pump/1", "kind": "level_up"}
    assert expected.items() <= labels.items()
    assert fetch_values(port, "channel_score")["pump/1"] > 1
    run_promtool("check", "metrics", text=fetch_text(port))


async def test_an_alarm_is_in_every_scrape_after_a_restart_and_a_reload(start, broker, tmp_path):
    port, config = find_free_port(), tmp_path / "a.toml"
    config.write_text(f"sources = ['{broker.get_url('pump/#')}']\nmetrics = {port}\n")
    command = start("track", "--config", config)
    broker.wait_for_subscriber("pump/#")
    normal, faulty = generate_fault_payloads()
    await publish_payloads(broker, "pump/1", normal + faulty)
    command.wait_for("alarm")
    assert command.wait_for_exit(signal.SIGTERM) == 0

    command = start("track", "--config", config)
    wait_until(lambda: "eefstream_tracker_up 1" in fetch_text(port))
    assert fetch_values(port, "stream_alarm_kind", "kind") == {"level_up": 1}
    broker.wait_for_subscriber("pump/#", 2)
    config.write_text(config.read_text() + "frames = true\n")
    command.process.send_signal(signal.SIGHUP)

    def has_resubscribed():
        assert fetch_values(port, "stream_alarm") == {"pump/1": 1}
        return broker.log.read_text().count(" pump/#\n") == 3

    wait_until(has_resubscribed)
    assert command.wait_for_exit(signal.SIGTERM) == 0


async def test_a_fleet_serves_its_workers_streams_until_they_end(start, broker, tmp_path):
    port, sources = find_free_port(), json.dumps([broker.get_url("a/#"), broker.get_url("b/#")])
    (tmp_path / "f.toml").write_text(f"sources = {sources}\nto = '{broker.get_url('out')}'")
    command = start("fleet", tmp_path / "f.toml", "--workers", 1, "--metrics", port, "--idle", 0.3)
    payloads = generate_payloads(generate_bursts(600, []))
    for topic_filter in ("a/#", "b/#"):
        broker.wait_for_subscriber(topic_filter)
    while len(fetch_values(port, "stream_alarm")) < 2:
        payload = next(payloads)
        for topic in ("a/1", "b/1"):
            await publish_payloads(broker, topic, [payload])
    trackers = [f"127.0.0.1:{broker.port}/{level}/#" for level in "ab"]
    assert fetch_values(port, "tracker_up", "tracker") == dict.fromkeys(trackers, 1)
    run_promtool("check", "metrics", text=fetch_text(port))
    wait_until(lambda: not fetch_values(port, "stream_alarm"))
    assert min(fetch_values(port, "samples_total", "tracker").values()) > 0
    assert command.wait_for_exit(signal.SIGTERM) == 0


async def test_the_backlog_of_a_target_is_served_without_its_secret(start, broker, tmp_path):
    port, (normal, faulty) = find_free_port(), generate_fault_payloads()
    with socket.create_server(("127.0.0.1", 0)) as unresponsive:
        webhook = f"http://127.0.0.1:{unresponsive.getsockname()[1]}/hook?token=planted-secret"
        targets = "--to", webhook, "--to", broker.get_url("out"), "--to", f"clips:{tmp_path}"
        start_tracking(start, broker, "pump/#", "--metrics", port, *targets)
        await publish_payloads(broker, "pump/1", normal + faulty)

        def has_webhook_backlog():
            counts = fetch_values(port, "target_queued_messages", "target")
            return any(target.startswith("http:") and count for target, count in counts.items())

        wait_until(has_webhook_backlog)
        assert fetch_values(port, "target_dropped_messages_total", "target")[targets[3]] == 0
        assert "planted-secret" not in fetch_text(port)


def test_a_port_in_use_is_one_error_line(two_bursts):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        error = run_expecting_error("track", two_bursts, "--metrics", port)
    assert f"cannot serve metrics at 127.0.0.1:{port}: Address already in use" in error


def test_prometheus_client_is_not_imported_without_the_flag():
    code = "import sys, eefstream.cli.track; sys.exit('prometheus_client' in sys.modules)"
    assert subprocess.call([sys.executable, "-c", code]) == 0
