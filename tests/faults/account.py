"""Accounts in one region: the end-to-end suite's stand-ins, and small ones for what it asks of moto."""

import re
from typing import Any

from harness.calls import AwsError, Call
from harness.clock import Clock
from harness.iam.identities import MEMBER_ROLE, Role
from harness.loopback import Reply, Request
from harness.moto_server import ACCOUNT, MotoServer
from harness.services.bucket import Contents, Version
from harness.services.cloudwatch import CloudWatch
from harness.services.deployment import arn
from harness.services.ebs import Ebs
from harness.services.notebooks import Notebooks
from harness.services.s3_buckets import Buckets
from harness.services.sagemaker import SageMaker
from harness.services.scaling_groups import ScalingGroups
from harness.services.service import JsonService, Service
from harness.services.sts import Sts
from harness.services.training_jobs import TrainingJobs

from .fleet import Fleet
from .record import STORE_BUCKET

REGION = "us-east-1"
MODEL = "ranker"
MEMBERS = ("222222222222", "333333333333")

_SIGNED_FOR = re.compile(r"Credential=(\w+)/\d{8}/([^/]+)/([^/]+)/aws4_request")


class _NoMoto(MotoServer):
    def __init__(self) -> None:
        pass

    def send(self, request: Request, *args: Any, **settings: Any) -> Reply:
        raise NotImplementedError(f"no stand-in serves {request.target} {request.body[:200]!r}")

    def instance_type(self, name: str) -> dict[str, Any]:
        """Every endpoint here has GPUs."""
        return {"GpuInfo": {}}


class _ClosedPriceList(JsonService):
    def get_products(self, call: Call) -> Reply:
        raise AwsError(*self.denied)


class _SageMakerWithOneModel(SageMaker):
    _MODEL = {"ModelName": MODEL, "ModelArn": arn(REGION, "model", MODEL), "CreationTime": 1_700_000_000}

    def create_model(self, call: Call) -> Reply:
        return self.answer(call, ModelArn=self._MODEL["ModelArn"])

    def list_models(self, call: Call) -> Reply:
        return self.answer(call, Models=[self._MODEL])

    def describe_model(self, call: Call) -> Reply:
        return self.answer(call, **self._MODEL, PrimaryContainer={"Image": "serving:1"})

    def _require_models(self, call: Call, config: dict[str, Any]) -> None:
        """Nobody deletes the model."""


class _WritableBuckets(Buckets):
    def put_object(self, call: Call) -> Reply:
        bucket, key = self.contents[call.params["Bucket"]], call.params["Key"]
        current, expected = bucket.current(key), call.params.get("if-match")
        if expected and not current:
            raise AwsError("NoSuchKey", "The specified key does not exist.", 404)
        if current and ("if-none-match" in call.params or expected not in (None, current.etag)):
            raise AwsError("PreconditionFailed", "At least one of the pre-conditions did not hold", 412)
        body = call.request.body
        return Reply(headers={"etag": bucket.add(key, Version(self.clock.now(), len(body), body)).etag})


class Account:
    def __init__(self, id: str, clock: Clock, buckets: Buckets) -> None:
        moto = _NoMoto()
        self.id = id
        self.clock = clock
        self.fleet = Fleet(moto, clock)
        self.ebs = Ebs(self.fleet)
        self.scaling_groups = ScalingGroups(moto, clock)
        self.cloudwatch = CloudWatch(moto, clock)
        self.sagemaker = _SageMakerWithOneModel(moto, clock, self.cloudwatch.alarms)
        self.notebooks = Notebooks(moto, clock)
        self.buckets = buckets
        self._training_jobs = TrainingJobs(moto, clock)
        self.services: dict[str, Service] = {
            "application-autoscaling": self.sagemaker.scaling,
            "autoscaling": self.scaling_groups,
            "ec2": self.fleet,
            "monitoring": self.cloudwatch,
            "pricing": _ClosedPriceList(moto, clock),
            "s3": self.buckets,
            "sagemaker": self.sagemaker,
        }

    def part_for(self, call: Call) -> Service | None:
        parts = (self.ebs, self.notebooks, self._training_jobs)
        return next((part for part in parts if part.claims(call)), None)

    def as_owner(self, service: str, action: str, **params: Any) -> Reply:
        """Makes a call, unseen by the proxy."""
        request = Request("POST", "/", {}, b"")
        return self.services[service].serve(
            Call(service, action, REGION, params, request, self.id, "", by_owner=True)
        )

    def settle(self) -> None:
        """Ends every stop, start, move, snapshot and deployment that is under way."""
        self.fleet.settle()
        self.sagemaker.settle()
        for notebook in self.notebooks.instances.values():
            self.notebooks.settle(notebook)
        for group in self.scaling_groups.groups.values():
            group.settle()
        for snapshot in self.ebs.snapshots.values():
            snapshot.state = "completed"


class Organization:
    """The sweeper's account, which has the store, and any members. A call reaches the account of its key."""

    def __init__(self, clock: Clock, members: tuple[str, ...]) -> None:
        self.clock = clock
        buckets = _WritableBuckets(_NoMoto(), clock)
        self.store = buckets.contents[STORE_BUCKET] = Contents(versioning=None)
        self.accounts = {id: Account(id, clock, buckets) for id in (ACCOUNT, *members)}
        self._sts = Sts(_NoMoto(), clock)
        self._sts.roles += [Role(id, MEMBER_ROLE, trusts_sweeper=True) for id in members]

    def route(self, request: Request) -> tuple[Service, Call]:
        signed = _SIGNED_FOR.search(request.headers.get("authorization", ""))
        if not signed:
            raise ValueError(f"unsigned request: {request.method} {request.target}")
        key, region, name = signed.groups()
        account = self.accounts[self._sts.session(key).role.account]
        service = self._sts if name == "sts" else account.services[name]
        action, params = service.parse(request)
        call = Call(name, action, region, params, request, account=account.id, key=key)
        return account.part_for(call) or service, call

    def serve(self, service: Service, call: Call) -> Reply:
        try:
            return service.serve(call)
        except AwsError as error:
            return service.error_reply(error)
        finally:
            self.accounts[call.account].scaling_groups.control()

    def stored(self) -> dict[str, bytes]:
        return {key: version.body or b"" for key, version in self.store.live().items()}
