import socket

import pytest

from eefstream import InputError
from eefstream.mqtt.client_id import (
    create_command_id,
    get_tracker_id,
    get_worker_id,
    validate_client_id,
)
from eefstream.settings import Settings

SETTINGS = Settings.build_from_flat(
    {"sources": ["mqtt://127.0.0.1/in"], "to": ["mqtt://u:first@127.0.0.1/out"]}
)


def test_the_default_id_does_not_depend_on_passwords_thresholds_or_further_targets():
    targets = ["mqtt://u:second@127.0.0.1/out", "log.jsonl"]
    changed = SETTINGS.replace_values(to=targets, false_alarms=0.5)
    assert get_tracker_id(changed) == get_tracker_id(SETTINGS)


def test_default_ids_differ_between_trackers_workers_and_commands():
    other_source = SETTINGS.replace_values(sources=["mqtt://127.0.0.1/other"])
    other_target = SETTINGS.replace_values(to=["mqtt://127.0.0.1/other"])
    ids = [
        *map(get_tracker_id, (SETTINGS, other_source, other_target)),
        *map(get_worker_id, (SETTINGS, other_source)),
        create_command_id(SETTINGS, "watch"),
        create_command_id(SETTINGS, "watch"),
    ]
    assert len(set(ids)) == len(ids)
    assert max(map(len, ids)) <= 23  # the length that every broker must accept


def test_the_host_name_affects_a_tracker_id_but_not_a_worker_id(monkeypatch):
    tracker_id, worker_id = get_tracker_id(SETTINGS), get_worker_id(SETTINGS)
    monkeypatch.setattr(socket, "gethostname", lambda: "other")
    assert get_tracker_id(SETTINGS) != tracker_id
    assert get_worker_id(SETTINGS) == worker_id


@pytest.mark.parametrize("client_id", ["", "a/b", "#", "a\n", "a" * 65])
def test_an_id_that_cannot_be_a_topic_level_is_refused(client_id):
    with pytest.raises(InputError, match="client_id must be"):
        validate_client_id(client_id)
