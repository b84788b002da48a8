//! A resource's recorded history: when it ran, and when it was watched.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use rayon::prelude::*;

use super::replayable;
use crate::domain::bucket_set::BucketSet;
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::judge::working_hours;
use crate::domain::kinds::replay::{ActivityIndex, Indexer, Outline, Recorded, Replay};
use crate::domain::policy::{HostLimits, Policy, Rule};
use crate::domain::scope::Scope;
use crate::domain::series::{BUCKET, STALE_AFTER, Window};
use crate::domain::tags::Tags;
use crate::domain::time::{DAY, Span, Time};

/// A start that is known only by its bucket is put in the middle of it.
const INTO_A_BUCKET: Span = Span::seconds(150);

pub struct ResourceHistory<'a> {
    pub resource: &'a dyn Recorded,
    pub outline: Outline<'a>,
    pub kind: &'static Replay,
    scope: &'a Scope,
    monthly_usd: Option<f64>,
    /// The buckets with a reading that could show it idle.
    pub seen: BucketSet,
    /// Its owner's working time throughout, oldest first. `None` if nothing gives it a time zone.
    shifts: Option<Vec<Window>>,
    /// When it really ran, oldest first.
    runs: Vec<Window>,
    lookback: Window,
    /// By floor and host limits, which many rules and most of a tuning's settings share.
    activity: Mutex<Vec<(f64, HostLimits, Arc<ActivityIndex>)>>,
}

/// The middle of the bucket that begins at `bucket`.
pub fn start_within(bucket: Time) -> Time {
    bucket + INTO_A_BUCKET
}

impl<'a> ResourceHistory<'a> {
    /// `lookback` is all the time that any step can look at.
    pub fn all(estate: &'a Estate, policy: &Policy, lookback: Window) -> Vec<Self> {
        let history = |(kind, resource): (_, &'a dyn Recorded)| {
            let outline = resource.outline();
            let [seen, alive] = [&outline.judged_series, &outline.all_series]
                .map(|all| BucketSet::of(all.iter().copied(), lookback, |_| true));
            let runs = runs(&alive, lookback, outline.latest_start.unwrap_or(lookback.start), outline.is_up);
            let hours = working_hours(policy, estate, outline.tags.unwrap_or(&Tags::default()));
            let shifts = hours.map(|hours| {
                hours.shifts(lookback.start).take_while(|shift| shift.start <= lookback.end + DAY).collect()
            });
            let (scope, monthly_usd) = (&estate.scope, resource.monthly_usd(estate.tariff(policy)));
            Self {
                resource,
                outline,
                kind,
                scope,
                monthly_usd,
                seen,
                shifts,
                runs,
                lookback,
                activity: Mutex::default(),
            }
        };
        let resources = replayable().flat_map(|kind| (kind.resources)(estate).into_iter().map(move |it| (kind, it)));
        // Sorted here, where every core can do some.
        let index = |history: &Self| {
            let acting = history.rules(policy).into_iter().filter(|(_, rule)| rule.action.reclaims());
            acting.for_each(|(_, rule)| drop(history.activity(rule)));
        };
        Vec::from_iter(resources).into_par_iter().map(history).inspect(index).collect()
    }

    pub fn activity(&self, rule: &Rule) -> Arc<ActivityIndex> {
        let mut known = self.activity.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((.., activity)) = known.iter().find(|(floor, host, _)| (*floor, *host) == (rule.floor, rule.host)) {
            return Arc::clone(activity);
        }
        let mut indexer = Indexer::new(self.lookback, self.kind.lag());
        self.resource.index(rule, &mut indexer);
        let activity = Arc::new(indexer.finish());
        known.push((rule.floor, rule.host, Arc::clone(&activity)));
        activity
    }

    pub fn is_selected_by(&self, rule: &Rule) -> bool {
        self.resource.is_selected_by(rule, self.scope) && rule.takes_cost(self.monthly_usd)
    }

    /// For each condition, the first rule that selects it, with its place in the policy. No later one acts on it, even if
    /// that one does not.
    pub fn rules<'p>(&self, policy: &'p Policy) -> Vec<(usize, &'p Rule)> {
        let mut conditions = BTreeSet::new();
        let selecting = policy.rules.iter().enumerate().filter(|(_, rule)| self.is_selected_by(rule));
        selecting.filter(|(_, rule)| conditions.insert(rule.when)).collect()
    }

    /// `None` if its owner's hours are not known.
    pub fn is_in_hours(&self, at: Time) -> Option<bool> {
        let shifts = self.shifts.as_ref()?;
        Some(shifts.get(shifts.partition_point(|shift| shift.end <= at)).is_some_and(|shift| shift.start <= at))
    }

    /// The run that was under way at `now`.
    pub fn run_at(&self, now: Time) -> Option<Window> {
        let begun = self.runs.partition_point(|run| run.start <= now);
        self.runs[..begun].last().copied().filter(|run| now <= run.end)
    }

    /// When it first stopped running after `now`. A start that follows without a silence is no break.
    pub fn runs_until(&self, now: Time) -> Time {
        let later = self.runs.iter().filter(|run| run.end >= now);
        later.fold(now, |end, run| if run.start - end <= BUCKET { run.end } else { end })
    }

    pub fn ran_within(&self, period: Window) -> bool {
        self.runs.iter().any(|run| run.start <= period.end && run.end > period.start)
    }

    /// The share of `period`'s buckets that have a reading.
    pub fn share_seen(&self, period: Window) -> f64 {
        let (start, end) = (period.start.floor(BUCKET), period.end.floor(BUCKET));
        f64::from(self.seen.count(start, end)) * BUCKET.as_seconds() as f64 / (end - start).as_seconds().max(1) as f64
    }

    /// How much of `window` had a fresh reading. In the rest, it may have worked unseen.
    pub fn watched(&self, window: Window) -> Span {
        let buckets = std::iter::successors(Some(window.start.floor(BUCKET)), |at| Some(*at + BUCKET));
        let fresh =
            buckets.take_while(|at| *at < window.end).filter(|at| self.seen.any(*at - STALE_AFTER, *at + BUCKET));
        fresh.fold(Span::ZERO, |sum, at| sum + ((at + BUCKET).min(window.end) - at.max(window.start)).max(Span::ZERO))
    }
}

/// AWS records only the latest start. Before it, a resource ran for as long as it published anything at all.
fn runs(alive: &BucketSet, lookback: Window, latest_start: Time, is_up: bool) -> Vec<Window> {
    let latest_bucket = latest_start.floor(BUCKET);
    let mut runs: Vec<Window> = Vec::new();
    for at in alive.since(lookback.start).take_while(|at| !is_up || *at < latest_bucket) {
        match runs.last_mut() {
            Some(run) if run.end == at && at != latest_bucket => run.end = at + BUCKET,
            _ if at == latest_bucket => runs.push(Window { start: latest_start, end: at + BUCKET }),
            _ => runs.push(Window { start: start_within(at), end: at + BUCKET }),
        }
    }
    runs.extend(is_up.then_some(Window { start: latest_start, end: lookback.end }));
    runs
}
