//! Runs any operation: look, decide, save the intent, call, and look again.

use std::collections::BTreeMap;

use super::observe::see;
use super::records::{StoreError, history};
use super::session::Session;
use crate::domain::fetched::FaultKind;
use crate::domain::finding::{Finding, Outcome};
use crate::domain::history::Event;
use crate::domain::kinds::operation::{CallOff, Effects, Leaves, Next, Operation, Urgency};
use crate::domain::kinds::{Call, OperationSpec};
use crate::domain::notice::{News, Notice};
use crate::domain::plan::gate::{Basis, Objection};
use crate::domain::plan::status::stopped_text;
use crate::domain::progress::{CALLED_OFF, Conclusion, Ending, Journal, PREPARE, Progress, Reply};
use crate::domain::tags::{STATUS, Tags};
use crate::domain::time::{Span, Time};

/// Of one step in one sweep. After that the operation stays open for the next.
const TRIES: usize = 4;
/// How often, and how far apart, an urgent operation is looked at again before the sweep moves on.
const URGENT_LOOKS: usize = 5;
const POLLS: usize = 20;
const BETWEEN_LOOKS: Span = Span::seconds(2);

/// How long an operation waits for a sweep under the policy that began it, before another calls it off.
const WAITS_FOR_ITS_POLICY: Span = Span::days(3);

const TOLD_DOWN: &str = "owner-told-it-is-down";
const UNDONE: &str = "it was undone before it had finished";

/// Whether a destructive step may go ahead.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Clearance {
    /// The resource has been reread, and that holds good until then.
    FreshUntil(Time),
    NeedsReread,
    /// Someone is undoing it.
    Withdrawn,
}

/// Where an operation stands when the driver returns.
pub struct Driven {
    pub outcome: Outcome,
    pub note: String,
    pub is_open: bool,
}

/// What must be read again before a call.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Precheck {
    Reread,
    Pause,
    None,
}

impl Session<'_> {
    /// Saves the intent: the undo data in history first, and then the open operation in the ledger.
    pub async fn begin(
        &mut self,
        finding: Finding,
        spec: OperationSpec,
        settings: String,
        undoes: Option<String>,
    ) -> Result<Operation, StoreError> {
        let is_wake = spec.effects(&Journal::default()).is_wake();
        let mut progress = Progress { is_wake, ..self.new_progress(&finding, settings) };
        let reserved = self.lease.ledger.reserved.get(&finding.id);
        let is_reserved = reserved.inspect(|reserved| progress.id.clone_from(&reserved.id)).is_some();
        self.record(
            Event::Began { operation: progress.id.clone(), spec: Box::new(spec.clone()), undoes: undoes.clone() },
            &finding,
        )
        .await?;
        let operation = Operation { progress, spec, finding, undoes };
        self.lease.ledger.begin(&operation);
        self.save_step(is_reserved).await?;
        Ok(operation)
    }

    pub fn new_progress(&self, finding: &Finding, settings: String) -> Progress {
        Progress {
            id: history::operation_id(&self.run.id, self.scope, self.lease.ledger.serial),
            target: finding.target(),
            rule: finding.rule.clone(),
            settings,
            policy: Some(self.run.policy_source.clone()),
            begun_at: self.run.clock.now(),
            journal: Journal::default(),
            is_wake: false,
        }
    }

    /// Drives an operation that another run left open.
    pub async fn take_over(&mut self, operation: &mut Operation, clearance: Clearance) -> Result<Driven, StoreError> {
        match history::ending(self.store, &operation.progress).await? {
            Some((ending, at)) => self.close(operation, ending, at).await,
            None => self.drive(operation, clearance).await,
        }
    }

    /// Takes the operation as far as it can go now.
    pub async fn drive(&mut self, operation: &mut Operation, mut clearance: Clearance) -> Result<Driven, StoreError> {
        let id = operation.progress.target.id.clone();
        let mut tries: BTreeMap<String, usize> = BTreeMap::new();
        let (mut looks, mut has_looked_again) = (0, false);
        let mut reread_expires_at = if let Clearance::FreshUntil(time) = clearance { Some(time) } else { None };
        let turns_back = matches!(operation.effects().call_off, CallOff::TurnsBack { .. });
        let was_called_off = operation.progress.journal.has(CALLED_OFF);
        if clearance == Clearance::Withdrawn && turns_back && !was_called_off {
            self.note(operation, CALLED_OFF).await?;
        }
        // It will end with nothing changed, so nothing else would keep the next sweep from beginning again.
        let leaves_no_trace = was_called_off
            || operation.progress.journal.has(PREPARE)
            || operation.effects().call_off == CallOff::Unwinds;
        if clearance == Clearance::Withdrawn && operation.is_action() && leaves_no_trace {
            self.lease.ledger.entry_mut(&operation.progress.target).restored_at = Some(self.run.clock.now());
        }
        loop {
            // Whether a read may be stale depends on when it was made, and the process may be suspended before its reply.
            let seen_at = self.run.clock.now();
            let seen = match see(self.cloud, operation).await {
                Ok(seen) => seen,
                Err(fault) => {
                    self.problem(Some(&id), &fault);
                    return Ok(Driven::open(Outcome::Started, fault.message));
                }
            };
            let (Effects { call_off, urgency, .. }, journal) = (operation.effects(), &operation.progress.journal);
            let is_fresh = reread_expires_at.is_some_and(|time| self.run.clock.now() <= time);
            let (step, call, precheck) = match operation.next(&seen, &self.run.id, seen_at) {
                // An undo that finds nothing to do may have met a stale read, and would be spent for nothing.
                Next::End(Ending { conclusion: Conclusion::Done, changed: false, note })
                    if operation.undoes.is_some() && !has_looked_again =>
                {
                    if !self.waits {
                        return Ok(Driven::open(Outcome::Started, note));
                    }
                    has_looked_again = true;
                    self.run.clock.sleep(BETWEEN_LOOKS).await;
                    continue;
                }
                Next::End(ending) => return self.end(operation, ending).await,
                Next::Stuck(note) => return self.raise_alarm(operation, &note).await,
                Next::Wait(_) | Next::Poll(_) if clearance == Clearance::Withdrawn && call_off == CallOff::AtOnce => {
                    return self.abandon(operation, UNDONE.to_owned()).await;
                }
                Next::Poll(_) if clearance == Clearance::Withdrawn && call_off == CallOff::Unwinds => {
                    self.note(operation, CALLED_OFF).await?;
                    continue;
                }
                Next::Poll(_) if looks < POLLS && self.run.has_time_to_act() => {
                    looks += 1;
                    self.run.clock.sleep(BETWEEN_LOOKS).await;
                    continue;
                }
                Next::Wait(note) if !self.waits => return Ok(Driven::open(Outcome::Started, note)),
                Next::Wait(_) if urgency >= Urgency::Urgent && looks < URGENT_LOOKS && self.run.has_time_to_act() => {
                    looks += 1;
                    self.run.clock.sleep(BETWEEN_LOOKS).await;
                    continue;
                }
                Next::Wait(note)
                    if urgency == Urgency::MachineDown && !journal.has(TOLD_DOWN) && self.slack.is_some() =>
                {
                    self.queue(operation, News::Underway(note.clone()));
                    self.note(operation, TOLD_DOWN).await?;
                    return Ok(Driven::open(Outcome::Started, note));
                }
                // The standing notice's Start button can already be pressed, and starts only what has this status.
                Next::Wait(note)
                    if operation.off_hours().is_some() && call_off == CallOff::AtOnce && journal.any_accepted() =>
                {
                    self.mark_stopped(operation, self.run.clock.now()).await;
                    return Ok(Driven::open(Outcome::Started, note));
                }
                Next::Wait(note) | Next::Poll(note) | Next::Later(note) => {
                    return Ok(Driven::open(Outcome::Started, note));
                }
                Next::Note(step) => {
                    self.note(operation, &step).await?;
                    continue;
                }
                Next::NoteAt(step, at) => {
                    operation.progress.journal.note(&step, &self.run.id, at);
                    self.save_progress(operation).await?;
                    continue;
                }
                Next::Destructive(step, call) if is_fresh && clearance != Clearance::NeedsReread => {
                    (step, call, Precheck::Pause)
                }
                Next::Continue(step, call) if is_fresh && operation.progress.id.starts_with(&self.run.id) => {
                    (step, call, Precheck::Pause)
                }
                Next::Destructive(step, call) | Next::Continue(step, call) => (step, call, Precheck::Reread),
                Next::Restore(step, call) => (step, call, Precheck::None),
            };
            let tried = tries.entry(step.clone()).or_default();
            *tried += 1;
            if *tried > TRIES {
                let why =
                    operation.progress.journal.fault(&step).map_or("it has had no effect", |fault| &fault.message);
                return self.raise_alarm(operation, why).await;
            }
            match self.object_to(operation, precheck, clearance, &mut reread_expires_at).await? {
                None => {}
                Some(_) if call_off == CallOff::Unwinds => {
                    self.note(operation, CALLED_OFF).await?;
                    continue;
                }
                // An earlier try that got no answer may be what the reread has just seen. One more look may tell,
                // and if not, the operation stays open until reads are no longer stale.
                Some(_)
                    if operation.progress.journal.may_have_happened(&step)
                        && !std::mem::replace(&mut has_looked_again, true) =>
                {
                    continue;
                }
                Some(Objection { why, .. })
                    if operation.progress.journal.may_have_happened(&step)
                        && operation.progress.journal.is_unsettled(self.run.clock.now()) =>
                {
                    return Ok(Driven::open(Outcome::Started, why));
                }
                Some(Objection { why, is_final: false }) => return Ok(Driven::open(Outcome::Started, why)),
                Some(Objection { why, is_final: true }) => return self.abandon(operation, why).await,
            }
            if !self.has_time_for(&id) {
                return Ok(Driven::open(Outcome::Started, "the sweep ran out of time; the next one carries on"));
            }
            let expires_at = reread_expires_at.filter(|_| precheck != Precheck::None);
            self.call(operation, &step, &call, *tried, expires_at).await?;
            if clearance != Clearance::Withdrawn {
                clearance = Clearance::NeedsReread;
            }
        }
    }

    async fn object_to(
        &mut self,
        operation: &Operation,
        precheck: Precheck,
        clearance: Clearance,
        reread_expires_at: &mut Option<Time>,
    ) -> Result<Option<Objection>, StoreError> {
        match (precheck, clearance) {
            (Precheck::None, _) => return Ok(None),
            (_, Clearance::Withdrawn) => return Ok(Some(Objection { why: UNDONE.to_owned(), is_final: true })),
            (Precheck::Pause, _) => {
                return Ok(self.global_hold().await?.map(|hold| Objection { why: hold.detail, is_final: false }));
            }
            (Precheck::Reread, _) => {}
        }
        if let Some(objection) = self.lacks_its_rule(&operation.progress) {
            return Ok(Some(objection));
        }
        let reread = self.reread(&[Basis::Begun(operation)], None).await;
        *reread_expires_at = Some(reread.expires_at);
        let objection = self.confirm(&reread, &[Basis::Begun(operation)]).into_iter().find_map(Result::err);
        // Another policy with the same rule may protect what this one does not, or the other way round.
        let is_ours_to_end = !self.awaits_its_policy(&operation.progress);
        Ok(objection.map(|objection| Objection { is_final: objection.is_final && is_ours_to_end, ..objection }))
    }

    fn lacks_its_rule(&self, progress: &Progress) -> Option<Objection> {
        let is_left_out = self.run.scope_set.leftovers.contains(self.scope);
        let mut rules = self.run.policy.rules.iter();
        let rule = rules.find(|rule| rule.name == progress.rule && rule.resource == progress.target.kind);
        let is_anothers = self.run.is_anothers(progress.policy.as_deref());
        if !is_left_out && rule.is_some_and(|rule| !is_anothers || rule.fingerprint() == progress.settings) {
            return None;
        }
        let may_come = self.awaits_its_policy(progress);
        let why =
            if may_come { "it waits for a sweep that runs its rule" } else { "the policy no longer asks for this" };
        Some(Objection { why: why.to_owned(), is_final: !may_come })
    }

    fn awaits_its_policy(&self, progress: &Progress) -> bool {
        // A sweep from another region leaves this one out too, under the very same policy.
        (self.run.is_anothers(progress.policy.as_deref()) || self.run.scope_set.leftovers.contains(self.scope))
            && self.run.clock.now() - progress.last_call_at() <= WAITS_FOR_ITS_POLICY
    }

    /// Makes no call if the reread has expired by the time that the intent is saved.
    async fn call(
        &mut self,
        operation: &mut Operation,
        step: &str,
        call: &Call,
        tried: usize,
        reread_expires_at: Option<Time>,
    ) -> Result<(), StoreError> {
        let untried = operation.progress.journal.clone();
        operation.progress.journal.record_try(step, &self.run.id, self.run.clock.now());
        self.save_progress(operation).await?;
        if reread_expires_at.is_some_and(|time| self.run.clock.now() > time) {
            operation.progress.journal = untried;
            return self.save_progress(operation).await;
        }

        tracing::info!(region = self.scope.region, id = operation.progress.target.id, "{step}");
        let result = self.actor.call(call).await;
        let is_unsettled = result.as_ref().is_err_and(|fault| fault.kind != FaultKind::Refused);
        operation.progress.journal.record_reply(step, result.map_or_else(Reply::Faulted, Reply::Accepted));
        self.save_progress(operation).await?;
        if is_unsettled && tried < TRIES {
            // Long enough for a throttle to ease, and for a call that did land to show.
            self.run.clock.sleep(Span::seconds(1).times(tried)).await;
        }
        Ok(())
    }

    async fn note(&mut self, operation: &mut Operation, step: &str) -> Result<(), StoreError> {
        operation.progress.journal.note(step, &self.run.id, self.run.clock.now());
        self.save_progress(operation).await
    }

    async fn save_progress(&mut self, operation: &Operation) -> Result<(), StoreError> {
        self.lease.ledger.update(&operation.progress);
        self.save_step(self.lease.ledger.is_reserved(&operation.progress)).await
    }

    async fn raise_alarm(&mut self, operation: &Operation, note: &str) -> Result<Driven, StoreError> {
        let (now, note) = (self.run.clock.now(), format!("{note}; each sweep tries again"));
        self.problem(Some(&operation.finding.id), &note);
        if self.slack.is_some() && self.lease.ledger.entry_mut(&operation.progress.target).is_failure_news(now) {
            self.tell(operation, Ending { conclusion: Conclusion::Failed, note: note.clone(), changed: true });
            self.lease.save().await?;
        }
        Ok(Driven::open(Outcome::Failed, note))
    }

    fn tell(&mut self, operation: &Operation, ending: Ending) {
        let news = match operation.undoes {
            Some(_) => News::Undone(ending),
            None if operation.progress.is_wake => News::Woken(ending),
            None => News::Ended(ending),
        };
        self.queue(operation, news);
    }

    /// Any sweep finishes an operation, but its news is for the Slack of the policy that began it. An undo has none.
    fn queue(&mut self, operation: &Operation, news: News) {
        let policy = operation.progress.policy.clone().filter(|_| operation.undoes.is_none());
        let notice = Notice::new(self.run.clock.now(), news, operation.finding.clone());
        let undo_until = operation.effects().keeps_snapshot_for.map(|keep| notice.at + keep);
        self.lease.ledger.outbox.push(Notice { policy, undo_until, ..notice });
    }

    async fn abandon(&mut self, operation: &Operation, note: String) -> Result<Driven, StoreError> {
        let changed = operation.effects().has_changed;
        self.end(operation, Ending { conclusion: Conclusion::Abandoned, note, changed }).await
    }

    async fn end(&mut self, operation: &Operation, ending: Ending) -> Result<Driven, StoreError> {
        // A write to history does not check the lease, so a sweep that has lost it could end what a rival has taken further.
        self.lease.renew().await?;
        let (Progress { id, journal, .. }, now) = (&operation.progress, self.run.clock.now());
        let event = Event::Ended { operation: id.clone(), ending: ending.clone(), journal: journal.clone() };
        self.record(event, &operation.finding).await?;
        self.close(operation, ending, now).await
    }

    /// What follows the record of an operation's end.
    async fn close(&mut self, operation: &Operation, ending: Ending, ended_at: Time) -> Result<Driven, StoreError> {
        let Operation { progress, finding, .. } = operation;
        let is_reserved = self.lease.ledger.is_reserved(progress);
        let may_be_told = self.slack.is_some() || self.run.is_anothers(progress.policy.as_deref());
        if self.lease.ledger.end(operation, &ending, ended_at) && may_be_told {
            self.tell(operation, ending.clone());
        }
        self.save_step(is_reserved).await?;

        // The status is a courtesy: the action stands without it, and a resource with 50 tags has no room for it.
        match (ending.conclusion, operation.effects().leaves) {
            (Conclusion::Failed, _) => self.problem(Some(&finding.id), &ending.note),
            (Conclusion::Done, Leaves::Stopped) => self.mark_stopped(operation, ended_at).await,
            (Conclusion::Done, Leaves::InService) => drop(self.actor.untag(&progress.target, STATUS).await),
            (Conclusion::Done, Leaves::Deleted | Leaves::Nothing) | (Conclusion::Abandoned, _) => {}
        }
        Ok(Driven { outcome: ending.outcome(), note: ending.note, is_open: false })
    }

    async fn mark_stopped(&self, operation: &Operation, at: Time) {
        let status = Tags::from_iter([(STATUS, stopped_text(operation.finding.action, at))]);
        let _ = self.actor.tag(&operation.progress.target, &status).await;
    }
}

impl Driven {
    fn open(outcome: Outcome, note: impl Into<String>) -> Self {
        Self { outcome, note: note.into(), is_open: true }
    }
}
