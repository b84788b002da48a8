"""The cluster's objects, as its controllers and kubelets would have left them days ago."""

import uuid
from collections.abc import Iterator
from typing import Any

from loopback_aws.estate import HOME_REGION, instance_id, iso

from .layout import Cluster, Node, Pod, Workload, digest

Object = dict[str, Any]

#: A Deployment's ReplicaSets, of which all but one are empty.
REVISIONS = 3
#: Past the instances of any estate that is swept with the cluster.
_FIRST_INSTANCE = 1 << 24
_API_VERSIONS = {"Job": "batch/v1", "Namespace": "v1", "Node": "v1", "Pod": "v1"}
_REGISTRY = "123456789012.dkr.ecr.us-east-1.amazonaws.com"
_POD_CONDITIONS = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")


def objects(cluster: Cluster) -> Iterator[Object]:
    at = iso(cluster.created_at)
    for name in sorted({workload.namespace for workload in cluster.workloads} - {"kube-system"}):
        yield _object("Namespace", "", name, at, {"team": name}, {}, {"phase": "Active"})
    yield from (_node(node, at) for node in cluster.nodes)
    for workload in cluster.workloads:
        owners = list(_owners(workload, at))
        yield from owners
        yield from (_pod(pod, owners[-1], at) for pod in workload.pods)


def _object(
    kind: str,
    namespace: str,
    name: str,
    at: str,
    labels: dict[str, str],
    spec: Object,
    status: Object,
    owner: Object | None = None,
) -> Object:
    api_version = _API_VERSIONS.get(kind, "apps/v1")
    metadata: Object = {"name": name, "labels": labels} | ({"namespace": namespace} if namespace else {})
    if owner:
        named = {key: owner["metadata"][key] for key in ("name", "uid")}
        typed = {key: owner[key] for key in ("apiVersion", "kind")}
        metadata["ownerReferences"] = [typed | named | {"controller": True, "blockOwnerDeletion": True}]
    entry = {"operation": "Update", "apiVersion": api_version, "time": at, "fieldsType": "FieldsV1"}
    managed = [
        entry | {"manager": "controller", "fieldsV1": _fields({"metadata": metadata, "spec": spec})},
        entry | {"manager": "reporter", "subresource": "status", "fieldsV1": _fields({"status": status})},
    ]
    uid = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{kind}/{namespace}/{name}"))
    metadata |= {"uid": uid, "creationTimestamp": at, "generation": 1, "managedFields": managed}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec, "status": status}


def _fields(value: Any) -> Object:
    """The record of who set which field, which is a large part of a real object."""
    if isinstance(value, dict):
        return {f"f:{key}": _fields(each) for key, each in value.items()}
    items = [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
    return {
        f'k:{{"{key}":"{each[key]}"}}': {".": {}} | _fields(each)
        for each in items
        for key in ("name", "type")
        if key in each
    }


def _node(node: Node, at: str) -> Object:
    zone = f"{HOME_REGION}a"
    labels = {
        "kubernetes.io/hostname": node.name,
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": "g4dn.12xlarge" if node.gpus else "m5.12xlarge",
        "topology.kubernetes.io/region": HOME_REGION,
        "topology.kubernetes.io/zone": zone,
    }
    room = {"cpu": "48", "memory": "192Gi", "pods": "110"}
    room |= {"nvidia.com/gpu": str(node.gpus)} if node.gpus else {}
    status = {
        "capacity": room,
        "allocatable": room | {"cpu": "47810m"},
        "addresses": [{"type": "InternalIP", "address": node.address}],
        "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": at}],
        "images": [{"names": [_image_id(f"image-{n}")], "sizeBytes": 1 << 30} for n in range(25)],
    }
    spec = {"providerID": f"aws:///{zone}/{instance_id(_FIRST_INSTANCE + node.number)}"}
    return _object("Node", "", node.name, at, labels, spec, status)


def _owners(workload: Workload, at: str) -> Iterator[Object]:
    """The last owns the pods."""
    kind, namespace, name, count = workload.kind, workload.namespace, workload.name, len(workload.pods)
    labels = {"app.kubernetes.io/name": name, "app.kubernetes.io/part-of": namespace}
    spec: Object = {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": _pod_spec(workload)},
    }
    ready = {"observedGeneration": 1, "replicas": count, "readyReplicas": count, "availableReplicas": count}
    updated = ready | {"updatedReplicas": count}
    revision = f"{name}-{digest(name, 0)}"
    by_kind: dict[str, tuple[Object, Object]] = {
        "DaemonSet": ({}, {"desiredNumberScheduled": count, "numberReady": count}),
        "Deployment": ({"replicas": count}, updated),
        "Job": (
            {"parallelism": count, "completions": count},
            {"active": count, "ready": count, "startTime": at},
        ),
        "StatefulSet": (
            {"replicas": count, "serviceName": name},
            updated | {"currentReplicas": count, "currentRevision": revision, "updateRevision": revision},
        ),
    }
    own_spec, status = by_kind[kind]
    top = _object(kind, namespace, name, at, labels, spec | own_spec, status)
    yield top
    for age in reversed(range(REVISIONS if kind == "Deployment" else 0)):
        own = {"observedGeneration": 1, "replicas": 0} if age else ready
        scaled = spec | {"replicas": own["replicas"]}
        yield _object("ReplicaSet", namespace, f"{name}-{digest(name, age)}", at, labels, scaled, own, top)


def _pod_spec(workload: Workload) -> Object:
    gpus = {"nvidia.com/gpu": "1"} if workload.has_gpus else {}
    probe = {"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10}
    container = {
        "name": "main",
        "image": f"{_REGISTRY}/{workload.name}:{digest(workload.name)}",
        "args": ["--config", "/etc/app/config.yaml", "--port", "8080"],
        "env": [
            {"name": f"APP_SETTING_{n}", "value": digest(workload.name, n, length=32)} for n in range(12)
        ],
        "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
        "resources": {
            "requests": {"cpu": "4" if gpus else "500m", "memory": "2Gi"} | gpus,
            "limits": {"memory": "2Gi"} | gpus,
        },
        "volumeMounts": [{"name": "config", "mountPath": "/etc/app", "readOnly": True}],
        "livenessProbe": probe,
        "readinessProbe": probe,
    }
    return {
        "containers": [container],
        "volumes": [{"name": "config", "configMap": {"name": workload.name}}],
        "restartPolicy": "Never" if workload.kind == "Job" else "Always",
        "tolerations": [
            {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute"}
            for key in ("not-ready", "unreachable")
        ],
    }


def _pod(pod: Pod, owner: Object, at: str) -> Object:
    template = owner["spec"]["template"]
    container = {
        "name": "main",
        "image": template["spec"]["containers"][0]["image"],
        "imageID": _image_id(owner["metadata"]["name"]),
        "containerID": f"containerd://{digest(pod.name, length=64)}",
        "state": {"running": {"startedAt": at}},
        "ready": True,
        "started": True,
        "restartCount": 0,
    }
    status = {
        "phase": "Running",
        "startTime": at,
        "hostIP": pod.node.address,
        "qosClass": "Burstable",
        "conditions": [
            {"type": each, "status": "True", "lastTransitionTime": at} for each in _POD_CONDITIONS
        ],
        "containerStatuses": [container],
    }
    namespace, spec = owner["metadata"]["namespace"], template["spec"] | {"nodeName": pod.node.name}
    return _object("Pod", namespace, pod.name, at, template["metadata"]["labels"], spec, status, owner)


def _image_id(name: str) -> str:
    return f"{_REGISTRY}/{name}@sha256:{digest(name, length=64)}"
