//! A cluster's objects as they are listed, before they are put together as workloads.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::accelerators::Accelerators;
use super::data::PodState;
use super::switch::{Setting, Switch};
use super::types::Type;
use crate::domain::format::shell_word;
use crate::domain::tags::Tags;
use crate::domain::time::Time;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Address {
    #[serde(flatten)]
    pub of_type: Type,
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Debug)]
pub struct Object {
    pub address: Address,
    pub uid: String,
    /// It changes with any change to the object, even to its status.
    pub resource_version: String,
    pub generation: i64,
    pub created_at: Time,
    pub is_being_deleted: bool,
    /// Its labels and annotations, with ours spelt as on AWS.
    pub tags: Tags,
    /// Its controller, or else any owner, with that object's uid.
    pub owner: Option<(Address, String)>,
    /// Whether that owner is its controller, and so would make it again.
    pub is_controlled: bool,
    /// Whether Argo CD has written any of its fields.
    pub is_applied_by_argo: bool,
    pub setting: Option<Setting>,
    pub is_rolling_out: bool,
    /// For a StatefulSet: whether its volume claims are deleted when it is scaled down, and when it is deleted.
    pub deletes_claims: (bool, bool),
    /// For a ScaledObject: the kind and the name of what it scales.
    pub scales: Option<(String, String)>,
}

/// A pod that has not finished.
pub struct ListedPod {
    pub object: Object,
    pub node: Option<String>,
    pub state: PodState,
    pub started_at: Time,
    pub requests: Accelerators,
    /// The names of its `emptyDir` volumes.
    pub empty_dirs: Vec<String>,
    /// Those of the volumes whose claims are deleted with it.
    pub ephemeral_volumes: Vec<String>,
}

pub struct ListedNode {
    pub name: String,
    pub created_at: Time,
    pub tags: Tags,
    pub provider_id: String,
    pub addresses: Vec<String>,
    pub allocatable: Accelerators,
    pub vcpus: Option<u32>,
}

/// The settings of a Karpenter NodePool that can keep an empty node.
pub struct NodePool {
    pub is_static: bool,
    pub never_consolidates: bool,
    /// Whether it removes only the nodes that run no pod but DaemonSets'.
    pub needs_empty_nodes: bool,
    pub allows_no_disruption: bool,
}

/// A PodDisruptionBudget that allows no eviction now.
pub struct Budget {
    pub namespace: String,
    pub name: String,
    /// A pod must meet them all.
    pub selector: Vec<Requirement>,
}

pub struct Requirement {
    pub key: String,
    /// `None` for any value.
    pub values: Option<Vec<String>>,
    pub is_negated: bool,
}

/// All that was listed of one cluster, or of the part of it that matters.
#[derive(Default)]
pub struct Listing {
    /// By uid, as are the owners.
    pub pods: BTreeMap<String, ListedPod>,
    pub owners: BTreeMap<String, Object>,
    pub nodes: BTreeMap<String, ListedNode>,
    pub namespaces: BTreeMap<String, Tags>,
    pub scaled_objects: Vec<Object>,
    /// Whether each of Argo CD's applications heals itself, by name.
    pub applications: BTreeMap<String, bool>,
    pub node_pools: BTreeMap<String, NodePool>,
    pub budgets: Vec<Budget>,
    /// The ids of the workloads that are wanted even if they have no pod.
    pub wanted: BTreeSet<String>,
}

impl Address {
    /// The start of a command.
    pub fn kubectl(&self, verb: &str) -> String {
        let object = shell_word(&format!("{}/{}", self.of_type.in_full(), self.name));
        format!("kubectl -n {} {verb} {object}", shell_word(&self.namespace))
    }
}

impl Object {
    pub fn switch(&self) -> Option<Switch> {
        let setting = self.setting.clone()?;
        Some(Switch { address: self.address.clone(), uid: self.uid.clone(), generation: self.generation, setting })
    }
}

impl Budget {
    pub fn covers(&self, pod: &Object) -> bool {
        let is_met = |Requirement { key, values, is_negated }: &Requirement| {
            let is_listed = |own: &str| values.as_ref().is_none_or(|values| values.iter().any(|value| value == own));
            pod.tags.exact(key).is_some_and(is_listed) != *is_negated
        };
        self.namespace == pod.address.namespace && self.selector.iter().all(is_met)
    }
}
