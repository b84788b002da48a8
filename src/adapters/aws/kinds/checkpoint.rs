//! The permissions, calls and tags of checkpoints.

use super::{Actor, Permissions};
use crate::adapters::aws::{Regional, s3, sagemaker};
use crate::domain::fetched::Fault;
use crate::domain::kinds::checkpoint::operation::Call;
use crate::domain::tags::Tags;

/// S3 has no condition on an object's tags for a deletion, so checkpoints rest on the guard alone.
pub const PERMISSIONS: Permissions = Permissions {
    grants: &[sagemaker::references::GRANTS, s3::objects::GRANTS, s3::changes::GRANTS],
    destructive: &[],
    tagging: &[],
};

pub async fn call(actor: &Actor, call: &Call) -> Result<Option<String>, Fault> {
    match call {
        Call::DeleteObjects { bucket, objects } => actor.once.delete_objects(bucket, objects).await?,
        Call::RemoveDeleteMarkers { bucket, versions } => actor.once.remove_delete_markers(bucket, versions).await?,
    }
    Ok(None)
}

pub async fn tag(aws: &Regional, id: &str, tags: &Tags) -> Result<(), Fault> {
    aws.retag_checkpoint(id, |own| own.0.extend(tags.0.clone())).await
}

pub async fn untag(aws: &Regional, id: &str, key: &str) -> Result<(), Fault> {
    aws.retag_checkpoint(id, |own| drop(own.0.remove(key))).await
}
