//! One source that speaks PromQL, as the metrics of a cluster's pods: exporters' series by card, and cAdvisor's by pod.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;

use super::api::{Api, Labels, Number, Row, Times};
use super::exporters::{EXPORTERS, Exporter, SLICE, device_of_core};
use super::owners::{self, Placed};
use super::readings::{over_time, spoil};
use super::selection::Selection;
use super::source::{KEY, identify};
use crate::domain::fetched::{Fault, Fetched};
use crate::domain::kinds::instance::data::{CORE, Metric};
use crate::domain::kinds::instance::signals::{Signal, Source};
use crate::domain::kinds::workload::data::{Cluster, Node, Pod};
use crate::domain::kinds::workload::devices::Device;
use crate::domain::series::{BUCKET, MetricId, STALE_AFTER, Series, Stat};
use crate::domain::time::{Span, Time};
use crate::engine::each;
use crate::engine::observe::instance::hosts::Machine;
use crate::engine::observe::metrics::{Faults, Lookback, Wanted};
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
                devices.extend(self.devices_of(exporter, &cluster.nodes[node], &key, &card));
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
            alike
                .entry((wanted.query.metric.name.clone(), wanted.query.stat, wanted.lookback))
                .or_default()
                .push(wanted);
        }
        let batches = alike.iter_mut().flat_map(|((.., lookback), all)| {
            let points = (now - lookback.start).as_seconds() / lookback.period.as_seconds() + 1;
            all.chunks_mut(usize::try_from(POINTS_A_QUERY / points.max(1)).unwrap_or(1).clamp(1, SERIES_A_QUERY))
        });
        let read = async |batch: &mut [Wanted<'_>]| match self.read_batch(batch, now).await {
            Ok(all) => {
                for (wanted, mut series) in batch.iter_mut().zip(all) {
                    series.values.compact();
                    *wanted.into = Fetched::Known(series);
                }
                Faults::new()
            }
            Err(fault) => batch.iter_mut().map(|wanted| spoil(wanted, &fault)).collect(),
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

        let own = exporter.labels().chain(NAMESPACE_LABELS);
        let by =
            BTreeSet::from_iter(owners::host_labels(self.0.dialect, true).into_iter().chain(own.map(str::to_owned)));
        let (by, mut cards) = (Vec::from_iter(by).join(","), BTreeMap::<_, Card>::new());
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
                    card.pods
                        .entry((namespace.to_owned(), pod.to_owned()))
                        .or_default()
                        .insert(labels.get(SLICE).cloned());
                }
                card.is_split |= exporter.sharing_labels.iter().any(|label| labels.contains_key(*label));
                card.is_believed |= is_believed;
            };
            let query = |braces: &str| {
                format!("max by ({by}) (max_over_time({name}{braces}[{}s]))", (STALE_AFTER + BUCKET).as_seconds())
            };
            self.0.ask(&query, &Selection::new(exporter.key, None), Times::At(now), &mut take).await?;
        }
        Ok(cards)
    }

    fn devices_of(&self, exporter: &Exporter, node: &Node, key: &str, card: &Card) -> Vec<Device> {
        let needs_power = card.is_split || !card.is_believed || card.pods.len() > 1;
        let device = |number: String, core: Option<&str>, pods| {
            let dimensions = Vec::from_iter([(KEY, key)].into_iter().chain(core.map(|core| (CORE, core))));
            let metrics =
                exporter.signals().filter(|(signal, _)| signal.shows_idleness()).map(|(signal, name)| Metric {
                    needs_power: needs_power && signal == Signal::Utilization,
                    ..Metric::new(MetricId::new("", name, &dimensions), exporter.source, signal, Some(number.clone()))
                });
            Device { node: Some(node.machine.id.clone()), pods, metrics: metrics.collect() }
        };
        if exporter.core_label().is_none() {
            // A card that has had two numbers is still one card, and must not pass for two.
            let number = card.numbers.first().filter(|_| card.numbers.len() == 1).map_or(key, String::as_str);
            let slices = |slices: &BTreeSet<Option<String>>| slices.iter().flatten().count().max(1) as u32;
            return vec![device(
                number.to_owned(),
                None,
                card.pods.iter().map(|(pod, own)| (pod.clone(), slices(own))).collect(),
            )];
        }
        let machine = Machine { instance_type: node.machine.instance_type.clone(), accelerators: node.free.cards };
        let cores = Vec::from_iter(card.numbers.iter().filter_map(|text| Some((text, text.parse::<u32>().ok()?))));
        let highest = cores.iter().map(|(_, core)| *core).max().unwrap_or(0);
        cores
            .iter()
            .map(|(text, core)| {
                device(device_of_core(*core, highest, &machine).to_string(), Some(text), BTreeMap::new())
            })
            .collect()
    }

    /// All of `batch` are of one metric, statistic and lookback.
    async fn read_batch(&self, batch: &[Wanted<'_>], now: Time) -> Result<Vec<Series>, Fault> {
        let Some(Wanted { query: first, lookback: Lookback { start, period }, .. }) = batch.first() else {
            return Ok(Vec::new());
        };
        let (stat, exporter) =
            (first.stat, identify(&first.metric).map(|(position, signal)| (&EXPORTERS[position], signal)));
        // Each of the two as a label, and as a dimension of the metric's id.
        let (main, second) = match exporter {
            Some((exporter, _)) => ((exporter.key, KEY), exporter.core_label().map(|label| (label, CORE))),
            None => (("pod", "pod"), Some(("namespace", "namespace"))),
        };
        let mut positions: BTreeMap<(&str, Option<&str>), Vec<usize>> = BTreeMap::new();
        for (position, id) in batch.iter().map(|wanted| &wanted.query.metric).enumerate() {
            let place = (id.dimension(main.1).unwrap_or_default(), second.and_then(|(_, name)| id.dimension(name)));
            positions.entry(place).or_default().push(position);
        }
        let keys = Vec::from_iter(BTreeSet::from_iter(positions.keys().map(|(key, _)| *key)));
        let by = Vec::from_iter([main].into_iter().chain(second).map(|(label, _)| label)).join(",");
        let names = exporter.map_or_else(
            || vec![(first.metric.name.as_str(), 1.0)],
            |(exporter, signal)| exporter.names_of(signal).collect(),
        );

        let mut all = vec![Series::empty(*start, *period); batch.len()];
        for (name, factor) in names {
            let factor = |id: &MetricId| match exporter {
                Some(_) => {
                    if stat == Stat::SampleCount {
                        1.0
                    } else {
                        factor
                    }
                }
                None if name == CPU => 100.0 / id.dimension(VCPUS).and_then(|count| count.parse().ok()).unwrap_or(1.0),
                None => period.as_seconds() as f64,
            };
            for (times, range) in Times::up_to(*start, *period, now) {
                let mut take = |Row { labels, values }: Row| {
                    let label = |name| labels.get(name).map(String::as_str);
                    let found =
                        label(main.0).and_then(|key| positions.get(&(key, second.and_then(|(name, _)| label(name)))));
                    for position in found.into_iter().flatten() {
                        let (factor, merge) = (
                            factor(&batch[*position].query.metric),
                            if stat == Stat::Minimum { stat } else { Stat::Maximum },
                        );
                        values.iter().for_each(|(seconds, Number(value))| {
                            all[*position].record(times.period_of(*seconds), value * factor, merge, now)
                        });
                    }
                };
                let query = |braces: &str| match exporter {
                    Some((_, signal)) => {
                        over_time(signal, stat, &by, &format!("{name}{braces}[{}s]", range.as_seconds()))
                    }
                    None => rate(name, braces, range + OVERLAP),
                };
                self.0.ask(&query, &Selection::new(main.0, Some(&keys)), times, &mut take).await?;
            }
        }
        Ok(all)
    }
}

/// A pod's, a second. Two jobs can scrape one kubelet, and cAdvisor also gives the CPU of the pod as a whole.
fn rate(name: &str, braces: &str, range: Span) -> String {
    let (part, only) =
        if name == CPU { ("container", r#"container!="",container!="POD","#) } else { ("interface", "") };
    let samples = format!("{name}{{{only}{}[{}s]", braces.trim_start_matches('{'), range.as_seconds());
    format!("sum by (namespace,pod) (max by (namespace,pod,{part}) (rate({samples})))")
}

fn first_of<'a>(labels: &'a Labels, names: [&str; 3]) -> Option<&'a str> {
    names.into_iter().find_map(|name| labels.get(name).filter(|value| !value.is_empty())).map(String::as_str)
}
