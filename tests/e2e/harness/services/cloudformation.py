"""One stack's life, as CloudFormation's API reference has it. moto makes the resources, and at once.

Here an operation takes several looks, an update is a change set, and listings have pages.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from ..calls import AwsError, Call
from ..clock import Clock
from ..loopback import Reply
from ..moto_server import MotoServer, boto_client
from ..stack import TEMPLATE, Stack, load
from .service import QueryService

Document = dict[str, Any]
PAGE = 10
STACK_TYPE = "AWS::CloudFormation::Stack"
_TEMPLATE_URL = re.compile(r"https://s3\.[a-z0-9-]+\.amazonaws\.com/([^/]+)/(.+)")


def for_moto(path: Path, **parameters: str) -> str:
    """moto keeps `AWS::NoValue` in a list, where CloudFormation drops it, and makes no Function URL."""
    stack = Stack(path, **parameters)

    def is_dropped(item: Any) -> bool:
        match item:
            case {"Fn::If": [condition, _, {"Ref": "AWS::NoValue"}]}:
                return not stack.holds(condition)
        return False

    def pruned(node: Any) -> Any:
        if isinstance(node, list):
            return [pruned(item) for item in node if not is_dropped(item)]
        return {key: pruned(value) for key, value in node.items()} if isinstance(node, dict) else node

    template = pruned(load(path))
    if "ButtonsEndpoint" in template["Resources"]:
        del template["Resources"]["ButtonsEndpoint"], template["Outputs"]["ButtonsUrl"]
    template["Resources"] = {
        name: each for name, each in template["Resources"].items() if name in stack.resources
    }
    return json.dumps(template)


def given_parameters(call: Call) -> dict[str, str]:
    names = [key for key in call.params if key.endswith(".ParameterKey")]
    return {call.params[key]: call.params[key.replace("Key", "Value")] for key in names}


def given_list(call: Call, name: str) -> list[str]:
    return [value for key, value in call.params.items() if re.fullmatch(rf"{name}\.member\.\d+", key)]


def as_parameters(parameters: dict[str, str]) -> list[Document]:
    return [{"ParameterKey": name, "ParameterValue": value} for name, value in parameters.items()]


def paged(call: Call, field: str, items: list[Document]) -> Document:
    start = int(call.params.get("NextToken", 0))
    return {field: items[start : start + PAGE], "NextToken": start + PAGE if items[start + PAGE :] else None}


def invalid(message: str) -> AwsError:
    return AwsError("ValidationError", message)


@dataclass
class Deployment:
    id: str
    name: str
    template: Path
    parameters: dict[str, str]
    status: str
    outputs: dict[str, str] = field(default_factory=dict)
    events: list[Document] = field(default_factory=list)  # Oldest first.
    steps: list[Callable[[], None]] = field(default_factory=list)  # One is taken after each look.

    @property
    def evaluated(self) -> Stack:
        return Stack(self.template, **self.parameters)


class CloudFormation(QueryService):
    def __init__(self, moto: MotoServer, clock: Clock) -> None:
        super().__init__(moto, clock)
        self.stacks: list[Deployment] = []
        self.sent: dict[str, str] = {}  # The parameters of the latest request that had any.
        self.change_sets: dict[str, Document] = {}
        self.failing: dict[str, str] = {}  # Resources that cannot be made or changed, and why.
        self.refused: dict[str, str] = {}  # The same, found out by the checks that come first.
        self.replaced: set[str] = set()  # Resources that any update would replace.
        self.objection: Callable[[Stack], dict[str, str]] = lambda _: {}  # More that fail.
        self._ids = count()

    @property
    def stack(self) -> Deployment:
        [stack] = (each for each in self.stacks if each.status != "DELETE_COMPLETE")
        return stack

    def client(self, service: str) -> Any:
        return boto_client(self.moto.url, service, "us-east-1")

    def make(self, name: str, template: Path, parameters: dict[str, str]) -> Deployment:
        """A stack that is up."""
        declared = load(template)["Parameters"]
        parameters = {name: str(each.get("Default")) for name, each in declared.items()} | parameters
        made = self.client("cloudformation").create_stack(
            StackName=name,
            TemplateBody=for_moto(template, **parameters),
            Parameters=as_parameters(parameters),
            Capabilities=["CAPABILITY_IAM"],
        )
        [in_moto] = self.client("cloudformation").describe_stacks(StackName=name)["Stacks"]
        outputs = {each["OutputKey"]: each["OutputValue"] for each in in_moto["Outputs"]}
        stack = Deployment(made["StackId"], name, template, parameters, "CREATE_COMPLETE", outputs)
        self._tell(stack, name, "CREATE_COMPLETE")
        self.stacks.append(stack)
        return stack

    def create_stack(self, call: Call) -> Reply:
        name, parameters = call.params["StackName"], self._checked(call)
        if self._find(name):
            raise AwsError("AlreadyExistsException", f"Stack [{name}] already exists")
        assert call.params["RetainExceptOnCreate"] == "true", "a failure would leave an empty store"
        self._require_code(parameters)
        stack = self.make(name, TEMPLATE, parameters)
        stack.events.clear()
        self._operate(stack, "CREATE", list(stack.evaluated.resources), stack.evaluated, lambda: None)
        return self.answer(call, StackId=stack.id)

    def create_change_set(self, call: Call) -> Reply:
        stack, parameters = self._stack(call), self._checked(call)
        if not stack.status.endswith("_COMPLETE") or stack.status == "ROLLBACK_COMPLETE":
            raise invalid(f"Stack:{stack.id} is in {stack.status} state and can not be updated.")
        old, new = stack.evaluated.resources, Stack(TEMPLATE, **parameters).resources
        actions = dict.fromkeys(new.keys() - old.keys(), "Add")
        actions |= dict.fromkeys(old.keys() - new.keys(), "Remove")
        actions |= {name: "Modify" for name in old.keys() & new.keys() if old[name] != new[name]}
        actions |= dict.fromkeys(self.replaced, "Modify")
        id = f"arn:aws:cloudformation:us-east-1:0:changeSet/{call.params['ChangeSetName']}/{next(self._ids)}"
        is_empty = not actions and parameters == stack.parameters
        self.change_sets[id] = {"stack": stack, "parameters": parameters, "actions": actions}
        self.change_sets[id] |= {"is_ready": False, "is_empty": is_empty}
        return self.answer(call, Id=id, StackId=stack.id)

    def describe_change_set(self, call: Call) -> Reply:
        change_set = self.change_sets[call.params["ChangeSetName"]]
        if not change_set["is_ready"]:
            change_set["is_ready"] = True
            return self.answer(call, Status="CREATE_PENDING")
        if change_set["is_empty"]:
            reason = "The submitted information didn't contain changes. Submit different information."
            return self.answer(call, Status="FAILED", StatusReason=reason)
        if self.refused:
            reason = "The following hook(s)/validation failed: [AWS::EarlyValidation::ResourceExistenceCheck]"
            return self.answer(call, Status="FAILED", StatusReason=reason)
        changes = [
            {"LogicalResourceId": name, "Action": action, "Replacement": str(name in self.replaced)}
            for name, action in sorted(change_set["actions"].items())
        ]
        page = paged(call, "Changes", [{"ResourceChange": each} for each in changes])
        return self.answer(call, Status="CREATE_COMPLETE", **page)

    def describe_events(self, call: Call) -> Reply:
        events = [
            {"LogicalResourceId": id, "ValidationStatusReason": why} for id, why in self.refused.items()
        ]
        return self.answer(call, OperationEvents=events)

    def delete_change_set(self, call: Call) -> Reply:
        del self.change_sets[call.params["ChangeSetName"]]
        return self.answer(call)

    def execute_change_set(self, call: Call) -> Reply:
        change_set = self.change_sets.pop(call.params["ChangeSetName"])
        assert change_set["is_ready"] and not change_set["is_empty"]
        stack, parameters = change_set["stack"], change_set["parameters"]
        self._require_code(parameters)
        new = Stack(TEMPLATE, **parameters)

        def succeed() -> None:
            # What moto chose at first stays. It would update even a resource whose condition is false.
            chosen = {name: value for name, value in stack.outputs.items() if "Agent" not in name}
            made_up = {"ButtonsRoleArn": "arn:aws:iam::123456789012:role/buttons"}
            values = {name: each["Value"] for name, each in new.outputs.items()}
            stack.outputs = {name: (values | made_up | chosen)[name] for name in values}
            stack.template, stack.parameters = TEMPLATE, parameters

        # The first look still shows the stack as it was.
        stack.steps.append(lambda: self._operate(stack, "UPDATE", list(change_set["actions"]), new, succeed))
        return self.answer(call)

    def delete_stack(self, call: Call) -> Reply:
        stack = self._stack(call)

        def succeed() -> None:
            self.client("cloudformation").delete_stack(StackName=stack.id)

        self._operate(stack, "DELETE", list(stack.evaluated.resources), None, succeed)
        return self.answer(call)

    def describe_stacks(self, call: Call) -> Reply:
        stack = self._find(call.params["StackName"])
        if not stack:
            return self.forward(call)  # For one that a test made there, and for the words of its refusal.
        described = {
            "StackId": stack.id,
            "StackStatus": stack.status,
            "Description": load(stack.template)["Description"],
            "Parameters": as_parameters(stack.parameters),
            "Outputs": [{"OutputKey": key, "OutputValue": value} for key, value in stack.outputs.items()],
        }
        if stack.steps:
            stack.steps.pop(0)()
        return self.answer(call, Stacks=[described])

    def describe_stack_events(self, call: Call) -> Reply:
        return self.answer(call, **paged(call, "StackEvents", self._stack(call).events[::-1]))

    def _operate(
        self, stack: Deployment, verb: str, resources: list[str], new: Stack | None, then: Callable[[], None]
    ) -> None:
        failing = self.failing | (self.objection(new) if new else {})
        failed = {name: why for name, why in failing.items() if name in resources}
        self._tell(stack, stack.name, f"{verb}_IN_PROGRESS", "User Initiated")

        def end() -> None:
            if self.refused:
                self._tell(stack, stack.name, "ROLLBACK_IN_PROGRESS", "Validation failed with 1 error(s).")
                self._tell(stack, stack.name, "ROLLBACK_COMPLETE")
                return
            for name in resources:
                self._tell(stack, name, f"{verb}_IN_PROGRESS")
            for name, why in failed.items():
                self._tell(stack, name, f"{verb}_FAILED", why)
            for name in (name for name in resources if name not in failed):
                cancelled = (f"{verb}_FAILED", f"Resource {verb.lower()} cancelled")
                self._tell(stack, name, *(cancelled if failed else (f"{verb}_COMPLETE", None)))
            if not failed:
                then()
            rolled_back = {"CREATE": "ROLLBACK_COMPLETE", "UPDATE": "UPDATE_ROLLBACK_COMPLETE"}
            status = rolled_back.get(verb, "DELETE_FAILED") if failed else f"{verb}_COMPLETE"
            self._tell(stack, stack.name, status)

        stack.steps.append(end)

    def _tell(self, stack: Deployment, resource: str, status: str, reason: str | None = None) -> None:
        is_stack = resource == stack.name
        stack.status = status if is_stack else stack.status
        event = {"EventId": next(self._ids), "LogicalResourceId": resource, "ResourceStatus": status}
        stack.events.append(
            event | {"ResourceStatusReason": reason, "ResourceType": STACK_TYPE if is_stack else "Other"}
        )

    def _checked(self, call: Call) -> dict[str, str]:
        url = _TEMPLATE_URL.fullmatch(call.params["TemplateURL"])
        assert url, "TemplateURL must be a supported URL"
        assert self.client("s3").get_object(Bucket=url[1], Key=url[2])["Body"].read() == TEMPLATE.read_bytes()
        if not {"CAPABILITY_IAM", "CAPABILITY_NAMED_IAM"} & {*given_list(call, "Capabilities")}:
            raise AwsError("InsufficientCapabilitiesException", "Requires capabilities : [CAPABILITY_IAM]")
        self.sent = given_parameters(call)
        return self.sent

    def _require_code(self, parameters: dict[str, str]) -> None:
        self.client("s3").head_object(Bucket=parameters["CodeBucket"], Key=parameters["CodeKey"])

    def _find(self, name: str) -> Deployment | None:
        """A deleted stack is found only by its id."""
        by_name = (each for each in self.stacks if each.name == name and each.status != "DELETE_COMPLETE")
        return next(by_name, None) or next((each for each in self.stacks if each.id == name), None)

    def _stack(self, call: Call) -> Deployment:
        if stack := self._find(call.params["StackName"]):
            return stack
        raise invalid(f"Stack with id {call.params['StackName']} does not exist")
