//! Starts what an `off-hours` rule stopped. A wake needs only the ledger: no rule, pause, limit or guard has a say.

use super::Run;
use super::driver::{Clearance, Driven};
use super::records::ledger;
use super::records::{StoreError, history};
use super::session::Session;
use crate::domain::entries::OwedWake;
use crate::domain::finding::Outcome;
use crate::domain::format::sample;
use crate::domain::kinds::LedgerKind;
use crate::domain::kinds::operation::Operation;
use crate::domain::ledger::Ledger;
use crate::domain::scope::Scope;
use crate::domain::time::{Span, Time};

/// A start can be accepted and then fall back for lack of capacity, and the next sweep may be too late to tell the owner.
const BETWEEN_LOOKS: [Span; 3] = [Span::seconds(2), Span::seconds(8), Span::seconds(20)];

impl Session<'_> {
    /// Begins every wake that is due.
    pub async fn wake(&mut self) -> Result<(), StoreError> {
        let now = self.run.clock.now();
        self.wake_those(|wake| wake.due_at() <= now).await
    }

    /// The most pressing come first.
    pub async fn wake_those(&mut self, is_due: impl Fn(&OwedWake) -> bool) -> Result<(), StoreError> {
        let ledger = &self.lease.ledger;
        let due = ledger.resources.owed_wakes().filter(|(_, wake)| is_due(wake));
        let due = due.filter(|(target, _)| ledger.view().open_operation(target).is_none());
        let mut due = Vec::from_iter(due.map(|(target, wake)| (wake.by, target, wake.stop.clone())));
        due.sort();
        for (_, target, stop) in due {
            if !self.has_time_for(&target.id) {
                continue;
            }
            let (spec, finding) = match history::beginning(self.store, &target.id, &stop).await {
                Ok(beginning) => beginning,
                Err(error) => {
                    self.problem(Some(&target.id), format!("it could not be woken: {error}"));
                    continue;
                }
            };
            let Some(spec) = finding.off_hours.as_ref().and_then(|terms| spec.wake(terms)) else { continue };
            let operation = self.begin(finding, spec, String::new(), None).await?;
            self.drive_wake(operation).await?;
        }
        Ok(())
    }

    /// Waits a little for the machines that it has started.
    pub async fn follow_wakes(&mut self) -> Result<(), StoreError> {
        for wait in BETWEEN_LOOKS {
            if self.starting.is_empty() || !self.run.has_time_to_act() {
                break;
            }
            self.run.clock.sleep(wait).await;
            for operation in std::mem::take(&mut self.starting) {
                if self.run.has_time_to_act() {
                    self.drive_wake(operation).await?
                } else {
                    self.starting.push(operation)
                }
            }
        }
        Ok(())
    }

    async fn drive_wake(&mut self, mut operation: Operation) -> Result<(), StoreError> {
        let Driven { outcome, .. } = self.drive(&mut operation, Clearance::NeedsReread).await?;
        let is_started = operation.effects().has_changed;
        if outcome == Outcome::Done && is_started {
            self.woken.push(operation.finding.label());
        }
        self.starting.extend((outcome == Outcome::Started && is_started).then_some(operation));
        Ok(())
    }

    pub fn note_on_wakes(&self) -> Option<String> {
        let started = sample(self.woken.iter().cloned().chain(self.starting.iter().map(|open| open.finding.label())));
        (!started.is_empty()).then(|| format!("Started for their owners' hours: {started}."))
    }
}

/// For a sweep that can do nothing else, as when the pause switch or Slack's address cannot be read.
pub async fn alone(run: &Run<'_>, scope: &Scope) {
    let Some(store) = run.store.filter(|_| run.effectors.is_some()) else { return };
    // A ledger that cannot be read is the sweep's own to report.
    let ledger = ledger::read(store, scope, LedgerKind::Compute).await.unwrap_or_default();
    if ledger.resources.due_wakes(run.clock.now()).next().is_none() {
        return;
    }
    let woken = run.under_lease(store, scope, LedgerKind::Compute, async |session| session.wake().await).await;
    let problems = woken.unwrap_or_else(|error| vec![scope.problem(None, error)]);
    problems.iter().for_each(|problem| tracing::warn!("{problem}"));
}

/// A dry run starts nothing, so it says what is waiting for a sweep that does.
pub fn note_on_owed(ledger: &Ledger, now: Time) -> Option<String> {
    let ids = sample(ledger.resources.due_wakes(now).map(|(target, _)| target.id));
    (!ids.is_empty()).then(|| format!("Due to be started for their owners' hours, which takes --apply: {ids}."))
}
