"""The MQTT sink, in process, against a Mosquitto whose configuration restricts it."""

import asyncio
import json
import signal
import subprocess
from contextlib import asynccontextmanager

import pytest

from eefstream import InputError
from eefstream.mqtt import publish_queue
from eefstream.records import Alarm
from eefstream.settings import Settings
from eefstream.sinks.mqtt import MqttSink
from eefstream.streams import Output
from tests.support.mqtt import (
    ANONYMOUS,
    Proxy,
    listen_on_topic,
    read_retained,
    wait_for_condition,
)
from tests.support.services import Broker, find_program


@pytest.fixture(autouse=True)
def shorten_timeouts(monkeypatch):
    monkeypatch.setattr(publish_queue, "_RECONNECT_DELAY_SECONDS", 0.0)
    monkeypatch.setattr(publish_queue, "_FLUSH_TIMEOUT_SECONDS", 3.0)


def create_alarm_output(stream, alarm_id=1, unit=None):
    return Output(stream, [Alarm(alarm_id, 2.0, 1.0, "tone", 3.0, 50.0, unit=unit, stream=stream)])


def create_sink(url, **values):
    return MqttSink(url, Settings.build_from_flat({"to": [url], **values}), asyncio.Event())


async def publish_outputs(sink, *outputs):
    async def generate_batches():
        yield list(outputs)

    await sink(generate_batches())


@asynccontextmanager
async def run_sink(url, **values):
    """Yield a connected sink, and a function that gives it an output."""
    sink, outputs = create_sink(url, **values), asyncio.Queue()

    async def generate_batches():
        while output := await outputs.get():
            yield [output]

    task = asyncio.create_task(sink(generate_batches()))
    outputs.put_nowait(create_alarm_output("first"))
    await asyncio.sleep(0.01)
    await wait_for_condition(lambda: not sink.queued_count)
    try:
        yield sink, outputs.put_nowait
    finally:
        outputs.put_nowait(None)
        await task


async def wait_for_statuses(broker, expected):
    async with asyncio.timeout(20):
        while any(
            [await read_retained(broker, topic) != value for topic, value in expected.items()]
        ):
            await asyncio.sleep(0.02)


def list_alarms(messages):
    records = [json.loads(m.payload) for m in messages if m.topic.value.endswith("/alarm")]
    return list(dict.fromkeys((record["stream"], record["id"]) for record in records))


@pytest.mark.parametrize(
    ("setting", "warning"),
    [
        ("allow_zero_length_clientid false", ""),
        ("retain_available false", "retains no messages"),
        ("max_qos 0", "only QoS 0"),
        ("max_inflight_messages 1", ""),
    ],
)
async def test_a_broker_with_a_restriction_receives_the_records(setting, warning, caplog):
    with Broker(f"{ANONYMOUS}\n{setting}") as broker:
        async with listen_on_topic(broker, "out/#") as wait_for_message:
            outputs = [create_alarm_output("a", alarm_id) for alarm_id in range(50)]
            await publish_outputs(create_sink(broker.get_url("out")), *outputs)
            messages = await wait_for_message("out/status", b"offline")
    assert list_alarms(messages) == [("a", alarm_id) for alarm_id in range(50)]
    assert warning in caplog.text
    assert len(caplog.records) == bool(warning)


@pytest.mark.parametrize("refusal", [b"\x20\x02\x00\x01", b""], ids=["CONNACK 1", "no reply"])
async def test_a_broker_without_mqtt5_is_reached_by_mqtt311(broker, refusal, caplog):
    async with (
        Proxy(broker, refusal) as proxy,
        listen_on_topic(broker, "out/#") as wait_for_message,
    ):
        await publish_outputs(create_sink(proxy.get_url("out")), create_alarm_output("a"))
        assert list_alarms(await wait_for_message("a/state")) == [("a", 1)]
    assert not caplog.records


@pytest.mark.parametrize("has_mqtt5", [True, False])
@pytest.mark.parametrize(
    ("setting", "stream", "unit"),
    [
        ("", "/".join("d" * 250), None),
        ("max_packet_size 1000", "large", "u" * 2000),
    ],
    ids=["topic depth", "max_packet_size"],
)
async def test_a_rejected_record_is_counted_and_skipped(setting, stream, unit, has_mqtt5, caplog):
    rejected = create_alarm_output(stream, unit=unit)
    outputs = create_alarm_output("a"), rejected, rejected, create_alarm_output("b")
    with Broker(f"{ANONYMOUS}\n{setting}") as broker:
        async with (
            Proxy(broker, None if has_mqtt5 else b"") as proxy,
            listen_on_topic(broker, "out/#") as wait_for_message,
        ):
            sink = create_sink(proxy.get_url("out"))
            # Two alarms, and the state record that lists the alarm.
            with pytest.raises(InputError, match=r"^3 messages were not delivered: rejected by"):
                await publish_outputs(sink, *outputs)
            assert list_alarms(await wait_for_message("b/state")) == [("a", 1), ("b", 1)]
    assert (sink.dropped_count, sink.queued_count) == (3, 0)
    assert "--client-id" not in caplog.text


async def test_an_acl_that_denies_publishing_is_reported(tmp_path, caplog):
    (tmp_path / "acl").write_text("topic readwrite out/a/#\n")
    with Broker(f"{ANONYMOUS}\nacl_file {tmp_path}/acl") as broker:
        sink = create_sink(broker.get_url("out"))
        with pytest.raises(InputError, match=r"^2 messages were not delivered: .*Not authorized"):
            await publish_outputs(sink, create_alarm_output("denied"), create_alarm_output("a"))
        assert json.loads(await read_retained(broker, "out/a/state"))["alarms"][0]["id"] == 1
    assert "out/denied/alarm" in caplog.text


async def test_a_password_changed_while_running_is_named(tmp_path, caplog):
    def set_password(password):
        command = [find_program("mosquitto_passwd"), "-c", "-b", tmp_path / "users", "pump"]
        subprocess.run([*command, password], check=True)

    set_password("first-secret")
    with Broker(f"password_file {tmp_path}/users") as broker:
        url = broker.get_url("out").replace("//", "//pump:first-secret@")
        async with run_sink(url) as (sink, put_output):
            set_password("second-secret")
            broker.process.send_signal(signal.SIGHUP)
            await wait_for_condition(lambda: "refused the login: Not authorized" in caplog.text)
            put_output(create_alarm_output("a"))
            await wait_for_condition(lambda: sink.queued_count)
            set_password("first-secret")
            broker.process.send_signal(signal.SIGHUP)
            await wait_for_condition(lambda: not sink.queued_count)
    assert "secret" not in caplog.text + sink.display_name


async def test_a_missing_client_certificate_is_named(tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "crt"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [find_program("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    files = f"cafile {certificate}\ncertfile {certificate}\nkeyfile {key}"
    with Broker(f"{ANONYMOUS}\n{files}\nrequire_certificate true") as broker:
        url, ca_file = broker.get_url("out").replace("mqtt:", "mqtts:"), str(certificate)
        with pytest.raises(InputError, match="--cert-file"):
            await publish_outputs(create_sink(url, ca_file=ca_file), create_alarm_output("a"))
        sink = create_sink(url, ca_file=ca_file, cert_file=ca_file, key_file=str(key))
        await publish_outputs(sink, create_alarm_output("a"))


async def test_the_status_is_online_after_a_half_open_connection(broker):
    async with Proxy(broker) as proxy, run_sink(proxy.get_url("out")) as (sink, put_output):
        online = {"out/status": b"online", sink.status_topic: b"online"}
        await wait_for_statuses(broker, online)
        async with listen_on_topic(broker, "out/a/alarm") as wait_for_message:
            half_open_writers = proxy.close_client_sides()
            put_output(create_alarm_output("a"))
            await wait_for_message("alarm")
        for writer in half_open_writers:  # as the broker's keepalive timeout would
            writer.close()
        await asyncio.sleep(0.2)
        await wait_for_statuses(broker, online)
    await wait_for_statuses(broker, dict.fromkeys(online, b"offline"))


async def test_two_trackers_on_one_prefix_each_have_a_true_status(broker):
    url = broker.get_url("out")
    topics = "out/trackers/a/status", "out/trackers/b/status", "out/status"
    async with run_sink(url, client_id="a"):
        async with run_sink(url, client_id="b"):
            await wait_for_statuses(broker, dict.fromkeys(topics, b"online"))
        await wait_for_statuses(broker, dict.fromkeys(topics, b"online") | {topics[1]: b"offline"})
    await wait_for_statuses(broker, dict.fromkeys(topics, b"offline"))


async def test_two_processes_with_one_client_id_report_it_and_both_deliver(broker, caplog):
    url = broker.get_url("out")
    async with (
        listen_on_topic(broker, "out/#") as wait_for_message,
        run_sink(url, client_id="same") as (sink, put_first),
        run_sink(url, client_id="same") as (_, put_second),
    ):
        await wait_for_condition(lambda: "appears to use the client id same" in caplog.text)
        put_first(create_alarm_output("a"))
        put_second(create_alarm_output("b"))
        await wait_for_message("a/alarm")
        await wait_for_message("b/alarm")
        await wait_for_statuses(broker, {sink.status_topic: b"online", "out/status": b"online"})
