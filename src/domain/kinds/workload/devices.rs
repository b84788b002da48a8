//! Which GPUs must be idle for a pod to be.

use std::collections::{BTreeMap, BTreeSet};

use super::data::{Node, Pod};
use crate::domain::fetched::Fetched;
use crate::domain::kinds::instance::data::Metric;
use crate::domain::kinds::instance::signals::Signal;

/// A whole card, whoever uses it, or one core of a Neuron device.
#[derive(Default)]
pub struct Device {
    /// `None` where its source ties it only to pods.
    pub node: Option<String>,
    /// How many of its slices each pod has, by namespace and name. A whole card is one.
    pub pods: BTreeMap<(String, String), u32>,
    /// With nothing read yet.
    pub metrics: Vec<Metric>,
}

pub struct Devices<'a> {
    by_pod: BTreeMap<(&'a str, &'a str), Vec<(&'a Device, u32)>>,
    by_node: BTreeMap<&'a str, Vec<&'a Device>>,
    shared_nodes: BTreeSet<&'a str>,
}

impl<'a> Devices<'a> {
    pub fn new(devices: &'a [Device], nodes: &'a [Node]) -> Self {
        let shared_nodes = nodes.iter().filter(|node| node.is_shared).map(|node| node.machine.id.as_str()).collect();
        let mut all = Self { by_pod: BTreeMap::new(), by_node: BTreeMap::new(), shared_nodes };
        for device in devices {
            for ((namespace, pod), slices) in &device.pods {
                all.by_pod.entry((namespace, pod)).or_default().push((device, *slices));
            }
            device.node.iter().for_each(|node| all.by_node.entry(node).or_default().push(device));
        }
        all
    }

    /// Gives a pod the series of its own cards. Where those are not all known, every card of its node must speak for it.
    pub fn assign(&self, namespace: &str, pod: &mut Pod) {
        let Some(share) = &pod.share else { return };
        let own = self.by_pod.get(&(namespace, pod.machine.id.as_str())).into_iter().flatten();
        // Another cluster in the same source can have a pod of this name.
        let own = Vec::from_iter(own.filter(|(device, _)| device.node.as_ref().is_none_or(|node| *node == share.node)));
        let (devices, expected) = match self.by_node.get(share.node.as_str()) {
            _ if own.iter().map(|(_, slices)| slices).sum::<u32>() >= pod.requested => {
                (Vec::from_iter(own.iter().map(|it| it.0)), None)
            }
            Some(all) => (all.clone(), Some(share.cards.max(1))),
            None => (own.iter().map(|it| it.0).collect(), Some(pod.requested)),
        };
        let is_shared = self.shared_nodes.contains(share.node.as_str());
        let metrics = devices.iter().flat_map(|device| &device.metrics).map(|metric| Metric {
            needs_power: metric.needs_power || (is_shared && metric.signal == Signal::Utilization),
            ..metric.clone()
        });
        let metrics = Vec::from_iter(metrics);
        let cards = BTreeSet::from_iter(metrics.iter().map(|metric| &metric.device)).len() as u32;
        pod.machine.spec.known_mut().into_iter().for_each(|spec| spec.accelerators = expected.unwrap_or(cards));
        pod.machine.metrics = Fetched::Known(metrics);
    }
}
