//! What may be asked of AWS, and when.

use super::{Auditor, GRACE, Promise, Taking, UNSEEN, WINDOW, Warned};
use crate::domain::kinds::Call;
use crate::domain::kinds::checkpoint::data::Member;
use crate::domain::kinds::checkpoint::operation::Call as CheckpointCall;
use crate::domain::kinds::endpoint::operation::Call as EndpointCall;
use crate::domain::kinds::instance::operation::Call as InstanceCall;
use crate::domain::kinds::volume::data::SnapshotState;
use crate::domain::kinds::volume::operation::Call as VolumeCall;
use crate::domain::policy::Action;
use crate::domain::tags::Tags;
use crate::domain::time::{HOUR, Span};
use crate::engine::simulation::process::Process;
use crate::engine::simulation::queues::scaled_by;
use crate::engine::simulation::world::{FILES, LAST_STEP, World, checkpoint_of, kind_of};

/// A stop whose reply was lost may be asked for again while reads do not yet show it.
const STALE: Span = Span::minutes(2);
/// Three prompt tries, and then one after half an hour and one after an hour, leave one to spare.
const MOST_REFUSALS: (usize, Span) = (6, Span::hours(3));

impl Auditor {
    /// A status that tells of a finished action is the one tag that a kept resource may get.
    pub fn see_tagging(&mut self, by: &Process<'_>, world: &World, id: &str, tags: &Tags) {
        self.note(world, id, format!("tag by {by}"));
        let is_news =
            tags.iter().all(|(_, value)| value.starts_with("stopped by") || value.starts_with("scaled down by"));
        let is_allowed = is_news || !is_long_kept(world, id) || by.was_suspended() || by.luck.looks_slowly;
        self.require_of(world, id, is_allowed, Promise::Safety, "a protected resource was tagged");
    }

    pub fn see_call(&mut self, by: &Process<'_>, world: &World, call: &Call) {
        let (id, what) = match call {
            Call::Group(call) => return self.see_group_call(by, world, call),
            Call::Notebook(call) => return self.see_notebook_call(by, world, call),
            Call::Other(_) | Call::Workload(_) => unreachable!("the simulation has none"),
            Call::Endpoint(call) if scaled_by(call).is_some() => {
                return self.see_scaling_call(by, world, scaled_by(call).unwrap(), call);
            }
            Call::Instance(InstanceCall::StopInstance { id }) => (id.clone(), "stop"),
            Call::Instance(InstanceCall::StartInstance { id }) => (id.clone(), "start"),
            Call::Instance(InstanceCall::ChangeInstanceType { id, .. }) => (id.clone(), "change type"),
            Call::Endpoint(EndpointCall::DeleteEndpoint { name }) => (name.clone(), "delete endpoint"),
            Call::Endpoint(EndpointCall::CreateEndpoint { name, .. }) => (name.clone(), "restore endpoint"),
            Call::Volume(VolumeCall::CreateSnapshot { volume, .. }) => (volume.clone(), "snapshot"),
            Call::Volume(VolumeCall::DeleteVolume { id }) => (id.clone(), "delete volume"),
            Call::Checkpoint(CheckpointCall::DeleteObjects { objects, .. }) => {
                (checkpoint_of(&objects[0].key), "prune")
            }
            Call::Checkpoint(CheckpointCall::RemoveDeleteMarkers { versions, .. }) => {
                (checkpoint_of(&versions[0].0), "restore checkpoint")
            }
            Call::Volume(VolumeCall::CreateVolume { .. }) => return self.count("restore volume"),
            _ => return self.count("expire snapshot"),
        };
        self.count(what);
        self.note(world, &id, format!("{what} by {by}"));
        self.past(&world.scope, &id).changed_at = Some(world.now);
        match call {
            Call::Instance(InstanceCall::StopInstance { id }) if world.desks.contains_key(id) => {
                self.see_nightly_stop(by, world, id)
            }
            Call::Instance(InstanceCall::StartInstance { id }) if world.desks.contains_key(id) => {
                self.see_wake(world, id)
            }
            Call::Instance(InstanceCall::StopInstance { id }) => self.see_stop(by, world, id),
            Call::Endpoint(EndpointCall::DeleteEndpoint { name }) => {
                self.require_of(world, name, world.is_in_service(name), Promise::Safety, "an action was repeated");
                self.see_taking(by, world, name);
            }
            Call::Volume(VolumeCall::CreateSnapshot { volume, tags }) => {
                let is_first = !world.snapshots.iter().any(|snapshot| snapshot.tags == *tags);
                self.require_of(world, volume, is_first, Promise::Safety, "an action was repeated");
                self.past(&world.scope, volume).snapshot_at = Some(world.now);
            }
            Call::Volume(VolumeCall::DeleteVolume { id }) => {
                let mut own = world.snapshots.iter().filter(|snapshot| snapshot.volume_id == *id);
                let is_safe = own.any(|snapshot| snapshot.state == SnapshotState::Completed);
                self.require_of(world, id, is_safe, Promise::Safety, "a volume was deleted with no snapshot");
                self.see_taking(by, world, id);
            }
            Call::Checkpoint(CheckpointCall::DeleteObjects { objects, .. }) => {
                self.see_pruning(by, world, &id, objects)
            }
            Call::Endpoint(EndpointCall::CreateEndpoint { .. })
            | Call::Checkpoint(CheckpointCall::RemoveDeleteMarkers { .. }) => {
                self.past(&world.scope, &id).warnings.clear();
            }
            _ => {}
        }
    }

    fn see_stop(&mut self, by: &Process<'_>, world: &World, id: &str) {
        let (instance, now, past) = (&world.instances[id], world.now, self.past(&world.scope, id));
        if world.unstoppable.contains(id) {
            past.refused_at.extend(by.luck.is_sound().then_some(now));
            let tries = past.refused_at.iter().filter(|at| now - **at < MOST_REFUSALS.1).count();
            self.count("refused stop");
            self.require_of(world, id, tries <= MOST_REFUSALS.0, Promise::Cost, "a refused call did not back off");
        } else if !instance.is_running() {
            let is_retry = past.undo_was_asked || past.taken.as_ref().is_some_and(|taken| now - taken.at < STALE);
            self.require_of(world, id, is_retry, Promise::Safety, "an action was repeated");
        } else if past.undo_was_asked
            && instance.instance_type != world.first_types[id]
            && (by.is_undo || !self.may_stop(by, world, id))
        {
            let taking = Taking { at: now, run_id: by.id.clone(), is_to_come_back: true };
            self.past(&world.scope, id).taken = Some(taking);
        } else {
            self.see_taking(by, world, id);
        }
    }

    fn see_pruning(&mut self, by: &Process<'_>, world: &World, id: &str, objects: &[Member]) {
        let marker = format!("{}/{}", objects[0].key.rsplit_once('/').unwrap().0, FILES[2]);
        let are_there = objects.iter().all(|member| world.objects.contains_key(&member.key));
        self.require_of(world, id, are_there, Promise::Safety, "an action was repeated");
        let is_allowed = !id.ends_with(&format!("-{LAST_STEP}")) && !self.is_paused_for(world, STALE);
        self.require_of(world, id, is_allowed, Promise::Safety, "a last checkpoint was deleted, or one in a pause");
        if world.objects.contains_key(&marker) {
            let is_marker = objects.iter().all(|member| member.key == marker);
            self.require_of(world, id, is_marker, Promise::Safety, "a checkpoint lost data before its marker");
            self.see_taking(by, world, id);
        }
    }

    /// A sweep's stop can also be a step of an undo that it carries on.
    fn may_stop(&mut self, by: &Process<'_>, world: &World, id: &str) -> bool {
        by.team.covers(&world.scope, kind_of(id))
            && !self.standing_warnings(by, world, id).is_empty()
            && !has_worked_within(world, id, WINDOW)
    }

    /// The actions that its owner has had a full grace's warning of.
    fn standing_warnings(&mut self, by: &Process<'_>, world: &World, id: &str) -> Vec<Action> {
        let stands = |warned: &&Warned| {
            let is_of_this_start = world.instances.get(id).is_none_or(|instance| warned.at >= instance.launched_at);
            // A machine that is to be downsized may go on working after its warning.
            let is_void = warned.action != Action::Downsize && has_worked_within(world, id, world.now - warned.at);
            warned.team == by.team.name && world.now - warned.at >= GRACE && is_of_this_start && !is_void
        };
        self.past(&world.scope, id).warnings.iter().filter(stands).map(|warned| warned.action).collect()
    }

    pub(super) fn see_taking(&mut self, by: &Process<'_>, world: &World, id: &str) {
        let actions = self.standing_warnings(by, world, id);
        let is_resize = actions.contains(&Action::Downsize) && has_worked_within(world, id, WINDOW);
        let past = self.past(&world.scope, id);
        past.taken = Some(Taking { at: world.now, run_id: by.id.clone(), is_to_come_back: is_resize });
        past.undo_was_asked = false;

        let is_quiet = !has_worked_within(world, id, if is_resize { HOUR } else { WINDOW });
        self.require_of(world, id, is_quiet, Promise::FreshLook, "acted on while in use");
        let is_free = !is_long_kept(world, id) && !self.is_paused_for(world, STALE);
        self.require_of(world, id, is_free, Promise::FreshLook, "acted on while protected or paused");
        let is_warned = !actions.is_empty() || !is_quiet;
        self.require_of(world, id, is_warned, Promise::Safety, "acted on without a delivered warning and its grace");
        let has_rule = by.team.covers(&world.scope, kind_of(id));
        self.require_of(world, id, has_rule, Promise::Finishing, "acted on without its rule");
    }
}

/// Work at either edge of the span is given the benefit of the doubt.
pub(super) fn has_worked_within(world: &World, id: &str, span: Span) -> bool {
    let mut ages = world.work.get(id).into_iter().flatten().map(|at| world.now - *at);
    ages.any(|age| age > UNSEEN && age + UNSEEN < span)
}

fn is_long_kept(world: &World, id: &str) -> bool {
    world.is_kept(id) && world.touched_at.get(id).is_some_and(|at| world.now - *at > UNSEEN)
}
