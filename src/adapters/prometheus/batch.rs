//! Reads many series in one query.
//!
//! Each query is over whole periods. A plain selector would give one sample a step, and repeat the last one across a gap.

use std::collections::{BTreeMap, BTreeSet};

use super::api::{Api, Labels, Number, Row, Times};
use super::exporters::SLICE;
use super::selection::Selection;
use crate::domain::fetched::Fault;
use crate::domain::kinds::instance::signals::Signal;
use crate::domain::series::{Series, Stat};
use crate::domain::time::{Span, Time};
use crate::engine::observe::metrics::Lookback;
use crate::engine::observe::ports::Listed;

/// Series of one signal, statistic and lookback.
pub struct Batch<'a> {
    /// The label by which they are asked for, and one that tells apart those with the same value of it.
    pub labels: (&'static str, Option<&'static str>),
    /// For each series, the values of those labels under which it has been published.
    pub series: Vec<Vec<(&'a str, Option<&'a str>)>>,
    /// The metrics that give the signal, each with the factor that gives its unit.
    pub names: Vec<(&'a str, f64)>,
    pub stat: Stat,
    pub lookback: Lookback,
}

impl Batch<'_> {
    /// `query` is given a metric's name, a selector's braces and a range. `scale` is given a series' position and a
    /// row's labels, and gives a further factor, or `None` if that row does not count for that series.
    pub async fn read(
        &self,
        api: &Api<'_>,
        now: Time,
        query: &dyn Fn(&str, &str, Span) -> String,
        scale: &dyn Fn(usize, &Labels) -> Option<f64>,
    ) -> Result<Listed<Series>, Fault> {
        let Self { labels: (first, second), stat, lookback: Lookback { start, period }, .. } = *self;
        let mut positions: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (position, published) in self.series.iter().enumerate() {
            published.iter().for_each(|values| positions.entry(*values).or_default().push(position));
        }
        let keys = Vec::from_iter(BTreeSet::from_iter(positions.keys().map(|(key, _)| *key)));
        let mut all = vec![Series::empty(start, period); self.series.len()];
        // Two servers that scrape one exporter have not sampled it twice as often.
        let merge = if stat == Stat::Minimum { stat } else { Stat::Maximum };
        for (name, factor) in &self.names {
            let factor = if stat == Stat::SampleCount { 1.0 } else { *factor };
            for (times, range) in Times::up_to(start, period, now) {
                let mut take = |Row { labels, values }: Row| {
                    let label = |name: &str| labels.get(name).map(String::as_str);
                    let found = label(first).and_then(|key| positions.get(&(key, second.and_then(label))));
                    for position in found.into_iter().flatten() {
                        let Some(scale) = scale(*position, &labels) else { continue };
                        for (seconds, Number(value)) in &values {
                            all[*position].record(times.period_of(*seconds), value * factor * scale, merge, now);
                        }
                    }
                };
                api.ask(&|braces| query(name, braces, range), &Selection::new(first, Some(&keys)), times, &mut take)
                    .await?;
            }
        }
        Ok(all.into_iter().map(Ok).collect())
    }
}

/// A query for `stat` of the samples in `range`, for each set of the labels `by`.
pub fn over_time(signal: Signal, stat: Stat, by: &str, selector: &str, range: Span) -> String {
    let (across, within) = match stat {
        Stat::Maximum => ("max", "max"),
        Stat::Minimum => ("min", "min"),
        Stat::Average => ("avg", "avg"),
        Stat::Sum => ("sum", "sum"),
        Stat::SampleCount => ("max", "count"),
    };
    let samples = format!("{within}_over_time({selector}[{}s])", range.as_seconds());
    match signal {
        Signal::MemoryUsedMib => format!("sum by ({by}) ({across} by ({by},{SLICE}) ({samples}))"),
        _ => format!("{across} by ({by}) ({samples})"),
    }
}
