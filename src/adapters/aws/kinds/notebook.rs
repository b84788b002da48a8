//! The permissions, calls and tags of notebooks.

use super::{Actor, Permissions};
use crate::adapters::aws::{Regional, sagemaker};
use crate::domain::fetched::Fault;
use crate::domain::kinds::notebook::operation::Call;
use crate::domain::tags::Tags;

pub const PERMISSIONS: Permissions = Permissions {
    grants: &[sagemaker::notebooks::GRANTS],
    destructive: &["sagemaker:StopNotebookInstance"],
    tagging: &["sagemaker:AddTags", "sagemaker:DeleteTags"],
};

pub async fn call(actor: &Actor, call: &Call) -> Result<Option<String>, Fault> {
    actor.once.change_notebook(call).await.map(|()| None)
}

pub async fn tag(aws: &Regional, id: &str, tags: &Tags) -> Result<(), Fault> {
    aws.tag_sagemaker(&aws.notebook_arn(id).await?, tags).await
}

pub async fn untag(aws: &Regional, id: &str, key: &str) -> Result<(), Fault> {
    aws.untag_sagemaker(&aws.notebook_arn(id).await?, key).await
}
