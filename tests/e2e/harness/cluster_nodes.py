"""A cluster's nodes and running pods, with what dcgm-exporter, cAdvisor or Container Insights say of them."""

import math
from dataclasses import dataclass, field
from typing import Protocol

from .clock import Clock
from .exporters import DCGM, Card, card, mig_slice, pod_scrape, workload
from .instances import Gpu
from .kubernetes_servers import Document
from .monitoring import Counted, Monitoring
from .prometheus import Labels
from .services.cloudwatch import CloudWatch
from .services.series import Interval, Series

GPU, MIG = "nvidia.com/gpu", "nvidia.com/mig-3g.20gb"
SMALL, LARGE, NO_GPUS = "g5g.xlarge", "g4dn.12xlarge", "m5.large"
HOURLY_USD = {SMALL: 0.42, LARGE: 3.912}
SHAPES = {SMALL: (1, 4), LARGE: (4, 48), "p4d.24xlarge": (8, 96), NO_GPUS: (0, 2)}  # GPUs and vCPUs.

_IDLE = {"utilization": 0, "engine": 0, "memory": 0, "power": 15}
_IDLE_CORES, _IDLE_BYTES_A_SECOND = 0.002, 100


@dataclass
class Pod:
    name: str
    namespace: str
    uid: str
    app: str  # Its workload's name.
    node: "Node"
    uptime: list[Interval]
    gpus: list[Gpu] = field(default_factory=list)
    host: dict[str, Series] = field(default_factory=dict)  # `cpu`, and the network's `in` and `out`.

    @property
    def gpu(self) -> Series:
        """The first GPU's utilization."""
        return self.gpus[0].utilization


@dataclass
class Device:
    """A GPU, or a MIG slice of one."""

    card: Card
    slice: Labels
    unclaimed: Gpu | None = None  # Its series while they name no pod.
    holders: list[Pod] = field(default_factory=list)


@dataclass
class Node:
    name: str
    id: str  # Of its finding.
    instance_id: str
    address: str
    type: str
    born: float
    host: Labels  # How the exporter's series name it.
    pod_labels: str | None = (
        "exported"  # Or `plain`, as with `honor_labels`; or None, where they name no pod.
    )
    time_slices: int = 1
    mig_slices: int = 0
    cadvisor: bool = True
    devices: list[Device] = field(init=False)
    uptime: list[Interval] = field(init=False)

    def __post_init__(self) -> None:
        cards = [card(self.name, index) for index in range(SHAPES[self.type][0])]
        slices = [mig_slice(id + 1, "3g.20gb") for id in range(self.mig_slices)] or [{}]
        self.devices = [Device(each, slice) for each in cards for slice in slices]
        self.uptime = [(self.born, math.inf)]

    @property
    def resource(self) -> str:
        return MIG if self.mig_slices else GPU

    @property
    def free(self) -> list[Device]:
        return [device for device in self.devices if len(device.holders) < self.time_slices]

    @property
    def gpus(self) -> list[Gpu]:
        """Each device's series that name no pod."""
        return [device.unclaimed for device in self.devices if device.unclaimed]

    def manifest(self, region: str, labels: Labels, annotations: Labels) -> Document:
        cards, cpus = SHAPES[self.type]
        usual = {
            "kubernetes.io/hostname": self.name,
            "node.kubernetes.io/instance-type": self.type,
            "topology.kubernetes.io/region": region,
            "topology.kubernetes.io/zone": f"{region}a",
        }
        capacity = {"cpu": str(cpus), "memory": f"{4 * cpus}Gi", "pods": "110"}
        if cards:
            capacity[self.resource] = str(len(self.devices) * self.time_slices)
            usual |= {  # As GPU Feature Discovery writes them.
                "nvidia.com/gpu.count": str(cards),
                "nvidia.com/gpu.product": "Tesla-T4" + ("-SHARED" if self.time_slices > 1 else ""),
                "nvidia.com/gpu.replicas": str(self.time_slices),
                "nvidia.com/gpu.sharing-strategy": "time-slicing" if self.time_slices > 1 else "none",
                "nvidia.com/mig.strategy": "mixed" if self.mig_slices else "single",
            }
        addresses = {"InternalIP": self.address, "InternalDNS": self.name, "Hostname": self.name}
        return {
            "metadata": {"name": self.name, "labels": usual | labels, "annotations": annotations},
            "spec": {"providerID": f"aws:///{region}a/{self.instance_id}"},
            "status": {
                "capacity": capacity,
                "allocatable": capacity,
                "addresses": [{"type": type, "address": each} for type, each in addresses.items()],
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        }


class Meter(Protocol):
    def gpu(self, node: Node, device: Device, pod: Pod | None) -> Gpu | None: ...

    def host(self, pod: Pod) -> dict[str, Series]: ...


class Exporters:
    """GPUs read in %, MiB and W; a pod's `cpu` in vCPUs, and its network in bytes a second."""

    def __init__(self, monitoring: Monitoring) -> None:
        self._monitoring = monitoring

    def gpu(self, node: Node, device: Device, pod: Pod | None) -> Gpu:
        labels = pod_scrape(f"nvidia-dcgm-exporter-{node.instance_id[-5:]}") | node.host | device.slice
        if pod:
            labels |= workload(pod.name, pod.namespace, exported=node.pod_labels == "exported")
        uptime = pod.uptime if pod else node.uptime
        # Under MIG, only the profiling metric shows use.
        readings = ("engine" if device.slice else "utilization", "memory", "power")
        series: dict[str, Series] = {
            reading: self._monitoring.series(
                DCGM.series(reading, device.card, labels), uptime, DCGM.scale(reading)
            ).set(_IDLE[reading])
            for reading in readings
        }
        return Gpu(series[readings[0]], series)

    def host(self, pod: Pod) -> dict[str, Series]:
        scrape = {"job": "kubelet", "node": pod.node.name, "instance": f"{pod.node.address}:10250"}
        own = scrape | {"namespace": pod.namespace, "pod": pod.name, "id": f"/kubepods/pod{pod.uid}"}

        def counter(name: str, **labels: str) -> Series:
            named = {"__name__": f"container_{name}_total"} | own | labels
            return self._monitoring.series(named, pod.uptime, kind=Counted)

        cpu = counter("cpu_usage_seconds", container="main", id=f"{own['id']}/main", cpu="total")
        # cAdvisor counts the same time again for the pod's own cgroup, which has no container's name.
        counter("cpu_usage_seconds", cpu="total").follow(cpu)
        return {
            "cpu": cpu.set(_IDLE_CORES),
            "in": counter("network_receive_bytes", interface="eth0").set(_IDLE_BYTES_A_SECOND),
            "out": counter("network_transmit_bytes", interface="eth0").set(_IDLE_BYTES_A_SECOND),
        }


class ContainerInsights:
    """GPUs read in %, bytes and W; a pod's `cpu` in % of its node, and its network in bytes a second."""

    def __init__(self, cloudwatch: CloudWatch, region: str, cluster: str) -> None:
        self._cloudwatch, self._region, self._cluster = cloudwatch, region, cluster

    def gpu(self, node: Node, device: Device, pod: Pod | None) -> Gpu | None:
        if not pod:
            return None
        names = {"utilization": "utilization", "memory": "memory_used", "power": "power_draw"}
        series = {
            reading: self._publish(pod, f"gpu_{name}", GpuDevice=f"nvidia{device.card.index}")
            for reading, name in names.items()
        }
        for reading, each in series.items():
            each.set(_IDLE[reading])
        return Gpu(series["utilization"], series)

    def host(self, pod: Pod) -> dict[str, Series]:
        return {
            "cpu": self._publish(pod, "cpu_utilization").set(100 * _IDLE_CORES / SHAPES[pod.node.type][1]),
            "in": self._publish(pod, "network_rx_bytes").set(_IDLE_BYTES_A_SECOND),
            "out": self._publish(pod, "network_tx_bytes").set(_IDLE_BYTES_A_SECOND),
        }

    def _publish(self, pod: Pod, name: str, **more: str) -> Series:
        dimensions = {"ClusterName": self._cluster, "Namespace": pod.namespace, "PodName": pod.app}
        dimensions |= {"FullPodName": pod.name} | more
        return self._cloudwatch.publish(
            self._region, "ContainerInsights", f"pod_{name}", dimensions, pod.uptime
        )


def start(pod: Pod, gpus: int, meter: Meter) -> None:
    """Gives a pod its devices. A shared one's series name only its first holder."""
    node = pod.node
    assert len(node.free) >= gpus, f"{node.name} has no room for {pod.name}"
    for device in node.free[:gpus]:
        own = device.unclaimed
        if node.pod_labels and not device.holders:
            own = meter.gpu(node, device, pod)
            for series in device.unclaimed.others.values() if device.unclaimed else ():
                series.set_between(pod.uptime[0][0], math.inf, None)
        elif node.pod_labels:
            own = device.holders[0].gpus[0]
        pod.gpus += [own] if own else []
        device.holders.append(pod)
    if node.cadvisor:
        pod.host = meter.host(pod)


def end(pod: Pod, clock: Clock) -> None:
    pod.uptime[0] = (pod.uptime[0][0], clock.now())
    for device in pod.node.devices:
        held = any(holder is pod for holder in device.holders)
        device.holders = [holder for holder in device.holders if holder is not pod]
        if held and device.unclaimed and not device.holders:
            for reading, series in device.unclaimed.others.items():
                series.set_between(clock.now(), math.inf, _IDLE[reading])
