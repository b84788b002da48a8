//! A cluster's GPU nodes: what they are, what no pod requests of them, and what keeps an empty one.

use std::collections::{BTreeMap, BTreeSet};

use super::data::{Node, Share};
use super::objects::{ListedNode, ListedPod, Listing};
use super::types::DAEMON_SET;
use crate::domain::catalog;
use crate::domain::fetched::Fetched;
use crate::domain::finding::{Hold, HoldCode};
use crate::domain::format::round;
use crate::domain::kinds::instance::data::{Instance, Setup, Spec, State, is_instance_id};
use crate::domain::tags::Tags;
use crate::domain::time::Time;

const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const NODE_POOL: &str = "karpenter.sh/nodepool";

pub fn accelerated(listing: &Listing) -> Vec<Node> {
    let mut pods_by_node: BTreeMap<&String, Vec<&ListedPod>> = BTreeMap::new();
    for (node, pod) in listing.pods.values().filter_map(|pod| Some((pod.node.as_ref()?, pod))) {
        pods_by_node.entry(node).or_default().push(pod);
    }
    let node = |listed: &ListedNode| {
        let pods = pods_by_node.get(&listed.name).map_or(&[][..], Vec::as_slice);
        let held: f64 = pods.iter().filter_map(|pod| pod.requests.share_of(&listed.allocatable)).sum();
        let instance_id = instance_id(listed);
        // An exporter's host name is often that of its own pod.
        let daemons = pods.iter().filter(|pod| is_daemon(pod)).map(|pod| pod.object.address.name.as_str());
        let own = [listed.name.as_str()].into_iter().chain(listed.addresses.iter().map(String::as_str));
        let own = own.chain(listed.tags.exact("kubernetes.io/hostname")).flat_map(|name| [name, short_name(name)]);
        Node {
            machine: Instance {
                tags: listed.tags.clone(),
                ..machine(&listed.name, listed.created_at, Some(listed), cards(listed))
            },
            names: BTreeSet::from_iter(own.chain(daemons).chain(instance_id.as_deref()).map(str::to_lowercase)),
            instance_id,
            is_shared: listed.allocatable.are_parts_of(cards(listed))
                || listed
                    .tags
                    .exact("nvidia.com/gpu.product")
                    .is_some_and(|it| it.contains("-MIG-") || it.ends_with("-SHARED")),
            free: share(&listed.name, Some(listed), Some(round((1.0 - held).max(0.0), 6))),
            kept_by: if held == 0.0 { kept_by(listing, listed, pods) } else { Vec::new() },
        }
    };
    listing.nodes.values().filter(|listed| !listed.allocatable.is_empty()).map(node).collect()
}

pub fn instance_id(node: &ListedNode) -> Option<String> {
    node.provider_id.rsplit('/').next().filter(|id| is_instance_id(id)).map(str::to_owned)
}

/// A pod or a node, in the form that the instances' tests and prices read.
pub fn machine(name: &str, started_at: Time, node: Option<&ListedNode>, accelerators: u32) -> Instance {
    let label = |key| node.and_then(|node| node.tags.exact(key)).unwrap_or_default();
    let (instance_type, markets) =
        (label("node.kubernetes.io/instance-type"), ["karpenter.sh/capacity-type", "eks.amazonaws.com/capacityType"]);
    let spot = markets.into_iter().any(|key| label(key).eq_ignore_ascii_case("spot"));
    let setup = Setup { zone: label("topology.kubernetes.io/zone").to_owned(), spot, ..Setup::default() };
    let vcpus = node.and_then(|node| node.vcpus).or(catalog::shape(instance_type).map(|shape| shape.vcpus));
    Instance {
        spec: Fetched::Known(Spec { vcpus: vcpus.unwrap_or(0), accelerators, ..Spec::default() }),
        ..Instance::new(name.to_owned(), instance_type.to_owned(), State::Running, started_at, Tags::default(), setup)
    }
}

pub fn share(name: &str, node: Option<&ListedNode>, fraction: Option<f64>) -> Share {
    let region = node.and_then(|node| node.tags.exact("topology.kubernetes.io/region")).map(str::to_owned);
    Share { node: name.to_owned(), region, fraction, cards: node.map_or(0, cards) }
}

/// Its physical cards. What it offers to pods can be slices of them.
fn cards(node: &ListedNode) -> u32 {
    let listed = node
        .tags
        .exact("node.kubernetes.io/instance-type")
        .and_then(catalog::shape)
        .map(|shape| shape.cards.ceil() as u32);
    let labelled = || node.tags.exact("nvidia.com/gpu.count")?.parse().ok();
    listed.filter(|cards| *cards > 0).or_else(labelled).unwrap_or(node.allocatable.count())
}

fn short_name(name: &str) -> &str {
    if name.parse::<std::net::IpAddr>().is_ok() { name } else { name.split('.').next().unwrap_or(name) }
}

/// A static pod belongs to its node, and goes with it as a DaemonSet's does.
fn is_daemon(pod: &ListedPod) -> bool {
    pod.object.owner.as_ref().is_some_and(|(owner, _)| owner.of_type.is(&DAEMON_SET) || owner.of_type.kind == "Node")
}

/// By Karpenter's rules for its own nodes, and by Cluster Autoscaler's for any other.
fn kept_by(listing: &Listing, node: &ListedNode, pods: &[&ListedPod]) -> Vec<Hold> {
    let mut reasons: Vec<(String, String)> = Vec::new();
    let pool_name = node.tags.exact(NODE_POOL);
    let opt_out = if pool_name.is_some() { DO_NOT_DISRUPT } else { SCALE_DOWN_DISABLED };
    if node.tags.exact(opt_out) == Some("true") {
        reasons.push((format!("its annotation {opt_out}"), format!("kubectl annotate node {} {opt_out}-", node.name)));
    }
    let pods = Vec::from_iter(pods.iter().filter(|pod| !is_daemon(pod)));
    if let Some((name, pool)) = pool_name.and_then(|name| listing.node_pools.get_key_value(name)) {
        let settings = [
            (pool.is_static, "spec.replicas", "lower that"),
            (pool.never_consolidates, "consolidateAfter: Never", "give that a time, such as 10m,"),
            (pool.allows_no_disruption, "a disruption budget of 0 nodes", "raise that"),
            (
                pool.needs_empty_nodes && !pods.is_empty(),
                "consolidationPolicy: WhenEmpty, with other pods on it,",
                "set WhenEmptyOrUnderutilized",
            ),
        ];
        let set = settings.into_iter().filter(|(is_set, ..)| *is_set);
        reasons.extend(
            set.map(|(_, what, change)| {
                (format!("{what} in the NodePool {name}"), format!("{change} in the NodePool"))
            }),
        );
    }
    let blocked =
        pods.iter().find_map(|pod| Some((&pod.object.address, why_not_evicted(listing, pod, pool_name.is_some())?)));
    reasons.extend(blocked.map(|(pod, why)| {
        (
            format!("the pod {}/{}, which {why},", pod.namespace, pod.name),
            "move that pod, and taint GPU nodes so that only GPU pods run there".to_owned(),
        )
    }));
    let hold = |(what, lever)| Hold::new(HoldCode::Managed, format!("{what} keeps the node"), lever);
    let mut holds = Vec::from_iter(reasons.into_iter().map(hold));
    if holds.is_empty() {
        let group = node.tags.exact("eks.amazonaws.com/nodegroup").map(|name| format!(" {name}")).unwrap_or_default();
        let lever = match pool_name {
            Some(name) => {
                format!("if it stays, see Karpenter's events for it, and any capacity buffer of the NodePool {name}")
            }
            None => format!(
                "if it stays, lower the minimum size of its node group{group}, and check that an autoscaler runs"
            ),
        };
        holds.push(Hold::new(
            HoldCode::Managed,
            "only its autoscaler can remove the node, and no pod or annotation keeps it",
            lever,
        ));
    }
    holds
}

fn why_not_evicted(
    listing: &Listing,
    ListedPod { object, empty_dirs, .. }: &ListedPod,
    is_karpenters: bool,
) -> Option<String> {
    if let Some(budget) = listing.budgets.iter().find(|budget| budget.covers(object)) {
        return Some(format!("the disruption budget {} does not let go", budget.name));
    }
    match object.tags.exact(SAFE_TO_EVICT) {
        _ if is_karpenters => {
            (object.tags.exact(DO_NOT_DISRUPT) == Some("true")).then(|| format!("has {DO_NOT_DISRUPT}"))
        }
        Some("true") => None,
        Some("false") => Some(format!("has {SAFE_TO_EVICT}: false")),
        _ if object.owner.is_none() => Some("has no controller".to_owned()),
        _ if !empty_dirs.is_empty() => Some("has local storage".to_owned()),
        _ => (object.address.namespace == "kube-system").then(|| "is a system pod".to_owned()),
    }
}
