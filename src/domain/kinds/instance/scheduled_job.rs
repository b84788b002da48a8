//! A job that a schedule starts at night. Its machine looks idle until then, and once stopped would never start it.

use super::data::Instance;
use crate::domain::fetched::Fetched;
use crate::domain::finding::{Hold, HoldCode};
use crate::domain::hours::WorkingHours;
use crate::domain::off_hours::WAKE_LEAD;
use crate::domain::policy::HostLimits;
use crate::domain::series::{BUCKET, Series};
use crate::domain::tags::HOURS;
use crate::domain::time::{DAY, HOUR, Span, Time, WEEK};

/// Long enough to show a weekly job twice.
pub const LOOKBACK: Span = Span::days(15);
/// In percent. Neither limit is a rule's, so that the starts are found once for all rules.
const GPU_AT_WORK: f64 = 5.0;
/// The system's own nightly chores are over sooner.
const SHORTEST_JOB_ON_CPUS: Span = Span::minutes(30);
/// Two starts this close are at the same time.
const SLACK: Span = BUCKET;
/// People come back at about the same time twice by chance, but seldom three times.
const LEAST_NIGHTS: usize = 3;

/// When work began after a quiet hour. EC2 has the CPU's history even of a machine whose agent is new.
pub fn starts(gpu_peaks: Option<&Series>, cpu_percent: Option<&Series>, vcpus: Option<u32>) -> Vec<Time> {
    let of_gpus = gpu_peaks.into_iter().flat_map(|peaks| rises(peaks, GPU_AT_WORK));
    let of_cpus = cpu_percent.zip(vcpus).into_iter().flat_map(|(percent, vcpus)| {
        let limit = 100.0 * HostLimits::default().vcpus / f64::from(vcpus);
        let lasts = move |start: &Time| {
            let later = percent.since(*start).take_while(|(_, value)| *value >= limit);
            later.map(|(at, _)| at + BUCKET).any(|end| end - *start >= SHORTEST_JOB_ON_CPUS)
        };
        rises(percent, limit).into_iter().filter(lasts)
    });
    let mut all = Vec::from_iter(of_gpus.chain(of_cpus));
    all.sort();
    all.dedup_by(|later, earlier| *later - *earlier <= SLACK.times(2));
    all
}

/// The times at which it reached `limit`, after an hour in which it was read and was under it.
fn rises(series: &Series, limit: f64) -> Vec<Time> {
    let (mut rises, mut quiet) = (Vec::new(), None);
    for (at, value) in series.since(series.start) {
        let quiet_since = quiet.filter(|(_, until)| at - *until <= BUCKET).map(|(since, _)| since);
        if value >= limit && quiet_since.is_some_and(|since| at - since >= HOUR) {
            rises.push(at);
        }
        quiet = (value < limit).then(|| (quiet_since.unwrap_or(at), at + BUCKET));
    }
    rises
}

pub fn hold(instance: &Instance, hours: &WorkingHours, now: Time) -> Option<Hold> {
    let all = match &instance.work_starts {
        Fetched::Known(all) => all,
        Fetched::Failed(why) => return Some(Hold::unreadable("its last two weeks of use", why)),
        Fetched::NotFetched => return None,
    };
    let from = (now - LOOKBACK).max(instance.launched_at) + HOUR;
    let would_be_off = |at: &Time| (from..now).contains(at) && hours.next_shift(*at).start - *at > WAKE_LEAD;
    let missed = Vec::from_iter(all.iter().copied().filter(would_be_off));
    let repeats = |latest: Time, period: Span| {
        let is_in_step = |at: &&Time| {
            let past = (latest - **at + SLACK).as_seconds() % period.as_seconds();
            **at <= latest && past <= SLACK.times(2).as_seconds()
        };
        missed.iter().filter(is_in_step).count()
    };
    let mut recent = missed.iter().rev().copied().take_while(|at| now - *at <= WEEK + DAY);
    let latest = recent.find(|at| repeats(*at, DAY) >= LEAST_NIGHTS || repeats(*at, WEEK) >= 2)?;
    Some(Hold::new(
        HoldCode::ScheduledJob,
        format!(
            "it has begun work at the same time on {} nights, last on {}, and a stopped machine would miss the next",
            repeats(latest, DAY),
            hours.friendly(latest)
        ),
        format!("its owner can move that job, or tag it with {HOURS} that cover it"),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::fixtures::Scene;
    use crate::sample::{NOW, series};

    /// Its GPUs worked for two hours from each of these times, which are hours before 09:00 on a Monday.
    fn holds(began: &[f64], launched: Span) -> Vec<HoldCode> {
        let is_at_work =
            |ago: Span| began.iter().any(|hours| (hours - 2.0..*hours).contains(&(ago.as_seconds() as f64 / 3600.0)));
        let peaks = series(LOOKBACK, BUCKET, |ago| Some(if is_at_work(ago) { 90.0 } else { 0.0 }));
        let instance = Instance {
            launched_at: NOW - launched,
            work_starts: Fetched::Known(starts(Some(&peaks), None, None)),
            ..Instance::idle("i-1", "p3.2xlarge")
        };
        let scene = Scene::new("{name: n, resource: instance, when: off-hours, action: stop}");
        let hours = scene.facts().hours(&scene.policy.rules[0], &instance.tags).unwrap();
        Vec::from_iter(hold(&instance, &hours, NOW).map(|hold| hold.code))
    }

    #[test]
    fn three_nights_in_step_or_two_a_week_apart_hold_it_and_less_does_not() {
        let month = Span::days(30);
        for held in [&[7.0, 31.0, 55.0][..], &[79.0, 103.0, 127.05], &[103.0, 271.0]] {
            assert_eq!(holds(held, month), [HoldCode::ScheduledJob], "{held:?}");
        }
        let (by_day, at_the_wake, long_ago) = ([71.0, 95.0, 119.0], [72.5, 96.5, 120.5], [199.0, 223.0, 247.0]);
        for free in [&[7.0, 31.0][..], &[7.0, 31.5, 55.0], &by_day, &at_the_wake, &long_ago] {
            assert_eq!(holds(free, month), [], "{free:?}");
        }
        assert_eq!(holds(&[7.0, 31.0, 55.0], Span::hours(40)), []);
    }

    #[test]
    fn work_that_follows_a_gap_in_the_readings_is_no_start() {
        let peak = |ago: Span| (ago < HOUR).then_some(90.0).or((ago > HOUR.times(2)).then_some(0.0));
        assert_eq!(starts(Some(&series(DAY, BUCKET, peak)), None, None), []);
    }

    #[test]
    fn the_cpus_alone_show_a_start_if_they_work_for_half_an_hour_and_one_that_both_show_counts_once() {
        let busy_for = |minutes: i64| {
            let span = Span::minutes(180 - minutes)..HOUR.times(3);
            series(DAY, BUCKET, move |ago| Some(if span.contains(&ago) { 50.0 } else { 1.0 }))
        };
        let (short, long, began) = (busy_for(25), busy_for(30), [NOW - HOUR.times(3)]);
        assert_eq!(starts(None, Some(&short), Some(4)), []);
        assert_eq!(starts(None, Some(&long), Some(1)), []);
        assert_eq!(starts(None, Some(&long), Some(4)), began);
        assert_eq!(starts(Some(&long), Some(&long), Some(4)), began);
    }
}
