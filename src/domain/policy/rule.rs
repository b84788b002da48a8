//! One rule of a policy, with every default filled in.

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::name_pattern::NamePattern;
use super::select::{Identity, Selector, Spared};
use crate::domain::format::digest;
use crate::domain::hours::GraceUnit;
use crate::domain::kind::Kind;
use crate::domain::s3::S3Address;
use crate::domain::tags::Tags;
use crate::domain::time::{DAY, Span};

/// On the production trace in docs/backtest.md, quicker rules often stop a GPU that is about to work.
const LEAST_PATIENCE: Span = Span::hours(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display, VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Condition {
    Idle,
    Oversized,
    Overdue,
    Orphaned,
    Stale,
    Billing,
    #[serde(rename = "off-hours")]
    #[strum(serialize = "off-hours")]
    OffHours,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Report,
    Notify,
    Tag,
    Stop,
    Downsize,
    Delete,
    #[serde(rename = "scale-down")]
    #[strum(serialize = "scale-down")]
    ScaleDown,
    #[serde(rename = "scale-to-zero")]
    #[strum(serialize = "scale-to-zero")]
    ScaleToZero,
    Suspend,
}

/// What is serialized, and its order, is the [`Self::fingerprint`].
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Rule {
    #[serde(skip)]
    pub name: String,
    pub resource: Kind,
    pub select: Selector,
    pub when: Condition,
    /// The policy's `for`.
    pub window: Span,
    pub action: Action,
    pub grace: Span,
    pub dry_run: bool,
    pub set_tags: Tags,
    /// Percent.
    pub floor: f64,
    pub host: HostLimits,
    pub discards_local_disk: bool,
    /// Percent.
    pub headroom: f64,
    pub to: Option<String>,
    pub keep_snapshot: Span,
    /// Folders, each ending in a slash.
    pub under: Vec<S3Address>,
    pub keep_last: usize,
    pub allow_irreversible: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub name_pattern: Vec<NamePattern>,
    #[serde(skip_serializing_if = "GraceUnit::is_elapsed")]
    pub grace_unit: GraceUnit,
    #[serde(skip_serializing_if = "GpuMemory::is_discard")]
    pub gpu_memory: GpuMemory,
    /// The policy's `wake`.
    #[serde(skip_serializing_if = "Clone::clone")]
    pub wakes: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub discards_caches: bool,
    /// Where the local disk goes first, as a folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub save_to: Option<S3Address>,
    /// How long the machine's hooks have, if they are run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before_stop: Option<Span>,
    #[serde(skip_serializing_if = "Spared::is_empty")]
    pub exclude: Spared,
    /// Whether it says `local_disk: keep` where that keeps nothing: an `overdue` stop erases the disk.
    #[serde(skip)]
    pub has_ignored_keep: bool,
}

/// Whether a stop may end what is loaded in GPU memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum GpuMemory {
    Keep,
    Discard,
}

impl GpuMemory {
    fn is_discard(&self) -> bool {
        *self == Self::Discard
    }
}

/// Above these, a host counts as busy whatever its accelerators show.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct HostLimits {
    pub vcpus: f64,
    pub bytes_a_minute: f64,
    /// Percent of the window.
    pub share: f64,
}

impl Condition {
    /// Whether the stack's frequent schedule runs its rules. The daily one runs the rest.
    #[cfg(test)]
    pub fn is_swept_often(self) -> bool {
        match self {
            Self::Idle | Self::OffHours | Self::Overdue | Self::Billing => true,
            Self::Oversized | Self::Orphaned | Self::Stale => false,
        }
    }

    /// Whether it flags only what is shown idle, and so can be replayed over past metrics.
    pub fn tests_idleness(self) -> bool {
        match self {
            Self::Idle | Self::OffHours => true,
            Self::Oversized | Self::Overdue | Self::Orphaned | Self::Stale | Self::Billing => false,
        }
    }
}

impl Action {
    /// Whether it changes more than tags, and so needs a warning, every guard and room under the limit.
    pub fn reclaims(self) -> bool {
        !matches!(self, Self::Report | Self::Notify | Self::Tag)
    }

    /// As in "it will be stopped".
    pub fn participle(self) -> &'static str {
        match self {
            Self::Report => "reported",
            Self::Notify => "notified",
            Self::Tag => "tagged",
            Self::Stop => "stopped",
            Self::Downsize => "downsized",
            Self::Delete => "deleted",
            Self::ScaleDown => "scaled down",
            Self::ScaleToZero => "scaled to zero",
            Self::Suspend => "suspended",
        }
    }
}

impl Rule {
    /// Changes when any setting does, which voids the warnings given under the old ones.
    ///
    /// A new setting must leave it alone at its default, or an upgrade would restart every grace.
    pub fn fingerprint(&self) -> String {
        let settings = serde_json::json!(self);
        digest(
            serde_json::to_vec(&settings.as_object().map(|fields| Vec::from_iter(fields.values()))).unwrap_or_default(),
        )
    }

    /// Whether it takes a resource of its kind, as far as that does not turn on its type or its cost.
    pub fn takes(&self, it: Identity<'_>) -> bool {
        self.select.matches(it) && !self.exclude.covers(it)
    }

    /// What has no known price is left to the rules that reclaim nothing, so that an exception still covers it.
    pub fn takes_cost(&self, monthly_usd: Option<f64>) -> bool {
        let is_enough = |least| monthly_usd.map_or(!self.action.reclaims(), |usd| usd >= least);
        self.select.min_monthly_cost.is_none_or(is_enough)
    }

    /// Whether it needs to know its resources' working hours.
    pub fn counts_working_time(&self) -> bool {
        self.when == Condition::OffHours || !self.grace_unit.is_elapsed()
    }

    /// Whether one standing notice covers all its stops, in place of a warning before each.
    pub fn needs_consent(&self) -> bool {
        self.when == Condition::OffHours && self.action.reclaims()
    }

    /// Whether its machines have something to do before a stop.
    pub fn asks_hosts(&self) -> bool {
        self.discards_caches || self.save_to.is_some() || self.before_stop.is_some()
    }

    pub fn owes_wakes(&self) -> bool {
        self.needs_consent() && self.wakes
    }

    /// Whether gpusweep itself starts again what this rule stops.
    pub fn restarts(&self) -> bool {
        self.owes_wakes() || self.action == Action::Downsize
    }

    /// How far back its readings must reach. Whether a wake was used shows only in the whole day.
    pub fn lookback(&self) -> Span {
        if self.owes_wakes() { self.window.max(DAY) } else { self.window }
    }

    pub fn grace_in_words(&self) -> String {
        self.grace_unit.spell(self.grace)
    }

    /// Whether it reclaims what has been idle for less time than work commonly pauses.
    pub fn is_hasty(&self) -> bool {
        let acts = self.action.reclaims() && !self.dry_run;
        acts && self.when == Condition::Idle && self.window + self.grace < LEAST_PATIENCE
    }

    /// Whether it is a report, or is held back by `dry_run`.
    pub fn only_looks(&self) -> bool {
        self.dry_run || self.action == Action::Report
    }
}

impl Default for HostLimits {
    /// One busy thread shows at 0.75 of a vCPU; monitoring agents and cron stay under all three.
    fn default() -> Self {
        Self { vcpus: 0.75, bytes_a_minute: 5e6, share: 4.0 }
    }
}
