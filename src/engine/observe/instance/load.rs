//! Each instance's mean GPU use and power over the last day. Only reports use them, so a failure is a note.

use std::collections::BTreeMap;

use super::gpu_metrics::{Found, GpuMetrics};
use crate::domain::energy::Load;
use crate::domain::fetched::{Fault, Fetched};
use crate::domain::kinds::instance::data::{Instance, Metric, representative};
use crate::domain::kinds::instance::signals::Signal;
use crate::domain::series::{Series, Stat};
use crate::domain::time::{DAY, HOUR, Time};
use crate::engine::observe::metrics::{Lookback, Wanted};
use crate::engine::observe::ports::Query;

/// The series to read for one instance.
pub struct LoadQueries {
    id: String,
    launched_at: Time,
    series: Vec<(Signal, Query, Fetched<Series>)>,
}

impl LoadQueries {
    pub fn of(instance: &Instance, listed: &Found) -> Self {
        let listed = listed.series.get(&instance.id).into_iter().flatten();
        let power = listed.filter(|metric| metric.signal == Signal::PowerWatts);
        let metrics = [fewest(instance.signals(Signal::Utilization)), fewest(power)].concat();
        let query = |metric: &Metric| Query { metric: metric.id.clone(), stat: Stat::Average };
        let series = metrics.into_iter().map(|metric| (metric.signal, query(metric), Fetched::NotFetched)).collect();
        Self { id: instance.id.clone(), launched_at: instance.launched_at, series }
    }

    fn load(&self, now: Time) -> Load {
        let mean = |signal: Signal| {
            let own = self.series.iter().filter(|(own, ..)| *own == signal);
            signal.mean(own.filter_map(|(.., series)| series.known()), self.launched_at.max(now - DAY))
        };
        Load { gpu_percent: mean(Signal::Utilization), gpu_watts: mean(Signal::PowerWatts), cpu_percent: None }
    }
}

/// A roll-up's mean is the mean of its GPUs, for the price of one series.
fn fewest<'a>(metrics: impl Iterator<Item = &'a Metric>) -> Vec<&'a Metric> {
    let (roll_ups, devices): (Vec<_>, Vec<_>) = metrics.partition(|metric| metric.device.is_none());
    let roll_up = representative(roll_ups.into_iter()).into_iter().next();
    roll_up.map_or_else(|| representative(devices.into_iter()), |roll_up| vec![roll_up])
}

/// By instance id, with the first failure.
pub async fn read(
    gpu_metrics: &dyn GpuMetrics,
    mut queries: Vec<LoadQueries>,
    now: Time,
) -> (BTreeMap<String, Load>, Option<Fault>) {
    let lookback = Lookback::new(DAY, HOUR, now);
    let wanted = queries.iter_mut().flat_map(|LoadQueries { id, series, .. }| {
        let owner = id.as_str();
        series.iter_mut().map(move |(_, query, into)| Wanted { owner, query: query.clone(), lookback, into })
    });
    let fault = gpu_metrics.read(wanted.collect(), now).await.into_iter().next().map(|(_, fault)| fault);
    (queries.iter().map(|read| (read.id.clone(), read.load(now))).collect(), fault)
}
