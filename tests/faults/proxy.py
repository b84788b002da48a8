"""Stands between a binary and AWS or Slack. It spoils calls, kills the caller, and records all of it."""

import math
import random
import select
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from harness.calls import AwsError
from harness.loopback import Disconnect, Reply, Request

from .account import Organization
from .record import Exchange, Fault, Run

HIGHEST_RATE = 0.3
# Far over the limits in force here (seconds for AWS, 10 for Slack), and under the default one for AWS.
LONGEST_WAIT = 40
SECONDS_A_DRIP = 0.2  # Five bytes a second is too fast for the SDK to call it a stalled stream.

_WEIGHTS = {
    **{Fault.THROTTLE: 4, Fault.ERROR: 3, Fault.ERROR_AFTER: 1, Fault.DROP: 4, Fault.CUT: 3},
    **{Fault.HANG: 2, Fault.STALL: 1, Fault.DRIP: 1},
}
_TEARS_MOST = ("ListObjectsV2", "ListObjectVersions")  # S3 warns that a 200 from these can hold invalid XML.


@dataclass
class Weather:
    """One run's faults. A call's fate follows from the seed, its action, and how many of those came first."""

    seed: str = ""
    rate: float = 0
    outage_rate: float = 0  # The share of actions that fail at every try, so that retries run out.
    kill_at: int | None = None  # Counted from 1, in calls of the sort below.
    kill_counts: str = "calls"  # Or `writes`, which include the store's; or `changes`, which do not.
    _tries: Counter[str] = field(default_factory=Counter)
    _counted: int = 0

    def dice(self, action: str) -> random.Random:
        self._tries[action] += 1
        return random.Random(f"{self.seed} {action} {self._tries[action]}")

    def fault(self, exchange: Exchange, dice: random.Random) -> Fault | None:
        is_out = random.Random(f"{self.seed} {exchange.action}").random() < self.outage_rate
        # The calls that change something are few, and matter most.
        rate = HIGHEST_RATE if self.rate and exchange.is_change else self.rate
        if dice.random() >= rate and not is_out:
            return None
        may_tear = exchange.service != "slack" and exchange.action != "GetObject"
        weights = _WEIGHTS | {Fault.TEAR: 10 if exchange.action in _TEARS_MOST else 3 * may_tear}
        return dice.choices(list(weights), list(weights.values()))[0]

    def kills(self, exchange: Exchange) -> bool:
        counts = {"calls": True, "writes": not exchange.is_read, "changes": exchange.is_change}
        self._counted += counts[self.kill_counts]
        return counts[self.kill_counts] and self._counted == self.kill_at


class Proxy:
    def __init__(
        self, organization: Organization, slack: Callable[[Request], Reply], stranded: Callable[[], set[str]]
    ) -> None:
        """`stranded` is asked on each side of every change."""
        self._stranded = stranded
        self._organization = organization
        self._slack = slack
        self._lock = threading.Lock()
        self._in_flight = 0
        self._quiet = threading.Condition()

    def begin(self, run: Run, weather: Weather, kill: Callable[[], None]) -> None:
        self._run, self._weather, self._kill = run, weather, kill

    def drain(self) -> None:
        """Waits until the last calls of a binary that has ended are on record."""
        with self._quiet:
            self._quiet.wait_for(lambda: not self._in_flight)

    def aws(self, request: Request) -> Reply:
        service, call = self._organization.route(request)
        serve = partial(self._organization.serve, service, call)
        throttled = service.error_reply(AwsError(*service.throttled))
        failed = service.error_reply(AwsError("InternalError", "An internal error has occurred", 500))
        now = self._organization.clock.now()
        exchange = Exchange(call.service, call.action, call.params, request.body, now, call.account)
        return self._relay(request, exchange, serve, throttled, failed)

    def slack(self, request: Request) -> Reply:
        exchange = Exchange("slack", "PostMessage", {}, request.body, self._organization.clock.now())
        throttled, failed = Reply(429, b"rate_limited", {"retry-after": "1"}), Reply(500, b"rollup_error")
        return self._relay(request, exchange, partial(self._slack, request), throttled, failed)

    def _relay(
        self,
        request: Request,
        exchange: Exchange,
        serve: Callable[[], Reply],
        throttled: Reply,
        failed: Reply,
    ) -> Reply:
        with self._quiet:
            self._in_flight += 1
        try:
            reply, dice = self._pass_on(request, exchange, serve)
            if exchange.fault in (Fault.THROTTLE, Fault.ERROR, Fault.ERROR_AFTER):
                return throttled if exchange.fault == Fault.THROTTLE else failed
            return _answer(request, exchange, reply, dice)
        finally:
            with self._quiet:
                self._in_flight -= 1
                self._quiet.notify_all()

    def _pass_on(
        self, request: Request, exchange: Exchange, serve: Callable[[], Reply]
    ) -> tuple[Reply, random.Random]:
        with self._lock:
            # On a starved machine a call can get here after its caller has moved on. It counts as lost.
            if _has_left(request, 0):
                raise Disconnect
            self._run.exchanges.append(exchange)
            dice = self._weather.dice(exchange.action)
            exchange.fault = self._weather.fault(exchange, dice)
            moment = dice.choice(["before", "after", "later"]) if self._weather.kills(exchange) else None
            if moment != "before" and exchange.fault not in (Fault.THROTTLE, Fault.ERROR, Fault.HANG):
                before = self._stranded() if exchange.is_change else None
                exchange.reply = serve()
                if before is not None:
                    exchange.stranded = tuple(sorted(self._stranded() - before))
        if moment == "later":  # Somewhere in whatever the binary does next.
            threading.Timer(dice.uniform(0, 0.05), self._kill).start()
        elif moment:
            self._kill()
            raise Disconnect
        return exchange.reply or Reply(), dice


def _answer(request: Request, exchange: Exchange, reply: Reply, dice: random.Random) -> Reply:
    if exchange.fault is None:
        exchange.delivered = True
        return reply
    if exchange.fault == Fault.TEAR and reply.status == 200 and reply.body:
        # What is left still parses: XML that ends between two tags, or nothing at all.
        is_xml = reply.body.startswith(b"<")
        end = reply.body.rindex(b"<", 0, dice.randrange(1, len(reply.body))) if is_xml else 0
        return Reply(200, reply.body[:end], reply.headers)

    headers = {"content-length": str(len(reply.body))} | reply.headers
    lines = [f"HTTP/1.1 {reply.status} ", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    head = "\r\n".join(lines).encode()
    whole = head + (b"" if request.method == "HEAD" else reply.body)
    half_way = min((len(head) + len(whole)) // 2, len(whole) - 1)
    match exchange.fault:
        case Fault.CUT:
            _send(request, whole[: dice.randrange(1, len(whole))])
        case Fault.HANG:
            _keep_waiting(request, exchange, b"")
        case Fault.STALL:
            _send(request, whole[:half_way])
            _keep_waiting(request, exchange, b"")
        case Fault.DRIP:
            _send(request, head[:-1])
            _keep_waiting(request, exchange, whole[len(head) - 1 : -1])
    raise Disconnect


def _keep_waiting(request: Request, exchange: Exchange, drips: bytes) -> None:
    began = time.monotonic()
    for turn in range(int(LONGEST_WAIT / SECONDS_A_DRIP)):
        _send(request, drips[turn : turn + 1])
        if _has_left(request, SECONDS_A_DRIP):
            exchange.waited = time.monotonic() - began
            return
    exchange.waited = math.inf


def _send(request: Request, data: bytes) -> None:
    assert request.connection
    with suppress(ConnectionError):
        request.connection.sendall(data)


def _has_left(request: Request, within: float) -> bool:
    assert request.connection
    watch = select.poll()
    watch.register(request.connection, select.POLLIN)
    try:
        return bool(watch.poll(within * 1000)) and not request.connection.recv(1, socket.MSG_PEEK)
    except ConnectionError:
        return True
