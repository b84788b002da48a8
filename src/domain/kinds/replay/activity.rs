//! A resource's readings, sorted by the judge's own tests under one rule's settings.

use crate::domain::bucket_set::{BucketSet, BucketSetBuilder};
use crate::domain::finding::HoldCode;
use crate::domain::policy::Rule;
use crate::domain::series::{BUCKET, Series, Window};
use crate::domain::time::{Span, Time};

pub struct ActivityIndex {
    /// Buckets with work that always makes a verdict `clear`.
    pub work: BucketSet,
    /// When its owner would have missed it. That includes work which the judge is less sure of.
    pub wanted: BucketSet,
    /// Its host was busy, or someone typed.
    pub host: BucketSet,
    /// Some series began, ended, or crossed one of the judge's limits.
    pub changes: BucketSet,
    /// Readings, besides those of `host`, that could end its idleness or add a hold. Any other can only confirm it.
    pub doubts: BucketSet,
    /// How long a reading, or the lack of one, can take to affect a verdict.
    pub lag: Span,
    guards: Vec<(HoldCode, SurelyHolds)>,
}

type SurelyHolds = Box<dyn Fn(&Rule, Time) -> bool + Send + Sync>;

/// Builds an [`ActivityIndex`].
pub struct Indexer {
    pub work: BucketSetBuilder,
    pub wanted: BucketSetBuilder,
    pub host: BucketSetBuilder,
    changes: BucketSetBuilder,
    pub doubts: BucketSetBuilder,
    pub lag: Span,
    lookback: Window,
    guards: Vec<(HoldCode, SurelyHolds)>,
}

impl ActivityIndex {
    /// False where the index cannot tell, and the judge must be asked.
    pub fn surely_holds(&self, code: HoldCode, rule: &Rule, now: Time) -> bool {
        self.guards.iter().any(|(own, holds)| *own == code && holds(rule, now))
    }
}

impl Indexer {
    pub fn new(lookback: Window, lag: Span) -> Self {
        let [work, wanted, host, changes, doubts] =
            std::array::from_fn(|_| BucketSetBuilder::new(lookback.start, lookback.end));
        Self { work, wanted, host, changes, doubts, lag, lookback, guards: Vec::new() }
    }

    /// The buckets in which a reading of `series` passes `test`.
    pub fn buckets_where(&self, series: &Series, test: impl Fn(f64) -> bool) -> BucketSet {
        BucketSet::of([series], self.lookback, test)
    }

    /// `holds` may say yes only where the guard with that code would.
    pub fn add_guard(&mut self, code: HoldCode, holds: impl Fn(&Rule, Time) -> bool + Send + Sync + 'static) {
        self.guards.push((code, Box::new(holds)));
    }

    pub fn finish(mut self) -> ActivityIndex {
        self.wanted.include(&self.work);
        let [work, wanted, host, changes, doubts] =
            [self.work, self.wanted, self.host, self.changes, self.doubts].map(BucketSetBuilder::finish);
        ActivityIndex { work, wanted, host, changes, doubts, lag: self.lag, guards: self.guards }
    }

    /// `class` tells whether a reading is past each of the judge's limits. All false means idle.
    pub fn follow(&mut self, series: &Series, class: impl Fn(f64) -> [bool; 2]) {
        let (first, mut before, mut changes) = (self.changes.slot_of(series.start), None, Vec::new());
        for (index, value) in series.values.iter().enumerate() {
            let now = value.map(&class);
            if now != before {
                changes.push((index, before, now));
                before = now;
            }
        }
        changes.extend(before.map(|_| (series.values.len(), before, None)));
        for (index, before, now) in changes {
            let slot = first + index as i64;
            self.changes.set(slot);
            let doubt_lasts = match (before, now) {
                (Some(_), Some([false, false])) => 0,
                // A silence that has just begun is not yet a reason to doubt.
                (_, None) => self.silence(series, slot),
                _ => 1,
            };
            (slot..slot + doubt_lasts).for_each(|slot| self.doubts.set(slot));
        }
    }

    /// Gives the buckets in which a host's gauge is busy. Its gaps are followed in the series that it is made from.
    pub fn follow_host(&mut self, series: &Series, is_busy: impl Fn(f64) -> bool) -> BucketSet {
        let (mut busy, mut before) = (BucketSetBuilder::new(self.lookback.start, self.lookback.end), None);
        let first = busy.slot_of(series.start);
        for (index, value) in series.values.iter().enumerate() {
            let (slot, now) = (first + index as i64, value.map(&is_busy));
            if now == Some(true) {
                busy.set(slot);
            }
            if before.zip(now).is_some_and(|(before, now)| before != now) {
                self.changes.set(slot);
            }
            before = now;
        }
        self.host.include(&busy);
        busy.finish()
    }

    /// Small moves of GPU memory add up, so each of them may be the one that changes a verdict.
    pub fn follow_memory(&mut self, series: &Series) {
        for (slot, _) in steps(series, self.changes.slot_of(series.start)).filter(|(_, step)| *step != 0.0) {
            self.changes.set(slot);
            self.doubts.set(slot);
        }
    }

    /// How many buckets `series` is silent for from `slot`, up to the lag.
    fn silence(&self, series: &Series, slot: i64) -> i64 {
        let (first, most) = (slot - self.changes.slot_of(series.start), self.lag.as_seconds() / BUCKET.as_seconds());
        (first..first + most).take_while(|index| series.values.get(*index as usize).is_none()).count() as i64
    }
}

/// Each bucket's slot and its difference from the bucket before, where both have a reading.
pub fn steps(series: &Series, first_slot: i64) -> impl Iterator<Item = (i64, f64)> {
    let mut last = None;
    (first_slot..).zip(series.values.iter()).filter_map(move |(slot, value)| {
        let before = std::mem::replace(&mut last, value);
        Some((slot, value? - before?))
    })
}

pub fn sign(value: f64) -> [bool; 2] {
    [value < 0.0, value > 0.0]
}
