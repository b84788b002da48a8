//! Observes volumes: metrics for the unattached, and for the attached whether their GPU instance is stopped.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::metrics::{self, Lookback, Wanted};
pub use super::ports::Volumes as Port;
use super::ports::{Observe, Query, VolumeFilter};
use super::{ObserveRequest, Observer, Tagged};
use crate::domain::fetched::{Fault, Fetched};
use crate::domain::kind::Kind;
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::instance::data::State;
use crate::domain::kinds::operation::Operation;
use crate::domain::kinds::volume::data::{Activity, Snapshot, StoppedHost, Volume};
use crate::domain::kinds::volume::fits;
use crate::domain::kinds::volume::operation::Call as VolumeCall;
use crate::domain::kinds::{Call, OperationSpec, SafetySnapshot, Seen};
use crate::domain::policy::Identity;
use crate::domain::prices::Product;
use crate::domain::scope::Scope;
use crate::domain::series::{MetricId, Series, Stat, period_for};
use crate::domain::tags::OPERATION;
use crate::domain::time::{DAY, Time};

/// The last is published while a volume is attached, even if nothing touches it.
const METRICS: [&str; 3] = ["VolumeReadOps", "VolumeWriteOps", "VolumeIdleTime"];
/// Volumes whose series are held at once. Only their summaries are kept.
const BATCH: usize = 1000;
/// About one call's worth of hourly datapoints. Fewer gain nothing from a coarse look first.
const MOST_READ_FINELY_AT_ONCE: usize = 100;
/// The most values that an EC2 filter takes.
const MOST_ASKED_BY_ID: usize = 200;

pub struct KindObserver;

#[async_trait(?Send)]
impl Observer for KindObserver {
    async fn observe(&self, cloud: &dyn Observe, request: ObserveRequest<'_>, estate: &mut Estate) {
        let ids = request.ids(Kind::Volume).filter(|ids| ids.len() <= MOST_ASKED_BY_ID);
        let listed = cloud.volumes(ids.as_deref().map_or(VolumeFilter::All, VolumeFilter::Ids)).await;
        let mut volumes = request.listed(listed, estate);
        if let Fetched::Known(volumes) = &mut volumes {
            let is_selected = |volume: &&mut Volume| {
                let identity = Identity::by_tags(request.scope, &volume.id, &volume.tags);
                request.is_capture()
                    || request.rules(Kind::Volume).any(|rule| rule.takes(identity) && fits(rule, volume))
            };
            let selected = Vec::from_iter(volumes.iter_mut().filter(is_selected));
            let types = selected.iter().map(|volume| Product::Volume(volume.spec.volume_type.clone()));
            request.quote(types).await.add_to(estate);
            let (mut unattached, attached): (Vec<_>, Vec<_>) =
                selected.into_iter().partition(|volume| volume.is_unattached());
            unattached.sort_by_key(|volume| !request.was_missed(&volume.id));
            for batch in unattached.chunks_mut(BATCH) {
                read_activity(cloud, request, batch, estate).await;
            }
            find_stopped_hosts(cloud, attached, estate).await;
        }
        estate.volumes = volumes;
    }

    async fn read_history(&self, _: &dyn Observe, _: ObserveRequest<'_>, _: Lookback, _: &mut Estate) {}

    async fn exists(&self, cloud: &dyn Observe, _: &Scope, id: &str) -> Result<bool, Fault> {
        Ok(volume(cloud, id).await?.is_some())
    }

    async fn tags(&self, cloud: &dyn Observe, id: &str) -> Result<Option<Tagged>, Fault> {
        Ok(volume(cloud, id).await?.map(|found| Tagged { is_running: true, stopped: None, tags: found.tags }))
    }

    async fn see(&self, cloud: &dyn Observe, operation: &Operation, seen: &mut Seen) -> Result<(), Fault> {
        let (id, seen) = (&operation.progress.target.id, &mut seen.volume);
        if let OperationSpec::RestoreVolume(restore) = &operation.spec {
            seen.snapshots = own_snapshots(cloud, &restore.deleted_by, id).await?;
            for snapshot in &seen.snapshots {
                seen.offspring.extend(cloud.volumes(VolumeFilter::MadeFrom(&snapshot.id)).await?);
            }
        } else {
            seen.snapshots = own_snapshots(cloud, &operation.progress.id, id).await?;
            seen.volume = volume(cloud, id).await?;
        }
        Ok(())
    }

    async fn look_again(&self, _: &dyn Observe, _: Vec<String>, _: &mut Estate) -> Result<(), Fault> {
        Ok(())
    }
}

async fn read_activity(
    cloud: &dyn Observe,
    request: ObserveRequest<'_>,
    volumes: &mut [&mut Volume],
    estate: &mut Estate,
) {
    let Some(window) = request.rules(Kind::Volume).map(|rule| rule.window).max() else { return };
    // The period must not depend on how far back it reads, or the time of a volume's last use would shift and
    // void its warning.
    let period = period_for(window);
    // A deletion that is waiting for its snapshot must see any use since that snapshot began.
    let waiting =
        request.ledger.operations.iter().filter(|open| volumes.iter().any(|volume| volume.id == open.target.id));
    let window = waiting.map(|open| request.now - open.begun_at).fold(window, Ord::max);
    let warned = |rule| volumes.iter().map(move |volume| request.back_to_warning(&volume.id, rule));
    let window = request.rules(Kind::Volume).flat_map(warned).fold(window, Ord::max);
    let mut unsettled: Vec<&mut Volume> = volumes.iter_mut().map(|volume| &mut **volume).collect();
    // CloudWatch limits the rate of datapoints. Most volumes have none, and daily readings are enough to show that.
    if unsettled.len() > MOST_READ_FINELY_AT_ONCE {
        read_with(cloud, Lookback::new(window, DAY, request.now), request.now, &mut unsettled, estate).await;
        unsettled.retain(|volume| volume.activity.known().is_some_and(|activity| activity.last_attached_at.is_some()));
    }
    read_with(cloud, Lookback::new(window, period, request.now), request.now, &mut unsettled, estate).await;
}

async fn read_with(
    cloud: &dyn Observe,
    lookback: Lookback,
    now: Time,
    volumes: &mut [&mut Volume],
    estate: &mut Estate,
) {
    let mut series: Vec<[Fetched<Series>; 3]> = volumes.iter().map(|_| Default::default()).collect();
    let wanted = volumes.iter().zip(&mut series).flat_map(|(volume, slots)| {
        METRICS.iter().zip(slots).map(|(name, into)| {
            let query = Query { metric: MetricId::new("AWS/EBS", name, &[("VolumeId", &volume.id)]), stat: Stat::Sum };
            Wanted { owner: &volume.id, query, lookback, into }
        })
    });
    let faults = metrics::read(cloud, wanted.collect(), now).await;
    metrics::note(estate, faults);
    for (volume, series) in volumes.iter_mut().zip(&series) {
        volume.activity = activity(series, now).map_or_else(|why| Fetched::Failed(why.to_owned()), Fetched::Known);
    }
}

fn activity([reads, writes, idle]: &[Fetched<Series>; 3], now: Time) -> Result<Activity, &str> {
    let (reads, writes, idle) = (reads.get()?, writes.get()?, idle.get()?);
    let last = |all: &[&Series], counts: fn(f64) -> bool| {
        let end_of_last = |series: &&Series| {
            series.since(series.start).rfind(|(_, value)| counts(*value)).map(|(at, _)| (at + series.period).min(now))
        };
        all.iter().filter_map(end_of_last).max()
    };
    Ok(Activity {
        looked_from: reads.start,
        last_attached_at: last(&[reads, writes, idle], |_| true),
        last_io_at: last(&[reads, writes], |count| count != 0.0),
    })
}

async fn find_stopped_hosts(cloud: &dyn Observe, attached: Vec<&mut Volume>, estate: &mut Estate) {
    if attached.is_empty() {
        return;
    }
    let listed = cloud.instances(None).await;
    let Fetched::Known(instances) = estate.note(None, listed) else { return };
    let hosts = BTreeMap::from_iter(instances.iter().map(|instance| (&instance.id, instance)));
    for volume in attached {
        let Some(host) = volume.attached_to.first().and_then(|id| hosts.get(id)) else { continue };
        volume.host_tags = Some(host.tags.clone());
        if volume.attached_to.len() == 1 && host.state == State::Stopped && host.is_accelerated() {
            volume.stopped_host = Some(StoppedHost {
                id: host.id.clone(),
                instance_type: host.instance_type.clone(),
                launched_at: host.launched_at,
                stopped_at: host.setup.stopped_at,
            });
        }
    }
}

/// The snapshots that an operation took. A copy can carry the same tags, but not the same volume id.
async fn own_snapshots(cloud: &dyn Observe, operation: &str, volume_id: &str) -> Result<Vec<Snapshot>, Fault> {
    let mut found = cloud.snapshots(operation).await?;
    found.retain(|snapshot| snapshot.volume_id == volume_id && snapshot.tags.exact(OPERATION) == Some(operation));
    Ok(found)
}

async fn volume(cloud: &dyn Observe, id: &str) -> Result<Option<Volume>, Fault> {
    Ok(cloud.volumes(VolumeFilter::Ids(&[id.to_owned()])).await?.into_iter().find(|volume| volume.id == id))
}

/// Each copy of a safety snapshot, with the call that deletes it.
pub async fn snapshot_deletions(cloud: &dyn Observe, safety: &SafetySnapshot) -> Result<Vec<(Snapshot, Call)>, Fault> {
    let deletion = |snapshot: Snapshot| {
        let id = snapshot.id.clone();
        (snapshot, Call::Volume(VolumeCall::DeleteSnapshot { id }))
    };
    Ok(own_snapshots(cloud, &safety.operation, &safety.id).await?.into_iter().map(deletion).collect())
}
