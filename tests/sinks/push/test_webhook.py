import base64
import ssl
import subprocess

import msgspec
import pytest

from eefstream.errors import InputError
from eefstream.records import Clear, Gap
from eefstream.sinks.push.webhook import WebhookTransport
from tests.sinks.push.support import create_alarms, create_sink, send_records
from tests.support.receiver import DISCONNECT, HANG, Receiver
from tests.support.records import create_detection
from tests.support.services import find_free_port, find_program


def send_alarm(url):
    return WebhookTransport(url).build_request(create_alarms(1)).send_message()


async def test_a_webhook_that_fails_hangs_and_recovers_gets_every_record_in_order():
    clear = Clear(stream="a", id=1, t=9.0, reason="recovered")
    records = [*create_alarms(20), create_detection("tone", lasting=True), clear]
    with Receiver(500, 200, 503, HANG, DISCONNECT, 200, 429, 401, 404, HANG) as receiver:
        sink = create_sink(WebhookTransport(receiver.url, timeout_seconds=0.5))
        await send_records(sink, [Gap(stream="a", start=0.0, end=1.0), *records])
    assert receiver.accepted_bodies == msgspec.to_builtins(records)
    assert not receiver.responses
    assert receiver.requests[0].headers["Content-Type"] == "application/json"


def test_the_userinfo_is_sent_as_basic_authentication():
    with Receiver() as receiver:
        assert send_alarm(f"http://me:p%40ss%C3%A9@{receiver.address}/a/b?c=d") is None
    expected = base64.b64encode("me:p@ssé".encode()).decode()
    assert receiver.requests[0].headers["Authorization"] == f"Basic {expected}"
    assert receiver.requests[0].path == "/a/b?c=d"


def test_a_redirect_is_reported_and_not_followed():
    with Receiver() as other, Receiver(307, headers={"Location": other.url}) as receiver:
        failure = send_alarm(receiver.url)
    assert "redirects are not followed" in failure.cause
    assert not failure.is_permanent
    assert not other.requests


@pytest.mark.parametrize(
    ("header", "expected_seconds"), [("7", 7), ("Mon, 01 Jan 2001 00:00:00 GMT", 0), ("soon", 0)]
)
def test_retry_after_is_read(header, expected_seconds):
    with Receiver(429, headers={"Retry-After": header}) as receiver:
        assert send_alarm(receiver.url).retry_after_seconds == expected_seconds


def test_a_refused_connection_is_named():
    assert send_alarm(f"http://127.0.0.1:{find_free_port()}/").cause == "Connection refused"


def test_a_certificate_is_accepted_only_from_a_trusted_ca(tmp_path, monkeypatch):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    flags = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = "-out", certificate, "-keyout", key, "-addext", "subjectAltName=IP:127.0.0.1"
    subprocess.run([find_program("openssl"), *flags.split(), *files], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with Receiver(tls_context=context) as receiver:
        assert "invalid TLS certificate" in send_alarm(f"https://{receiver.address}").cause
        assert not receiver.requests
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
        assert send_alarm(f"https://{receiver.address}") is None


@pytest.mark.parametrize("url", ["http://", "http:/a", "http://127.0.0.1:x/", "http://[::1", "a:b"])
def test_a_malformed_url_is_rejected(url):
    with pytest.raises(InputError, match="invalid webhook URL"):
        WebhookTransport(url)
