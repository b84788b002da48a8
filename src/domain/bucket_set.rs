//! A set of five-minute buckets, which can count those in any stretch of time without walking it.

use super::series::{BUCKET, Series, Window};
use super::time::Time;

#[derive(Clone, Debug)]
pub struct BucketSet {
    origin: Time,
    words: Vec<u64>,
    /// How many are set in the words before each.
    before: Vec<u32>,
}

/// A set that is still being filled.
pub struct BucketSetBuilder {
    origin: Time,
    words: Vec<u64>,
}

impl BucketSetBuilder {
    /// For the buckets from the one that holds `from` to the one that holds `to`. Others are ignored.
    pub fn new(from: Time, to: Time) -> Self {
        let origin = from.floor(BUCKET);
        Self { origin, words: vec![0; slot(origin, to).max(0) as usize / 64 + 1] }
    }

    /// Marks each bucket of `series` whose reading passes `test`.
    pub fn set_where(&mut self, series: &Series, test: impl Fn(f64) -> bool) {
        let first = self.slot_of(series.start);
        for (index, value) in series.values.iter().enumerate() {
            if value.is_some_and(&test) {
                self.set(first + index as i64);
            }
        }
    }

    /// The number of the bucket that begins at `at`.
    pub fn slot_of(&self, at: Time) -> i64 {
        next_slot(self.origin, at)
    }

    /// Marks all that `other`, which is of the same buckets, has marked.
    pub fn include(&mut self, other: &Self) {
        self.words.iter_mut().zip(&other.words).for_each(|(own, theirs)| *own |= theirs);
    }

    pub fn finish(self) -> BucketSet {
        let mut total = 0;
        let count_on = |word: &u64| {
            total += word.count_ones();
            total - word.count_ones()
        };
        BucketSet { origin: self.origin, before: self.words.iter().map(count_on).collect(), words: self.words }
    }

    #[inline]
    pub fn set(&mut self, slot: i64) {
        if let Some(word) = usize::try_from(slot).ok().and_then(|slot| self.words.get_mut(slot / 64)) {
            *word |= 1 << (slot % 64);
        }
    }
}

impl BucketSet {
    /// The buckets of `window` in which a reading of any of `all` passes `test`.
    pub fn of<'a>(all: impl IntoIterator<Item = &'a Series>, window: Window, test: impl Fn(f64) -> bool) -> Self {
        let mut draft = BucketSetBuilder::new(window.start, window.end);
        all.into_iter().for_each(|series| draft.set_where(series, &test));
        draft.finish()
    }

    /// Of the buckets that lie wholly between the two times. One that is still filling at `to` is left out.
    #[inline]
    pub fn count(&self, from: Time, to: Time) -> u32 {
        self.rank(slot(self.origin, to)).saturating_sub(self.rank(next_slot(self.origin, from)))
    }

    #[inline]
    pub fn any(&self, from: Time, to: Time) -> bool {
        self.count(from, to) > 0
    }

    /// The start of the latest that `count` would count.
    pub fn last(&self, from: Time, to: Time) -> Option<Time> {
        let first = usize::try_from(next_slot(self.origin, from)).unwrap_or(0);
        let end = usize::try_from(slot(self.origin, to)).ok()?.min(self.words.len() * 64);
        let latest_in = |place: usize| {
            let below_end = u64::MAX >> ((place + 1) * 64).saturating_sub(end);
            (self.words[place] & below_end).checked_ilog2().map(|bit| place * 64 + bit as usize)
        };
        let latest = (first / 64..end.div_ceil(64)).rev().find_map(latest_in)?;
        (latest >= first).then(|| self.origin + BUCKET.times(latest))
    }

    /// The start of each marked bucket that begins at or after `from`, in order.
    pub fn since(&self, from: Time) -> impl Iterator<Item = Time> {
        let first = next_slot(self.origin, from).max(0) as usize;
        let words = self.words.iter().enumerate().skip(first / 64).filter(|(_, word)| **word != 0);
        let slots = words
            .flat_map(|(place, word)| (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| place * 64 + bit));
        slots.filter(move |slot| *slot >= first).map(|slot| self.origin + BUCKET.times(slot))
    }

    /// How many are set before `slot`.
    fn rank(&self, slot: i64) -> u32 {
        let slot = slot.max(0) as usize;
        let (word, mask) = match self.words.len() {
            length if slot / 64 >= length => (length - 1, u64::MAX),
            _ => (slot / 64, (1 << (slot % 64)) - 1),
        };
        self.before[word] + (self.words[word] & mask).count_ones()
    }
}

/// The bucket that holds `at`.
fn slot(origin: Time, at: Time) -> i64 {
    (at - origin).as_seconds().div_euclid(BUCKET.as_seconds())
}

/// The first bucket that begins at or after `at`.
fn next_slot(origin: Time, at: Time) -> i64 {
    -slot(at, origin)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::time::Span;
    use crate::sample::NOW;

    #[test]
    fn only_whole_buckets_are_counted() {
        let times = [0, 63, 64, 200].map(|slot| NOW + BUCKET.times(slot));
        let mut draft = BucketSetBuilder::new(NOW, NOW + Span::days(1));
        for start in times.into_iter().chain([NOW - BUCKET, NOW + Span::days(9)]) {
            draft.set_where(
                &Series { start, period: BUCKET, values: [Some(1.0), Some(0.0), None].into_iter().collect() },
                |value| value > 0.0,
            );
        }
        let marks = draft.finish();
        assert_eq!(Vec::from_iter(marks.since(NOW - Span::days(1))), times);
        assert_eq!(marks.count(NOW - Span::days(1), NOW + Span::days(9)), 4);
        assert_eq!(marks.count(NOW + Span::seconds(1), times[3] + Span::minutes(4)), 2);
        assert_eq!(marks.count(times[2], times[2] + BUCKET), 1);
        for (from, to) in (-2..300).flat_map(|from| (from..400).step_by(7).map(move |to| (from, to))) {
            let [from, to] = [from, to].map(|slot| NOW + Span::seconds(300 * slot + slot % 2));
            let latest = times.into_iter().rfind(|start| from <= *start && *start + BUCKET <= to);
            assert_eq!(marks.last(from, to), latest, "{from} to {to}");
        }
    }
}
