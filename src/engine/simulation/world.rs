//! One small account, whose owners use, tag and restart things at random.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::company::site::Site;
use super::groups::ScalingGroup;
use super::lagging::LONGEST_STALE_READ;
use super::lives::Lives;
use super::notebooks::HostedNotebook;
use super::queues::Queue;
use crate::domain::kind::Kind;
use crate::domain::kinds::checkpoint::data::Object;
use crate::domain::kinds::endpoint::data::{Detail, Endpoint, IN_SERVICE};
use crate::domain::kinds::instance::data::{Instance, Setup, State};
use crate::domain::kinds::notebook::data::Status;
use crate::domain::kinds::volume::data::{Snapshot, SnapshotState, Volume};
use crate::domain::scope::Scope;
use crate::domain::tags::{KEEP, Tags};
use crate::domain::time::{Span, Time};
use crate::sample::NOW;

pub const BUCKET: &str = "runs";
pub const SMALL: &str = "p3.2xlarge";
/// A box of this type works on one of its eight GPUs.
pub const OVERSIZED: &str = "p3.16xlarge";
pub const FILES: [&str; 3] = ["model.safetensors", "optimizer.pt", "trainer_state.json"];
/// The step of every run's last checkpoint.
pub const LAST_STEP: i64 = 9;

pub struct World {
    pub scope: Scope,
    pub now: Time,
    pub rng: Rng,
    /// In a storm AWS is slow, short of capacity and stale in its reads, and what it has begun can fail.
    pub is_stormy: bool,
    /// The share of changes that fail in a storm, and of those whose replies are lost, whatever the caller's luck.
    pub failing_changes: f64,
    pub instances: BTreeMap<String, Instance>,
    pub endpoints: BTreeMap<String, Detail>,
    /// The scaling of those endpoints that are asynchronous.
    pub queues: BTreeMap<String, Queue>,
    pub groups: BTreeMap<String, ScalingGroup>,
    pub notebooks: BTreeMap<String, HostedNotebook>,
    pub volumes: BTreeMap<String, Volume>,
    pub snapshots: Vec<Snapshot>,
    /// The snapshot that each restored volume came from, and the volume that it stands for.
    pub origins: BTreeMap<String, (String, String)>,
    pub objects: BTreeMap<String, Object>,
    /// Those under a delete marker.
    pub deleted_objects: BTreeMap<String, Object>,
    /// Every resource's tags, by its id. A checkpoint's are on all its objects.
    pub tags: BTreeMap<String, Tags>,
    /// When each resource did work.
    pub work: BTreeMap<String, BTreeSet<Time>>,
    /// When each resource's owner last did anything to it.
    pub touched_at: BTreeMap<String, Time>,
    /// Instances that AWS always refuses to stop.
    pub unstoppable: BTreeSet<String>,
    /// What an `off-hours` rule stops, each with its owner's offset from UTC.
    pub desks: BTreeMap<String, Span>,
    /// Those that are off because their owners stopped them.
    pub stopped_by_owner: BTreeSet<String>,
    /// The type that each instance was launched as.
    pub first_types: BTreeMap<String, String>,
    /// Where these are given, metrics come from them and not from `work`.
    pub lives: Option<Lives>,
    /// Where it is one of the company's accounts.
    pub site: Option<Site>,
    /// What its groups launch.
    pub member_type: &'static str,
    /// When what AWS has begun on each resource will end.
    settles_at: BTreeMap<String, Time>,
    /// What a read may still show of an instance, and until when.
    stale: BTreeMap<String, (Instance, Time)>,
}

pub fn checkpoint_of(key: &str) -> String {
    format!("s3://{BUCKET}/{}", key.rsplit_once('/').map_or(key, |(folder, _)| folder))
}

pub fn kind_of(id: &str) -> Kind {
    match id.split(['-', ':']).next() {
        Some("i") => Kind::Instance,
        Some("group") => Kind::Group,
        Some("notebook") => Kind::Notebook,
        Some("vol") => Kind::Volume,
        Some("s3") => Kind::Checkpoint,
        _ => Kind::Endpoint,
    }
}

pub fn idle_endpoint(name: &str) -> Detail {
    Endpoint::idle(name, "ml.g5.xlarge", 1).detail.known().unwrap().clone()
}

impl World {
    pub fn new(scope: Scope, seed: u64) -> Self {
        Self {
            scope,
            now: NOW,
            rng: Rng::with_seed(seed),
            is_stormy: false,
            failing_changes: 0.0,
            instances: BTreeMap::new(),
            endpoints: BTreeMap::new(),
            queues: BTreeMap::new(),
            groups: BTreeMap::new(),
            notebooks: BTreeMap::new(),
            volumes: BTreeMap::new(),
            snapshots: Vec::new(),
            origins: BTreeMap::new(),
            objects: BTreeMap::new(),
            deleted_objects: BTreeMap::new(),
            tags: BTreeMap::new(),
            work: BTreeMap::new(),
            touched_at: BTreeMap::new(),
            unstoppable: BTreeSet::new(),
            desks: BTreeMap::new(),
            stopped_by_owner: BTreeSet::new(),
            first_types: BTreeMap::new(),
            lives: None,
            site: None,
            member_type: SMALL,
            settles_at: BTreeMap::new(),
            stale: BTreeMap::new(),
        }
    }

    /// The owners remove all that they have. gpusweep's snapshots stay.
    pub fn clear(&mut self) {
        let snapshots = std::mem::take(&mut self.snapshots);
        *self = Self { now: self.now, snapshots, ..Self::new(self.scope.clone(), self.rng.u64(..)) };
    }

    /// Of its groups, notebooks and endpoints.
    pub fn keep_only(&mut self, id: &str) {
        self.groups.retain(|name, _| name == id);
        self.notebooks.retain(|name, _| name == id);
        self.endpoints.retain(|name, _| name == id);
        self.queues.retain(|name, _| name == id);
        self.desks.retain(|name, _| name == id);
        self.instances.retain(|member, _| self.groups.values().any(|own| own.state.member(member).is_some()));
    }

    pub fn add_instance(&mut self, id: &str, instance_type: &str, teams: &[&str]) {
        let launched_at = self.now - Span::days(9);
        let (tags, setup) = (Tags::default(), Setup::default());
        let instance = Instance::new(id.to_owned(), instance_type.to_owned(), State::Running, launched_at, tags, setup);
        self.instances.insert(id.to_owned(), instance);
        self.first_types.insert(id.to_owned(), instance_type.to_owned());
        self.tags.insert(id.to_owned(), teams.iter().map(|team| (*team, "ours")).collect());
        if instance_type == OVERSIZED {
            self.work.entry(id.to_owned()).or_default().insert(self.now - Span::minutes(90));
        }
    }

    pub fn add_endpoint(&mut self, name: &str, team: &str) {
        self.endpoints.insert(name.to_owned(), idle_endpoint(name));
        self.tags.insert(name.to_owned(), Tags::from_iter([(team, "ours")]));
    }

    pub fn add_volume(&mut self, id: &str) {
        self.volumes.insert(id.to_owned(), Volume::orphaned(id, "gp3", 100));
    }

    pub fn add_run(&mut self, name: &str, checkpoints: i64) {
        for step in LAST_STEP + 1 - checkpoints..=LAST_STEP {
            for key in FILES.map(|file| format!("{name}/checkpoint-{step}/{file}")) {
                self.objects.insert(key.clone(), Object::aged(&key, 1 << 20, Span::days(60 - step)));
            }
        }
    }

    pub fn ids(&self) -> Vec<String> {
        let checkpoints: BTreeSet<String> = self.objects.keys().map(|key| checkpoint_of(key)).collect();
        self.instances
            .keys()
            .chain(self.endpoints.keys())
            .chain(self.volumes.keys())
            .cloned()
            .chain(checkpoints)
            .collect()
    }

    pub fn tags_of(&self, id: &str) -> Tags {
        self.tags.get(id).cloned().unwrap_or_default()
    }

    pub fn state_of(&self, id: &str) -> State {
        self.instances[id].state
    }

    pub fn is_kept(&self, id: &str) -> bool {
        self.tags_of(id).exact(KEEP).is_some()
    }

    /// Whether its owner has it, or is about to.
    pub fn is_in_service(&self, id: &str) -> bool {
        match kind_of(id) {
            Kind::Instance => matches!(self.instances[id].state, State::Running | State::Pending),
            Kind::Endpoint => self.endpoints.get(id).is_some_and(|detail| detail.status != "Deleting"),
            Kind::Group => self.groups[id].on_standby().is_empty(),
            Kind::Notebook => matches!(self.notebooks[id].status(), Status::InService | Status::Pending),
            Kind::Volume => self.volumes.contains_key(id) || self.origins.values().any(|(_, old)| old == id),
            _ => self.objects.keys().filter(|key| checkpoint_of(key) == id).count() == FILES.len(),
        }
    }

    pub fn chance_in_a_storm(&mut self, share: f64) -> bool {
        self.is_stormy && self.rng.f64() < share
    }

    /// How long a change takes: up to `usual`, and sometimes up to `in_a_storm`.
    pub fn transition(&mut self, usual: Span, in_a_storm: Span) -> Span {
        let longest = if self.chance_in_a_storm(0.4) { in_a_storm } else { usual };
        Span::seconds(self.rng.i64(2..longest.as_seconds()))
    }

    /// AWS takes its time over what has just been asked of this resource.
    pub fn begin_transition(&mut self, id: &str) {
        let length = self.transition(Span::seconds(12), Span::minutes(25));
        self.settles_at.insert(id.to_owned(), self.now + length);
    }

    /// For a while, reads may show the instance as it was before the change.
    pub fn change_instance(&mut self, id: &str) -> &mut Instance {
        if self.chance_in_a_storm(0.5) {
            let until = self.now + Span::seconds(self.rng.i64(1..LONGEST_STALE_READ));
            self.stale.insert(id.to_owned(), (self.instances[id].clone(), until));
        }
        self.instances.get_mut(id).unwrap()
    }

    pub fn describe(&mut self, id: &str) -> Instance {
        let stale = self.stale.get(id).filter(|(_, until)| self.now < *until && self.rng.f64() < 0.7);
        Instance { tags: self.tags_of(id), ..stale.map_or(&self.instances[id], |(earlier, _)| earlier).clone() }
    }

    /// What AWS had begun, and has had the time for, it finishes.
    pub fn advance_to(&mut self, now: Time) {
        self.now = now;
        for (id, _) in Vec::from_iter(self.settles_at.extract_if(.., |_, at| *at <= now)) {
            let fails = self.chance_in_a_storm(0.25);
            if let Some(instance) = self.instances.get_mut(&id) {
                if instance.state == State::Pending && fails {
                    instance.setup.stop_reason = Some("Server.InternalError".to_owned());
                }
                instance.state = match instance.state {
                    State::Pending if !fails => State::Running,
                    State::Pending | State::Stopping => State::Stopped,
                    state => state,
                };
            } else if let Some(snapshot) = self.snapshots.iter_mut().find(|snapshot| snapshot.id == id) {
                snapshot.state = if fails { SnapshotState::Failed } else { SnapshotState::Completed };
            } else if self.is_in_service(&id) {
                self.endpoints.entry(id).and_modify(|detail| IN_SERVICE.clone_into(&mut detail.status));
            } else {
                self.endpoints.remove(&id);
            }
        }
        self.control_groups();
        self.settle_notebooks();
        self.scale_queues();
    }

    pub fn let_owners_act(&mut self) {
        for id in self.ids().into_iter().filter(|id| !self.unstoppable.contains(id)).collect::<Vec<_>>() {
            let is_large =
                self.instances.get(&id).is_some_and(|own| own.instance_type == OVERSIZED && own.is_running());
            let last_work = self.work.get(&id).and_then(BTreeSet::last);
            // The large boxes work every so often, so that they are oversized and not idle.
            let is_due = is_large && last_work.is_none_or(|at| self.now - *at > Span::hours(4));
            match self.rng.u32(..100) {
                _ if is_due => self.take_up(&id),
                0 => drop(self.touch(&id).0.insert(KEEP.to_owned(), "true".to_owned())),
                1..20 if self.is_kept(&id) => drop(self.touch(&id).0.remove(KEEP)),
                20..24 => self.take_up(&id),
                _ => {}
            }
        }
    }

    /// Its owner starts it if it is stopped, and uses it if it is up.
    pub fn take_up(&mut self, id: &str) {
        self.touch(id);
        self.stopped_by_owner.remove(id);
        match kind_of(id) {
            Kind::Group => return self.groups[id].in_service().iter().take(1).for_each(|member| self.take_up(member)),
            Kind::Notebook if !self.set_notebook(id, Status::InService) => return,
            Kind::Endpoint if self.queues.contains_key(id) => self.send_request(id),
            _ => {}
        }
        if let Some(group) = self.group_of(id) {
            self.touch(&group);
            if self.instances[id].is_running() {
                self.work.entry(group).or_default().insert(self.now);
            }
        }
        match self.instances.get_mut(id) {
            Some(instance) if instance.state == State::Stopped => {
                (instance.state, instance.launched_at, instance.setup.stop_reason) = (State::Running, self.now, None);
            }
            Some(instance) if !instance.is_running() => {}
            _ if kind_of(id) == Kind::Checkpoint => {}
            _ => drop(self.work.entry(id.to_owned()).or_default().insert(self.now)),
        }
    }

    pub fn stop_as_owner(&mut self, id: &str) {
        self.stopped_by_owner.insert(id.to_owned());
        self.instances.get_mut(id).unwrap().state = State::Stopped;
    }

    /// How it stands, for the story of a broken promise.
    pub fn sketch(&self, id: &str) -> Option<String> {
        if let Some(ScalingGroup { state, .. }) = self.groups.get(id) {
            let members =
                state.members.iter().map(|it| format!("{} {:?} {}", it.id, it.lifecycle, self.state_of(&it.id)));
            let members = Vec::from_iter(members).join(", ");
            return Some(format!("{} to {}, {} suspended: {members}", state.min, state.desired, state.suspended.len()));
        }
        if let Some(Queue { settings, .. }) = self.queues.get(id) {
            let (detail, policies) = (&self.endpoints[id], settings.policies.keys());
            let (status, count, alarms) = (&detail.status, detail.instance_count(), settings.alarms.len());
            return Some(format!("{status} {count} in {:?}, {policies:?}, {alarms} alarms", settings.bounds()));
        }
        let instance = self.instances.get(id).map(|own| format!("{} {}", own.state, own.instance_type));
        instance.or_else(|| Some(self.notebooks.get(id)?.status().to_string()))
    }

    pub fn touch(&mut self, id: &str) -> &mut Tags {
        self.touched_at.insert(id.to_owned(), self.now);
        self.tags.entry(id.to_owned()).or_default()
    }
}
