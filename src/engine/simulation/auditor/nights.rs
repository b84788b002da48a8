//! When a desk may be stopped and started, and that it is back for its owner.

use super::{Auditor, Promise, UNSEEN, Warned};
use crate::domain::policy::Action;
use crate::domain::time::{DAY, HOUR, Span, Time};
use crate::engine::simulation::process::Process;
use crate::engine::simulation::world::World;

const WAKE_LEAD: Span = Span::minutes(45);
/// For this long after a start, reads may not show how it went.
const SETTLING: Span = Span::minutes(3);
/// Work this soon after a start may be taken for its boot.
const BOOT: Span = Span::minutes(20);

/// What gpusweep owes one desk.
#[derive(Default)]
pub struct Owed {
    /// When the hours begin for which it must be running, and its last start before the stop.
    wake: Option<(Time, Time)>,
    started_at: Option<Time>,
    /// Those since it last worked.
    wakes: Vec<Time>,
    pub(super) has_been_given_up: bool,
    /// The rule of its last standing notice that is sure to have been recorded.
    told_under: Option<String>,
}

/// When the weekday hours of 09:00 to 18:00 that are under way, or else the next, begin at `offset` from UTC.
pub fn hours_begin(offset: Span, now: Time) -> Time {
    let midnight = (now + offset).floor(DAY) - offset;
    let is_weekday = |at: &Time| !(*at + offset).format("%a").starts_with('S');
    let mornings = (0..4).map(|days| midnight + DAY.times(days) + HOUR.times(9)).filter(is_weekday);
    mornings.into_iter().find(|at| now < *at + HOUR.times(9)).unwrap()
}

impl Auditor {
    pub(super) fn see_standing_notice(&mut self, by: &Process<'_>, world: &World, id: &str) {
        let (past, rule) = (self.past(&world.scope, id), format!("{:?}", by.team.policy.rules));
        past.warnings.push(Warned {
            at: world.now,
            action: Action::Stop,
            team: by.team.name,
            is_recorded: by.luck.is_sound(),
            is_standing: true,
        });
        let is_repeated = past.owed.told_under.as_ref() == Some(&rule);
        past.owed.told_under = by.luck.is_sound().then_some(rule);
        self.require_of(world, id, !is_repeated, Promise::Telling, "a standing notice was repeated");
    }

    /// Returns when its hours next begin.
    pub(super) fn see_taking_at_night(&mut self, by: &Process<'_>, world: &World, id: &str) -> Time {
        let now = world.now;
        self.count("nightly stop");
        let morning = hours_begin(world.desks[id], now);
        self.require_of(
            world,
            id,
            morning - now + UNSEEN > WAKE_LEAD + HOUR,
            Promise::Safety,
            "stopped too near its hours",
        );
        let last_work = world.work.get(id).and_then(|work| work.range(..now - UNSEEN).next_back().copied());
        let is_idle = last_work.is_none_or(|at| now - at + UNSEEN > HOUR);
        self.require_of(world, id, is_idle, Promise::FreshLook, "acted on while in use");
        let is_told = self.past(&world.scope, id).warnings.iter().any(|notice| now - notice.at >= HOUR.times(2));
        self.require_of(world, id, is_told, Promise::Safety, "stopped with no standing notice");
        let is_free = !self.is_paused_for(world, SETTLING) && by.team.scopes.contains(&world.scope);
        self.require_of(world, id, is_free, Promise::FreshLook, "stopped in a pause, or with no rule");
        morning
    }

    pub(super) fn see_nightly_stop(&mut self, by: &Process<'_>, world: &World, id: &str) {
        let (now, instance) = (world.now, &world.instances[id]);
        if !instance.is_running() {
            return;
        }
        let morning = self.see_taking_at_night(by, world, id);
        let owed = &mut self.past(&world.scope, id).owed;
        let is_boot = |at: Time| owed.wakes.iter().any(|woken| (*woken..*woken + BOOT).contains(&at));
        let mut work = world.work.get(id).into_iter().flat_map(|work| work.range(..now - UNSEEN).rev().copied());
        let last_use = work.find(|at| !is_boot(*at));
        owed.wakes.retain(|at| last_use < Some(*at));
        owed.has_been_given_up |= owed.wakes.len() >= 2;
        owed.wake = (owed.wakes.len() < 2).then_some((morning, instance.launched_at));
    }

    pub(super) fn see_wake(&mut self, world: &World, id: &str) {
        self.count(if self.is_paused_for(world, Span::ZERO) { "wake in a pause" } else { "wake" });
        let (now, has_been_touched) = (world.now, world.stopped_by_owner.contains(id));
        self.require_of(world, id, !has_been_touched, Promise::Wake, "what its owner stopped was started");
        let owed = &mut self.past(&world.scope, id).owed;
        let is_early = owed.wake.is_some_and(|(by, _)| by - now > WAKE_LEAD);
        // The tries of one morning are one wake.
        owed.wakes.retain(|at| now - *at > HOUR.times(12));
        owed.wakes.push(now);
        owed.started_at = Some(now);
        self.require_of(world, id, !is_early, Promise::Wake, "it was woken too early");
    }

    /// After a sweep that began at `began_at`, held the lease and met no trouble.
    pub fn see_wakes_made(&mut self, world: &World, began_at: Time) {
        for id in world.desks.keys() {
            let owed = &mut self.past(&world.scope, id).owed;
            let instance = &world.instances[id];
            owed.wake.take_if(|(_, launched_at)| {
                world.stopped_by_owner.contains(id) || (instance.is_running() && instance.launched_at != *launched_at)
            });
            let is_due = owed.wake.is_some_and(|(by, _)| by - began_at <= WAKE_LEAD)
                && owed.started_at.is_none_or(|at| at >= began_at || began_at - at > SETTLING);
            self.require_of(world, id, !is_due || world.is_in_service(id), Promise::Wake, "an owed wake was not made");
        }
    }
}
