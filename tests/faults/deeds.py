"""The changes that the binaries asked for, read from their calls and the stand-ins' replies."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from .fleet import SMALL
from .record import Exchange, Kind, Record, Run, Subject

_TAGGING = ("CreateTags", "AddTags", "CreateOrUpdateTags", "DeleteTags")
# By action: the parameter that names the resource, and whether the call takes something away.
_CHANGES = {
    "StopInstances": ("InstanceId.1", True),
    "StartInstances": ("InstanceId.1", False),
    "EnterStandby": ("AutoScalingGroupName", True),
    "ExitStandby": ("AutoScalingGroupName", False),
    "SuspendProcesses": ("AutoScalingGroupName", False),
    "ResumeProcesses": ("AutoScalingGroupName", False),
    "DeleteEndpoint": ("EndpointName", True),
    "CreateEndpoint": ("EndpointName", False),
    "StopNotebookInstance": ("NotebookInstanceName", True),
    "StartNotebookInstance": ("NotebookInstanceName", False),
    "CreateSnapshot": ("VolumeId", True),
    "DeleteVolume": ("VolumeId", True),
}
# These set an endpoint's settings to given values, so a second call changes nothing.
_SCALING = ("RegisterScalableTarget", "PutScalingPolicy")
_SETTINGS = ("UpdateEndpointWeightsAndCapacities", *_SCALING)

ALLOW_ZERO = "allow zero"
_OWN_POLICIES = ("gpusweep-wake", "gpusweep-scale-in")
_OWN_ALARMS = "gpusweep-wake/"


@dataclass(eq=False)
class Deed:
    run: Run
    exchange: Exchange
    subject: Subject | None  # None: something that no rule was meant to touch, or another account's.
    step: str
    takes: bool
    counts: bool  # Whether it took effect, and would be a repeat if it did so again.

    def __str__(self) -> str:
        return f"{self.run}: {self.step} on {self.subject.id if self.subject else self.exchange.params}"


def deeds(record: Record) -> list[Deed]:
    """Every attempt, in order, whether or not the proxy let it through."""
    names = {name: subject for subject in record.subjects for name in (subject.id, *subject.keys)}
    units = {key for each in record.subjects if each.kind == Kind.TO_ZERO for key in each.keys}
    volumes_made: set[str] = set()
    endpoints_deleted: set[str] = set()
    found = []
    for run in record.runs:
        for exchange in run.exchanges:
            if steps := [each for each in _zero_steps(exchange) if each[0] in units]:
                for unit, step, takes in steps:
                    owner = names[unit] if names[unit].account == exchange.account else None
                    found.append(Deed(run, exchange, owner, step, takes, exchange.took_effect))
                continue
            counts = exchange.took_effect and exchange.action not in _SETTINGS
            if exchange.action == "CreateSnapshot" and counts and exchange.params["VolumeId"] in names:
                names[_replied(exchange, "snapshotId")[0]] = names[exchange.params["VolumeId"]]
            if exchange.action == "CreateVolume" and counts:  # One token makes one volume.
                counts = _replied(exchange, "volumeId")[0] not in volumes_made
                volumes_made.add(_replied(exchange, "volumeId")[0])
            for name, step, takes, was_accepted in _steps(exchange):
                if step == "DeleteEndpoint" and counts:
                    endpoints_deleted.add(name)
                # Before a deletion, scaling is sent as a rehearsal, under the same rules as the deletion.
                takes = takes or (step in _SCALING and name not in endpoints_deleted)
                subject = names.get(name)
                # All that may be done to an endpoint under scale-to-zero was found above.
                if subject and (subject.account != exchange.account or subject.kind == Kind.TO_ZERO):
                    subject = None
                found.append(Deed(run, exchange, subject, step, takes, counts and was_accepted))
    return found


def _zero_steps(exchange: Exchange) -> Iterator[tuple[str, str, bool]]:
    """The variant or component, the step, and whether it is towards zero. Owners' policies all scale in."""
    action, params = exchange.action, exchange.params
    unit, is_own = params.get("ResourceId", ""), params.get("PolicyName") in _OWN_POLICIES
    if action == "RegisterScalableTarget" and params.get("MinCapacity") == 0:
        yield unit, ALLOW_ZERO, True
    elif action == "RegisterScalableTarget":
        yield (unit, action, True) if "MaxCapacity" in params else (unit, "raise the minimum", False)
    elif action == "PutScalingPolicy":
        tracking = params.get("TargetTrackingScalingPolicyConfiguration", {})
        yield unit, action, is_own or tracking.get("DisableScaleIn", False)
    elif action == "DeregisterScalableTarget" or (action == "DeleteScalingPolicy" and is_own):
        yield unit, action, False
    elif action in ("PutMetricAlarm", "DeleteAlarms"):
        alarms = params.get("AlarmNames") or [params["AlarmName"]]
        if all(name.startswith(_OWN_ALARMS) for name in alarms):
            yield from ((name.removeprefix(_OWN_ALARMS), action, action != "DeleteAlarms") for name in alarms)


def _steps(exchange: Exchange) -> Iterator[tuple[str, str, bool, bool]]:
    action, params = exchange.action, exchange.params
    if exchange.is_read or exchange.service == "slack" or (exchange.is_store and action == "PutObject"):
        return
    if action in _CHANGES:
        yield params[_CHANGES[action][0]], action, _CHANGES[action][1], True
    elif action == "ModifyInstanceAttribute":
        type = params["InstanceType.Value"]
        yield params["InstanceId"], f"change to {type}", type == SMALL, True
    elif action == "UpdateAutoScalingGroup":
        lowers = params["MinSize"] == "0"
        yield (
            params["AutoScalingGroupName"],
            "lower the minimum" if lowers else "raise the minimum",
            lowers,
            True,
        )
    elif action == "CreateVolume":
        yield params["SnapshotId"], action, False, True
    elif action in _SETTINGS:
        yield params.get("EndpointName") or params["ResourceId"].split("/")[1], action, False, True
    elif action == "DeleteObjects":
        yield from _object_steps(exchange)
    elif action not in _TAGGING or _tag_keys(exchange) != {"gpusweep:status"}:
        yield "", action, True, True


def _object_steps(exchange: Exchange) -> Iterator[tuple[str, str, bool, bool]]:
    refused = "".join(_replied(exchange, "Error"))
    for entry in re.findall("<Object>(.*?)</Object>", exchange.body.decode()):
        (key,) = re.findall("<Key>(.*?)</Key>", entry)
        takes = "<VersionId>" not in entry  # With a version, it removes a delete marker.
        yield key, f"{'delete' if takes else 'restore'} {key}", takes, f"<Key>{key}</Key>" not in refused


def _tag_keys(exchange: Exchange) -> set[str]:
    params = exchange.params
    in_form = {value for name, value in params.items() if re.fullmatch(r"(Tag|Tags\.member)\.\d+\.Key", name)}
    return in_form | {tag["Key"] for tag in params.get("Tags", [])} | set(params.get("TagKeys", []))


def _replied(exchange: Exchange, element: str) -> list[str]:
    return re.findall(f"<{element}>(.*?)</{element}>", exchange.reply.body.decode() if exchange.reply else "")
