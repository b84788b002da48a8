"""The HTTP server: one asyncio thread that answers every service after a fixed delay, and logs each call."""

import asyncio
import threading
import time
from dataclasses import dataclass
from typing import Self, cast

from . import account, ec2, sagemaker
from .autoscaling import AutoScaling
from .cloudwatch import CloudWatch
from .estate import Estate
from .limits import Limits, Throttled
from .s3 import S3
from .wire import Refusal, Reply, Request, Unsupported, read_call

DELAY = 0.050


@dataclass(frozen=True, slots=True)
class Logged:
    service: str
    operation: str
    detail: str
    #: By `time.monotonic`.
    arrived_at: float
    answered_at: float
    throttled: bool
    billed_metrics: int


class LoopbackAws:
    """A reply is made during its delay, so the work of making it shows only where it is late."""

    def __init__(self, estate: Estate, *, rate_limits: bool) -> None:
        self.log: list[Logged] = []
        self.unsupported: set[str] = set()
        self.s3 = S3(estate)
        self.ec2 = ec2.Ec2(estate)
        self.parameters: dict[str, str] = {}
        self.limits = Limits(rate_limits)
        self._operations = {
            **account.operations(self.parameters),
            **self.ec2.operations(),
            **AutoScaling(estate).operations(),
            **sagemaker.SageMaker(estate).operations(),
            **CloudWatch(estate, self.limits).operations(),
            **self.s3.operations(),
        }
        self._loop = asyncio.new_event_loop()
        self._connections: set[asyncio.BaseTransport] = set()
        listen = self._loop.create_server(lambda: _Connection(self), "127.0.0.1", 0, backlog=1024)
        self._listener = self._loop.run_until_complete(listen)
        self.url = f"http://127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"
        self._thread = threading.Thread(target=self._loop.run_forever)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._stop)
        self._thread.join()
        self._loop.close()

    def cpu_seconds(self) -> float:
        assert self._thread.ident
        return time.clock_gettime(time.pthread_getcpuclockid(self._thread.ident))

    def _stop(self) -> None:
        self._listener.close()
        for connection in list(self._connections):
            connection.close()
        self._loop.call_soon(self._loop.stop)

    def _answer(self, request: Request, transport: asyncio.Transport) -> None:
        arrived_at, throttled = time.monotonic(), False
        call = read_call(request)
        try:
            if call.operation not in self._operations:
                raise Unsupported("the operation")
            self.limits.admit(call)
            reply = self._operations[call.operation](call)
        except Refusal as refusal:
            reply, throttled = call.refuse(refusal), isinstance(refusal, Throttled)
        except Unsupported as what:
            self.unsupported.add(f"{call.service} {call.operation}: {what}")
            reply = call.refuse(Refusal("NotInTheBenchmark", str(what)))
        data = _render(reply, request.method)

        def send() -> None:
            times = (arrived_at, time.monotonic())
            self.log.append(
                Logged(call.service, call.operation, call.detail, *times, throttled, call.billed_metrics)
            )
            transport.write(data)

        self._loop.call_at(arrived_at + DELAY, send)


def _render(reply: Reply, method: str) -> bytes:
    headers = "".join(f"{name}: {value}\r\n" for name, value in reply.headers.items())
    head = f"HTTP/1.1 {reply.status} \r\n{headers}content-length: {len(reply.body)}\r\n\r\n"
    return head.encode() + (b"" if method == "HEAD" else reply.body)


class _Connection(asyncio.Protocol):
    def __init__(self, aws: LoopbackAws) -> None:
        self._aws = aws
        self._received = bytearray()
        self._awaiting_body: Request | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._aws._connections.add(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._aws._connections.discard(self._transport)

    def data_received(self, data: bytes) -> None:
        """No SDK sends a second request before it has the first one's reply."""
        self._received += data
        request = self._awaiting_body = self._awaiting_body or self._take_head()
        if request and len(self._received) >= int(request.headers.get("content-length", 0)):
            request.body, self._awaiting_body = bytes(self._received), None
            self._received.clear()
            self._aws._answer(request, self._transport)

    def _take_head(self) -> Request | None:
        end = self._received.find(b"\r\n\r\n")
        if end < 0:
            return None
        first, *lines = self._received[:end].decode().split("\r\n")
        del self._received[: end + 4]
        method, target, _ = first.split(" ")
        fields = (line.partition(":") for line in lines)
        return Request(method, target, {name.lower(): value.strip() for name, _, value in fields}, b"")
