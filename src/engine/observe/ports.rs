//! What the observers need from the world. Adapters implement these; so does the simulation.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use async_trait::async_trait;

pub use super::Observe;
use super::instance::gpu_metrics::GpuMetrics;
use super::instance::hosts::Hosts;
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
use crate::domain::tags::Tags;
use crate::domain::time::{Span, Time};
use crate::domain::training::TrainingJob;

/// A listing whose members take a call each, any of which can fail without the others.
pub type Listed<T> = Vec<Result<T, Fault>>;

#[async_trait(?Send)]
pub trait Instances {
    /// It finds the series that `hosts` have published in `window`, and may find older ones.
    fn gpu_metrics(&self, hosts: Hosts, window: Window) -> Box<dyn GpuMetrics + '_>;
    /// The names of its accelerated instances, which may have been listed earlier in this run.
    async fn hosts(&self) -> Result<Rc<Hosts>, Fault>;
    /// Those with these ids, or else all. EC2 lists a terminated one for about an hour, and then leaves it out.
    async fn instances(&self, ids: Option<&[String]>) -> Result<Vec<Instance>, Fault>;
    /// At most 100 types at once. One that EC2 has retired is left out.
    async fn specs(&self, types: &[String]) -> Result<BTreeMap<String, Spec>, Fault>;
    /// To a question that was sent to this instance as `command`.
    async fn host_reply(&self, id: &str, command: &str) -> Result<Reply, Fault>;
    async fn stop_protection(&self, id: &str) -> Result<bool, Fault>;
    async fn spot_can_stop(&self, request: &str) -> Result<bool, Fault>;
    /// Whether it launches another member in place of one that stops. `None` if EC2 does not know it.
    async fn fleet_replaces(&self, fleet: Fleet<'_>) -> Result<Option<bool>, Fault>;
    async fn is_cluster_group(&self, name: &str, id: Option<&str>) -> Result<bool, Fault>;
    async fn offerings(&self, zone: &str) -> Result<BTreeSet<String>, Fault>;
    /// Why this caller could not start an instance whose disk has this KMS key, if it could not.
    async fn key_trouble(&self, key: &str) -> Result<Option<String>, Fault>;
}

#[async_trait(?Send)]
pub trait Endpoints {
    async fn endpoint_names(&self) -> Result<Vec<String>, Fault>;
    async fn endpoint(&self, name: &str) -> Result<Option<Detail>, Fault>;
    async fn endpoint_config(&self, name: &str) -> Result<Option<Config>, Fault>;
    async fn sagemaker_tags(&self, arn: &str) -> Result<Tags, Fault>;
    async fn components(&self, endpoint: &str) -> Result<Vec<String>, Fault>;
    /// Of those of these components that exist.
    async fn copies(&self, components: &[String]) -> Result<BTreeMap<String, Copies>, Fault>;
    /// What each of these alarms runs, if it exists and is enabled.
    async fn alarm_actions(&self, names: &[String]) -> Result<BTreeMap<String, Vec<String>>, Fault>;
    async fn model_exists(&self, name: &str) -> Result<bool, Fault>;
    /// Of variants or components, by their ids in Application Auto Scaling.
    async fn scaling(&self, ids: &[String]) -> Result<Scaling, Fault>;
    /// Each schedule's name and its endpoint's, for one endpoint or for all.
    async fn monitoring_schedules(&self, endpoint: Option<&str>) -> Result<Vec<(String, String)>, Fault>;
    /// Each router's name, with each ARN that it can send requests to.
    async fn router_destinations(&self) -> Result<Vec<(String, String)>, Fault>;
}

#[async_trait(?Send)]
pub trait Spend {
    async fn other_spend(&self, place: SpendKind) -> Result<Listed<OtherSpend>, Fault>;
    /// Those that ran at some time after `since`, without their use.
    async fn training_jobs(&self, since: Time) -> Result<Listed<TrainingJob>, Fault>;
    /// An hour of each type, by zone.
    async fn spot_prices(&self, types: &[String], at: Time) -> Result<SpotPrices, Fault>;
}

#[async_trait(?Send)]
pub trait Volumes {
    async fn volumes(&self, filter: VolumeFilter<'_>) -> Result<Vec<Volume>, Fault>;
    /// Those tagged as taken by this operation.
    async fn snapshots(&self, operation: &str) -> Result<Vec<Snapshot>, Fault>;
}

#[derive(Clone, Copy)]
pub enum VolumeFilter<'a> {
    All,
    Ids(&'a [String]),
    MadeFrom(&'a str),
    AttachedTo(&'a str),
}

#[async_trait(?Send)]
pub trait Objects {
    async fn bucket_region(&self, bucket: &str) -> Result<String, Fault>;
    /// One page. Fails for a bucket of another account.
    async fn list_objects(&self, query: ObjectQuery<'_>) -> Result<ObjectPage, Fault>;
    /// Stops reading once it is past `limit`.
    async fn read_object(&self, address: &S3Address, limit: usize) -> Result<Option<Vec<u8>>, Fault>;
    async fn object_tags(&self, address: &S3Address) -> Result<Tags, Fault>;
    async fn bucket_tags(&self, bucket: &str) -> Result<Tags, Fault>;
    async fn keeps_versions(&self, bucket: &str) -> Result<bool, Fault>;
    async fn expires_versions_under(&self, bucket: &str) -> Result<Vec<String>, Fault>;
    async fn uploads(&self, prefix: &S3Address) -> Result<Uploads, Fault>;
    /// Each key's versions and delete markers, newest first.
    async fn versions(&self, prefix: &S3Address) -> Result<BTreeMap<String, Vec<Version>>, Fault>;
    /// What SageMaker names in any one region. `known` saves describing the same model twice.
    async fn references(&self, region: &str, known: &References, now: Time) -> Result<References, Fault>;
}

#[derive(Clone, Copy)]
pub struct ObjectQuery<'a> {
    pub prefix: &'a S3Address,
    pub after: Option<&'a str>,
    pub token: Option<&'a str>,
    /// Names the folders under the prefix, instead of listing what is in them.
    pub one_level: bool,
}

impl<'a> ObjectQuery<'a> {
    pub fn of(prefix: &'a S3Address) -> Self {
        Self { prefix, after: None, token: None, one_level: false }
    }
}

pub struct ObjectPage {
    pub objects: Vec<Object>,
    pub folders: Vec<String>,
    pub next: Option<String>,
}

#[async_trait(?Send)]
pub trait Metrics {
    async fn list_metrics(&self, filter: MetricFilter<'_>) -> Result<Vec<MetricId>, Fault>;
    /// All that a namespace holds, if a single call can list it.
    async fn list_small_namespace(&self, _namespace: &str) -> Result<Option<Vec<MetricId>>, Fault> {
        Ok(None)
    }
    /// One result for each query, in order. At most 500 queries at once.
    async fn read_metrics(
        &self,
        queries: &[Query],
        window: Window,
        period: Span,
    ) -> Result<Vec<Result<Series, Fault>>, Fault>;
}

#[derive(Clone, Copy, Debug, Default)]
pub struct MetricFilter<'a> {
    pub namespace: Option<&'a str>,
    pub name: Option<&'a str>,
    pub dimension: Option<(&'a str, &'a str)>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Query {
    pub metric: MetricId,
    pub stat: Stat,
}
