//! The types of object that can own a pod, and which of them have a switch.

use serde::{Deserialize, Serialize};

use super::switch::Field;

/// A type that gpusweep may read. Any other ends a pod's chain of owners.
pub struct Known {
    pub group: &'static str,
    /// Where to look for one that no pod refers to.
    pub versions: &'static [&'static str],
    pub kind: &'static str,
    pub plural: &'static str,
    pub switch: Option<Field>,
}

/// A type, as an object or a reference to one gives it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Type {
    pub api_version: String,
    pub kind: String,
}

const fn known(
    group: &'static str,
    versions: &'static [&'static str],
    kind: &'static str,
    plural: &'static str,
    switch: Option<Field>,
) -> Known {
    Known { group, versions, kind, plural, switch }
}

pub const POD: Known = known("", &["v1"], "Pod", "pods", None);
pub const REPLICA_SET: Known = known("apps", &["v1"], "ReplicaSet", "replicasets", None);
pub const DAEMON_SET: Known = known("apps", &["v1"], "DaemonSet", "daemonsets", None);
pub const SCALED_OBJECT: Known =
    known("keda.sh", &["v1alpha1"], "ScaledObject", "scaledobjects", Some(Field::KedaPause));

/// infra/kubernetes/roles.yaml grants each of these.
pub const KNOWN: [Known; 23] = [
    POD,
    REPLICA_SET,
    DAEMON_SET,
    SCALED_OBJECT,
    known("apps", &["v1"], "Deployment", "deployments", Some(Field::Replicas)),
    known("apps", &["v1"], "StatefulSet", "statefulsets", Some(Field::Replicas)),
    known("leaderworkerset.x-k8s.io", &["v1"], "LeaderWorkerSet", "leaderworkersets", Some(Field::Replicas)),
    known("batch", &["v1"], "Job", "jobs", Some(Field::Suspend)),
    known("batch", &["v1"], "CronJob", "cronjobs", None),
    known("jobset.x-k8s.io", &["v1alpha2"], "JobSet", "jobsets", None),
    known("trainer.kubeflow.org", &["v1alpha1"], "TrainJob", "trainjobs", Some(Field::Suspend)),
    known("ray.io", &["v1"], "RayCluster", "rayclusters", Some(Field::Suspend)),
    known("kubeflow.org", &["v1"], "PyTorchJob", "pytorchjobs", Some(Field::RunPolicy)),
    known("kubeflow.org", &["v1"], "TFJob", "tfjobs", Some(Field::RunPolicy)),
    known("kubeflow.org", &["v2beta1", "v1"], "MPIJob", "mpijobs", Some(Field::RunPolicy)),
    known("kubeflow.org", &["v1"], "XGBoostJob", "xgboostjobs", Some(Field::RunPolicy)),
    known("kubeflow.org", &["v1"], "PaddleJob", "paddlejobs", Some(Field::RunPolicy)),
    known("kubeflow.org", &["v1"], "JAXJob", "jaxjobs", Some(Field::RunPolicy)),
    known("kubeflow.org", &["v1"], "Notebook", "notebooks", Some(Field::NotebookStop)),
    known("serving.kserve.io", &["v1beta1"], "InferenceService", "inferenceservices", Some(Field::KserveStop)),
    known("serving.knative.dev", &["v1"], "Revision", "revisions", None),
    known("serving.knative.dev", &["v1"], "Configuration", "configurations", None),
    known("serving.knative.dev", &["v1"], "Service", "services", None),
];

impl Known {
    /// By its kind, as an id spells it.
    pub fn named(word: &str) -> Option<&'static Self> {
        KNOWN.iter().find(|known| known.kind.eq_ignore_ascii_case(word))
    }

    pub fn types(&self) -> impl Iterator<Item = Type> {
        self.versions.iter().map(|version| self.at(version))
    }

    pub fn at(&self, version: &str) -> Type {
        let api_version = if self.group.is_empty() { version.to_owned() } else { format!("{}/{version}", self.group) };
        Type { api_version, kind: self.kind.to_owned() }
    }

    /// Kubeflow and KServe copy an owner's annotations to its pod template, so a new one could restart the pods.
    pub fn takes_annotations(&self) -> bool {
        self.switch.is_some_and(|field| !matches!(field, Field::NotebookStop | Field::KserveStop))
    }
}

impl Type {
    pub fn group_and_version(&self) -> (&str, &str) {
        self.api_version.split_once('/').unwrap_or(("", &self.api_version))
    }

    /// Anyone who can make a pod can write its owner's version, which becomes part of a URL.
    pub fn known(&self) -> Option<&'static Known> {
        let is_plain = self.group_and_version().1.bytes().all(|b| b.is_ascii_alphanumeric());
        KNOWN.iter().find(|known| is_plain && self.is(known))
    }

    pub fn is(&self, known: &Known) -> bool {
        (self.group_and_version().0, self.kind.as_str()) == (known.group, known.kind)
    }

    /// As an id spells it. Volcano's Job, for one, must not pass for the built-in kind.
    pub fn word(&self) -> String {
        let is_namesake = Known::named(&self.kind).is_some_and(|known| !self.is(known));
        if is_namesake { self.in_full() } else { self.kind.to_lowercase() }
    }

    /// As kubectl takes it, whatever else the cluster calls by that name.
    pub fn in_full(&self) -> String {
        format!("{}.{}", self.kind, self.group_and_version().0).trim_end_matches('.').to_lowercase()
    }
}
