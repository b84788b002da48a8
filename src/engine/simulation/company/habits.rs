//! What people want of each resource, five minutes at a time.

use fastrand::Rng;
use jiff::Timestamp;
use jiff::civil::{Date, Weekday, date};
use jiff::tz::TimeZone;

use crate::domain::series::BUCKET;
use crate::domain::time::{DAY, HOUR, Span, Time, WEEK};
use crate::sample::NOW;

/// Metrics go back this far before the first sweep.
pub const START: Time = Time::from_unix(NOW.unix() - 3 * WEEK.as_seconds());
pub const HOLIDAY: Date = date(2026, 3, 20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Idle,
    /// Or, of an endpoint, requests.
    Gpu,
    Preprocessing,
    Typing,
    /// It waits on the busy members of its cluster.
    Directing,
    /// A boot, or the save or the restore of a local disk. It is nobody's work.
    Upkeep,
}

/// A use for each bucket from [`START`].
pub struct Plan(Vec<Use>);

pub fn bucket_of(at: Time) -> usize {
    ((at - START).as_seconds() / BUCKET.as_seconds()).max(0) as usize
}

impl Use {
    pub fn is_work(self) -> bool {
        !matches!(self, Self::Idle | Self::Upkeep)
    }
}

/// From 09:00 to 18:00 on working days, by a calendar that is not the product's.
pub fn is_in_hours(zone: &TimeZone, at: Time) -> bool {
    let local = zone.to_datetime(Timestamp::from_second(at.unix()).unwrap());
    is_working_day(local.date()) && (9..18).contains(&local.hour())
}

fn is_working_day(day: Date) -> bool {
    day != HOLIDAY && ![Weekday::Saturday, Weekday::Sunday].contains(&day.weekday())
}

/// Each day, with what turns an hour on its clock into a time.
fn days(zone: &TimeZone, end: Time) -> impl Iterator<Item = (Date, impl Fn(i8) -> Time)> {
    let first = TimeZone::UTC.to_datetime(Timestamp::from_second((START - DAY).unix()).unwrap()).date();
    let all =
        first.series(jiff::Span::new().days(1)).take(((end - START).as_seconds() / DAY.as_seconds()) as usize + 3);
    all.map(move |day| {
        (day, move |hour| Time::from_unix(zone.to_timestamp(day.at(hour, 0, 0, 0)).unwrap().as_second()))
    })
}

fn minutes(rng: &mut Rng, range: std::ops::Range<i64>) -> Span {
    Span::minutes(rng.i64(range))
}

impl Plan {
    pub fn always(wanted: Use, end: Time) -> Self {
        Self(vec![wanted; bucket_of(end + DAY)])
    }

    pub fn at(&self, at: Time) -> Use {
        self.0[bucket_of(at)]
    }

    pub fn before(&self, at: Time) -> &[Use] {
        &self.0[..bucket_of(at)]
    }

    fn fill(&mut self, from: Time, length: Span, wanted: Use) {
        self.0.iter_mut().take(bucket_of(from + length)).skip(bucket_of(from)).for_each(|own| *own = wanted);
    }

    /// In use without a break, and then never again.
    pub fn forgotten_at(at: Time, end: Time) -> Self {
        let mut plan = Self::always(Use::Idle, end);
        plan.fill(START, at - START, Use::Gpu);
        plan
    }

    /// One person's days at their own machine.
    pub fn daily(rng: &mut Rng, zone: &TimeZone, end: Time) -> Self {
        let mut plan = Self::always(Use::Idle, end);
        let leaves_at = (rng.f64() < 0.2).then(|| NOW + DAY.times(rng.usize(..28)));
        for (day, clock) in days(zone, end) {
            let is_away = leaves_at.is_some_and(|at| (at..at + WEEK).contains(&clock(12))) || rng.f64() < 0.05;
            if is_away {
                continue;
            }
            if !is_working_day(day) {
                if rng.f64() < 0.07 {
                    let (from, length) = (clock(10) + minutes(rng, 0..360), minutes(rng, 60..240));
                    plan.sit(rng, from, from + length, 0.0);
                }
                continue;
            }
            let (arrives, leaves) = (clock(9) + minutes(rng, -60..90), clock(18) + minutes(rng, -90..90));
            plan.sit(rng, arrives, leaves, 0.15);
            plan.fill(clock(12) + minutes(rng, 0..60), HOUR, Use::Idle);
            if rng.f64() < 0.1 {
                plan.sit(rng, leaves - BUCKET.times(2), leaves, 0.0);
                plan.fill(leaves, minutes(rng, 180..720), Use::Gpu);
            } else if rng.f64() < 0.125 {
                let (from, length) = (clock(21) + minutes(rng, 0..90), minutes(rng, 60..150));
                plan.sit(rng, from, from + length, 0.0);
            }
        }
        plan
    }

    /// Half an hour at a time, they type, run something, or are called away.
    fn sit(&mut self, rng: &mut Rng, mut from: Time, until: Time, away_share: f64) {
        while from < until {
            let wanted = if rng.f64() < away_share { Use::Idle } else { [Use::Gpu, Use::Typing][rng.usize(..2)] };
            self.fill(from, Span::minutes(30).min(until - from), wanted);
            from = from + Span::minutes(30);
        }
    }

    /// Runs of one to four days, each after up to half an hour's gap and then `preprocessing` on the CPU alone.
    pub fn training(rng: &mut Rng, preprocessing: Span, end: Time) -> Self {
        let (mut plan, mut at) = (Self::always(Use::Gpu, end), START + minutes(rng, 0..5760));
        while at < end {
            let gap = minutes(rng, 0..30);
            plan.fill(at, gap, Use::Idle);
            plan.fill(at + gap, preprocessing, Use::Preprocessing);
            at = at + gap + preprocessing + minutes(rng, 1440..5760);
        }
        plan
    }

    /// A schedule starts it at 02:00, on the days that `is_due`, and it runs for three hours.
    pub fn scheduled(zone: &TimeZone, end: Time, is_due: impl Fn(Weekday) -> bool) -> Self {
        let mut plan = Self::always(Use::Idle, end);
        for (_, clock) in days(zone, end).filter(|(day, _)| is_due(day.weekday())) {
            plan.fill(clock(2), HOUR.times(3), Use::Gpu);
        }
        plan
    }
}
