//! What the observer of workloads needs from a cluster, and from wherever its metrics are.

use std::collections::BTreeMap;

use async_trait::async_trait;

use crate::domain::fetched::Fault;
use crate::domain::kinds::instance::data::Metric;
use crate::domain::kinds::workload::data::{Cluster, Pod};
use crate::domain::kinds::workload::devices::Device;
use crate::domain::kinds::workload::objects::{Address, Budget, ListedNode, ListedPod, NodePool, Object};
use crate::domain::kinds::workload::types::Type;
use crate::domain::tags::Tags;
use crate::domain::time::Time;
use crate::engine::observe::metrics::{Faults, Wanted};

pub trait Clusters {
    /// Those of the policy that are in this scope.
    fn cluster_names(&self) -> Vec<String>;

    fn cluster(&self, name: &str) -> Result<Box<dyn Kubernetes + '_>, Fault>;

    /// `None` if it has no source of them.
    fn pod_metrics(&self, cluster: &str) -> Option<Box<dyn PodMetrics + '_>>;
}

/// A type that the cluster does not have is listed as empty. `None` for a namespace means all of them.
#[async_trait(?Send)]
pub trait Kubernetes {
    async fn pods(&self, namespace: Option<&str>, node: Option<&str>) -> Result<Vec<ListedPod>, Fault>;

    async fn nodes(&self) -> Result<Vec<ListedNode>, Fault>;

    async fn namespaces(&self, only: Option<&str>) -> Result<BTreeMap<String, Tags>, Fault>;

    /// Those in the namespaces that `is_kept`.
    async fn objects(
        &self,
        of_type: &Type,
        namespace: Option<&str>,
        is_kept: &dyn for<'n> Fn(&'n str) -> bool,
    ) -> Result<Vec<Object>, Fault>;

    async fn object(&self, address: &Address) -> Result<Option<Object>, Fault>;

    /// Whether each of Argo CD's applications heals itself, by name.
    async fn applications(&self) -> Result<BTreeMap<String, bool>, Fault>;

    async fn node_pools(&self) -> Result<BTreeMap<String, NodePool>, Fault>;

    async fn exhausted_budgets(&self) -> Result<Vec<Budget>, Fault>;
}

#[async_trait(?Send)]
pub trait PodMetrics {
    /// The cluster's devices that have published lately.
    async fn devices(&self, cluster: &Cluster, now: Time) -> Result<Vec<Device>, Fault>;

    /// A pod's CPU, in percent of its node's, and its network, with nothing read yet.
    async fn of_host(&self, namespace: &str, pod: &Pod) -> Result<Vec<Metric>, Fault>;

    /// A failure spoils only its own series.
    async fn read(&self, wanted: Vec<Wanted<'_>>, now: Time) -> Faults;
}
