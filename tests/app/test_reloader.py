import asyncio
import os
import signal

import pytest

from tests.support.commands import read_records
from tests.support.mqtt import generate_payloads, publish_payloads
from tests.support.services import wait_until
from tests.support.signals import generate_bursts

PAYLOADS = list(generate_payloads(generate_bursts(7, [5])))
HALF = 45  # the burst follows too soon for a new tracker to have warmed up


class Service:
    """`eefstream track` on plant/#, with its config, records and stderr in `directory`."""

    def __init__(self, start, broker, directory):
        self.broker, self.directory = broker, directory
        self.write_config()
        with (directory / "stderr").open("w") as log:
            command = start("track", "--config", "plant.toml", cwd=directory, stderr=log)
        self.process = command.process
        broker.wait_for_subscriber("plant/#")

    def write_config(self, text="", target="log.jsonl"):
        header = f'sources = ["{self.broker.get_url("plant/#")}"]\nto = ["{target}"]\n'
        (self.directory / "plant.toml").write_text(header + text)

    def publish_payloads(self, topic, payloads):
        asyncio.run(publish_payloads(self.broker, topic, payloads))

    def send_hangup(self, expected_text):
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: expected_text in (self.directory / "stderr").read_text(), 30)

    def wait_for_record(self, kind, stream, file_name="log.jsonl"):
        def find_records():
            records = read_records(self.directory / file_name, kind)
            return [record for record in records if record["stream"] == stream]

        wait_until(find_records, 30)
        return find_records()[0]

    def terminate_process(self):
        self.process.terminate()
        assert self.process.wait(30) == 0, (self.directory / "stderr").read_text()


@pytest.fixture
def service(start, broker, tmp_path):
    service = Service(start, broker, tmp_path)
    service.publish_payloads("plant/1", PAYLOADS[:HALF])
    service.wait_for_record("order_change", "plant/1")
    return service


def check_stream_is_uninterrupted(service):
    service.publish_payloads("plant/1", PAYLOADS[HALF:])
    assert service.wait_for_record("detection", "plant/1")["start"] == pytest.approx(5, abs=0.01)
    service.terminate_process()
    assert service.wait_for_record("summary", "plant/1")["lost_samples"] == 0
    assert service.broker.log.read_text().count(" plant/#\n") == 1  # subscriptions


def test_sighup_reopens_a_renamed_log(service, tmp_path):
    (tmp_path / "log.jsonl").rename(tmp_path / "log.1")
    service.send_hangup("plant.toml is unchanged")
    check_stream_is_uninterrupted(service)
    assert not read_records(tmp_path / "log.1", "detection")


@pytest.mark.parametrize(
    ("text", "target"), [("window = 'banana'", "log.jsonl"), ("", "missing/log.jsonl")]
)
def test_an_invalid_config_is_reported_and_the_previous_one_continues(service, text, target):
    service.write_config(text, target)
    service.send_hangup("the previous one stays in use")
    check_stream_is_uninterrupted(service)


def test_a_changed_section_applies_to_its_stream_and_interrupts_no_other(service):
    service.publish_payloads("plant/2", PAYLOADS[:HALF])
    service.wait_for_record("order_change", "plant/2")
    service.write_config('[streams."plant/2"]\nscale = 1000\nlimits = "-5000:-4000"\n')
    service.send_hangup("reloaded plant.toml: changed streams")
    service.publish_payloads("plant/2", PAYLOADS[HALF : HALF + 3])
    assert service.wait_for_record("alarm", "plant/2")["kind"] == "limit"
    check_stream_is_uninterrupted(service)


def test_a_changed_target_receives_the_records_of_resumed_streams(service):
    service.write_config(target="new.jsonl")
    service.send_hangup("restarting with plant.toml: changed to")
    service.broker.wait_for_subscriber("plant/#", 2)
    service.publish_payloads("plant/1", PAYLOADS[HALF:])
    detection = service.wait_for_record("detection", "plant/1", "new.jsonl")
    # The outage is a gap of its wall-clock length, which shifts the start.
    assert detection["end"] - detection["start"] == pytest.approx(0.5, abs=0.02)
    service.terminate_process()


def test_a_stream_with_new_limits_keeps_its_background(service):
    service.write_config('limits = "-100:100"')
    service.send_hangup("reloaded plant.toml: changed limits")
    check_stream_is_uninterrupted(service)


def test_a_fleet_restarts_with_a_changed_config(start, broker, tmp_path):
    config = tmp_path / "fleet.toml"
    template = f'workers = 1\nto = "{broker.get_url("out")}"\nsources = "{broker.get_url("%s")}"'
    config.write_text(template % "old")
    command = start("fleet", config)
    broker.wait_for_subscriber("old")
    config.write_text(template % "new")
    command.process.send_signal(signal.SIGHUP)
    broker.wait_for_subscriber("new")
    assert command.wait_for_exit(signal.SIGTERM) == 0, command.log
    assert "changed sources" in command.log


def test_sighup_ends_a_run_whose_terminal_has_closed(start, broker):
    controller, terminal = os.openpty()
    command = start("track", broker.get_url("pump"), stdin=terminal)
    os.close(terminal)
    broker.wait_for_subscriber("pump")
    os.close(controller)
    assert command.wait_for_exit(signal.SIGHUP) == 0
