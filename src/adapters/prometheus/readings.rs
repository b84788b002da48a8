//! Reads many devices' series in few queries.
//!
//! Each query is over whole periods. A plain selector would give one sample a step, and repeat the last one across a gap.

use std::collections::{BTreeMap, BTreeSet};

use super::api::{Api, Number, Row, Times};
use super::exporters::{EXPORTERS, SLICE};
use super::inventory::{Device, Inventory, Place};
use super::owners::{self, Owner};
use super::selection::Selection;
use crate::domain::fetched::{Fault, Fetched};
use crate::domain::kinds::instance::signals::Signal;
use crate::domain::series::{Series, Stat};
use crate::domain::time::Time;
use crate::engine::observe::instance::hosts::Hosts;
use crate::engine::observe::metrics::{Faults, Lookback, Wanted};

/// A point is about 25 bytes of JSON. Between these sizes, a large read is made in this many queries.
const POINTS_A_QUERY: [i64; 2] = [60_000, 300_000];
const QUERIES_A_READ: i64 = 3;
/// About 200 KB of query.
const KEYS_A_QUERY: usize = 5000;

/// What the series that can share a query have in common.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Question {
    pub exporter: usize,
    pub signal: Signal,
    pub stat: Stat,
    pub lookback: Lookback,
}

pub struct Target<'a> {
    pub place: &'a Place,
    pub device: &'a Device,
    pub wanted: Wanted<'a>,
}

pub struct Reader<'a> {
    pub api: &'a Api<'a>,
    pub inventory: &'a Inventory,
    pub hosts: &'a Hosts,
    pub now: Time,
}

impl Reader<'_> {
    /// A batch that fails spoils only its own series.
    pub async fn read(&self, mut all: BTreeMap<Question, Vec<Target<'_>>>) -> Faults {
        let batches = all.iter_mut().flat_map(|(question, targets)| {
            let Lookback { start, period } = question.lookback;
            let points =
                (self.now - start).min(self.api.dialect.longest_range()).as_seconds() / period.as_seconds() + 1;
            // With room for an exporter's restart, which gives each of its devices a second series.
            let most = KEYS_A_QUERY.min(self.api.dialect.most_series() / 3);
            let share = (targets.len() as i64 / QUERIES_A_READ + 1) * points;
            let size = usize::try_from(share.clamp(POINTS_A_QUERY[0], POINTS_A_QUERY[1]) / points.max(1))
                .unwrap_or(1)
                .clamp(1, most);
            targets.chunks_mut(size).map(move |batch| (*question, batch))
        });
        let read = async |(question, batch): (Question, &mut [Target<'_>])| {
            let all = match self.read_batch(question, batch).await {
                Ok(all) => all,
                Err(fault) => return batch.iter_mut().map(|target| spoil(&mut target.wanted, &fault)).collect(),
            };
            for (target, mut series) in batch.iter_mut().zip(all) {
                series.values.compact();
                *target.wanted.into = Fetched::Known(series);
            }
            Faults::new()
        };
        // One at a time, which spares both the server and our memory.
        let mut faults = Faults::new();
        for batch in batches {
            faults.extend(read(batch).await);
        }
        faults
    }

    async fn read_batch(&self, question: Question, batch: &[Target<'_>]) -> Result<Vec<Series>, Fault> {
        let Question { signal, stat, lookback: Lookback { start, period }, .. } = question;
        let exporter = &EXPORTERS[question.exporter];
        let mut positions: BTreeMap<(&str, Option<&str>), Vec<usize>> = BTreeMap::new();
        for (position, Target { place, device, .. }) in batch.iter().enumerate() {
            device
                .keys
                .iter()
                .for_each(|key| positions.entry((key, place.core.as_deref())).or_default().push(position));
        }
        let keys = Vec::from_iter(BTreeSet::from_iter(positions.keys().map(|(key, _)| *key)));
        let by = owners::host_labels(self.api.dialect, batch.iter().any(|target| target.device.needs_pods));
        let by = by.into_iter().chain([exporter.key].into_iter().chain(exporter.core_label()).map(str::to_owned));
        let by = Vec::from_iter(BTreeSet::from_iter(by)).join(",");

        let mut all = vec![Series::empty(start, period); batch.len()];
        // Two servers that scrape one exporter have not sampled it twice as often.
        let merge = if stat == Stat::Minimum { stat } else { Stat::Maximum };
        for (name, factor) in exporter.names_of(signal) {
            let factor = if stat == Stat::SampleCount { 1.0 } else { factor };
            for (times, range) in Times::up_to(start, period, self.now) {
                let mut take = |Row { labels, values }: Row| {
                    let core = exporter.core_label().and_then(|label| labels.get(label)).map(String::as_str);
                    let key = labels.get(exporter.key).map(|key| (key.as_str(), core));
                    let owner = owners::find(&labels, &self.inventory.clusters, self.hosts);
                    for position in key.and_then(|key| positions.get(&key)).into_iter().flatten() {
                        if counts_for(&batch[*position].place.owner, &owner, stat) {
                            let record = |(seconds, value): &(f64, Number)| {
                                all[*position].record(times.period_of(*seconds), value.0 * factor, merge, self.now)
                            };
                            values.iter().for_each(record);
                        }
                    }
                };
                let query =
                    |braces: &str| over_time(signal, stat, &by, &format!("{name}{braces}[{}s]", range.as_seconds()));
                self.api.ask(&query, &Selection::new(exporter.key, Some(&keys)), times, &mut take).await?;
            }
        }
        Ok(all)
    }
}

/// EC2 hands a card from one instance to the next. A series that could be another's can show work, and never that it was watched.
fn counts_for(id: &str, owner: &Owner, stat: Stat) -> bool {
    match owner {
        Owner::Sure(own) | Owner::Named(own) => own == id,
        Owner::Doubtful(ids, _) => ids.contains(id) && stat != Stat::SampleCount,
        Owner::Unknown => stat != Stat::SampleCount,
        Owner::Other => false,
    }
}

pub fn over_time(signal: Signal, stat: Stat, by: &str, samples: &str) -> String {
    let (across, within) = match stat {
        Stat::Maximum => ("max", "max"),
        Stat::Minimum => ("min", "min"),
        Stat::Average => ("avg", "avg"),
        Stat::Sum => ("sum", "sum"),
        Stat::SampleCount => ("max", "count"),
    };
    match signal {
        Signal::MemoryUsedMib => format!("sum by ({by}) ({across} by ({by},{SLICE}) ({within}_over_time({samples})))"),
        _ => format!("{across} by ({by}) ({within}_over_time({samples}))"),
    }
}

pub fn spoil(wanted: &mut Wanted<'_>, fault: &Fault) -> (String, Fault) {
    *wanted.into = Fetched::Failed(fault.message.clone());
    (wanted.owner.to_owned(), fault.clone())
}
