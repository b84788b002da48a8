//! Reads many series in few calls.

use std::collections::{BTreeMap, BTreeSet};

use super::ports::{Listed, Metrics, Query};
use crate::domain::fetched::{Fault, FaultKind, Fetched};
use crate::domain::kinds::estate::Estate;
use crate::domain::series::{BUCKET, Series, Window, query_start};
use crate::domain::time::{Span, Time};
use crate::engine::each;

const QUERIES_A_CALL: usize = 500;
/// One page. A larger batch would be paged in series, where smaller ones run side by side.
const POINTS_A_CALL: i64 = 100_800;
const CALLS_AT_ONCE: usize = 6;
/// The codes with which CloudWatch refuses a whole call for one query that it does not accept.
const BAD_QUERY: [&str; 4] =
    ["ValidationError", "ValidationException", "InvalidParameterValue", "InvalidParameterValueException"];
/// Enough to single out a handful of resources among 500. Past this, the fault is likely to be the call's own.
const MOST_SPLITS: usize = 40;

/// How far back to read, and how finely.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lookback {
    pub start: Time,
    pub period: Span,
}

/// A series to read, and the field that it goes in.
pub struct Wanted<'a> {
    pub owner: &'a str,
    pub query: Query,
    pub lookback: Lookback,
    pub into: &'a mut Fetched<Series>,
}

/// What went wrong, and for which resource.
pub type Faults = Vec<(String, Fault)>;

impl Lookback {
    pub fn new(length: Span, period: Span, now: Time) -> Self {
        Self { start: query_start(length, period, now), period }
    }

    pub fn buckets_from(start: Time) -> Self {
        Self { start, period: BUCKET }
    }

    /// How many of its series fit in a reply of `points`: at least one, and at most `most`.
    pub fn batch_size(self, now: Time, points: i64, most: usize) -> usize {
        let points_a_series = (now - self.start).as_seconds() / self.period.as_seconds() + 1;
        usize::try_from(points / points_a_series.max(1)).unwrap_or(1).clamp(1, most)
    }
}

/// A batch that fails spoils only its own series.
pub async fn read(cloud: &dyn Metrics, wanted: Vec<Wanted<'_>>, now: Time) -> Faults {
    let mut by_lookback: BTreeMap<Lookback, Vec<Wanted<'_>>> = BTreeMap::new();
    wanted.into_iter().for_each(|wanted| by_lookback.entry(wanted.lookback).or_default().push(wanted));
    let batches = by_lookback.iter_mut().flat_map(|(lookback, all)| {
        let size = lookback.batch_size(now, POINTS_A_CALL, QUERIES_A_CALL);
        all.chunks_mut(size).map(move |batch| (*lookback, batch))
    });
    each(batches, CALLS_AT_ONCE, |(lookback, batch)| read_batch(cloud, lookback, batch, now)).await.concat()
}

/// A batch that is refused for a query in it is halved, until only that query's resource goes without.
async fn read_batch(cloud: &dyn Metrics, lookback: Lookback, batch: &mut [Wanted<'_>], now: Time) -> Faults {
    // The end is exclusive, and a publisher's clock can run a little ahead of ours.
    let window = Window { start: lookback.start, end: now + Span::minutes(1) };
    let (mut parts, mut splits, mut faults) = (vec![batch], 0, Faults::new());
    while let Some(part) = parts.pop() {
        let queries: Vec<Query> = part.iter().map(|wanted| wanted.query.clone()).collect();
        let reply = cloud.read_metrics(&queries, window, lookback.period).await;
        if reply.as_ref().is_err_and(|fault| BAD_QUERY.contains(&&*fault.code) && splits < MOST_SPLITS)
            && let Some(middle) = middle_between_owners(part)
        {
            splits += 1;
            parts.extend(<[_; 2]>::from(part.split_at_mut(middle)));
            continue;
        }
        faults.extend(fill(part.iter_mut(), reply));
    }
    faults
}

/// Puts each series of `reply`, or why there is none, in its field.
pub fn fill<'a, 'b: 'a>(
    batch: impl ExactSizeIterator<Item = &'a mut Wanted<'b>>,
    reply: Result<Listed<Series>, Fault>,
) -> Faults {
    let (results, mut faults) = (reply.unwrap_or_else(|fault| vec![Err(fault); batch.len()]), Faults::new());
    for (wanted, mut result) in batch.zip(results) {
        match &mut result {
            Ok(series) => series.values.compact(),
            Err(fault) => faults.push((wanted.owner.to_owned(), fault.clone())),
        }
        *wanted.into = result.into();
    }
    faults
}

/// `None` if all the series are one resource's.
fn middle_between_owners(batch: &[Wanted<'_>]) -> Option<usize> {
    let borders = (1..batch.len()).filter(|place| batch[place - 1].owner != batch[*place].owner);
    borders.min_by_key(|place| place.abs_diff(batch.len() / 2))
}

/// Records each distinct fault once, however many resources it spoiled.
pub fn note(estate: &mut Estate, faults: Faults) {
    let mut owners: BTreeMap<String, (Fault, BTreeSet<String>)> = BTreeMap::new();
    for (owner, fault) in faults {
        owners.entry(fault.message.clone()).or_insert_with(|| (fault, BTreeSet::new())).1.insert(owner);
    }
    for (mut fault, mut ids) in owners.into_values() {
        // What ran out of time is noted for each resource, so that the next sweep can begin with those.
        if fault.kind != FaultKind::OutOfTime && ids.len() > 1 {
            fault.message = format!("{} (and the same for {} more)", fault.message, ids.len() - 1);
            ids = ids.into_iter().take(1).collect();
        }
        ids.iter().for_each(|id| estate.note_fault(Some(id), &fault));
    }
}
