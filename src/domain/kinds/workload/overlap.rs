//! A node's dollars are counted under its workloads, and so not again under its instance or its group.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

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
        let (scope, nodes) = (&facts.estate.scope, facts.estate.clusters().iter().flat_map(|cluster| &cluster.nodes));
        let groups = facts.estate.groups().iter();
        Self {
            nodes: nodes.filter_map(|node| node.instance_id.clone()).collect(),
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
