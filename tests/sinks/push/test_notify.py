import pytest

from eefstream.errors import InputError
from eefstream.records import Clear
from eefstream.sinks.push.notify import MAX_BURST_MESSAGES, NotifyTransport
from eefstream.streams import Output
from tests.sinks.push.support import create_alarms, create_sink, send_records
from tests.support.mqtt import wait_for_condition
from tests.support.receiver import Receiver
from tests.support.records import TEMPERATURE_FIELDS, create_alarm, create_detection


@pytest.fixture(autouse=True)
def disable_apprise_throttling(monkeypatch):
    monkeypatch.setattr("apprise.url.URLBase.throttle", lambda *_, **__: None)


def create_transport(receiver, query="", **options):
    return NotifyTransport(f"json://{receiver.address}/{query}", **options)


async def test_a_lasting_alarm_is_one_message_and_its_end_another():
    records = [
        create_alarm("mean_up", unit="°C", **TEMPERATURE_FIELDS),
        create_detection("mean_up", lasting=True),
        Clear(stream="a", id=1, t=601.0, reason="recovered"),
    ]
    with Receiver(503) as receiver:
        await send_records(create_sink(create_transport(receiver)), records)
    assert [(body["type"], body["message"]) for body in receiver.accepted_bodies] == [
        ("warning", "a (temperature): mean up 60 to 95 °C, at 0:02 from the start"),
        (
            "success",
            "a (temperature): recovered after 10 min, at 10:01 from the start "
            "(was mean up 60 to 95 °C)",
        ),
    ]


async def test_a_storm_is_one_digest_and_its_remainder_waits_for_a_token():
    async def generate_batches():
        for number in range(2000):
            yield [Output(f"s{number}", [create_alarm("tone", stream=f"s{number}")])]
        await wait_for_condition(lambda: not sink.queued_count)
        assert transport.get_delay_seconds(is_after_idle=False) > 1800
        yield [Output("a", create_alarms(2))]

    with Receiver() as receiver:
        transport = create_transport(receiver, refill_seconds=3600, gather_seconds=0.05)
        sink = create_sink(transport)
        await sink(generate_batches())
    assert [body["title"] for body in receiver.accepted_bodies] == [
        "eefstream: 2,000 alarms on 2,000 sensors",
        "eefstream: 2 alarms on 1 sensor",
    ]
    assert "and 1,990 more" in receiver.accepted_bodies[0]["message"]


def test_a_burst_of_single_messages_empties_the_bucket():
    with Receiver() as receiver:
        transport = create_transport(receiver, refill_seconds=3600)
    for _ in range(MAX_BURST_MESSAGES):
        assert transport.get_delay_seconds(is_after_idle=False) == 0
        transport.confirm_request(create_alarms(1))
    assert transport.get_delay_seconds(is_after_idle=False) > 1800


@pytest.mark.parametrize("url", ["json://{}/", "ntfy://{}/topic?mode=private"])
@pytest.mark.parametrize(("status", "is_permanent"), [(413, True), (401, False), (307, False)])
def test_the_http_status_is_read_from_the_log_of_apprise(url, status, is_permanent):
    with Receiver() as other, Receiver(status, headers={"Location": other.url}) as receiver:
        transport = NotifyTransport(url.format(receiver.address))
        failure = transport.build_request(create_alarms(1)).send_message()
    assert failure.cause.startswith(f"HTTP {status}")
    assert failure.is_permanent == is_permanent
    assert not other.requests


@pytest.mark.parametrize(
    ("text_format", "expected"), [("html", "&lt;b&gt;"), ("markdown", r"\*x\*"), ("text", "<b>*x*")]
)
async def test_a_stream_name_stays_text_in_each_format(text_format, expected):
    with Receiver() as receiver:
        sink = create_sink(create_transport(receiver, f"?format={text_format}"))
        await send_records(sink, [create_alarm("tone", stream="<b>*x*")])
    assert expected in receiver.accepted_bodies[0]["message"]


def test_an_unknown_service_is_rejected():
    with pytest.raises(InputError, match=r"rejects the URL of notify:unknown://\*\*\*"):
        NotifyTransport("unknown://127.0.0.1/token")
