//! The permissions, calls and tags of endpoints.

use super::{Actor, Permissions};
use crate::adapters::aws::{Regional, sagemaker};
use crate::domain::fetched::Fault;
use crate::domain::kinds::endpoint::operation::Call;
use crate::domain::tags::Tags;

pub const PERMISSIONS: Permissions = Permissions {
    grants: &[
        sagemaker::endpoints::GRANTS,
        sagemaker::dependants::GRANTS,
        sagemaker::changes::GRANTS,
        sagemaker::scaling::GRANTS,
        sagemaker::zero::GRANTS,
    ],
    destructive: &["sagemaker:DeleteEndpoint"],
    tagging: &["sagemaker:AddTags", "sagemaker:DeleteTags"],
};

pub async fn call(actor: &Actor, call: &Call) -> Result<Option<String>, Fault> {
    let aws = &actor.once;
    match call {
        Call::UpdateEndpoint { name, config_name } => aws.update_endpoint(name, config_name).await?,
        Call::RemoveScaling { target } => aws.remove_scaling(target).await?,
        Call::DeleteEndpoint { name } => aws.delete_endpoint(name).await?,
        Call::CreateEndpoint { name, config_name, tags } => aws.create_endpoint(name, config_name, tags).await?,
        Call::CreateEndpointConfig { name, config } => aws.create_endpoint_config(name, config).await?,
        Call::SetCapacity { endpoint, changes } => aws.set_capacity(endpoint, changes).await?,
        Call::PutScaling { part, request } => return aws.put_scaling(*part, request).await,
        Call::DeletePolicy { policy } => aws.delete_policy(policy).await?,
        Call::PutAlarm(alarm) => aws.put_wake_alarm(alarm).await?,
        Call::DeleteAlarm { name } => aws.delete_alarm(name).await?,
    }
    Ok(None)
}

pub async fn tag(aws: &Regional, id: &str, tags: &Tags) -> Result<(), Fault> {
    aws.tag_sagemaker(&aws.endpoint_arn(id).await?, tags).await
}

pub async fn untag(aws: &Regional, id: &str, key: &str) -> Result<(), Fault> {
    aws.untag_sagemaker(&aws.endpoint_arn(id).await?, key).await
}
