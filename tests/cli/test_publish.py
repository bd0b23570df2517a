import pytest

from tests.support.commands import run_expecting_error


@pytest.mark.parametrize(
    ("flag", "cause"), [("--speed=0", "speed must be"), ("--no-realtime", "--no-realtime")]
)
def test_invalid_pacing_is_refused(broker, two_bursts, flag, cause):
    assert cause in run_expecting_error("publish", two_bursts, broker.get_url("a"), flag)
