"""From an HTTP request to an AWS call, and from a result to a reply, in each of AWS's protocols."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import parse_qsl, unquote

import cbor2

Protocol = Literal["cbor", "json", "query", "s3"]

S3_SUBRESOURCES = {
    "list-type": "ListObjectsV2",
    "delete": "DeleteObjects",
    "uploads": "ListMultipartUploads",
    "versioning": "GetBucketVersioning",
    "lifecycle": "GetBucketLifecycleConfiguration",
}


@dataclass
class Request:
    method: str
    target: str
    headers: dict[str, str]
    body: bytes


@dataclass
class Reply:
    body: bytes = b""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


class Refusal(Exception):
    """An error that AWS itself would answer with."""

    def __init__(self, code: str, message: str = "", status: int = 400) -> None:
        self.code, self.message, self.status = code, message, status


class Unsupported(Exception):
    """AWS would answer this, but this stand-in cannot. It fails the benchmark."""


@dataclass
class Call:
    request: Request
    account: str
    region: str
    service: str
    protocol: Protocol
    operation: str
    params: dict[str, Any]
    #: Tells the calls of one operation apart in a timeline.
    detail: str = ""
    billed_metrics: int = 0

    def members(self, name: str) -> list[str]:
        """A list in the query protocol: `name.1`, `name.2` and so on."""
        return [value for key, value in self.params.items() if key.rpartition(".")[0] == name]

    def page(
        self, total: int, default: int, least: int, most: int, size_key: str = "MaxResults"
    ) -> tuple[range, str | None]:
        """The positions that `size_key` and `NextToken` ask for, and the next token."""
        size = int(self.params.get(size_key, default))
        if size_key in self.params and not least <= size <= most:
            raise Refusal("ValidationException", f"{size_key} must be from {least} to {most}")
        first = int(self.params.get("NextToken", 0))
        end = min(first + size, total)
        return range(first, end), str(end) if end < total else None

    def document(self, fields: dict[str, Any], status: int = 200) -> Reply:
        fields = {name: value for name, value in fields.items() if value is not None}
        if self.protocol == "cbor":
            return cbor_reply(cbor2.dumps(fields), status)
        return Reply(json.dumps(fields).encode(), status, {"content-type": "application/x-amz-json-1.1"})

    def result(self, fields: str) -> Reply:
        """In the query protocol, as every service but EC2 speaks it."""
        name = self.operation
        return Reply(f"<{name}Response><{name}Result>{fields}</{name}Result></{name}Response>".encode())

    def refuse(self, refusal: Refusal) -> Reply:
        if self.protocol in ("cbor", "json"):
            return self.document({"__type": refusal.code, "message": refusal.message}, refusal.status)
        error = f"<Error><Code>{refusal.code}</Code><Message>{refusal.message}</Message></Error>"
        if self.service == "ec2":
            error = f"<Response><Errors>{error}</Errors></Response>"
        elif self.protocol == "query":
            error = f"<ErrorResponse>{error}</ErrorResponse>"
        return Reply(error.encode(), refusal.status)


Operations = dict[str, Callable[[Call], Reply]]


def cbor_reply(body: bytes, status: int = 200) -> Reply:
    return Reply(body, status, {"smithy-protocol": "rpc-v2-cbor", "content-type": "application/cbor"})


def read_call(request: Request) -> Call:
    """An access key here is the id of its account."""
    account, _, region, service = request.headers["authorization"].split("Credential=")[1].split("/")[:4]
    caller = (request, account, region, service)
    if service == "s3":
        return Call(*caller, "s3", *_read_s3(request))
    if "smithy-protocol" in request.headers:
        return Call(*caller, "cbor", request.target.rpartition("/")[2], cbor2.loads(request.body))
    if target := request.headers.get("x-amz-target"):
        return Call(*caller, "json", target.rpartition(".")[2], json.loads(request.body))
    params = dict(parse_qsl(request.body.decode()))
    return Call(*caller, "query", params["Action"], params)


def _read_s3(request: Request) -> tuple[str, dict[str, str]]:
    path, _, query = request.target.partition("?")
    bucket, _, key = unquote(path).removeprefix("/").partition("/")
    params = dict(parse_qsl(query, keep_blank_values=True))
    named = [operation for name, operation in S3_SUBRESOURCES.items() if name in params]
    plain = f"{request.method.title()}{'Object' if key else 'Bucket'}{'Tagging' * ('tagging' in params)}"
    return (named[0] if named else plain), {**params, "Bucket": bucket, "Key": key}
