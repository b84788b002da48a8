//! SageMaker training jobs, and what each has cost, used and emitted.

use std::collections::BTreeMap;

use serde::Serialize;

use super::attribution::{By, Owned, View};
use super::catalog::{self, HOURS_A_MONTH, Shape};
use super::energy::{self, Draw, EnergySource, Load};
use super::format::{fleet, round};
use super::policy::Attribution;
use super::prices::{Price, PriceSource, Tariff};
use super::report::SCHEMA;
use super::scope::{Problem, Scope};
use super::tags::Tags;
use super::time::{Span, Time};

#[derive(Clone, Debug, PartialEq)]
pub struct TrainingJob {
    pub name: String,
    pub status: String,
    pub fleet: Vec<(String, u32)>,
    pub tags: Tags,
    pub started_at: Option<Time>,
    pub ended_at: Option<Time>,
    /// Less than its age where spot capacity came and went.
    pub trained_for: Option<Span>,
    /// For each machine. SageMaker gives a spot discount by billing fewer seconds.
    pub billed_for: Option<Span>,
    pub spot: bool,
    /// On a training plan, whose price is its own.
    pub is_prepaid: bool,
    /// One machine's mean, summed over its GPUs.
    pub gpu_percent_sum: Option<f64>,
    /// One machine's mean, summed over its cores.
    pub cpu_percent_sum: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct Runs {
    pub schema: u32,
    pub generated_at: Time,
    pub days: u32,
    pub complete: bool,
    pub errors: Vec<Problem>,
    pub notes: Vec<String>,
    pub by: By,
    pub totals: Totals,
    /// The costliest first, as are the jobs.
    pub groups: Vec<Group>,
    pub jobs: Vec<Job>,
}

#[derive(Debug, Serialize)]
pub struct Job {
    pub name: String,
    pub account: String,
    pub region: String,
    pub status: String,
    #[serde(rename = "type")]
    pub instance_type: String,
    pub count: u32,
    pub team: Option<String>,
    pub project: Option<String>,
    pub owner: Option<String>,
    pub use_case: Option<String>,
    pub started_at: Option<Time>,
    pub ended_at: Option<Time>,
    pub hours: f64,
    pub billed_hours: f64,
    pub spot: bool,
    pub cost_usd: Option<f64>,
    pub price_source: Option<PriceSource>,
    pub gpu_use_percent: Option<f64>,
    pub kwh: Option<f64>,
    pub co2e_kg: Option<f64>,
    pub energy_source: Option<EnergySource>,
}

#[derive(Debug, Serialize)]
pub struct Group {
    /// `None` for the jobs that lack the tag.
    pub name: Option<String>,
    pub totals: Totals,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Totals {
    pub jobs: usize,
    pub hours: f64,
    pub cost_usd: f64,
    pub kwh: f64,
    pub co2e_kg: f64,
    pub unpriced: usize,
}

impl TrainingJob {
    pub fn machines(&self) -> u32 {
        self.fleet.iter().map(|(_, count)| *count).fold(0, u32::saturating_add)
    }

    /// The sums cannot be shared out among machines of different types.
    fn load(&self) -> Load {
        let [(name, _)] = self.fleet.as_slice() else { return Load::default() };
        let each = |sum: Option<f64>, units: fn(&Shape) -> f64| {
            Some(sum? / units(catalog::shape(name)?)).filter(|percent| (0.0..=110.0).contains(percent))
        };
        Load {
            gpu_percent: each(self.gpu_percent_sum, |shape| shape.cards.ceil()),
            gpu_watts: None,
            cpu_percent: each(self.cpu_percent_sum, |shape| f64::from(shape.vcpus)),
        }
    }
}

impl Job {
    pub fn of(job: &TrainingJob, scope: &Scope, tariff: Tariff<'_>, attribution: &Attribution, now: Time) -> Self {
        let in_hours = |span: Span| span.as_seconds().max(0) as f64 / 3600.0;
        let age = job.started_at.map(|start| job.ended_at.unwrap_or(now) - start);
        let finished = |span: Option<Span>| span.filter(|_| job.ended_at.is_some());
        let hours = finished(job.trained_for).or(age).map_or(0.0, in_hours);
        let billed_hours = finished(job.billed_for).map_or(hours, in_hours);

        let tariff = if job.spot { Tariff { discount: 0.0, ..tariff } } else { tariff };
        let prices = job.fleet.iter().map(|(name, count)| Some(tariff.training(name)?.times(f64::from(*count))));
        let is_undiscounted_spot = job.spot && finished(job.billed_for).is_none();
        let price = Price::sum(prices, 2).filter(|_| !job.fleet.is_empty());
        let price = price.map(|price| if is_undiscounted_spot || job.is_prepaid { price.as_estimate() } else { price });
        let load = job.load();
        let draw = Draw::of_fleet(&job.fleet, load).filter(|_| !job.fleet.is_empty());
        let kwh = draw.map(|draw| draw.kwh(hours));
        Self {
            name: job.name.clone(),
            account: scope.account.clone(),
            region: scope.region.clone(),
            status: job.status.clone(),
            instance_type: match job.fleet.as_slice() {
                [(name, _)] => name.clone(),
                mixed => fleet(mixed),
            },
            count: job.machines(),
            team: job.tags.first_of(&attribution.team),
            project: job.tags.first_of(&attribution.project),
            owner: job.tags.first_of(&attribution.owner),
            use_case: job.tags.first_of(&attribution.use_case),
            started_at: job.started_at,
            ended_at: job.ended_at,
            hours: round(hours, 2),
            billed_hours: round(billed_hours, 2),
            spot: job.spot,
            cost_usd: price.map(|price| round(price.monthly_usd / HOURS_A_MONTH * billed_hours, 2)),
            price_source: price.map(|price| price.source),
            gpu_use_percent: load.gpu_percent.map(|percent| round(percent, 1)),
            kwh: kwh.map(|kwh| round(kwh, 3)),
            co2e_kg: kwh.and_then(|kwh| energy::co2e_kg(kwh, &scope.region)).map(|kg| round(kg, 3)),
            energy_source: draw.map(|draw| draw.source),
        }
    }
}

impl Owned for Job {
    fn label_by(&self, by: By) -> Option<&str> {
        match by {
            By::Team => self.team.as_deref(),
            By::Project => self.project.as_deref(),
            By::Owner => self.owner.as_deref(),
            By::UseCase => self.use_case.as_deref(),
            By::Account => Some(&self.account),
            By::Region => Some(&self.region),
            By::Namespace => None,
            By::Resource => Some(&self.name),
        }
    }
}

impl Totals {
    fn of(jobs: &[&Job]) -> Self {
        let sum = |figure: fn(&Job) -> Option<f64>| round(jobs.iter().filter_map(|job| figure(job)).sum(), 2);
        Self {
            jobs: jobs.len(),
            hours: sum(|job| Some(job.hours)),
            cost_usd: sum(|job| job.cost_usd),
            kwh: sum(|job| job.kwh),
            co2e_kg: sum(|job| job.co2e_kg),
            unpriced: jobs.iter().filter(|job| job.cost_usd.is_none()).count(),
        }
    }
}

impl Runs {
    pub fn new(
        mut jobs: Vec<Job>,
        days: u32,
        view: &View,
        errors: Vec<Problem>,
        mut notes: Vec<String>,
        now: Time,
    ) -> Self {
        jobs.retain(|job| view.shows(job));
        jobs.sort_by(|a, b| b.cost_usd.unwrap_or(0.0).total_cmp(&a.cost_usd.unwrap_or(0.0)));
        notes.sort();
        notes.dedup();
        notes.extend(view.nothing_shown().filter(|_| jobs.is_empty()));
        let mut members: BTreeMap<_, Vec<&Job>> = BTreeMap::new();
        jobs.iter().for_each(|job| members.entry(job.group_key(view.by)).or_default().push(job));
        let group = |jobs: Vec<&Job>| Group {
            name: jobs.first().and_then(|job| job.label_by(view.by)).map(str::to_owned),
            totals: Totals::of(&jobs),
        };
        let mut groups: Vec<Group> = members.into_values().map(group).collect();
        groups.sort_by(|a, b| b.totals.cost_usd.total_cmp(&a.totals.cost_usd));
        let totals = Totals::of(&Vec::from_iter(&jobs));
        Self {
            schema: SCHEMA,
            generated_at: now,
            days,
            complete: errors.is_empty(),
            errors,
            notes,
            by: view.by,
            totals,
            groups,
            jobs,
        }
    }
}
