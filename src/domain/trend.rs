//! Idle dollars by week: those that were spent, which sweeps tally as they go, and those that were saved.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::attribution::{By, Owned, Spellings, View};
use super::catalog::HOURS_A_MONTH;
use super::finding::{Finding, Verdict};
use super::format::round;
use super::kinds::{is_unrequested, namespace_of};
use super::policy::{Condition, Policy};
use super::report::SCHEMA;
use super::savings::{Cents, Figures, Saving};
use super::scope::{Problem, Scope};
use super::series::Window;
use super::time::{Span, Time, WEEK};

/// No sweep counts further back than this, so a resource's mark can be dropped after it.
const LONGEST_LOOK_BACK: Span = Span::days(30);
const KEPT: Span = Span::days(5 * 365);
/// The epoch was a Thursday.
const TO_MONDAY: Span = Span::days(4);

/// One account's idle spend in one region.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// How far each idle resource has been counted, so that no hour is counted twice.
    counted: BTreeMap<String, Time>,
    weeks: Vec<Spent>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Spent {
    week: Time,
    /// Team, project, owner and use case.
    labels: [Option<String>; 4],
    #[serde(default, skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    usd: f64,
}

/// A resource, or a run of checkpoints, that one sweep found unused.
pub struct Idle {
    labels: [Option<String>; 4],
    namespace: Option<String>,
    monthly_usd: f64,
    /// For how long that sweep shows it to have been so.
    shown_for: Span,
    /// Storage is no waste until its rule's window has passed, so it counts only from when it is first seen.
    counts_back: bool,
}

#[derive(Debug, Serialize)]
pub struct Trend {
    pub schema: u32,
    pub generated_at: Time,
    pub complete: bool,
    pub errors: Vec<Problem>,
    pub notes: Vec<String>,
    pub by: By,
    pub since: Time,
    pub totals: Dollars,
    /// Oldest first, as are the rows.
    pub weeks: Vec<Week>,
    pub rows: Vec<Row>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Dollars {
    pub idle_usd: f64,
    pub saved_usd: f64,
}

#[derive(Debug, Serialize)]
pub struct Week {
    /// Its Monday, in UTC.
    pub week: String,
    #[serde(flatten)]
    pub dollars: Dollars,
}

#[derive(Debug, Serialize)]
pub struct Row {
    pub week: String,
    /// `None` for the resources that lack the tag.
    pub name: Option<String>,
    #[serde(flatten)]
    pub dollars: Dollars,
}

fn monday_of(at: Time) -> Time {
    (at - TO_MONDAY).floor(WEEK) + TO_MONDAY
}

/// Adds what is unused among these findings to `found`, whatever holds it. All of one resource's must come together.
pub fn find_idle(findings: &[Finding], policy: &Policy, found: &mut BTreeMap<Scope, BTreeMap<String, Idle>>) {
    let mut longest: BTreeMap<_, (&Finding, Span)> = BTreeMap::new();
    for finding in findings.iter().filter(|finding| finding.verdict == Verdict::Flagged && is_unused(finding.when)) {
        let Some(rule) = policy.rules.iter().find(|rule| rule.name == finding.rule) else { continue };
        let known = longest.entry((finding.scope(), finding.target())).or_insert((finding, rule.window));
        known.1 = known.1.max(rule.window);
    }
    for ((scope, _), (finding, shown_for)) in longest {
        let labels = [&finding.team, &finding.project, &finding.owner, &finding.use_case].map(Clone::clone);
        let namespace = namespace_of(finding.resource, &finding.id).map(str::to_owned);
        let counts_back = finding.when.tests_idleness() && !is_unrequested(finding);
        let new = Idle { labels, namespace, monthly_usd: 0.0, shown_for, counts_back };
        let key = format!("{}/{}", finding.resource, finding.counts_as().0);
        found.entry(scope).or_default().entry(key).or_insert(new).monthly_usd +=
            finding.monthly_cost_usd.unwrap_or(0.0);
    }
}

fn is_unused(when: Condition) -> bool {
    match when {
        Condition::Idle | Condition::OffHours | Condition::Orphaned | Condition::Stale => true,
        Condition::Oversized | Condition::Overdue | Condition::Billing => false,
    }
}

impl Tally {
    pub fn count(&mut self, found: &BTreeMap<String, Idle>, now: Time) {
        for (key, idle) in found {
            let shown_from = now - idle.shown_for.min(LONGEST_LOOK_BACK);
            let mark = self.counted.entry(key.clone()).or_insert(if idle.counts_back { shown_from } else { now });
            let mut start = shown_from.max(*mark);
            *mark = now.max(*mark);
            while start < now {
                let week = monday_of(start);
                let end = now.min(week + WEEK);
                let usd = idle.monthly_usd * (end - start).as_seconds() as f64 / 3600.0 / HOURS_A_MONTH;
                let (labels, namespace) = (&idle.labels, &idle.namespace);
                match self
                    .weeks
                    .iter_mut()
                    .rfind(|it| (it.week, &it.labels, &it.namespace) == (week, labels, namespace))
                {
                    Some(spent) => spent.usd += usd,
                    None => self.weeks.push(Spent { week, labels: labels.clone(), namespace: namespace.clone(), usd }),
                }
                start = end;
            }
        }
        self.counted.retain(|_, until| now - *until <= LONGEST_LOOK_BACK);
        self.weeks.retain(|spent| now - spent.week <= KEPT);
    }
}

impl Owned for (&Scope, &Spent) {
    fn label_by(&self, by: By) -> Option<&str> {
        let (scope, [team, project, owner, use_case]) = (self.0, &self.1.labels);
        match by {
            By::Team => team.as_deref(),
            By::Project => project.as_deref(),
            By::Owner => owner.as_deref(),
            By::UseCase => use_case.as_deref(),
            By::Account => Some(&scope.account),
            By::Region => Some(&scope.region),
            By::Namespace => self.1.namespace.as_deref(),
            By::Resource => None,
        }
    }
}

impl Trend {
    /// It has whole weeks, from the one that holds `since`.
    pub fn of(
        tallies: &[(Scope, Tally)],
        savings: &[Saving<'_>],
        view: &View,
        since: Time,
        errors: Vec<Problem>,
        now: Time,
    ) -> Self {
        let period = Window { start: monday_of(since), end: now };
        let (mut sums, mut spellings) = (BTreeMap::<_, Dollars>::new(), Spellings::default());
        for spent in tallies.iter().flat_map(|(scope, tally)| tally.weeks.iter().map(move |spent| (scope, spent))) {
            if spent.1.week >= period.start && view.shows(&spent) {
                spent.label_by(view.by).into_iter().for_each(|label| spellings.add(label));
                sums.entry((spent.1.week, spent.group_key(view.by))).or_default().idle_usd += spent.1.usd;
            }
        }
        for saving in savings.iter().filter(|saving| view.shows(saving.action)) {
            saving.action.label_by(view.by).into_iter().for_each(|label| spellings.add(label));
            for stretch in saving.stretches(period, |at| monday_of(at) + WEEK) {
                let sum = sums.entry((monday_of(stretch.window.start), saving.action.group_key(view.by))).or_default();
                sum.saved_usd += Figures::of(saving.action, stretch).saved_usd;
            }
        }
        let (mut idle, mut saved, mut weeks, mut rows) = (Cents::default(), Cents::default(), Vec::new(), Vec::new());
        let first = sums.keys().next().map_or(now, |(week, _)| *week);
        for start in std::iter::successors(Some(first), |week| Some(*week + WEEK)).take_while(|week| *week < now) {
            let (week, before) = (start.format("%Y-%m-%d"), (idle.given, saved.given));
            for ((_, key), sum) in sums.range((start, None)..(start + WEEK, None)) {
                let dollars = Dollars { idle_usd: idle.of(sum.idle_usd), saved_usd: saved.of(sum.saved_usd) };
                rows.push(Row { week: week.clone(), name: key.as_deref().map(|key| spellings.of(key)), dollars });
            }
            let dollars =
                Dollars { idle_usd: round(idle.given - before.0, 2), saved_usd: round(saved.given - before.1, 2) };
            weeks.push(Week { week, dollars });
        }
        let nothing = "The store has no idle spend yet: the stack's sweeps tally it, and so does `sweep --apply`.";
        let note = if tallies.is_empty() {
            Some(nothing.to_owned())
        } else {
            view.nothing_shown().filter(|_| rows.is_empty())
        };
        Self {
            schema: SCHEMA,
            generated_at: now,
            complete: errors.is_empty(),
            errors,
            notes: Vec::from_iter(note),
            by: view.by,
            since: period.start,
            totals: Dollars { idle_usd: idle.given, saved_usd: saved.given },
            weeks,
            rows,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Time {
        Time::parse_lenient(text).unwrap()
    }

    /// It costs a dollar an hour.
    fn idle_for(hours: i64) -> BTreeMap<String, Idle> {
        let idle = Idle {
            labels: Default::default(),
            namespace: None,
            monthly_usd: HOURS_A_MONTH,
            shown_for: Span::hours(hours),
            counts_back: true,
        };
        [("instance/i-1".to_owned(), idle)].into()
    }

    #[test]
    fn no_hour_counts_twice_and_each_falls_in_its_own_week() {
        let mut tally = Tally::default();
        let sweeps =
            [(6, "2027-01-04T02:00Z"), (24, "2027-01-04T03:00Z"), (6, "2027-01-04T02:30Z"), (6, "2027-01-05T00:00Z")];
        sweeps.into_iter().for_each(|(hours, now)| tally.count(&idle_for(hours), at(now)));
        let weeks = Vec::from_iter(tally.weeks.iter().map(|spent| (spent.week, round(spent.usd, 6))));
        assert_eq!(weeks, [(at("2026-12-28T00:00Z"), 4.0), (at("2027-01-04T00:00Z"), 2.0 + 1.0 + 6.0)]);
    }
}
