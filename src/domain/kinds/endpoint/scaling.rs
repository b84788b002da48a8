//! An endpoint's auto scaling through an operation: showing that it can be put back, and then putting it back.

use super::blueprint::ScalingPart;
use super::data::Scaling;
use super::operation::{Call, Next, Situation};
use super::raw::ScalingRequest;
use crate::domain::progress::Journal;
use crate::domain::progress::journal::REHEARSAL;
use crate::domain::time::{DAY, Span, Time};

/// How long scaling that AWS refuses to take back is tried again.
pub(super) const TIME_TO_MEND_THE_ROLE: Span = Span::days(14);

/// One target, policy or schedule, as the request that makes it.
#[derive(Clone, Copy)]
struct Setting<'a> {
    part: ScalingPart,
    number: usize,
    request: &'a ScalingRequest,
}

/// Sends each setting again while it is still in place. AWS has no dry run for these calls, and checks more than
/// their own permissions, so only this shows that it would take them back. `None` once it has accepted them all.
pub(super) fn rehearse(scaling: &Scaling, Situation { journal, now, .. }: Situation<'_>) -> Option<Next> {
    let step = |setting: &Setting<'_>| format!("{REHEARSAL}{}", setting.step());
    let setting = settings(scaling, now)
        .filter(|setting| !setting.may_have_fired(now))
        .find(|setting| journal.accepted_at(&step(setting)).is_none())?;
    Some(match journal.refusal(&step(&setting)) {
        Some(fault) => Next::failed(
            format!(
                "its auto scaling could not be put back afterwards, so nothing was changed ({fault}); \
                 `gpusweep doctor --access act` names any permission that the role lacks"
            ),
            false,
        ),
        None if journal.has_rehearsed() => Next::Continue(step(&setting), setting.call()),
        None => Next::Destructive(step(&setting), setting.call()),
    })
}

/// The next setting to put back. One that is refused does not keep the others out, and each later run tries it again.
pub(super) fn restore(scaling: &Scaling, Situation { journal, seen, run_id, now, .. }: Situation<'_>) -> Option<Next> {
    let is_replaced = |setting: &Setting<'_>| {
        let is_ours = |target: &Setting<'_>| journal.accepted_at(&target.step()).is_some();
        let has_our_target = settings(scaling, now).any(|other| {
            other.part == ScalingPart::Target && other.request.target() == setting.request.target() && is_ours(&other)
        });
        seen.scaling.as_ref().is_some_and(|live| setting.is_replaced_in(live, has_our_target))
    };
    let owed: Vec<Setting<'_>> = settings(scaling, now)
        .filter(|setting| journal.accepted_at(&setting.step()).is_none())
        .filter(|setting| journal.refusal(&setting.step()).is_none() || !is_replaced(setting))
        .collect();
    let is_due = |setting: &&Setting<'_>| journal.is_open(&setting.step()) || !journal.is_by(&setting.step(), run_id);
    if let Some(setting) = owed.iter().find(is_due) {
        return Some(Next::Restore(setting.step(), setting.call()));
    }
    let fault = owed.iter().find_map(|setting| journal.refusal(&setting.step()))?;
    Some(Next::Stuck(format!("it is in service, but its auto scaling is not all back: {fault}")))
}

pub(super) fn has_begun_restoring(scaling: &Scaling, journal: &Journal) -> bool {
    every_setting(scaling).any(|setting| journal.has(&setting.step()))
}

/// Whether AWS has refused to take a setting back. Its owner may since have made it by hand, which a retry must not undo.
pub fn is_owed(scaling: &Scaling, journal: &Journal) -> bool {
    every_setting(scaling).any(|setting| journal.refusal(&setting.step()).is_some())
}

pub(super) fn patience_for(scaling: &Scaling, next: &Next, journal: &Journal) -> Option<Span> {
    let is_restoring = matches!(next, Next::Restore(_, Call::PutScaling { .. }))
        || (matches!(next, Next::Wait(_)) && is_owed(scaling, journal));
    is_restoring.then_some(TIME_TO_MEND_THE_ROLE)
}

/// Targets come first, since the others need them.
fn every_setting(Scaling { targets, policies, schedules }: &Scaling) -> impl Iterator<Item = Setting<'_>> {
    [(ScalingPart::Target, targets), (ScalingPart::Policy, policies), (ScalingPart::Schedule, schedules)]
        .into_iter()
        .flat_map(|(part, requests)| {
            requests.iter().enumerate().map(move |(number, request)| Setting { part, number, request })
        })
}

/// All but the schedules that have ended, which would never run again.
fn settings(scaling: &Scaling, now: Time) -> impl Iterator<Item = Setting<'_>> {
    let has_fired = move |setting: &Setting<'_>| {
        setting.request.once_at().and_then(Time::parse_lenient).is_some_and(|at| now - at > DAY)
    };
    every_setting(scaling)
        .filter(move |setting| setting.request.ends_at().is_none_or(|end| end > now) && !has_fired(setting))
}

impl Setting<'_> {
    fn step(&self) -> String {
        let word = match self.part {
            ScalingPart::Target => "target",
            ScalingPart::Policy => "policy",
            ScalingPart::Schedule => "schedule",
        };
        format!("put-scaling-{word}-{}", self.number)
    }

    fn call(&self) -> Call {
        Call::PutScaling { part: self.part, request: self.request.clone() }
    }

    /// Whether it is a one-off schedule whose time may be past, so that sending it again could run it again.
    /// That time is in the schedule's own zone, which is less than a day from UTC.
    fn may_have_fired(&self, now: Time) -> bool {
        self.request.once_at().is_some_and(|text| Time::parse_lenient(text).is_none_or(|at| at - now < DAY))
    }

    /// Whether someone has made their own in its place. On a target of theirs, any policy takes the place of ours.
    fn is_replaced_in(&self, live: &Scaling, has_our_target: bool) -> bool {
        let alike = every_setting(live).filter(|other| other.part == self.part).map(|other| other.request);
        alike.filter(|other| other.target() == self.request.target()).any(|other| match self.part {
            ScalingPart::Target => true,
            ScalingPart::Policy if !has_our_target => true,
            ScalingPart::Policy | ScalingPart::Schedule => other.name() == self.request.name(),
        })
    }
}
