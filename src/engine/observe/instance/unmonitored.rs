//! What can still be learnt of instances that have no usable GPU metrics. Nothing acts on it, so a failure is a note.

use super::gpu_metrics::GpuMetrics;
use super::series::MOST_ASKED_BY_ID;
use crate::domain::catalog;
use crate::domain::fetched::Fault;
use crate::domain::kind::Kind;
use crate::domain::kinds::instance::data::{Instance, Metric};
use crate::domain::kinds::instance::{likely_idle, selects};
use crate::domain::policy::Condition;
use crate::domain::series::{BUCKET, Stat};
use crate::domain::time::HOUR;
use crate::engine::each;
use crate::engine::observe::metrics::{Lookback, Wanted};
use crate::engine::observe::ports::Query;
use crate::engine::observe::{LOOK_UPS_AT_ONCE, ObserveRequest};

/// Returns the first failure.
pub async fn look_into(
    gpu_metrics: &dyn GpuMetrics,
    request: ObserveRequest<'_>,
    instances: impl Iterator<Item = &mut Instance>,
) -> Result<(), Fault> {
    let lacks_metrics = |instance: &&mut Instance| {
        instance.metrics.known().is_some()
            && instance.missing.outage.is_none()
            && instance.metrics_source(request.now).is_none()
    };
    let mut instances: Vec<&mut Instance> = instances.filter(lacks_metrics).collect();
    let read = read_power_shares(gpu_metrics, request, &mut instances).await;

    // Each takes a call, and a name that one publishes is likely to be the others' too.
    let price = |instance: &Instance| catalog::shape(&instance.instance_type)?.monthly_usd("us-east-1");
    instances.sort_by(|a, b| price(b).unwrap_or(0.0).total_cmp(&price(a).unwrap_or(0.0)));
    let asked = each(instances.into_iter().take(MOST_ASKED_BY_ID), LOOK_UPS_AT_ONCE, async |instance| {
        gpu_metrics.find_lookalike(&instance.id).await.map(|lookalike| instance.missing.lookalike = lookalike)
    });
    asked.await.into_iter().chain([read]).collect()
}

async fn read_power_shares(
    gpu_metrics: &dyn GpuMetrics,
    request: ObserveRequest<'_>,
    instances: &mut [&mut Instance],
) -> Result<(), Fault> {
    let window = |instance: &Instance| {
        let rules = request.rules(Kind::Instance).filter(|rule| rule.when == Condition::Idle);
        let rules = rules.filter(|rule| request.is_capture() || selects(rule, request.scope, instance));
        rules.map(|rule| rule.window).max()
    };
    if instances.iter().all(|instance| window(instance).is_none()) {
        return Ok(());
    }
    let mut found = gpu_metrics.find_power_shares().await?;
    let (mut wanted, past) = (Vec::new(), Lookback::new(likely_idle::PAST, HOUR, request.now));
    for instance in instances {
        let Some(window) = window(instance) else { continue };
        let Instance { id: owner, missing, .. } = &mut **instance;
        missing.power_shares = found.series.remove(owner).unwrap_or_default();
        for Metric { id, values, lows, long_peaks, .. } in &mut missing.power_shares {
            let recent = Lookback::new(window, BUCKET, request.now);
            let all = [(Stat::Maximum, recent, values), (Stat::Minimum, past, lows), (Stat::Maximum, past, long_peaks)];
            for (stat, lookback, into) in all {
                wanted.push(Wanted { owner, query: Query { metric: id.clone(), stat }, lookback, into });
            }
        }
    }
    gpu_metrics.read(wanted, request.now).await.into_iter().next().map_or(Ok(()), |(_, fault)| Err(fault))
}
