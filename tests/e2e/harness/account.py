"""One account's regional services, and the calls that the binaries have made in it."""

import json
import re
from dataclasses import replace

from .calls import AwsError, Call
from .clock import Clock
from .loopback import Reply
from .moto_server import ACCOUNT, MotoServer, boto_client
from .services.cloudwatch import CloudWatch
from .services.ebs import Ebs
from .services.ec2_resizing import ResizingEc2
from .services.eks import Eks
from .services.kms import Kms
from .services.notebooks import Notebooks
from .services.other_compute import OtherCompute
from .services.promql import PromQl
from .services.run_command import RunCommand
from .services.sagemaker import SageMaker
from .services.scaling_groups import ScalingGroups
from .services.service import JsonService, Service
from .services.training_jobs import TrainingJobs

_WRITE_OWN_ARNS = ("application-autoscaling", "autoscaling", "ec2", "kms", "sagemaker")


class Account:
    def __init__(self, id: str, moto: MotoServer, clock: Clock, log: list[Call]) -> None:
        self.id = id
        self.moto = moto = moto.as_account(id)
        self.ec2 = ResizingEc2(moto, clock)
        self.scaling_groups = ScalingGroups(moto, clock)
        self.eks = Eks(moto, clock)
        self.kms = Kms(moto, clock)
        self.cloudwatch = CloudWatch(moto, clock)
        self.promql = PromQl(moto, clock)
        self.sagemaker = SageMaker(moto, clock, self.cloudwatch.alarms)
        self.ebs = Ebs(self.ec2)
        self.other_compute = OtherCompute(moto, clock)
        self.notebooks = Notebooks(moto, clock)
        self.run_command = RunCommand(self.ec2)
        self.training_jobs = TrainingJobs(moto, clock)
        # By the name in a request's signature.
        self.services: dict[str, Service] = {
            "application-autoscaling": self.sagemaker.scaling,
            "autoscaling": self.scaling_groups,
            "ec2": self.ec2,
            "eks": self.eks,
            "kms": self.kms,
            "monitoring": self.cloudwatch,
            "sagemaker": self.sagemaker,
            "ssm": JsonService(moto, clock),
        }
        # Each serves the calls that it `claims` of a service above.
        self.parts: list[Service] = [
            self.ebs,
            self.other_compute,
            self.notebooks,
            self.run_command,
            self.training_jobs,
        ]
        self._log = log

    def calls(self, action: str | None = None, *, mentioning: str | None = None) -> list[Call]:
        return [call for call in self._log if call.matches(action, account=self.id, mentioning=mentioning)]

    def serve(self, service: Service, call: Call, partition: str) -> Reply:
        """A group's controller has its turn on each side of every call."""
        self.scaling_groups.control()
        reply = self._serve_as_own(service, call, partition)
        self.scaling_groups.control()
        return reply

    def _serve_as_own(self, service: Service, call: Call, partition: str) -> Reply:
        """The stand-ins write every ARN and owner as `ACCOUNT`'s in `aws`; this makes them this account's."""
        names = {ACCOUNT: self.id, "arn:aws:": f"arn:{partition}:"}
        names = {usual: own for usual, own in names.items() if usual != own}
        if not names or call.service not in _WRITE_OWN_ARNS:
            return _answer(service, call)
        # Both ways, so that an ARN of the wrong account or partition names nothing.
        swaps = names | {own: usual for usual, own in names.items()}
        params = re.sub("|".join(swaps), lambda name: swaps[name[0]], json.dumps(call.params))
        reply = _answer(service, replace(call, params=json.loads(params)))
        for usual, own in names.items():
            reply.body = reply.body.replace(usual.encode(), own.encode())
        return reply

    def tags_of(self, resource: str, region: str) -> dict[str, str]:
        """From an EC2 id, or a group's or SageMaker's ARN. What does not exist has none."""
        if group := self.scaling_groups.groups.get((region, resource.partition("GroupName/")[2])):
            return group.tags
        if stored := self.ebs.disks.get(resource) or self.ebs.snapshots.get(resource):
            return stored.tags
        if resource in self.ec2.machines:
            ec2 = boto_client(self.moto.url, "ec2", region, account=self.id)
            found = ec2.describe_tags(Filters=[{"Name": "resource-id", "Values": [resource]}])["Tags"]
            return {tag["Key"]: tag["Value"] for tag in found} | self.ec2.machines[resource].aws_tags
        return self.sagemaker.tags.get(f"arn:aws:sagemaker:{region}:{ACCOUNT}:{resource.split(':')[-1]}", {})


def _answer(service: Service, call: Call) -> Reply:
    try:
        return service.serve(call)
    except AwsError as error:
        return service.error_reply(error)
