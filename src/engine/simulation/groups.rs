//! Auto Scaling groups, with a controller that takes every chance to terminate a member, and launches to fill a gap.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::lagging::Lagging;
use super::process::Access;
use super::world::World;
use crate::domain::fetched::{Fault, Fetched};
use crate::domain::kinds::group::data::{Group, Lifecycle, Member, TrafficMetric, TrafficSignal};
use crate::domain::kinds::group::operation::Call;
use crate::domain::kinds::instance::data::State;
use crate::domain::series::MetricId;
use crate::domain::time::{Span, Time};
use crate::engine::observe::group::Groups;

const ALARMS: &str = "AlarmNotification";

pub struct ScalingGroup {
    pub state: Lagging<Group>,
    /// As its owner made it.
    pub first: Group,
    /// From then on, an alarm scales it in whenever its minimum allows.
    pub scales_in_from: Option<Time>,
    pub terminations: Vec<Termination>,
    /// When each member that is on its way in or out of service gets there.
    arrives_at: BTreeMap<String, Time>,
}

#[derive(Debug)]
pub enum Termination {
    Unhealthy,
    /// `left` is how many members the group still has, those on standby included.
    ScaledIn {
        member: String,
        min: u32,
        left: usize,
    },
}

/// Who gives a group capacity.
#[derive(Clone, Copy, Debug)]
pub enum Rival {
    /// It sets the owner's minimum again.
    Schedule,
    Policy,
    Person,
    /// Someone does by hand all that an undo would.
    Restorer,
}

fn ids(group: &Group, wanted: &[Lifecycle]) -> Vec<String> {
    group.members.iter().filter(|member| wanted.contains(&member.lifecycle)).map(|member| member.id.clone()).collect()
}

fn set_lifecycle(group: &mut Group, id: &str, lifecycle: Lifecycle) {
    group.members.iter_mut().filter(|member| member.id == id).for_each(|member| member.lifecycle = lifecycle);
}

impl ScalingGroup {
    pub fn in_service(&self) -> Vec<String> {
        ids(&self.state, &[Lifecycle::Pending, Lifecycle::InService])
    }

    pub fn on_standby(&self) -> Vec<String> {
        ids(&self.state, &[Lifecycle::EnteringStandby, Lifecycle::Standby])
    }
}

impl World {
    pub fn add_group(&mut self, group: Group, has_alarm: bool) {
        let (name, desired) = (group.name.clone(), group.desired);
        let mut own = ScalingGroup {
            state: Lagging::new(group.clone()),
            first: group,
            scales_in_from: has_alarm.then_some(self.now),
            terminations: Vec::new(),
            arrives_at: BTreeMap::new(),
        };
        (0..desired).for_each(|_| drop(self.add_member(&mut own.state.live, Lifecycle::InService)));
        own.first = own.state.clone();
        self.groups.insert(name, own);
    }

    fn add_member(&mut self, group: &mut Group, lifecycle: Lifecycle) -> String {
        let id = format!("i-{:03}", self.first_types.len());
        self.add_instance(&id, self.member_type, &[]);
        self.tags.insert(id.clone(), [("aws:autoscaling:groupName", group.name.as_str())].into_iter().collect());
        let instance_type = self.member_type.to_owned();
        group.members.push(Member { id: id.clone(), instance_type, lifecycle, is_protected_from_scale_in: false });
        id
    }

    pub fn group_of(&self, member: &str) -> Option<String> {
        self.groups.values().find(|own| own.state.member(member).is_some()).map(|own| own.state.name.clone())
    }

    /// `Err` has the code of a refusal. The calls on members are EC2's.
    pub fn change_group(&mut self, name: &str, call: &Call) -> Result<(), &'static str> {
        let arrives_at = self.now + self.transition(Span::seconds(12), Span::minutes(10));
        let own = self.groups.get_mut(name).unwrap();
        let are_all = |some: &[String], lifecycle| some.iter().all(|id| ids(&own.state, &[lifecycle]).contains(id));
        let Group { min, desired, max, .. } = *own.state;
        let is_valid = match call {
            Call::EnterStandby { ids, .. } => are_all(ids, Lifecycle::InService) && desired >= min + ids.len() as u32,
            Call::ExitStandby { ids, .. } => are_all(ids, Lifecycle::Standby) && desired + ids.len() as u32 <= max,
            Call::SetMinimum { min, .. } => *min <= max,
            _ => true,
        };
        if !is_valid {
            return Err("ValidationError");
        }
        let group = own.state.change(self.is_stormy, &mut self.rng, self.now);
        match call {
            Call::Suspend { processes, .. } => group.suspended.extend(processes.iter().cloned()),
            Call::Resume { processes, .. } => group.suspended.retain(|process| !processes.contains(process)),
            Call::SetMinimum { min, .. } => (group.min, group.desired) = (*min, desired.max(*min)),
            Call::EnterStandby { ids, .. } | Call::ExitStandby { ids, .. } => {
                let (lifecycle, desired) = match call {
                    Call::EnterStandby { .. } => (Lifecycle::EnteringStandby, desired - ids.len() as u32),
                    _ => (Lifecycle::Pending, desired + ids.len() as u32),
                };
                group.desired = desired;
                ids.iter().for_each(|id| set_lifecycle(group, id, lifecycle));
                own.arrives_at.extend(ids.iter().map(|id| (id.clone(), arrives_at)));
            }
            Call::StopMember { .. } | Call::StartMember { .. } => unreachable!("{call:?} is not for Auto Scaling"),
        }
        Ok(())
    }

    /// Returns whether that raised its desired capacity.
    pub fn put_capacity_back(&mut self, name: &str, rival: Rival) -> bool {
        let waiting = ids(&self.groups[name].state, &[Lifecycle::Standby]);
        let are_stopped = waiting.iter().all(|id| self.state_of(id) == State::Stopped);
        let quiet_until = self.now + Span::minutes(self.rng.i64(0..600));
        let own = self.groups.get_mut(name).unwrap();
        let (group, returning) = (&mut own.state.live, waiting.len() as u32);
        let (before, has_room) = (group.desired, group.desired < group.max);
        match rival {
            Rival::Schedule => (group.min, group.desired) = (own.first.min, before.max(own.first.min)),
            Rival::Policy if group.suspended.contains(ALARMS) => {}
            Rival::Policy | Rival::Person => group.desired += u32::from(has_room),
            Rival::Restorer if returning == 0 || !are_stopped || before + returning > group.max => {}
            Rival::Restorer => {
                (group.min, group.desired) = (own.first.min, own.first.min.max(before + returning));
                waiting.iter().for_each(|id| set_lifecycle(group, id, Lifecycle::InService));
                waiting.iter().for_each(|id| self.take_up(id));
            }
        }
        let own = self.groups.get_mut(name).unwrap();
        let has_grown = own.state.desired > before;
        own.scales_in_from.iter_mut().filter(|_| has_grown).for_each(|from| *from = quiet_until);
        self.touched_at.insert(name.to_owned(), self.now);
        self.control_groups();
        has_grown
    }

    pub(super) fn control_groups(&mut self) {
        let mut groups = std::mem::take(&mut self.groups);
        groups.values_mut().for_each(|own| self.control(own));
        self.groups = groups;
    }

    fn control(&mut self, own: &mut ScalingGroup) {
        let (group, now) = (&mut own.state.live, self.now);
        for (id, _) in own.arrives_at.extract_if(.., |_, at| *at <= now) {
            let is_returning = group.member(&id).is_some_and(|member| member.lifecycle == Lifecycle::Pending);
            set_lifecycle(group, &id, if is_returning { Lifecycle::InService } else { Lifecycle::Standby });
        }
        let is_alarming = own.scales_in_from.is_some_and(|from| from <= now) && !group.suspended.contains(ALARMS);
        for id in ids(group, &[Lifecycle::Pending, Lifecycle::InService, Lifecycle::EnteringStandby]) {
            let is_spare = group.desired > group.min && ids(group, &[Lifecycle::InService]).contains(&id);
            if matches!(self.state_of(&id), State::Stopping | State::Stopped) {
                own.terminations.push(Termination::Unhealthy);
            } else if is_alarming && is_spare {
                own.terminations.push(Termination::ScaledIn {
                    member: id.clone(),
                    min: group.min,
                    left: group.members.len() - 1,
                });
                group.desired -= 1;
            } else {
                continue;
            }
            group.members.retain(|member| member.id != id);
            self.instances.get_mut(&id).unwrap().state = State::Terminated;
        }
        for _ in ids(group, &[Lifecycle::Pending, Lifecycle::InService]).len()..group.desired as usize {
            let id = self.add_member(group, Lifecycle::Pending);
            self.instances.get_mut(&id).unwrap().launched_at = now;
            own.arrives_at.insert(id, now + Span::minutes(2));
        }
    }
}

#[async_trait(?Send)]
impl Groups for Access<'_> {
    async fn groups(&self, names: Option<&[String]>) -> Result<Vec<Group>, Fault> {
        self.call_with(|world| {
            let wanted = world.groups.iter().filter(|(name, _)| names.is_none_or(|names| names.contains(name)));
            let read = Vec::from_iter(wanted.map(|(_, own)| own.state.read(&mut world.rng, world.now)));
            read.into_iter().map(|group| Group { tags: world.tags_of(&group.name), ..group }).collect()
        })
        .await
    }

    async fn abandoning_hooks(&self, _: &str) -> Result<Vec<String>, Fault> {
        self.call_with(|_| Vec::new()).await
    }

    async fn traffic_metrics(&self, source: &str) -> Result<Vec<TrafficMetric>, Fault> {
        let all = [
            ("RequestCount", TrafficSignal::Requests),
            ("ActiveFlowCount", TrafficSignal::OpenConnections),
            ("HealthyHostCount", TrafficSignal::HealthyTargets),
        ];
        let id = |name| MetricId::new("AWS/ApplicationELB", name, &[("TargetGroup", source)]);
        let unread = |(name, signal)| TrafficMetric { id: id(name), signal, values: Fetched::NotFetched };
        self.call_with(|_| all.map(unread).into()).await
    }
}
