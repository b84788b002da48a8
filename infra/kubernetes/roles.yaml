# What gpusweep may do in a cluster: kubectl apply -f roles.yaml
#
# Put its identity in the group gpusweep-read to report, and in both groups to act.
# Neither role can read a Secret, run a command in a pod, or create or delete anything.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpusweep-read
rules:
  - apiGroups: [""]
    resources: [pods, nodes, namespaces]
    verbs: [get, list]
  # The owners that a pod is followed to.
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets, daemonsets]
    verbs: [get, list]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [get, list]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [get, list]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [get, list]
  - apiGroups: [kubeflow.org]
    resources: [notebooks, pytorchjobs, tfjobs, mpijobs, xgboostjobs, paddlejobs, jaxjobs]
    verbs: [get, list]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [get, list]
  - apiGroups: [ray.io]
    resources: [rayclusters]
    verbs: [get, list]
  - apiGroups: [serving.kserve.io]
    resources: [inferenceservices]
    verbs: [get, list]
  - apiGroups: [serving.knative.dev]
    resources: [revisions, configurations, services]
    verbs: [get, list]
  # What would revert a suspension.
  - apiGroups: [keda.sh]
    resources: [scaledobjects]
    verbs: [get, list]
  - apiGroups: [argoproj.io]
    resources: [applications]
    verbs: [get, list]
  # What keeps an empty node.
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list]
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpusweep-act
rules:
  # For gpusweep's own annotations, where one on the owner would restart its pods.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [deployments, deployments/scale, statefulsets, statefulsets/scale]
    verbs: [patch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [patch]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets, leaderworkersets/scale]
    verbs: [patch]
  - apiGroups: [kubeflow.org]
    resources: [notebooks, pytorchjobs, tfjobs, mpijobs, xgboostjobs, paddlejobs, jaxjobs]
    verbs: [patch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [patch]
  - apiGroups: [ray.io]
    resources: [rayclusters]
    verbs: [patch]
  - apiGroups: [serving.kserve.io]
    resources: [inferenceservices]
    verbs: [patch]
  - apiGroups: [keda.sh]
    resources: [scaledobjects]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpusweep-read
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: gpusweep-read
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: gpusweep-read
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpusweep-act
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: gpusweep-act
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: gpusweep-act
