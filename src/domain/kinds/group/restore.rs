//! Putting a group back: its members started, then in service, and then its minimum. What someone has changed since stays.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::data::{Group, Lifecycle};
use super::operation::{Call, MEMBERS_A_CALL, Next, Seen, Situation};
use super::processes;
use crate::domain::format::sample;
use crate::domain::kinds::OperationSpec;
use crate::domain::kinds::instance::data::{Instance, State};
use crate::domain::kinds::instance::start::refusal;
use crate::domain::kinds::instance::wake::wait_for_next_hours;
use crate::domain::kinds::operation::{Effects, Leaves, Saves, Steps, Urgency};
use crate::domain::progress::{GAVE_WAY, Journal};
use crate::domain::series::Window;
use crate::domain::time::{Span, Time, WEEK};

/// A group as it was judged. Its desired capacity was the number of these members.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Before {
    pub created_at: Option<Time>,
    pub min: u32,
    /// Each one's latest start, by its id.
    pub members: BTreeMap<String, Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RestoreGroup {
    pub before: Before,
    pub is_wake: bool,
    /// The night after the hours that a wake is for. If it is that late, it waits for the next hours.
    pub next_night: Option<Window>,
}

pub(super) enum Unrestored {
    Next(Next),
    /// What is left undone, and what a person must do about it.
    Cannot(String),
}

impl Steps for RestoreGroup {
    type Seen = Seen;
    type Call = Call;

    fn next(&self, situation: Situation<'_>) -> Next {
        let Situation { journal, seen, now, .. } = situation;
        let Some(group) = seen.group.as_ref().filter(|group| self.before.is_of(group)) else {
            let why = "it has been deleted";
            return if self.is_wake { Next::abandoned(why, false) } else { Next::failed(why, false) };
        };
        if self.is_wake && journal.has(GAVE_WAY) {
            return Next::abandoned(left_behind(&self.before, group), false);
        }
        if situation.has_just_begun() && self.before.may_be_stale(group) {
            return Next::wait("AWS does not yet show it scaled down");
        }
        if self.is_wake && self.before.has_other_capacity(group) && self.can_give_way(group, situation) {
            return Next::Note(GAVE_WAY.to_owned());
        }
        if let Some(next) = wait_for_next_hours(self.next_night, now).filter(|_| !journal.any_effect()) {
            return next;
        }
        match self.before.restore(group, situation, false) {
            Err(Unrestored::Next(next)) => next,
            // A later scale-down would take this one's place, and then no undo could reach the members that are left.
            Err(Unrestored::Cannot(_)) if self.before.has_other_capacity(group) && !journal.has(GAVE_WAY) => {
                Next::Note(GAVE_WAY.to_owned())
            }
            Err(Unrestored::Cannot(left)) => Next::failed(left, journal.any_effect_but(GAVE_WAY)),
            Ok(()) if !journal.any_effect() => Next::done("it was already back", false),
            Ok(()) => {
                let Group { min, desired, .. } = group;
                let gone = Vec::from_iter(self.before.members.keys().filter(|id| group.instance(id).is_none()));
                let lost =
                    if gone.is_empty() { String::new() } else { format!("; {} had been terminated", sample(gone)) };
                let sizes = format!("a minimum of {min} and a desired capacity of {desired}");
                Next::done(format!("it is in service, with {sizes}{lost}"), true)
            }
        }
    }

    fn effects(&self, journal: &Journal) -> Effects {
        let undo = Effects::of_restoring(journal, Leaves::InService, Urgency::Urgent);
        let has_changed = undo.has_changed && !journal.has(GAVE_WAY);
        match self.is_wake {
            true => Effects { has_changed, saving: Saves::EndsAsPlanned, urgency: Urgency::Routine, ..undo },
            false => undo,
        }
    }

    fn reversal(&self, _: &str, _: bool) -> Option<OperationSpec> {
        None
    }

    fn hurry(&mut self) {
        self.next_night = None;
    }

    fn describe(&self) -> String {
        "start its members, put them back in service, and restore its minimum".to_owned()
    }

    fn patience_for(&self, _: &Next, _: &Journal) -> Option<Span> {
        Some(WEEK)
    }
}

impl RestoreGroup {
    /// A wake can give way before it has begun, or when all that it has left is members that would not start.
    fn can_give_way(&self, group: &Group, Situation { journal, now, .. }: Situation<'_>) -> bool {
        let waiting = self.before.on_standby(group);
        let are_stopped = !waiting.is_empty() && waiting.iter().all(|instance| instance.state == State::Stopped);
        !journal.any_effect() || (are_stopped && !journal.is_unsettled(now) && !processes::are_ours_to_resume(journal))
    }
}

impl Before {
    /// Whether `group` is the one that was judged: not being deleted, and not a new one with its name.
    pub fn is_of(&self, group: &Group) -> bool {
        !group.is_being_deleted && group.created_at == self.created_at
    }

    /// Whether a policy, a schedule or a person has given it capacity beside these members.
    pub fn has_other_capacity(&self, group: &Group) -> bool {
        let counts = |lifecycle| matches!(lifecycle, Lifecycle::Pending | Lifecycle::InService);
        let counted = group.members.iter().filter(|member| counts(member.lifecycle));
        let (own, others): (Vec<_>, Vec<_>) = counted.partition(|member| self.members.contains_key(&member.id));
        !others.is_empty() || group.desired as usize > own.len()
    }

    /// Whether either read, of the group or of its members, looks like one from before the scale-down.
    fn may_be_stale(&self, group: &Group) -> bool {
        self.members.iter().filter_map(|(id, at)| Some((group.instance(id)?, group.member(id)?, at))).any(
            |(instance, member, launched_at)| match instance.state {
                // Any start moves a launch time.
                State::Running => instance.launched_at == *launched_at,
                _ => !member.lifecycle.is_on_standby(),
            },
        )
    }

    /// Those that are still on standby, unless they have been terminated there.
    fn on_standby<'a>(&self, group: &'a Group) -> Vec<&'a Instance> {
        let is_on_standby = |id: &&String| group.member(id).is_some_and(|member| member.lifecycle.is_on_standby());
        self.members.keys().filter(is_on_standby).filter_map(|id| group.instance(id)).collect()
    }

    pub(super) fn has_begun_to_return(&self, journal: &Journal) -> bool {
        self.members.keys().any(|id| journal.has(&exit_step(id)))
    }

    /// Until a return is accepted, a read that shows them in service may be from before their standby.
    pub(super) fn is_returning(&self, journal: &Journal) -> bool {
        self.members.keys().any(|id| journal.accepted_at(&exit_step(id)).is_some())
    }

    /// The next step back, until there is none. `has_just_lowered` says that a read of the old minimum may be stale.
    pub(super) fn restore(
        &self,
        group: &Group,
        situation: Situation<'_>,
        has_just_lowered: bool,
    ) -> Result<(), Unrestored> {
        let (waiting, journal) = (self.on_standby(group), situation.journal);
        let obstacle = if waiting.is_empty() { None } else { obstacle(group, waiting.len()) };
        let unstarted = if obstacle.is_some() { None } else { bring_back(group, &waiting, situation)? };
        // Above the desired capacity, a minimum would launch instances in place of those that are still to come.
        let most = if waiting.is_empty() { group.max } else { group.desired };
        let (min, step) = (self.min.min(most), raise_step(self.min.min(most)));
        let is_as_we_left_it = group.min == 0 || journal.may_have_happened(&raise_step(group.min));
        let is_stale = has_just_lowered && group.min == self.min && min > 0;
        // Until its minimum is back, only the suspension keeps an alarm from terminating its members.
        if ((is_as_we_left_it && group.min < min) || is_stale) && journal.accepted_at(&step).is_none() {
            return Err(Unrestored::Next(match situation.refused_in_this_run(&step) {
                Some(why) => {
                    Next::Stuck(format!("its minimum is not back at {min}, so its scaling stays suspended: {why}"))
                }
                None => Next::Restore(step, Call::SetMinimum { group: group.name.clone(), min }),
            }));
        }
        if let Some(next) = processes::resume(situation) {
            return Err(Unrestored::Next(next));
        }
        let is_pending = |id: &String| group.member(id).is_some_and(|member| member.lifecycle == Lifecycle::Pending);
        let ids = || sample(waiting.iter().map(|instance| &instance.id));
        let billed = sample(waiting.iter().filter(|it| it.state != State::Stopped).map(|instance| &instance.id));
        let billed = if billed.is_empty() { billed } else { format!(" (still billed: {billed})") };
        Err(match (obstacle, unstarted) {
            (Some(why), _) => Unrestored::Cannot(format!("{} cannot come back from standby{billed}: {why}", ids())),
            (_, Some(why)) => Unrestored::Next(Next::Stuck(format!("{} cannot yet come back: {why}", ids()))),
            _ if self.members.keys().any(is_pending) => {
                Unrestored::Next(Next::wait("its members are going into service"))
            }
            _ if journal.is_settling(&step, situation.now) && group.min < min => {
                Unrestored::Next(Next::wait("Auto Scaling has accepted its minimum"))
            }
            _ => return Ok(()),
        })
    }
}

/// Starts the members, and puts in service those that run. Returns why the others cannot follow in this run.
fn bring_back(group: &Group, waiting: &[&Instance], situation: Situation<'_>) -> Result<Option<String>, Unrestored> {
    let Situation { journal, run_id, now, .. } = situation;
    let next = |next| Err(Unrestored::Next(next));
    let (mut is_moving, mut why_not) = (false, None);
    for Instance { id, instance_type, state, setup, .. } in waiting {
        let step = format!("start-{id}");
        match (state, journal.refusal(&step)) {
            (State::Running, _) => is_moving |= group.member(id).is_some_and(|it| it.lifecycle != Lifecycle::Standby),
            (State::Stopped, _) if journal.is_settling(&step, now) => is_moving = true,
            (State::Stopped, _) if !journal.is_by(&step, run_id) || journal.is_open(&step) => {
                return next(Next::Restore(step, Call::StartMember { id: id.clone() }));
            }
            (State::Stopped, Some(fault)) => why_not = Some(refusal(fault, instance_type)),
            (State::Stopped, None) => {
                why_not = Some(format!(
                    "{id} fell back to stopped ({})",
                    setup.stop_reason.as_deref().unwrap_or("no reason given")
                ));
            }
            (State::Pending | State::Stopping | State::Terminated, _) => is_moving = true,
        }
    }
    if is_moving {
        return next(Next::wait("its members are starting"));
    }
    // A member that came back while it was stopped would be unhealthy, and be terminated.
    let running = waiting.iter().filter(|instance| instance.is_running()).take(MEMBERS_A_CALL);
    let ids = Vec::from_iter(running.map(|instance| instance.id.clone()));
    let Some(step) = ids.first().map(|id| exit_step(id)) else { return Ok(why_not) };
    // A repeat is refused if the try whose reply was lost took effect.
    if !journal.is_open(&step) && journal.may_have_happened(&step) && journal.was_tried_lately(&step, now) {
        return next(Next::Poll("Auto Scaling does not yet show its members' return".to_owned()));
    }
    // Otherwise the processes, which are resumed after a refusal, would be suspended for it again and again.
    if let Some(fault) = situation.refused_in_this_run(&step) {
        return Ok(Some(fault.message.clone()));
    }
    let exit = (step, Call::ExitStandby { group: group.name.clone(), ids });
    let (step, call) = processes::suspend(group, situation).unwrap_or(exit);
    match situation.refused_in_this_run(&step) {
        Some(fault) => Ok(Some(fault.message.clone())),
        None => next(Next::Restore(step, call)),
    }
}

fn obstacle(group: &Group, returning: usize) -> Option<String> {
    let needed = group.desired as usize + returning;
    if needed > group.max as usize {
        return Some(format!("the group's maximum is {}; raise it to {needed}, and run undo again", group.max));
    }
    let is_suspended = group.suspended.contains("Launch");
    is_suspended.then(|| "the group's Launch process is suspended; resume it, and run undo again".to_owned())
}

/// For the owner of a group that something else has given capacity.
pub fn left_behind(before: &Before, group: &Group) -> String {
    let waiting = before.on_standby(group);
    let left = [
        (!waiting.is_empty()).then(|| format!("left on standby: {}", sample(waiting.iter().map(|it| &it.id)))),
        (group.min == 0 && before.min > 0).then(|| format!("its minimum is still 0, where it was {}", before.min)),
    ];
    let gave_way = "a policy, a schedule or a person has put capacity back, so gpusweep gives way".to_owned();
    [gave_way].into_iter().chain(left.into_iter().flatten()).collect::<Vec<_>>().join("; ")
}

fn exit_step(first: &str) -> String {
    format!("exit-standby-{first}")
}

fn raise_step(min: u32) -> String {
    format!("raise-minimum-to-{min}")
}
