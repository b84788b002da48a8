"""The kinds of object that the tests make, and the least definition of each custom one."""

from dataclasses import dataclass
from functools import partial

from .kubernetes_servers import ADMIN, Document, KubernetesServers


@dataclass(frozen=True)
class Kind:
    name: str
    api_version: str
    namespaced: bool = True
    also_served: tuple[str, ...] = ()  # Other versions of a custom resource.

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def plural(self) -> str:
        return f"{self.name.lower()}s"

    def path(self, namespace: str | None = None, name: str | None = None) -> str:
        root = f"/{'apis' if self.group else 'api'}/{self.api_version}"
        within = f"/namespaces/{namespace}" if namespace and self.namespaced else ""
        return f"{root}{within}/{self.plural}" + (f"/{name}" if name else "")


NAMESPACE, NODE, POD = Kind("Namespace", "v1", False), Kind("Node", "v1", False), Kind("Pod", "v1")
DEPLOYMENT, STATEFUL_SET = Kind("Deployment", "apps/v1"), Kind("StatefulSet", "apps/v1")
REPLICA_SET, DAEMON_SET = Kind("ReplicaSet", "apps/v1"), Kind("DaemonSet", "apps/v1")
JOB, CRON_JOB = Kind("Job", "batch/v1"), Kind("CronJob", "batch/v1")
AUTOSCALER = Kind("HorizontalPodAutoscaler", "autoscaling/v2")
DISRUPTION_BUDGET = Kind("PodDisruptionBudget", "policy/v1")

LEADER_WORKER_SET = Kind("LeaderWorkerSet", "leaderworkerset.x-k8s.io/v1")
JOB_SET = Kind("JobSet", "jobset.x-k8s.io/v1alpha2")
NOTEBOOK = Kind("Notebook", "kubeflow.org/v1", also_served=("v1beta1",))
TRAINING_JOBS = [
    *(Kind(f"{name}Job", "kubeflow.org/v1") for name in ("PyTorch", "TF", "XGBoost", "Paddle", "JAX")),
    Kind("MPIJob", "kubeflow.org/v1", also_served=("v2beta1",)),
]
MPI_OPERATORS_JOB = Kind("MPIJob", "kubeflow.org/v2beta1")
TRAIN_JOB = Kind("TrainJob", "trainer.kubeflow.org/v1alpha1")
RAY_CLUSTER = Kind("RayCluster", "ray.io/v1")
INFERENCE_SERVICE = Kind("InferenceService", "serving.kserve.io/v1beta1")
KNATIVE = [Kind(name, "serving.knative.dev/v1") for name in ("Service", "Configuration", "Revision")]
SCALED_OBJECT = Kind("ScaledObject", "keda.sh/v1alpha1")
APPLICATION = Kind("Application", "argoproj.io/v1alpha1")
NODE_POOL = Kind("NodePool", "karpenter.sh/v1", namespaced=False)
WIDGET = Kind("Widget", "example.com/v1")  # Which gpusweep does not know, and may not read.

CUSTOM = [
    *(LEADER_WORKER_SET, JOB_SET, NOTEBOOK, *TRAINING_JOBS, TRAIN_JOB, RAY_CLUSTER, INFERENCE_SERVICE),
    *(*KNATIVE, SCALED_OBJECT, APPLICATION, NODE_POOL, WIDGET),
]
CUSTOM_GROUPS = {kind.group for kind in CUSTOM}
# Where etcd keeps all of these but namespaces, and what their controllers make. Owners come first.
STORED_UNDER = [
    *(f"{group}/" for group in sorted(CUSTOM_GROUPS)),
    *("horizontalpodautoscalers/", "poddisruptionbudgets/", "cronjobs/", "jobs/", "daemonsets/"),
    *("deployments/", "replicasets/", "statefulsets/", "controllerrevisions/", "persistentvolumeclaims/"),
    *("pods/", "minions/", "events/"),
]


def define_custom_resources(servers: KubernetesServers) -> None:
    for kind in CUSTOM:
        servers.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", _definition(kind))
    for kind in CUSTOM:
        servers.wait_until(partial(_is_served, servers, kind), kind.plural)


def _is_served(servers: KubernetesServers, kind: Kind) -> bool:
    return servers.send("GET", kind.path(), {"authorization": f"Bearer {ADMIN}"}).status == 200


def _definition(kind: Kind) -> Document:
    stored = kind.api_version.split("/")[1]
    subresources: Document = {"status": {}}
    if kind == LEADER_WORKER_SET:
        subresources["scale"] = {
            "specReplicasPath": ".spec.replicas",
            "statusReplicasPath": ".status.replicas",
        }
    shape = {
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
        "subresources": subresources,
    }
    return {
        "metadata": {"name": f"{kind.plural}.{kind.group}"},
        "spec": {
            "group": kind.group,
            "names": {"kind": kind.name, "plural": kind.plural},
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "versions": [
                {"name": version, "served": True, "storage": version == stored} | shape
                for version in (stored, *kind.also_served)
            ],
        },
    }
