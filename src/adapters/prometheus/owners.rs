//! Which instance a series is from. An exporter knows no instance id, so any label that names a host may have to tell.

use std::collections::{BTreeMap, BTreeSet};

use super::api::{Dialect, Labels};
use crate::domain::format::sample;
use crate::domain::kinds::instance::data::is_instance_id;
use crate::engine::observe::instance::hosts::Hosts;

const ID_LABELS: [&str; 3] = ["instance_id", "InstanceId", "host_id"];
/// Only CloudWatch's PromQL has this one, and Prometheus 2 refuses a name that needs quotes.
const RESOURCE_ID: &str = "@resource.host.id";
const NAME_LABELS: [&str; 6] = ["Hostname", "hostname", "node", "kubernetes_node", "node_name", "host"];
/// The address that was scraped.
const TARGET: &str = "instance";
/// With one of these, the address is a pod's, which on some networks is also an unrelated instance's.
const CLUSTER_LABELS: [&str; 2] = ["namespace", "kubernetes_namespace"];
/// Every pod starts new series, so these are asked for only where nothing else names the host.
pub const POD_LABELS: [&str; 4] = ["pod", "exported_pod", "pod_name", "kubernetes_pod_name"];

/// What kube-state-metrics says.
#[derive(Default)]
pub struct Clusters {
    /// The last part of each node's provider id, which on AWS is the instance's id.
    pub machines_by_node: BTreeMap<String, BTreeSet<String>>,
    pub nodes_by_pod: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Debug, PartialEq)]
pub enum Owner {
    Sure(String),
    /// By a name that fits no other.
    Named(String),
    /// Any of these, or a machine elsewhere, and why.
    Doubtful(BTreeSet<String>, String),
    /// A machine that is none of ours.
    Other,
    Unknown,
}

/// Where a series is from, among one cluster's nodes.
pub enum Placed {
    On(usize),
    /// No label names a host.
    Unnamed,
    Elsewhere,
}

/// For a query's `by`: the labels that can name a host, and `more`.
pub fn labels_to_keep(dialect: Dialect, with_pods: bool, more: impl Iterator<Item = &'static str>) -> String {
    let quoted = format!("\"{RESOURCE_ID}\"");
    let mut all: BTreeSet<&str> =
        more.chain(ID_LABELS).chain(NAME_LABELS).chain([TARGET]).chain(CLUSTER_LABELS).collect();
    all.extend(POD_LABELS.iter().filter(|_| with_pods));
    all.extend((dialect == Dialect::CloudWatch).then_some(quoted.as_str()));
    Vec::from_iter(all).join(",")
}

/// What may be the name of a pod. An exporter's own is often its host name.
pub fn pod_names(labels: &Labels) -> impl Iterator<Item = &str> {
    values(labels, &POD_LABELS).chain(values(labels, &NAME_LABELS))
}

pub fn by_id(labels: &Labels) -> Option<&str> {
    let texts = values(labels, &ID_LABELS).chain(values(labels, &[RESOURCE_ID])).chain(names(labels));
    texts.filter_map(|text| text.split('.').next()).find(|text| is_instance_id(text))
}

pub fn find(labels: &Labels, clusters: &Clusters, hosts: &Hosts) -> Owner {
    let ours = |id: &str| if hosts.machine(id).is_some() { Owner::Sure(id.to_owned()) } else { Owner::Other };
    if let Some(id) = by_id(labels) {
        return ours(id);
    }
    let nodes_of_pods = pod_names(labels).filter_map(|pod| clusters.nodes_by_pod.get(pod)).flatten();
    let names: BTreeSet<&str> = names(labels).chain(nodes_of_pods.map(String::as_str)).collect();
    let nodes = names.iter().filter_map(|name| clusters.machines_by_node.get(*name));
    let machines: BTreeSet<&str> = nodes.flatten().map(String::as_str).collect();
    let (fitting, is_sure) = match machines.is_empty() {
        true => (names.iter().flat_map(|name| hosts.named(name)).collect(), false),
        false => (machines, true),
    };
    let doubtful = |why: String| {
        let ids = fitting.iter().filter(|id| hosts.machine(id).is_some()).map(|id| (*id).to_owned()).collect();
        Owner::Doubtful(ids, format!("series named {} may be another machine's: that name {why}", sample(&names)))
    };
    match *Vec::from_iter(&fitting) {
        [] => Owner::Unknown,
        [id] if is_sure => ours(id),
        [id] => {
            let mut fits = names.iter().filter(|name| !hosts.named(name).is_empty());
            fits.find_map(|name| hosts.doubt_from_elsewhere(name)).map_or(Owner::Named((*id).to_owned()), doubtful)
        }
        _ => doubtful(format!("fits {}", sample(&fitting))),
    }
}

/// `node_named` takes any name of a node, or that of a DaemonSet's pod on it, in lower case.
pub fn on_node(labels: &Labels, node_named: &dyn Fn(&str) -> Option<usize>) -> Placed {
    let found = match by_id(labels) {
        Some(id) => node_named(id),
        None => names(labels).chain(values(labels, &POD_LABELS)).find_map(|name| node_named(&name.to_lowercase())),
    };
    let is_named = by_id(labels).is_some() || values(labels, &NAME_LABELS).next().is_some();
    found.map_or(if is_named { Placed::Elsewhere } else { Placed::Unnamed }, Placed::On)
}

fn names(labels: &Labels) -> impl Iterator<Item = &str> {
    let target = values(labels, &[TARGET]).map(|target| target.rsplit_once(':').map_or(target, |(host, _)| host));
    let is_in_cluster = values(labels, &CLUSTER_LABELS).next().is_some();
    let is_a_pods = move |target: &&str| is_in_cluster && target.parse::<std::net::Ipv4Addr>().is_ok();
    values(labels, &NAME_LABELS).chain(target.filter(move |target| !is_a_pods(target)))
}

fn values<'a>(labels: &'a Labels, names: &'static [&'static str]) -> impl Iterator<Item = &'a str> {
    names.iter().filter_map(|name| labels.get(*name)).map(String::as_str).filter(|value| !value.is_empty())
}
