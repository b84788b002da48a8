//! The calls that an operation has made, by the name of their step.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::domain::fetched::{Fault, FaultKind};
use crate::domain::time::{Span, Time};

/// Reads are eventually consistent: for this long, one may not show a call that was accepted.
pub const SETTLING: Span = Span::minutes(2);
/// Begins the name of a step that only shows whether a call would be accepted, and so never counts as a change.
pub const REHEARSAL: &str = "rehearse-";
/// Begins the name of a step that only gets a machine ready, and so is no change either.
const PREPARATION: &str = "prepare-";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Journal(BTreeMap<String, Attempt>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Attempt {
    first_at: Time,
    at: Time,
    /// The run that made the latest try.
    run_id: String,
    tries: u32,
    reply: Reply,
    /// Whether a try before this one may have taken effect.
    earlier_unclear: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reply {
    /// Saved before the call. If it is still here later, the sweep died around it.
    Awaited,
    /// With the id of whatever the call made.
    Accepted(Option<String>),
    Faulted(Fault),
}

impl Journal {
    pub fn record_try(&mut self, step: &str, run_id: &str, now: Time) {
        let attempt = Attempt {
            first_at: self.first_tried(step).unwrap_or(now),
            at: now,
            tries: self.tries(step).saturating_add(1),
            run_id: run_id.to_owned(),
            reply: Reply::Awaited,
            earlier_unclear: self.may_have_happened(step),
        };
        self.0.insert(step.to_owned(), attempt);
    }

    pub fn record_reply(&mut self, step: &str, reply: Reply) {
        if let Some(attempt) = self.0.get_mut(step) {
            attempt.reply = reply;
        }
    }

    /// Records something that was seen or decided, as a step with no call.
    pub fn note(&mut self, step: &str, run_id: &str, now: Time) {
        self.record_try(step, run_id, now);
        self.record_reply(step, Reply::Accepted(None));
    }

    /// What follows `prefix` in a note's name.
    pub fn noted(&self, prefix: &str) -> Option<&str> {
        self.0.keys().find_map(|step| step.strip_prefix(prefix))
    }

    pub fn has(&self, step: &str) -> bool {
        self.0.contains_key(step)
    }

    /// Whether the step's latest try was made by this run.
    pub fn is_by(&self, step: &str, run_id: &str) -> bool {
        self.0.get(step).is_some_and(|attempt| attempt.run_id == run_id)
    }

    pub fn first_tried(&self, step: &str) -> Option<Time> {
        self.0.get(step).map(|attempt| attempt.first_at)
    }

    pub fn tries(&self, step: &str) -> u32 {
        self.0.get(step).map_or(0, |attempt| attempt.tries)
    }

    pub fn last_call_at(&self) -> Option<Time> {
        self.0.values().map(|attempt| attempt.at).max()
    }

    pub fn accepted_at(&self, step: &str) -> Option<Time> {
        self.0.get(step).filter(|attempt| matches!(attempt.reply, Reply::Accepted(_))).map(|attempt| attempt.at)
    }

    /// The id of what the step made.
    pub fn made(&self, step: &str) -> Option<&str> {
        match &self.0.get(step)?.reply {
            Reply::Accepted(id) => id.as_deref(),
            _ => None,
        }
    }

    /// Whether the step was accepted so lately that a read which denies it proves nothing.
    pub fn is_settling(&self, step: &str, now: Time) -> bool {
        self.accepted_at(step).is_some_and(|at| now - at < SETTLING)
    }

    /// The same of its latest try, whatever the answer was.
    pub fn was_tried_lately(&self, step: &str, now: Time) -> bool {
        self.0.get(step).is_some_and(|attempt| now - attempt.at < SETTLING)
    }

    pub fn fault(&self, step: &str) -> Option<&Fault> {
        match &self.0.get(step)?.reply {
            Reply::Faulted(fault) => Some(fault),
            _ => None,
        }
    }

    /// A refusal that asking again would not change.
    pub fn refusal(&self, step: &str) -> Option<&Fault> {
        self.fault(step).filter(|fault| fault.kind == FaultKind::Refused)
    }

    /// Whether the step has been refused, or has failed so often that it is no longer worth waiting for.
    pub fn is_hopeless(&self, step: &str) -> bool {
        self.refusal(step).is_some() || (self.fault(step).is_some() && self.tries(step) >= 3)
    }

    /// Whether any call is so recent that a read may not show it.
    pub fn is_unsettled(&self, now: Time) -> bool {
        self.last_call_at().is_some_and(|at| now - at < SETTLING)
    }

    /// Whether the step has been neither accepted nor refused.
    pub fn is_open(&self, step: &str) -> bool {
        self.accepted_at(step).is_none() && self.refusal(step).is_none()
    }

    pub fn is_worth_trying(&self, step: &str) -> bool {
        self.is_open(step) && !self.is_hopeless(step)
    }

    pub fn may_have_happened(&self, step: &str) -> bool {
        let had_no_effect =
            self.fault(step).is_some_and(|fault| matches!(fault.kind, FaultKind::Refused | FaultKind::Throttled));
        self.0.get(step).is_some_and(|attempt| attempt.earlier_unclear || !had_no_effect)
    }

    pub fn any_effect(&self) -> bool {
        self.changes().any(|step| self.may_have_happened(step))
    }

    pub fn any_effect_but(&self, except: &str) -> bool {
        self.changes().any(|step| step != except && self.may_have_happened(step))
    }

    pub fn any_accepted(&self) -> bool {
        self.changes().any(|step| self.accepted_at(step).is_some())
    }

    pub fn has_rehearsed(&self) -> bool {
        self.0.keys().any(|step| step.starts_with(REHEARSAL) && self.accepted_at(step).is_some())
    }

    fn changes(&self) -> impl Iterator<Item = &String> {
        self.0.keys().filter(|step| !step.starts_with(REHEARSAL) && !step.starts_with(PREPARATION))
    }
}
