import json
import signal

from tests.support.commands import (
    run_command,
    run_for_records,
    strip_source_fields,
)
from tests.support.mqtt import generate_payloads, publish_payloads, start_tracking
from tests.support.signals import generate_bursts


def test_a_published_file_gives_the_events_of_the_file(start, broker, two_bursts):
    command = start_tracking(start, broker, "sea/#")
    assert (
        run_command("publish", two_bursts, broker.get_url("sea/1"), "--speed", 10).returncode == 0
    )
    command.wait_for("summary", stream="sea/1")
    assert command.wait_for_exit(signal.SIGINT) == 0
    assert strip_source_fields(command.records) == strip_source_fields(
        run_for_records("track", two_bursts)
    )
    assert all(record["time"].endswith("Z") for record in command.records[:-1])


async def test_invalid_retained_duplicate_and_own_messages_do_not_affect_events(start, broker):
    payloads = list(generate_payloads(generate_bursts(8, [5])))
    await publish_payloads(broker, "plant/noisy", [payloads[40]], retain=True)
    command = start_tracking(start, broker, "#", "--to", broker.get_url("plant"), "--to", "-")
    bad_payloads = [
        "{",
        "nan",
        "",
        '{"x":[1,2,3],"y":[1,2]}',
        "[1,2]",
        b"\xff" * (2**23 + 1),
        payloads[29],
        payloads[3],
    ]
    await publish_payloads(broker, "plant/noisy", payloads[:30] + bad_payloads + payloads[30:])
    await publish_payloads(broker, "plant/clean", payloads)
    command.wait_for("status", stream="plant/clean", state="stalled")
    command.wait_for("status", stream="plant/noisy", state="stalled")
    assert command.wait_for_exit(signal.SIGTERM) == 0
    streams = {name: [] for name in ("plant/clean", "plant/noisy")}
    for record in command.records:
        streams[record["stream"]].append(record)
    clean, noisy = map(strip_source_fields, streams.values())
    assert (clean[-1].pop("bad_messages"), noisy[-1].pop("bad_messages")) == (0, len(bad_payloads))
    assert clean == noisy
    assert clean[-1]["detections"] == 1


async def test_missing_readings_are_lost_samples(start, broker):
    command = start_tracking(start, broker, "room", "--rate", 1, "--duration", 2)
    await publish_payloads(broker, "room", ["9.81", "nan", "None", "", "9.7"])
    assert command.wait_for_exit() == 0
    assert [(gap["start"], gap["end"]) for gap in command.get_records("gap")] == [(1, 4)]
    assert command.get_records("summary", samples=2, lost_samples=3, bad_messages=0)


async def test_topic_count_is_limited_and_idle_topics_are_evicted(start, broker):
    command = start_tracking(start, broker, "in/#", "--max-streams", 2, "--idle", "0.1s")
    (payload,) = generate_payloads(generate_bursts(0.1, []))
    for name in "abc":
        await publish_payloads(broker, f"in/{name}", [payload])
    command.wait_for("summary", count=2)
    await publish_payloads(broker, "in/d", [payload])
    command.wait_for("summary", stream="in/d")
    command.wait_for_exit(signal.SIGINT)
    assert [summary["stream"] for summary in command.get_records("summary")] == [
        "in/a",
        "in/b",
        "in/d",
    ]
    assert "--max-streams" in command.log


async def test_inspect_reports_the_channels_of_a_topic(start, broker):
    command = start("inspect", broker.get_url("imu"), "--json", "--duration", 2)
    broker.wait_for_subscriber("imu")
    await publish_payloads(broker, "imu", ['{"x":[1,2],"y":[-3,4]}'] * 2)
    assert command.wait_for_exit() == 0
    channels = [(r["name"], r["rate"], r["samples"], r["min"], r["max"]) for r in command.records]
    assert channels == [("x", None, 4, 1, 2), ("y", None, 4, -3, 4)]


async def test_inspect_reports_a_single_stamped_reading(start, broker):
    command = start("inspect", broker.get_url("plug/+"), "--json", "--duration", 2)
    broker.wait_for_subscriber("plug/+")
    payloads = [json.dumps({"ts": 1.7e9 + n, "power": n, "linkquality": 9}) for n in range(10)]
    await publish_payloads(broker, "plug/slow", payloads[:1])
    await publish_payloads(broker, "plug/fast", payloads)
    assert command.wait_for_exit() == 0
    assert command.get_records("channel", stream="plug/slow", samples=1, rate=None)
    assert command.get_records("channel", stream="plug/fast", samples=10, rate=1)


async def test_each_series_of_line_protocol_is_a_stream_with_its_own_rate(start, broker):
    command = start_tracking(start, broker, "telegraf", "--duration", 3)
    payloads = [
        "\n".join(
            f"pump,id={step} flow={number % 7} {1_773_446_400 + number * step}000000000"
            for step in (1, 10)
        )
        for number in range(40)
    ]
    await publish_payloads(broker, "telegraf", payloads)
    assert command.wait_for_exit() == 0
    for step in (1, 10):
        stream = f"telegraf/pump,id={step}"
        assert command.get_records("summary", stream=stream, samples=40, rate=1 / step)


async def test_series_of_telegraf_json_on_one_topic_are_not_merged(start, broker):
    command = start("inspect", broker.get_url("host"), "--json", "--duration", 2)
    broker.wait_for_subscriber("host")
    metrics = [{"name": "cpu", "tags": {"id": core}, "fields": {"load": core}} for core in (0, 1)]
    await publish_payloads(broker, "host", map(json.dumps, metrics * 2))
    assert command.wait_for_exit() == 0
    channels = [(r["stream"], r["samples"], r["max"]) for r in command.get_records("channel")]
    assert channels == [("host", 2, 0), ("host/cpu,id=1", 2, 1)]


async def test_overlapping_filters_track_a_topic_once_and_a_mistyped_one_is_reported(start, broker):
    others = broker.get_url("plant/+/x"), broker.get_url("plnat/#")
    command = start_tracking(start, broker, "plant/#", *others, "--duration", 8)
    broker.wait_for_subscriber("plant/+/x")
    await publish_payloads(broker, "plant/1/x", generate_payloads(generate_bursts(1, [])))
    assert command.wait_for_exit() == 0
    assert [summary["samples"] for summary in command.get_records("summary")] == [8000]
    (warning,) = (line for line in command.log.splitlines() if "no message has matched" in line)
    assert "plnat/#" in warning
