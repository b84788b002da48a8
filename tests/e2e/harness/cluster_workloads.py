"""A workload of each kind of owner. Those of custom resources each stand in for their own operator."""

from typing import Any, ClassVar

from . import kubernetes_kinds as kinds
from .cluster import RUN_LABEL, Cluster
from .cluster_nodes import GPU, Node, Pod
from .kubernetes_kinds import POD, Kind
from .kubernetes_servers import Document
from .prometheus import Labels
from .reports import Finding, Report

Decision = tuple[str, str, list[str]]

NOTEBOOK_STOPPED = "kubeflow-resource-stopped"
KSERVE_STOP = "serving.kserve.io/stop"
KEDA_PAUSED = "autoscaling.keda.sh/paused-replicas"
KEDA_FROZEN = "autoscaling.keda.sh/paused"


class Workload:
    """Has run for `age`, with `replicas` idle pods of `gpus` each, and no guard holds it."""

    kind: ClassVar[Kind]
    restart_policy = "Always"

    def __init__(
        self,
        cluster: Cluster,
        name: str = "model",
        *,
        replicas: int = 1,
        gpus: int = 1,
        namespace: str = "ml",
        age: str = "10d",
        node: Node | None = None,
        labels: Labels | None = None,
        annotations: Labels | None = None,
        spec: Document | None = None,
        pod_labels: Labels | None = None,
        pod_annotations: Labels | None = None,
        pod_spec: Document | None = None,
    ) -> None:
        self.cluster, self.name, self.namespace, self.replicas = cluster, name, namespace, replicas
        self.id = f"{cluster.name}/{namespace}/{self.kind.name.lower()}/{name}"
        self.path = self.kind.path(namespace, name)
        self._call = cluster.servers.call
        self._gpus, self._node, self._pod_spec = gpus, node, pod_spec or {}
        self._selector = {"app": name, RUN_LABEL: cluster.run}
        self._pod_metadata = {
            "labels": self._selector | (pod_labels or {}),
            "annotations": pod_annotations or {},
        }
        self._children: dict[str, Document] = {}  # By path.

        born = cluster.world.clock.ago(age)
        self.pods_born: float | None = born
        created = self.create(
            {"name": name, "labels": labels or {}, "annotations": annotations or {}}, spec or {}
        )
        cluster.api.born[created["metadata"]["uid"]] = born
        cluster.workloads[namespace, name] = self
        cluster.settle(self)
        self.pods_born = None

    def __repr__(self) -> str:
        return self.id

    # What a test sees, and what its owner can do

    @property
    def document(self) -> Document:
        return self._call("GET", self.path)

    @property
    def annotations(self) -> Labels:
        return dict(self.document["metadata"].get("annotations", {}))

    @property
    def pods(self) -> list[Pod]:
        """Those that run, in the order of their names."""
        own = (
            pod
            for pod in self.cluster.pods.values()
            if (pod.namespace, pod.app) == (self.namespace, self.name)
        )
        return sorted(own, key=lambda pod: pod.name)

    @property
    def pod(self) -> Pod:
        """The first that has a GPU."""
        return next(pod for pod in self.pods if pod.gpus)

    @property
    def state(self) -> str:
        return "up" if self.pods else "down"

    def pod_annotations(self) -> list[Labels]:
        found = (self._call("GET", POD.path(self.namespace, pod.name)) for pod in self.pods)
        return [pod["metadata"].get("annotations", {}) for pod in found]

    def snapshot(self) -> Document:
        """All that an undo must give back."""
        document = self.document
        return {"spec": document["spec"], "annotations": _theirs(document), "pods": len(self.pods)}

    def patch(self, **changes: Any) -> None:
        self._call("PATCH", self.path, changes)
        self.cluster.settle(self)

    def annotate(self, key: str, value: str | None) -> None:
        self.patch(metadata={"annotations": {key: value}})

    def evict(self, pod: Pod) -> None:
        self._call("DELETE", POD.path(self.namespace, pod.name))
        self.cluster.settle(self)

    def delete(self) -> None:
        del self.cluster.workloads[self.namespace, self.name]
        self._call("DELETE", self.path, {"propagationPolicy": "Background"})
        self.cluster.servers.wait_until(self._is_gone, f"{self.name} to go")

    def _is_gone(self) -> bool:
        self.cluster.settle()
        return not self.pods

    # What each kind says of itself

    def create(self, metadata: Document, spec: Document) -> Document:
        return self.cluster.create(
            self.kind, self.namespace, {"metadata": metadata, "spec": self.spec() | spec}
        )

    def spec(self) -> Document:
        raise NotImplementedError

    def operate(self, document: Document, pods: list[Document]) -> int:
        """Does its operator's work, and gives how many pods it should have."""
        raise NotImplementedError

    def has_caught_up(self, document: Document, pods: list[Document]) -> bool:
        """Whether a real controller has written the status for these pods."""
        return True

    def reconcile(self, pods: list[Document]) -> bool:
        document = self.document
        live = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
        wanted = self.operate(document, live)
        is_stuck = len(live) > wanted > 0 and any(pod["status"]["phase"] == "Pending" for pod in live)
        return (len(live) == wanted or is_stuck) and self.has_caught_up(document, live)

    # Parts

    def template(self, gpus: int | None = None, **labels: str) -> Document:
        gpus = self._gpus if gpus is None else gpus
        resources = {"limits": {self._node.resource if self._node else GPU: gpus}} if gpus else {}
        container = {"name": "main", "image": "example.com/model:1", "resources": resources}
        spec: Document = {"containers": [container], "restartPolicy": self.restart_policy}
        if self._node:
            spec["nodeSelector"] = {"kubernetes.io/hostname": self._node.name}
        metadata = self._pod_metadata | {"labels": self._pod_metadata["labels"] | labels}
        return {"metadata": metadata, "spec": spec | self._pod_spec}

    def replicated(self, replicas: int, **labels: str) -> Document:
        """The spec of a Deployment or a StatefulSet."""
        selector = {"matchLabels": self._selector | labels}
        return {"replicas": replicas, "selector": selector, "template": self.template(None, **labels)}

    def child(self, owner: Document, kind: Kind, name: str, spec: Document) -> Document:
        """Makes an object that `owner` controls, or brings its spec into line."""
        path = kind.path(self.namespace, name)
        if path not in self._children:
            manifest = {"metadata": {"name": name, "ownerReferences": [_reference(owner)]}, "spec": spec}
            self._children[path] = self.cluster.create(kind, self.namespace, manifest)
        elif self._children[path]["spec"] != spec:
            self._call("PATCH", path, {"spec": spec})
        self._children[path]["spec"] = spec
        return self._children[path]

    def keep_pods(self, owner: Document, pods: list[Document], wanted: dict[str, Document]) -> int:
        """Makes and deletes pods itself, until it has those of these names and templates."""
        present = {pod["metadata"]["name"] for pod in pods}
        for name in wanted.keys() - present:
            metadata = wanted[name]["metadata"] | {"name": name, "ownerReferences": [_reference(owner)]}
            manifest = wanted[name] | {"metadata": metadata}
            self._call("POST", POD.path(self.namespace), manifest, unless=(409,))
        for name in present - wanted.keys():
            self._call("DELETE", POD.path(self.namespace, name))
        return len(wanted)

    def workers(self) -> dict[str, Document]:
        return {f"{self.name}-worker-{index}": self.template() for index in range(self.replicas)}


def _reference(owner: Document) -> Document:
    named = {key: owner["metadata"][key] for key in ("name", "uid")}
    return {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True} | named


def _theirs(document: Document) -> Labels:
    annotations = document["metadata"].get("annotations", {})
    return {key: value for key, value in annotations.items() if not key.startswith("gpusweep/")}


def _running(pods: list[Document]) -> int:
    return sum(pod["status"]["phase"] == "Running" for pod in pods)


def _counts_are_current(document: Document, pods: list[Document]) -> bool:
    status = document["status"]
    seen = status.get("observedGeneration"), status.get("replicas", 0), status.get("readyReplicas", 0)
    return seen == (document["metadata"]["generation"], len(pods), _running(pods))


class Deployment(Workload):
    kind = kinds.DEPLOYMENT

    def spec(self) -> Document:
        return self.replicated(self.replicas)

    def operate(self, document: Document, pods: list[Document]) -> int:
        return int(document["spec"]["replicas"])

    def has_caught_up(self, document: Document, pods: list[Document]) -> bool:
        is_rolling = document["status"].get("updatedReplicas", 0) < len(pods) == _running(pods)
        return _counts_are_current(document, pods) and (document["spec"].get("paused") or not is_rolling)


class StatefulSet(Deployment):
    kind = kinds.STATEFUL_SET

    def has_caught_up(self, document: Document, pods: list[Document]) -> bool:
        return _counts_are_current(document, pods) or self.cluster.is_slow


class DaemonSet(Workload):
    """Give it a `node`."""

    kind = kinds.DAEMON_SET

    def spec(self) -> Document:
        return {"selector": {"matchLabels": self._selector}, "template": self.template()}

    def operate(self, document: Document, pods: list[Document]) -> int:
        return 1


class Job(Workload):
    kind = kinds.JOB
    restart_policy = "Never"

    def spec(self) -> Document:
        return {"parallelism": self.replicas, "template": self.template()}

    def operate(self, document: Document, pods: list[Document]) -> int:
        return 0 if document["spec"]["suspend"] else self.replicas


class CronJob(Job):
    """With one run under way."""

    kind = kinds.CRON_JOB

    def spec(self) -> Document:
        return {"schedule": "@yearly", "jobTemplate": {"spec": super().spec()}}

    def operate(self, document: Document, pods: list[Document]) -> int:
        self.child(document, kinds.JOB, f"{self.name}-1", super().spec())
        return self.replicas


class BarePod(Workload):
    kind = POD

    def create(self, metadata: Document, spec: Document) -> Document:
        template = self.template()
        merged = {key: template["metadata"][key] | metadata[key] for key in ("labels", "annotations")}
        return self.cluster.create(POD, self.namespace, template | {"metadata": metadata | merged})

    def operate(self, document: Document, pods: list[Document]) -> int:
        return 1


class Widget(Workload):
    kind = kinds.WIDGET

    def spec(self) -> Document:
        return {"replicas": self.replicas}

    def operate(self, document: Document, pods: list[Document]) -> int:
        return self.keep_pods(document, pods, self.workers())


class KedaDeployment(Deployment):
    """With a ScaledObject, which holds it at `replicas` or more unless it is paused."""

    def create(self, metadata: Document, spec: Document) -> Document:
        scaling = {"scaleTargetRef": {"name": self.name}, "minReplicaCount": self.replicas, "triggers": []}
        manifest = {"metadata": {"name": self.name}, "spec": scaling}
        self.cluster.create(kinds.SCALED_OBJECT, self.namespace, manifest)
        return super().create(metadata, spec)

    @property
    def scaled_object(self) -> Document:
        return self._call("GET", kinds.SCALED_OBJECT.path(self.namespace, self.name))

    def snapshot(self) -> Document:
        return super().snapshot() | {"scaled object": _theirs(self.scaled_object)}

    def operate(self, document: Document, pods: list[Document]) -> int:
        has = document["spec"]["replicas"]
        pauses = _theirs(self.scaled_object)
        usual = has if pauses.get(KEDA_FROZEN) == "true" else max(has, self.replicas)
        wanted = int(pauses.get(KEDA_PAUSED, usual))
        if wanted != has:
            self._call("PATCH", f"{self.path}/scale", {"spec": {"replicas": wanted}})
        return wanted


class LeaderWorkerSet(Workload):
    """A StatefulSet of leaders, each of which owns a StatefulSet of one worker."""

    kind = kinds.LEADER_WORKER_SET

    def spec(self) -> Document:
        group = {"size": 2, "workerTemplate": self.template()}
        return {"replicas": self.replicas, "leaderWorkerTemplate": group}

    def operate(self, document: Document, pods: list[Document]) -> int:
        replicas = int(document["spec"]["replicas"])
        self.child(document, kinds.STATEFUL_SET, self.name, self.replicated(replicas, role="leader"))
        by_name = {pod["metadata"]["name"]: pod for pod in pods}
        for leader in (f"{self.name}-{index}" for index in range(self.replicas)):
            workers = kinds.STATEFUL_SET.path(self.namespace, leader)
            if leader in by_name:
                owner = by_name[leader] | {"apiVersion": "v1", "kind": "Pod"}
                self.child(owner, kinds.STATEFUL_SET, leader, self.replicated(1, role=leader))
            elif self._children.pop(workers, None):
                self._call("DELETE", workers, unless=(404,))
            elif f"{leader}-0" in by_name:
                self._call("DELETE", POD.path(self.namespace, f"{leader}-0"), unless=(404,))
        status = {"replicas": replicas, "readyReplicas": replicas, "updatedReplicas": replicas}
        if document.get("status") != status:
            self._call("PATCH", f"{self.path}/status", {"status": status})
        return 2 * replicas


class Notebook(Workload):
    kind = kinds.NOTEBOOK

    def spec(self) -> Document:
        return {"template": {"spec": self.template()["spec"]}}

    def operate(self, document: Document, pods: list[Document]) -> int:
        wanted = 0 if NOTEBOOK_STOPPED in _theirs(document) else 1
        self.child(document, kinds.STATEFUL_SET, self.name, self.replicated(wanted))
        return wanted


class InferenceService(Workload):
    """In KServe's raw mode, in which it owns a Deployment."""

    kind = kinds.INFERENCE_SERVICE
    between: ClassVar[list[Kind]] = []

    def spec(self) -> Document:
        return {
            "predictor": {"minReplicas": self.replicas, "model": {"modelFormat": {"name": "huggingface"}}}
        }

    def operate(self, document: Document, pods: list[Document]) -> int:
        wanted = 0 if _theirs(document).get(KSERVE_STOP) == "true" else self.replicas
        owner, name = document, f"{self.name}-predictor"
        for kind in self.between:
            owner = self.child(owner, kind, name, {})
        deployment = self.child(owner, kinds.DEPLOYMENT, name, self.replicated(wanted))
        self._deployment = kinds.DEPLOYMENT.path(self.namespace, deployment["metadata"]["name"])
        return wanted

    def has_caught_up(self, document: Document, pods: list[Document]) -> bool:
        return _counts_are_current(self._call("GET", self._deployment), pods)


class KnativeInferenceService(InferenceService):
    between: ClassVar[list[Kind]] = kinds.KNATIVE


class TrainJob(Workload):
    kind = kinds.TRAIN_JOB
    restart_policy = "Never"

    def spec(self) -> Document:
        return {"runtimeRef": {"name": "torch"}, "trainer": {"numNodes": self.replicas}, "suspend": False}

    def operate(self, document: Document, pods: list[Document]) -> int:
        suspend = {"suspend": document["spec"].get("suspend", False)}
        job_set = self.child(document, kinds.JOB_SET, self.name, suspend)
        job = suspend | {"parallelism": self.replicas, "template": self.template()}
        self.child(job_set, kinds.JOB, f"{self.name}-node-0", job)
        return 0 if suspend["suspend"] else self.replicas


class RayCluster(Workload):
    """Its head has no GPU."""

    kind = kinds.RAY_CLUSTER

    def spec(self) -> Document:
        workers = {"groupName": "gpus", "replicas": self.replicas, "template": self.template()}
        return {
            "headGroupSpec": {"template": self.template(0)},
            "workerGroupSpecs": [workers],
            "suspend": False,
        }

    def operate(self, document: Document, pods: list[Document]) -> int:
        wanted = {f"{self.name}-head": self.template(0)} | self.workers()
        return self.keep_pods(document, pods, {} if document["spec"].get("suspend") else wanted)


class TrainingJob(Workload):
    restart_policy = "Never"

    def spec(self) -> Document:
        replicas = f"{self.kind.name.removesuffix('Job').lower()}ReplicaSpecs"
        workers = {"Worker": {"replicas": self.replicas, "template": self.template()}}
        return {replicas: workers, "runPolicy": {"suspend": False, "backoffLimit": 3}}

    def operate(self, document: Document, pods: list[Document]) -> int:
        is_suspended = document["spec"].get("runPolicy", {}).get("suspend")
        return self.keep_pods(document, pods, {} if is_suspended else self.workers())


def training_job(of: Kind) -> type[Workload]:
    class OfKind(TrainingJob):
        kind = of

    return OfKind


# Every owner that has a switch.
OWNERS: dict[str, type[Workload]] = {
    "deployment": Deployment,
    "statefulset": StatefulSet,
    "leaderworkerset": LeaderWorkerSet,
    "job": Job,
    "trainjob": TrainJob,
    "raycluster": RayCluster,
    **{kind.name.lower(): training_job(kind) for kind in kinds.TRAINING_JOBS},
    "mpijob-v2beta1": training_job(kinds.MPI_OPERATORS_JOB),
    "notebook": Notebook,
    "inferenceservice": InferenceService,
    "inferenceservice-knative": KnativeInferenceService,
    "keda": KedaDeployment,
}

IDLE: Decision = ("flagged", "planned", [])
IN_USE: Decision = ("clear", "none", [])
UNKNOWN: Decision = ("unknown", "none", [])


def held(*codes: str) -> Decision:
    return "flagged", "held", sorted(codes)


def check(report: Report, expected: dict[Workload, Decision]) -> None:
    """Names every workload whose finding differs, with the finding's own reason."""
    wrong = [
        f"{workload.name}: {found.decision}, not {decision}. {found.reason} {found.guards}"
        for workload, decision in expected.items()
        if (found := report[workload]).decision != decision
    ]
    assert not wrong, "\n".join(wrong)


def advice(finding: Finding, code: str) -> Document:
    [found] = [each for each in finding.advice if each["code"] == code]
    return dict(found)
