//! The permissions, calls and tags of instances.

use super::{Actor, Permissions};
use crate::adapters::aws::{Regional, ec2, metric_sources, run_command, s3};
use crate::domain::fetched::Fault;
use crate::domain::kinds::instance::operation::Call;
use crate::domain::tags::Tags;

pub const PERMISSIONS: Permissions = Permissions {
    grants: &[
        metric_sources::GRANTS,
        ec2::instances::GRANTS,
        ec2::changes::GRANTS,
        ec2::resizing::GRANTS,
        run_command::GRANTS,
        s3::copies::GRANTS,
    ],
    destructive: &["ec2:StopInstances"],
    tagging: &["ec2:CreateTags", "ec2:DeleteTags"],
};

pub async fn call(actor: &Actor, call: &Call) -> Result<Option<String>, Fault> {
    let aws = &actor.once;
    match call {
        Call::StopInstance { id } => aws.stop_instance(id).await?,
        Call::StartInstance { id } => aws.start_instance(id).await?,
        Call::ChangeInstanceType { id, to } => aws.change_instance_type(id, to).await?,
        Call::AskHost { id, question } => {
            return aws.ask_host(id, question, actor.retrying.pinned_document().await?).await.map(Some);
        }
    }
    Ok(None)
}

pub async fn tag(aws: &Regional, id: &str, tags: &Tags) -> Result<(), Fault> {
    aws.tag_ec2(id, tags).await
}

pub async fn untag(aws: &Regional, id: &str, key: &str) -> Result<(), Fault> {
    aws.untag_ec2(id, key).await
}
