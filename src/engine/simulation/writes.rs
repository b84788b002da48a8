//! The ports that change things. Each change is shown to the auditor before it is made.

use async_trait::async_trait;

use super::process::{Access, Process};
use super::queues::scaled_by;
use super::world::{World, checkpoint_of, idle_endpoint};
use crate::domain::fetched::{Fault, FaultKind};
use crate::domain::finding::Finding;
use crate::domain::kinds::Call;
use crate::domain::kinds::checkpoint::operation::Call as CheckpointCall;
use crate::domain::kinds::endpoint::data::Detail;
use crate::domain::kinds::endpoint::operation::Call as EndpointCall;
use crate::domain::kinds::group::operation::Call as GroupCall;
use crate::domain::kinds::instance::data::State;
use crate::domain::kinds::instance::operation::Call as InstanceCall;
use crate::domain::kinds::volume::data::{Snapshot, SnapshotState};
use crate::domain::kinds::volume::operation::Call as VolumeCall;
use crate::domain::notice::Notice;
use crate::domain::report::Report;
use crate::domain::tags::Tags;
use crate::domain::target::Target;
use crate::domain::time::Span;
use crate::domain::told::{MessageId, Route, Told};
use crate::engine::ports::{Act, Clock, Notify, Precondition, Store, Stored};

/// Three such messages outlast a lease.
const SLOW_SLACK: Span = Span::minutes(2);
/// About how many warnings a real message holds.
const FIT_IN_SLACK: usize = 8;

#[async_trait(?Send)]
impl Act for Access<'_> {
    async fn call(&self, call: &Call) -> Result<Option<String>, Fault> {
        if !matches!(call, Call::Checkpoint(CheckpointCall::DeleteObjects { .. })) {
            self.process.other_work.update(|count| count + 1);
        }
        self.call_with(|world| {
            let (sim, share) = (self.process.sim, world.failing_changes);
            let fails = |world: &mut World| share > 0.0 && world.chance_in_a_storm(share);
            if fails(world) {
                return Err(sim.fault());
            }
            if sim.inbox.is_some() {
                return perform(world, call);
            }
            sim.auditor().see_call(self.process, world, call);
            let result = perform(world, call);
            world.control_groups();
            sim.auditor().see_invariants(world);
            if fails(world) { Err(Fault::unanswered("the reply was lost")) } else { result }
        })
        .await?
    }

    async fn tag(&self, target: &Target, tags: &Tags) -> Result<(), Fault> {
        self.call_with(|world| {
            if self.process.sim.inbox.is_none() {
                self.process.sim.auditor().see_tagging(self.process, world, &target.id, tags);
            }
            world.tags.entry(target.id.clone()).or_default().0.extend(tags.0.clone());
        })
        .await
    }

    async fn untag(&self, target: &Target, key: &str) -> Result<(), Fault> {
        self.call_with(|world| drop(world.tags.entry(target.id.clone()).or_default().0.remove(key))).await
    }
}

fn perform(world: &mut World, call: &Call) -> Result<Option<String>, Fault> {
    let refuse = |code: &str| Err(Fault::new(FaultKind::Refused, code, code));
    match call {
        Call::Group(
            call @ (GroupCall::Suspend { group, .. }
            | GroupCall::Resume { group, .. }
            | GroupCall::SetMinimum { group, .. }
            | GroupCall::EnterStandby { group, .. }
            | GroupCall::ExitStandby { group, .. }),
        ) => return world.change_group(group, call).map(|()| None).or_else(refuse),
        Call::Notebook(call) => return world.change_notebook(call).map(|()| None).or_else(refuse),
        Call::Workload(call) => world.set_switch(call),
        Call::Instance(InstanceCall::AskHost { id, question }) => return Ok(Some(world.ask_host(id, question))),
        Call::Endpoint(call) if scaled_by(call).is_some() => {
            return world.change_scaling(scaled_by(call).unwrap(), call).or_else(refuse);
        }
        Call::Instance(InstanceCall::StopInstance { id }) if world.unstoppable.contains(id) => {
            return refuse("OperationNotPermitted");
        }
        Call::Instance(InstanceCall::StopInstance { id }) | Call::Group(GroupCall::StopMember { id }) => {
            match world.state_of(id) {
                State::Pending => return refuse("IncorrectInstanceState"),
                State::Running => {
                    world.erase_local_disk(id);
                    let instance = world.change_instance(id);
                    instance.state = State::Stopping;
                    instance.setup.stop_reason = Some("Client.UserInitiatedShutdown".to_owned());
                    world.begin_transition(id);
                }
                _ => {}
            }
        }
        Call::Instance(InstanceCall::StartInstance { id }) | Call::Group(GroupCall::StartMember { id }) => {
            match world.state_of(id) {
                State::Stopping => return refuse("IncorrectInstanceState"),
                State::Stopped if world.chance_in_a_storm(0.25) || !world.finds_capacity(id) => {
                    return refuse("InsufficientInstanceCapacity");
                }
                State::Stopped => {
                    let (now, instance) = (world.now, world.change_instance(id));
                    (instance.state, instance.launched_at, instance.setup.stop_reason) = (State::Pending, now, None);
                    world.begin_transition(id);
                }
                _ => {}
            }
        }
        Call::Instance(InstanceCall::ChangeInstanceType { id, .. }) if world.state_of(id) != State::Stopped => {
            return refuse("IncorrectInstanceState");
        }
        Call::Instance(InstanceCall::ChangeInstanceType { id, to }) => {
            to.clone_into(&mut world.change_instance(id).instance_type)
        }
        Call::Endpoint(EndpointCall::DeleteEndpoint { name }) => {
            let Some(detail) = world.endpoints.get_mut(name) else { return refuse("ValidationException") };
            "Deleting".clone_into(&mut detail.status);
            world.begin_transition(name);
        }
        Call::Endpoint(EndpointCall::CreateEndpoint { name, .. }) if world.endpoints.contains_key(name) => {
            return refuse("ValidationException");
        }
        Call::Endpoint(EndpointCall::CreateEndpoint { name, tags, .. }) => {
            let detail = Detail { status: "Creating".to_owned(), modified_at: world.now, ..idle_endpoint(name) };
            world.endpoints.insert(name.clone(), detail);
            world.tags.insert(name.clone(), tags.clone());
            world.begin_transition(name);
        }
        Call::Volume(VolumeCall::CreateSnapshot { volume, tags }) => {
            let id = format!("snap-{}", world.rng.u64(..));
            world.snapshots.push(Snapshot {
                id: id.clone(),
                volume_id: volume.clone(),
                state: SnapshotState::Pending,
                tags: tags.clone(),
            });
            world.begin_transition(&id);
            return Ok(Some(id));
        }
        Call::Volume(VolumeCall::DeleteSnapshot { id }) => world.snapshots.retain(|snapshot| snapshot.id != *id),
        Call::Volume(VolumeCall::DeleteVolume { id }) => drop(world.volumes.remove(id)),
        Call::Volume(VolumeCall::CreateVolume { snapshot, token, .. }) => {
            let Some(source) = world.snapshots.iter().find(|own| own.id == *snapshot) else {
                return refuse("InvalidSnapshot.NotFound");
            };
            let id = format!("vol-{token}");
            if world.origins.insert(id.clone(), (snapshot.clone(), source.volume_id.clone())).is_none() {
                world.add_volume(&id);
            }
            return Ok(Some(id));
        }
        Call::Checkpoint(CheckpointCall::DeleteObjects { objects, .. }) => {
            world.tags.remove(&checkpoint_of(&objects[0].key));
            world.deleted_objects.extend(objects.iter().filter_map(|member| world.objects.remove_entry(&member.key)));
        }
        Call::Checkpoint(CheckpointCall::RemoveDeleteMarkers { versions, .. }) => {
            world.objects.extend(versions.iter().filter_map(|(key, _)| world.deleted_objects.remove_entry(key)));
        }
        other => unreachable!("no rule of the policies asks for {other:?}"),
    }
    Ok(None)
}

#[async_trait(?Send)]
impl Notify for Process<'_> {
    fn fit(&self, notices: &[Notice]) -> usize {
        let are_alike = |notice: &&Notice| self.recipient(&notice.finding) == self.recipient(&notices[0].finding);
        notices.iter().take_while(are_alike).count().min(if self.sim.inbox.is_some() { FIT_IN_SLACK } else { 2 })
    }

    fn recipient(&self, finding: &Finding) -> String {
        self.sim.inbox.as_ref().and(finding.owner.clone()).unwrap_or_default()
    }

    async fn pace(&self, _: &[Notice]) {}

    async fn send(&self, notices: &[Notice]) -> Result<Told, Fault> {
        self.other_work.update(|count| count + 1);
        if let Some(inbox) = &self.sim.inbox {
            let (at, to) = (notices[0].at, notices[0].finding.owner.clone());
            inbox.borrow_mut().push(notices.to_vec());
            let message = to.clone().map(|channel| MessageId { channel, ts: inbox.borrow().len().to_string() });
            let route = if to.is_some() { Route::DirectMessage } else { Route::DefaultChannel };
            return Ok(Told { at, route, to, message });
        }
        if self.sim.slack_lies {
            return Ok(Told::by(Route::DefaultChannel, notices[0].at));
        }
        let world = || self.sim.world(&notices[0].finding.scope());
        let result = self.call(async || self.sim.auditor().see_message(self, &world(), notices)).await;
        if self.luck.has_slow_slack {
            self.sleep(SLOW_SLACK).await;
        }
        result.map(|()| Told::by(Route::DefaultChannel, notices[0].at))
    }

    async fn revise(&self, _: &MessageId, _: &[Notice]) -> Result<(), Fault> {
        self.sim.inbox.as_ref().map(drop).ok_or_else(|| Fault::refused("a channel's message cannot be changed"))
    }

    async fn send_digest(&self, _: &Report, _: Option<&str>) -> Result<(), Fault> {
        self.call(async || self.sim.auditor().digests += 1).await
    }
}

#[async_trait(?Send)]
impl Store for Process<'_> {
    fn address(&self, key: &str) -> String {
        key.to_owned()
    }

    async fn get(&self, key: &str) -> Result<Option<Stored>, Fault> {
        self.call(async || self.sim.store.get(key).await).await?
    }

    async fn put(&self, key: &str, bytes: &[u8], precondition: Precondition<'_>) -> Result<Option<String>, Fault> {
        if key.ends_with("/storage.json") && key.starts_with("ledger/") {
            *self.saves.borrow_mut().entry(key.to_owned()).or_default() += 1;
        }
        self.call(async || self.sim.store.put(key, bytes, precondition).await).await?
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>, Fault> {
        self.call(async || self.sim.store.list(folder).await).await?
    }
}
