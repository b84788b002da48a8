//! A scope, and what can go wrong in one.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::format::shell_word;

/// In place of the account of a cluster that has none. Its name is in place of its region.
pub const NO_ACCOUNT: &str = "cluster";

/// One account in one region, or one cluster that has neither: the unit of observation, limits, leases and failure.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Scope {
    pub account: String,
    pub region: String,
}

/// Something that could not be read or done. Any one makes a report incomplete.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub account: Option<String>,
    pub region: Option<String>,
    /// The resource, where the problem is one resource's.
    pub id: Option<String>,
    pub message: String,
}

/// The scopes in which a service control policy denied a listing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Denied(pub BTreeSet<Scope>);

impl Denied {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// One for them all.
    pub fn note(&self) -> Option<String> {
        let regions = BTreeSet::from_iter(self.0.iter().map(|scope| scope.region.as_str()));
        let regions = Vec::from_iter(regions).join(", ");
        (!self.is_empty())
            .then(|| format!("What a service control policy denies in these regions is left out: {regions}."))
    }

    /// An account that is denied in each of its `scopes` is not kept to some regions: it cannot be seen at all.
    pub fn problems(&self, scopes: &[Scope]) -> Vec<Problem> {
        let open = BTreeSet::from_iter(scopes.iter().filter(|scope| !self.0.contains(scope)).map(|it| &it.account));
        let closed = BTreeSet::from_iter(self.0.iter().map(|scope| &scope.account).filter(|id| !open.contains(id)));
        let message = "a service control policy denies a listing in every region: exempt gpusweep's role from it, \
                       or leave this account or that kind of resource out of the policy";
        closed.into_iter().map(|account| Problem::of_account(account, message)).collect()
    }
}

impl Scope {
    pub fn of_cluster(name: &str) -> Self {
        Self { account: NO_ACCOUNT.to_owned(), region: name.to_owned() }
    }

    /// For a command, with a space before it. A cluster of its own is found by the id alone.
    pub fn region_flag(&self) -> String {
        if self.is_cluster() { String::new() } else { format!(" --region {}", shell_word(&self.region)) }
    }

    pub fn is_cluster(&self) -> bool {
        self.account == NO_ACCOUNT
    }

    pub fn problem(&self, id: Option<&str>, message: impl ToString) -> Problem {
        Problem {
            account: Some(self.account.clone()),
            region: Some(self.region.clone()),
            id: id.map(str::to_owned),
            message: message.to_string(),
        }
    }
}

impl Problem {
    pub fn of_account(account: &str, message: impl ToString) -> Self {
        Self { account: Some(account.to_owned()), ..Self::general(message) }
    }

    /// One that belongs to no scope.
    pub fn general(message: impl ToString) -> Self {
        Self { account: None, region: None, id: None, message: message.to_string() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scope: Vec<&str> = [&self.account, &self.region].into_iter().flatten().map(String::as_str).collect();
        // A cluster that is a scope of its own is named by that already.
        let id = self.id.iter().filter(|id| scope != [NO_ACCOUNT, id.as_str()]);
        for place in Some(scope.join(" ")).filter(|scope| !scope.is_empty()).iter().chain(id) {
            write!(f, "{place}: ")?;
        }
        f.write_str(&self.message)
    }
}
