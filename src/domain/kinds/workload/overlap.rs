//! A node's dollars are counted under its workloads, and so not again under its instance or its group.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::data::{Cluster, Node, Workload};
use super::{selects, unrequested};
use crate::domain::finding::{Finding, Outcome};
use crate::domain::kind::Kind;
use crate::domain::kinds::judge::Facts;
use crate::domain::scope::Scope;

/// A cluster that a kubeconfig names is in another scope than its nodes, so only the whole report can tell.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Overlap {
    /// Instances' ids.
    nodes: BTreeSet<String>,
    /// Each group's name, with the ids of its members that run.
    groups: Vec<(Scope, String, Vec<String>)>,
}

impl Overlap {
    pub fn of(facts: Facts<'_>) -> Self {
        if facts.rules().all(|rule| rule.resource != Kind::Workload) {
            return Self::default();
        }
        let (scope, groups) = (&facts.estate.scope, facts.estate.groups().iter());
        Self {
            nodes: facts.estate.clusters().iter().flat_map(|cluster| counted_nodes(facts, cluster)).collect(),
            groups: groups
                .map(|it| (scope.clone(), it.name.clone(), it.running().map(|it| it.id.clone()).collect()))
                .collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty() && self.groups.is_empty()
    }

    pub fn append(&mut self, other: Self) {
        self.nodes.extend(other.nodes);
        self.groups.extend(other.groups);
    }

    /// What a rule does to a node all the same must stay in sight.
    pub fn covers(&self, finding: &Finding) -> bool {
        let is_of_nodes = |(scope, name, members): &(Scope, String, Vec<String>)| {
            *name == finding.id
                && *scope == finding.scope()
                && !members.is_empty()
                && members.iter().all(|id| self.nodes.contains(id))
        };
        let is_counted = match finding.resource {
            Kind::Instance => self.nodes.contains(&finding.id),
            kind => kind == Kind::Group && self.groups.iter().any(is_of_nodes),
        };
        is_counted && matches!(finding.outcome, Outcome::None | Outcome::Held)
    }
}

/// The instances' ids of those that a workload rule reports any part of.
fn counted_nodes(facts: Facts<'_>, cluster: &Cluster) -> Vec<String> {
    let is_selected = |workload: &&Workload| facts.rules().any(|rule| selects(rule, &facts.estate.scope, workload));
    let holders = cluster.workloads().iter().filter(is_selected).flat_map(Workload::holders);
    let held = BTreeSet::from_iter(holders.map(|(_, share)| &share.node));
    let is_counted =
        |node: &&Node| held.contains(&node.machine.id) || !unrequested::judge(facts, &cluster.name, node).is_empty();
    cluster.nodes.iter().filter(is_counted).filter_map(|node| node.instance_id.clone()).collect()
}
