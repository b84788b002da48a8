//! Changes that take steps. Each is a pure function from what was called and what is seen to what comes next,
//! so that a sweep can be killed anywhere and the next one carries on.

pub use self::effects::{CallOff, Effects, Leaves, Saves, Urgency};
use super::{LedgerKind, OperationSpec};
use crate::domain::fetched::Fault;
use crate::domain::finding::Finding;
use crate::domain::off_hours::OffHours;
use crate::domain::progress::{Conclusion, Ending, Journal, Progress, SETTLING};
use crate::domain::time::{Span, Time};

mod effects;

#[derive(Clone, Debug, PartialEq)]
pub struct Operation {
    pub progress: Progress,
    pub spec: OperationSpec,
    pub finding: Finding,
    /// The operation that this one reverses.
    pub undoes: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum Next<C> {
    /// A call that takes something away. The resource must first be reread, and still deserve it.
    Destructive(String, C),
    /// A later call of the same destructive change. The run that began it needs no second reread; a later run does.
    Continue(String, C),
    /// A call that nothing may block, because it restores service.
    Restore(String, C),
    /// Something seen, to be kept in the journal.
    Note(String),
    /// The same, of something that happened at an earlier time.
    NoteAt(String, Time),
    Wait(String),
    /// A wait of a few seconds, for something that is of use only at once.
    Poll(String),
    /// A wait that only a later sweep can end.
    Later(String),
    /// It has failed for now, and its owner should know. Each sweep tries again.
    Stuck(String),
    End(Ending),
}

/// What an operation is given to decide its next step.
pub struct Situation<'a, S> {
    /// The resource's id.
    pub id: &'a str,
    pub operation: &'a str,
    /// The run that is driving it now.
    pub run_id: &'a str,
    pub journal: &'a Journal,
    pub seen: &'a S,
    pub begun_at: Time,
    pub now: Time,
}

/// One kind of operation.
pub trait Steps {
    /// What it needs to see of its resource.
    type Seen;
    type Call;

    fn next(&self, situation: Situation<'_, Self::Seen>) -> Next<Self::Call>;
    fn effects(&self, journal: &Journal) -> Effects;
    /// What takes back this one, which ran as `operation`.
    fn reversal(&self, operation: &str, has_failed: bool) -> Option<OperationSpec>;
    /// What it will do, in the imperative.
    fn describe(&self) -> String;

    /// What ends this one before its owner's hours, if an `off-hours` rule can begin it.
    fn wake(&self, _terms: &OffHours) -> Option<OperationSpec> {
        None
    }

    /// Has a late wake go ahead, and not wait for its owner's next hours.
    fn hurry(&mut self) {}

    /// Whether `fresh`, which a reread gave, is what was saved, so that the saved undo data is still right.
    fn is_same_as(&self, fresh: &Self) -> bool
    where
        Self: PartialEq,
    {
        self == fresh
    }

    /// How long `next` may go on without an end, where that is not its ledger's usual time.
    fn patience_for(&self, _next: &Next<Self::Call>, _journal: &Journal) -> Option<Span> {
        None
    }
}

impl Operation {
    pub fn effects(&self) -> Effects {
        self.spec.effects(&self.progress.journal)
    }

    /// Whether a rule's finding began it, so that it counts against a limit and can be undone.
    pub fn is_action(&self) -> bool {
        self.undoes.is_none() && !self.progress.is_wake
    }

    /// Its terms, if it is a nightly stop.
    pub fn off_hours(&self) -> Option<&OffHours> {
        self.finding.off_hours.as_deref().filter(|_| self.is_action())
    }

    /// Its next step, or its failure if it has gone on for too long.
    pub(super) fn step<S: Steps>(&self, steps: &S, seen: &S::Seen, run_id: &str, now: Time) -> Next<S::Call> {
        let Progress { id, target, journal, begun_at, .. } = &self.progress;
        let next =
            steps.next(Situation { id: &target.id, operation: id, run_id, journal, seen, begun_at: *begun_at, now });
        let patience = steps.patience_for(&next, journal).unwrap_or(match LedgerKind::of(target.kind) {
            LedgerKind::Compute => Span::days(1),
            // Storage is swept daily, and a large snapshot can take days.
            LedgerKind::Storage => Span::days(14),
        });
        let is_stuck = match &next {
            Next::Wait(_) | Next::Poll(_) => now - self.progress.last_call_at() > patience,
            Next::Destructive(..) | Next::Continue(..) => now - *begun_at > patience,
            // However late, a restoring step gets its turn.
            Next::Restore(step, _) => journal.first_tried(step).is_some_and(|first| now - first > patience),
            Next::Note(_) | Next::NoteAt(..) | Next::Later(_) | Next::Stuck(_) | Next::End(_) => false,
        };
        if is_stuck {
            return Next::failed(
                format!("it was still unfinished after {patience}, and needs a person to look at it"),
                steps.effects(journal).has_changed,
            );
        }
        next
    }
}

impl<S> Clone for Situation<'_, S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S> Copy for Situation<'_, S> {}

impl<'a, S> Situation<'a, S> {
    /// For a step that each later run tries again.
    pub fn refused_in_this_run(&self, step: &str) -> Option<&'a Fault> {
        self.journal.refusal(step).filter(|_| self.journal.is_by(step, self.run_id))
    }

    /// Whether a read may still be from before the action that this operation undoes.
    pub fn has_just_begun(&self) -> bool {
        self.now - self.begun_at < SETTLING
    }
}

impl<C> Next<C> {
    pub fn map<D>(self, join: fn(C) -> D) -> Next<D> {
        match self {
            Self::Destructive(step, call) => Next::Destructive(step, join(call)),
            Self::Continue(step, call) => Next::Continue(step, join(call)),
            Self::Restore(step, call) => Next::Restore(step, join(call)),
            Self::Note(step) => Next::Note(step),
            Self::NoteAt(step, at) => Next::NoteAt(step, at),
            Self::Wait(note) => Next::Wait(note),
            Self::Poll(note) => Next::Poll(note),
            Self::Later(note) => Next::Later(note),
            Self::Stuck(note) => Next::Stuck(note),
            Self::End(ending) => Next::End(ending),
        }
    }

    /// Takes the step, unless it has been refused, which ends the operation with nothing changed.
    pub fn destructive(journal: &Journal, step: &str, call: C) -> Self {
        journal
            .refusal(step)
            .map_or_else(|| Self::Destructive(step.to_owned(), call), |fault| Self::failed(&fault.message, false))
    }

    pub fn restore(journal: &Journal, step: &str, call: C) -> Self {
        journal
            .refusal(step)
            .map_or_else(|| Self::Restore(step.to_owned(), call), |fault| Self::failed(&fault.message, false))
    }

    pub fn done(note: impl Into<String>, changed: bool) -> Self {
        Self::End(Ending { conclusion: Conclusion::Done, note: note.into(), changed })
    }

    pub fn failed(note: impl Into<String>, changed: bool) -> Self {
        Self::End(Ending { conclusion: Conclusion::Failed, note: note.into(), changed })
    }

    pub fn abandoned(note: impl Into<String>, changed: bool) -> Self {
        Self::End(Ending { conclusion: Conclusion::Abandoned, note: note.into(), changed })
    }

    pub fn wait(note: impl Into<String>) -> Self {
        Self::Wait(note.into())
    }
}
