//! Reads far enough back for a backtest, in five-minute buckets.

use std::collections::BTreeSet;
use std::mem::take;

use super::gpu_metrics::GpuMetrics;
use super::hosts::Hosts;
use super::series::{add_found, idle_series};
use super::{guards, has_nightly_rule, work_starts};
use crate::domain::fetched::Fetched;
use crate::domain::kind::Kind;
use crate::domain::kinds::WindowLimits;
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::instance::data::Instance;
use crate::domain::kinds::instance::scheduled_job;
use crate::domain::kinds::instance::signals::{Signal, Source};
use crate::domain::policy::Rule;
use crate::domain::series::{BUCKET, Window};
use crate::engine::observe::metrics::{self, Wanted};
use crate::engine::observe::ports::Observe;
use crate::engine::observe::{Lookback, ObserveRequest};

/// Groups' members are read with the instances, as they are in a sweep.
pub async fn read(cloud: &dyn Observe, request: ObserveRequest<'_>, lookback: Lookback, estate: &mut Estate) {
    let Some(listed) = estate.instances.known_mut() else { return };
    let mut instances = take(listed);
    let groups = estate.groups.known_mut().into_iter().flatten();
    instances.extend(groups.filter_map(|group| group.instances.known_mut()).flat_map(take));

    let hosts = Hosts::among_others(&instances, request, estate).await;
    let gpu_metrics = &*cloud.gpu_metrics(hosts, Window { start: lookback.start, end: request.now });
    let stopped = discover_the_rest(gpu_metrics, &mut instances, estate).await;
    let wanted = instances.iter_mut().flat_map(|instance| of_instance(gpu_metrics, instance, lookback)).collect();
    metrics::note(estate, gpu_metrics.read(wanted, request.now).await);
    if has_nightly_rule(request) {
        // The first night of the period is judged by the two weeks before it, as far as CloudWatch keeps them.
        let length =
            (request.now - lookback.start + scheduled_job::LOOKBACK).min(WindowLimits::of_buckets(BUCKET).longest);
        let lookback = Lookback::new(length, BUCKET, request.now);
        work_starts::read(gpu_metrics, instances.iter_mut().collect(), lookback, request.now, estate).await;
    }
    let stopped = instances.iter_mut().filter(|instance| stopped.contains(&instance.id)).collect();
    guards::look_up(cloud, stopped, |_| request.rules(Kind::Instance).any(Rule::restarts), estate).await;

    estate.groups.known_mut().into_iter().flatten().for_each(|group| group.take_instances(&mut instances));
    estate.instances = Fetched::Known(instances);
}

/// A sweep passes over what is stopped today, and over its peers, but they may have run in the period.
/// Returns those of them that have published something, and so need their look-ups.
async fn discover_the_rest(
    gpu_metrics: &dyn GpuMetrics,
    instances: &mut [Instance],
    estate: &mut Estate,
) -> BTreeSet<String> {
    let accelerated = instances.iter().filter(|instance| instance.is_accelerated());
    let clusters: BTreeSet<_> = accelerated.flat_map(Instance::clusters).collect();
    let matters =
        |instance: &Instance| instance.is_accelerated() || instance.clusters().any(|id| clusters.contains(&id));
    let unread = instances.iter().filter(|instance| !instance.metrics.is_fetched() && matters(instance));
    let unread: BTreeSet<String> = unread.map(|instance| instance.id.clone()).collect();
    if unread.is_empty() {
        return unread;
    }
    let found = gpu_metrics.find(&Signal::shows_idleness).await;
    add_found(found, instances.iter_mut().filter(|instance| unread.contains(&instance.id)), estate);
    let has_published = |instance: &&Instance| {
        unread.contains(&instance.id)
            && instance.is_accelerated()
            && instance.metrics.known().is_some_and(|own| !own.is_empty())
    };
    instances.iter().filter(has_published).map(|instance| instance.id.clone()).collect()
}

/// The long series take the place of the short ones, which they hold.
fn of_instance<'a>(gpu_metrics: &dyn GpuMetrics, instance: &'a mut Instance, lookback: Lookback) -> Vec<Wanted<'a>> {
    let (owner, Fetched::Known(metrics)) = (instance.id.as_str(), &mut instance.metrics) else { return Vec::new() };
    if !metrics.iter().any(|metric| metric.source == Source::Ec2) {
        metrics.extend(gpu_metrics.of_host(owner, &instance.spec));
    }
    idle_series(owner, metrics, lookback).map(|(_, wanted)| wanted).collect()
}
