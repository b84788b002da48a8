"""Runs `gpusweep deploy` and `undeploy` as an administrator would, and the function that they deploy."""

import json
import subprocess
import sys
import threading
import zipfile
from dataclasses import replace

from .calls import AwsError, Call
from .loopback import Loopback, Reply
from .moto_server import ACCOUNT, OWNER_KEY, boto_client
from .processes import REPOSITORY
from .services.cloudformation import CloudFormation
from .services.stack_sets import StackSets
from .stack import TEMPLATE, Stack
from .tenant import HOME_REGION

CODE_BUCKET = f"gpusweep-code-{ACCOUNT}-us-east-1"
RELEASED = REPOSITORY / "tests/formats/stack-v1"
DENIED = Reply(403, b'{"Message": "Not authorized"}', {"x-amzn-errortype": "AccessDeniedException"})
ELF_MACHINES = {"x86_64": 62, "arm64": 183}


def program(architecture):
    return b"\x7fELF".ljust(18, b"\0") + ELF_MACHINES[architecture].to_bytes(2, "little")


def script(name, *arguments):
    command = [sys.executable, REPOSITORY / f"infra/tools/{name}.py", *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


class Deployer:
    """The endpoint that the command calls. `replies` holds answers, by action, in place of the usual ones."""

    def __init__(self, world, moto):
        self.world, self.moto, self.replies = world, moto, {}
        self.cloudformation = CloudFormation(moto, world.clock)
        self.cloudformation.objection = self._reserve
        self.stack_sets = StackSets(moto, world.clock, world.aws.organizations)
        self.unreserved_concurrency = 1000  # None if the caller may not ask.
        self.reserved = 0
        self.runs_function = False  # Otherwise each sweep is empty, which is quicker.
        self.may_invoke = True
        self.after_each_invocation = lambda: None
        self.actions = []  # What CloudFormation was asked.
        self._one_start = threading.Lock()
        self.server = Loopback(self._handle)
        self.zip = world.folder / "gpusweep-lambda.zip"
        self.build("x86_64")
        self.agent = world.folder / "gpusweep-agent.tar.gz"
        self.agent.write_bytes(b"a release")
        world.aws.ec2.regions = [HOME_REGION]

    def build(self, architecture):
        with zipfile.ZipFile(self.zip, "w") as archive:
            archive.writestr(zipfile.ZipInfo("bootstrap"), program(architecture), zipfile.ZIP_DEFLATED)

    def client(self, service):
        return boto_client(self.moto.url, service, HOME_REGION)

    def run(self, *arguments, code=0, stdin=""):
        process = self.world.spawn(*arguments, stdin=stdin, env={"AWS_ENDPOINT_URL": self.server.url})
        return process.wait().expect(code).text

    def deploy(self, *arguments, code=0, answer=None):
        """Takes NAME=VALUE without its `--set`."""
        words = [
            each for word in map(str, arguments) for each in (["--set", word] if "=" in word else [word])
        ]
        for flag, path in (("--zip", self.zip), ("--agent", self.agent)):
            words += [] if flag in words else [flag, path]
        return self.run(
            "deploy", *words, *([] if answer is not None else ["--yes"]), code=code, stdin=answer or ""
        )

    def release_stack(self, **parameters):
        """A stack as the first release's `make deploy` left it."""
        self.client("s3").create_bucket(Bucket=CODE_BUCKET)
        key = "gpusweep/gpusweep/0123456789abcdef/bootstrap.zip"
        self.client("s3").put_object(Bucket=CODE_BUCKET, Key=key, Body=self.zip.read_bytes())
        code = {"CodeBucket": CODE_BUCKET, "CodeKey": key}
        return self.cloudformation.make("gpusweep", RELEASED / "template.yaml", code | parameters)

    @property
    def sent(self):
        return self.cloudformation.sent

    @property
    def stack(self):
        return self.cloudformation.stack

    @property
    def buckets(self):
        return {each["Name"] for each in self.client("s3").list_buckets()["Buckets"]}

    @property
    def outputs(self):
        return self.stack.outputs

    def invoke(self, event):
        """The built function, with the variables that the stack gives it."""
        variables = Stack(TEMPLATE, **self.stack.parameters).variables()
        usual, self.world.env = self.world.env, self.world.env | variables
        self.world.env["GPUSWEEP_STATE"] = self.outputs["Store"]
        try:
            function = self.world.function()
        finally:
            self.world.env = usual
        invocation = function.invoke(event)
        function.stop()
        return invocation

    def _reserve(self, stack):
        """Lambda refuses a reservation that would leave fewer than 100, or than a smaller quota."""
        functions = stack.of_type("AWS::Lambda::Function")
        more = sum(int(each.get("ReservedConcurrentExecutions", 0)) for each in functions) - self.reserved
        if self.unreserved_concurrency is not None:
            if more > 0 and self.unreserved_concurrency - more < 100:
                return {"ButtonsFunction": "It decreases UnreservedConcurrentExecution below its minimum"}
            self.unreserved_concurrency -= more
        self.reserved += more
        return {}

    def _lambda(self, request):
        if request.target.endswith("/invocations"):
            assert f"/functions/{self.outputs['FunctionName']}/" in request.target
            return self._invoked(json.loads(request.body)) if self.may_invoke else DENIED
        assert "/account-settings" in request.target
        if self.unreserved_concurrency is None:
            return DENIED
        limits = {"UnreservedConcurrentExecutions": self.unreserved_concurrency}
        return Reply(200, json.dumps({"AccountLimit": limits}).encode())

    def _invoked(self, event):
        if self.stack.template != TEMPLATE:  # The released function's answer to a step that it lacks.
            failure = {"errorMessage": 'the event\'s `step` is "wind-down": use plan, scope or merge'}
            return Reply(200, json.dumps(failure).encode(), {"x-amz-function-error": "Unhandled"})
        if not self.runs_function:
            return Reply(200, json.dumps(self._empty_sweep(event)).encode())
        with self._one_start:
            invocation = self.invoke(event)
            self.after_each_invocation()
        headers = {"x-amz-function-error": "Unhandled"} if invocation.failed else {}
        return Reply(200, json.dumps(invocation.payload).encode(), headers)

    def _empty_sweep(self, event):
        assert event.get("step") != "wind-down", "set runs_function"
        if event.get("step") != "plan":
            return {"errors": 0, "findings": 0, "totals": {}, "page": None}
        bucket = self.outputs["Store"].split("/")[2]
        self.client("s3").put_object(Bucket=bucket, Key="scopes.json", Body=b"[]")
        return {"run_id": "none", "bucket": bucket, "key": "scopes.json"}

    def _handle(self, request):
        key, _, region, service, *_ = request.headers["authorization"].split("Credential=")[1].split("/")
        if service == "lambda":
            return self._lambda(request)
        action, params = (
            self.cloudformation.parse(request) if service in ("cloudformation", "ec2") else ("", {})
        )
        if scripted := self.replies.get(action):
            return scripted(request)
        if service == "cloudformation":
            return self.serve(Call(service, action, region, params, request, ACCOUNT, key))
        if service == "iam":
            return self.moto.send(request)
        # Its own calls need no grant of gpusweep's. Those under a member's role are a sweep's.
        is_own = self.world.aws.sts.session(key).role.account == ACCOUNT
        signature = request.headers["authorization"].replace(key, OWNER_KEY if is_own else key)
        return self.world.aws.handle(replace(request, headers=request.headers | {"authorization": signature}))

    def serve(self, call):
        self.actions.append(call.action)
        service = self.stack_sets if self.stack_sets.claims(call) else self.cloudformation
        try:
            return service.serve(call)
        except AwsError as error:
            return service.error_reply(error)
