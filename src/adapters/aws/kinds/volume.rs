//! The permissions, calls and tags of volumes.

pub use super::instance::{tag, untag};
use super::{Actor, Permissions};
use crate::adapters::aws::ec2;
use crate::domain::fetched::Fault;
use crate::domain::kinds::volume::operation::Call;

pub const PERMISSIONS: Permissions = Permissions {
    grants: &[ec2::volumes::GRANTS],
    destructive: &["ec2:DeleteSnapshot", "ec2:DeleteVolume"],
    tagging: &["ec2:CreateTags", "ec2:DeleteTags"],
};

pub async fn call(actor: &Actor, call: &Call) -> Result<Option<String>, Fault> {
    let aws = &actor.once;
    match call {
        Call::CreateSnapshot { volume, tags } => aws.create_snapshot(volume, tags).await,
        Call::CreateVolume { snapshot, spec, tags, token } => aws.create_volume(snapshot, spec, tags, token).await,
        Call::DeleteVolume { id } => aws.delete_volume(id).await.map(|()| None),
        Call::DeleteSnapshot { id } => aws.delete_snapshot(id).await.map(|()| None),
    }
}
