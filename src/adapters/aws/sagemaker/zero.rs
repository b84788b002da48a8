//! What scaling to zero needs beside auto scaling's settings: components' copies, and the alarms that wake an endpoint.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_applicationautoscaling::types::ServiceNamespace;
use aws_sdk_cloudwatch::types::{ComparisonOperator, Dimension, Statistic};
use aws_sdk_sagemaker::types::InferenceComponentStatus;

use super::{COMPONENTS, ENDPOINTS, unless_missing};
use crate::adapters::aws::Regional;
use crate::adapters::aws::sdk::unsigned;
use crate::domain::access::{Access, Grant, Need};
use crate::domain::fetched::Fault;
use crate::domain::kind::Kind;
use crate::domain::kinds::endpoint::data::Copies;
use crate::domain::kinds::endpoint::zero::{WAKE_POLICY, WakeAlarm};
use crate::domain::policy::Action;

const NAMES_A_CALL: usize = 100;
pub const SCALING_TO_ZERO: Need = Need::Doing(Kind::Endpoint, Action::ScaleToZero);

pub const GRANTS: &[Grant] = &[
    Grant::new("ObserveCopies", Access::Read, &["sagemaker:DescribeInferenceComponent"])
        .on(&[COMPONENTS])
        .needed_by(&[Need::Planning(Kind::Endpoint, Action::ScaleToZero)]),
    Grant::new(
        "KeepWakeAlarms",
        Access::Act,
        &["cloudwatch:DeleteAlarms", "cloudwatch:DescribeAlarms", "cloudwatch:PutMetricAlarm"],
    )
    .on(&["arn:{partition}:cloudwatch:{region}:{account}:alarm:gpusweep-wake/*"])
    .needed_by(&[SCALING_TO_ZERO]),
    Grant::new("RemoveWakePolicies", Access::Act, &["application-autoscaling:DeleteScalingPolicy"])
        .on(&["arn:{partition}:application-autoscaling:{region}:{account}:scalable-target/*"])
        .only_if(&[("StringEquals", "application-autoscaling:service-namespace", &["sagemaker"])])
        .needed_by(&[SCALING_TO_ZERO]),
    // Application Auto Scaling tests whoever registers a target for the call that it will itself make.
    Grant::new("ScaleVariantsImplied", Access::Act, &["sagemaker:UpdateEndpointWeightsAndCapacities"])
        .on(&[ENDPOINTS])
        .needed_by(&[SCALING_TO_ZERO]),
    Grant::new("ScaleCopiesImplied", Access::Act, &["sagemaker:UpdateInferenceComponentRuntimeConfig"])
        .on(&[COMPONENTS])
        .needed_by(&[SCALING_TO_ZERO]),
    // An account's first target makes the role that auto scaling acts as.
    Grant::new("MakeScalingRoleImplied", Access::Act, &["iam:CreateServiceLinkedRole"])
        .on(&["arn:{partition}:iam::{account}:role/aws-service-role/sagemaker.application-autoscaling.amazonaws.com/*"])
        .only_if(&[("StringEquals", "iam:AWSServiceName", &["sagemaker.application-autoscaling.amazonaws.com"])])
        .needed_by(&[SCALING_TO_ZERO]),
];

impl Regional {
    pub async fn read_copies(&self, components: &[String]) -> Result<BTreeMap<String, Copies>, Fault> {
        let mut all = BTreeMap::new();
        for name in components {
            let call = || self.sagemaker().describe_inference_component().inference_component_name(name).send();
            let Some(raw) = unless_missing(self.paced("DescribeInferenceComponent", call).await)? else { continue };
            let specifications = || raw.specification().into_iter().chain(raw.specifications());
            let copies = Copies {
                desired: unsigned(raw.runtime_config().and_then(|config| config.desired_copy_count)).unwrap_or(0),
                current: unsigned(raw.runtime_config().and_then(|config| config.current_copy_count)).unwrap_or(0),
                is_updating: raw.inference_component_status() == Some(&InferenceComponentStatus::Updating),
                is_adapter: specifications().any(|own| own.base_inference_component_name().is_some()),
                models: specifications().filter_map(|own| own.model_name.clone()).collect(),
            };
            all.insert(name.clone(), copies);
        }
        Ok(all)
    }

    /// An alarm can name a policy that has been deleted, and then runs nothing.
    pub async fn read_alarm_actions(&self, names: &[String]) -> Result<BTreeMap<String, Vec<String>>, Fault> {
        let mut all = BTreeMap::new();
        for names in names.chunks(NAMES_A_CALL) {
            let pages = all_pages!(self.cloudwatch().describe_alarms().set_alarm_names(Some(names.to_vec())));
            let alarms: Vec<_> =
                self.caller.list("DescribeAlarms", pages, |page| page.metric_alarms.unwrap_or_default()).await?;
            let enabled = alarms.into_iter().filter(|alarm| alarm.actions_enabled() == Some(true));
            all.extend(enabled.filter_map(|alarm| Some((alarm.alarm_name?, alarm.alarm_actions.unwrap_or_default()))));
        }
        let call = self.auto_scaling().describe_scaling_policies().service_namespace(ServiceNamespace::Sagemaker);
        let policies =
            self.caller.list("DescribeScalingPolicies", all_pages!(call.policy_names(WAKE_POLICY)), |page| {
                page.scaling_policies.into_iter().flatten().map(|policy| policy.policy_arn)
            });
        let policies: BTreeSet<_> = policies.await?;
        all.values_mut().for_each(|actions| actions.retain(|arn| policies.contains(arn)));
        Ok(all)
    }

    /// AWS's own example alarms above 1, which a single request never trips.
    pub async fn put_wake_alarm(&self, WakeAlarm { name, metric, policy }: &WakeAlarm) -> Result<(), Fault> {
        let dimensions =
            metric.dimensions.iter().map(|(name, value)| Dimension::builder().name(name).value(value).build());
        let call = self
            .cloudwatch()
            .put_metric_alarm()
            .alarm_name(name)
            .alarm_description("Wakes a SageMaker endpoint that gpusweep lets scale to zero. gpusweep undo removes it.")
            .namespace(&metric.namespace)
            .metric_name(&metric.name)
            .set_dimensions(Some(dimensions.collect()))
            .statistic(Statistic::Maximum)
            .period(60)
            .evaluation_periods(1)
            .datapoints_to_alarm(1)
            .threshold(1.0)
            .comparison_operator(ComparisonOperator::GreaterThanOrEqualToThreshold)
            .treat_missing_data("notBreaching")
            .actions_enabled(true)
            .alarm_actions(policy);
        self.caller.send("PutMetricAlarm", call.send()).await.map(drop)
    }

    pub async fn delete_alarm(&self, name: &str) -> Result<(), Fault> {
        match self.caller.send("DeleteAlarms", self.cloudwatch().delete_alarms().alarm_names(name).send()).await {
            Err(fault) if fault.code.starts_with("ResourceNotFound") => Ok(()),
            result => result.map(drop),
        }
    }
}
