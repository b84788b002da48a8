"""Service-managed StackSets, as CloudFormation's API reference has them. moto's know no organization."""

from dataclasses import dataclass, field
from typing import Any

from ..calls import AwsError, Call
from ..clock import Clock
from ..loopback import Reply
from ..moto_server import ACCOUNT, MotoServer
from ..stack import MEMBER_TEMPLATE, Stack
from .cloudformation import as_parameters, given_list, given_parameters, invalid, paged
from .organizations import Organizations
from .service import QueryService

LARGEST_BODY = 51_200


@dataclass
class StackSet:
    template: str
    parameters: dict[str, str]
    deploys_automatically: bool
    permission_model: str = "SERVICE_MANAGED"
    members: dict[tuple[str, str], str] = field(default_factory=dict)  # Each account and region's status.
    units: set[str] = field(default_factory=set)


class StackSets(QueryService):
    def __init__(self, moto: MotoServer, clock: Clock, organization: Organizations) -> None:
        super().__init__(moto, clock)
        self.sets: dict[str, StackSet] = {}
        self.has_trusted_access = True
        self.failing: dict[str, str] = {}  # Accounts in which the role cannot be made, and why.
        self._organization = organization
        self._operations: list[dict[str, Any]] = []

    def claims(self, call: Call) -> bool:
        return any(word in call.action for word in ("StackSet", "StackInstances", "OrganizationsAccess"))

    def serve(self, call: Call) -> Reply:
        is_management = self._organization.management == ACCOUNT
        if call.params.get("CallAs", "SELF") != ("SELF" if is_management else "DELEGATED_ADMIN"):
            raise invalid("Account used is not the management account or a delegated administrator")
        return super().serve(call)

    def describe_organizations_access(self, call: Call) -> Reply:
        return self.answer(call, Status="ENABLED" if self.has_trusted_access else "DISABLED")

    def describe_stack_set(self, call: Call) -> Reply:
        found = self._set(call)
        described = {
            "Status": "ACTIVE",
            "TemplateBody": found.template,
            "Parameters": as_parameters(found.parameters),
            "OrganizationalUnitIds": sorted(found.units),
            "PermissionModel": found.permission_model,
            "AutoDeployment": {"Enabled": found.deploys_automatically},
        }
        return self.answer(call, StackSet=described)

    def list_stack_instances(self, call: Call) -> Reply:
        members = self._set(call).members.items()
        listed = [{"Account": id, "Region": region, "Status": status} for (id, region), status in members]
        return self.answer(call, **paged(call, "Summaries", listed))

    def create_stack_set(self, call: Call) -> Reply:
        name = call.params["StackSetName"]
        assert self.has_trusted_access and name not in self.sets
        assert call.params["PermissionModel"] == "SERVICE_MANAGED"
        automatic = self._automatic(call)
        assert automatic is not None, "AutoDeployment is required"
        self.sets[name] = StackSet(*self._definition(call), automatic)
        return self.answer(call, StackSetId=f"{name}:0")

    def update_stack_set(self, call: Call) -> Reply:
        found, automatic = self._idle(call), self._automatic(call)
        found.template, found.parameters = self._definition(call)
        found.deploys_automatically = found.deploys_automatically if automatic is None else automatic
        return self._operate(call, found, list(found.members))

    def create_stack_instances(self, call: Call) -> Reply:
        found = self._idle(call)
        units = given_list(call, r"DeploymentTargets\.OrganizationalUnitIds")
        named = given_list(call, r"DeploymentTargets\.Accounts")
        if not units or (named and call.params.get("DeploymentTargets.AccountFilterType") != "INTERSECTION"):
            raise invalid("OrganizationalUnitIds are required, and Accounts need an AccountFilterType")
        found.units |= {*units}
        under = [id for unit in units for id in self._organization.under(unit) if id in named or not named]
        accounts = [id for id in under if id != self._organization.management]
        return self._operate(
            call, found, [(id, each) for id in accounts for each in given_list(call, "Regions")]
        )

    def describe_stack_set_operation(self, call: Call) -> Reply:
        operation = self._operations[int(call.params["OperationId"])]
        status = "RUNNING" if operation["is_running"] else operation["status"]
        operation["is_running"] = False
        return self.answer(call, StackSetOperation={"Status": status})

    def list_stack_set_operation_results(self, call: Call) -> Reply:
        results = self._operations[int(call.params["OperationId"])]["results"]
        return self.answer(call, **paged(call, "Summaries", results))

    def _operate(self, call: Call, found: StackSet, members: list[tuple[str, str]]) -> Reply:
        is_tolerant = call.params.get("OperationPreferences.FailureTolerancePercentage") == "100"
        results, has_given_up = [], False
        for account, region in members:
            reason = "Cancelled since failure tolerance has exceeded" if has_given_up else None
            reason = reason or self.failing.get(account)
            if any(id == account and other != region for id, other in found.members):
                reason = "gpusweep-member already exists"
            has_given_up |= bool(reason) and not is_tolerant
            found.members[account, region] = "OUTDATED" if reason else "CURRENT"
            results.append(
                {"Account": account, "Status": "FAILED" if reason else "SUCCEEDED", "StatusReason": reason}
            )
        status = "FAILED" if has_given_up else "SUCCEEDED"
        self._operations.append({"is_running": True, "status": status, "results": results})
        return self.answer(call, OperationId=len(self._operations) - 1)

    def _definition(self, call: Call) -> tuple[str, dict[str, str]]:
        body, parameters = call.params["TemplateBody"], given_parameters(call)
        assert body == MEMBER_TEMPLATE.read_text() and len(body.encode()) <= LARGEST_BODY
        assert given_list(call, "Capabilities") == ["CAPABILITY_NAMED_IAM"]
        Stack(MEMBER_TEMPLATE, **parameters)
        return body, parameters

    def _automatic(self, call: Call) -> bool | None:
        enabled = call.params.get("AutoDeployment.Enabled")
        if (enabled == "true") != ("AutoDeployment.RetainStacksOnAccountRemoval" in call.params):
            raise invalid("RetainStacksOnAccountRemoval goes with an AutoDeployment that is enabled")
        return None if enabled is None else enabled == "true"

    def _set(self, call: Call) -> StackSet:
        if found := self.sets.get(call.params["StackSetName"]):
            return found
        raise AwsError("StackSetNotFoundException", f"StackSet {call.params['StackSetName']} not found", 404)

    def _idle(self, call: Call) -> StackSet:
        if any(each["is_running"] for each in self._operations):
            raise AwsError("OperationInProgressException", "Another Operation is in progress", 409)
        return self._set(call)
