import asyncio
import logging

import numpy as np

from eefstream.app.service_log import NewStreamLogger
from eefstream.streams import Block, Output


def test_only_the_first_hundred_of_many_new_streams_are_named(caplog):
    async def generate_batches():
        blocks = [Block(f"s{number}", 0, 50.0, np.zeros((1, 3))) for number in range(1000)]
        for _ in range(2):
            yield [Output(block.stream, [], block) for block in blocks]

    with caplog.at_level(logging.INFO, "eefstream"):
        asyncio.run(NewStreamLogger()(generate_batches()))
    assert caplog.messages[0] == "new stream s0: 50 Hz, 3 channels"
    assert caplog.messages[100:] == ["900 more streams appeared"]
