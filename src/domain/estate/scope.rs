//! A scope, and what can go wrong in one.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One account in one region: the unit of observation, limits, leases and failure.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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

impl Scope {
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
        for place in Some(scope.join(" ")).filter(|scope| !scope.is_empty()).iter().chain(&self.id) {
            write!(f, "{place}: ")?;
        }
        f.write_str(&self.message)
    }
}
