//! Changing endpoints.

use aws_sdk_sagemaker::types::{DesiredWeightAndCapacity, Tag};
use serde_json::Value;

use super::{CONFIGS, ENDPOINTS};
use crate::adapters::aws::Regional;
use crate::adapters::aws::permissions::{ONLY_MARKS, ONLY_SNOOZE, ONLY_STATUS};
use crate::adapters::aws::raw_json::with_body;
use crate::domain::access::{Access, Grant, Need, Role};
use crate::domain::catalog;
use crate::domain::fetched::Fault;
use crate::domain::kind::Kind;
use crate::domain::kinds::endpoint::blueprint::Capacity;
use crate::domain::kinds::endpoint::raw::Config;
use crate::domain::policy::Action;
use crate::domain::tags::Tags;

pub const GRANTS: &[Grant] = &[
    Grant::new("DeleteEndpoints", Access::Act, &["sagemaker:DeleteEndpoint"])
        .on(&[ENDPOINTS])
        .needed_by(&[Need::Doing(Kind::Endpoint, Action::Delete)]),
    Grant::new("RestoreEndpoints", Access::Act, &["sagemaker:CreateEndpoint"])
        .on(&[ENDPOINTS, CONFIGS])
        .needed_by(&[Need::Doing(Kind::Endpoint, Action::Delete)]),
    Grant::new("RestoreEndpointTags", Access::Act, &["sagemaker:AddTags"])
        .on(&[ENDPOINTS])
        .only_if(&[("StringEquals", "sagemaker:TaggingAction", &["CreateEndpoint"])])
        .needed_by(&[Need::Doing(Kind::Endpoint, Action::Delete)]),
    Grant::new("ResizeEndpoints", Access::Act, &["sagemaker:UpdateEndpoint"])
        .on(&[ENDPOINTS, CONFIGS])
        .needed_by(&[Need::Doing(Kind::Endpoint, Action::Downsize)]),
    Grant::new(
        "ShapeEndpoints",
        Access::Act,
        &["sagemaker:CreateEndpointConfig", "sagemaker:UpdateEndpointWeightsAndCapacities"],
    )
    .on(&[ENDPOINTS, CONFIGS])
    .needed_by(&[Need::Doing(Kind::Endpoint, Action::Delete), Need::Doing(Kind::Endpoint, Action::Downsize)]),
    Grant::new("TagEndpoints", Access::Act, &["sagemaker:AddTags"])
        .on(&[ENDPOINTS])
        .only_if(ONLY_MARKS)
        .needed_by(&[Need::Marking(Kind::Endpoint)]),
    Grant::new("UntagEndpoints", Access::Act, &["sagemaker:DeleteTags"])
        .on(&[ENDPOINTS])
        .only_if(ONLY_STATUS)
        .needed_by(&[Need::Marking(Kind::Endpoint)]),
    Grant::new("SnoozeEndpoints", Access::Operate, &["sagemaker:AddTags"])
        .on(&[ENDPOINTS])
        .only_if(ONLY_SNOOZE)
        .needed_by(&[Need::Rule(Kind::Endpoint)]),
    Grant::new("SnoozeEndpoint", Access::Read, &["sagemaker:AddTags"])
        .on(&[ENDPOINTS])
        .only_if(ONLY_SNOOZE)
        .held_by(&[Role::Buttons]),
];

impl Regional {
    pub async fn delete_endpoint(&self, name: &str) -> Result<(), Fault> {
        let call = self.sagemaker().delete_endpoint().endpoint_name(name);
        self.caller.send("DeleteEndpoint", call.send()).await.map(drop)
    }

    pub async fn create_endpoint(&self, name: &str, config_name: &str, tags: &Tags) -> Result<(), Fault> {
        let call = self.sagemaker().create_endpoint().endpoint_name(name).endpoint_config_name(config_name);
        self.caller.send("CreateEndpoint", call.set_tags(Some(sdk_tags(tags))).send()).await.map(drop)
    }

    pub async fn create_endpoint_config(&self, name: &str, config: &Config) -> Result<(), Fault> {
        let mut request = config.0.as_object().cloned().unwrap_or_default();
        request.insert("EndpointConfigName".to_owned(), name.into());
        // A description can hold two things that a request may not: an empty list, and a volume size on an NVMe type.
        request.retain(|_, value| !value.as_array().is_some_and(Vec::is_empty));
        for variant in request.values_mut().filter_map(Value::as_array_mut).flatten().filter_map(Value::as_object_mut) {
            let shape = variant.get("InstanceType").and_then(Value::as_str).and_then(catalog::shape);
            if shape.is_some_and(|shape| shape.local_disk_gb > 0) {
                variant.remove("VolumeSizeInGB");
            }
        }
        let call = self.sagemaker().create_endpoint_config().customize().mutate_request(with_body(&request.into()));
        self.caller.send("CreateEndpointConfig", call.send()).await.map(drop)
    }

    /// Without `retain`, counts and weights would go back to the config's first ones.
    pub async fn update_endpoint(&self, name: &str, config_name: &str) -> Result<(), Fault> {
        let call = self.sagemaker().update_endpoint().endpoint_name(name).endpoint_config_name(config_name);
        self.caller.send("UpdateEndpoint", call.retain_all_variant_properties(true).send()).await.map(drop)
    }

    pub async fn set_capacity(&self, endpoint: &str, changes: &[Capacity]) -> Result<(), Fault> {
        let desired = changes.iter().map(|Capacity { variant, count, weight }| {
            let builder = DesiredWeightAndCapacity::builder()
                .variant_name(variant)
                .set_desired_weight(weight.map(|weight| weight as f32));
            builder.set_desired_instance_count(count.and_then(|count| i32::try_from(count).ok())).build()
        });
        let call = self
            .sagemaker()
            .update_endpoint_weights_and_capacities()
            .endpoint_name(endpoint)
            .set_desired_weights_and_capacities(Some(desired.collect()));
        self.caller.send("UpdateEndpointWeightsAndCapacities", call.send()).await.map(drop)
    }

    pub async fn tag_sagemaker(&self, arn: &str, tags: &Tags) -> Result<(), Fault> {
        let call = || self.sagemaker().add_tags().resource_arn(arn).set_tags(Some(sdk_tags(tags))).send();
        self.paced("AddTags", call).await.map(drop)
    }

    pub async fn untag_sagemaker(&self, arn: &str, key: &str) -> Result<(), Fault> {
        let call = || self.sagemaker().delete_tags().resource_arn(arn).tag_keys(key).send();
        self.paced("DeleteTags", call).await.map(drop)
    }

    /// Asked for and not built, since an ARN may spell the name in another case.
    pub async fn endpoint_arn(&self, name: &str) -> Result<String, Fault> {
        if let Some(arn) = self.shared.endpoint_arns.borrow().get(name) {
            return Ok(arn.clone());
        }
        self.describe_endpoint(name)
            .await?
            .and_then(|endpoint| endpoint.endpoint_arn)
            .ok_or_else(|| Fault::refused(format!("the endpoint {name} no longer exists")))
    }
}

fn sdk_tags(tags: &Tags) -> Vec<Tag> {
    tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build()).collect()
}
