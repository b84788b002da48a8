"""An account's owner, for the end-to-end suite's builders of endpoints and notebooks."""

import json
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, cast

from harness.iam.identities import MEMBER_ROLE, Role
from harness.tenant import Tenant

from .account import REGION, Account


class Owner(Tenant):
    def __init__(self, account: Account) -> None:
        # The campaign's account has every stand-in that those builders use.
        super().__init__(cast(Any, account), Role(account.id, MEMBER_ROLE), account.clock, "")
        self._account = account

    def client(self, service: str, region: str = REGION) -> Any:
        return _Client(self._account, "monitoring" if service == "cloudwatch" else service)


class _Client:
    """Takes boto3's calls straight to a stand-in, unseen by the proxy."""

    meta = SimpleNamespace(region_name=REGION)

    def __init__(self, account: Account, service: str) -> None:
        self._account = account
        self._service = service

    def __getattr__(self, method: str) -> Callable[..., Any]:
        def call(**params: Any) -> Any:
            reply = self._account.as_owner(self._service, method.title().replace("_", ""), **params)
            return json.loads(reply.body) if "json" in reply.headers.get("content-type", "") else None

        return call
