//! An account, as the observation ports show it.

use std::collections::{BTreeMap, BTreeSet};

use std::rc::Rc;

use async_trait::async_trait;

use super::company::cluster::{Api, CLUSTER};
use super::company::readings::Sources;
use super::process::Access;
use super::queues::endpoint_of;
use super::world::{SMALL, World, checkpoint_of, idle_endpoint};
use crate::adapters::cloudwatch_gpus::CloudWatchGpus;
use crate::domain::fetched::Fault;
use crate::domain::host::Reply;
use crate::domain::kinds::checkpoint::data::{Object, References, Uploads, Version};
use crate::domain::kinds::endpoint::data::{Copies, Detail, Scaling};
use crate::domain::kinds::endpoint::raw::Config;
use crate::domain::kinds::instance::data::{Fleet, Instance, Spec};
use crate::domain::kinds::other::data::{OtherSpend, SpendKind};
use crate::domain::kinds::volume::data::{Snapshot, Volume};
use crate::domain::prices::SpotPrices;
use crate::domain::s3::S3Address;
use crate::domain::series::{MetricId, Series, Stat, Window};
use crate::domain::tags::{OPERATION, Tags};
use crate::domain::time::{Span, Time};
use crate::domain::training::TrainingJob;
use crate::engine::observe::instance::gpu_metrics::GpuMetrics;
use crate::engine::observe::instance::hosts::Hosts;
use crate::engine::observe::ports::{
    Endpoints, Instances, Listed, MetricFilter, Metrics, ObjectPage, ObjectQuery, Objects, Query, Spend, VolumeFilter,
    Volumes,
};
use crate::engine::observe::workload::ports::{Clusters, Kubernetes, PodMetrics};

#[async_trait(?Send)]
impl Instances for Access<'_> {
    fn gpu_metrics(&self, hosts: Hosts, _: Window) -> Box<dyn GpuMetrics + '_> {
        if self.world().site.is_some() {
            return Box::new(Sources(self));
        }
        Box::new(CloudWatchGpus::new(self, &[], Rc::new(hosts)))
    }

    async fn hosts(&self) -> Result<Rc<Hosts>, Fault> {
        Ok(Rc::new(Hosts::of(&self.instances(None).await?)))
    }

    async fn instances(&self, ids: Option<&[String]>) -> Result<Vec<Instance>, Fault> {
        self.call_with(|world| {
            let wanted = world.instances.keys().filter(|id| ids.is_none_or(|ids| ids.contains(id)));
            let wanted = Vec::from_iter(wanted.cloned());
            if ids.is_some() {
                self.process.last_reread.replace(Some((world.scope.clone(), wanted.clone())));
            }
            wanted.iter().map(|id| world.describe(id)).collect()
        })
        .await
    }

    async fn specs(&self, types: &[String]) -> Result<BTreeMap<String, Spec>, Fault> {
        self.call_with(|_| types.iter().map(|name| (name.clone(), Spec::from_catalog(name).unwrap())).collect()).await
    }

    async fn host_reply(&self, _: &str, command: &str) -> Result<Reply, Fault> {
        self.call_with(|world| world.host_reply(command)).await
    }

    async fn stop_protection(&self, _: &str) -> Result<bool, Fault> {
        self.call_with(|_| false).await
    }

    async fn spot_can_stop(&self, _: &str) -> Result<bool, Fault> {
        unreachable!("the world has no spot instances")
    }

    async fn offerings(&self, _: &str) -> Result<BTreeSet<String>, Fault> {
        self.call_with(|_| [SMALL.to_owned()].into()).await
    }

    async fn key_trouble(&self, _: &str) -> Result<Option<String>, Fault> {
        unreachable!("the world's disks are not encrypted")
    }

    async fn fleet_replaces(&self, _: Fleet<'_>) -> Result<Option<bool>, Fault> {
        unreachable!("the world has no fleets")
    }

    async fn is_cluster_group(&self, _: &str, _: Option<&str>) -> Result<bool, Fault> {
        unreachable!("the world has no placement groups")
    }
}

#[async_trait(?Send)]
impl Metrics for Access<'_> {
    async fn list_metrics(&self, filter: MetricFilter<'_>) -> Result<Vec<MetricId>, Fault> {
        self.call_with(|world| {
            let mut all = world.lives.as_ref().map_or_else(|| published(world), |lives| lives.metrics());
            all.retain(|id| filter.dimension.is_none_or(|(name, value)| id.dimension(name) == Some(value)));
            all.retain(|id| filter.name.is_none_or(|name| name == id.name));
            all
        })
        .await
    }

    async fn read_metrics(
        &self,
        queries: &[Query],
        window: Window,
        period: Span,
    ) -> Result<Vec<Result<Series, Fault>>, Fault> {
        self.call_with(|world| queries.iter().map(|query| Ok(series(world, query, window, period))).collect()).await
    }
}

fn published(world: &World) -> Vec<MetricId> {
    let mut all = Vec::new();
    for instance in world.instances.values() {
        let own = ("InstanceId", instance.id.as_str());
        all.push(MetricId::new("GpuSweep", "HostMemoryUsedMiB", &[own]));
        for gpu in 0..Spec::from_catalog(&instance.instance_type).unwrap().accelerators {
            all.extend(
                ["Utilization", "MemoryUsedMiB"]
                    .map(|name| MetricId::new("GpuSweep", name, &[own, ("Gpu", &gpu.to_string())])),
            );
        }
    }
    all
}

fn series(world: &World, Query { metric, stat }: &Query, window: Window, period: Span) -> Series {
    if let Some(site) = &world.site {
        return site.read(metric, *stat, window, period, world.now);
    }
    if let Some(lives) = &world.lives {
        return lives.read(metric, *stat, window, period, world.now);
    }
    let id = ["InstanceId", "EndpointName", "VolumeId", "NotebookInstanceName"]
        .into_iter()
        .find_map(|name| metric.dimension(name))
        .unwrap();
    let (at_rest, at_work) = match metric.name.as_str() {
        _ if *stat == Stat::SampleCount => (Some(5.0), None),
        "Utilization" if metric.dimension("Gpu") == Some("0") => (Some(0.0), Some(70.0)),
        "Invocations" | "VolumeReadOps" | "VolumeWriteOps" | "VolumeIdleTime" => (None, Some(1.0)),
        _ => (Some(0.0), None),
    };
    let periods = (world.now.min(window.end) - window.start).as_seconds() / period.as_seconds();
    let mut series = Series { values: (0..periods).map(|_| at_rest).collect(), ..Series::empty(window.start, period) };
    for (at, value) in world.work.get(id).into_iter().flatten().zip(at_work.iter().cycle()) {
        series.record(*at, *value, Stat::Maximum, window.end);
    }
    series
}

#[async_trait(?Send)]
impl Endpoints for Access<'_> {
    async fn endpoint_names(&self) -> Result<Vec<String>, Fault> {
        self.call_with(|world| world.endpoints.keys().cloned().collect()).await
    }

    async fn endpoint(&self, name: &str) -> Result<Option<Detail>, Fault> {
        self.call_with(|world| world.endpoints.get(name).cloned()).await
    }

    async fn endpoint_config(&self, name: &str) -> Result<Option<Config>, Fault> {
        self.call_with(|_| idle_endpoint(name).config).await
    }

    async fn sagemaker_tags(&self, arn: &str) -> Result<Tags, Fault> {
        self.call_with(|world| world.tags_of(arn.rsplit('/').next().unwrap())).await
    }

    async fn components(&self, endpoint: &str) -> Result<Vec<String>, Fault> {
        self.call_with(|_| vec![endpoint.to_owned()]).await
    }

    async fn copies(&self, components: &[String]) -> Result<BTreeMap<String, Copies>, Fault> {
        let world = self.world();
        let copies = |name: &String| {
            let (desired, current) = (world.count_of(name), world.endpoints[name].instance_count());
            (name.clone(), Copies { desired, current, is_updating: desired != current, ..Copies::default() })
        };
        Ok(components.iter().map(copies).collect())
    }

    async fn alarm_actions(&self, names: &[String]) -> Result<BTreeMap<String, Vec<String>>, Fault> {
        self.call_with(|world| {
            let endpoint = endpoint_of(&names[0]);
            self.process.last_reread.replace(Some((world.scope.clone(), vec![endpoint.to_owned()])));
            let alarms = world.queues[endpoint].settings.read(&mut world.rng, world.now).alarms.into_iter();
            alarms.filter_map(|(name, runs)| Some((name, vec![runs?]))).collect()
        })
        .await
    }

    async fn model_exists(&self, _: &str) -> Result<bool, Fault> {
        self.call_with(|_| true).await
    }

    async fn scaling(&self, ids: &[String]) -> Result<Scaling, Fault> {
        self.call_with(|world| {
            let queue = world.queues.get(endpoint_of(&ids[0]));
            queue.map(|queue| queue.settings.read(&mut world.rng, world.now).scaling()).unwrap_or_default()
        })
        .await
    }

    async fn monitoring_schedules(&self, _: Option<&str>) -> Result<Vec<(String, String)>, Fault> {
        self.call_with(|_| Vec::new()).await
    }

    async fn router_destinations(&self) -> Result<Vec<(String, String)>, Fault> {
        self.call_with(|_| Vec::new()).await
    }
}

#[async_trait(?Send)]
impl Spend for Access<'_> {
    async fn training_jobs(&self, _: Time) -> Result<Listed<TrainingJob>, Fault> {
        Ok(Vec::new())
    }

    async fn spot_prices(&self, _: &[String], _: Time) -> Result<SpotPrices, Fault> {
        Ok(SpotPrices::new())
    }

    async fn other_spend(&self, place: SpendKind) -> Result<Listed<OtherSpend>, Fault> {
        self.call_with(|world| {
            world.site().other_spend.iter().filter(|it| it.place == place).cloned().map(Ok).collect()
        })
        .await
    }
}

#[async_trait(?Send)]
impl Volumes for Access<'_> {
    async fn volumes(&self, filter: VolumeFilter<'_>) -> Result<Vec<Volume>, Fault> {
        self.call_with(|world| {
            let wanted = world.volumes.values().filter(|volume| match filter {
                VolumeFilter::Ids(ids) => ids.contains(&volume.id),
                VolumeFilter::MadeFrom(id) => world.origins.get(&volume.id).is_some_and(|(snapshot, _)| snapshot == id),
                VolumeFilter::All | VolumeFilter::AttachedTo(_) => true,
            });
            wanted.map(|volume| Volume { tags: world.tags_of(&volume.id), ..volume.clone() }).collect()
        })
        .await
    }

    async fn snapshots(&self, operation: &str) -> Result<Vec<Snapshot>, Fault> {
        let is_its = |snapshot: &&Snapshot| snapshot.tags.exact(OPERATION) == Some(operation);
        self.call_with(|world| world.snapshots.iter().filter(is_its).cloned().collect()).await
    }
}

#[async_trait(?Send)]
impl Objects for Access<'_> {
    async fn bucket_region(&self, _: &str) -> Result<String, Fault> {
        self.call_with(|world| world.scope.region.clone()).await
    }

    async fn list_objects(&self, query: ObjectQuery<'_>) -> Result<ObjectPage, Fault> {
        self.call_with(|world| page(world, query)).await
    }

    async fn read_object(&self, address: &S3Address, _: usize) -> Result<Option<Vec<u8>>, Fault> {
        self.call_with(|world| world.objects.get(&address.key).map(|_| b"{}".to_vec())).await
    }

    async fn object_tags(&self, address: &S3Address) -> Result<Tags, Fault> {
        self.call_with(|world| world.tags_of(&checkpoint_of(&address.key))).await
    }

    async fn bucket_tags(&self, _: &str) -> Result<Tags, Fault> {
        self.call_with(|_| Tags::default()).await
    }

    async fn keeps_versions(&self, _: &str) -> Result<bool, Fault> {
        self.call_with(|_| true).await
    }

    async fn expires_versions_under(&self, _: &str) -> Result<Vec<String>, Fault> {
        self.call_with(|_| Vec::new()).await
    }

    async fn uploads(&self, _: &S3Address) -> Result<Uploads, Fault> {
        self.call_with(|_| Uploads::default()).await
    }

    async fn versions(&self, prefix: &S3Address) -> Result<BTreeMap<String, Vec<Version>>, Fault> {
        let real = |object: &Object| Version { id: "first".to_owned(), etag: Some(object.etag.clone()) };
        let marker = || Version { id: "marker".to_owned(), etag: None };
        self.call_with(|world| {
            let live = world.objects.iter().map(|(key, object)| (key.clone(), vec![real(object)]));
            let deleted = world.deleted_objects.iter().map(|(key, object)| (key.clone(), vec![marker(), real(object)]));
            live.chain(deleted).filter(|(key, _)| key.starts_with(&prefix.key)).collect()
        })
        .await
    }

    async fn references(&self, _: &str, _: &References, _: Time) -> Result<References, Fault> {
        self.call_with(|_| References::new()).await
    }
}

/// Four entries to a page, so that every listing is paged and split.
fn page(world: &World, query: ObjectQuery<'_>) -> ObjectPage {
    let prefix = &query.prefix.key;
    let entry = |key: &'_ String| {
        key[prefix.len()..]
            .find('/')
            .filter(|_| query.one_level)
            .map_or(key.clone(), |slash| key[..=prefix.len() + slash].to_owned())
    };
    let all: BTreeSet<String> = world.objects.keys().filter(|key| key.starts_with(prefix)).map(entry).collect();
    let left: Vec<String> = all.into_iter().filter(|key| Some(key.as_str()) > query.token.or(query.after)).collect();
    let page = &left[..left.len().min(4)];
    ObjectPage {
        objects: page.iter().filter_map(|key| world.objects.get(key)).cloned().collect(),
        folders: page.iter().filter(|key| key.ends_with('/')).cloned().collect(),
        next: page.last().filter(|_| left.len() > page.len()).cloned(),
    }
}

/// Only the company has one.
impl Clusters for Access<'_> {
    fn cluster_names(&self) -> Vec<String> {
        let has_one = self.world().site.as_ref().is_some_and(|site| !site.workloads.is_empty());
        Vec::from_iter(has_one.then(|| CLUSTER.to_owned()))
    }

    fn cluster(&self, _: &str) -> Result<Box<dyn Kubernetes + '_>, Fault> {
        Ok(Box::new(Api(self)))
    }

    fn pod_metrics(&self, _: &str) -> Option<Box<dyn PodMetrics + '_>> {
        Some(Box::new(Api(self)))
    }
}
