"""EC2. An instance has the fields that a real one has, since parsing them is much of a sweep's work."""

import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from .estate import (
    DAY,
    SHAPES,
    Estate,
    Role,
    group_name,
    host_name,
    instance_id,
    is_attached,
    iso,
    number_in,
    private_address,
    volume_id,
)
from .wire import Call, Operations, Refusal, Reply, Unsupported

INSTANCE = "".join(line.strip() for line in Path(__file__).with_name("instance.xml").read_text().splitlines())
GROUP_TAG = "<item><key>aws:autoscaling:groupName</key><value>{}</value></item>"
#: Those that need no opting in.
REGIONS = (
    *("us-east-1", "us-east-2", "us-west-1", "us-west-2", "ca-central-1", "sa-east-1"),
    *("eu-west-1", "eu-west-2", "eu-west-3", "eu-central-1", "eu-north-1", "ap-south-1"),
    *("ap-northeast-1", "ap-northeast-2", "ap-northeast-3", "ap-southeast-1", "ap-southeast-2"),
)

Filters = dict[str, Callable[[int], str]]


class Ec2:
    def __init__(self, estate: Estate) -> None:
        self._estate = estate
        #: By their ids.
        self.stopped: set[str] = set()
        self._started_at: dict[int, int] = {}

    def operations(self) -> Operations:
        regions = [f"<item><regionName>{name}</regionName></item>" for name in REGIONS]
        offerings = [f"<item><instanceType>{shape.name}</instanceType></item>" for shape in SHAPES.values()]
        return {
            "DescribeInstances": self._instances,
            "StartInstances": self._start,
            "DeleteTags": lambda call: _response(call, "<return>true</return>"),
            "DescribeInstanceTypes": _instance_types,
            "DescribeInstanceAttribute": self._stop_protection,
            "DescribeVolumes": self._volumes,
            "DescribeRegions": lambda call: _listing(call, "regionInfo", regions),
            "DescribeInstanceTypeOfferings": lambda call: _listing(
                call, "instanceTypeOfferingSet", offerings
            ),
            "DescribeCapacityReservations": lambda call: _listing(call, "capacityReservationSet", []),
        }

    def _instances(self, call: Call) -> Reply:
        filters: Filters = {"instance-id": instance_id, "instance-state-name": self._state}
        chosen = _filtered(call, len(self._estate.seen_from(call.region).fleet), filters)
        page, token = call.page(len(chosen), len(chosen), 5, 1000)
        return _listing(call, "reservationSet", (self._instance(call, chosen[at]) for at in page), token)

    def _state(self, number: int) -> str:
        return "stopped" if self.stopped and instance_id(number) in self.stopped else "running"

    def _start(self, call: Call) -> Reply:
        for id in call.members("InstanceId"):
            self.stopped.discard(id)
            self._started_at[number_in(id)] = int(time.time())
        return _listing(call, "instancesSet", [])

    def _instance(self, call: Call, number: int) -> str:
        shape, group = SHAPES[self._estate.fleet[number]], self._estate.group_of(number)
        return INSTANCE.format(
            number=number,
            hex=f"{number:017x}",
            account=call.account,
            state=self._state(number),
            type=shape.name,
            cores=shape.vcpus // 2,
            launched=iso(self._started_at.get(number) or self._estate.launched_at(number)),
            address=private_address(number),
            host=host_name(number),
            volume=volume_id(2 * number),
            team=number % 12,
            group_tag="" if group is None else GROUP_TAG.format(group_name(group)),
        )

    def _stop_protection(self, call: Call) -> Reply:
        if call.params["Attribute"] != "disableApiStop":
            raise Unsupported(f"the attribute {call.params['Attribute']}")
        is_protected = self._estate.role(number_in(call.params["InstanceId"])) is Role.STOP_PROTECTED
        return _response(call, f"<disableApiStop><value>{str(is_protected).lower()}</value></disableApiStop>")

    def _volumes(self, call: Call) -> Reply:
        filters: Filters = {"volume-id": volume_id, "status": _volume_state}
        chosen = _filtered(call, self._estate.seen_from(call.region).volumes, filters)
        page, token = call.page(len(chosen), len(chosen), 5, 500)
        made = iso(self._estate.made_at - 90 * DAY)
        return _listing(call, "volumeSet", (_volume(chosen[at], made) for at in page), token)


def _filtered(call: Call, count: int, known: Filters) -> Sequence[int]:
    if call.members("InstanceId") or call.members("VolumeId"):
        raise Unsupported("a list of ids")
    chosen: Sequence[int] = range(count)
    for key, name in call.params.items():
        if key.startswith("Filter.") and key.endswith(".Name"):
            if name not in known:
                raise Unsupported(f"the filter {name}")
            values = set(call.members(key.replace(".Name", ".Value")))
            chosen = [number for number in chosen if known[name](number) in values]
    return chosen


def _response(call: Call, fields: str) -> Reply:
    name = f"{call.operation}Response"
    return Reply(f'<{name} xmlns="http://ec2.amazonaws.com/doc/2016-11-15/">{fields}</{name}>'.encode())


def _listing(call: Call, name: str, items: Iterable[str], token: str | None = None) -> Reply:
    more = f"<nextToken>{token}</nextToken>" if token else ""
    return _response(call, f"<{name}>{''.join(items)}</{name}>{more}")


def _instance_types(call: Call) -> Reply:
    names = call.members("InstanceType")
    if unknown := set(names) - {shape.name for shape in SHAPES.values()}:
        raise Refusal("InvalidInstanceType", f"The following supplied instance types do not exist: {unknown}")
    if call.params.get("Filter.1.Name") == "instance-type":
        names = call.members("Filter.1.Value")
    items = (
        f"<item><instanceType>{shape.name}</instanceType>"
        f"<vCpuInfo><defaultVCpus>{shape.vcpus}</defaultVCpus></vCpuInfo>"
        f"<memoryInfo><sizeInMiB>{shape.ram_gib * 1024}</sizeInMiB></memoryInfo>"
        "<instanceStorageSupported>true</instanceStorageSupported>"
        f"<instanceStorageInfo><totalSizeInGB>{shape.disk_gb}</totalSizeInGB></instanceStorageInfo>"
        f"<gpuInfo><gpus><item><name>T4</name><manufacturer>NVIDIA</manufacturer><count>{gpus}</count>"
        "<memoryInfo><sizeInMiB>16384</sizeInMiB></memoryInfo></item></gpus></gpuInfo></item>"
        for gpus, shape in SHAPES.items()
        if shape.name in names or not names
    )
    return _listing(call, "instanceTypeSet", items)


def _volume_state(number: int) -> str:
    return "in-use" if is_attached(number) else "available"


def _volume(number: int, made: str) -> str:
    attachment = (
        f"<item><volumeId>{volume_id(number)}</volumeId><instanceId>{instance_id(number // 2)}</instanceId>"
        f"<device>/dev/sda1</device><status>attached</status><attachTime>{made}</attachTime>"
        "<deleteOnTermination>true</deleteOnTermination></item>"
    )
    return (
        f"<item><volumeId>{volume_id(number)}</volumeId><size>500</size><snapshotId/>"
        f"<availabilityZone>us-east-1a</availabilityZone><status>{_volume_state(number)}</status>"
        f"<createTime>{made}</createTime><attachmentSet>{attachment * is_attached(number)}</attachmentSet>"
        f"<tagSet><item><key>Name</key><value>scratch-{number}</value></item>"
        f"<item><key>team</key><value>team-{number % 12}</value></item></tagSet>"
        "<volumeType>gp3</volumeType><iops>3000</iops><throughput>125</throughput><encrypted>false</encrypted>"
        "<multiAttachEnabled>false</multiAttachEnabled><operator><managed>false</managed></operator></item>"
    )
