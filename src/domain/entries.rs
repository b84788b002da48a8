//! What the ledger remembers of each resource, and all of it that a decision may read.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::downsize::Downsize;
use super::host::Inspection;
use super::kind::Kind;
use super::off_hours::WAKE_LEAD;
use super::policy::{Action, Rule};
use super::progress::{Progress, SETTLING};
use super::series::Window;
use super::target::Target;
use super::time::{DAY, Span, Time, WEEK};
use super::told::Told;

/// A day, less the jitter of a daily schedule: today's sweep may start a little earlier than yesterday's acted.
pub const NEARLY_A_DAY: Span = Span::minutes(24 * 60 - 30);

/// An action is tried at each sweep until it has failed this often, and then ever less often.
const PROMPT_TRIES: u32 = 3;

/// An owner has forgotten a standing notice once it has led to no stop for this long.
const CONSENT_LASTS: Span = Span::days(30);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// By rule name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub warnings: BTreeMap<String, Warning>,
    /// Since when gpusweep has seen it unused, where AWS does not say.
    #[serde(rename = "unattached_since", default, skip_serializing_if = "Option::is_none")]
    pub unused_since: Option<Time>,
    /// When gpusweep last took it out of service.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reclaimed_at: Option<Time>,
    /// When `undo` last brought it back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restored_at: Option<Time>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub downsize_failed_at: Option<Time>,
    /// When its owner was last told that its job may have hung.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub advised_at: Option<Time>,
    /// When its owner was last told of a failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure_told_at: Option<Time>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusals: Option<Refusals>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub consents: Vec<Consent>,
    /// The rules whose warning waits for its owner's hours, each with the end of those hours.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub deferred: BTreeMap<String, Time>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wake: Option<Box<OwedWake>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub woken: Option<Woken>,
    /// By rule name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub inspections: BTreeMap<String, Inspection>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub declined: Option<Box<Declined>>,
    /// When it last got ready for a stop that did not come.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prepared: Option<Window>,
    /// When something else put back the capacity that gpusweep had taken away.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gave_way_at: Option<Time>,
    /// When its owner was last told of the change that only they can make.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lever_told_at: Option<Time>,
    /// When gpusweep last put back the scaling settings of an action that it did not finish.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub put_back_at: Option<Time>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owed_undo: Option<Box<OwedUndo>>,
}

/// An action that was part-way when gpusweep was to be switched off. This outlasts an undo that fails.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwedUndo {
    pub operation: String,
    pub at: Time,
}

/// A machine's own objection to its stop.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Declined {
    pub at: Time,
    pub why: String,
}

/// A delivered standing notice. Unlike a warning, it outlasts the stops that it allows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Consent {
    pub rule: String,
    /// Whose the resource was then.
    pub owner: Option<String>,
    /// The zone and the hours that it gave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hours: Option<(String, String)>,
    pub notice: Warning,
    pub last_stop_at: Option<Time>,
}

/// The start that a nightly stop owes. It is saved with the stop's intent, and stays until an operation takes it over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwedWake {
    /// The stop's operation.
    pub stop: String,
    /// When its owner's hours begin.
    pub by: Time,
    /// Where the policy that stopped it is kept, as a digest.
    pub policy: Option<String>,
}

/// Its latest wake, until the next nightly stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Woken {
    pub at: Time,
    /// The wakes in a row before this one that no work followed.
    pub unused_before: u32,
}

/// The actions in a row that failed and changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusals {
    pub count: u32,
    pub last_at: Time,
    pub why: String,
}

/// A delivered warning, or the one notice of a `notify` rule's episode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Warning {
    /// The fingerprint of the rule that it was given under.
    pub settings: String,
    /// Where the policy with that rule is kept, as a digest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    /// That policy's fingerprint, which tells a copy of it from another policy with the same rule.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy_settings: Option<String>,
    /// The resource's latest start or change when it was given.
    pub since: Option<Time>,
    /// The downsize that it told of. It does not cover another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<Downsize>,
    /// Its kind's `verdict_version` when it was given.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub verdict_version: u32,
    pub delivered_at: Time,
    /// `None` for a `notify` rule.
    pub due_at: Option<Time>,
    /// What `gpusweep:status` says while it stands.
    pub status: String,
    /// It is left out for a checkpoint, of which a ledger can hold very many.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub about: Option<Box<About>>,
}

/// What people are shown of a warning. No decision reads it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct About {
    pub name: Option<String>,
    pub team: Option<String>,
    pub owner: Option<String>,
    pub action: Action,
    pub monthly_saving_usd: Option<f64>,
    pub told: Option<Told>,
    /// Whether its message has been changed to say that the limit puts it off.
    pub is_put_off: bool,
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Begun {
    pub id: String,
    /// `None` in a ledger from before two kinds could share an id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<Kind>,
    pub at: Time,
    /// An operation that changed nothing can be tried again without being counted again.
    pub fruitless: bool,
    /// When the fruitless try that this one repeats began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_tried_at: Option<Time>,
    /// Whether it counts against `limits.max_off_hours`, in place of `limits.max_actions`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_nightly: bool,
}

impl Warning {
    /// Its rule's name, from the `key` that it is kept under. While another policy has a rule of that name, the key is
    /// `NAME@POLICY`.
    pub fn rule_name<'a>(&self, key: &'a str) -> &'a str {
        self.policy.as_ref().and_then(|policy| key.strip_suffix(policy)?.strip_suffix('@')).unwrap_or(key)
    }

    pub fn told(&self) -> Option<&Told> {
        self.about.as_ref()?.told.as_ref()
    }
}

impl Begun {
    pub fn is_of(&self, (id, kind): (&str, Kind)) -> bool {
        self.id == id && self.kind.is_none_or(|own| own == kind)
    }
}

impl Consent {
    pub fn has_lapsed(&self, now: Time) -> bool {
        now - self.last_stop_at.or(self.notice.due_at).unwrap_or(self.notice.delivered_at) >= CONSENT_LASTS
    }
}

impl Declined {
    /// Early enough for the next night's stop.
    pub fn retry_at(&self) -> Time {
        self.at + Span::hours(20)
    }
}

impl OwedWake {
    pub fn due_at(&self) -> Time {
        self.by - WAKE_LEAD
    }
}

impl Woken {
    /// Whether that start was this wake, and not a person's after it.
    pub fn covers(self, started_at: Time) -> bool {
        started_at <= self.at + SETTLING
    }
}

impl Refusals {
    /// Half an hour after the third, and twice as long after each further one, up to 16 hours.
    pub fn retry_at(&self) -> Time {
        let doublings = self.count.checked_sub(PROMPT_TRIES);
        self.last_at + doublings.map_or(Span::ZERO, |doublings| Span::minutes(30 << doublings.min(5)))
    }
}

impl Entry {
    /// What its status tag may have to show: every warning, and each standing notice until its grace has run out.
    pub fn notices(&self, now: Time) -> impl Iterator<Item = &Warning> {
        self.warnings.values().chain(self.standing_notices().filter(move |notice| notice.due_at > Some(now)))
    }

    pub fn standing_notices(&self) -> impl Iterator<Item = &Warning> {
        self.consents.iter().map(|consent| &consent.notice)
    }

    /// Once a day is often enough to hear of a failure that repeats. A yes counts as the telling.
    pub fn is_failure_news(&mut self, now: Time) -> bool {
        let is_news = self.failure_told_at.is_none_or(|told| now - told >= DAY);
        if is_news {
            self.failure_told_at = Some(now);
        }
        is_news
    }
}

/// By kind, and then by id.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Entries(pub BTreeMap<Kind, BTreeMap<String, Entry>>);

#[derive(Clone, Copy)]
pub struct LedgerView<'a> {
    pub entries: &'a Entries,
    pub operations: &'a [Progress],
    pub begun: &'a [Begun],
}

impl Entries {
    pub fn get(&self, target: &Target) -> Option<&Entry> {
        self.0.get(&target.kind)?.get(&target.id)
    }

    pub fn get_mut(&mut self, target: &Target) -> Option<&mut Entry> {
        self.0.get_mut(&target.kind)?.get_mut(&target.id)
    }

    pub fn all(&self) -> impl Iterator<Item = (Kind, &String, &Entry)> {
        self.0.iter().flat_map(|(kind, entries)| entries.iter().map(move |(id, entry)| (*kind, id, entry)))
    }

    pub fn all_mut(&mut self) -> impl Iterator<Item = (Kind, &String, &mut Entry)> {
        self.0.iter_mut().flat_map(|(kind, entries)| entries.iter_mut().map(move |(id, entry)| (*kind, id, entry)))
    }

    pub fn owed_undos(&self) -> impl Iterator<Item = (Target, &OwedUndo)> {
        self.all().filter_map(|(kind, id, entry)| entry.owed_undo.as_deref().map(|undo| (Target::new(kind, id), undo)))
    }

    pub fn owed_wakes(&self) -> impl Iterator<Item = (Target, &OwedWake)> {
        self.all().filter_map(|(kind, id, entry)| entry.wake.as_deref().map(|wake| (Target::new(kind, id), wake)))
    }

    pub fn due_wakes(&self, now: Time) -> impl Iterator<Item = (Target, &OwedWake)> {
        self.owed_wakes().filter(move |(_, wake)| wake.due_at() <= now)
    }

    pub fn get_or_add(&mut self, target: &Target) -> &mut Entry {
        self.0.entry(target.kind).or_default().entry(target.id.clone()).or_default()
    }

    /// Drops what can no longer affect a decision.
    pub fn forget_old(&mut self, now: Time) {
        for entries in self.0.values_mut() {
            entries.retain(|_, entry| {
                // A day in which to restart, and the day of cooldown after that.
                for time in
                    [&mut entry.reclaimed_at, &mut entry.restored_at, &mut entry.failure_told_at, &mut entry.advised_at]
                {
                    time.take_if(|at| now - *at > Span::days(2));
                }
                entry.downsize_failed_at.take_if(|at| now - *at > WEEK);
                entry.refusals.take_if(|refusals| now - refusals.last_at > WEEK);
                entry.consents.retain(|consent| !consent.has_lapsed(now));
                entry.deferred.retain(|_, until| now - *until <= WEEK);
                entry.owed_undo.take_if(|undo| now - undo.at > WEEK);
                entry.woken.take_if(|woken| now - woken.at > WEEK);
                entry.inspections.retain(|_, it| now - it.read_at.unwrap_or(it.asked_at) <= DAY);
                entry.declined.take_if(|declined| declined.retry_at() <= now);
                entry.prepared.take_if(|window| now - window.end > WEEK);
                entry.gave_way_at.take_if(|at| now - *at > Span::days(365));
                entry.lever_told_at.take_if(|at| now - *at >= Span::days(30));
                entry.put_back_at.take_if(|at| now - *at >= SETTLING);
                *entry != Entry::default()
            });
        }
        self.0.retain(|_, entries| !entries.is_empty());
    }
}

impl<'a> LedgerView<'a> {
    pub fn entry(self, target: &Target) -> Option<&'a Entry> {
        self.entries.get(target)
    }

    pub fn warning(self, target: &Target, rule: &str) -> Option<&'a Warning> {
        self.entry(target)?.warnings.get(rule)
    }

    /// The standing notice that was given under this rule's present settings.
    pub fn consent(self, target: &Target, rule: &Rule) -> Option<&'a Consent> {
        let consents = Some(&self.entry(target)?.consents).filter(|consents| !consents.is_empty())?;
        let settings = rule.fingerprint();
        consents.iter().find(|consent| consent.notice.settings == settings)
    }

    pub fn open_operation(self, target: &Target) -> Option<&'a Progress> {
        self.operations.iter().find(|progress| progress.target == *target)
    }

    /// The times at which its load was that of getting ready to stop.
    pub fn preparations(self, target: &Target, now: Time) -> impl Iterator<Item = Window> {
        let open = self.open_operation(target).and_then(|open| open.preparation(now));
        self.entry(target).and_then(|entry| entry.prepared).into_iter().chain(open)
    }

    /// When a resource that is in service again was brought back, if that was by `undo` or within a day of our action.
    pub fn taken_back_at(self, target: &Target, since: Option<Time>) -> Option<Time> {
        let entry = self.entry(target)?;
        let by_hand = entry.reclaimed_at.and_then(|reclaimed| {
            let back = since.map_or(reclaimed, |since| since.max(reclaimed));
            (back - reclaimed <= DAY).then_some(back)
        });
        by_hand.max(entry.restored_at)
    }

    /// Those that count against one of the two limits.
    pub fn begun_in_last_day(self, is_nightly: bool, now: Time) -> impl Iterator<Item = &'a Begun> {
        self.begun.iter().filter(move |begun| begun.is_nightly == is_nightly && now - begun.at < NEARLY_A_DAY)
    }
}
