//! What each source publishes of what the company's machines have really done.

use async_trait::async_trait;

use super::habits::{START, Use, bucket_of};
use super::site::{Machine, ROLLOUT, Site};
use crate::adapters::cloudwatch_gpus::names::{AGENT_NAMESPACE, host_metrics};
use crate::domain::fetched::{Fault, Fetched};
use crate::domain::kinds::instance::data::{Metric, Spec};
use crate::domain::kinds::instance::signals::{Signal, Source};
use crate::domain::policy::metrics::OwnName;
use crate::domain::series::{BUCKET, MetricId, Series, Stat, Window};
use crate::domain::time::{Span, Time};
use crate::engine::observe::instance::gpu_metrics::{Found, GpuMetrics};
use crate::engine::observe::metrics::{self, Faults, Wanted};
use crate::engine::simulation::process::Access;

/// Every source's metrics go by the agent's names here.
const OF_A_GPU: [(Signal, &str); 3] = [
    (Signal::Utilization, "Utilization"),
    (Signal::PowerWatts, "PowerWatts"),
    (Signal::MemoryUsedMib, "MemoryUsedMiB"),
];
const OF_THE_AGENTS_HOST: [(Signal, &str); 2] =
    [(Signal::LocalDiskUsedBytes, "LocalDiskUsedBytes"), (Signal::TerminalInput, "TerminalInput")];

pub struct Sources<'a>(pub &'a Access<'a>);

pub fn exported(source: Source, id: &str, gpu: u32) -> Vec<Metric> {
    let (namespace, gpu) = (if source == Source::GpusweepAgent { AGENT_NAMESPACE } else { "" }, gpu.to_string());
    let id = |name| MetricId::new(namespace, name, &[("InstanceId", id), ("Gpu", &gpu)]);
    OF_A_GPU.map(|(signal, name)| Metric::new(id(name), source, signal, Some(gpu.clone()))).into()
}

impl Machine {
    fn published(&self, id: &str, now: Time) -> Vec<Metric> {
        let agent = (now >= ROLLOUT).then_some(Source::GpusweepAgent);
        let sources = self.exporter.into_iter().chain(agent);
        let of_gpus = sources.flat_map(|source| (0..self.gpus).flat_map(move |gpu| exported(source, id, gpu)));
        let id = |name| MetricId::new(AGENT_NAMESPACE, name, &[("InstanceId", id)]);
        let of_host = |source| OF_THE_AGENTS_HOST.map(|(signal, name)| Metric::new(id(name), source, signal, None));
        of_gpus.chain(agent.into_iter().flat_map(of_host)).collect()
    }

    /// For a bucket. `None` is no datapoint.
    fn reading(&self, metric: &str, wanted: Use) -> Option<f64> {
        let (is_gpu, is_heavy) = (wanted == Use::Gpu, matches!(wanted, Use::Gpu | Use::Preprocessing | Use::Upkeep));
        let either = |is_high, high, low| Some(if is_high { high } else { low });
        match metric {
            "Utilization" | "GPUUtilization" => either(is_gpu, 80.0, 0.0),
            "PowerWatts" => either(is_gpu, 65.0, 10.0),
            "MemoryUsedMiB" => either(is_gpu, 9000.0, 0.0),
            "GPUMemoryUtilization" => Some(60.0),
            "LocalDiskUsedBytes" => Some(self.files.map_or(0.0, |files| files.bytes() as f64)),
            "TerminalInput" => either(wanted == Use::Typing, 1.0, 0.0),
            "CPUUtilization" => either(is_heavy, 45.0, 0.4),
            "NetworkIn" | "NetworkOut" | "DiskReadBytes" | "DiskWriteBytes" => either(is_heavy, 2e9, 2e5),
            "Invocations" | "InvocationsProcessed" | "VolumeReadOps" | "VolumeWriteOps" | "VolumeIdleTime" => {
                is_gpu.then_some(20.0)
            }
            "InvocationFailures" => None,
            _ => Some(0.0),
        }
    }
}

impl Site {
    /// A bucket shows once it has ended.
    pub fn read(&self, metric: &MetricId, stat: Stat, window: Window, period: Span, now: Time) -> Series {
        let names = ["InstanceId", "EndpointName", "InferenceComponentName", "NotebookInstanceName", "VolumeId"];
        let mut series = Series::empty(window.start, period);
        let Some(machine) = names.into_iter().find_map(|name| self.machines.get(metric.dimension(name)?)) else {
            return series;
        };
        let from = if metric.namespace == AGENT_NAMESPACE { window.start.max(ROLLOUT) } else { window.start };
        let all = [Use::Idle, Use::Gpu, Use::Preprocessing, Use::Typing, Use::Directing, Use::Upkeep];
        let values = all.map(|wanted| machine.reading(&metric.name, wanted));
        let buckets = machine.uses.iter().enumerate().take(bucket_of(now.min(window.end))).skip(bucket_of(from));
        for (bucket, value) in buckets.filter_map(|(bucket, wanted)| Some((bucket, values[(*wanted)? as usize]?))) {
            series.record(START + BUCKET.times(bucket), if stat == Stat::SampleCount { 5.0 } else { value }, stat, now);
        }
        series
    }
}

impl Sources<'_> {
    async fn listed(&self, ids: Option<&[&str]>, wanted: &dyn Fn(Signal) -> bool) -> Result<Found, Fault> {
        self.0
            .call_with(|world| {
                let machines = world.site.iter().flat_map(|site| &site.machines);
                let own = machines.filter(|(id, _)| {
                    world.instances.contains_key(*id) && ids.is_none_or(|ids| ids.contains(&id.as_str()))
                });
                let series = own.map(|(id, machine)| {
                    let all = machine.published(id, world.now).into_iter();
                    (id.clone(), all.filter(|metric| wanted(metric.signal)).collect())
                });
                Found { series: series.collect(), ..Found::default() }
            })
            .await
    }
}

#[async_trait(?Send)]
impl GpuMetrics for Sources<'_> {
    async fn find(&self, wanted: &dyn Fn(Signal) -> bool) -> Result<Found, Fault> {
        self.listed(None, wanted).await
    }

    async fn find_again(&self, ids: &[&str], _: &[&Metric]) -> Result<Found, Fault> {
        self.listed(Some(ids), &|_| true).await
    }

    async fn find_power_shares(&self) -> Result<Found, Fault> {
        Ok(Found::default())
    }

    async fn find_lookalike(&self, _: &str) -> Result<Option<OwnName>, Fault> {
        Ok(None)
    }

    fn of_host(&self, id: &str, spec: &Fetched<Spec>) -> Vec<Metric> {
        host_metrics(id, spec).collect()
    }

    async fn read(&self, wanted: Vec<Wanted<'_>>, now: Time) -> Faults {
        metrics::read(self.0, wanted, now).await
    }
}
