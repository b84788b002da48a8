//! The result of a sweep, as the JSON report holds it.

mod findings;
mod groups;
pub mod steps;
mod totals;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use self::findings::Findings;
pub use self::groups::{Group, Row, Untagged};
use self::steps::NextStep;
pub use self::totals::{Totals, address, leading};
use super::attribution::{By, View};
use super::chart::Chart;
use super::finding::Finding;
use super::format::{round, sample};
use super::kinds::{Overlap, could_be_id_of};
use super::placement::GridHours;
use super::policy::{Action, Attribution, Policy, RuleFilter};
use super::scope::{Denied, Problem, Scope};
use super::time::Time;

/// Of every JSON document that gpusweep prints.
pub const SCHEMA: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub schema: u32,
    pub run_id: String,
    pub mode: Mode,
    pub generated_at: Time,
    #[serde(default)]
    pub accounts: Vec<String>,
    pub regions: Vec<String>,
    /// Those that have no account or region.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<String>,
    pub complete: bool,
    pub errors: Vec<Problem>,
    /// Worth knowing, but no failure.
    pub notes: Vec<String>,
    #[serde(default)]
    pub discount_percent: f64,
    /// `None` where AWS was not asked.
    #[serde(default)]
    pub sweep_cost: Option<SweepCost>,
    pub totals: Totals,
    #[serde(default)]
    pub by: By,
    /// The one team that it has been narrowed to.
    #[serde(default)]
    pub team: Option<String>,
    #[serde(default)]
    pub groups: Vec<Group>,
    #[serde(default)]
    pub untagged: Vec<Untagged>,
    /// The most valuable first.
    #[serde(default)]
    pub next_steps: Vec<NextStep>,
    pub findings: Findings,
    /// Warnings of the policy's ids and names that matched nothing. The notes have them too.
    #[serde(skip)]
    pub unmatched: Vec<String>,
    #[serde(skip)]
    charts: BTreeMap<String, Chart>,
    #[serde(skip)]
    attribution: Attribution,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Mode {
    DryRun,
    Apply,
}

/// What AWS charges for the sweep's own calls, at list prices and before any free tier.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SweepCost {
    pub usd: f64,
    pub metrics_read: u64,
    pub calls: u64,
}

/// What one part of a sweep found.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Gathered {
    pub findings: Findings,
    pub problems: Vec<Problem>,
    pub notes: Vec<String>,
    #[serde(default, skip_serializing_if = "Denied::is_empty")]
    pub denied: Denied,
    /// The policy's ids and names that matched something.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub matched: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Overlap::is_empty")]
    pub overlap: Overlap,
    /// By [`chart_key`].
    pub charts: BTreeMap<String, Chart>,
}

/// Which sweep a report is of.
pub struct Heading<'a> {
    pub run_id: String,
    pub mode: Mode,
    pub generated_at: Time,
    pub scopes: &'a [Scope],
    pub policy: &'a Policy,
    pub only: &'a RuleFilter,
}

impl SweepCost {
    pub fn plus(self, other: Self) -> Self {
        Self {
            usd: round(self.usd + other.usd, 7),
            metrics_read: self.metrics_read + other.metrics_read,
            calls: self.calls + other.calls,
        }
    }
}

impl Gathered {
    pub fn append(&mut self, other: Self) {
        self.findings.append(other.findings);
        self.problems.extend(other.problems);
        self.notes.extend(other.notes);
        self.denied.0.extend(other.denied.0);
        self.matched.extend(other.matched);
        self.overlap.append(other.overlap);
        self.charts.extend(other.charts);
    }
}

impl FromIterator<Self> for Gathered {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        let mut whole = Self::default();
        parts.into_iter().for_each(|part| whole.append(part));
        whole
    }
}

pub fn chart_key(Finding { account, region, id, rule, .. }: &Finding) -> String {
    format!("{account}/{region}/{id}/{rule}")
}

/// `--apply` alone does not make these act.
fn note_on_dry_rules(policy: &Policy, only: &RuleFilter) -> Option<String> {
    let dry = only.rules(policy).filter(|rule| rule.dry_run && rule.action != Action::Report);
    let names = sample(dry.map(|rule| format!("`{}`", rule.name)));
    (!names.is_empty()).then(|| {
        format!("A rule with dry_run: true does not act, even with --apply. When it should, remove that line: {names}.")
    })
}

impl Report {
    pub fn new(heading: Heading<'_>, gathered: Gathered) -> Self {
        let Heading { run_id, mode, generated_at, scopes, policy, only } = heading;
        let Gathered { mut findings, mut problems, mut notes, denied, matched, overlap, charts } = gathered;
        if !overlap.is_empty() {
            findings.retain(|finding| !overlap.covers(finding));
        }
        notes.extend(denied.note());
        problems.extend(denied.problems(scopes));
        findings.sort();
        findings.respell();
        notes.extend(policy.unprotected_production().map(|warning| format!("By this policy, {warning}.")));
        notes.extend(policy.possible_lists().map(|doubt| format!("{doubt}.")));
        notes.extend(note_on_dry_rules(policy, only));
        // What could not be read may have been the match.
        let unmatched = if problems.is_empty() { policy.unmatched(&matched, only, could_be_id_of) } else { Vec::new() };
        notes.extend(unmatched.iter().map(|warning| format!("{warning}.")));
        let mut seen = BTreeSet::new();
        problems.retain(|problem| seen.insert(problem.to_string()));
        notes.retain(|note| seen.insert(note.clone()));
        let distinct = |part: fn(&Scope) -> &String| {
            BTreeSet::from_iter(scopes.iter().filter(|it| !it.is_cluster()).map(part).cloned())
        };
        let (by, attribution) = (By::default(), policy.attribution.clone());
        let (totals, groups, untagged) = groups::add_up(&findings, by, &by.tag_key(&attribution));
        Self {
            schema: SCHEMA,
            run_id,
            mode,
            generated_at,
            accounts: Vec::from_iter(distinct(|scope| &scope.account)),
            regions: Vec::from_iter(distinct(|scope| &scope.region)),
            clusters: scopes.iter().filter(|scope| scope.is_cluster()).map(|scope| scope.region.clone()).collect(),
            complete: problems.is_empty(),
            errors: problems,
            notes,
            discount_percent: policy.prices.discount,
            sweep_cost: None,
            totals,
            by,
            team: None,
            groups,
            untagged,
            next_steps: steps::most_valuable(&findings),
            findings,
            unmatched,
            charts,
            attribution,
        }
    }

    pub fn add_error(&mut self, problem: Problem) {
        self.errors.push(problem);
        self.complete = false;
    }

    pub fn seen_as(mut self, view: &View) -> Self {
        if view.team.is_some() {
            self.findings.retain(|finding| view.shows(finding));
        } else if view.by == self.by {
            return self;
        }
        (self.by, self.team) = (view.by, view.team.clone());
        (self.totals, self.groups, self.untagged) =
            groups::add_up(&self.findings, view.by, &view.by.tag_key(&self.attribution));
        self.next_steps = steps::most_valuable(&self.findings);
        self.notes.extend(view.nothing_shown().filter(|_| self.totals.resources == 0));
        self
    }

    pub fn advise_hours(&mut self, grid: &GridHours) {
        for finding in self.findings.loose_mut() {
            finding.advice.extend(grid.advice(finding));
        }
    }

    pub fn rows(&self) -> Vec<Row> {
        groups::rows(&self.findings, self.by)
    }

    pub fn chart(&self, finding: &Finding) -> Option<&Chart> {
        self.charts.get(&chart_key(finding))
    }
}
