import numpy as np
import pytest

from eefstream.mqtt.binary_frame import decode_frame, encode_frame
from eefstream.mqtt.message import SampleMessage


@pytest.mark.parametrize(
    ("values", "sample_bytes"), [([0.5, -1], 2), ([0.375, np.nan], 4), ([0.1, 1e300], 8)]
)
def test_a_frame_round_trips_in_the_smallest_lossless_format(values, sample_bytes):
    payload = encode_frame(
        SampleMessage(np.array([values]), "", 44_100.5, 2**40, 1.7e9, session_id=9)
    )
    message = decode_frame(payload)
    np.testing.assert_array_equal(message.samples, [values])
    assert (message.rate, message.index, message.start_time) == (44_100.5, 2**40, 1.7e9)
    assert len(payload) == 40 + 2 * sample_bytes
