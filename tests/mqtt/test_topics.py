import pytest

from eefstream.mqtt.topics import is_own_output
from tests.support.commands import (
    run_command,
)
from tests.support.mqtt import listen_on_topic


async def test_wildcards_in_a_stream_name_are_percent_encoded(broker, two_bursts):
    path = two_bursts.rename(two_bursts.with_name("a+#.wav"))
    async with listen_on_topic(broker, "eefstream/#") as wait_for_message:
        assert run_command("track", path, "--to", broker.get_url("")).returncode == 0
        messages = await wait_for_message("eefstream/status", b"offline")
    assert sum(m.topic.value == "eefstream/a%2B%23.wav/detection" for m in messages) == 2


@pytest.mark.parametrize(
    ("topic", "payload", "expected"),
    [
        ("out/a/alarm", b'{"type":"alarm","t":1}', True),
        ("out/status", b"offline", True),
        ("out/a/alarm", b"[1, 2]", False),
        ("out/a", b'{"type":"alarm","t":1}', False),
    ],
)
def test_own_output_is_recognized_by_both_topic_and_payload(topic, payload, expected):
    assert is_own_output(topic, payload) is expected
