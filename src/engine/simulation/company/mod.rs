//! A whole company under policies/company.yaml, whose owners ignore every message. docs/company.md has its assumptions.

pub mod cluster;
mod habits;
mod hosts;
mod inventory;
pub mod readings;
mod score;
pub mod site;
mod tests;

use std::borrow::Cow;
use std::cell::RefCell;

use futures::future::join;

use self::habits::HOLIDAY;
use self::inventory::{Inventory, Row};
use self::score::Score;
use super::Sim;
use super::groups::Rival;
use super::process::{Luck, Process};
use super::teams::Team;
use super::world::BUCKET as S3_BUCKET;
use crate::domain::kind::Kind;
use crate::domain::policy::{Policy, RuleFilter};
use crate::domain::series::BUCKET;
use crate::domain::time::{DAY, HOUR, Span, Time, WEEK};
use crate::engine::sweep;
use crate::sample::NOW;

pub const RECOMMENDED: &str = include_str!("../../../../policies/company.yaml");
/// The stack's two schedules.
const FREQUENT: [&str; 4] = ["idle", "overdue", "billing", "off-hours"];
const DAILY: [&str; 3] = ["oversized", "orphaned", "stale"];
const NO_CAPACITY: [&str; 2] = ["InsufficientInstanceCapacity", "ResourceLimitExceeded"];
const BETWEEN_SWEEPS: Span = Span::minutes(15);

struct Company {
    sim: Sim,
    team: Team,
    score: RefCell<Score>,
    end: Time,
}

/// `idle_usd` is a week's, and sets the company's size.
fn live(policy: &str, idle_usd: f64, length: Span) -> Score {
    let end = NOW + length;
    let inventory = Inventory::new(idle_usd, end);
    let mut score = Score::default();
    (score.gpus, score.people, score.end) = (inventory.assets().map(|asset| asset.gpus).sum(), inventory.people, end);
    let sim = Sim { inbox: Some(RefCell::default()), ..Sim::new(0, inventory.worlds) };
    // As whoever adopts it would fill in their own.
    let policy = policy.replace("2027-01-01", &HOLIDAY.to_string()).replace("ml-runs", S3_BUCKET);
    let team =
        Team { name: "company", policy: Policy::parse(policy.as_bytes(), "company").unwrap(), scopes: sim.scopes() };
    let company = Company { sim, team, score: RefCell::new(score), end };
    company.sim.timeline.run(Box::pin(join(company.schedules(), company.people(inventory.storage))));

    let Company { sim, score, .. } = company;
    let harm = sim.scopes().into_iter().flat_map(|scope| std::mem::take(&mut sim.world(&scope).site().harm)).collect();
    let mut score = score.into_inner();
    (score.harm, score.messages) = (harm, sim.inbox.unwrap().into_inner());
    score
}

impl Company {
    async fn schedules(&self) {
        while self.sim.now() < self.end {
            let began_at = self.sim.now();
            self.sweep(&FREQUENT).await;
            if began_at - began_at.floor(DAY) == HOUR.times(4) {
                self.sweep(&DAILY).await;
            }
            self.sim.timeline.until(self.sim.now().floor(BETWEEN_SWEEPS) + BETWEEN_SWEEPS).await;
        }
    }

    async fn sweep(&self, conditions: &[&str]) {
        let only = RuleFilter::parse(&Vec::from_iter(conditions.iter().map(|word| (*word).to_owned()))).unwrap();
        let process = Process::new(&self.sim, &self.team, Luck::default());
        let report = sweep::sweep(&process.run(&only, Vec::new())).await;
        let mut score = self.score.borrow_mut();
        let unexpected =
            report.errors.iter().filter(|error| !NO_CAPACITY.iter().any(|code| error.message.contains(code)));
        score.errors.extend(unexpected.map(|error| format!("{}: {error:?}", self.sim.now())));
        if self.sim.now() >= self.end - WEEK - DAY {
            score.see_findings(report.findings.batches().flat_map(Cow::into_owned));
        }
    }

    /// Each bucket is as it is at its middle.
    async fn people(&self, mut storage: Vec<(Time, usize, String)>) {
        let (sim, scopes) = (&self.sim, self.sim.scopes());
        let is_idle_group = |asset: &site::Asset| (asset.kind, asset.row) == (Kind::Group, Row::Groups);
        let scheduled = sim.world(&scopes[0]).site().assets.iter().find(|(_, it)| is_idle_group(it)).unwrap().0.clone();
        let mut at = NOW;
        while at < self.end {
            sim.timeline.until(at + Span::seconds(BUCKET.as_seconds() / 2)).await;
            for (left_at, account, id) in storage.extract_if(.., |(left_at, ..)| *left_at < at + BUCKET) {
                sim.world(&scopes[account]).leave_behind(&id, left_at);
            }
            if at - at.floor(DAY) == HOUR.times(7) {
                sim.world(&scopes[0]).put_capacity_back(&scheduled, Rival::Schedule);
            }
            for scope in &scopes {
                let mut world = sim.world(scope);
                world.pass_a_bucket();
                if at >= self.end - WEEK {
                    self.score.borrow_mut().see_bucket(&world);
                }
            }
            at = at + BUCKET;
        }
    }
}
