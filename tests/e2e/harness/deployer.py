"""Runs the scripts in infra/tools against moto."""

import json
import re
import subprocess
import sys
import zipfile
from dataclasses import replace
from urllib.parse import parse_qsl, urlencode

from .loopback import Loopback, Reply
from .moto_server import ACCOUNT, boto_client
from .processes import REPOSITORY, binary
from .stack import TEMPLATE, Stack, load

CODE_BUCKET = f"gpusweep-code-{ACCOUNT}-us-east-1"
ELF_MACHINES = {"x86_64": 62, "arm64": 183}


def program(architecture):
    return b"\x7fELF".ljust(18, b"\0") + ELF_MACHINES[architecture].to_bytes(2, "little")


def script(name, *arguments, env=None):
    command = [sys.executable, REPOSITORY / f"infra/tools/{name}.py", *arguments]
    return subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def for_moto(path, **parameters):
    """moto keeps `AWS::NoValue` in a list, where CloudFormation drops it, and makes no Function URL."""
    stack = Stack(path, **parameters)

    def is_dropped(item):
        match item:
            case {"Fn::If": [condition, _, {"Ref": "AWS::NoValue"}]}:
                return not stack.holds(condition)
        return False

    def pruned(node):
        if isinstance(node, list):
            return [pruned(item) for item in node if not is_dropped(item)]
        return {key: pruned(value) for key, value in node.items()} if isinstance(node, dict) else node

    template = pruned(load(path))
    if "ButtonsEndpoint" in template["Resources"]:
        del template["Resources"]["ButtonsEndpoint"], template["Outputs"]["ButtonsUrl"]
    # It also updates a resource whose condition is false, if a parameter that it uses has changed.
    template["Resources"] = {
        name: each for name, each in template["Resources"].items() if name in stack.resources
    }
    return json.dumps(template)


class Deployer:
    """Runs the scripts against moto. `replies` holds answers, by action, that moto never gives."""

    def __init__(self, world, moto):
        self.world, self.moto, self.replies = world, moto, {}
        self.unreserved_concurrency = 1000  # None if the caller may not ask.
        self.reserved = 0
        self.server = Loopback(self._handle)
        self.zip = world.folder / "bootstrap.zip"
        self.build("x86_64")
        self.agent = world.folder / "gpusweep-agent.tar.gz"
        self.agent.write_bytes(b"a release")

    def build(self, architecture):
        with zipfile.ZipFile(self.zip, "w") as archive:
            archive.writestr(zipfile.ZipInfo("bootstrap"), program(architecture))

    def client(self, service):
        return boto_client(self.moto.url, service, "us-east-1")

    def run(self, name, *arguments, code=0):
        ran = script(name, *arguments, env=self.world.env | {"AWS_ENDPOINT_URL": self.server.url})
        assert ran.returncode == code and "Traceback" not in ran.stdout, ran.stdout
        return ran.stdout

    def deploy(self, *arguments, code=0):
        built = ("--gpusweep", binary("gpusweep"), "--zip", self.zip, "--agent", self.agent)
        return self.run("deploy", *built, *arguments, code=code)

    @property
    def buckets(self):
        return {each["Name"] for each in self.client("s3").list_buckets()["Buckets"]}

    @property
    def outputs(self):
        [stack] = self.client("cloudformation").describe_stacks(StackName="gpusweep")["Stacks"]
        return {each["OutputKey"]: each["OutputValue"] for each in stack["Outputs"]}

    def _account_settings(self):
        if self.unreserved_concurrency is None:
            return Reply(403, b'{"Message": "Not authorized"}', {"x-amzn-errortype": "AccessDeniedException"})
        limits = {"UnreservedConcurrentExecutions": self.unreserved_concurrency}
        return Reply(200, json.dumps({"AccountLimit": limits}).encode())

    def _reserve(self, stack):
        """Lambda refuses a reservation that would leave fewer than 100, or than a smaller quota."""
        functions = stack.of_type("AWS::Lambda::Function")
        more = sum(int(each.get("ReservedConcurrentExecutions", 0)) for each in functions) - self.reserved
        if self.unreserved_concurrency is not None:
            if more > 0 and self.unreserved_concurrency - more < 100:
                return error("It decreases account's UnreservedConcurrentExecution below its minimum value")
            self.unreserved_concurrency -= more
        self.reserved += more
        return None

    def _handle(self, request):
        if "/account-settings" in request.target:
            return self._account_settings()
        form = dict(parse_qsl(request.body.decode("latin-1"), keep_blank_values=True))
        if form.get("Action") in ("CreateStack", "UpdateStack"):
            names = [key for key in form if key.endswith(".ParameterKey")]
            self.sent = {form[key]: form.get(key.replace("Key", "Value"), "") for key in names}
            bucket, key = form.pop("TemplateURL").removeprefix(f"{self.server.url}/").split("/", 1)
            uploaded = self.client("s3").get_object(Bucket=bucket, Key=key)["Body"].read()
            assert uploaded == TEMPLATE.read_bytes() and "TemplateBody" not in form
            if refusal := self._reserve(Stack(**self.sent)):
                return refusal
            form["TemplateBody"] = for_moto(TEMPLATE, **self.sent)
            request = replace(request, body=urlencode(form).encode())
        scripted = self.replies.get(form.get("Action"))
        reply = scripted(request) if scripted else self.moto.send(request)
        if form.get("Action") == "DescribeStacks":  # moto prints a list as Python does.
            return Reply(reply.status, re.sub(rb"\[(?:'|&#39;)(.*?)(?:'|&#39;)\]", _joined, reply.body))
        return reply


def _joined(found):
    return re.sub(rb"(?:'|&#39;), (?:'|&#39;)", b",", found[1])


def error(message):
    cause = f"<Code>ValidationError</Code><Message>{message}</Message>"
    return Reply(400, f"<ErrorResponse><Error>{cause}</Error></ErrorResponse>".encode())
