//! Container Insights' pod metrics in CloudWatch, for an EKS cluster that has no Prometheus.

use std::collections::BTreeMap;

use async_trait::async_trait;
use futures::future::try_join_all;
use tokio::sync::OnceCell;

use crate::domain::fetched::{Fault, Fetched};
use crate::domain::kinds::instance::data::Metric;
use crate::domain::kinds::instance::signals::{Signal, Source};
use crate::domain::kinds::workload::data::{Cluster, Pod};
use crate::domain::kinds::workload::devices::Device;
use crate::domain::series::{MetricId, Stat};
use crate::domain::time::Time;
use crate::engine::observe::metrics::{self, Faults, Wanted};
use crate::engine::observe::ports::{MetricFilter, Metrics, Query};
use crate::engine::observe::workload::ports::PodMetrics;

const MEMORY: &str = "pod_gpu_memory_used";
const OF_GPUS: [(Signal, &str); 3] = [
    (Signal::Utilization, "pod_gpu_utilization"),
    (Signal::PowerWatts, "pod_gpu_power_draw"),
    (Signal::MemoryUsedMib, MEMORY),
];
/// The CPU is in percent of the node's, and the network in bytes a second.
const OF_HOSTS: [(Signal, &str); 3] = [
    (Signal::CpuPercent, "pod_cpu_utilization"),
    (Signal::NetworkInBytes, "pod_network_rx_bytes"),
    (Signal::NetworkOutBytes, "pod_network_tx_bytes"),
];
const BYTES_A_MIB: f64 = 1_048_576.0;

/// By namespace and pod.
type ByPod = BTreeMap<(String, String), Vec<Metric>>;

pub struct ContainerInsights<'a> {
    cloudwatch: &'a dyn Metrics,
    /// Its name in EKS.
    cluster: &'a str,
    /// Listed only once some pod's GPUs are quiet.
    of_hosts: OnceCell<Result<ByPod, Fault>>,
}

impl<'a> ContainerInsights<'a> {
    pub fn new(cloudwatch: &'a dyn Metrics, cluster: &'a str) -> Self {
        Self { cloudwatch, cluster, of_hosts: OnceCell::new() }
    }

    /// `PodName` is the workload's name, so only a series with `FullPodName` is one pod's.
    async fn list(&self, names: [(Signal, &str); 3]) -> Result<ByPod, Fault> {
        let filter = |name| MetricFilter {
            namespace: Source::ContainerInsights.namespace(),
            name: Some(name),
            dimension: Some(("ClusterName", self.cluster)),
        };
        let listings = try_join_all(names.map(|(_, name)| self.cloudwatch.list_metrics(filter(name)))).await?;
        let mut found = ByPod::new();
        for (signal, id) in
            names.into_iter().zip(listings).flat_map(|((signal, _), ids)| ids.into_iter().map(move |id| (signal, id)))
        {
            let [namespace, pod, device] =
                ["Namespace", "FullPodName", "GpuDevice"].map(|name| id.dimension(name).map(str::to_owned));
            if let Some(pod) = namespace.zip(pod) {
                found.entry(pod).or_default().push(Metric::new(id, Source::ContainerInsights, signal, device));
            }
        }
        Ok(found)
    }
}

#[async_trait(?Send)]
impl PodMetrics for ContainerInsights<'_> {
    async fn devices(&self, _: &Cluster, _: Time) -> Result<Vec<Device>, Fault> {
        let mut devices: BTreeMap<_, Device> = BTreeMap::new();
        for (pod, metrics) in self.list(OF_GPUS).await? {
            for metric in metrics.into_iter().filter(|metric| metric.device.is_some()) {
                // A listing goes back two weeks, in which a pod of this name may have had other cards, so none is counted as its own.
                let new = || Device { pods: [(pod.clone(), 0)].into(), ..Device::default() };
                devices.entry((pod.clone(), metric.device.clone())).or_insert_with(new).metrics.push(metric);
            }
        }
        Ok(devices.into_values().collect())
    }

    async fn of_host(&self, namespace: &str, pod: &Pod) -> Result<Vec<Metric>, Fault> {
        let all = self.of_hosts.get_or_init(|| self.list(OF_HOSTS)).await.as_ref().map_err(Fault::clone)?;
        Ok(all.get(&(namespace.to_owned(), pod.name().to_owned())).cloned().unwrap_or_default())
    }

    async fn read(&self, mut wanted: Vec<Wanted<'_>>, now: Time) -> Faults {
        let as_published = wanted.iter_mut().map(|Wanted { owner, query, lookback, into }| {
            let stat = if query.stat == Stat::Sum { Stat::Average } else { query.stat };
            Wanted { owner, query: Query { metric: query.metric.clone(), stat }, lookback: *lookback, into }
        });
        let faults = metrics::read(self.cloudwatch, as_published.collect(), now).await;
        for Wanted { query: Query { metric: MetricId { name, .. }, stat }, lookback, into, .. } in wanted {
            let factor = match stat {
                Stat::Sum => lookback.period.as_seconds() as f64,
                _ if name == MEMORY => 1.0 / BYTES_A_MIB,
                _ => continue,
            };
            if let Fetched::Known(series) = into {
                *series = series.map(|value| Some((value * factor).min(f64::MAX)));
            }
        }
        faults
    }
}
