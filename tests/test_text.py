import pytest

from eefstream.text import redact_passwords, redact_target


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("https://me:token@host.test:8443/token?key=token#token", "https://host.test:8443/***"),
        ("HTTP://token@host.test", "HTTP://host.test/***"),
        ("webhook:https://host.test?token", "https://host.test/***"),
        ("https://me:123/token@host.test/a", "https://***"),
        ("https://me:token/a", "https://***"),
        ("https:/host.test/token", "***"),
        ("notify:pover://token@token", "notify:pover://***"),
        ("notify:https://token.test/token", "notify:https://***"),
        ("notify:env:token", "notify:env:***"),
        ("notify:token", "notify:***"),
        ("ntfy://token", "ntfy://***"),
        ("mqtt://me:token@host.test/a/#", "mqtt://me:***@host.test/a/#"),
        ("tcp://127.0.0.1:8786", "tcp://127.0.0.1:8786"),
        ("clips:/data/clips", "clips:/data/clips"),
    ],
)
def test_a_target_is_redacted_alone_and_within_a_message(target, expected):
    assert redact_target(target) == expected
    assert redact_target(expected) == expected
    for template in ("to '{}', or", "{}: cause"):
        assert redact_passwords(template.format(target)) == template.format(expected)


def test_a_target_with_whitespace_is_redacted_whole():
    assert redact_target("notify:json://a b\nc") == "notify:json://***"
