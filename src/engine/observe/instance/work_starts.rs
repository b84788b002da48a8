//! Reads two weeks of GPU and CPU use, and keeps only the times at which work began.

use super::gpu_metrics::GpuMetrics;
use crate::domain::fetched::Fetched;
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::instance::data::Instance;
use crate::domain::kinds::instance::scheduled_job::starts;
use crate::domain::kinds::instance::signals::Signal;
use crate::domain::series::Series;
use crate::domain::time::Time;
use crate::engine::observe::metrics::{self, Lookback, Wanted};
use crate::engine::observe::ports::Query;

const SIGNALS: [Signal; 2] = [Signal::Utilization, Signal::CpuPercent];
/// So that the long series of a whole estate are never in memory together.
const INSTANCES_AT_ONCE: usize = 100;

pub async fn read(
    gpu_metrics: &dyn GpuMetrics,
    mut instances: Vec<&mut Instance>,
    lookback: Lookback,
    now: Time,
    estate: &mut Estate,
) {
    for batch in instances.chunks_mut(INSTANCES_AT_ONCE) {
        let slots = |instance: &&mut Instance| {
            SIGNALS.map(|signal| vec![Fetched::NotFetched; instance.signals(signal).count()])
        };
        let mut all: Vec<[Vec<Fetched<Series>>; 2]> = batch.iter().map(slots).collect();
        let wanted = batch.iter().zip(&mut all).flat_map(|(instance, slots)| {
            let metrics = SIGNALS.into_iter().flat_map(|signal| instance.signals(signal));
            metrics.zip(slots.iter_mut().flatten()).map(|(metric, into)| {
                let query = Query { metric: metric.id.clone(), stat: metric.signal.stat() };
                Wanted { owner: &instance.id, query, lookback, into }
            })
        });
        metrics::note(estate, gpu_metrics.read(wanted.collect(), now).await);
        for (instance, [gpus, cpu]) in batch.iter_mut().zip(&all) {
            instance.work_starts = match (highest(gpus), highest(cpu)) {
                (Ok(gpus), Ok(cpu)) => Fetched::Known(starts(gpus.as_ref(), cpu.as_ref(), instance.vcpus())),
                (Err(why), _) | (_, Err(why)) => Fetched::Failed(why.to_owned()),
            };
        }
    }
}

fn highest(all: &[Fetched<Series>]) -> Result<Option<Series>, &str> {
    Ok(Series::combine(all.iter().map(Fetched::get).collect::<Result<Vec<_>, _>>()?, f64::max))
}
