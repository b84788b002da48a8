//! Whose a resource is, and the ways of adding resources up.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::finding::Finding;
use super::kinds::namespace_of;
use super::policy::Attribution;
use super::tags::same_text;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum By {
    #[default]
    Team,
    Project,
    Owner,
    UseCase,
    Account,
    Region,
    Namespace,
    /// Only `savings` takes it.
    #[value(skip)]
    Resource,
}

/// How a report is grouped, and the one team that it is narrowed to.
#[derive(Clone, Debug, Default)]
pub struct View {
    pub by: By,
    pub team: Option<String>,
}

/// Anything that can be attributed.
pub trait Owned {
    /// `None` where it lacks that tag.
    fn label_by(&self, by: By) -> Option<&str>;

    /// Labels that differ only in letter case are one group.
    fn group_key(&self, by: By) -> Option<String> {
        self.label_by(by).map(str::to_lowercase)
    }
}

impl Owned for Finding {
    fn label_by(&self, by: By) -> Option<&str> {
        match by {
            By::Team => self.team.as_deref(),
            By::Project => self.project.as_deref(),
            By::Owner => self.owner.as_deref(),
            By::UseCase => self.use_case.as_deref(),
            By::Account => Some(&self.account),
            By::Region => Some(&self.region),
            By::Namespace => namespace_of(self.resource, &self.id),
            By::Resource => Some(&self.id),
        }
    }
}

impl By {
    /// The tag that a resource can lack in this grouping. Every resource has an account and a region.
    pub fn or_team(self) -> Self {
        if matches!(self, Self::Account | Self::Region | Self::Namespace | Self::Resource) { Self::Team } else { self }
    }

    pub fn tag_key(self, attribution: &Attribution) -> String {
        let keys = match self {
            Self::Project => &attribution.project,
            Self::Owner => &attribution.owner,
            Self::UseCase => &attribution.use_case,
            Self::Team | Self::Account | Self::Region | Self::Namespace | Self::Resource => &attribution.team,
        };
        keys.first().cloned().unwrap_or_else(|| self.or_team().to_string())
    }
}

/// One spelling for labels that differ only in letter case. It is the first in order, so that it does not turn on chance.
#[derive(Default)]
pub struct Spellings {
    by_key: HashMap<String, String>,
    pub differ: bool,
}

impl Spellings {
    pub fn add(&mut self, label: &str) {
        let first = self.by_key.entry(label.to_lowercase()).or_insert_with(|| label.to_owned());
        self.differ |= first != label;
        if label < first.as_str() {
            label.clone_into(first);
        }
    }

    pub fn of(&self, label: &str) -> String {
        self.by_key.get(&label.to_lowercase()).map_or(label, String::as_str).to_owned()
    }
}

impl<'a> FromIterator<&'a str> for Spellings {
    fn from_iter<I: IntoIterator<Item = &'a str>>(labels: I) -> Self {
        let mut spellings = Self::default();
        labels.into_iter().for_each(|label| spellings.add(label));
        spellings
    }
}

impl View {
    pub fn shows(&self, thing: &impl Owned) -> bool {
        self.team.as_ref().is_none_or(|team| thing.label_by(By::Team).is_some_and(|own| same_text(own, team)))
    }

    /// What to say when the narrowing leaves nothing.
    pub fn nothing_shown(&self) -> Option<String> {
        self.team
            .as_ref()
            .map(|team| format!("Nothing belongs to the team {team}: check its name, or leave out --team."))
    }
}
