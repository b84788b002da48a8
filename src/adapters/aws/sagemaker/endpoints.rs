//! Reading endpoints.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use aws_sdk_sagemaker::operation::describe_endpoint::DescribeEndpointOutput;
use aws_sdk_sagemaker::types::{InferenceComponentSummary, ProductionVariantSummary};
use serde_json::Value;

use super::{CONFIGS, ENDPOINTS, unless_missing};
use crate::adapters::aws::Regional;
use crate::adapters::aws::raw_json::as_request;
use crate::adapters::aws::sdk::{incomplete, time, unsigned};
use crate::domain::access::{Access, Grant, Need, Role};
use crate::domain::fetched::Fault;
use crate::domain::kind::Kind;
use crate::domain::kinds::endpoint::data::{Copies, Detail, Scaling, Variant};
use crate::domain::kinds::endpoint::raw::Config;
use crate::domain::tags::Tags;
use crate::engine::observe::ports::Endpoints;

pub const GRANTS: &[Grant] = &[
    Grant::new("ListEndpoints", Access::Read, &["sagemaker:ListEndpoints", "sagemaker:ListInferenceComponents"])
        .needed_by(&[Need::Rule(Kind::Endpoint), Need::Rule(Kind::Checkpoint)]),
    Grant::new(
        "ObserveEndpoints",
        Access::Read,
        &["sagemaker:DescribeEndpoint", "sagemaker:DescribeEndpointConfig", "sagemaker:DescribeModel"],
    )
    .on(&[ENDPOINTS, CONFIGS, "arn:{partition}:sagemaker:{region}:{account}:model/*"])
    .needed_by(&[Need::Rule(Kind::Endpoint), Need::Rule(Kind::Checkpoint)]),
    Grant::new("ReadEndpointTags", Access::Read, &["sagemaker:ListTags"])
        .on(&[ENDPOINTS])
        .needed_by(&[Need::Rule(Kind::Endpoint)]),
    Grant::new(
        "FindPressedEndpoint",
        Access::Read,
        &["sagemaker:DescribeEndpoint", "sagemaker:DescribeEndpointConfig", "sagemaker:ListTags"],
    )
    .on(&[ENDPOINTS, CONFIGS])
    .held_by(&[Role::Buttons]),
];

#[async_trait(?Send)]
impl Endpoints for Regional {
    async fn endpoint_names(&self) -> Result<Vec<String>, Fault> {
        let call = |token| self.sagemaker().list_endpoints().max_results(100).set_next_token(token).send();
        let listed = self.paced_pages("ListEndpoints", call, |page| (page.endpoints, page.next_token)).await?;
        let names: BTreeSet<_> = listed.into_iter().filter_map(|endpoint| endpoint.endpoint_name).collect();
        Ok(names.into_iter().collect())
    }

    async fn endpoint(&self, name: &str) -> Result<Option<Detail>, Fault> {
        let Some(live) = self.describe_endpoint(name).await? else { return Ok(None) };
        self.shared.endpoint_arns.borrow_mut().extend(live.endpoint_arn().map(|arn| (name.to_owned(), arn.to_owned())));
        let config_name = live.endpoint_config_name().unwrap_or_default();
        let config = if config_name.is_empty() { None } else { self.endpoint_config(config_name).await? };
        detail(&live, config).map(Some).ok_or_else(|| incomplete("DescribeEndpoint", "its ARN, status or times"))
    }

    async fn endpoint_config(&self, name: &str) -> Result<Option<Config>, Fault> {
        let call = self.sagemaker().describe_endpoint_config().endpoint_config_name(name);
        let found = self.paced_raw("DescribeEndpointConfig", |raw| call.clone().customize().interceptor(raw).send());
        let read_only = ["EndpointConfigName", "EndpointConfigArn", "CreationTime"];
        Ok(unless_missing(found.await)?.map(|reply| Config(as_request(&reply, &read_only))))
    }

    async fn sagemaker_tags(&self, arn: &str) -> Result<Tags, Fault> {
        let call = |token| self.sagemaker().list_tags().resource_arn(arn).max_results(100).set_next_token(token).send();
        let tags = self.paced_pages("ListTags", call, |page| (page.tags, page.next_token)).await?;
        Ok(tags.iter().filter_map(|tag| Some((tag.key()?, tag.value().unwrap_or_default()))).collect())
    }

    async fn components(&self, endpoint: &str) -> Result<Vec<String>, Fault> {
        let listed = self.list_components(Some(endpoint)).await?;
        Ok(listed.into_iter().filter_map(|component| component.inference_component_name).collect())
    }

    async fn copies(&self, components: &[String]) -> Result<BTreeMap<String, Copies>, Fault> {
        self.read_copies(components).await
    }

    async fn alarm_actions(&self, names: &[String]) -> Result<BTreeMap<String, Vec<String>>, Fault> {
        self.read_alarm_actions(names).await
    }

    async fn model_exists(&self, name: &str) -> Result<bool, Fault> {
        let call = || self.sagemaker().describe_model().model_name(name).send();
        Ok(unless_missing(self.paced("DescribeModel", call).await)?.is_some())
    }

    async fn scaling(&self, ids: &[String]) -> Result<Scaling, Fault> {
        self.read_scaling(ids).await
    }

    async fn monitoring_schedules(&self, endpoint: Option<&str>) -> Result<Vec<(String, String)>, Fault> {
        self.read_monitoring_schedules(endpoint).await
    }

    async fn router_destinations(&self) -> Result<Vec<(String, String)>, Fault> {
        self.read_router_destinations().await
    }
}

impl Regional {
    pub async fn describe_endpoint(&self, name: &str) -> Result<Option<DescribeEndpointOutput>, Fault> {
        let call = || self.sagemaker().describe_endpoint().endpoint_name(name).send();
        unless_missing(self.paced("DescribeEndpoint", call).await)
    }

    /// Of one endpoint, or of all.
    pub async fn list_components(&self, endpoint: Option<&str>) -> Result<Vec<InferenceComponentSummary>, Fault> {
        let call = self.sagemaker().list_inference_components().set_endpoint_name_equals(endpoint.map(str::to_owned));
        let call = |token| call.clone().max_results(100).set_next_token(token).send();
        self.paced_pages("ListInferenceComponents", call, |page| (page.inference_components, page.next_token)).await
    }
}

fn detail(live: &DescribeEndpointOutput, config: Option<Config>) -> Option<Detail> {
    let running: Vec<&ProductionVariantSummary> =
        live.production_variants().iter().chain(live.shadow_production_variants()).collect();
    let variants = config.iter().flat_map(Config::variants).map(|planned| {
        let name = planned["VariantName"].as_str()?;
        Some(variant(name, planned, running.iter().copied().find(|live| live.variant_name() == Some(name))))
    });
    let variants = variants.collect::<Option<_>>()?;
    Some(Detail {
        arn: live.endpoint_arn()?.to_owned(),
        status: live.endpoint_status()?.as_str().to_owned(),
        failure: live.failure_reason.clone(),
        created_at: live.creation_time().map(time),
        modified_at: time(live.last_modified_time().or(live.creation_time())?),
        config_name: live.endpoint_config_name().unwrap_or_default().to_owned(),
        config,
        variants,
    })
}

/// Types are only in the config, and live counts only in the endpoint, which lists no variants while it is created.
fn variant(name: &str, planned: &Value, live: Option<&ProductionVariantSummary>) -> Variant {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let count = unsigned(live.and_then(ProductionVariantSummary::current_instance_count)).unwrap_or(0);
    let planned_pools = planned["InstancePools"].as_array().map(Vec::as_slice).unwrap_or_default();
    let live_pools = live.map(ProductionVariantSummary::instance_pools).unwrap_or_default();
    let mut fleet: Vec<_> = live_pools
        .iter()
        .filter_map(|pool| Some((pool.instance_type()?.as_str().to_owned(), unsigned(pool.current_instance_count())?)))
        .collect();
    if fleet.is_empty() && !planned["ServerlessConfig"].is_object() {
        let planned_type = text(&planned["InstanceType"]).or_else(|| text(&planned_pools.first()?["InstanceType"]));
        fleet.extend(planned_type.map(|name| (name, count)));
    }
    let overrides = planned_pools.iter().map(|pool| &pool["ModelNameOverride"]);
    let models = [&planned["ModelName"]].into_iter().chain(overrides).filter_map(text).collect();
    // By way of text, so that 0.7 stays 0.7 and does not become 0.699999988.
    let weight =
        live.and_then(ProductionVariantSummary::current_weight).and_then(|weight| weight.to_string().parse().ok());
    Variant { name: name.to_owned(), fleet, weight, models }
}
