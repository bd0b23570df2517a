import struct
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

from eefstream.checkpoint import ShapeMismatchError, merge_attributes
from eefstream.detectors.glrt.state import CHANNEL_STATE
from eefstream.records import Alarm, TimedEvent
from eefstream.state import codec
from eefstream.state.codec import CheckpointError, decode_checkpoint, encode_checkpoint


def create_stage(**attributes):
    return SimpleNamespace(state_names=tuple(attributes), **attributes)


def copy_value(value):
    return decode_checkpoint(encode_checkpoint(value))


def test_containers_and_records_keep_their_types():
    event = TimedEvent(3, Alarm(1, 2.0, 1.0, "tone", 1.5, 50.0, stream="a"))
    value = {1: (2, [3.5, None]), "event": event, "flags": {(0, 1): True}}
    assert copy_value(value) == value


@pytest.mark.parametrize("shape", [(0, 2), (3,), (40, 7)])
def test_an_array_with_rows_of_zeros_is_exact(shape):
    array = np.random.default_rng(0).standard_normal(shape).astype(np.float32)
    array[5:30] = 0
    np.testing.assert_array_equal(copy_value(array), array, strict=True)


def test_kernel_state_keeps_its_alignment_and_omits_zeros():
    states = np.zeros(2, CHANNEL_STATE)
    assert len(encode_checkpoint(states)) < states.nbytes / 20
    assert (copy_value(states).dtype, copy_value(states).dtype.isalignedstruct) == (
        states.dtype,
        True,
    )


def test_a_later_release_can_add_remove_and_reorder_fields_and_attributes():
    old = np.array([(1, (2.0, 3.0))], [("removed", "i8"), ("inner", [("a", "f8"), ("b", "f8")])])
    new = np.array([((0.0, 7, 0.0),)], [("inner", [("b", "f4"), ("added", "i8"), ("a", "f8")])])
    stage = create_stage(states=new, count=0, added=9)
    merge_attributes(stage, copy_value(create_stage(states=old, count=4, removed=5)))
    assert (stage.states.tolist(), stage.count, stage.added) == ([((3.0, 7, 2.0),)], 4, 9)


def test_a_later_release_can_add_and_remove_fields_of_a_class(monkeypatch):
    @dataclass
    class LaterAlarm:
        id: int
        added: str = "default"

    data = encode_checkpoint(Alarm(1, 2.0, 1.0, "tone", 1.5, 50.0, stream="a"))
    monkeypatch.setattr(codec, "_load_classes", lambda: {"alarm": LaterAlarm})
    assert decode_checkpoint(data) == LaterAlarm(1)


def test_an_array_of_another_shape_is_refused():
    with pytest.raises(ShapeMismatchError, match="vectors has the shape"):
        merge_attributes(create_stage(vectors=np.zeros(4)), {"vectors": np.zeros(3)})


def test_every_changed_byte_and_a_later_version_are_detected():
    data = encode_checkpoint({"index": 5, "values": np.arange(4.0)})
    for index in range(len(data)):
        with pytest.raises(CheckpointError):
            decode_checkpoint(data[:index] + bytes([data[index] ^ 4]) + data[index + 1 :])
    with pytest.raises(CheckpointError, match="version 2"):
        decode_checkpoint(data[:4] + struct.pack("<I", 2) + data[8:])
