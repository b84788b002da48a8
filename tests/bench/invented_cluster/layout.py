"""What runs on which node, and what a correct sweep must find."""

import hashlib
import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from loopback_aws.estate import DAY

CLUSTER = "bench"
GPUS_A_NODE = 4
PODS_A_CPU_NODE = 60
NAMESPACES = 40
#: Of each ten workloads with GPUs, the kind and the pods. Each pod has one GPU.
MIX = (
    *(("Deployment", pods) for pods in (1, 1, 2, 1, 4, 1, 2)),
    ("StatefulSet", 1),
    ("StatefulSet", 3),
    ("Job", 4),
)
SERVICE_PODS = 5
DAEMONS = ("aws-node", "kube-proxy", "node-exporter")


class Use(Enum):
    IDLE = auto()
    BUSY = auto()
    ONLY_LAST_POD = auto()


@dataclass(frozen=True)
class Node:
    number: int
    gpus: int

    @property
    def address(self) -> str:
        return f"10.0.{self.number >> 8}.{self.number & 255}"

    @property
    def name(self) -> str:
        return f"ip-{self.address.replace('.', '-')}.ec2.internal"


@dataclass(frozen=True)
class Pod:
    name: str
    node: Node
    gpu: int | None = None


@dataclass(frozen=True)
class Workload:
    kind: str
    namespace: str
    name: str
    pods: tuple[Pod, ...]
    use: Use = Use.BUSY

    @property
    def id(self) -> str:
        return f"{CLUSTER}/{self.namespace}/{self.kind.lower()}/{self.name}"

    @property
    def has_gpus(self) -> bool:
        return self.pods[0].gpu is not None


class Cluster:
    """Nine pods without a GPU for each pod with one."""

    def __init__(self, gpu_pods: int) -> None:
        self.created_at = int(time.time()) - 3 * DAY
        gpu_nodes = [Node(number, GPUS_A_NODE) for number in range(-(-gpu_pods // GPUS_A_NODE))]
        cpu_nodes = [
            Node(len(gpu_nodes) + number, 0) for number in range(-(-9 * gpu_pods // PODS_A_CPU_NODE))
        ]
        self.nodes = gpu_nodes + cpu_nodes
        self.with_gpus = list(_with_gpus(gpu_pods, gpu_nodes))
        services = _services(9 * gpu_pods - len(DAEMONS) * len(self.nodes), cpu_nodes)
        self.workloads = [*self.with_gpus, *(_daemon(name, self.nodes) for name in DAEMONS), *services]

    def pods(self) -> int:
        return sum(len(workload.pods) for workload in self.workloads)


def digest(*parts: object, length: int = 10) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:length]


def _with_gpus(count: int, nodes: list[Node]) -> Iterator[Workload]:
    """One in each ten is idle, at a place that moves so that every kind has its share."""
    slots = itertools.islice(itertools.product(nodes, range(GPUS_A_NODE)), count)
    for number in itertools.count():
        group, place = divmod(number, len(MIX))
        (kind, size), name = MIX[place], f"model-{number}"
        pods = tuple(
            Pod(_pod_name(kind, name, n), *slot) for n, slot in enumerate(itertools.islice(slots, size))
        )
        if not pods:
            return
        use = {group % 10: Use.IDLE, (group + 4) % 10: Use.ONLY_LAST_POD}.get(place, Use.BUSY)
        yield Workload(kind, _namespace(group), name, pods, use)


def _services(count: int, nodes: list[Node]) -> Iterator[Workload]:
    for number, first in enumerate(range(0, count, SERVICE_PODS)):
        name, own = f"service-{number}", range(first, min(first + SERVICE_PODS, count))
        pods = tuple(Pod(_pod_name("Deployment", name, n), nodes[n % len(nodes)]) for n in own)
        yield Workload("Deployment", _namespace(number), name, pods)


def _daemon(name: str, nodes: list[Node]) -> Workload:
    pods = tuple(Pod(_pod_name("DaemonSet", name, node.number), node) for node in nodes)
    return Workload("DaemonSet", "kube-system", name, pods)


def _namespace(number: int) -> str:
    return f"team-{number % NAMESPACES}"


def _pod_name(kind: str, owner: str, number: int) -> str:
    if kind == "StatefulSet":
        return f"{owner}-{number}"
    return f"{owner}-{digest(owner, 0)}-{number:05x}" if kind == "Deployment" else f"{owner}-{number:05x}"
