//! What the company has. Each row is filled until it has its share of the last week's idle dollars.

use fastrand::Rng;
use jiff::civil::Weekday;
use jiff::tz::TimeZone;
use serde_json::json;
use strum::VariantArray;

use super::cluster::{self, Deployed, NAMESPACE};
use super::habits::{Plan, START, Use};
use super::hosts::Files;
use super::site::{Asset, Machine, Site, key_of};
use crate::domain::catalog::{self, HOURS_A_MONTH};
use crate::domain::kind::Kind;
use crate::domain::kinds::checkpoint::data::Object as S3Object;
use crate::domain::kinds::group::data::Group;
use crate::domain::kinds::instance::signals::Source;
use crate::domain::kinds::other::data::{OtherSpend, SpendKind};
use crate::domain::kinds::volume::data::Volume;
use crate::domain::kinds::workload::gitops::ARGO_TRACKING_ID;
use crate::domain::kinds::workload::objects::Object;
use crate::domain::scope::Scope;
use crate::domain::series::BUCKET;
use crate::domain::tags::{TIMEZONE, Tags};
use crate::domain::time::{HOUR, Span, Time, WEEK};
use crate::engine::simulation::queues::Settings;
use crate::engine::simulation::world::{BUCKET as S3_BUCKET, FILES, World};
use crate::sample::NOW;

const REGION: &str = "us-east-1";
/// Each account's people are in one.
const ZONES: [&str; 3] = ["Europe/London", "America/New_York", "America/Los_Angeles"];
const TYPES: [&str; 7] =
    ["g5.xlarge", "g5.2xlarge", "g4dn.xlarge", "g6.xlarge", "g5.4xlarge", "g6e.xlarge", "g5.12xlarge"];
/// The simulation's endpoints and notebooks all have this.
const HOSTED: &str = "ml.g5.xlarge";
const MEMBER: &str = "g5.xlarge";
/// Something was forgotten at any time in so many weeks before the end, and storage in so many.
const FORGOTTEN_WITHIN: Span = Span::days(8 * 7);
const STORED_WITHIN: Span = Span::days(26 * 7);
/// A week's, for each person.
const IDLE_USD_A_PERSON: f64 = 300.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, VariantArray)]
pub enum Row {
    #[strum(to_string = "Machines in daily use")]
    Daily,
    #[strum(to_string = "Forgotten machines")]
    Forgotten,
    #[strum(to_string = "Kubernetes workloads")]
    Workloads,
    Endpoints,
    #[strum(to_string = "Auto Scaling groups")]
    Groups,
    #[strum(to_string = "HyperPod, Studio and Slurm")]
    NoLever,
    Notebooks,
    #[strum(to_string = "Volumes and checkpoints")]
    Storage,
    Prepaid,
    /// None of its time counts as idle.
    #[strum(to_string = "Real work")]
    Work,
}

impl Row {
    /// Of the idle dollars. The last two are on top.
    pub fn share(self) -> f64 {
        match self {
            Self::Daily => 0.25,
            Self::Forgotten | Self::Workloads => 0.2,
            Self::Endpoints => 0.12,
            Self::Groups | Self::Prepaid => 0.1,
            Self::NoLever => 0.05,
            Self::Notebooks | Self::Storage => 0.04,
            Self::Work => 1.0,
        }
    }
}

pub struct Inventory {
    pub worlds: Vec<World>,
    /// What is yet to be left behind, with the time and the account.
    pub storage: Vec<(Time, usize, String)>,
    pub people: usize,
    rng: Rng,
    end: Time,
    /// The row that is being filled, and the account whose turn it is.
    row: Row,
    account: usize,
    count: usize,
    instances: usize,
}

fn hourly_usd(instance_type: &str) -> f64 {
    catalog::shape(instance_type).unwrap().monthly_usd(REGION).unwrap() / HOURS_A_MONTH
}

fn gpus(instance_type: &str) -> u32 {
    catalog::shape(instance_type).unwrap().cards as u32
}

impl Inventory {
    pub fn new(idle_usd: f64, end: Time) -> Self {
        let world = |number: u64| {
            let scope = Scope { account: number.to_string().repeat(12), region: REGION.to_owned() };
            let mut world = World::new(scope, number);
            (world.site, world.member_type) = (Some(Site::default()), MEMBER);
            world
        };
        let (worlds, people) = ([1, 2, 3].map(world).into(), (idle_usd / IDLE_USD_A_PERSON) as usize / 3 * 3);
        let rng = Rng::with_seed(0);
        let mut all =
            Self { worlds, storage: Vec::new(), people, rng, end, row: Row::Daily, account: 0, count: 0, instances: 0 };
        for row in Row::VARIANTS.iter().copied() {
            for number in 0.. {
                (all.row, all.account) = (row, number % ZONES.len());
                all.add(number);
                if all.weekly_usd(row) >= row.share() * idle_usd {
                    break;
                }
            }
        }
        all
    }

    pub fn assets(&self) -> impl Iterator<Item = &Asset> {
        self.worlds.iter().flat_map(|world| world.site.as_ref().unwrap().assets.values())
    }

    /// Of the last week, with nothing switched off. The busy hours of every row are real work.
    pub fn weekly_usd(&self, row: Row) -> f64 {
        let of_asset = |asset: &Asset| {
            let week = &asset.plan.before(self.end)[asset.plan.before(self.end - WEEK).len()..];
            let idle = week.iter().filter(|wanted| !wanted.is_work()).count();
            let buckets = match row {
                Row::Work if asset.row == Row::Work => week.len(),
                Row::Work if ![Row::Storage, Row::Prepaid].contains(&asset.row) => week.len() - idle,
                _ => idle * usize::from(asset.row == row),
            };
            asset.hourly_usd * BUCKET.times(buckets).as_seconds() as f64 / HOUR.as_seconds() as f64
        };
        self.assets().map(of_asset).sum()
    }

    fn add(&mut self, number: usize) {
        let (end, zone, any_type) = (self.end, self.zone(), TYPES[self.rng.usize(..TYPES.len())]);
        // The accounts take turns, so this counts within one.
        let turn = number / ZONES.len();
        match self.row {
            Row::Daily => {
                let plan = Plan::daily(&mut self.rng, &zone, end);
                let id = self.add_instance(any_type, plan, !(number + turn).is_multiple_of(3));
                self.attend(&id, number);
            }
            Row::Forgotten => {
                let plan = self.forgotten();
                let id = self.add_instance(any_type, plan, number.is_multiple_of(2));
                if number % 10 == 4 {
                    self.tags(&id).0.remove("owner");
                }
            }
            Row::Workloads => {
                let plan = self.forgotten();
                self.add_workload(any_type, plan, number % 5 == 2);
            }
            Row::Endpoints => {
                let plan = self.forgotten();
                let id = self.add_endpoint(number + turn, plan);
                if number % 5 == 2 {
                    self.tags(&id).0.insert("aws:cloudformation:stack-name".to_owned(), id.clone());
                }
            }
            Row::Groups => {
                let plan = self.forgotten();
                self.add_group(2 + number as u32 % 2, plan);
            }
            Row::NoLever => self.add_without_a_lever(number),
            Row::Notebooks => {
                let is_daily = number.is_multiple_of(2);
                let plan = if is_daily { Plan::daily(&mut self.rng, &zone, end) } else { self.forgotten() };
                let id = self.name("notebook");
                self.world().add_notebook(&id);
                self.enter(&id, Kind::Notebook, hourly_usd(HOSTED), 1, plan);
                if is_daily {
                    self.attend(&id, self.people - 3 - 3 * (turn % (self.people / 3)) + self.account);
                }
            }
            Row::Storage => self.add_storage(number),
            Row::Prepaid => {
                let plan = self.forgotten();
                let id = self.add_instance("g5.12xlarge", plan, false);
                self.world().instances.get_mut(&id).unwrap().setup.reservation = Some(format!("cr-{number}"));
            }
            Row::Work => self.add_work(number, any_type),
        }
    }

    fn add_work(&mut self, number: usize, any_type: &'static str) {
        let (end, zone, busy) = (self.end, self.zone(), Plan::always(Use::Gpu, self.end));
        match number % 10 {
            0 => {
                let is_due = |day| number.is_multiple_of(20) || ![Weekday::Saturday, Weekday::Sunday].contains(&day);
                self.add_instance(any_type, Plan::scheduled(&zone, end, is_due), true);
            }
            1 => drop(self.add_endpoint(0, Plan::scheduled(&zone, end, |day| day == Weekday::Wednesday))),
            2 => {
                let cluster = self.name("ray");
                let head = self.add_instance(MEMBER, Plan::always(Use::Directing, end), false);
                for (id, role) in [(head, "head"), (self.add_instance(any_type, busy, true), "worker")] {
                    let own = Tags::from_iter([("ray-cluster-name", cluster.as_str()), ("ray-node-type", role)]);
                    self.tags(&id).0.extend(own.0);
                }
            }
            3 | 4 => {
                let plan = Plan::training(&mut self.rng, HOUR.times(14), end);
                self.add_instance(any_type, plan, true);
            }
            5 => self.add_workload(any_type, busy, false),
            6 => drop(self.add_endpoint(number / 10, busy)),
            7 => self.add_group(2, busy),
            _ => {
                let plan = Plan::training(&mut self.rng, Span::ZERO, end);
                self.add_instance("g5.12xlarge", plan, true);
            }
        }
    }

    fn add_instance(&mut self, instance_type: &str, plan: Plan, has_files: bool) -> String {
        let id = self.name("i");
        self.world().add_instance(&id, instance_type, &[]);
        self.world().instances.get_mut(&id).unwrap().launched_at = START;
        self.enter(&id, Kind::Instance, hourly_usd(instance_type), gpus(instance_type), plan);
        let (exporter, gb) = (self.exporter(), [2, 20, 60, 120][self.rng.usize(..4)]);
        let machine = self.world().site().machines.get_mut(&id).unwrap();
        (machine.exporter, machine.files) = (exporter, has_files.then_some(Files { gb, saved_at: None }));
        id
    }

    fn add_workload(&mut self, node_type: &'static str, plan: Plan, is_in_git: bool) {
        let name = self.name("model");
        let (id, object) = (cluster::id_of(&name), Object::sample("Deployment", NAMESPACE, &name, Tags::default()));
        let deployed = Deployed { object, node_type, gpus: gpus(node_type), suspended_at: None };
        self.enter(&id, Kind::Workload, hourly_usd(node_type), gpus(node_type), plan);
        if is_in_git {
            self.tags(&id).0.insert(ARGO_TRACKING_ID.to_owned(), format!("{name}:apps/Deployment:{NAMESPACE}/{name}"));
        }
        // People of every zone share the first account's cluster.
        let (asset, machine) = (self.world().site().assets.remove(&id), self.world().site().machines.remove(&id));
        let (tags, first) = (self.world().tags.remove(&id), &mut self.worlds[0]);
        first.tags.extend(tags.map(|tags| (id.clone(), tags)));
        first.site().assets.extend(asset.map(|asset| (id.clone(), asset)));
        first.site().machines.extend(machine.map(|machine| (id.clone(), machine)));
        first.site().workloads.insert(id, deployed);
    }

    /// Plain, asynchronous and with a component, in turn.
    fn add_endpoint(&mut self, number: usize, plan: Plan) -> String {
        let (id, world) = (self.name("endpoint"), self.world());
        match number % 3 {
            0 => world.add_endpoint(&id, "team"),
            _ => drop(world.add_queue(&id, 1, Settings::default())),
        }
        if number % 3 == 2 {
            let detail = world.endpoints.get_mut(&id).unwrap();
            let scaling = json!({ "Status": "ENABLED", "MinInstanceCount": 0 });
            let variant = json!({ "VariantName": "main", "InstanceType": HOSTED, "ManagedInstanceScaling": scaling });
            detail.config.as_mut().unwrap().0 = json!({ "ProductionVariants": [variant] });
            detail.variants[0].models.clear();
        }
        self.enter(&id, Kind::Endpoint, hourly_usd(HOSTED), 1, plan);
        id
    }

    fn add_group(&mut self, size: u32, plan: Plan) {
        let id = self.name("group");
        self.world()
            .add_group(Group { name: id.clone(), min: size, desired: size, max: 2 * size, ..Group::default() }, false);
        for member in self.world().groups[&id].in_service() {
            let machine = Machine { exporter: self.exporter(), ..Machine::new(1, &plan) };
            self.world().instances.get_mut(&member).unwrap().launched_at = START;
            self.world().site().machines.insert(member, machine);
        }
        self.enter(&id, Kind::Group, hourly_usd(MEMBER) * f64::from(size), size, plan);
    }

    fn add_without_a_lever(&mut self, number: usize) {
        let plan = Plan::always(Use::Idle, self.end);
        let Some(place) = [SpendKind::HyperpodCluster, SpendKind::StudioApp].get(number % 3).copied() else {
            let id = self.add_instance(MEMBER, plan, false);
            let slurm = [("parallelcluster:cluster-name", "slurm"), ("parallelcluster:node-type", "Compute")];
            return self.tags(&id).0.extend(Tags::from_iter(slurm).0);
        };
        let id = self.name("other");
        self.enter(&id, Kind::Other, hourly_usd(HOSTED), 1, plan);
        let (tags, fleet) = (self.tags(&id).clone(), vec![(HOSTED.to_owned(), 1)]);
        self.world().site().other_spend.push(OtherSpend { place, id, since: Some(START), fleet, tags });
    }

    /// Volumes of 2 TiB, and now and then a run of six checkpoints of 3 TB, of which the last is wanted.
    fn add_storage(&mut self, number: usize) {
        let left_at = self.end - Span::seconds(self.rng.i64(0..STORED_WITHIN.as_seconds()));
        let (ids, kind, monthly_usd) = match number % 4 {
            0 => {
                let run = self.name("run");
                self.account = ZONES.len() - 1;
                let steps = (1..=6).map(|step| format!("s3://{S3_BUCKET}/scratch/{run}/checkpoint-{step}"));
                (Vec::from_iter(steps), Kind::Checkpoint, 3.0 * 1024.0 * 0.023)
            }
            _ => (vec![self.name("vol")], Kind::Volume, 2048.0 * 0.08),
        };
        let owner = self.any_owner();
        for id in ids {
            self.storage.push((left_at, self.account, id.clone()));
            if !id.ends_with("checkpoint-6") {
                self.enter(&id, kind, monthly_usd / HOURS_A_MONTH, 0, Plan::forgotten_at(left_at, self.end));
                self.tags(&id).0.insert("owner".to_owned(), owner.clone());
            }
        }
    }

    fn enter(&mut self, id: &str, kind: Kind, hourly_usd: f64, gpus: u32, plan: Plan) {
        let (row, zone, owner) = (self.row, self.zone(), self.any_owner());
        *self.tags(id) = Tags::from_iter([("owner", owner.as_str()), (TIMEZONE, ZONES[self.account])]);
        let site = self.world().site();
        site.machines.insert(id.to_owned(), Machine::new(gpus, &plan));
        let asset =
            Asset { kind, row, hourly_usd, gpus, zone, plan, is_attended: false, is_missed: false, last_up_at: NOW };
        site.assets.insert(id.to_owned(), asset);
    }

    fn attend(&mut self, id: &str, person: usize) {
        let owner = format!("person-{}", person % self.people);
        self.tags(id).0.insert("owner".to_owned(), owner);
        self.world().site().assets.get_mut(id).unwrap().is_attended = true;
    }

    fn forgotten(&mut self) -> Plan {
        Plan::forgotten_at(self.end - Span::seconds(self.rng.i64(0..FORGOTTEN_WITHIN.as_seconds())), self.end)
    }

    /// Of ten instances, four publish to Prometheus, three to CloudWatch, and three nothing.
    fn exporter(&mut self) -> Option<Source> {
        self.instances += 1;
        match self.instances * 7 % 10 {
            0..4 => Some(Source::DcgmExporter),
            4..7 => Some(Source::CloudwatchAgent),
            _ => None,
        }
    }

    fn any_owner(&mut self) -> String {
        format!("person-{}", 3 * self.rng.usize(..self.people / 3) + self.account)
    }

    fn name(&mut self, prefix: &str) -> String {
        self.count += 1;
        format!("{prefix}-{:08}", self.count)
    }

    fn zone(&self) -> TimeZone {
        TimeZone::get(ZONES[self.account]).unwrap()
    }

    fn world(&mut self) -> &mut World {
        &mut self.worlds[self.account]
    }

    fn tags(&mut self, id: &str) -> &mut Tags {
        self.world().tags.entry(id.to_owned()).or_default()
    }
}

impl World {
    /// A volume is detached, or a checkpoint written.
    pub fn leave_behind(&mut self, id: &str, at: Time) {
        if id.starts_with("vol-") {
            return drop(self.volumes.insert(id.to_owned(), Volume::orphaned(id, "gp3", 2048)));
        }
        let step: usize = id.rsplit('-').next().unwrap().parse().unwrap();
        for key in FILES.map(|file| format!("{}/{file}", key_of(id))) {
            let size = if key.ends_with(".json") { 2 } else { 3 << 39 };
            self.objects.insert(key.clone(), S3Object::aged(&key, size, NOW - at + HOUR.times(6 - step)));
        }
    }
}
