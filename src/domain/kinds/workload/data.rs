//! A cluster's workloads and its GPU nodes.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::objects::Address;
use super::switch::Switch;
use crate::domain::fetched::Fetched;
use crate::domain::finding::Hold;
use crate::domain::kinds::instance::data::Instance;
use crate::domain::tags::Tags;
use crate::domain::time::Time;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cluster {
    pub name: String,
    pub workloads: Fetched<Vec<Workload>>,
    /// Those that offer accelerators.
    pub nodes: Vec<Node>,
    /// The name of every node, since one whose device plugin has failed offers none and still bills.
    pub node_names: BTreeSet<String>,
    /// The id of every node that is an EC2 instance, for the same reason.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub instance_ids: BTreeSet<String>,
}

/// The top owner of some pods.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workload {
    pub id: String,
    pub address: Address,
    pub uid: String,
    pub created_at: Time,
    /// Its own, and then its namespace's.
    pub tags: Tags,
    /// Those of its namespace, its pods and the owners between, by whose they are. They can protect it, and never select it.
    pub other_tags: Vec<(String, Tags)>,
    /// Its own, or that of the ScaledObject that scales it.
    pub switch: Option<Switch>,
    pub reverted_by: Option<Reverter>,
    pub is_rolling_out: bool,
    /// Whether a suspension would have Kubernetes delete its volume claims.
    pub deletes_claims: bool,
    /// The gangs that its pods are scheduled in, whose other members work on the same job.
    pub pod_groups: BTreeSet<String>,
    pub pods: Vec<Pod>,
}

/// A controller that would switch it on again, with the name of its application, release or queue.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reverter {
    ArgoCd(Option<String>),
    FluxKustomization(String),
    FluxHelmRelease(String),
    Kueue(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pod {
    pub state: PodState,
    /// How many cards, slices or cores it asks for.
    pub requested: u32,
    /// `None` until it is scheduled.
    pub share: Option<Share>,
    pub empty_dirs: Vec<String>,
    pub ephemeral_volumes: Vec<String>,
    /// Its name, start and metrics, with its node's type, in the form that the instances' tests read.
    pub machine: Instance,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum PodState {
    Pending,
    Running,
    Terminating,
}

/// Part of a node, by its GPUs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Share {
    pub node: String,
    pub region: Option<String>,
    /// From 0 to 1. `None` if the node is gone, or no longer offers what the pod holds.
    pub fraction: Option<f64>,
    /// The whole node's.
    pub cards: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    /// Its name, type, labels and age.
    pub machine: Instance,
    pub instance_id: Option<String>,
    /// What an exporter on it may call its host.
    #[serde(skip)]
    pub names: BTreeSet<String>,
    /// Whether it offers parts of its cards, by MIG or time slicing.
    pub is_shared: bool,
    /// What no pod requests.
    pub free: Share,
    /// For one with no GPU pod: why its autoscaler leaves it.
    pub kept_by: Vec<Hold>,
}

impl Cluster {
    pub fn workloads(&self) -> &[Workload] {
        self.workloads.items()
    }
}

impl Workload {
    pub fn is_suspended(&self) -> bool {
        self.switch.as_ref().is_some_and(|switch| switch.setting.is_off())
    }

    pub fn running(&self) -> impl Iterator<Item = &Pod> + Clone {
        self.pods.iter().filter(|pod| pod.state == PodState::Running)
    }

    /// The pods that hold a part of a node's GPUs.
    pub fn holders(&self) -> impl Iterator<Item = (&Pod, &Share)> + Clone {
        self.pods.iter().filter(|pod| pod.has_gpus()).filter_map(|pod| Some((pod, pod.share.as_ref()?)))
    }

    /// The latest start of one of those.
    pub fn since(&self) -> Option<Time> {
        self.holders().map(|(pod, _)| pod.machine.launched_at).max()
    }

    pub fn works_with(&self, other: &Self) -> bool {
        self.id != other.id && !self.pod_groups.is_disjoint(&other.pod_groups)
    }
}

impl Pod {
    pub fn name(&self) -> &str {
        &self.machine.id
    }

    pub fn has_gpus(&self) -> bool {
        self.requested > 0
    }
}
