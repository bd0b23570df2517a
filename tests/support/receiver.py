"""An HTTP server on loopback that records requests, and fails or hangs as instructed."""

import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

HANG, DISCONNECT = "hang", "disconnect"


class ReceivedRequest(NamedTuple):
    path: str
    headers: dict
    body: dict
    status: int | str


class Receiver:
    """Answers with each of `responses`, a status, HANG or DISCONNECT, then `default_response`."""

    def __init__(self, *responses, default_response=200, headers=None, tls_context=None):
        self.responses, self.default_response = deque(responses), default_response
        self.headers, self.requests = headers or {}, []
        self._is_closed = threading.Event()
        members = {
            "protocol_version": "HTTP/1.1",
            "do_POST": lambda handler: self._handle_request(handler),
            "log_message": lambda *_: None,
        }
        handler_class = type("Handler", (BaseHTTPRequestHandler,), members)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), handler_class)
        if tls_context:
            self._server.socket = tls_context.wrap_socket(self._server.socket, server_side=True)
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.address}/hook"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def accepted_bodies(self):
        return [request.body for request in list(self.requests) if request.status == 200]

    def _handle_request(self, handler):
        body = json.loads(handler.rfile.read(int(handler.headers["Content-Length"])))
        status = self.responses.popleft() if self.responses else self.default_response
        self.requests.append(ReceivedRequest(handler.path, dict(handler.headers), body, status))
        if status == HANG:
            self._is_closed.wait()
        if status in (HANG, DISCONNECT):
            handler.close_connection = True
            return
        handler.send_response(status, handler.path)  # a receiver may echo its secret path
        for name, value in (self.headers | {"Content-Length": "0"}).items():
            handler.send_header(name, value)
        handler.end_headers()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._is_closed.set()
        self._server.shutdown()
        self._server.server_close()
