"""An organization, as its management account or a delegated administrator sees it."""

from dataclasses import dataclass

from ..calls import AwsError, Call
from ..clock import Clock
from ..loopback import Reply
from ..moto_server import ACCOUNT, MotoServer
from .modelled import Document, ModelledService
from .paging import Pager

ID, ROOT = "o-abcde12345", "r-ab12"
MAX_PAGE = 20


@dataclass
class Membership:
    parent: str = ROOT
    state: str = "ACTIVE"


class Organizations(ModelledService):
    model_name = "organizations"

    def __init__(self, moto: MotoServer, clock: Clock) -> None:
        super().__init__(moto, clock)
        self.accounts = {ACCOUNT: Membership()}
        self.management = ACCOUNT  # If it is another, the binaries' is a delegated administrator.
        self.pages: Pager[Document] = Pager(MAX_PAGE)
        self._parents: dict[str, str] = {}  # Of each organizational unit.

    def unit(self, parent: str = ROOT) -> str:
        id = f"ou-ab12-unit{len(self._parents):04}"
        self._parents[id] = parent
        return id

    def under(self, unit: str) -> list[str]:
        """With the accounts of the units inside it."""
        inner = [id for each, parent in self._parents.items() if parent == unit for id in self.under(each)]
        return [id for id, each in self.accounts.items() if each.parent == unit] + inner

    def serve(self, call: Call) -> Reply:
        if call.account != ACCOUNT:
            raise AwsError("AccessDeniedException", "You don't have permissions to access this resource.")
        return super().serve(call)

    def forward(self, call: Call) -> Reply:
        raise NotImplementedError(f"the Organizations stand-in has no {call.action}")

    def describe_organization(self, call: Call) -> Reply:
        return self.answer(call, Organization={"Id": ID, "MasterAccountId": self.management})

    def list_roots(self, call: Call) -> Reply:
        return self.answer(call, Roots=[{"Id": ROOT}])

    def list_accounts(self, call: Call) -> Reply:
        return self._accounts(call, list(self.accounts))

    def list_accounts_for_parent(self, call: Call) -> Reply:
        parent = self._parent(call)
        return self._accounts(call, [id for id, each in self.accounts.items() if each.parent == parent])

    def list_organizational_units_for_parent(self, call: Call) -> Reply:
        wanted = self._parent(call)
        units = [{"Id": id, "Name": id[-8:]} for id, parent in self._parents.items() if parent == wanted]
        return self.page(call, self.pages, MAX_PAGE, "OrganizationalUnits", units)

    def _accounts(self, call: Call, ids: list[str]) -> Reply:
        # No `Status`: the API reference retires it in September 2026, in favour of `State`.
        listed = [{"Id": id, "Name": f"account-{id[:3]}", "State": self.accounts[id].state} for id in ids]
        return self.page(call, self.pages, MAX_PAGE, "Accounts", listed)

    def _parent(self, call: Call) -> str:
        parent: str = call.params["ParentId"]
        if parent != ROOT and parent not in self._parents:
            raise AwsError("ParentNotFoundException", "We can't find a root or OU with that ParentId.")
        return parent
