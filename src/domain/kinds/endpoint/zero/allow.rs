//! Lowering an endpoint's minimum to zero. First it gets a way back: a policy that adds capacity, and an alarm that runs
//! that policy at the first request. The minimum is lowered only once AWS shows both.

use serde::{Deserialize, Serialize};

use super::restore::restore;
use super::{Before, RestoreScaling, SCALE_IN_POLICY, Unit, WAKE_POLICY, guards, put_policy};
use crate::domain::kinds::OperationSpec;
use crate::domain::kinds::endpoint::blueprint::ScalingPart;
use crate::domain::kinds::endpoint::data::{Detail, Scaling};
use crate::domain::kinds::endpoint::operation::{Call, Next, Seen, Situation};
use crate::domain::kinds::endpoint::raw::ScalingRequest;
use crate::domain::kinds::endpoint::scaling::TIME_TO_MEND_THE_ROLE;
use crate::domain::kinds::operation::{CallOff, Effects, Leaves, Saves, Steps, Urgency};
use crate::domain::kinds::saving::StateAfterAction;
use crate::domain::progress::{CALLED_OFF, Journal};
use crate::domain::time::{Span, Time};

/// The journal's note that AWS did not show the way back as it had been set up.
const NO_WAY_BACK: &str = "no-way-back";
/// Target tracking waits a quarter of an hour before it scales in, and SageMaker as long again before instances go.
const REACHES_ZERO_WITHIN: Span = Span::hours(3);
/// Time for a daily sweep to carry on twice. After that its scaling is put back, and not left half changed.
const CALLED_OFF_AFTER: Span = Span::days(3);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScaleToZero {
    pub modified_at: Time,
    pub before: Before,
}

impl Steps for ScaleToZero {
    type Seen = Seen;
    type Call = Call;

    fn next(&self, situation: Situation<'_>) -> Next {
        let Situation { journal, seen, begun_at, now, .. } = situation;
        let live = seen.live();
        if journal.has(CALLED_OFF) {
            return self.unwind(live, situation);
        }
        let is_as_judged = live.is_some_and(|live| live.is_in_service() && live.modified_at == self.modified_at);
        if !journal.any_effect() && self.refusal(situation).is_none() && !is_as_judged {
            return Next::abandoned("someone has changed or deleted it since it was judged", false);
        }
        let Some(live) = live.filter(|_| self.refusal(situation).is_none()) else {
            return Next::Note(CALLED_OFF.to_owned());
        };
        if let Some(next) = self.next_change(live, situation) {
            return if now - begun_at > CALLED_OFF_AFTER { Next::Note(CALLED_OFF.to_owned()) } else { next };
        }
        match live.instance_count() {
            0 => Next::done("it has no instances, and a request wakes it", true),
            _ if journal.last_call_at().is_some_and(|at| now - at > REACHES_ZERO_WITHIN) => Next::abandoned(
                format!("it may scale to zero, but has not in {REACHES_ZERO_WITHIN}; undo puts its old scaling back"),
                true,
            ),
            _ => Next::wait("it may now scale to zero, which takes auto scaling about half an hour"),
        }
    }

    fn effects(&self, journal: &Journal) -> Effects {
        let is_allowed = self.before.units.iter().all(|unit| journal.accepted_at(&zero_step(unit)).is_some());
        Effects {
            has_changed: journal.any_accepted(),
            leaves: Leaves::InService,
            call_off: match journal.any_effect() {
                _ if journal.has(CALLED_OFF) => CallOff::TurnsBack { is_sure: true },
                true if is_allowed => CallOff::AtOnce,
                true => CallOff::Unwinds,
                false => CallOff::AtNextStep,
            },
            urgency: Urgency::Routine,
            saving: Saves::While(StateAfterAction::EndpointAtZero),
            launched_at: None,
            keeps_snapshot_for: None,
        }
    }

    fn reversal(&self, _: &str, _: bool) -> Option<OperationSpec> {
        Some(OperationSpec::RestoreScaling(RestoreScaling { before: self.before.clone() }))
    }

    fn describe(&self) -> String {
        "let it scale to zero".to_owned()
    }

    fn patience_for(&self, _: &Next, _: &Journal) -> Option<Span> {
        Some(TIME_TO_MEND_THE_ROLE)
    }

    /// Its scaling may be changed by now, by our own doing.
    fn is_same_as(&self, fresh: &Self) -> bool {
        self.before.units == fresh.before.units
    }
}

impl ScaleToZero {
    /// `None` once every unit may scale to zero.
    fn next_change(&self, live: &Detail, situation: Situation<'_>) -> Option<Next> {
        let Situation { id, journal, seen, now, .. } = situation;
        let units = || self.before.units.iter();
        let is_open = |(step, _): &(String, Call)| journal.accepted_at(step).is_none();
        let (step, call) = match units().flat_map(|unit| self.way_back(unit, id, journal)).find(is_open) {
            Some(change) => change,
            None => match units().flat_map(|unit| self.way_down(unit, id)).find(is_open)? {
                change if units().all(|unit| has_way_back(unit, situation)) => change,
                _ if journal.is_unsettled(now) => {
                    return Some(Next::Poll("AWS does not yet show its way back".to_owned()));
                }
                _ => return Some(Next::Note(NO_WAY_BACK.to_owned())),
            },
        };
        Some(match journal.any_effect() {
            _ if units().any(|unit| unit.is_updating(live, seen)) => Next::Poll("it is being updated".to_owned()),
            true => Next::Continue(step, call),
            false => Next::Destructive(step, call),
        })
    }

    fn way_back(&self, unit: &Unit, endpoint: &str, journal: &Journal) -> Vec<(String, Call)> {
        let register = || (format!("register-{}", unit.id), unit.set_limits(unit.count, Some(unit.count.max(1))));
        let target = unit.target_in(&self.before.scaling).is_none().then(register);
        let policy = (wake_step(unit), put_policy(ScalingRequest::adding_one(unit.target(), WAKE_POLICY)));
        let alarm = unit.alarm(endpoint, journal.made(&wake_step(unit)).unwrap_or_default());
        target.into_iter().chain([policy, (alarm_step(unit), Call::PutAlarm(alarm))]).collect()
    }

    /// Auto scaling scales in only as far as every tracking policy agrees, so scale-in is turned off in those whose
    /// metric never reaches zero.
    fn way_down(&self, unit: &Unit, endpoint: &str) -> Vec<(String, Call)> {
        let tracking = || unit.among(&self.before.scaling.policies).filter(|policy| policy.is_tracking());
        let in_the_way = tracking().filter(|policy| unit.reaches_zero_by(policy) != policy.scales_in());
        let changed = in_the_way.map(|policy| policy.with_scale_in(Some(unit.reaches_zero_by(policy))));
        let own = (!tracking().any(|policy| unit.reaches_zero_by(policy))).then(|| {
            ScalingRequest::tracking_use(unit.target(), SCALE_IN_POLICY, unit.component.is_none().then_some(endpoint))
        });
        let put = |policy: ScalingRequest| {
            (format!("put-policy-{}-of-{}", policy.name().unwrap_or_default(), unit.id), put_policy(policy))
        };
        own.into_iter().chain(changed).map(put).chain([(zero_step(unit), unit.set_limits(0, None))]).collect()
    }

    /// Why it cannot go on, if it cannot.
    fn refusal<'a>(&self, Situation { id, journal, .. }: Situation<'a>) -> Option<&'a str> {
        let all = self.before.units.iter().flat_map(|unit| [self.way_back(unit, id, journal), self.way_down(unit, id)]);
        let refused = all.flatten().find_map(|(step, _)| Some(journal.refusal(&step)?.message.as_str()));
        refused
            .or(journal.has(NO_WAY_BACK).then_some("AWS did not show an enabled alarm that runs the policy to wake it"))
    }

    /// Adds to `read` the changes that are too recent for AWS to show, so that they too are taken back.
    fn with_recent_changes(&self, mut read: Scaling, Situation { id, journal, now, .. }: Situation<'_>) -> Scaling {
        for unit in &self.before.units {
            let changes = self.way_back(unit, id, journal).into_iter().chain(self.way_down(unit, id));
            for (_, call) in
                changes.filter(|(step, _)| journal.may_have_happened(step) && journal.was_tried_lately(step, now))
            {
                match call {
                    Call::PutScaling { part: ScalingPart::Policy, request } => {
                        read.policies.retain(|own| (own.target(), own.name()) != (request.target(), request.name()));
                        read.policies.push(request);
                    }
                    Call::PutScaling { request, .. } if unit.target_in(&read).is_none() => {
                        read.targets.push(request);
                    }
                    _ => {}
                }
            }
        }
        read
    }

    fn unwind(&self, live: Option<&Detail>, situation: Situation<'_>) -> Next {
        let journal = situation.journal;
        let scaling = situation.seen.scaling.clone().map(|read| self.with_recent_changes(read, situation));
        let may_be_at_zero = |unit: &Unit| journal.may_have_happened(&zero_step(unit));
        match (restore(&self.before, live.zip(scaling.as_ref()), situation, may_be_at_zero), self.refusal(situation)) {
            (Some(next), _) => next,
            (None, _) if live.is_none() => Next::abandoned("someone has deleted it", false),
            (None, Some(why)) => Next::failed(format!("{why}; its scaling is as it was"), false),
            (None, None) if situation.now - situation.begun_at > CALLED_OFF_AFTER => {
                Next::abandoned("it was left unfinished for too long, so its scaling is as it was", false)
            }
            (None, None) => Next::abandoned("it was called off part-way, so its scaling is as it was", false),
        }
    }
}

fn has_way_back(unit: &Unit, Situation { journal, seen, .. }: Situation<'_>) -> bool {
    let runs = seen.alarm_actions.get(&unit.alarm_name());
    let has_alarm = runs.zip(journal.made(&wake_step(unit))).is_some_and(|(all, arn)| all.iter().any(|own| own == arn));
    has_alarm
        && seen.scaling.as_ref().is_some_and(|live| {
            unit.among(&live.policies).any(|policy| policy.name() == Some(WAKE_POLICY))
                && guards::obstacle(unit, live).is_none()
        })
}

fn wake_step(unit: &Unit) -> String {
    format!("put-wake-policy-of-{}", unit.id)
}

pub(super) fn alarm_step(unit: &Unit) -> String {
    format!("put-alarm-of-{}", unit.id)
}

fn zero_step(unit: &Unit) -> String {
    format!("allow-zero-of-{}", unit.id)
}
