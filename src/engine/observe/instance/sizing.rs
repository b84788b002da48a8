//! What an `oversized` rule needs of instances, beyond their last hour: a long history, the zone's types, and disk keys.

use std::collections::{BTreeMap, BTreeSet};

use super::gpu_metrics::GpuMetrics;
use crate::domain::fetched::{Fault, Fetched};
use crate::domain::kind::Kind;
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::instance::data::Instance;
use crate::domain::kinds::instance::selects;
use crate::domain::policy::{Condition, Rule};
use crate::domain::series::{Stat, period_for};
use crate::domain::time::{HOUR, Span};
use crate::engine::each;
use crate::engine::observe::metrics::{self, Lookback, Wanted};
use crate::engine::observe::ports::{Observe, Query, VolumeFilter};
use crate::engine::observe::{LOOK_UPS_AT_ONCE, ObserveRequest};

fn rules<'a>(request: ObserveRequest<'a>, instance: &Instance) -> impl Iterator<Item = &'a Rule> + Clone {
    let is_selected = move |rule: &&Rule| {
        selects(rule, request.scope, instance) || (request.is_capture() && instance.is_accelerated())
    };
    request.rules(Kind::Instance).filter(|rule| rule.when == Condition::Oversized).filter(is_selected)
}

pub async fn read_history(
    cloud: &dyn Observe,
    gpu_metrics: &dyn GpuMetrics,
    request: ObserveRequest<'_>,
    instances: Vec<&mut Instance>,
    estate: &mut Estate,
) {
    let (mut wanted, mut zones) = (Vec::new(), BTreeSet::new());
    for instance in instances {
        let windows: BTreeSet<Span> = rules(request, instance).map(|rule| rule.window).collect();
        let (Some(shortest), Some(longest), Fetched::Known(metrics)) =
            (windows.first(), windows.last(), &mut instance.metrics)
        else {
            continue;
        };
        let period = if *longest > Span::days(60) { HOUR } else { period_for(*shortest) };
        let (owner, lookback) = (instance.id.as_str(), Lookback::new(*longest, period, request.now));
        zones.insert(instance.setup.zone.clone());
        for metric in metrics.iter_mut().filter(|metric| metric.signal.informs_sizing()) {
            let query = |stat| Query { metric: metric.id.clone(), stat };
            let (peaks, means) = (query(Stat::Maximum), query(Stat::Average));
            wanted.push(Wanted { owner, query: peaks, lookback, into: &mut metric.long_peaks });
            if metric.signal.has_useful_mean() {
                wanted.push(Wanted { owner, query: means, lookback, into: &mut metric.long_means });
            }
        }
    }
    metrics::note(estate, gpu_metrics.read(wanted, request.now).await);
    for (offered, zone) in each(zones, LOOK_UPS_AT_ONCE, async |zone| (cloud.offerings(&zone).await, zone)).await {
        let offered = estate.note(None, offered);
        estate.offerings.insert(zone, offered);
    }
}

/// For each instance that could be downsized or woken, finds the disk keys that would keep it from starting again.
pub async fn check_keys(cloud: &dyn Observe, instances: impl Iterator<Item = &mut Instance>, estate: &mut Estate) {
    let mut verdicts: BTreeMap<String, Option<String>> = BTreeMap::new();
    for instance in instances {
        let unusable = async {
            let disks = cloud.volumes(VolumeFilter::AttachedTo(&instance.id)).await?;
            let mut unusable = Vec::new();
            for key in disks.into_iter().filter_map(|disk| disk.spec.kms_key).collect::<BTreeSet<_>>() {
                if !verdicts.contains_key(&key) {
                    verdicts.insert(key.clone(), cloud.key_trouble(&key).await?);
                }
                unusable.extend(verdicts.get(&key).cloned().flatten());
            }
            Ok::<_, Fault>(unusable)
        };
        let unusable = unusable.await;
        instance.unusable_keys = estate.note(Some(&instance.id), unusable);
    }
}
