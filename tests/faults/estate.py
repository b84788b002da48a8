"""The resources of a scenario. Each starts as waste, knows its true condition, and can be spared."""

import json
import math
import random
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from harness.services.auto_scaling import VARIANT_COUNT
from harness.services.bucket import Contents, Version
from harness.services.disk import Disk
from harness.services.scaling_group import IN_SERVICE, STANDBY, Member, ScalingGroup
from harness.services.series import Interval, Series

from .account import MODEL, REGION, Account
from .fleet import LARGE, SMALL, ZONE, Box
from .record import GRACE, WATCH_VOLUMES_FOR, Condition, Kind, Subject

KEEP = {"gpusweep:keep": "true"}

_TRACKING = "TargetTrackingScalingPolicyConfiguration"


class Resource(ABC):
    kind: Kind
    rule: dict[str, Any]
    subject: Subject

    def __init__(self, account: Account, number: int) -> None:
        """`number` sets its name apart."""
        self.account = account
        self.clock = account.clock

    @property
    @abstractmethod
    def condition(self) -> Condition: ...

    @abstractmethod
    def ways_to_spare(self) -> list[Callable[[], object]]:
        """What its owner could do, after which gpusweep must leave it alone."""

    def vary(self, dice: random.Random) -> None:
        """Picks among the ways in which its owner might have set it up."""
        return

    def scale_in(self) -> None:
        """What auto scaling does to it in a quiet hour."""
        return

    @property
    def can_turn_back(self) -> bool:
        """Whether an action on it is part-way, and must be taken back if its owner objects now."""
        return False

    @property
    def stranded(self) -> list[str]:
        """Its parts that are at zero or may go there, and that a request would not bring back."""
        return []

    def series(self, namespace: str, metric: str, uptime: list[Interval], **dimensions: str) -> Series:
        return self.account.cloudwatch.publish(REGION, namespace, metric, dimensions, uptime)


def rule_for(name: str, resource: str, when: str, action: str, window: str, **more: Any) -> dict[str, Any]:
    settings = {"resource": resource, "when": when, "for": window, "action": action, "grace": f"{GRACE}s"}
    return {"name": name} | settings | more


def owners_tags(tags: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in tags.items() if key != "gpusweep:status" and key not in KEEP}


class IdleInstance(Resource):
    kind, type, pool = Kind.INSTANCE, SMALL, "idle"
    rule = rule_for("idle-gpus", "instance", "idle", "stop", "2h", select={"tags": {"pool": "idle"}})

    def __init__(self, account: Account, number: int) -> None:
        super().__init__(account, number)
        id = f"i-{number:017x}"
        self.subject = Subject(id, account.id, self.kind, id)
        uptime = [(self.clock.ago("60d"), math.inf)]
        self.box = account.fleet.boxes[id] = Box(id, self.type, uptime, {"pool": self.pool})
        card = {"InstanceId": id, "index": "0", "name": "NVIDIA T4g", "arch": "Turing"}
        self.gpu = self.series("CWAgent", "nvidia_smi_utilization_gpu", uptime, **card).set(0)
        self.series("CWAgent", "nvidia_smi_memory_used", uptime, **card).set(4000)
        self.cpu = self.series("AWS/EC2", "CPUUtilization", uptime, InstanceId=id).set(0.1)
        for name in ("NetworkIn", "NetworkOut"):
            self.series("AWS/EC2", name, uptime, InstanceId=id).set(10_000)

    @property
    def condition(self) -> Condition:
        known = {"running": Condition.WHOLE, "stopped": Condition.RECLAIMED}
        return known.get(self.box.state, Condition.BETWEEN)

    def ways_to_spare(self) -> list[Callable[[], object]]:
        return [
            lambda: self.box.tags.update(KEEP),
            lambda: setattr(self.box, "stop_protected", True),
            lambda: self.gpu.set(80, ago="5m"),
            lambda: self.cpu.set(70, ago="15m"),
        ]


class OversizedInstance(IdleInstance):
    kind, type, pool = Kind.OVERSIZED, LARGE, "large"
    rule = rule_for(
        "too-large", "instance", "oversized", "downsize", "3d", select={"tags": {"pool": "large"}}
    )

    def __init__(self, account: Account, number: int) -> None:
        super().__init__(account, number)
        self.gpu.set(40).set(0, ago="2h")
        self.series("CWAgent", "mem_used_percent", self.box.uptime, InstanceId=self.box.id).set(4)

    @property
    def condition(self) -> Condition:
        if self.box.state != "running":
            return Condition.BETWEEN
        return Condition.WHOLE if self.box.type == LARGE else Condition.RECLAIMED


class IdleGroup(Resource):
    """At its minimum, with a scale-in alarm that takes a member as soon as it may."""

    kind = Kind.GROUP
    rule = rule_for("idle-groups", "group", "idle", "scale-down", "2h")

    def __init__(self, account: Account, number: int) -> None:
        super().__init__(account, number)
        name = f"workers-{number}-gpu"
        self._members = [IdleInstance(account, 100 * number + place) for place in range(2)]
        for member in self._members:
            member.box.tags = {"aws:autoscaling:groupName": name}
        listed = {member.box.id: Member(ZONE) for member in self._members}
        self.subject = Subject(name, account.id, self.kind, name, frozenset(listed))
        self._live = account.scaling_groups.groups[REGION, name] = ScalingGroup(
            name, REGION, SMALL, account.fleet, self.clock.ago("60d"), [ZONE], listed, 2, 2, 4
        )
        self._live.scale_in_alarm = True

    @property
    def condition(self) -> Condition:
        live = self._live
        if live.terminated or live.launched or live.suspended:
            return Condition.BETWEEN
        states = {(live.members[each.box.id].state, each.box.state) for each in self._members}
        known = {
            (2, 2, (IN_SERVICE, "running")): Condition.WHOLE,
            (0, 0, (STANDBY, "stopped")): Condition.RECLAIMED,
        }
        found = known.get((live.minimum, live.desired, states.pop()), Condition.BETWEEN)
        return Condition.BETWEEN if states else found

    def ways_to_spare(self) -> list[Callable[[], object]]:
        return [lambda: self._live.tags.update(KEEP), *self._members[-1].ways_to_spare()]


class IdleEndpoint(Resource):
    """Auto-scaled, and at another count than its config's, so that undo has several steps."""

    kind = Kind.ENDPOINT
    rule = rule_for("idle-endpoints", "endpoint", "idle", "delete", "2h", select={"tags": {"team": "search"}})

    def __init__(self, account: Account, number: int) -> None:
        super().__init__(account, number)
        name = f"search-{number}-prod"
        self.subject = Subject(name, account.id, self.kind, name)
        variant = {"VariantName": "main", "ModelName": MODEL, "InstanceType": "ml.g5.xlarge"}
        variants = [variant | {"InitialInstanceCount": 1}]
        named = {"EndpointConfigName": f"{name}-v1"}
        account.as_owner("sagemaker", "CreateEndpointConfig", **named, ProductionVariants=variants)
        tags = [{"Key": "team", "Value": "search"}]
        account.as_owner("sagemaker", "CreateEndpoint", **named, EndpointName=name, Tags=tags)
        live = account.sagemaker.endpoints[REGION, name]
        live.created = live.modified = self.clock.ago("60d")
        live.uptime[:] = [(live.created, math.inf)]
        live.counts["main"] = 2
        self._arn, self._target = live.arn, live.resource_id("main")
        target = {"ServiceNamespace": "sagemaker", "ScalableDimension": VARIANT_COUNT}
        target["ResourceId"] = self._target
        scaling = "application-autoscaling"
        account.as_owner(scaling, "RegisterScalableTarget", **target, MinCapacity=1, MaxCapacity=4)
        requests = {"PredefinedMetricType": "SageMakerVariantInvocationsPerInstance"}
        tracking = {"TargetValue": 70.5, "PredefinedMetricSpecification": requests}
        policy = {"PolicyName": "requests", "PolicyType": "TargetTrackingScaling", _TRACKING: tracking}
        account.as_owner(scaling, "PutScalingPolicy", **target, **policy)

        where = {"EndpointName": name, "VariantName": "main"}
        for metric in ("CPUUtilization", "MemoryUtilization", "GPUUtilization", "GPUMemoryUtilization"):
            self.series("/aws/sagemaker/Endpoints", metric, live.uptime, **where).set(0.5)
        self._traffic = self.series("AWS/SageMaker", "Invocations", live.uptime, **where).set(0)
        self._as_made = self._settings()

    @property
    def condition(self) -> Condition:
        if (REGION, self.subject.id) not in self.account.sagemaker.endpoints:
            return Condition.RECLAIMED
        return Condition.WHOLE if self._settings() == self._as_made else Condition.BETWEEN

    def ways_to_spare(self) -> list[Callable[[], object]]:
        return [
            lambda: self.account.sagemaker.tags[self._arn].update(KEEP),
            lambda: self._traffic.set(3, ago="5m"),
        ]

    def _settings(self) -> str:
        sagemaker = self.account.sagemaker
        live = sagemaker.endpoints[REGION, self.subject.id]
        target = sagemaker.scaling.targets.get((REGION, self._target))
        scaling = target and [
            [target.described[bound] for bound in ("MinCapacity", "MaxCapacity")],
            {name: each[_TRACKING] for name, each in target.policies.items()},
        ]
        tags = owners_tags(sagemaker.tags[self._arn])
        return json.dumps(
            [live.status, live.config, live.counts, live.weights, tags, scaling], sort_keys=True
        )


class OrphanedVolume(Resource):
    kind = Kind.VOLUME
    rule = rule_for("orphans", "volume", "orphaned", "delete", f"{WATCH_VOLUMES_FOR}s")

    def __init__(self, account: Account, number: int) -> None:
        super().__init__(account, number)
        id = f"vol-{number:017x}"
        self.subject = Subject(id, account.id, self.kind, id)
        self._disk = Disk(ZONE, self.clock.ago("400d"), iops=6000, tags={"team": "vision"}, id=id)
        self._as_made = self._settings(self._disk)
        account.ebs.disks[id] = self._disk

    @property
    def condition(self) -> Condition:
        copies = [disk for disk in self.account.ebs.disks.values() if disk.data == self._disk.data]
        if not copies:
            return Condition.RECLAIMED
        return Condition.WHOLE if list(map(self._settings, copies)) == [self._as_made] else Condition.BETWEEN

    def ways_to_spare(self) -> list[Callable[[], object]]:
        return [lambda: self._disk.tags.update(KEEP), lambda: attach(self._disk, self.clock.now())]

    def _settings(self, disk: Disk) -> Disk:
        return replace(
            disk,
            id="",
            created=0,
            source=None,
            state="",
            instance=None,
            attached=[],
            tags=owners_tags(disk.tags),
        )


def attach(disk: Disk, now: float) -> None:
    disk.state, disk.instance = "in-use", "i-0123456789abcdef0"
    disk.attached.append((now, math.inf))


def _runs_bucket(account: Account) -> str:
    return f"ml-runs-{account.id}"


class StaleCheckpoint(Resource):
    """The older of a run's two. The newer is no subject, so any call that deletes from it is wrong."""

    kind = Kind.CHECKPOINT
    rule = rule_for("stale", "checkpoint", "stale", "delete", "30d", keep_last=1)

    def __init__(self, account: Account, number: int) -> None:
        super().__init__(account, number)
        bucket = _runs_bucket(account)
        self._bucket = account.buckets.contents.setdefault(bucket, Contents(owner=account.id))
        self._run = f"run-{number}"
        self._as_made = self._write(100, "91d")
        self._write(1000, "90d")
        address = f"s3://{bucket}/{self._run}/"
        keys = frozenset(self._as_made)
        self.subject = Subject(f"{address}checkpoint-100", account.id, self.kind, address, keys)

    @property
    def condition(self) -> Condition:
        live = {key: version.etag for key in self._as_made if (version := self._bucket.current(key))}
        if not live:
            return Condition.RECLAIMED
        return Condition.WHOLE if live == self._as_made else Condition.BETWEEN

    def ways_to_spare(self) -> list[Callable[[], object]]:
        weights = self._bucket.live()[f"{self._run}/checkpoint-100/model.safetensors"]
        return [
            lambda: self._put(".gpusweep-keep", b"", "0s"),
            lambda: self._put("best", b"checkpoint-100\n", "0s"),
            lambda: weights.tags.update(KEEP),
        ]

    def _write(self, step: int, age: str) -> dict[str, str]:
        files = {"model.safetensors": b"weights", "trainer_state.json": b'{"best_model_checkpoint": null}'}
        return dict(self._put(f"checkpoint-{step}/{name}", body, age) for name, body in files.items())

    def _put(self, name: str, body: bytes, age: str) -> tuple[str, str]:
        key = f"{self._run}/{name}"
        return key, self._bucket.add(key, Version(self.clock.ago(age), len(body), body)).etag


def rules(resources: list[Resource]) -> list[dict[str, Any]]:
    buckets = {_runs_bucket(each.account) for each in resources if isinstance(each, StaleCheckpoint)}
    under = {"under": [f"s3://{bucket}/" for bucket in sorted(buckets)]}
    by_name = {each.rule["name"]: each.rule for each in resources}
    return [rule | under if rule["resource"] == "checkpoint" else rule for rule in by_name.values()]
