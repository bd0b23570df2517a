import asyncio
import json
import re
import signal
from contextlib import asynccontextmanager

import jinja2
import msgspec
import pytest

from eefstream.records import Alarm, State
from eefstream.sinks.home_assistant.discovery import build_config_messages
from tests.support.commands import run_expecting_error
from tests.support.mqtt import (
    create_client,
    generate_payloads,
    publish_payloads,
    start_tracking,
    wait_for_condition,
)
from tests.support.signals import generate_bursts

# The topics that Home Assistant's documentation allows for these components, without a node id.
CONFIG_TOPIC = re.compile(r"homeassistant/(?:binary_)?sensor/([a-zA-Z0-9_-]+)/config")
TEMPLATES = jinja2.Environment(undefined=jinja2.StrictUndefined)


def render_template(template, payload):
    return TEMPLATES.from_string(template).render(value_json=json.loads(payload))


def read_entities(payloads, stream):
    """Return each entity's value by name, as Home Assistant derives it from `payloads` by topic."""
    values = {}
    for topic in filter(CONFIG_TOPIC.fullmatch, payloads):
        config = json.loads(payloads[topic])
        if config["device"]["name"] == stream and config["state_topic"] in payloads:
            is_online = all(payloads.get(a["topic"]) == b"online" for a in config["availability"])
            value = render_template(config["value_template"], payloads[config["state_topic"]])
            values[config["name"]] = value if is_online else "unavailable"
    return values


@asynccontextmanager
async def collect_payloads(broker):
    """Yield a dictionary that has the latest payload of each topic."""
    payloads = {}

    async def receive_messages():
        async for message in client.messages:
            payloads[message.topic.value] = message.payload

    async with create_client(broker) as client:
        await client.subscribe("#", qos=1)
        task = asyncio.create_task(receive_messages())
        yield payloads
        task.cancel()


async def wait_for_entity(payloads, stream, name, expected):
    await wait_for_condition(lambda: read_entities(payloads, stream).get(name) == expected)


async def test_entities_follow_a_stream_and_are_announced_again_at_birth(start, broker):
    samples = generate_bursts(7, [])
    samples[48_000:] *= 10
    blocks = list(generate_payloads(samples))
    flags = "--to", broker.get_url("out"), "--to", "-", "--home-assistant"
    command = start_tracking(start, broker, "#", *flags)
    broker.wait_for_subscriber("homeassistant/status")
    async with collect_payloads(broker) as payloads:
        await publish_payloads(broker, "pump/1", blocks[:60])
        await wait_for_entity(payloads, "pump/1", "Alarm", "OFF")
        await wait_for_entity(payloads, "pump/1", "State", "stalled")
        assert read_entities(payloads, "pump/1")["Alarm"] == "None"
        await publish_payloads(broker, "pump/1", blocks[60:])
        await wait_for_entity(payloads, "pump/1", "Alarm", "ON")

        configs = {topic: payloads.pop(topic) for topic in list(payloads) if "/config" in topic}
        assert len(configs) == 4
        await publish_payloads(broker, "homeassistant/status", ["online"])
        await wait_for_condition(lambda: configs.items() <= payloads.items())
        assert command.wait_for_exit(signal.SIGTERM) == 0
    assert {record["stream"] for record in command.records} == {"pump/1"}
    async with collect_payloads(broker) as retained:
        await wait_for_condition(lambda: len(read_entities(retained, "pump/1")) == 4)
        assert set(read_entities(retained, "pump/1").values()) == {"unavailable"}


async def test_a_stream_of_a_killed_run_stays_unavailable_until_it_sends(start, broker):
    flags = "--to", broker.get_url("out"), "--home-assistant", "--client-id", "a", "--no-state"
    blocks = list(generate_payloads(generate_bursts(6, [])))
    command = start_tracking(start, broker, "pump/#", *flags)
    async with collect_payloads(broker) as payloads:
        await publish_payloads(broker, "pump/1", blocks)
        await wait_for_entity(payloads, "pump/1", "Alarm", "OFF")
        command.wait_for_exit(signal.SIGKILL)
        await wait_for_entity(payloads, "pump/1", "Alarm", "unavailable")
        start("track", broker.get_url("pump/#"), *flags)
        await wait_for_condition(lambda: payloads["out/trackers/a/status"] == b"online")
        await wait_for_entity(payloads, "pump/1", "Alarm", "unavailable")
        broker.wait_for_subscriber("pump/#", 2)
        await publish_payloads(broker, "pump/1", blocks)
        await wait_for_entity(payloads, "pump/1", "Alarm", "OFF")


@pytest.mark.parametrize(
    ("state", "kind", "orders", "expected"),
    [
        ("ok", None, [2, None, 5], ["OFF", "ok", "0.5", "5"]),
        ("ok", "tone", [0], ["ON", "ok", "0.5", "0"]),
        ("warming", None, [None], ["None", "warming", "None", "None"]),
        ("disconnected", None, [2], ["None", "disconnected", "None", "None"]),
        ("stalled", "absent", [], ["ON", "stalled", "None", "None"]),
    ],
)
def test_templates_render_state_records(state, kind, orders, expected):
    alarms = [Alarm(1, 0, 0, kind, 2, 0, stream="a")] if kind else None
    scores = [0.5, float("nan"), 0.1][: len(orders)]
    record = State(1, state, bool(kind), 10, orders, scores, alarms=alarms, stream="a")
    payload = msgspec.json.encode(record)
    configs = [json.loads(message.payload) for message in build_config_messages("a", "out/a", [])]
    assert [render_template(config["value_template"], payload) for config in configs] == expected
    attributes = json.loads(render_template(configs[0]["json_attributes_template"], payload))
    assert attributes == {"kinds": [kind] if kind else []}


def test_ids_are_valid_and_distinct_for_similar_names():
    names = ["a/b", "a_b", "a b", "A/b", "温度", "湿度", "{{ 1 }}", "1" + "x" * 99, "2" + "x" * 99]
    messages = [m for name in names for m in build_config_messages(name, f"out/{name}", [])]
    ids = [CONFIG_TOPIC.fullmatch(message.topic)[1] for message in messages]
    assert ids == [json.loads(message.payload)["unique_id"] for message in messages]
    assert len(set(ids)) == 4 * len(names)
    assert ids[0] == "eefstream_out_a_b_82f8180b238f7c44_alarm"  # Home Assistant stores it


def test_the_flag_requires_an_mqtt_target(two_bursts):
    assert "without --to mqtt://" in run_expecting_error("track", two_bursts, "--home-assistant")
