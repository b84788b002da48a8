"""The API server as the binaries reach it: it logs, applies faults, and dates objects by the test's clock."""

import json
import re
import threading
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from .calls import AwsError, Call
from .clock import Clock, rfc3339
from .faults import Fault, Proceed
from .kubernetes_kinds import CUSTOM_GROUPS
from .kubernetes_servers import ADMIN, Document, KubernetesServers
from .loopback import Loopback, Reply, Request
from .moto_server import MotoServer
from .services.service import Service

_PATH = re.compile(
    r"/(?:api|apis/(?P<group>[^/]+))/v[^/]+(?:/namespaces/(?P<namespace>[^/]+))?"
    r"/(?P<resource>[^/]+)(?:/(?P<name>[^/]+))?(?:/(?P<subresource>[^/]+))?"
)


class KubernetesProxy(Service):
    """A call's action is `List`, `Get`, `Patch`, or `Simulate` for asking what one may do."""

    throttled = ("TooManyRequests", "Too many requests, please try again later.", 429)
    denied = ("Forbidden", "the user cannot do this to the resource", 403)

    def __init__(self, servers: KubernetesServers, moto: MotoServer, clock: Clock) -> None:
        super().__init__(moto, clock)
        self.log: list[Call] = []
        self.installed: set[str] = set()  # The custom resources of any other group answer 404.
        self.born: dict[str, float] = {}  # By uid. Any other object is as old as the cluster.
        self.page_size: int | None = None  # A server may give fewer items than were asked for.
        self.authenticate: Callable[[str], str] = str  # From the caller's token to one of the server's.
        self.on_change: Callable[[Call], object] = lambda _: None
        self._founded = clock.ago("60d")
        self._servers = servers
        self._faults: list[Fault] = []
        self._lock = threading.Lock()
        self._front = Loopback(self._handle, servers.certificates.for_server())
        self.url = self._front.url

    def close(self) -> None:
        self.heal()
        self._front.close()
        assert not self._front.crashes, self._front.crashes[0]

    def calls(self, action: str | None = None, resource: str | None = None) -> list[Call]:
        return [call for call in self.log if _matches(call, action, resource)]

    def mutations(self) -> list[Call]:
        return [call for call in self.log if call.mutates]

    def refusals(self) -> list[Call]:
        """What the roles did not allow."""
        return [call for call in self.log if call.status == 403]

    def on(
        self,
        action: str | None = None,
        resource: str | None = None,
        *,
        where: Callable[[Call], bool] = lambda _: True,
        nth: int | None = None,
        times: int | None = None,
    ) -> Fault:
        """Selects calls for a fault, as `Aws.on` does."""
        fault = Fault(
            lambda call: _matches(call, action, resource) and where(call),
            nth=nth or 1,
            times=times or (1 if nth else None),
        )
        self._faults.append(fault)
        return fault

    def heal(self) -> None:
        faults, self._faults = self._faults, []
        for fault in faults:
            fault.released.set()

    def parse(self, request: Request) -> tuple[str, dict[str, Any]]:
        url = urlsplit(request.target)
        path = _PATH.fullmatch(url.path)
        params: dict[str, Any] = dict.fromkeys(_PATH.groupindex) | (path.groupdict() if path else {})
        params |= {"path": url.path, "query": dict(parse_qsl(url.query))}
        params["body"] = json.loads(request.body) if request.body else None
        if request.method == "GET":
            return "List" if path and not params["name"] else "Get", params
        if request.method == "POST" and str(params["resource"]).startswith("selfsubject"):
            return "Simulate", params
        assert request.method == "PATCH", f"gpusweep only patches, but sent {request.method} {request.target}"
        return "Patch", params

    def error_reply(self, error: AwsError) -> Reply:
        status = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure"}
        status |= {"reason": error.code, "message": error.message}
        body = json.dumps(status | {"code": error.status}).encode()
        return Reply(error.status, body, {"content-type": "application/json"})

    def serve(self, call: Call) -> Reply:
        reply = self.forward(call)
        if reply.status < 300 and call.params["group"] in CUSTOM_GROUPS - self.installed:
            reply = Reply(404, b"404 page not found\n", {"content-type": "text/plain; charset=utf-8"})
        call.status = reply.status
        if reply.status == 200 and reply.headers["content-type"].startswith("application/json"):
            reply.body = json.dumps(self._dated(json.loads(reply.body))).encode()
        if reply.status == 200 and call.mutates:
            self.on_change(call)
        return reply

    def forward(self, call: Call) -> Reply:
        request, query = call.request, dict(call.params["query"])
        if self.page_size and "limit" in query:
            query["limit"] = min(int(query["limit"]), self.page_size)
        headers: dict[str, str] = {
            name: request.headers[name] for name in ("accept", "content-type") if name in request.headers
        }
        token = self.authenticate(call.key)
        assert token != ADMIN, "gpusweep must run under the shipped roles"
        headers["authorization"] = f"Bearer {token}"
        target = f"{call.params['path']}?{urlencode(query)}"
        return self._servers.send(request.method, target, headers, request.body)

    def _dated(self, document: Document) -> Document:
        for each in document.get("items") or [document]:
            if uid := each.get("metadata", {}).get("uid"):
                each["metadata"]["creationTimestamp"] = rfc3339(self.born.get(uid, self._founded))
        return document

    def _handle(self, request: Request) -> Reply:
        action, params = self.parse(request)
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        call = Call("kubernetes", action, "", params, request, "", token)
        with self._lock:
            self.log.append(call)
            claimed = [fault for fault in self._faults if fault.claims(call)]
        proceed: Proceed = partial(self.serve, call)
        for fault in reversed(claimed):
            proceed = partial(fault.effect, self, proceed)
        try:
            return proceed()
        except AwsError as error:
            return self.error_reply(error)


def _matches(call: Call, action: str | None, resource: str | None) -> bool:
    return action in (None, call.action) and resource in (None, call.params["resource"])
