//! A cluster in which each Deployment has one pod, on a node of its own that leaves ten minutes after it.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::readings::exported;
use crate::domain::fetched::Fault;
use crate::domain::kinds::instance::data::Metric;
use crate::domain::kinds::instance::signals::{Signal, Source};
use crate::domain::kinds::workload::data::{Cluster, Pod};
use crate::domain::kinds::workload::devices::Device;
use crate::domain::kinds::workload::objects::{Address, Budget, ListedNode, ListedPod, Listing, NodePool, Object};
use crate::domain::kinds::workload::operation::Call;
use crate::domain::kinds::workload::types::Type;
use crate::domain::series::MetricId;
use crate::domain::tags::Tags;
use crate::domain::time::{Span, Time};
use crate::engine::observe::metrics::{self, Faults, Wanted};
use crate::engine::observe::workload::ports::{Kubernetes, PodMetrics};
use crate::engine::simulation::process::Access;
use crate::engine::simulation::world::World;

pub const CLUSTER: &str = "ml";
pub const NAMESPACE: &str = "research";

pub struct Deployed {
    pub object: Object,
    pub node_type: &'static str,
    pub gpus: u32,
    pub suspended_at: Option<Time>,
}

pub struct Api<'a>(pub &'a Access<'a>);

pub fn id_of(name: &str) -> String {
    format!("{CLUSTER}/{NAMESPACE}/deployment/{name}")
}

impl Deployed {
    pub fn has_node(&self, now: Time) -> bool {
        self.suspended_at.is_none_or(|at| now - at < Span::minutes(10))
    }
}

impl World {
    pub fn set_switch(&mut self, Call { address, setting, .. }: &Call) {
        let now = self.now;
        let deployed = self.site().workloads.get_mut(&id_of(&address.name)).unwrap();
        deployed.suspended_at = setting.is_off().then_some(now);
        deployed.object.setting = Some(setting.clone());
        deployed.object.generation += 1;
    }

    fn listing(&self) -> Listing {
        let mut listing = Listing::default();
        for (id, deployed) in &self.site.as_ref().unwrap().workloads {
            let object = Object { tags: self.tags_of(id), ..deployed.object.clone() };
            let node = object.address.name.clone();
            if deployed.has_node(self.now) {
                let region = Tags::from_iter([("topology.kubernetes.io/region", self.scope.region.as_str())]);
                listing.add_node(&node, deployed.node_type, deployed.gpus, region);
            }
            match deployed.suspended_at {
                None => drop(listing.add_workload(object, &node, deployed.gpus)),
                Some(_) => drop(listing.owners.insert(object.uid.clone(), object)),
            }
        }
        listing
    }
}

#[async_trait(?Send)]
impl Kubernetes for Api<'_> {
    async fn pods(&self, _: Option<&str>, node: Option<&str>) -> Result<Vec<ListedPod>, Fault> {
        let is_wanted = |pod: &ListedPod| node.is_none() || pod.node.as_deref() == node;
        self.0.call_with(|world| world.listing().pods.into_values().filter(is_wanted).collect()).await
    }

    async fn nodes(&self) -> Result<Vec<ListedNode>, Fault> {
        self.0.call_with(|world| world.listing().nodes.into_values().collect()).await
    }

    async fn namespaces(&self, _: Option<&str>) -> Result<BTreeMap<String, Tags>, Fault> {
        Ok([(NAMESPACE.to_owned(), Tags::default())].into())
    }

    async fn objects(
        &self,
        of_type: &Type,
        _: Option<&str>,
        _: &dyn for<'n> Fn(&'n str) -> bool,
    ) -> Result<Vec<Object>, Fault> {
        let is_wanted = |object: &Object| object.address.of_type == *of_type;
        self.0.call_with(|world| world.listing().owners.into_values().filter(is_wanted).collect()).await
    }

    async fn object(&self, address: &Address) -> Result<Option<Object>, Fault> {
        self.0.call_with(|world| world.listing().owners.into_values().find(|it| it.address == *address)).await
    }

    async fn applications(&self) -> Result<BTreeMap<String, bool>, Fault> {
        Ok(BTreeMap::new())
    }

    async fn node_pools(&self) -> Result<BTreeMap<String, NodePool>, Fault> {
        Ok(BTreeMap::new())
    }

    async fn exhausted_budgets(&self) -> Result<Vec<Budget>, Fault> {
        Ok(Vec::new())
    }
}

#[async_trait(?Send)]
impl PodMetrics for Api<'_> {
    async fn devices(&self, cluster: &Cluster, _: Time) -> Result<Vec<Device>, Fault> {
        let mut devices = Vec::new();
        for workload in cluster.workloads() {
            for (pod, share) in workload.holders() {
                devices.extend((0..pod.requested).map(|gpu| Device {
                    node: Some(share.node.clone()),
                    pods: [((NAMESPACE.to_owned(), pod.name().to_owned()), 1)].into(),
                    metrics: exported(Source::DcgmExporter, &workload.id, gpu),
                }));
            }
        }
        Ok(devices)
    }

    async fn of_host(&self, _: &str, pod: &Pod) -> Result<Vec<Metric>, Fault> {
        let id = id_of(pod.name().strip_suffix("-0").unwrap());
        let metric = |(signal, name)| {
            Metric::new(MetricId::new("", name, &[("InstanceId", &id)]), Source::Cadvisor, signal, None)
        };
        let all = [
            (Signal::CpuPercent, "CPUUtilization"),
            (Signal::NetworkInBytes, "NetworkIn"),
            (Signal::NetworkOutBytes, "NetworkOut"),
        ];
        Ok(all.map(metric).into())
    }

    async fn read(&self, wanted: Vec<Wanted<'_>>, now: Time) -> Faults {
        metrics::read(self.0, wanted, now).await
    }
}
