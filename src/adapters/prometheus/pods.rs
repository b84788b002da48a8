//! One source that speaks PromQL, as the metrics of a cluster's pods: exporters' series by card, and cAdvisor's by pod.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;

use super::api::{Api, Labels, Row};
use super::batch::{Batch, over_time};
use super::exporters::{EXPORTERS, Exporter, SLICE};
use super::owners::{self, Placed};
use super::selection::Selection;
use super::source::{KEY, identify};
use crate::domain::fetched::Fault;
use crate::domain::kinds::instance::data::{CORE, Metric};
use crate::domain::kinds::instance::signals::{Signal, Source};
use crate::domain::kinds::workload::data::{Cluster, Node, Pod};
use crate::domain::kinds::workload::devices::Device;
use crate::domain::series::{BUCKET, MetricId, STALE_AFTER, Series, Stat, Window};
use crate::domain::time::{Span, Time};
use crate::engine::each;
use crate::engine::observe::instance::hosts::Machine;
use crate::engine::observe::metrics::{Faults, Lookback, Wanted, fill};
use crate::engine::observe::ports::Listed;
use crate::engine::observe::workload::ports::PodMetrics;

const CPU: &str = "container_cpu_usage_seconds_total";
const COUNTERS: [(Signal, &str); 3] = [
    (Signal::CpuPercent, CPU),
    (Signal::NetworkInBytes, "container_network_receive_bytes_total"),
    (Signal::NetworkOutBytes, "container_network_transmit_bytes_total"),
];
/// A rate is taken between samples, so it looks this much further back to miss nothing between two periods.
const OVERLAP: Span = Span::minutes(1);
/// The dimension that turns a pod's cores into percent.
const VCPUS: &str = "vcpus";
/// Under the 500 series at which CloudWatch cuts a reply short.
const SERIES_A_QUERY: usize = 400;
const POINTS_A_QUERY: i64 = 200_000;
const QUERIES_AT_ONCE: usize = 3;

/// The labels of the pod that holds a card. A scrape that adds its own `pod` moves the exporter's aside, to the first.
const POD_LABELS: [&str; 3] = ["exported_pod", "pod_name", "pod"];
const NAMESPACE_LABELS: [&str; 3] = ["exported_namespace", "pod_namespace", "namespace"];

pub struct PrometheusPods<'a>(pub Api<'a>);

/// All that one card's series say of it.
#[derive(Default)]
struct Card {
    numbers: BTreeSet<String>,
    /// The slices that each pod has, by namespace and name.
    pods: BTreeMap<(String, String), BTreeSet<Option<String>>>,
    is_split: bool,
    is_believed: bool,
}

#[async_trait(?Send)]
impl PodMetrics for PrometheusPods<'_> {
    async fn devices(&self, cluster: &Cluster, now: Time) -> Result<Vec<Device>, Fault> {
        let mut devices = Vec::new();
        for exporter in &EXPORTERS {
            for ((node, key), card) in self.cards(exporter, cluster, now).await? {
                devices.extend(card.devices(exporter, &cluster.nodes[node], &key));
            }
        }
        Ok(devices)
    }

    async fn of_host(&self, namespace: &str, pod: &Pod) -> Result<Vec<Metric>, Fault> {
        let vcpus = pod.machine.vcpus().unwrap_or(1).to_string();
        let dimensions = [("namespace", namespace), ("pod", pod.name()), (VCPUS, &vcpus)];
        let metric = |(signal, name)| Metric::new(MetricId::new("", name, &dimensions), Source::Cadvisor, signal, None);
        Ok(COUNTERS.map(metric).into())
    }

    async fn read(&self, wanted: Vec<Wanted<'_>>, now: Time) -> Faults {
        let mut alike: BTreeMap<(String, Stat, Lookback), Vec<Wanted<'_>>> = BTreeMap::new();
        for wanted in wanted {
            let question = (wanted.query.metric.name.clone(), wanted.query.stat, wanted.lookback);
            alike.entry(question).or_default().push(wanted);
        }
        let batches = alike
            .iter_mut()
            .flat_map(|((.., lookback), all)| all.chunks_mut(lookback.batch_size(now, POINTS_A_QUERY, SERIES_A_QUERY)));
        let read = async |batch: &mut [Wanted<'_>]| {
            let reply = self.read_batch(batch, now).await;
            fill(batch.iter_mut(), reply)
        };
        each(batches, QUERIES_AT_ONCE, read).await.concat()
    }
}

impl PrometheusPods<'_> {
    /// By their node's position and their key. A pod keeps its cards for life, so the latest series are enough.
    async fn cards(
        &self,
        exporter: &Exporter,
        cluster: &Cluster,
        now: Time,
    ) -> Result<BTreeMap<(usize, String), Card>, Fault> {
        let mut by_name: BTreeMap<&str, BTreeSet<usize>> = BTreeMap::new();
        for (position, node) in cluster.nodes.iter().enumerate() {
            node.names.iter().for_each(|name| by_name.entry(name).or_default().extend([position]));
        }
        let node_named = |name: &str| by_name.get(name).filter(|all| all.len() == 1)?.first().copied();
        let pods = cluster
            .workloads()
            .iter()
            .flat_map(|it| it.holders().map(move |(pod, share)| ((it.address.namespace.as_str(), pod.name()), share)));
        let nodes_of_pods = BTreeMap::from_iter(pods.filter_map(|(pod, share)| Some((pod, node_named(&share.node)?))));

        let by = owners::labels_to_keep(self.0.dialect, true, exporter.labels().chain(NAMESPACE_LABELS));
        let (lately, mut cards) = (Window::ending(now, STALE_AFTER + BUCKET), BTreeMap::<_, Card>::new());
        for (name, is_believed) in exporter.listed_by {
            let mut take = |row: Row| {
                let (number, labels) = (exporter.number_in(name, &row), row.labels);
                let holder = first_of(&labels, NAMESPACE_LABELS).zip(first_of(&labels, POD_LABELS));
                let node = match owners::on_node(&labels, &node_named) {
                    Placed::On(node) => Some(node),
                    Placed::Unnamed => holder.and_then(|pod| nodes_of_pods.get(&pod)).copied(),
                    Placed::Elsewhere => None,
                };
                let Some(place) = node.zip(labels.get(exporter.key).cloned()) else { return };
                let card = cards.entry(place).or_default();
                card.numbers.extend(number);
                // Only a pod that requests a GPU counts, which the exporter's own does not.
                if let Some((namespace, pod)) = holder.filter(|pod| nodes_of_pods.contains_key(pod)) {
                    let slices = card.pods.entry((namespace.to_owned(), pod.to_owned())).or_default();
                    slices.insert(labels.get(SLICE).cloned());
                }
                card.is_split |= exporter.shows_sharing(&labels);
                card.is_believed |= is_believed;
            };
            self.0.highest(name, &by, &Selection::new(exporter.key, None), lately, &mut take).await?;
        }
        Ok(cards)
    }

    /// All of `wanted` are of one metric, statistic and lookback.
    async fn read_batch(&self, wanted: &[Wanted<'_>], now: Time) -> Result<Listed<Series>, Fault> {
        let Some(Wanted { query: first, lookback, .. }) = wanted.first() else { return Ok(Vec::new()) };
        let (name, stat, lookback) = (first.metric.name.as_str(), first.stat, *lookback);
        let by_dimensions = |first: &str, second: &str| {
            let ids = wanted.iter().map(|wanted| &wanted.query.metric);
            ids.map(|id| vec![(id.dimension(first).unwrap_or_default(), id.dimension(second))]).collect()
        };
        let Some((position, signal)) = identify(&first.metric) else {
            let (labels, series) = (("pod", Some("namespace")), by_dimensions("pod", "namespace"));
            let vcpus = |position: usize| wanted[position].query.metric.dimension(VCPUS)?.parse::<f64>().ok();
            let scale = |position, _: &Labels| {
                Some(if name == CPU {
                    100.0 / vcpus(position).unwrap_or(1.0)
                } else {
                    lookback.period.as_seconds() as f64
                })
            };
            let batch = Batch { labels, series, names: vec![(name, 1.0)], stat, lookback };
            return batch.read(&self.0, now, &rate, &scale).await;
        };
        let exporter = &EXPORTERS[position];
        let (labels, names) = ((exporter.key, exporter.core_label()), exporter.names_of(signal).collect());
        let by = Vec::from_iter([labels.0].into_iter().chain(labels.1)).join(",");
        let query = |name: &str, braces: &str, range| over_time(signal, stat, &by, &format!("{name}{braces}"), range);
        let batch = Batch { labels, series: by_dimensions(KEY, CORE), names, stat, lookback };
        batch.read(&self.0, now, &query, &|_, _| Some(1.0)).await
    }
}

impl Card {
    fn devices(&self, exporter: &Exporter, node: &Node, key: &str) -> Vec<Device> {
        let needs_power = self.is_split || !self.is_believed || self.pods.len() > 1;
        let device = |(number, core): (String, Option<String>)| {
            let dimensions = Vec::from_iter([(KEY, key)].into_iter().chain(core.as_deref().map(|core| (CORE, core))));
            let metrics =
                exporter.signals().filter(|(signal, _)| signal.shows_idleness()).map(|(signal, name)| Metric {
                    needs_power: needs_power && signal == Signal::Utilization,
                    ..Metric::new(MetricId::new("", name, &dimensions), exporter.source, signal, Some(number.clone()))
                });
            // A Neuron machine's key stands for all its cores, so it does not say which of them a pod has.
            let pods = self.pods.iter().filter(|_| core.is_none());
            let pods = pods.map(|(pod, slices)| (pod.clone(), slices.iter().flatten().count().max(1) as u32));
            Device { node: Some(node.machine.id.clone()), pods: pods.collect(), metrics: metrics.collect() }
        };
        let machine = Machine { instance_type: node.machine.instance_type.clone(), accelerators: node.free.cards };
        exporter.devices_of(key, &self.numbers, &machine).into_iter().map(device).collect()
    }
}

/// How fast a pod's counter rises.
///
/// Two jobs can scrape one kubelet, and cAdvisor also gives the CPU of the pod as a whole.
fn rate(name: &str, braces: &str, range: Span) -> String {
    let (part, only) =
        if name == CPU { ("container", r#"container!="",container!="POD","#) } else { ("interface", "") };
    let samples = format!("{name}{{{only}{}[{}s]", braces.trim_start_matches('{'), (range + OVERLAP).as_seconds());
    format!("sum by (namespace,pod) (max by (namespace,pod,{part}) (rate({samples})))")
}

fn first_of<'a>(labels: &'a Labels, names: [&str; 3]) -> Option<&'a str> {
    names.into_iter().find_map(|name| labels.get(name).filter(|value| !value.is_empty())).map(String::as_str)
}
