//! A metric's readings, one for each period.

mod packed;
mod values;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::values::Values;
use super::time::{HOUR, Span, Time};

/// The finest period that CloudWatch keeps for more than two weeks.
pub const BUCKET: Span = Span::minutes(5);
/// Publishers and CloudWatch lag by a few minutes. Beyond this, the publisher has stopped.
pub const STALE_AFTER: Span = Span::minutes(20);
/// A job can start, work and finish unseen inside a longer silence.
const LONGEST_GAP: Span = Span::minutes(30);
const LEAST_COVERAGE: f64 = 0.9;

/// A metric is its whole set of dimensions: a subset of them names a different metric.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MetricId {
    /// CloudWatch's, or the name of another source.
    pub namespace: String,
    pub name: String,
    pub dimensions: Dimensions,
}

/// Names and values, sorted by name. They are most of an id's size, so its copies share them.
pub type Dimensions = Arc<[(String, String)]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Stat {
    Maximum,
    Minimum,
    Average,
    Sum,
    SampleCount,
}

/// A stretch of time, from `start` up to but not including `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Window {
    pub start: Time,
    pub end: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Series {
    /// Where the query began. Nothing is known of earlier times.
    pub start: Time,
    pub period: Span,
    #[serde(with = "packed")]
    pub values: Values,
}

/// Long windows are read by the hour, which keeps every peak and every count in a twelfth of the points.
pub fn period_for(window: Span) -> Span {
    if window > Span::days(2) { HOUR } else { BUCKET }
}

/// Where a query must begin for a window of `length` that ends at a reading which is only just fresh enough.
pub fn query_start(length: Span, period: Span, now: Time) -> Time {
    (now - (length + STALE_AFTER + period + BUCKET)).floor(period)
}

impl MetricId {
    pub fn new(namespace: &str, name: &str, dimensions: &[(&str, &str)]) -> Self {
        let mut dimensions: Vec<_> =
            dimensions.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect();
        dimensions.sort();
        Self { namespace: namespace.to_owned(), name: name.to_owned(), dimensions: dimensions.into() }
    }

    pub fn dimension(&self, name: &str) -> Option<&str> {
        self.dimensions.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

impl Window {
    pub fn ending(end: Time, length: Span) -> Self {
        Self { start: end - length, end }
    }
}

impl Series {
    pub fn empty(start: Time, period: Span) -> Self {
        Self { start, period, values: Values::Plain(Vec::new()) }
    }

    /// Adds a datapoint, in any order. One outside `..end` is dropped; a second in one period is combined by `stat`.
    pub fn record(&mut self, at: Time, value: f64, stat: Stat, end: Time) {
        if at < self.start || at > end {
            return;
        }
        // JSON has no NaN or infinity. The largest number is out of range for every metric, and so stays suspect.
        let value = if value.is_finite() { value } else { f64::MAX };
        let index = usize::try_from(self.index_of(at)).unwrap_or(0);
        let values = self.values.to_mut();
        if values.len() <= index {
            values.resize(index + 1, None);
        }
        values[index] = Some(match (values[index], stat) {
            (Some(earlier), Stat::Sum | Stat::SampleCount) => (earlier + value).min(f64::MAX),
            (Some(earlier), Stat::Maximum | Stat::Average) => earlier.max(value),
            (Some(earlier), Stat::Minimum) => earlier.min(value),
            (None, _) => value,
        });
    }

    /// The same periods, with `change` applied to each reading.
    pub fn map(&self, change: impl Fn(f64) -> Option<f64>) -> Self {
        Self { values: self.values.iter().map(|value| value.and_then(&change)).collect(), ..*self }
    }

    /// Combines series period by period. A period is empty only where it is empty in all of them.
    pub fn combine<'a>(all: impl IntoIterator<Item = &'a Self>, join: fn(f64, f64) -> f64) -> Option<Self> {
        let mut all = all.into_iter();
        let mut joined = all.next()?.clone();
        for other in all {
            // Series of one resource are fetched together. One that was not adds nothing, rather than the wrong thing.
            if (other.start, other.period) != (joined.start, joined.period) {
                continue;
            }
            let values = joined.values.to_mut();
            values.resize(values.len().max(other.values.len()), None);
            for (index, theirs) in other.values.iter().enumerate() {
                let own = &mut values[index];
                *own = own.zip(theirs).map(|(a, b)| join(a, b)).or(*own).or(theirs);
            }
        }
        Some(joined)
    }

    /// Its periods from the one in which `window` starts. One that was still filling when it ended is left out.
    pub fn whole_within(&self, window: Window) -> Self {
        let place = |at| usize::try_from(self.index_of(at)).unwrap_or(0);
        let (first, end) = (place(window.start), place(window.end).min(self.values.len()));
        let values = self.values.range(first..end).collect();
        Self { start: self.start + self.period.times(first), period: self.period, values }
    }

    /// Drops the readings of the periods that begin in `window`.
    pub fn erase(&mut self, window: Window) {
        let next = |at| usize::try_from(self.index_of(at - Span::seconds(1)) + 1).unwrap_or(0).min(self.values.len());
        let periods = next(window.start)..next(window.end);
        self.values.to_mut().get_mut(periods).unwrap_or_default().fill(None);
    }

    /// What a query for a longer `period` would have given, its newest one still filling. Averages cannot be joined.
    pub fn coarsened(self, period: Span, stat: Stat) -> Self {
        if period <= self.period {
            return self;
        }
        let mut coarse = Self::empty((self.start + period - Span::seconds(1)).floor(period), period);
        self.since(self.start).for_each(|(at, value)| coarse.record(at, value, stat, at));
        coarse
    }

    /// Each reading with the start of its period, oldest first, from the period that holds `from`.
    pub fn since(&self, from: Time) -> impl DoubleEndedIterator<Item = (Time, f64)> {
        let skip = usize::try_from(self.index_of(from)).unwrap_or(0);
        let indices = skip..self.values.len();
        indices.filter_map(|index| self.values.get(index).map(|value| (self.start + self.period.times(index), value)))
    }

    /// The reading of the period that holds `at`.
    pub fn at(&self, at: Time) -> Option<f64> {
        self.values.get(usize::try_from(self.index_of(at)).ok()?)
    }

    pub fn newest(&self) -> Option<(Time, f64)> {
        self.since(self.start).next_back()
    }

    /// The newest reading, unless the publisher has gone quiet.
    pub fn current(&self, now: Time) -> Option<(Time, f64)> {
        self.newest().filter(|(at, _)| now - (*at + self.period - BUCKET) <= STALE_AFTER)
    }

    pub fn peak(&self, from: Time) -> Option<f64> {
        self.since(from).map(|(_, value)| value).max_by(f64::total_cmp)
    }

    /// The value below which `share` of the readings since `from` lie.
    pub fn quantile(&self, from: Time, share: f64) -> Option<f64> {
        let mut values: Vec<f64> = self.since(from).map(|(_, value)| value).collect();
        values.sort_by(f64::total_cmp);
        values.get((values.len().saturating_sub(1) as f64 * share) as usize).copied()
    }

    /// How many periods `window` touches.
    pub fn periods_in(&self, window: Window) -> i64 {
        (self.index_of(window.end - Span::seconds(1)) - self.index_of(window.start) + 1).max(1)
    }

    /// The share of `window` that has readings, or why they are too few to speak for it.
    pub fn covers(&self, window: Window, now: Time) -> Result<f64, String> {
        let Some((newest, _)) = self.newest() else {
            return Err("has no readings".to_owned());
        };
        if self.current(now).is_none() {
            return Err(format!("last reported {} ago", (now - newest).roughly()));
        }
        if self.start > window.start {
            return Err(format!("was fetched only from {}", self.start.friendly()));
        }
        let (mut present, mut gap, mut covered_to) = (0, Span::ZERO, window.start);
        for (at, _) in self.since(window.start).take_while(|(at, _)| *at < window.end) {
            present += 1;
            gap = gap.max(at - covered_to);
            covered_to = at + self.period;
        }
        gap = gap.max(window.end - covered_to);
        let share = f64::from(present) / self.periods_in(window) as f64;
        if gap > LONGEST_GAP.max(self.period) {
            Err(format!("has a gap of {}", gap.roughly()))
        } else if share < LEAST_COVERAGE {
            Err(format!("covers only {:.0}% of the window", (share * 100.0).floor()))
        } else {
            Ok(share)
        }
    }

    /// The window of `length` that ends at the newest reading.
    pub fn latest_window(&self, length: Span, now: Time) -> Window {
        let end = self.current(now).map_or(now, |(at, _)| (at + self.period).min(now));
        Window::ending(end, length)
    }

    fn index_of(&self, at: Time) -> i64 {
        (at - self.start).as_seconds().div_euclid(self.period.as_seconds().max(1))
    }
}
