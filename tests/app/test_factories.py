from eefstream.app.factories import get_tracker_options
from eefstream.settings import Settings


def test_default_settings_enable_only_trends():
    assert get_tracker_options(Settings()) == {"trends": True}


def test_only_the_keywords_that_were_set_are_passed():
    values = {"pfa": 0.01, "false_alarms": 2, "detector": "white", "frames": True, "rate": 100}
    assert get_tracker_options(Settings.build_from_flat(values)) == {
        "pfa": 0.01,
        "false_alarms_per_hour": 2,
        "detector": "white",
        "coefficients": True,
        "trends": True,
    }
