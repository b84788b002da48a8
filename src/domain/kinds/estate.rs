//! What one account holds in one region, as plain data.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::checkpoint::data::{References, Tree};
use super::endpoint::data::Endpoint;
use super::group::data::Group;
use super::instance::data::Instance;
use super::notebook::data::Notebook;
use super::other::data::OtherSpend;
use super::volume::data::Volume;
use super::workload::data::Cluster;
use super::{Platform, definition};
use crate::domain::fetched::{Fault, FaultKind, Fetched};
use crate::domain::kind::Kind;
use crate::domain::policy::Policy;
use crate::domain::prices::{LivePrices, Tariff};
use crate::domain::scope::{Denied, Problem, Scope};
use crate::domain::target::Target;
use crate::domain::time::Time;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Estate {
    pub scope: Scope,
    pub observed_at: Time,
    /// Accelerated instances, and the others that share a cluster with one. The members of `groups` are there instead.
    #[serde(default)]
    pub instances: Fetched<Vec<Instance>>,
    /// The instance types that each zone offers.
    #[serde(default)]
    pub offerings: BTreeMap<String, Fetched<BTreeSet<String>>>,
    /// Those that some rule could select.
    #[serde(default)]
    pub endpoints: Fetched<Vec<Endpoint>>,
    /// The accelerated ones that some rule could select, as are the notebooks.
    #[serde(default, skip_serializing_if = "Fetched::is_not_fetched")]
    pub groups: Fetched<Vec<Group>>,
    #[serde(default, skip_serializing_if = "Fetched::is_not_fetched")]
    pub notebooks: Fetched<Vec<Notebook>>,
    #[serde(default, skip_serializing_if = "Fetched::is_not_fetched")]
    pub clusters: Fetched<Vec<Cluster>>,
    #[serde(default)]
    pub other: Fetched<Vec<OtherSpend>>,
    #[serde(default)]
    pub volumes: Fetched<Vec<Volume>>,
    /// The checkpoints under each of the policy's prefixes in this region.
    #[serde(default)]
    pub trees: Fetched<Vec<Tree>>,
    #[serde(default)]
    pub references: Fetched<References>,
    #[serde(default)]
    pub prices: LivePrices,
    /// The name of each owner's zone in Slack, by email.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub owner_zones: BTreeMap<String, Fetched<String>>,
    #[serde(default)]
    pub notes: Vec<String>,
    #[serde(default)]
    pub problems: Vec<Problem>,
    /// Whether the organization denied a listing here, in a region that nobody named.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_denied: bool,
    /// Whether its scope was visited only for a cluster that is in it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_only_for_clusters: bool,
    /// Resources that the deadline kept us from reading in full.
    #[serde(skip)]
    pub missed: BTreeSet<String>,
}

impl Estate {
    pub fn new(scope: Scope, observed_at: Time) -> Self {
        Self { scope, observed_at, ..Self::default() }
    }

    /// Whether `target` would be in this estate, and described, if it existed.
    pub fn speaks_for(&self, target: &Target) -> bool {
        (definition(target.kind).speaks_for)(self, &target.id)
    }

    pub fn tariff(&self, policy: &Policy) -> Tariff<'_> {
        Tariff {
            region: &self.scope.region,
            live: &self.prices,
            discount: policy.prices.discount,
            is_billed: policy.prices.is_billed,
        }
    }

    /// The ids and names in `policy` that something here has.
    pub fn matched(&self, policy: &Policy) -> BTreeSet<String> {
        let kinds = || Kind::VARIANTS.iter().copied();
        policy.matched(|see| kinds().for_each(|kind| (definition(kind).identities)(self, &mut |it| see(kind, it))))
    }

    /// Whether this kind was asked for at all, or is not swept here.
    pub fn has_tried(&self, kind: Kind) -> bool {
        (definition(kind).is_fetched)(self) || !self.could_hold(kind)
    }

    pub fn could_hold(&self, kind: Kind) -> bool {
        !self.is_only_for_clusters || definition(kind).platform == Platform::Kubernetes
    }

    /// The problem with a capture that never asked for this kind.
    pub fn lacks(&self, kind: Kind) -> Problem {
        self.scope.problem(None, format!("the capture holds no {kind}s: capture again with this policy"))
    }

    /// Takes in the kinds that another observation of this scope has fetched.
    pub fn absorb(&mut self, mut part: Self) {
        for kind in Kind::VARIANTS {
            if (definition(*kind).is_fetched)(&part) {
                (definition(*kind).absorb)(self, &mut part);
            }
        }
        self.prices.listed.extend(part.prices.listed);
        self.prices.billed.extend(part.prices.billed);
        self.prices.spot.extend(part.prices.spot);
        self.owner_zones.extend(part.owner_zones);
        self.notes.extend(part.notes);
        self.problems.extend(part.problems);
        self.is_denied |= part.is_denied;
        self.missed.extend(part.missed);
    }

    /// Turns a call's result into a field, and records a failure as a problem.
    pub fn note<T>(&mut self, id: Option<&str>, result: Result<T, Fault>) -> Fetched<T> {
        if let Err(fault) = &result {
            self.note_fault(id, fault);
        }
        result.into()
    }

    pub fn note_fault(&mut self, id: Option<&str>, fault: &Fault) {
        let out_of_time = fault.kind == FaultKind::OutOfTime;
        if out_of_time {
            self.missed.extend(id.map(str::to_owned));
        }
        let problem = if out_of_time {
            self.scope.problem(None, "the sweep ran out of time before it had read everything")
        } else {
            self.scope.problem(id, &fault.message)
        };
        if self.problems.last() != Some(&problem) {
            self.problems.push(problem);
        }
    }
}

impl Denied {
    pub fn of<'a>(estates: impl IntoIterator<Item = &'a Estate>) -> Self {
        Self(estates.into_iter().filter(|estate| estate.is_denied).map(|estate| estate.scope.clone()).collect())
    }
}
