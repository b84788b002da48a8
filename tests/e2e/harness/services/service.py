"""What every service shares, and the two protocols that need nothing more."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl
from xml.sax.saxutils import escape

from ..calls import AwsError, Call
from ..clock import Clock
from ..loopback import Reply, Request
from ..moto_server import MotoServer


class Service(ABC):
    """Serves `SomeAction` with its method `some_action` if it has one, and otherwise asks moto."""

    throttled = ("ThrottlingException", "Rate exceeded", 400)
    denied = ("AccessDeniedException", "The role is not authorized to perform this operation", 400)

    def __init__(self, moto: MotoServer, clock: Clock) -> None:
        self.moto = moto
        self.clock = clock

    @abstractmethod
    def parse(self, request: Request) -> tuple[str, dict[str, Any]]:
        """The action and its parameters."""

    @abstractmethod
    def error_reply(self, error: AwsError) -> Reply: ...

    def claims(self, call: Call) -> bool:
        """Whether it serves this call in place of the service that the call is signed for."""
        return False

    def serve(self, call: Call) -> Reply:
        return (self.own_method(call) or self.forward)(call)

    def own_method(self, call: Call) -> Callable[[Call], Reply] | None:
        return getattr(self, re.sub(r"(?<!^)(?=[A-Z])", "_", call.action).lower(), None)

    def forward(self, call: Call) -> Reply:
        return self.moto.send(call.request)


class JsonService(Service):
    def parse(self, request: Request) -> tuple[str, dict[str, Any]]:
        return request.headers["x-amz-target"].split(".")[-1], json.loads(request.body or b"{}")

    def reply(self, body: dict[str, Any], status: int = 200) -> Reply:
        return Reply(status, json.dumps(body).encode(), {"content-type": "application/x-amz-json-1.1"})

    def error_reply(self, error: AwsError) -> Reply:
        return self.reply({"__type": error.code, "message": error.message}, error.status)


class QueryService(Service):
    throttled = ("Throttling", "Rate exceeded", 400)
    denied = ("AccessDenied", "The role is not authorized to perform this operation", 403)
    error_envelope = "<ErrorResponse>{}<RequestId>0</RequestId></ErrorResponse>"

    def parse(self, request: Request) -> tuple[str, dict[str, Any]]:
        params = dict(parse_qsl(request.body.decode(), keep_blank_values=True))
        return params["Action"], params

    def answer(self, call: Call, **result: Any) -> Reply:
        body = _query_xml({f"{call.action}Response": {f"{call.action}Result": result}})
        return Reply(200, body.encode(), {"content-type": "text/xml"})

    def error_reply(self, error: AwsError) -> Reply:
        body = self.error_envelope.format(error_xml(error))
        return Reply(error.status, body.encode(), {"content-type": "text/xml"})


def _query_xml(value: Any) -> str:
    if isinstance(value, dict):
        return "".join(
            f"<{name}>{_query_xml(each)}</{name}>" for name, each in value.items() if each is not None
        )
    if isinstance(value, list):
        return "".join(_query_xml({"member": each}) for each in value)
    return str(value).lower() if isinstance(value, bool) else escape(str(value))


def error_xml(error: AwsError) -> str:
    return f"<Error><Code>{error.code}</Code><Message>{escape(error.message)}</Message></Error>"
