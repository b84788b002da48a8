"""The HTTP server under every stand-in."""

import socket
import ssl
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


@dataclass
class Request:
    method: str
    target: str
    headers: dict[str, str]  # Names are lower case.
    body: bytes
    # For a handler that answers badly on purpose: it writes here, then raises `Disconnect`.
    connection: socket.socket | None = field(default=None, repr=False, compare=False)


@dataclass
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)  # Names are lower case.


class Disconnect(Exception):
    """Raised by a handler to close the connection without a reply."""


def flood(request: Request, most: int, headers: dict[str, str] | None = None) -> int:
    """Answers 200 with up to `most` blanks, and gives how many were sent before the caller hung up."""
    assert request.connection
    fields = {"content-length": str(most)} | (headers or {})
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    blanks, sent = b" " * (1 << 20), 0
    with suppress(ConnectionError):
        request.connection.sendall(f"HTTP/1.1 200 OK\r\n{head}\r\n".encode())
        while sent < most:
            sent += request.connection.send(blanks[: most - sent])
    return sent


class Loopback(ThreadingHTTPServer):
    """Serves `handler` on a free port. A handler's own bugs collect in `crashes`, to fail the test."""

    request_queue_size = 256

    def __init__(self, handler: Callable[[Request], Reply], tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Connection)
        self.handler = handler
        self._tls = tls
        self.crashes: list[str] = []
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"
        self._closed = False
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()

    def _accept(self) -> None:
        while not self._closed:
            self.handle_request()

    def finish_request(self, request: Any, client_address: Any) -> None:
        if not self._tls:
            super().finish_request(request, client_address)
            return
        # A caller may distrust the certificate, or be killed during the handshake.
        with suppress(ssl.SSLError, ConnectionError), self._tls.wrap_socket(request, True) as secured:
            super().finish_request(secured, client_address)

    def close(self) -> None:
        self._closed = True
        socket.create_connection(("127.0.0.1", self.server_port)).close()  # Wakes the accepting thread.
        self._thread.join()
        self.server_close()


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Loopback

    def handle(self) -> None:
        with suppress(ConnectionError):  # Tests kill clients on purpose.
            super().handle()

    def _serve(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        try:
            request = Request(self.command, self.path, headers, self._read_body(), self.connection)
            reply = self.server.handler(request)
        except Disconnect:
            self.close_connection = True
            return
        except Exception:
            self.server.crashes.append(traceback.format_exc())
            reply = Reply(400, b"the stand-in crashed")
        self.send_response_only(reply.status)
        for name, value in ({"content-length": str(len(reply.body))} | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body)

    do_GET = do_HEAD = do_PUT = do_POST = do_PATCH = do_DELETE = _serve

    def _read_body(self) -> bytes:
        if self.headers.get("transfer-encoding") != "chunked":
            return self._read_exactly(int(self.headers.get("content-length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self._read_exactly(size + 2)[:-2]
        while self.rfile.readline().strip():
            pass
        return body

    def _read_exactly(self, size: int) -> bytes:
        data = self.rfile.read(size)
        if len(data) < size:
            raise Disconnect
        return data

    def log_message(self, format: str, *args: Any) -> None:
        pass
