import signal

import pytest

from tests.support.mqtt import generate_payloads, publish_payloads, start_tracking
from tests.support.signals import generate_bursts


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
async def test_ids_and_the_background_outlive_the_process(broker, start, signal_number):
    samples = generate_bursts(8, [5])
    for run_index, payload_samples in enumerate([samples, samples[32_000:], samples[32_000:]]):
        topic_filter = ("plant/#", "plant/+", "plant/pump")[run_index]
        command = start_tracking(start, broker, topic_filter)
        await publish_payloads(broker, "plant/pump", generate_payloads(payload_samples))
        assert command.wait_for("detection")["id"] == run_index + 1
        command.wait_for_exit(signal_number)
        assert "state is in" in command.log
        assert bool(command.get_records("status", state="warming")) == (run_index == 0)


async def test_every_file_target_takes_a_resumed_stream(broker, start, tmp_path):
    for name, topic_filter in (("first", "plant/#"), ("second", "plant/+")):
        targets = ["-", f"clips:{tmp_path / name}", f"raven:{tmp_path / name}.txt"]
        targets += [tmp_path / f"{name}.{suffix}" for suffix in ("csv", "html")]
        flags = [word for target in targets for word in ("--to", target)]
        command = start_tracking(start, broker, topic_filter, "--frames", *flags)
        await publish_payloads(broker, "plant/pump", generate_payloads(generate_bursts(5.4, [5])))
        command.wait_for("alarm")
        assert command.wait_for_exit(signal.SIGTERM) == 0, command.log
    assert command.get_records("detection", id=1)
