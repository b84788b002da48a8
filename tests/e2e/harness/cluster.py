"""A Kubernetes cluster in a test's hands. It stands in for the scheduler and for every kubelet.

    binary -> kubernetes_proxy (call log, faults, the test's clock) -> kubernetes_servers

Pods start and end only in `settle`, which runs after each change that a test or the binaries make.
"""

import json
import math
import subprocess
import threading
import uuid
from typing import Any, Protocol

from . import cluster_nodes
from .calls import Call
from .clock import rfc3339
from .cluster_nodes import GPU, LARGE, MIG, NO_GPUS, SMALL, ContainerInsights, Exporters, Meter, Node, Pod
from .iam.identities import Role
from .instances import Instance
from .kubernetes_kinds import NAMESPACE, NODE, POD, STORED_UNDER, Kind
from .kubernetes_proxy import KubernetesProxy
from .kubernetes_servers import ACTOR, STRANGER, Document, KubernetesServers, program
from .moto_server import isolated_environment
from .policies import Rule, rule
from .processes import PATIENCE
from .prometheus import Labels
from .services.eks import BadToken, EksCluster, bearer
from .tenant import HOME_REGION, Tenant
from .world import World

EKS_NAME = "ml-prod"
EXPIRED = "fake-expired-token"  # Which the API server does not know.
RUN_LABEL = "example.com/run"  # On every pod, so that no test adopts another's.


def workload_rule(action: str | None = None, **settings: Any) -> Rule:
    return rule(action, **{"name": "idle-workloads", "resource": "workload"} | settings)


SUSPEND = workload_rule("suspend")  # With the default grace, 2h.
SUSPEND_NOW = workload_rule("suspend", grace="0s")


class Controlled(Protocol):
    name: str
    namespace: str
    pods_born: float | None

    def reconcile(self, pods: list[Document]) -> bool: ...


class Cluster:
    def __init__(self, world: World, servers: KubernetesServers) -> None:
        servers.erase(STORED_UNDER)  # A controller may have made something as the last test ended.
        self.name = "lab"
        self.region = HOME_REGION
        self.world, self.servers = world, servers
        self.run = uuid.uuid4().hex
        self.api = KubernetesProxy(servers, world.aws.moto, world.clock)
        self.api.on_change = self._follow
        self.prometheus = world.prometheus()
        self.meter: Meter = Exporters(self.prometheus)
        self.entry: dict[str, Any] = {"kubeconfig": "lab.yaml", "prometheus": self.prometheus.url}
        self.is_full = False  # Then no pod is scheduled.
        self.is_slow = False  # Then a deleted pod stays terminating.
        self.nodes: dict[str, Node] = {}
        self.pods: dict[str, Pod] = {}  # Those running, by uid.
        self.workloads: dict[tuple[str, str], Controlled] = {}
        self.access: list[tuple[Role, str]] = []  # EKS's access entries: a role, and the token of its groups.
        self.bad_tokens: list[str] = []  # Why EKS refused each.
        self._namespaces = {"default", "kube-system"}
        self._node_count = 0
        self._lock = threading.RLock()
        self.sign_in(ACTOR)
        self.policy(SUSPEND_NOW)

    def close(self) -> None:
        self.world.kill()
        with self._lock:
            self.workloads.clear()
            made = self._namespaces - {"default", "kube-system"}
            self.servers.erase([*STORED_UNDER, *(f"namespaces/{name}" for name in made)])
        self.api.close()
        assert not self.bad_tokens, self.bad_tokens[0]

    # The way in

    @property
    def settings(self) -> dict[str, Any]:
        """Its entry in a policy's `clusters`."""
        return {"name": self.name} | self.entry

    def policy(self, *rules: Rule, **settings: Any) -> None:
        self.world.policy(*rules, **{"clusters": [self.settings], "limits": {"max_actions": 100}} | settings)

    def sign_in(self, token: str) -> None:
        self.world.write("lab.yaml", json.dumps(self.servers.kubeconfig(token, self.api.url)))

    def move_to_eks(self, tenant: Tenant | None = None, *, insights: bool = False) -> None:
        """Gives the binaries' role an access entry to act. With `insights`, there is no Prometheus."""
        tenant = tenant or self.world
        authority = self.servers.certificates.authority_data
        tenant.aws.eks.clusters[self.region, EKS_NAME] = EksCluster(self.api.url, authority)
        self.access = [(tenant.role, ACTOR)]
        self.api.authenticate = self._by_access_entry
        self.entry = {"eks": EKS_NAME, "region": self.region, "prometheus": self.prometheus.url}
        if tenant is not self.world:
            self.entry["eks"] = f"arn:aws:eks:{self.entry.pop('region')}:{tenant.id}:cluster/{EKS_NAME}"
        if insights:
            del self.entry["prometheus"]
            self.meter = ContainerInsights(tenant.aws.cloudwatch, self.region, EKS_NAME)
        self.policy(SUSPEND_NOW)

    def _by_access_entry(self, token: str) -> str:
        try:
            role = bearer(token, EKS_NAME, self.world.aws.sts).role
        except BadToken as why:
            self.bad_tokens.append(f"EKS refused a token: {why}")
            return EXPIRED
        return next((groups or STRANGER for each, groups in self.access if each is role), EXPIRED)

    def shell(self, command: str) -> None:
        """Runs a line as the cluster's administrator would, with the real kubectl."""
        env = isolated_environment(self.servers.home) | {"KUBECONFIG": str(self.servers.admin_kubeconfig)}
        env["PATH"] = f"{program('kubectl').parent}:{env['PATH']}"
        ran = subprocess.run(command, shell=True, env=env, capture_output=True, text=True, timeout=PATIENCE)
        assert ran.returncode == 0, f"{command}\n{ran.stderr}"
        self.settle()

    # Objects

    def create(self, kind: Kind, namespace: str | None, manifest: Document) -> Document:
        if namespace and namespace not in self._namespaces:
            self.namespace(namespace)
        self.api.installed.add(kind.group)
        typed = {"apiVersion": kind.api_version, "kind": kind.name} | manifest
        return self.servers.call("POST", kind.path(namespace), typed)

    def namespace(self, name: str, labels: Labels | None = None, annotations: Labels | None = None) -> None:
        """Makes it if it is new, and adds these."""
        metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
        if name in self._namespaces:
            self.servers.call("PATCH", NAMESPACE.path(name=name), {"metadata": metadata})
        else:
            self._namespaces.add(name)
            self.create(NAMESPACE, None, {"metadata": metadata})

    def node(
        self,
        type: str = SMALL,
        *,
        box: Instance | None = None,
        host: Labels | None = None,
        labels: Labels | None = None,
        annotations: Labels | None = None,
        age: str = "30d",
        **facts: Any,
    ) -> Node:
        """`host` may use `{name}`, `{address}` and `{instance_id}`. `facts` are fields of `Node`."""
        self._node_count += 1
        address = f"10.0.{self._node_count // 200}.{10 + self._node_count % 200}"
        name = f"ip-{address.replace('.', '-')}.ec2.internal"
        own = {
            "name": name,
            "address": address,
            "instance_id": box.id if box else f"i-{self._node_count:017x}",
        }
        host = {label: value.format(**own) for label, value in (host or {"Hostname": name}).items()}
        id, born = f"{self.name}/-/node/{name}", self.world.clock.ago(age)
        node = self.nodes[name] = Node(name, id, own["instance_id"], address, type, born, host, **facts)
        created = self.create(NODE, None, node.manifest(self.region, labels or {}, annotations or {}))
        self.api.born[created["metadata"]["uid"]] = born
        for device in node.devices:
            device.unclaimed = self.meter.gpu(node, device, None)
        return node

    def remove(self, node: Node) -> None:
        """As a node autoscaler does."""
        self.servers.call("DELETE", NODE.path(name=node.name))
        node.uptime[0] = (node.born, self.world.clock.now())
        del self.nodes[node.name]

    # The scheduler and the kubelets

    def settle(self, *workloads: Controlled) -> None:
        """Waits until these workloads, by default all, have the pods that they should, and say so."""
        with self._lock:
            chosen = workloads or list(self.workloads.values())
            self.servers.wait_until(
                lambda: self._round(chosen), f"{[each.name for each in chosen]} to settle"
            )

    def _follow(self, call: Call) -> None:
        with self._lock:
            if workload := self.workloads.get((call.params["namespace"], call.params["name"])):
                self.settle(workload)

    def _round(self, workloads: "list[Controlled] | tuple[Controlled, ...]") -> bool:
        pods = self.servers.call("GET", f"{POD.path()}?labelSelector={RUN_LABEL}={self.run}")["items"]
        for uid in self.pods.keys() - {pod["metadata"]["uid"] for pod in pods}:
            cluster_nodes.end(self.pods.pop(uid), self.world.clock)
        moved = [self._advance(pod) for pod in pods]
        settled = [
            workload.reconcile(
                [pod for pod in pods if _workload_of(pod) == (workload.namespace, workload.name)]
            )
            for workload in workloads
        ]
        return all(settled) and not any(moved)

    def _advance(self, pod: Document) -> bool:
        metadata = pod["metadata"]
        path = POD.path(metadata["namespace"], metadata["name"])
        workload = self.workloads.get(_workload_of(pod))
        born = self.api.born.setdefault(
            metadata["uid"], (workload and workload.pods_born) or self.world.clock.now()
        )
        if "deletionTimestamp" in metadata:
            if not self.is_slow:
                only = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
                self._try("DELETE", path, only)
            return not self.is_slow
        if self.is_full or pod["status"]["phase"] != "Pending":
            return False

        limits = [each.get("resources", {}).get("limits", {}) for each in pod["spec"]["containers"]]
        gpus = sum(int(each.get(resource, 0)) for each in limits for resource in (GPU, MIG))
        node = self._place(pod, gpus)
        binding = {"metadata": {"name": metadata["name"]}, "target": {"kind": "Node", "name": node.name}}
        self._try("POST", f"{path}/binding", binding)
        self._try("PATCH", f"{path}/status", {"status": _running(pod, node, rfc3339(born))})
        names = metadata["name"], metadata["namespace"], metadata["uid"], metadata["labels"]["app"]
        running = self.pods[metadata["uid"]] = Pod(*names, node, [(born, math.inf)])
        cluster_nodes.start(running, gpus, self.meter)
        return True

    def _try(self, method: str, path: str, body: Document) -> None:
        """A controller may have removed the pod since it was listed."""
        self.servers.call(method, path, body, unless=(404, 409))

    def _place(self, pod: Document, gpus: int) -> Node:
        """On the node that it selects, or else on a new one that fits it, as Karpenter would."""
        if name := pod["spec"].get("nodeSelector", {}).get("kubernetes.io/hostname"):
            return self.nodes[name]
        if gpus:
            return self.node(SMALL if gpus == 1 else LARGE)
        return next((node for node in self.nodes.values() if node.type == NO_GPUS), None) or self.node(
            NO_GPUS
        )


def _workload_of(pod: Document) -> tuple[str, str]:
    return pod["metadata"]["namespace"], pod["metadata"]["labels"]["app"]


def _running(pod: Document, node: Node, since: str) -> Document:
    conditions = ("PodScheduled", "Initialized", "ContainersReady", "Ready")
    running = {"ready": True, "restartCount": 0, "imageID": "", "state": {"running": {"startedAt": since}}}
    return {
        "phase": "Running",
        "startTime": since,
        "hostIP": node.address,
        "conditions": [{"type": type, "status": "True", "lastTransitionTime": since} for type in conditions],
        "containerStatuses": [
            {"name": each["name"], "image": each["image"]} | running for each in pod["spec"]["containers"]
        ],
    }
