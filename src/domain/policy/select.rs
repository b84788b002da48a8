//! Which resources a rule takes, and which the policy spares: by their tags, and by what and where they are.

use std::collections::BTreeMap;

use serde::Serialize;
use wildmatch::WildMatch;

use crate::domain::scope::Scope;
use crate::domain::tags::{Tags, same_text};

/// A resource, as a policy can point to it.
#[derive(Clone, Copy)]
pub struct Identity<'a> {
    pub scope: &'a Scope,
    pub id: &'a str,
    /// As a report shows it.
    pub name: Option<&'a str>,
    /// `None` if they could not be read.
    pub tags: Option<&'a Tags>,
}

/// For each tag key, the values that match. Letter case is ignored, and `*` matches any value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct TagMatch(pub BTreeMap<String, Vec<String>>);

/// An empty list is left out of a fingerprint, which is then what it was before there were such lists.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Lists {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ids: Vec<String>,
    /// Lower-case patterns with `*` and `?`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub accounts: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub regions: Vec<String>,
}

/// A rule's `select`. Every key must match.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Selector {
    pub tags: TagMatch,
    pub missing_tags: Vec<String>,
    /// Lower-case patterns with `*` and `?`.
    pub types: Vec<String>,
    #[serde(flatten)]
    pub lists: Lists,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_monthly_cost: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosting: Vec<Hosting>,
}

/// How a model is served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Hosting {
    RealTime,
    Asynchronous,
    Components,
}

/// `protect`, or a rule's `exclude`. Any one match spares.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Spared {
    pub tags: TagMatch,
    #[serde(flatten)]
    pub lists: Lists,
}

impl<'a> Identity<'a> {
    /// One that its `Name` tag names.
    pub fn by_tags(scope: &'a Scope, id: &'a str, tags: &'a Tags) -> Self {
        let name = tags.values("name").map(str::trim).find(|name| !name.is_empty());
        Self { scope, id, name, tags: Some(tags) }
    }

    /// One whose id is its name.
    pub fn by_name(scope: &'a Scope, name: &'a str, tags: Option<&'a Tags>) -> Self {
        Self { scope, id: name, name: Some(name), tags }
    }

    /// The id of a folder in S3 stands for all that is in it.
    pub fn has_id(self, given: &str) -> bool {
        self.id
            .strip_prefix(given)
            .is_some_and(|rest| rest.is_empty() || (given.starts_with("s3://") && rest.starts_with('/')))
    }

    pub fn has_name(self, pattern: &str) -> bool {
        WildMatch::new(pattern).matches(&self.name.unwrap_or(self.id).to_lowercase())
    }
}

impl Lists {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Each key that is given, with its first entry that matches, if one does.
    fn matches<'a>(&'a self, it: Identity<'a>) -> impl Iterator<Item = (&'static str, Option<&'a String>)> {
        let first = |key, list: &'a [String], fits: &dyn Fn(&str) -> bool| {
            (!list.is_empty()).then(|| (key, list.iter().find(|entry| fits(entry))))
        };
        let keys = [
            first("ids", &self.ids, &|id| it.has_id(id)),
            first("names", &self.names, &|pattern| it.has_name(pattern)),
            first("accounts", &self.accounts, &|account| account == it.scope.account),
            first("regions", &self.regions, &|region| region == it.scope.region),
        ];
        keys.into_iter().flatten()
    }

    /// The first key that matches, with its entry.
    pub fn any<'a>(&'a self, it: Identity<'a>) -> Option<(&'static str, &'a String)> {
        self.matches(it).find_map(|(key, entry)| Some((key, entry?)))
    }
}

impl Selector {
    /// With its tags unreadable, it may have any.
    pub fn matches(&self, it: Identity<'_>) -> bool {
        let has_tags = |tags: &Tags| {
            let lacks = |key: &String| tags.values(key).all(|value| value.trim().is_empty());
            self.tags.all(tags) && self.missing_tags.iter().all(lacks)
        };
        it.tags.is_none_or(has_tags) && self.lists.matches(it).all(|(_, entry)| entry.is_some())
    }

    pub fn matches_type(&self, name: &str) -> bool {
        self.types.is_empty() || self.types.iter().any(|pattern| WildMatch::new(pattern).matches(name))
    }
}

impl Spared {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn covers(&self, it: Identity<'_>) -> bool {
        it.tags.is_some_and(|tags| self.tags.any(tags).is_some()) || self.lists.any(it).is_some()
    }
}

impl TagMatch {
    /// What is protected unless the policy has `protect.tags`.
    pub fn production() -> Self {
        let values = || vec!["prod".to_owned(), "production".to_owned()];
        Self(["env", "environment"].into_iter().map(|key| (key.to_owned(), values())).collect())
    }

    /// The first key that `tags` match, with their value for it.
    pub fn any<'a>(&'a self, tags: &'a Tags) -> Option<(&'a str, &'a str)> {
        self.0.iter().find_map(|(key, wanted)| Some((key.as_str(), matching(tags, key, wanted)?)))
    }

    pub fn all(&self, tags: &Tags) -> bool {
        self.0.iter().all(|(key, wanted)| matching(tags, key, wanted).is_some())
    }
}

fn matching<'a>(tags: &'a Tags, key: &'a str, wanted: &[String]) -> Option<&'a str> {
    tags.values(key).find(|value| wanted.iter().any(|wanted| wanted == "*" || same_text(wanted, value)))
}
