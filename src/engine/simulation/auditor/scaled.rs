//! What may be done to groups, notebooks and endpoints that scale to zero, and how each must be left.

use super::calls::has_worked_within;
use super::{Auditor, Promise, WINDOW};
use crate::domain::kinds::endpoint::operation::Call as EndpointCall;
use crate::domain::kinds::group::operation::Call as GroupCall;
use crate::domain::kinds::instance::data::State;
use crate::domain::kinds::notebook::data::Status;
use crate::domain::kinds::notebook::operation::Call as NotebookCall;
use crate::domain::notice::News;
use crate::domain::time::{HOUR, Span, Time};
use crate::engine::simulation::groups::{Rival, Termination};
use crate::engine::simulation::process::Process;
use crate::engine::simulation::world::World;

/// For this long, reads may not show what a rival has done.
const UNREAD: Span = Span::minutes(2);

/// What the auditor remembers of one such resource.
#[derive(Default)]
pub struct Scaled {
    /// Whether gpusweep has taken it, and nobody has begun to bring it back.
    is_down: bool,
    /// Whether its last scale-down went all the way, and nobody has asked for an undo. Only a wake brings it back then.
    awaits_its_wake: bool,
    /// When a rival gave it capacity while it was down.
    put_back_at: Option<Time>,
    /// Whether a sweep has had a clear view of that capacity.
    must_give_way: bool,
    was_told_of_giving_way: bool,
    /// Whether anyone else has changed its settings or its size.
    is_changed: bool,
    /// When the hours begin for which it must be back.
    owed_by: Option<Time>,
}

impl Scaled {
    pub(super) fn see_undo_asked(&mut self) {
        (self.is_down, self.awaits_its_wake, self.put_back_at) = (false, false, None);
    }
}

impl Auditor {
    fn scaled(&mut self, world: &World, id: &str) -> &mut Scaled {
        &mut self.past(&world.scope, id).scaled
    }

    fn see_change(&mut self, by: &Process<'_>, world: &World, id: &str, call: String) {
        self.note(world, id, format!("{call} by {by}"));
        self.past(&world.scope, id).changed_at = Some(world.now);
    }

    pub(super) fn see_group_call(&mut self, by: &Process<'_>, world: &World, call: &GroupCall) {
        let name = &match call {
            GroupCall::StopMember { id } | GroupCall::StartMember { id } => world.group_of(id).unwrap_or_default(),
            GroupCall::Suspend { group, .. }
            | GroupCall::Resume { group, .. }
            | GroupCall::SetMinimum { group, .. }
            | GroupCall::EnterStandby { group, .. }
            | GroupCall::ExitStandby { group, .. } => group.clone(),
        };
        let is_at_rest = self.past(&world.scope, name).changed_at.is_some_and(|at| world.now - at > UNREAD);
        self.see_change(by, world, name, format!("{call:?}"));
        match call {
            GroupCall::EnterStandby { ids, .. } if world.groups[name].in_service().contains(&ids[0]) => {
                self.count("standby");
                let scaled = self.scaled(world, name);
                let is_free = !scaled.must_give_way && !scaled.was_told_of_giving_way;
                self.require_of(world, name, is_free, Promise::Safety, "a group was fought over");
                self.see_scaling_down(by, world, name);
            }
            GroupCall::StopMember { id } if world.instances[id].is_running() => {
                self.count("stop member");
                let is_quiet =
                    !has_worked_within(world, id, if world.desks.contains_key(name) { HOUR } else { WINDOW });
                self.require_of(world, name, is_quiet, Promise::FreshLook, "acted on while in use");
                let is_free = !self.is_paused_for(world, UNREAD);
                self.require_of(world, name, is_free, Promise::FreshLook, "acted on while protected or paused");
            }
            GroupCall::SetMinimum { min, .. } => {
                let is_harmless = *min <= world.groups[name].state.desired || self.scaled(world, name).is_changed;
                self.require_of(world, name, is_harmless, Promise::Safety, "a minimum launched an instance");
            }
            GroupCall::Resume { .. } => {
                let scaled = self.scaled(world, name);
                scaled.awaits_its_wake |= scaled.is_down;
            }
            GroupCall::StartMember { .. } => {
                let own = &world.groups[name];
                let is_anothers = |id: &String| own.first.member(id).is_none();
                let is_replaced = own.in_service().iter().any(is_anothers) && !own.on_standby().iter().any(is_anothers);
                let are_stopped = own.on_standby().iter().all(|id| world.state_of(id) == State::Stopped);
                let is_clear =
                    is_at_rest && are_stopped && !world.is_stormy && own.state.suspended == own.first.suspended;
                let is_needless = is_replaced && is_clear && self.scaled(world, name).awaits_its_wake;
                self.require_of(world, name, !is_needless, Promise::Wake, "a wake added to a rival's capacity");
                self.see_return(by, world, name);
            }
            GroupCall::ExitStandby { .. } => self.see_return(by, world, name),
            _ => {}
        }
    }

    pub(super) fn see_notebook_call(&mut self, by: &Process<'_>, world: &World, call: &NotebookCall) {
        let (NotebookCall::Stop { name } | NotebookCall::Start { name }) = call;
        self.see_change(by, world, name, format!("{call:?}"));
        match (call, world.notebooks[name].status()) {
            (NotebookCall::Stop { .. }, Status::InService) => {
                self.count("stop notebook");
                self.see_scaling_down(by, world, name);
            }
            (NotebookCall::Start { .. }, Status::Failed) => self.count("start failed notebook"),
            (NotebookCall::Start { .. }, _) => self.see_return(by, world, name),
            (NotebookCall::Stop { .. }, _) => {}
        }
    }

    pub(super) fn see_scaling_call(&mut self, by: &Process<'_>, world: &World, name: &str, call: &EndpointCall) {
        let (what, min) = match call {
            EndpointCall::PutScaling { request, .. } => {
                (format!("put {:?} {:?}", request.name(), request.min()), request.min())
            }
            other => (format!("{other:?}").chars().take_while(char::is_ascii_alphabetic).collect(), None),
        };
        self.see_change(by, world, name, what);
        if min == Some(0) {
            self.count("allow zero");
            self.see_taking(by, world, name);
        }
    }

    fn see_scaling_down(&mut self, by: &Process<'_>, world: &World, id: &str) {
        let scaled = self.scaled(world, id);
        (scaled.is_down, scaled.awaits_its_wake, scaled.put_back_at) = (true, false, None);
        if !world.desks.contains_key(id) {
            return self.see_taking(by, world, id);
        }
        let morning = self.see_taking_at_night(by, world, id);
        // Work in the last hours of a day cannot have been its boot.
        let work = world.work.get(id).into_iter().flatten();
        let was_used = work.filter(|at| world.now - **at < HOUR.times(18)).nth(2).is_some();
        self.past(&world.scope, id).owed.has_been_given_up |= !was_used;
        self.scaled(world, id).owed_by = was_used.then_some(morning);
    }

    fn see_return(&mut self, by: &Process<'_>, world: &World, id: &str) {
        self.count(if by.is_undo { "brought back by undo" } else { "brought back by a sweep" });
        let scaled = self.scaled(world, id);
        scaled.is_down = false;
        scaled.put_back_at.take_if(|at| world.now - *at < UNREAD);
    }

    pub(super) fn see_news(&mut self, world: &World, id: &str, news: &News) {
        if format!("{news:?}").contains("put capacity back") {
            self.count("gave way");
            self.scaled(world, id).was_told_of_giving_way = true;
        }
    }

    pub fn see_rival(&mut self, world: &World, name: &str, rival: Rival, has_grown: bool) {
        self.note(world, name, format!("{rival:?}"));
        let is_on_standby = !world.groups[name].on_standby().is_empty();
        let scaled = self.scaled(world, name);
        (scaled.is_changed, scaled.owed_by) = (true, None);
        if has_grown && scaled.is_down && is_on_standby {
            scaled.put_back_at.get_or_insert(world.now);
        }
    }

    pub fn see_owners_change(&mut self, world: &World, id: &str) {
        self.note(world, id, "changed by its owner".to_owned());
        let scaled = self.scaled(world, id);
        (scaled.is_changed, scaled.owed_by) = (true, None);
    }

    /// What has to be so at every moment.
    pub fn see_invariants(&mut self, world: &World) {
        for (name, own) in &world.groups {
            let is_ours = own.terminations.iter().any(|termination| match termination {
                Termination::Unhealthy => true,
                // A policy that scales out and then in again could have taken any member under its owner's minimum too.
                Termination::ScaledIn { member, min, left } => {
                    *min < own.first.min && *left < own.first.min as usize && own.first.member(member).is_some()
                }
            });
            self.require_of(world, name, !is_ours, Promise::Safety, "gpusweep had a member terminated");
            // Capacity that goes again before a sweep has seen it is no reason to give way.
            self.scaled(world, name).put_back_at.take_if(|_| own.state.desired == 0);
        }
        for (name, queue) in &world.queues {
            let least = queue.settings.bounds().map_or(world.count_of(name), |(min, _)| min);
            let is_safe = least > 0 || queue.settings.can_wake();
            self.require_of(world, name, is_safe, Promise::Safety, "an endpoint had no way back from zero");
        }
    }

    /// `open` are the resources on which an operation is under way.
    pub fn see_operations(&mut self, world: &World, open: &[String]) {
        for (name, own) in world.groups.iter().filter(|(name, _)| !open.contains(name)) {
            let is_as_it_was = own.state.suspended == own.first.suspended;
            self.require_of(world, name, is_as_it_was, Promise::Finishing, "processes were not left as they had been");
            let is_stranded = |id: &String| world.instances[id].is_running() && !world.touched_at.contains_key(id);
            let is_tidy = !own.on_standby().iter().any(is_stranded) || self.scaled(world, name).is_changed;
            self.require_of(world, name, is_tidy, Promise::Finishing, "a member was left running on standby");
        }
    }

    /// After the last of a few sweeps in a row that met no trouble, the first of which began at `calm_since`.
    pub fn see_calm_sweeps(&mut self, world: &World, calm_since: Time) {
        for (name, own) in &world.groups {
            let scaled = self.scaled(world, name);
            let is_seen = scaled.put_back_at.take_if(|at| *at < calm_since).is_some();
            scaled.must_give_way |= is_seen && own.state.desired > 0;
            let is_told = !scaled.must_give_way || scaled.was_told_of_giving_way;
            self.require_of(world, name, is_told, Promise::Telling, "its owner never heard that gpusweep gave way");
        }
        for id in world.desks.keys() {
            let is_due = |by: &mut Time| *by <= world.now;
            if self.scaled(world, id).owed_by.take_if(is_due).is_some_and(|by| world.now - by < HOUR.times(9)) {
                self.count("owed wake");
                self.require_of(world, id, world.is_in_service(id), Promise::Wake, "an owed wake was not made");
            }
        }
    }

    /// At night, after more than a day without trouble.
    pub fn see_reclaimed(&mut self, world: &World) {
        let runs = |id: &String| world.instances[id].is_running();
        let groups = world.groups.iter().filter(|(_, own)| own.state.members.iter().any(|member| runs(&member.id)));
        let notebooks = world.notebooks.keys().filter(|name| world.is_in_service(name));
        let queues = world.queues.iter().filter(|(name, own)| world.count_of(name) > 0 && !own.has_dead_alarms);
        for id in groups.map(|(name, _)| name).chain(notebooks).chain(queues.map(|(name, _)| name)) {
            // A rival can leave a member with no room to come back to, and then its group is its owner's to sort out.
            let has_no_room = world.groups.get(id).is_some_and(|own| own.state.members.len() > own.state.max as usize);
            let is_excused = has_no_room || self.scaled(world, id).was_told_of_giving_way;
            self.require_of(world, id, is_excused, Promise::SharedStore, "waste was left");
        }
    }

    /// Once `undo` has been run until it found nothing more to do.
    pub fn see_as_it_began(&mut self, world: &World, id: &str) {
        let is_changed = self.scaled(world, id).is_changed;
        let is_back = if let Some(own) = world.groups.get(id) {
            let has_room = own.state.members.len() <= own.state.max as usize;
            let is_whole = world.is_in_service(id) && own.state.min == own.first.min;
            let do_all_run = own.in_service().iter().all(|id| world.instances[id].is_running());
            do_all_run && if is_changed { is_whole || !has_room } else { *own.state == own.first }
        } else if let Some(own) = world.queues.get(id) {
            let ((first, count), now) = (&own.first, &*own.settings);
            let has_count = first.target.is_some() || world.count_of(id) == *count;
            let is_rid_of_ours = (&now.policies, &now.alarms) == (&first.policies, &first.alarms);
            is_rid_of_ours && world.count_of(id) > 0 && (is_changed || (now.target == first.target && has_count))
        } else {
            world.is_in_service(id) || world.stopped_by_owner.contains(id)
        };
        self.require_of(world, id, is_back, Promise::Undo, "not restored");
    }
}
