//! The permissions, calls and tags of workloads.

use super::{Actor, Permissions};
use crate::adapters::aws::{Regional, clusters};
use crate::domain::fetched::Fault;
use crate::domain::kinds::workload::id::cluster_of;
use crate::domain::kinds::workload::operation::Call;
use crate::domain::tags::Tags;

/// A cluster's roles have no condition on labels, so a kept workload rests on the guard alone.
pub const PERMISSIONS: Permissions = Permissions { grants: &[clusters::GRANTS], destructive: &[], tagging: &[] };

pub async fn call(actor: &Actor, call: &Call) -> Result<Option<String>, Fault> {
    actor.retrying.kubernetes(&call.cluster)?.set_switch(call).await.map(|()| None)
}

pub async fn tag(aws: &Regional, id: &str, tags: &Tags) -> Result<(), Fault> {
    aws.kubernetes(cluster_of(id))?.annotate(id, tags.iter().map(|(key, value)| (key, Some(value)))).await
}

pub async fn untag(aws: &Regional, id: &str, key: &str) -> Result<(), Fault> {
    aws.kubernetes(cluster_of(id))?.annotate(id, [(key, None)].into_iter()).await
}
