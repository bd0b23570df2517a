import pytest

from eefstream.formats.options import log_warning_once


@pytest.fixture(autouse=True)
def clear_logged_warnings():
    log_warning_once.cache_clear()
