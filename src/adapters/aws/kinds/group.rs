//! The permissions, calls and tags of groups.

use super::{Actor, Permissions};
use crate::adapters::aws::{Regional, groups};
use crate::domain::fetched::Fault;
use crate::domain::kinds::group::operation::Call;
use crate::domain::tags::Tags;

pub const PERMISSIONS: Permissions = Permissions {
    grants: &[groups::GRANTS, groups::changes::GRANTS],
    destructive: &["autoscaling:EnterStandby"],
    tagging: &["autoscaling:CreateOrUpdateTags", "autoscaling:DeleteTags"],
};

pub async fn call(actor: &Actor, call: &Call) -> Result<Option<String>, Fault> {
    actor.once.change_group(call).await.map(|()| None)
}

pub async fn tag(aws: &Regional, id: &str, tags: &Tags) -> Result<(), Fault> {
    aws.tag_group(id, tags).await
}

pub async fn untag(aws: &Regional, id: &str, key: &str) -> Result<(), Fault> {
    aws.untag_group(id, key).await
}
