"""EKS's DescribeCluster, and the check that a cluster makes of a token signed with AWS credentials."""

import base64
import hashlib
import hmac
import json
import re
import time
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from ..calls import AwsError, Call
from ..clock import MINUTE, Clock, epoch
from ..iam.identities import Session
from ..loopback import Reply, Request
from ..moto_server import MotoServer
from .modelled import ModelledService
from .sts import Sts, secret_of

TOKEN_PREFIX = "k8s-aws-v1."
TOKEN_SECONDS = 15 * MINUTE  # From its signing, whatever X-Amz-Expires says.

_CLUSTER_HEADER = "x-k8s-aws-id"
_REQUIRED = {
    *("Action", "Version", "X-Amz-Algorithm", "X-Amz-Credential", "X-Amz-Date"),
    *("X-Amz-Expires", "X-Amz-SignedHeaders", "X-Amz-Signature"),
}
_OPTIONAL = {"X-Amz-Security-Token", "X-Amz-User-Agent"}


@dataclass
class EksCluster:
    endpoint: str
    authority_data: str
    status: str = "ACTIVE"


class Eks(ModelledService):
    model_name = "eks"
    throttled = ("ThrottlingException", "Too many requests", 429)
    denied = ("AccessDeniedException", "The role is not authorized to perform this operation", 403)

    def __init__(self, moto: MotoServer, clock: Clock) -> None:
        super().__init__(moto, clock)
        self.clusters: dict[tuple[str, str], EksCluster] = {}  # By region and name.

    def parse(self, request: Request) -> tuple[str, dict[str, Any]]:
        path = re.fullmatch(r"/clusters/([^/?]+)", request.target)
        if not path or request.method != "GET":
            raise NotImplementedError(f"the EKS stand-in has no {request.method} {request.target}")
        return "DescribeCluster", {"name": unquote(path[1])}

    def error_reply(self, error: AwsError) -> Reply:
        headers = {"content-type": "application/json", "x-amzn-errortype": error.code}
        return Reply(error.status, json.dumps({"message": error.message}).encode(), headers)

    def describe_cluster(self, call: Call) -> Reply:
        name = call.params["name"]
        if not (cluster := self.clusters.get((call.region, name))):
            raise AwsError("ResourceNotFoundException", f"No cluster found for name: {name}.", 404)
        described: dict[str, Any] = {
            "name": name,
            "arn": f"arn:aws:eks:{call.region}:{call.account}:cluster/{name}",
            "version": "1.34",
            "status": cluster.status,
            "accessConfig": {"authenticationMode": "API"},
            "resourcesVpcConfig": {"endpointPublicAccess": True, "endpointPrivateAccess": False},
            "certificateAuthority": {},
        }
        if cluster.status != "CREATING":
            described |= {
                "endpoint": cluster.endpoint,
                "certificateAuthority": {"data": cluster.authority_data},
            }
        return self.answer(call, cluster=described)


class BadToken(Exception):
    pass


def bearer(token: str, cluster: str, sts: Sts) -> Session:
    """Whose it is, by aws-iam-authenticator's checks and then STS's. Times are real, as signatures' are."""
    encoded = token.removeprefix(TOKEN_PREFIX)
    _check(
        encoded != token and re.fullmatch(r"[\w-]+", encoded), "it is not the prefix and unpadded base64url"
    )
    url = urlsplit(base64.urlsafe_b64decode(encoded + "==").decode())
    host = re.fullmatch(r"sts(?:\.([a-z0-9-]+))?\.amazonaws\.com", url.netloc)
    if not host or (url.scheme, url.path) != ("https", "/"):
        raise BadToken(f"{url.scheme}://{url.netloc}{url.path} is not STS")
    pairs = parse_qsl(url.query, keep_blank_values=True)
    query = dict(pairs)
    _check(len(query) == len(pairs), "a parameter is repeated")
    _check(_REQUIRED <= query.keys() <= _REQUIRED | _OPTIONAL, f"its parameters are {sorted(query)}")
    _check((query["Action"], query["Version"]) == ("GetCallerIdentity", "2011-06-15"), "it is another call")
    _check(query["X-Amz-SignedHeaders"] == f"host;{_CLUSTER_HEADER}", "it signs other headers than EKS sends")
    _check(0 <= int(query["X-Amz-Expires"]) <= TOKEN_SECONDS, "X-Amz-Expires is out of range")
    _check(-5 * MINUTE <= time.time() - epoch(query["X-Amz-Date"]) <= TOKEN_SECONDS, "it has expired")

    key, *scope = query["X-Amz-Credential"].split("/")
    wanted = [query["X-Amz-Date"][:8], host[1] or "us-east-1", "sts", "aws4_request"]
    _check(scope == wanted, "its credential has the wrong scope")
    given = query.pop("X-Amz-Signature")
    expected = _signature(query, {"host": url.netloc, _CLUSTER_HEADER: cluster}, secret_of(key), scope)
    _check(hmac.compare_digest(given, expected), "its signature does not match")
    session = sts.session(key)
    _check(query.get("X-Amz-Security-Token") == session.token, "its security token is not the session's")
    _check(session.expires > time.time(), "its session has expired")
    return session


def _signature(query: dict[str, str], headers: dict[str, str], secret: str, scope: list[str]) -> str:
    request = [
        *("GET", "/"),
        "&".join(f"{name}={quote(value, safe='')}" for name, value in sorted(query.items())),
        "".join(f"{name}:{value}\n" for name, value in headers.items()),
        ";".join(headers),
        hashlib.sha256(b"").hexdigest(),
    ]
    digest = hashlib.sha256("\n".join(request).encode()).hexdigest()
    signed = f"AWS4{secret}".encode()
    for part in (*scope, "\n".join(["AWS4-HMAC-SHA256", query["X-Amz-Date"], "/".join(scope), digest])):
        signed = hmac.digest(signed, part.encode(), "sha256")
    return signed.hex()


def _check(condition: object, otherwise: str) -> None:
    if not condition:
        raise BadToken(otherwise)
