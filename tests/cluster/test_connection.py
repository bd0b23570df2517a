import subprocess
import sys

from tests.support.commands import run_command

SCHEDULER_WITHOUT_EEFSTREAM = """
import asyncio, sys, distributed
sys.modules["eefstream"] = None

async def run_scheduler():
    options = {"host": "127.0.0.1", "port": 0, "dashboard_address": "127.0.0.1:0"}
    async with distributed.Scheduler(dashboard=False, **options) as scheduler:
        print(scheduler.address, flush=True)
        await scheduler.finished()

asyncio.run(run_scheduler())
"""


def test_a_scheduler_without_eefstream_is_reported_in_one_line(two_bursts):
    command = [sys.executable, "-c", SCHEDULER_WITHOUT_EEFSTREAM]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as scheduler:
        try:
            address = scheduler.stdout.readline().strip()
            result = run_command("batch", two_bursts, "--scheduler", address)
        finally:
            scheduler.kill()
    cause, progress = result.stderr.decode().splitlines()
    assert f"the scheduler at {address} cannot import eefstream" in cause
    assert (result.returncode, progress) == (1, "eefstream: 0 of 1 file done")
