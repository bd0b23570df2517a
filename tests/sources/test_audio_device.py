import pytest

from eefstream import InputError
from eefstream.sources import audio_device


@pytest.fixture(autouse=True)
def _mock_devices(monkeypatch):
    devices = [
        {"index": index, "name": name, "default": index == 1}
        for index, name in enumerate(["USB Mic 2", "USB Mic", "Line In"])
    ]
    monkeypatch.setattr(audio_device, "list_input_devices", lambda: devices)


@pytest.mark.parametrize(("query", "expected"), [("", 1), ("2", 2), ("USB Mic", 1), ("line", 2)])
def test_a_device_is_found_by_default_index_name_or_substring(query, expected):
    assert audio_device.find_input_device(query)["index"] == expected


@pytest.mark.parametrize(
    ("query", "expected_error"), [("usb", "USB Mic 2, USB Mic"), ("hdmi", "eefstream devices")]
)
def test_an_ambiguous_or_unknown_device_is_rejected(query, expected_error):
    with pytest.raises(InputError, match=expected_error):
        audio_device.find_input_device(query)


FIRST, SECOND, MOVED = (f"USB Mic: Audio (hw:{card},0)" for card in (1, 2, 3))


@pytest.mark.parametrize(
    ("initial_names", "later_names", "expected_index"),
    [
        ([FIRST], ["Line In", MOVED], 1),
        ([FIRST, SECOND], [SECOND, FIRST], 1),
        ([FIRST, SECOND], [SECOND], None),
        ([FIRST, SECOND], [FIRST], None),
        (["USB Mic", "USB Mic 2"], ["USB Mic 2"], None),
        (["USB Mic", "USB Mic"], ["USB Mic"], None),
    ],
)
def test_reconnection_never_selects_another_device(
    monkeypatch, initial_names, later_names, expected_index
):
    def connect_devices(names):
        devices = [{"index": index, "name": name} for index, name in enumerate(names)]
        monkeypatch.setattr(audio_device, "list_input_devices", lambda: devices)
        return devices

    identity = audio_device.DeviceIdentity(connect_devices(initial_names)[0])
    connect_devices(later_names)
    if expected_index is None:
        with pytest.raises(InputError, match="not connected"):
            identity.find_index()
    else:
        assert identity.find_index() == expected_index
