"""Which series the estate publishes, and what each one reads."""

from collections.abc import Iterator
from typing import NamedTuple

from .autoscaling import target_group
from .estate import (
    DAY,
    GROUP_SIZE,
    HOUR,
    Estate,
    Role,
    has_load_balancer,
    instance_id,
    is_attached,
    is_in_use,
    notebook_name,
    number_in,
    role_of,
    takes_requests,
    was_just_detached,
)
from .sagemaker import VARIANT

AGENT_NAMESPACE = "CWAgent"
UTILIZATION = "nvidia_smi_utilization_gpu"
#: The CloudWatch agent as docs/metrics.md sets it up: each metric's reading when idle, and when working.
GPU_METRICS = {
    UTILIZATION: (0.0, 87.0),
    "nvidia_smi_power_draw": (27.0, 66.0),
    "nvidia_smi_encoder_stats_session_count": (0.0, 0.0),
    "nvidia_smi_memory_used": (400.0, 13000.0),
    "nvidia_smi_utilization_memory": (0.0, 45.0),
}
HOST_MEMORY = "mem_used_percent"
GPU_DIMENSIONS = {"name": "Tesla T4", "arch": "Turing"}
ENDPOINT_USE = ("CPUUtilization", "MemoryUtilization", "GPUUtilization", "GPUMemoryUtilization")
VOLUME_METRICS = ("VolumeReadOps", "VolumeWriteOps", "VolumeIdleTime")
OWN_NAMESPACE = "GpuSweep"
#: gpusweep-agent on a notebook, of its GPU and then of its host: when idle, and when working.
NOTEBOOK_GPU = {
    "Utilization": (0.0, 87.0),
    "PowerWatts": (27.0, 66.0),
    "VideoUtilization": (0.0, 0.0),
    "MemoryUsedMiB": (400.0, 13000.0),
}
NOTEBOOK_HOST = {
    "LocalDiskUsedBytes": (0.0, 0.0),
    "TerminalInput": (0.0, 0.0),
    "CPUUtilization": (0.2, 60.0),
    "NetworkIn": (2e4, 9e8),
    "NetworkOut": (2e4, 2e4),
}
BALANCER_NAMESPACE = "AWS/ApplicationELB"
BALANCER = "app/serving/0123456789abcdef"

Dimensions = dict[str, str]


class Readings(NamedTuple):
    """One sample a minute, at `level`. Few are distinct, so their replies are worth keeping."""

    level: float
    since: int = 0
    until: int = 2**40
    #: When one sample read 100 instead.
    burst_at: int = 0

    def points(self, start: int, end: int, period: int, stat: str) -> Iterator[tuple[int, float]]:
        """Newest first."""
        samples = period // 60
        for at in reversed(range(start, min(end, self.until), period)):
            if at + period > self.since:
                peak = 100.0 if at <= self.burst_at < at + period else self.level
                total = self.level * (samples - 1) + peak
                values = {"Maximum": peak, "Minimum": self.level, "Sum": total, "Average": total / samples}
                values["SampleCount"] = samples
                yield at, float(values[stat])


class Published(NamedTuple):
    namespace: str
    name: str
    dimensions: Dimensions


def published(estate: Estate) -> Iterator[Published]:
    """The series that have to be found by listing."""
    for name in (*GPU_METRICS, HOST_MEMORY):
        yield from (Published(AGENT_NAMESPACE, name, each) for each in _agent_series(estate, name))
    for notebook in range(estate.notebooks):
        own = {"NotebookInstanceName": notebook_name(notebook)}
        yield from (Published(OWN_NAMESPACE, name, own | {"Gpu": "0"}) for name in NOTEBOOK_GPU)
        yield from (Published(OWN_NAMESPACE, name, own) for name in NOTEBOOK_HOST)
    for group in filter(has_load_balancer, range(estate.groups)):
        own = {"LoadBalancer": BALANCER, "TargetGroup": target_group(group)}
        yield Published(BALANCER_NAMESPACE, "HealthyHostCount", own)


def _agent_series(estate: Estate, name: str) -> Iterator[Dimensions]:
    for number, gpus in enumerate(estate.fleet if estate.has_agent else ()):
        own = {"InstanceId": instance_id(number)}
        if name in GPU_METRICS:
            yield from ({**own, "index": str(gpu), **GPU_DIMENSIONS} for gpu in range(gpus))
        if estate.roll_up or name == HOST_MEMORY:
            yield own


def readings(estate: Estate, namespace: str, name: str, dimensions: Dimensions) -> Readings | None:
    """A metric is its whole set of dimensions: any other set has no readings."""
    if "InstanceId" in dimensions and number_in(dimensions["InstanceId"]) < len(estate.fleet):
        return _of_instance(estate, namespace, name, dimensions)
    if namespace == OWN_NAMESPACE and "NotebookInstanceName" in dimensions:
        levels = (NOTEBOOK_GPU if dimensions.get("Gpu") == "0" else NOTEBOOK_HOST).get(name)
        return Readings(levels[is_in_use(number_in(dimensions["NotebookInstanceName"]))]) if levels else None
    if namespace == BALANCER_NAMESPACE and dimensions.keys() == {"LoadBalancer", "TargetGroup"}:
        requests = 60.0 if role_of(number_in(dimensions["TargetGroup"])) is Role.BUSY else 0.0
        return {"HealthyHostCount": Readings(GROUP_SIZE), "RequestCount": Readings(requests)}.get(name)
    if namespace == "AWS/EBS" and name in VOLUME_METRICS and dimensions.keys() == {"VolumeId"}:
        number = number_in(dimensions["VolumeId"])
        if was_just_detached(number):
            return Readings(40.0, until=estate.made_at - 2 * DAY)
        return Readings(40.0) if is_attached(number) else None
    if dimensions.keys() == {"EndpointName", "VariantName"} and dimensions["VariantName"] == VARIANT:
        is_traffic = namespace == "AWS/SageMaker" and name == "Invocations"
        if is_traffic or (namespace == "/aws/sagemaker/Endpoints" and name in ENDPOINT_USE):
            return Readings(60.0 if takes_requests(number_in(dimensions["EndpointName"])) else 0.0)
    return None


def _of_instance(estate: Estate, namespace: str, name: str, dimensions: Dimensions) -> Readings | None:
    number = number_in(dimensions["InstanceId"])
    role, since, gpus = estate.role(number), estate.launched_at(number), estate.fleet[number]
    is_whole = len(dimensions) == 1
    if namespace == AGENT_NAMESPACE and name in GPU_METRICS:
        gpu = gpus - 1 if is_whole else int(dimensions.get("index", gpus))
        is_own = len(dimensions) == 4 and GPU_DIMENSIONS.items() <= dimensions.items() and gpu < gpus
        if not (is_own or (is_whole and estate.roll_up)):
            return None
        bursts = role is Role.BURST and name == UTILIZATION and gpu == gpus - 1
        level = GPU_METRICS[name][role is Role.BUSY]
        return Readings(level, since, burst_at=estate.made_at - 3 * HOUR if bursts else 0)
    if not is_whole:
        return None
    match namespace, name:
        case "CWAgent", "mem_used_percent":
            return Readings(70.0, since)
        case "AWS/EC2", "CPUUtilization":
            return Readings(60.0 if role in (Role.BUSY, Role.BUSY_CPU) else 0.2, since)
        case "AWS/EC2", "EBSReadBytes" | "EBSWriteBytes" | "DiskReadBytes" | "DiskWriteBytes":
            return Readings(5e8 if role is Role.BUSY else 3e5, since)
        case "AWS/EC2", "NetworkIn" | "NetworkOut":
            is_loading = role in (Role.BUSY, Role.BUSY_NETWORK) and name == "NetworkIn"
            return Readings(9e8 if is_loading else 2e4, since)
    return None
