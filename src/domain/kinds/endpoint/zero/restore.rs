//! Giving an endpoint its owner's scaling back. Its instances return first, and the alarm that wakes it goes last.

use serde::{Deserialize, Serialize};

use super::allow::alarm_step;
use super::{Before, Unit, is_ours, put_policy};
use crate::domain::kinds::OperationSpec;
use crate::domain::kinds::endpoint::data::{Detail, Scaling};
use crate::domain::kinds::endpoint::operation::{Call, Next, Seen, Situation};
use crate::domain::kinds::endpoint::raw::ScalingRequest;
use crate::domain::kinds::endpoint::scaling::TIME_TO_MEND_THE_ROLE;
use crate::domain::kinds::operation::{Effects, Leaves, Steps, Urgency};
use crate::domain::progress::Journal;
use crate::domain::time::Span;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RestoreScaling {
    pub before: Before,
}

impl Steps for RestoreScaling {
    type Seen = Seen;
    type Call = Call;

    fn next(&self, situation: Situation<'_>) -> Next {
        let Situation { journal, seen, .. } = situation;
        let live = seen.live();
        let has_target = |unit: &Unit| seen.scaling.iter().any(|live| unit.target_in(live).is_some());
        let is_unread = |unit: &Unit| !has_target(unit) && seen.alarm_actions.contains_key(&unit.alarm_name());
        if live.is_some()
            && !journal.any_effect()
            && situation.has_just_begun()
            && self.before.units.iter().any(is_unread)
        {
            return Next::wait("AWS does not yet show its scaling");
        }
        restore(&self.before, live.zip(seen.scaling.as_ref()), situation, |_| true).unwrap_or_else(|| match live {
            Some(_) => Next::done("it has its owner's scaling again", journal.any_effect()),
            None => Next::done("it has been deleted, so only its alarms were left to remove", journal.any_effect()),
        })
    }

    fn effects(&self, journal: &Journal) -> Effects {
        Effects::of_restoring(journal, Leaves::InService, Urgency::Urgent)
    }

    fn reversal(&self, _: &str, _: bool) -> Option<OperationSpec> {
        None
    }

    fn describe(&self) -> String {
        "bring back its instances, and then its own scaling".to_owned()
    }

    fn patience_for(&self, _: &Next, _: &Journal) -> Option<Span> {
        Some(TIME_TO_MEND_THE_ROLE)
    }
}

/// The next step back. `None` once there is none. A refusal is tried again by each later run.
pub(super) fn restore(
    before: &Before,
    live: Option<(&Detail, &Scaling)>,
    situation: Situation<'_>,
    may_be_at_zero: impl Fn(&Unit) -> bool,
) -> Option<Next> {
    let Situation { journal, seen, run_id, .. } = situation;
    let is_open = |(step, _): &(String, Call)| journal.accepted_at(step).is_none();
    let take = |(step, call): (String, Call)| match situation.refused_in_this_run(&step) {
        Some(fault) => Next::Stuck(format!("its own scaling is not yet back: {fault}")),
        None => Next::Restore(step, call),
    };
    if let Some((live, scaling)) = live {
        let targets = || before.units.iter().filter_map(|unit| Some((unit, unit.target_in(scaling)?)));
        let is_updating = before.units.iter().any(|unit| unit.is_updating(live, seen));
        let unless_updating = |change| if is_updating { Next::wait("it is being updated") } else { take(change) };
        // With no target, nothing would bring its instances back.
        let is_stranded = |unit: &&Unit| {
            may_be_at_zero(unit) && unit.target_in(scaling).is_none() && !journal.has(&removal_step(unit))
        };
        for unit in before.units.iter().filter(is_stranded) {
            if journal.is_settling(&register_step(unit), situation.now) {
                return Some(Next::Poll("AWS does not yet show its scaling".to_owned()));
            }
            if unit.running(live, seen) < unit.count && journal.accepted_at(&register_step(unit)).is_none() {
                return Some(unless_updating((register_step(unit), unit.set_limits(unit.count, Some(unit.count)))));
            }
        }
        let mut raises = targets().filter(|(unit, _)| may_be_at_zero(unit)).map(|(unit, it)| raise(unit, it, journal));
        if let Some(change) = raises.find(is_open) {
            return Some(unless_updating(change));
        }
        let is_short = |(unit, target): (&Unit, _)| {
            let awaited = wanted(unit, target);
            was_raised(unit, journal)
                && unit.running(live, seen) < owners_new_minimum(unit, target).unwrap_or(awaited).min(awaited)
        };
        let has_moved_on =
            before.units.iter().any(|unit| journal.has(&minimum_step(unit)) || journal.has(&removal_step(unit)));
        if let Some((unit, target)) = targets().find(|it| !has_moved_on && is_short(*it)) {
            let Some(why) = &live.failure else {
                return Some(Next::wait("its instances are coming back, which takes some minutes"));
            };
            // The same minimum, sent again, has auto scaling try again at once.
            let (step, call) = raise(unit, target, journal);
            let may_try = !is_updating && !journal.is_by(&step, run_id) && target.min() == Some(wanted(unit, target));
            return Some(match may_try {
                true => Next::Restore(step, call),
                false => Next::wait(format!("its instances are not yet back, and SageMaker last said: {why}")),
            });
        }
        let mut changes =
            targets().flat_map(|(unit, target)| back_to_owners_settings(before, unit, target, scaling, journal));
        if let Some(change) = changes.find(is_open) {
            return Some(unless_updating(change));
        }
    }
    // One that is disabled is not seen, so an undo deletes each.
    let may_exist = |unit: &&Unit| may_be_at_zero(unit) || journal.may_have_happened(&alarm_step(unit));
    let delete = |unit: &Unit| (format!("delete-alarm-of-{}", unit.id), Call::DeleteAlarm { name: unit.alarm_name() });
    before.units.iter().filter(may_exist).map(delete).find(is_open).map(take)
}

fn wanted(unit: &Unit, target: &ScalingRequest) -> u32 {
    unit.count.min(target.max().unwrap_or(u32::MAX))
}

/// The minimum that its owner has set in place of the raised one, if they have set one.
fn owners_new_minimum(unit: &Unit, target: &ScalingRequest) -> Option<u32> {
    target.min().filter(|min| ![0, wanted(unit, target)].contains(min))
}

fn was_raised(unit: &Unit, journal: &Journal) -> bool {
    journal.has(&raise_step(unit)) || journal.has(&register_step(unit))
}

/// A minimum that its owner has set since is sent as it is, so that no stale read can leave it at zero with no way back.
fn raise(unit: &Unit, target: &ScalingRequest, journal: &Journal) -> (String, Call) {
    match target.min().filter(|min| *min > 0 && !was_raised(unit, journal)) {
        Some(own) => (format!("confirm-minimum-of-{}", unit.id), unit.set_limits(own, None)),
        None => (raise_step(unit), unit.set_limits(wanted(unit, target), None)),
    }
}

/// The changes that leave it with only its owner's settings. Any that they have changed since stay as they are.
fn back_to_owners_settings(
    before: &Before,
    unit: &Unit,
    target: &ScalingRequest,
    live: &Scaling,
    journal: &Journal,
) -> Vec<(String, Call)> {
    let old_target = unit.target_in(&before.scaling).filter(|_| !journal.has(&register_step(unit)));
    let is_untouched = target.max() == Some(unit.count.max(1))
        && (was_raised(unit, journal) || target.min() == Some(unit.count))
        && unit.among(&live.policies).all(is_ours)
        && unit.among(&live.schedules).next().is_none();
    if old_target.is_none() && is_untouched {
        return vec![(removal_step(unit), Call::RemoveScaling { target: target.clone() })];
    }
    let minimum = old_target.and_then(ScalingRequest::min).filter(|_| was_raised(unit, journal));
    let minimum = minimum.filter(|_| owners_new_minimum(unit, target).is_none());
    let minimum = minimum.map(|min| (minimum_step(unit), unit.set_limits(min.min(target.max().unwrap_or(min)), None)));
    let policies = unit.among(&live.policies).filter_map(|policy| {
        let step = format!("restore-policy-{}-of-{}", policy.name()?, unit.id);
        if is_ours(policy) {
            return Some((step, Call::DeletePolicy { policy: policy.clone() }));
        }
        let old = unit.among(&before.scaling.policies).find(|old| old.name() == policy.name())?;
        let was_changed_by_us = old.is_tracking() && unit.reaches_zero_by(old) != old.scales_in();
        (was_changed_by_us && policy.is_tracking() && policy.scales_in() != old.scales_in())
            .then(|| (step, put_policy(policy.with_scale_in(old.scale_in()))))
    });
    minimum.into_iter().chain(policies).collect()
}

fn raise_step(unit: &Unit) -> String {
    format!("raise-minimum-of-{}", unit.id)
}

fn register_step(unit: &Unit) -> String {
    format!("register-again-{}", unit.id)
}

fn minimum_step(unit: &Unit) -> String {
    format!("restore-minimum-of-{}", unit.id)
}

fn removal_step(unit: &Unit) -> String {
    format!("deregister-{}", unit.id)
}
