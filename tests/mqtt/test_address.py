import os
import subprocess

import pytest

from tests.support.commands import (
    run_command,
    run_expecting_error,
)
from tests.support.services import Broker, find_program


def test_tls_and_password_authentication_succeed_only_with_valid_credentials(tmp_path, two_bursts):
    key, certificate, user_database, password_file = (
        tmp_path / name for name in ("key", "crt", "users", "secret")
    )
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    openssl_command = [
        find_program("openssl"),
        *request.split(),
        "-keyout",
        key,
        "-out",
        certificate,
    ]
    subprocess.run(openssl_command, check=True, capture_output=True)
    subprocess.run(
        [find_program("mosquitto_passwd"), "-c", "-b", user_database, "pump", "s3cret"], check=True
    )
    password_file.write_text("s3cret\r\n")
    with Broker(f"certfile {certificate}\nkeyfile {key}\npassword_file {user_database}") as broker:
        url = broker.get_url("out").replace("mqtt:", "mqtts:")
        arguments = "track", two_bursts, "--ca-file", certificate, "--to"
        assert (
            run_command(
                *arguments, url, "--username", "pump", "--password-file", password_file
            ).returncode
            == 0
        )
        credentials = {"EEFSTREAM_MQTT_USERNAME": "pump", "EEFSTREAM_MQTT_PASSWORD": "s3cret"}
        assert run_command(*arguments, url, env=os.environ | credentials).returncode == 0
        untrusted = run_command("track", url)
        assert (untrusted.returncode, b"certificate verify failed" in untrusted.stderr) == (1, True)
        refused = run_command(
            "track", url.replace("//", "//pump:hunter2@"), "--ca-file", certificate
        )
        assert (refused.returncode, b"Not authorized" in refused.stderr) == (1, True)
        assert b"hunter2" not in refused.stderr


@pytest.mark.parametrize(
    "url",
    [
        "mqtt://u:hunter2@127.0.0.1:x/t",
        "ws://u:hunter2@127.0.0.1/t",
        "mqtt://u:hun/ter2@127.0.0.1/#/",
    ],
)
def test_an_invalid_url_is_rejected_without_printing_its_password(url):
    assert "ter2" not in run_expecting_error("track", url)
