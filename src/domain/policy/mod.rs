//! The policy: which resources to look at, what counts as waste, and what to do about it.

pub mod accounts;
pub mod clusters;
pub mod metrics;
pub mod name_pattern;
mod only;
pub mod owners;
mod rule;
mod select;
mod unmatched;
pub mod values;

use std::collections::BTreeMap;

use serde_json::json;

use self::accounts::Accounts;
use self::clusters::Cluster;
use self::metrics::{MetricSources, Prometheus};
pub use self::only::RuleFilter;
use self::owners::Owners;
pub use self::rule::{Action, Condition, GpuMemory, HostLimits, Rule};
pub use self::select::{Hosting, Identity, Lists, Selector, Spared, TagMatch};
use super::format::digest;
use super::misspelt_tags;
use super::tags::{Tags, same_text};
use super::time::Time;

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub accounts: Accounts,
    pub regions: Regions,
    pub protect: Spared,
    pub max_actions: usize,
    pub max_off_hours: usize,
    pub owners: Owners,
    pub metrics: MetricSources,
    pub clusters: Vec<Cluster>,
    pub warn_by: WarnBy,
    /// By team, in lower case.
    pub team_webhooks: BTreeMap<String, Secret>,
    pub attribution: Attribution,
    pub prices: Prices,
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Regions {
    Callers,
    All,
    Listed(Vec<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum WarnBy {
    Slack,
    Tag,
}

/// Where a secret is kept. A policy never holds one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Secret {
    Parameter(String),
    Variable(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prices {
    /// Percent.
    pub discount: f64,
    pub live: bool,
    /// Whether instances are priced by Cost Explorer.
    pub is_billed: bool,
}

/// The tag keys that say whose a resource is. The first one present wins.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attribution {
    pub team: Vec<String>,
    pub project: Vec<String>,
    pub owner: Vec<String>,
    pub use_case: Vec<String>,
}

impl Policy {
    /// The same for two policies that would void the same warnings.
    pub fn fingerprint(&self) -> String {
        let (Spared { tags, lists }, rules) = (&self.protect, Vec::from_iter(self.rules.iter().map(Rule::fingerprint)));
        digest(if lists.is_empty() { json!([tags, rules]) } else { json!([tags, rules, lists]) }.to_string())
    }

    /// The instances' sources, and the clusters'.
    pub fn prometheus(&self) -> impl Iterator<Item = &Prometheus> {
        self.metrics.prometheus.iter().chain(self.clusters.iter().flat_map(|cluster| &cluster.prometheus))
    }

    /// Whether its owner or this policy has asked that a resource be left alone now.
    pub fn spares(&self, it: Identity<'_>, now: Time) -> bool {
        let by_tag = |tags: &Tags| {
            tags.spare(now)
                || self.misspelt_tags(tags).next().is_some()
                || self.owners.unreadable_tags(tags).next().is_some()
        };
        self.protect.covers(it) || it.tags.is_some_and(by_tag)
    }

    /// Each key that looks like one of gpusweep's and means nothing to it, with the tag to write instead.
    pub fn misspelt_tags<'a>(&'a self, tags: &'a Tags) -> impl Iterator<Item = (&'a str, String)> {
        let corrected = tags.iter().filter_map(|(key, value)| Some((key, misspelt_tags::correction(key, value)?)));
        corrected.filter(|(key, _)| !self.tag_keys().any(|own| same_text(own, key)))
    }

    /// Every key that this policy reads or writes.
    fn tag_keys(&self) -> impl Iterator<Item = &String> {
        let Attribution { team, project, owner, use_case } = &self.attribution;
        let of_rules = self.rules.iter().flat_map(|Rule { select, exclude, set_tags, .. }| {
            select.tags.0.keys().chain(&select.missing_tags).chain(exclude.tags.0.keys()).chain(set_tags.0.keys())
        });
        [team, project, owner, use_case].into_iter().flatten().chain(self.protect.tags.0.keys()).chain(of_rules)
    }
}
