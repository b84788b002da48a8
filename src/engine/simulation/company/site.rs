//! One of the company's accounts: what it has, what each thing has really done, and the harm that came to it.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;

use super::cluster::Deployed;
use super::habits::{Plan, Use, bucket_of, is_in_hours};
use super::hosts::Files;
use super::inventory::Row;
use crate::domain::host::Reply;
use crate::domain::kind::Kind;
use crate::domain::kinds::instance::data::State;
use crate::domain::kinds::instance::signals::Source;
use crate::domain::kinds::notebook::data::Status;
use crate::domain::kinds::other::data::OtherSpend;
use crate::domain::series::BUCKET;
use crate::domain::time::{HOUR, Span, Time, WEEK};
use crate::engine::simulation::world::World;
use crate::sample::NOW;

/// gpusweep-agent reaches every instance and notebook then.
pub const ROLLOUT: Time = Time::from_unix(NOW.unix() + WEEK.as_seconds());
/// A snapshot's price, as a share of a gp3 volume's.
const SNAPSHOT_SHARE: f64 = 0.05 / 0.08;
/// The bucket's lifecycle rule removes a deleted object's version after this long.
const OLD_VERSIONS_LAST: Span = WEEK;

#[derive(Default)]
pub struct Site {
    pub assets: BTreeMap<String, Asset>,
    /// By the name that its metrics bear. A group's members each have their own.
    pub machines: BTreeMap<String, Machine>,
    pub workloads: BTreeMap<String, Deployed>,
    pub other_spend: Vec<OtherSpend>,
    /// The answer to each command, and when it is ready.
    pub commands: BTreeMap<String, (Time, Reply)>,
    pub harm: Vec<(Time, Harm, String)>,
    no_capacity_until: BTreeMap<String, Time>,
}

pub struct Asset {
    pub kind: Kind,
    pub row: Row,
    pub hourly_usd: f64,
    pub gpus: u32,
    pub zone: TimeZone,
    pub plan: Plan,
    /// Whether a person is there, who starts it if it is off.
    pub is_attended: bool,
    /// Whether someone has wanted it, and not had it, since it was last up.
    pub is_missed: bool,
    pub last_up_at: Time,
}

#[derive(Clone)]
pub struct Machine {
    pub gpus: u32,
    /// What publishes its GPUs' metrics before the rollout, and after it too.
    pub exporter: Option<Source>,
    pub files: Option<Files>,
    /// For each bucket. `None` while it was off.
    pub uses: Vec<Option<Use>>,
    pub upkeep_until: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::VariantArray)]
pub enum Harm {
    #[strum(to_string = "Work interrupted, or kept from starting")]
    Interrupted,
    #[strum(to_string = "Stops that lost files")]
    FilesLost,
    #[strum(to_string = "Found off in working hours")]
    OffInHours,
    #[strum(to_string = "Found off at other times")]
    OffOutOfHours,
}

impl Machine {
    pub fn new(gpus: u32, plan: &Plan) -> Self {
        let uses = plan.before(NOW).iter().copied().map(Some).collect();
        Self { gpus, exporter: None, files: None, uses, upkeep_until: NOW }
    }

    fn record(&mut self, wanted: Use, is_up: bool, now: Time) {
        self.uses.resize(bucket_of(now), None);
        if is_up && self.uses.last() == Some(&None) {
            self.upkeep_until = now + BUCKET + self.files.map_or(Span::ZERO, Files::time_to_copy);
        }
        if let Some(files) = self.files.as_mut().filter(|_| is_up && wanted.is_work()) {
            files.saved_at = None;
        }
        self.uses.push(is_up.then_some(if wanted == Use::Idle && now < self.upkeep_until {
            Use::Upkeep
        } else {
            wanted
        }));
    }
}

impl World {
    pub fn site(&mut self) -> &mut Site {
        self.site.as_mut().unwrap()
    }

    /// Of the company's starts, one in fifty finds none for an hour.
    pub fn finds_capacity(&mut self, id: &str) -> bool {
        let Some(site) = &mut self.site else { return true };
        let until = site.no_capacity_until.remove(id).or_else(|| (self.rng.f64() < 0.02).then(|| self.now + HOUR));
        site.no_capacity_until.extend(until.filter(|until| self.now < *until).map(|until| (id.to_owned(), until)));
        !site.no_capacity_until.contains_key(id)
    }

    /// Everyone does what they had planned for this bucket, or finds that they cannot.
    pub fn pass_a_bucket(&mut self) {
        let (now, mut assets) = (self.now, std::mem::take(&mut self.site().assets));
        for (id, asset) in &mut assets {
            let wanted = asset.plan.at(now);
            // Storage is in use elsewhere until it is left behind.
            let is_elsewhere = wanted.is_work() && asset.row == Row::Storage;
            if wanted.is_work() && !is_elsewhere {
                self.want(id, asset);
            }
            let is_up = is_elsewhere || self.is_up(id, asset.kind);
            asset.is_missed &= wanted.is_work() && !is_up;
            if is_up {
                asset.last_up_at = now;
            }
            let members = self.groups.get(id).map(|group| group.state.members.iter().map(|member| member.id.clone()));
            for name in members.map_or_else(|| vec![id.clone()], Vec::from_iter) {
                let is_running = self.instances.get(&name).map_or(is_up, |instance| instance.is_running());
                let launched = || Machine { gpus: 1, exporter: None, files: None, uses: Vec::new(), upkeep_until: now };
                self.site().machines.entry(name).or_insert_with(launched).record(wanted, is_running, now);
            }
        }
        self.site().assets = assets;
    }

    fn want(&mut self, id: &str, asset: &mut Asset) {
        if self.queues.contains_key(id) && self.endpoints.contains_key(id) {
            return self.send_request(id);
        }
        if self.is_up(id, asset.kind) {
            return;
        }
        let now = self.now;
        let harm = match asset.is_attended && !asset.plan.at(now - BUCKET).is_work() {
            false => Harm::Interrupted,
            true if is_in_hours(&asset.zone, now) => Harm::OffInHours,
            true => Harm::OffOutOfHours,
        };
        if !std::mem::replace(&mut asset.is_missed, true) {
            self.site().harm.push((now, harm, id.to_owned()));
        }
        if asset.is_attended && self.finds_capacity(id) {
            self.take_up(id);
        }
    }

    fn is_up(&self, id: &str, kind: Kind) -> bool {
        let site = self.site.as_ref().unwrap();
        match kind {
            Kind::Workload => site.workloads[id].suspended_at.is_none(),
            Kind::Other => true,
            Kind::Volume => self.volumes.contains_key(id),
            Kind::Checkpoint => {
                self.objects.range(format!("{}/", key_of(id))..format!("{}0", key_of(id))).next().is_some()
            }
            _ => self.is_in_service(id),
        }
    }

    /// The share of its usual price that it costs now, and whether that is only what its undo needs.
    pub fn billed(&self, id: &str, asset: &Asset) -> (f64, bool) {
        let site = self.site.as_ref().unwrap();
        let bills = |id: &str| matches!(self.state_of(id), State::Running | State::Pending);
        let whole = |is_billed: bool| (f64::from(u8::from(is_billed)), false);
        match asset.kind {
            Kind::Instance if bills(id) => whole(true),
            Kind::Instance => (site.machines[id].files.map_or(0.0, Files::hourly_usd_in_s3) / asset.hourly_usd, true),
            Kind::Group => {
                let running = self.groups[id].state.members.iter().filter(|member| bills(&member.id));
                (running.count() as f64 / f64::from(asset.gpus), false)
            }
            Kind::Notebook => whole(self.notebooks[id].status() != Status::Stopped),
            Kind::Endpoint => whole(self.endpoints.get(id).is_some_and(|detail| detail.instance_count() > 0)),
            Kind::Workload => whole(site.workloads[id].has_node(self.now)),
            _ if self.is_up(id, asset.kind) => whole(true),
            Kind::Volume if self.snapshots.iter().any(|snapshot| snapshot.volume_id == id) => (SNAPSHOT_SHARE, true),
            Kind::Checkpoint if self.now - asset.last_up_at < OLD_VERSIONS_LAST => (1.0, true),
            _ => whole(false),
        }
    }
}

pub fn key_of(checkpoint: &str) -> &str {
    checkpoint.splitn(4, '/').last().unwrap()
}
