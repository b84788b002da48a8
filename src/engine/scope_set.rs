//! Where a run goes. Buckets and SageMaker's references reach across scopes, so each scope must know of the others.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::domain::fetched::Fault;
use crate::domain::format::count;
use crate::domain::scope::{Problem, Scope};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ScopeSet {
    pub scopes: Vec<Scope>,
    /// Those that are swept only for the clusters in them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub only_for_clusters: Vec<Scope>,
    /// Those of the policy that this run leaves out.
    pub unswept: Vec<Scope>,
    /// Those that the policy has left, with work still to be finished there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub leftovers: Vec<Scope>,
    /// The account that sweeps each bucket. `None` where there is only one.
    pub bucket_owners: Option<BTreeMap<String, String>>,
    /// The accounts that could not be entered, and the buckets that none of them owns.
    pub problems: Vec<Problem>,
    /// The policy's accounts whose SageMaker cannot be asked, whether or not this run sweeps them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub closed_accounts: Vec<Problem>,
    /// Those that only `regions: all` brought in. Nobody asked for them by name, and the organization may deny them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unnamed_regions: BTreeSet<String>,
}

impl ScopeSet {
    pub fn swept(&self) -> Vec<Scope> {
        [&self.scopes[..], &self.only_for_clusters].concat()
    }

    pub fn to_visit(&self) -> Vec<Scope> {
        [self.swept(), self.leftovers.clone()].concat()
    }

    pub fn accounts(&self) -> BTreeSet<&String> {
        self.scopes.iter().map(|scope| &scope.account).collect()
    }

    /// Such as `2 regions in 3 accounts`.
    pub fn in_words(&self) -> String {
        let regions = count(self.scopes.iter().map(|scope| &scope.region).collect::<BTreeSet<_>>().len(), "region");
        match self.accounts().len() {
            0 if !self.only_for_clusters.is_empty() => "the policy's clusters".to_owned(),
            1 => regions,
            accounts => format!("{regions} in {}", count(accounts, "account")),
        }
    }

    pub fn swept_regions<'a>(&'a self, account: &'a str) -> impl Iterator<Item = &'a String> {
        regions(&self.scopes, account)
    }

    pub fn all_regions<'a>(&'a self, account: &'a str) -> impl Iterator<Item = &'a String> {
        regions(&self.scopes, account).chain(regions(&self.unswept, account))
    }

    /// Whether `fault` only shows that the organization does not use `region`.
    pub fn excuses(&self, region: &str, fault: &Fault) -> bool {
        fault.by_organization && self.unnamed_regions.contains(region)
    }

    /// For a listing in another scope. A region that the organization denies holds nothing; any other fault names its scope.
    pub fn unless_excused<T: Default>(&self, scope: &Scope, listing: Result<T, Fault>) -> Result<T, Fault> {
        match listing {
            Err(fault) if self.excuses(&scope.region, &fault) => Ok(T::default()),
            Err(fault) => Err(Fault { message: format!("in {} {}, {fault}", scope.account, scope.region), ..fault }),
            listed => listed,
        }
    }

    pub fn may_own(&self, account: &str, bucket: &str) -> bool {
        self.bucket_owners.as_ref().is_none_or(|owners| owners.get(bucket).is_some_and(|owner| owner == account))
    }
}

fn regions<'a>(scopes: &'a [Scope], account: &'a str) -> impl Iterator<Item = &'a String> {
    scopes.iter().filter(move |scope| scope.account == account).map(|scope| &scope.region)
}
