//! What gpusweep remembers between sweeps of one scope.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::entries::{Begun, Declined, Entries, Entry, LedgerView, NEARLY_A_DAY, OwedWake, Refusals, Warning, Woken};
use super::kinds::SafetySnapshot;
use super::kinds::operation::Operation;
use super::kinds::saving::{OpenSaving, SavingEnded};
use super::notice::{News, Notice};
use super::off_hours::{OffHours, WakePlan};
use super::policy::Action;
use super::progress::{Conclusion, DECLINED, Ending, GAVE_WAY, Progress};
use super::summary::{End, Summary};
use super::target::Target;
use super::time::{Span, Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    /// Counts saves, so that no two are alike and history can be put in order.
    pub serial: u64,
    pub lease: Option<Lease>,
    pub resources: Entries,
    pub operations: Vec<Progress>,
    /// The last day's operations, which count against `limits.max_actions`.
    pub begun: Vec<Begun>,
    /// News of finished operations that Slack has not yet accepted.
    pub outbox: Vec<Notice>,
    /// The only snapshots that gpusweep will ever delete.
    #[serde(default)]
    pub snapshots: Vec<SafetySnapshot>,
    /// Finished actions that still stand, for `savings`.
    #[serde(rename = "watches", default, skip_serializing_if = "Vec::is_empty")]
    pub open_savings: Vec<OpenSaving>,
    /// Operations whose steps are not saved one by one, by resource. History shows which of them have begun.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub reserved: BTreeMap<String, Progress>,
    /// Warnings that are about to be sent. Saving them first shows that the store has room to record them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unsent: Vec<Unsent>,
    /// A release that keeps no log drops this when it saves, which shows that the log has a gap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log: Option<Log>,
}

/// What has been added to the history here, in brief, for the history's index. It only ever grows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Log {
    pub id: String,
    /// How many entries have been moved to its pages in the store.
    pub filed: usize,
    pub recent: Vec<Logged>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Logged {
    Operation(Box<Summary>),
    #[serde(rename = "lapse")]
    SavingEnded(SavingEnded),
    /// One that changed nothing, and took long over it.
    Fruitless(Box<Summary>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unsent {
    pub target: Target,
    pub rule: String,
    pub warning: Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    pub run_id: String,
    pub until: Time,
}

impl Log {
    pub fn new(id: String) -> Self {
        Self { id, filed: 0, recent: Vec::new() }
    }

    pub fn recent_operations(&self) -> impl Iterator<Item = &Summary> {
        self.recent.iter().filter_map(|entry| match entry {
            Logged::Operation(summary) => Some(&**summary),
            Logged::SavingEnded(_) | Logged::Fruitless(_) => None,
        })
    }
}

impl Ledger {
    pub fn view(&self) -> LedgerView<'_> {
        LedgerView { entries: &self.resources, operations: &self.operations, begun: &self.begun }
    }

    pub fn entry_mut(&mut self, target: &Target) -> &mut Entry {
        self.resources.get_or_add(target)
    }

    pub fn is_reserved(&self, progress: &Progress) -> bool {
        self.reserved.get(&progress.target.id).is_some_and(|reserved| reserved.id == progress.id)
    }

    /// Whether there is work here that needs no rule: an operation, a wake, a snapshot to expire, or news.
    pub fn has_unfinished(&self, now: Time) -> bool {
        !(self.operations.is_empty() && self.reserved.is_empty() && self.outbox.is_empty())
            || self.resources.due_wakes(now).next().is_some()
            || self.snapshots.iter().any(|safety| safety.expires_at <= now)
    }

    /// What is owed a wake or an undo, or is part-way through an operation.
    pub fn owed(&self) -> Vec<Target> {
        let mut owed = BTreeSet::from_iter(self.operations.iter().map(|progress| progress.target.clone()));
        owed.extend(self.resources.owed_wakes().map(|(target, _)| target));
        owed.extend(self.resources.owed_undos().map(|(target, _)| target));
        Vec::from_iter(owed)
    }

    pub fn begin(&mut self, operation: &Operation) {
        let Progress { id, target, policy, is_wake, .. } = &operation.progress;
        self.operations.push(operation.progress.clone());
        if *is_wake {
            // Each morning's failure is news, however recently its owner heard of another.
            let entry = self.entry_mut(target);
            (entry.wake, entry.failure_told_at) = (None, None);
        }
        if operation.is_action() {
            self.resources.get_mut(target).into_iter().for_each(|entry| entry.gave_way_at = None);
            self.count_against_limit(operation);
        } else {
            let own = self.open_savings.iter_mut().filter(|saving| saving.target == *target);
            own.for_each(|saving| saving.is_being_reversed = true);
        }
        if let Some(terms) = operation.off_hours() {
            // Its files have to be back by then too.
            let restore = operation.finding.disk_copy.as_ref().map_or(Span::ZERO, |copy| copy.seconds);
            let wake = OwedWake { stop: id.clone(), by: terms.hours_begin_at - restore, policy: policy.clone() };
            self.entry_mut(target).wake = (terms.wake == WakePlan::Owed).then(|| Box::new(wake));
        }
    }

    fn count_against_limit(&mut self, operation: &Operation) {
        let (at, is_nightly) = (operation.progress.begun_at, operation.off_hours().is_some());
        let counted @ (id, kind) = operation.finding.counts_as();
        let first_tried_at = self.begun.iter().find(|begun| begun.fruitless && begun.is_of(counted)).map(|it| it.at);
        // Tonight's stop of a machine takes the place of last night's.
        self.begun.retain(|begun| !begun.is_of(counted) || !(begun.fruitless || (is_nightly && begun.is_nightly)));
        // A run's checkpoints go one after another, and count once.
        let is_counted = |begun: &Begun| begun.is_of(counted) && at - begun.at < NEARLY_A_DAY;
        if operation.finding.run.is_none() || !self.begun.iter().any(is_counted) {
            let (id, kind) = (id.to_owned(), Some(kind));
            self.begun.push(Begun { id, kind, at, fruitless: false, first_tried_at, is_nightly });
        }
    }

    pub fn update(&mut self, progress: &Progress) {
        if let Some(open) = self.operations.iter_mut().find(|open| open.id == progress.id) {
            *open = progress.clone();
        }
    }

    pub fn add_to_log(&mut self, entry: Logged) {
        if let Some(log) = &mut self.log {
            log.recent.push(entry);
        }
    }

    /// Closes an operation. Returns whether its owner should hear of it.
    pub fn end(&mut self, operation: &Operation, ending: &Ending, now: Time) -> bool {
        let Progress { target, journal, .. } = &operation.progress;
        let gives_way = journal.has(GAVE_WAY) && self.give_way(target, now);
        self.close(operation, ending, now) || gives_way
    }

    /// Keeps every rule from taking this resource again. Returns whether that is news.
    pub fn give_way(&mut self, target: &Target, now: Time) -> bool {
        let at = &mut self.entry_mut(target).gave_way_at;
        let is_news = at.is_none();
        at.get_or_insert(now);
        is_news
    }

    fn close(&mut self, operation: &Operation, ending: &Ending, now: Time) -> bool {
        let Operation { progress, spec, finding, undoes } = operation;
        self.operations.retain(|open| open.id != progress.id);
        if self.is_reserved(progress) {
            self.reserved.remove(&progress.target.id);
        }
        let begun = Summary::begun(&progress.id, spec, finding, undoes.as_ref(), progress.begun_at);
        let summary = begun.ended(Some(End::of(ending, &progress.journal, now)));
        if summary.matters() {
            self.add_to_log(Logged::Operation(Box::new(summary)));
        } else if summary.is_fruitless_and_late() {
            self.add_to_log(Logged::Fruitless(Box::new(summary)));
        }
        if progress.is_wake {
            return self.end_wake(operation, ending);
        }
        let is_own = |begun: &&mut Begun| begun.is_of(finding.counts_as()) && begun.at == progress.begun_at;
        if let Some(begun) = self.begun.iter_mut().rfind(is_own).filter(|_| finding.run.is_none()) {
            begun.fruitless |= !ending.changed && undoes.is_none();
            // A refusal that repeats for ever must not renew its place under the limit for ever.
            begun.at = begun.first_tried_at.filter(|_| begun.fruitless).unwrap_or(begun.at);
        }
        let effects = spec.effects(&progress.journal);
        if let Some(keep) = effects.keeps_snapshot_for.filter(|_| progress.journal.any_effect()) {
            self.snapshots.push(SafetySnapshot {
                operation: progress.id.clone(),
                id: progress.target.id.clone(),
                expires_at: now + keep,
            });
        }
        let begins_saving = undoes.is_none() && ending.changed && ending.conclusion == Conclusion::Done;
        if let Some(state_after) = effects.saving.state_after().filter(|_| begins_saving) {
            let (operation, target) = (progress.id.clone(), progress.target.clone());
            self.open_savings.push(OpenSaving::new(operation, target, state_after, now));
        }
        let entry = self.entry_mut(&progress.target);
        let count = entry.refusals.take().map_or(1, |earlier| earlier.count.saturating_add(1));
        if undoes.is_none() && ending.conclusion == Conclusion::Failed && !ending.changed {
            entry.refusals = Some(Refusals { count, last_at: now, why: ending.note.clone() });
        }
        if undoes.is_some() && ending.conclusion == Conclusion::Done {
            entry.restored_at = Some(now);
        }
        let changes_scaling = matches!(finding.action, Action::ScaleDown | Action::ScaleToZero);
        if changes_scaling && !begins_saving && progress.journal.any_effect() {
            entry.put_back_at = Some(now);
        }
        // A stop that got no answer may still have landed, and a needless wake does no harm.
        if !ending.changed && !progress.journal.any_effect() {
            entry.wake.take_if(|wake| wake.stop == progress.id);
        }
        if let Some(window) = progress.preparation(now) {
            entry.inspections.clear();
            entry.prepared = (!ending.changed).then_some(window);
        }
        if progress.journal.has(DECLINED) && !ending.changed {
            let why = ending.note.lines().next().unwrap_or_default().to_owned();
            entry.declined = Some(Box::new(Declined { at: now, why }));
            entry.warnings.remove(&progress.rule);
            return true;
        }
        if ending.conclusion == Conclusion::Failed {
            if finding.action == Action::Downsize && undoes.is_none() && progress.journal.any_effect() {
                entry.downsize_failed_at = Some(now);
            }
            // The warning stands, so the next sweep tries again.
            return entry.is_failure_news(now) || ending.changed;
        }
        if let Some(terms) = operation.off_hours() {
            return ending.changed && end_nightly_stop(entry, progress, terms);
        }
        // What is called off with nothing changed gives no cause to repeat another policy's warning.
        let is_anothers = |warning: &Warning| {
            warning.policy.is_some() && warning.policy != progress.policy && warning.settings != progress.settings
        };
        entry.warnings.retain(|_, warning| !ending.changed && undoes.is_none() && is_anothers(warning));
        entry.unused_since = None;
        if ending.changed && effects.leaves.is_out_of_service() {
            entry.reclaimed_at = Some(progress.last_call_at());
        }
        ending.changed
    }

    /// A wake is news only if it failed, or had failed for a while.
    fn end_wake(&mut self, Operation { progress, finding, .. }: &Operation, ending: &Ending) -> bool {
        let is_started = ending.changed && ending.conclusion == Conclusion::Done;
        let entry = self.entry_mut(&progress.target);
        if is_started {
            let unused_before = finding.off_hours.as_ref().map_or(0, |terms| terms.unused_wakes);
            entry.woken = Some(Woken { at: progress.last_call_at(), unused_before });
        }
        let had_failed = entry.failure_told_at.take().is_some();
        ending.conclusion == Conclusion::Failed || (had_failed && is_started)
    }

    /// Drops the counts and the news that have expired.
    pub fn forget_old(&mut self, now: Time) {
        self.begun.retain(|begun| now - begun.at < NEARLY_A_DAY);
        let is_of_deletion = |notice: &Notice| {
            notice.finding.action == Action::Delete && matches!(notice.news, News::Ended(Ending { changed: true, .. }))
        };
        self.outbox.retain(|notice| now - notice.at < Span::days(3) || is_of_deletion(notice));
    }
}

/// Returns whether it is news, which it is only if the machine now stays off. Starting it by hand brings no cooldown.
fn end_nightly_stop(entry: &mut Entry, progress: &Progress, terms: &OffHours) -> bool {
    entry.warnings.clear();
    entry.woken = None;
    for consent in entry.consents.iter_mut().filter(|consent| consent.notice.settings == progress.settings) {
        consent.last_stop_at = Some(progress.last_call_at());
    }
    terms.wake == WakePlan::GivenUp
}
