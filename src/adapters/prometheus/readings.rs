//! Reads the series of a scope's devices, in batches.

use std::collections::BTreeMap;

use super::api::{Api, Labels};
use super::batch::{Batch, over_time};
use super::exporters::EXPORTERS;
use super::inventory::{Device, Inventory, Place};
use super::owners::{self, Owner};
use crate::domain::fetched::Fault;
use crate::domain::kinds::instance::signals::Signal;
use crate::domain::series::{Series, Stat};
use crate::domain::time::Time;
use crate::engine::observe::instance::hosts::Hosts;
use crate::engine::observe::metrics::{Faults, Lookback, Wanted, fill};
use crate::engine::observe::ports::Listed;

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
        // One at a time, which spares both the server and our memory.
        let mut faults = Faults::new();
        for (question, batch) in batches {
            let reply = self.read_batch(question, batch).await;
            faults.extend(fill(batch.iter_mut().map(|target| &mut target.wanted), reply));
        }
        faults
    }

    async fn read_batch(&self, question: Question, targets: &[Target<'_>]) -> Result<Listed<Series>, Fault> {
        let Question { signal, stat, lookback, .. } = question;
        let exporter = &EXPORTERS[question.exporter];
        let series = targets.iter().map(|Target { place, device, .. }| {
            device.keys.iter().map(|key| (key.as_str(), place.core.as_deref())).collect()
        });
        let (labels, names) = ((exporter.key, exporter.core_label()), exporter.names_of(signal).collect());
        let batch = Batch { labels, series: series.collect(), names, stat, lookback };
        let needs_pods = targets.iter().any(|target| target.device.needs_pods);
        let by = owners::labels_to_keep(self.api.dialect, needs_pods, [labels.0].into_iter().chain(labels.1));
        let query = |name: &str, braces: &str, range| over_time(signal, stat, &by, &format!("{name}{braces}"), range);
        let scale = |position: usize, labels: &Labels| {
            let owner = owners::find(labels, &self.inventory.clusters, self.hosts);
            counts_for(&targets[position].place.owner, &owner, stat).then_some(1.0)
        };
        batch.read(self.api, self.now, &query, &scale).await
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
