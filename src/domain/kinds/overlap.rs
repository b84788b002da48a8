//! A machine whose dollars are counted under what runs on it is not counted again as an instance, or in its group.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::definition;
use super::judge::Facts;
use crate::domain::finding::{Finding, Outcome};
use crate::domain::kind::Kind;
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
    pub fn of<'a>(facts: Facts<'_>, findings: impl Iterator<Item = &'a Finding>) -> Self {
        let kinds = BTreeSet::from_iter(facts.rules().map(|rule| rule.resource));
        let counts = Vec::from_iter(kinds.into_iter().filter_map(|kind| definition(kind).counted_instances));
        if counts.is_empty() {
            return Self::default();
        }
        let reported = findings.map(|finding| finding.id.as_str()).collect();
        let (scope, groups) = (&facts.estate.scope, facts.estate.groups().iter());
        Self {
            nodes: counts.iter().flat_map(|count| count(facts.estate, &reported)).collect(),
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

    /// Whether to leave it out of the report. One on which a rule takes any step is always shown.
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
