import subprocess
import sys

from tests.support.mqtt import listen_on_topic

# Like Windows' proactor loop, the default loop of this script cannot watch file descriptors.
PROACTOR_SCRIPT = """
import asyncio
from eefstream.cli.main import run_and_exit

class ProactorLikeLoop(asyncio.SelectorEventLoop):
    add_reader = asyncio.AbstractEventLoop.add_reader
    add_writer = asyncio.AbstractEventLoop.add_writer

class ProactorLikePolicy(asyncio.DefaultEventLoopPolicy):
    def new_event_loop(self):
        return ProactorLikeLoop()

asyncio.set_event_loop_policy(ProactorLikePolicy())
run_and_exit()
"""


async def test_mqtt_works_when_the_default_event_loop_has_no_add_reader(broker, two_bursts):
    arguments = "track", two_bursts, "--to", broker.get_url("out")
    async with listen_on_topic(broker, "out/#") as wait_for_message:
        command = [sys.executable, "-c", PROACTOR_SCRIPT, *arguments]
        result = subprocess.run(command, capture_output=True, timeout=180)
        assert result.returncode == 0, result.stderr.decode()
        assert b"Traceback" not in result.stderr
        messages = await wait_for_message("summary")
    assert sum(message.topic.matches("out/+/detection") for message in messages) == 2
