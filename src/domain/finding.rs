//! What one rule makes of one resource. Every report, notice and history record renders this.

use HoldCode::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::downsize::Downsize;
use super::energy::EnergySource;
use super::format::name_and_id;
use super::host::DiskCopy;
use super::kind::Kind;
use super::off_hours::OffHours;
use super::policy::{Action, Attribution, Condition};
use super::prices::PriceSource;
use super::scope::Scope;
use super::tags::Tags;
use super::target::Target;
use super::time::Time;
use super::told::Told;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub id: String,
    pub resource: Kind,
    pub account: String,
    pub region: String,
    pub name: Option<String>,
    #[serde(rename = "type")]
    pub resource_type: Option<String>,
    pub team: Option<String>,
    pub project: Option<String>,
    pub owner: Option<String>,
    pub use_case: Option<String>,
    /// The training run that a checkpoint belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    pub rule: String,
    pub when: Condition,
    pub verdict: Verdict,
    pub action: Action,
    pub outcome: Outcome,
    /// The codes of the guards that bind this rule's action.
    pub holds: Vec<HoldCode>,
    pub due_at: Option<Time>,
    pub reason: String,
    /// More about the outcome, such as an error.
    pub note: Option<String>,
    pub evidence: Evidence,
    /// All that stands in the way of reclaiming it, even where the rule only tags or notifies.
    pub guards: Vec<Hold>,
    /// What the action destroys or changes beyond the obvious.
    pub loses: Vec<Loss>,
    pub advice: Vec<Advice>,
    /// Whether it is unknown for want of metrics, rather than for a failed call.
    pub unmonitored: bool,
    pub target_type: Option<String>,
    /// What a downsize would change. `None` where there is nothing that it may do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<Downsize>,
    pub monthly_cost_usd: Option<f64>,
    pub monthly_saving_usd: Option<f64>,
    /// Of the whole resource, like its cost.
    pub monthly_kwh: Option<f64>,
    pub monthly_co2e_kg: Option<f64>,
    #[serde(default)]
    pub price_source: Option<PriceSource>,
    /// Where it is priced by the bill: the most of its saving, from 0 to 1, that may free a commitment and not be cash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commitment_share: Option<f64>,
    #[serde(default)]
    pub energy_source: Option<EnergySource>,
    /// The accelerators that it bills for. A slice of a card is a fraction.
    #[serde(default)]
    pub gpus: Option<f64>,
    /// Their mean use.
    #[serde(default)]
    pub gpu_use_percent: Option<f64>,
    /// Who publishes the metrics that it can be judged by, where one source covers all of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metrics_source: Option<String>,
    /// Whether its work could run at another time or in another region.
    #[serde(default)]
    pub flexible: bool,
    /// The terms of its nightly stop, under an `off-hours` rule.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub off_hours: Option<Box<OffHours>>,
    /// What is saved of its local disk first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disk_copy: Option<Box<DiskCopy>>,
    /// The rule that takes it first for this condition, reclaims nothing, and so keeps a later one from reclaiming it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exempt_by: Option<String>,
    /// Who has its warning or its notice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub told: Option<Box<Told>>,
    /// When this sweep acted on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub acted_at: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Flagged,
    Clear,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    None,
    Planned,
    Held,
    Warned,
    Waiting,
    Started,
    Done,
    Failed,
    Cancelled,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    pub code: HoldCode,
    pub detail: String,
    /// What to do about it.
    pub lever: String,
    /// The tool or service that runs the resource, if the lever is a setting of its.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub controller: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum HoldCode {
    Protected,
    Snoozed,
    Paused,
    Limit,
    NoLedger,
    NoRoomForTag,
    RecentlyRestored,
    Unreadable,
    BusyHost,
    TerminalInput,
    BusyPeer,
    Managed,
    Spot,
    StopProtection,
    InstanceStoreRoot,
    ReservedCapacity,
    LocalDisk,
    InferenceComponents,
    Stack,
    CannotRebuild,
    NewlyUnattached,
    Kubernetes,
    Irreversible,
    KmsKey,
    BusyGpu,
    RecentlyFailed,
    GpuMemory,
    Uninspected,
    BeforeStop,
    GaveWay,
    CannotScaleToZero,
    Rollout,
    NoSwitch,
    ScheduledJob,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
pub enum Loss {
    /// The stored names are fixed, however the text is reworded.
    #[serde(rename = "its data, for good: the bucket keeps no versions")]
    #[strum(to_string = "its data, for good: the bucket keeps no versions")]
    DataForGood,
    #[serde(rename = "a loaded session, such as a notebook's kernel or a served model")]
    #[strum(to_string = "a loaded session, such as a notebook's kernel or a served model")]
    LoadedSession,
    /// One that is only ever shown.
    #[serde(untagged)]
    #[strum(to_string = "{0}")]
    Other(String),
}

/// A suggestion. It is never acted on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Advice {
    pub code: AdviceCode,
    pub text: String,
    pub evidence: serde_json::Value,
    pub monthly_saving_usd: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum AdviceCode {
    MonitorGpus,
    LikelyIdle,
    PersistenceMode,
    UnprotectedProduction,
    ScaleToZero,
    StoppedInstanceDisk,
    SavingDeferred,
    ExpireOldVersions,
    IncompleteUploads,
    UnprovenCheckpoint,
    StopNotebook,
    StudioIdleShutdown,
    ShrinkHyperpod,
    CancelReservation,
    DataLoaderBound,
    PossiblyHung,
    VramNearFull,
    CpuOnly,
    ServingHardware,
    Inferentia,
    Quantize,
    MemoryBound,
    AutoScale,
    Commit,
    OnDemandOrSpot,
    CheaperFamily,
    Unmeasured,
    CheaperRegion,
    LowerCarbonRegion,
    CleanestHours,
    LowerMinimum,
    UndoByHand,
}

/// A JSON object, kept as text: a sweep can hold tens of thousands, and a parsed one is several times the size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "serde_json::Value", into = "serde_json::Value")]
pub struct Evidence(Box<str>);

impl Evidence {
    /// `None` if it has another shape.
    pub fn read<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(&self.0).ok()
    }

    pub fn value(&self) -> serde_json::Value {
        serde_json::from_str(&self.0).unwrap_or_default()
    }
}

impl From<serde_json::Value> for Evidence {
    fn from(value: serde_json::Value) -> Self {
        Self(value.to_string().into())
    }
}

impl From<Evidence> for serde_json::Value {
    fn from(evidence: Evidence) -> Self {
        evidence.value()
    }
}

impl Finding {
    /// What `limits.max_actions` counts it as. All the checkpoints of a run count as one.
    pub fn counts_as(&self) -> (&str, Kind) {
        (self.run.as_deref().unwrap_or(&self.id), self.resource)
    }

    pub fn scope(&self) -> Scope {
        Scope { account: self.account.clone(), region: self.region.clone() }
    }

    pub fn target(&self) -> Target {
        Target::new(self.resource, &self.id)
    }

    pub fn label(&self) -> String {
        name_and_id(self.name.as_deref(), &self.id)
    }

    /// The guard that names what to change in the tool that runs it, unless another suggests that it is in use.
    pub fn change_for_its_owner(&self) -> Option<&Hold> {
        let is_wanted = self.guards.iter().any(Hold::suggests_use);
        self.guards.iter().find(|guard| guard.controller.is_some()).filter(|_| !is_wanted)
    }

    /// Takes from `tags` whichever of its team, project, owner and use case it lacks.
    pub fn fill_labels(&mut self, tags: &Tags, keys: &Attribution) {
        let own = [&mut self.team, &mut self.project, &mut self.owner, &mut self.use_case];
        for (label, keys) in own.into_iter().zip([&keys.team, &keys.project, &keys.owner, &keys.use_case]) {
            *label = label.take().or_else(|| tags.first_of(keys));
        }
    }

    /// For one whose warning has just become void.
    pub fn why_withdrawn(&self) -> &str {
        match (self.guards.first(), &self.note, self.verdict) {
            (Some(guard), ..) => &guard.detail,
            (None, Some(note), _) if self.outcome != Outcome::Planned => note,
            (None, _, Verdict::Flagged) => "it or its rule has changed since, so any warning starts afresh",
            _ => &self.reason,
        }
    }

    /// Whether gpusweep has reclaimed it, or begun to.
    pub fn is_acted_on(&self) -> bool {
        matches!(self.outcome, Outcome::Started | Outcome::Done) && self.action.reclaims()
    }

    /// As in "it will be stopped". A standing notice promises no stop that its own terms may rule out.
    pub fn will_or_may(&self) -> &'static str {
        if self.off_hours.as_ref().is_some_and(|terms| !terms.stays_on_while.is_empty()) { "may" } else { "will" }
    }

    /// Its verdict is still `unknown`.
    pub fn is_likely_idle(&self) -> bool {
        self.advice.iter().any(|advice| advice.code == AdviceCode::LikelyIdle)
    }

    pub fn is_irreversible(&self) -> bool {
        self.loses.contains(&Loss::DataForGood)
    }

    /// What its action saves in a month, if it stands for all of it. A nightly stop's own figure counts only the nights.
    pub fn saving_while_it_stands(&self) -> Option<f64> {
        let copy = self.disk_copy.as_ref().map_or(0.0, |copy| copy.monthly_cost_usd);
        if self.off_hours.is_some() {
            self.monthly_cost_usd.map(|cost| (cost - copy).max(0.0))
        } else {
            self.monthly_saving_usd
        }
    }

    /// What its action loses, as one clause.
    pub fn losses(&self) -> String {
        self.loses.iter().map(Loss::to_string).collect::<Vec<_>>().join("; ")
    }

    pub fn hold(&mut self, hold: Hold) {
        if !self.holds.contains(&hold.code) {
            self.holds.push(hold.code);
        }
        self.guards.push(hold);
    }

    pub fn conclude(&mut self, outcome: Outcome, note: impl Into<String>) {
        self.outcome = outcome;
        self.note = Some(note.into());
    }
}

impl Hold {
    pub fn new(code: HoldCode, detail: impl Into<String>, lever: impl Into<String>) -> Self {
        Self { code, detail: detail.into(), lever: lever.into(), controller: None }
    }

    pub fn set_in(self, controller: &str) -> Self {
        Self { controller: Some(controller.to_owned()), ..self }
    }

    /// Whether it shows that someone may want the resource, or that this could not be ruled out.
    pub fn suggests_use(&self) -> bool {
        match self.code {
            BusyHost | BusyPeer | GpuMemory | Protected | Rollout | Snoozed | StopProtection | TerminalInput
            | Unreadable => true,
            Managed => self.controller.is_none(),
            _ => false,
        }
    }

    /// A guard that cannot be checked holds.
    pub fn unreadable(what: &str, why: &str) -> Self {
        Self::new(
            HoldCode::Unreadable,
            format!("{what} could not be read: {why}"),
            "check the sweeper's permissions; every sweep tries again",
        )
    }
}

impl HoldCode {
    /// Whether it rests only on tags and settings, and so lasts for as long as they do.
    pub fn follows_from_settings(self) -> bool {
        matches!(
            self,
            Protected
                | NoRoomForTag
                | Managed
                | Spot
                | StopProtection
                | InstanceStoreRoot
                | ReservedCapacity
                | InferenceComponents
                | Stack
                | CannotRebuild
                | CannotScaleToZero
                | NoSwitch
        )
    }

    /// The others only put an action off. So does a look-up that failed, which says nothing about the resource.
    pub fn voids_warning(self) -> bool {
        !matches!(self, Limit | Paused | NoLedger | Unreadable | Uninspected)
    }
}

impl Advice {
    pub fn new(code: AdviceCode, text: impl Into<String>) -> Self {
        Self { code, text: text.into(), evidence: serde_json::json!({}), monthly_saving_usd: None }
    }
}
