//! What shared code may know of a kind. No field has a default, so a new kind must answer each.

use std::collections::BTreeSet;

use strum::VariantArray;

use super::definition;
use super::estate::Estate;
use super::judge::{Facts, Judged};
use super::replay::Replay;
use super::saving::Live;
use crate::domain::chart::Plot;
use crate::domain::entries::Entries;
use crate::domain::kind::Kind;
use crate::domain::policy::{Action, Condition, Identity, RuleFilter};
use crate::domain::s3::S3Address;
use crate::domain::series::BUCKET;
use crate::domain::tags::OURS;
use crate::domain::time::{HOUR, Span};

type SeeIdentity<'a> = dyn FnMut(Identity<'_>) + 'a;
type CountedInstances = fn(&Estate, &BTreeSet<&str>) -> BTreeSet<String>;
type LiveIn = fn(&Estate) -> Box<dyn Live + '_>;

pub struct Definition {
    pub id: IdSyntax,
    pub platform: Platform,
    pub ledger: LedgerKind,
    /// The kind whose readings it is judged by, if not its own.
    pub made_of: Option<Kind>,
    pub conditions: &'static [ConditionDefinition],
    pub default_grace: Span,
    pub types: TypeNames,
    /// Its page in AWS's console, with `{region}` and `{id}` to fill in, if an owner can start it there.
    pub console_page: Option<&'static str>,
    /// How many tags AWS allows on one.
    pub most_tags: usize,
    /// Whether it is made of many objects, each of which would have to be tagged.
    pub is_tagged_in_parts: bool,
    /// Whether every call of its operations can be repeated without harm, so that none needs saving beforehand.
    pub has_repeatable_calls: bool,
    /// Raised when a release finds that its verdicts were unsound, which voids the warnings that rested on them.
    pub verdict_version: u32,
    /// A finding for each of its resources and each rule that selects that resource.
    pub judge: fn(Facts<'_>) -> Vec<Judged<'_>>,
    /// Whether an estate asked for this kind at all.
    pub is_fetched: fn(&Estate) -> bool,
    /// Whether the resource with this id would be in an estate, and described, if it existed.
    pub speaks_for: fn(&Estate, &str) -> bool,
    /// Moves its data from the second estate to the first.
    pub absorb: fn(&mut Estate, &mut Estate),
    /// Shows each of its resources to a policy's lists of ids and names.
    pub identities: fn(&Estate, &mut SeeIdentity<'_>),
    /// What `explain` draws of the resource with this id.
    pub plots: fn(&Estate, &str) -> Vec<Plot>,
    /// Its resources as they are now, if an owner can end a saving without `undo`.
    pub live: Option<LiveIn>,
    /// Keeps in the ledger since when each has been unused, for a kind of which AWS does not say.
    pub note_unused: Option<fn(Facts<'_>, &mut Entries)>,
    /// The instances whose dollars it counts, given the ids that have a finding, if it runs on machines of another kind.
    pub counted_instances: Option<CountedInstances>,
    /// `None` if it has no `idle` condition for a backtest to replay.
    pub replay: Option<Replay>,
}

pub struct ConditionDefinition {
    pub when: Condition,
    /// The actions that reclaim what it flags, the usual one first.
    pub remedies: &'static [Action],
    /// `None` if it takes no `for`.
    pub window: Option<WindowLimits>,
    pub keys: &'static [RuleKey],
}

#[derive(Clone, Copy)]
pub struct WindowLimits {
    pub default: Span,
    pub shortest: Span,
    pub longest: Span,
}

/// The keys of a rule that only some kinds or conditions take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RuleKey {
    Floor,
    /// `headroom` and `to`.
    Sizing,
    /// `busy_cpu`, `busy_network` and `busy_share`.
    BusyHost,
    /// `local_disk`, as `keep` or `discard`.
    LocalDisk,
    /// Its other values, `save_to`, `before_stop` and `before_stop_timeout`.
    BeforeStop,
    GpuMemory,
    /// `select.hosting`.
    Hosting,
    KeepSnapshot,
    /// `under`, which is then required, `keep_last`, `name_pattern` and `allow_irreversible`.
    Retention,
}

#[derive(Clone, Copy)]
pub enum IdSyntax {
    /// This prefix, and then hexadecimal digits.
    Hex(&'static str),
    S3Address,
    /// Whatever its owner called it, so it is tried last. Messages give it bare.
    Name,
    /// The same, with this test of its form. Messages give it as `KIND/NAME`, since another kind may have the name too.
    QualifiedName(fn(&str) -> bool),
    /// Several parts with slashes between.
    Path {
        /// The id as reports show it, if the text has this form.
        read: fn(&str) -> Option<String>,
        /// The namespace that it is counted under.
        namespace: fn(&str) -> Option<&str>,
    },
    /// No command takes it.
    None,
}

/// Where its resources live.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Platform {
    Aws,
    /// Its tags are labels and annotations, whose keys cannot hold a colon.
    Kubernetes,
}

/// What a rule's `select.types` and `to` are checked against.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TypeNames {
    /// The catalog's names, without `ml.` in a `to`.
    Catalog,
    /// The catalog's names, with `ml.` in a `to`.
    SageMaker,
    Unlisted,
    None,
}

impl ConditionDefinition {
    /// For a kind that is judged by five-minute readings, as an instance is.
    pub const fn idle(remedies: &'static [Action], window: Span, keys: &'static [RuleKey]) -> Self {
        Self { when: Condition::Idle, remedies, window: Some(WindowLimits::of_buckets(window)), keys }
    }

    pub const fn off_hours(remedies: &'static [Action], keys: &'static [RuleKey]) -> Self {
        Self { when: Condition::OffHours, ..Self::idle(remedies, HOUR, keys) }
    }
}

impl WindowLimits {
    /// For a condition that is judged by hourly readings, which CloudWatch keeps for 455 days.
    pub const fn of_metrics(default: Span) -> Self {
        Self { default, shortest: BUCKET, longest: Span::days(450) }
    }

    /// For one that is judged by five-minute readings, which it keeps for 63 days.
    pub const fn of_buckets(default: Span) -> Self {
        Self { default, shortest: BUCKET, longest: Span::days(62) }
    }
}

impl Definition {
    pub fn condition(&self, when: Condition) -> Option<&'static ConditionDefinition> {
        self.conditions.iter().find(|condition| condition.when == when)
    }

    /// Whether a rule with this condition takes `key`.
    pub fn takes(&self, when: Condition, key: RuleKey) -> bool {
        self.condition(when).is_some_and(|condition| condition.keys.contains(&key))
    }
}

impl Platform {
    const OURS_ON_KUBERNETES: &str = "gpusweep/";

    /// `text`, with each of our tags' keys as an owner must write it there.
    pub fn respell(self, text: &str) -> String {
        match self {
            Self::Aws => text.to_owned(),
            Self::Kubernetes => text.replace(OURS, Self::OURS_ON_KUBERNETES),
        }
    }

    /// The reverse of [`Self::respell`], for one key.
    pub fn read_key(self, key: &str) -> String {
        let rest = key.strip_prefix(Self::OURS_ON_KUBERNETES).filter(|_| self == Self::Kubernetes);
        rest.map_or_else(|| key.to_owned(), |rest| format!("{OURS}{rest}"))
    }

    pub fn tag_noun(self) -> &'static str {
        match self {
            Self::Aws => "tag",
            Self::Kubernetes => "label",
        }
    }
}

impl IdSyntax {
    /// The id as reports show it. `None` if `text` has another form.
    pub fn read(self, text: &str) -> Option<Result<String, String>> {
        let has_form = match self {
            Self::Hex(prefix) => text
                .strip_prefix(prefix)
                .is_some_and(|hex| hex.len() >= 8 && hex.bytes().all(|b| b.is_ascii_hexdigit())),
            Self::Name => is_sagemaker_name(text),
            Self::QualifiedName(has_form) => has_form(text),
            Self::Path { read, .. } => return read(text).map(Ok),
            Self::S3Address if S3Address::is_meant(text) => {
                return Some(S3Address::parse(text.trim_end_matches('/')).map(|address| address.to_string()));
            }
            Self::S3Address | Self::None => false,
        };
        has_form.then(|| Ok(text.to_owned()))
    }

    pub fn is_taken_by_commands(self) -> bool {
        !matches!(self, Self::None)
    }
}

pub fn is_sagemaker_name(text: &str) -> bool {
    (1..=63).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
}

/// Compute and storage are swept on different schedules, so each has its own ledger, lease and limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum LedgerKind {
    Compute,
    Storage,
}

impl LedgerKind {
    /// How long its work waits for the policy that began it, before that policy is taken to have gone.
    pub fn patience(self) -> Span {
        match self {
            Self::Compute => HOUR,
            Self::Storage => Span::days(2),
        }
    }

    /// The ledgers that a sweep concerns, each with `only` narrowed to it.
    ///
    /// It need not run a rule of one: the frequent compute sweep finishes the resizes that the daily one begins.
    pub fn under(only: &RuleFilter) -> impl Iterator<Item = (Self, RuleFilter)> {
        let is_swept = |kind: &Kind| definition(*kind).conditions.iter().any(|it| only.covers(*kind, it.when));
        let kinds = move |ledger_kind| {
            Kind::VARIANTS.iter().copied().filter(is_swept).filter(move |kind| Self::of(*kind) == ledger_kind)
        };
        Self::VARIANTS.iter().filter_map(move |ledger_kind| Some((*ledger_kind, only.within(kinds(*ledger_kind))?)))
    }

    pub fn of(kind: Kind) -> Self {
        definition(kind).ledger
    }
}
