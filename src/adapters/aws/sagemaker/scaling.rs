//! Application Auto Scaling's settings for variants and components: read as requests, and sent back as they were.

use aws_sdk_applicationautoscaling::types::ServiceNamespace;
use serde_json::Value;

use super::zero::SCALING_TO_ZERO;
use crate::adapters::aws::Regional;
use crate::adapters::aws::raw_json::{RawReply, as_request, items, with_body};
use crate::adapters::aws::sdk::incomplete;
use crate::domain::access::{Access, Grant, Need};
use crate::domain::fetched::Fault;
use crate::domain::kind::Kind;
use crate::domain::kinds::endpoint::blueprint::ScalingPart;
use crate::domain::kinds::endpoint::data::Scaling;
use crate::domain::kinds::endpoint::raw::ScalingRequest;
use crate::domain::policy::Action;
use crate::engine::paging::Paging;

const IDS_A_CALL: usize = 50;
const CHANGING: &[Need] =
    &[Need::Doing(Kind::Endpoint, Action::Delete), Need::Doing(Kind::Endpoint, Action::Downsize), SCALING_TO_ZERO];

pub const GRANTS: &[Grant] = &[
    Grant::new(
        "ObserveScaling",
        Access::Read,
        &[
            "application-autoscaling:DescribeScalableTargets",
            "application-autoscaling:DescribeScalingPolicies",
            "application-autoscaling:DescribeScheduledActions",
        ],
    )
    .needed_by(&[Need::Rule(Kind::Endpoint)]),
    // DeleteEndpoint, too, deregisters the endpoint's scaling with the caller's permissions.
    Grant::new(
        "KeepEndpointScaling",
        Access::Act,
        &[
            "application-autoscaling:DeregisterScalableTarget",
            "application-autoscaling:PutScalingPolicy",
            "application-autoscaling:PutScheduledAction",
            "application-autoscaling:RegisterScalableTarget",
        ],
    )
    .on(&["arn:{partition}:application-autoscaling:{region}:{account}:scalable-target/*"])
    .only_if(&[("StringEquals", "application-autoscaling:service-namespace", &["sagemaker"])])
    .needed_by(CHANGING),
    // Application Auto Scaling tests whoever registers a target with a DescribeAlarms that names no alarm.
    Grant::new("FindScalingAlarmsImplied", Access::Act, &["cloudwatch:DescribeAlarms"]).needed_by(CHANGING),
    // It tests for these too. AWS's own AmazonSageMakerCanvasFullAccess narrows them in the same way.
    Grant::new("KeepScalingAlarmsImplied", Access::Act, &["cloudwatch:DeleteAlarms", "cloudwatch:PutMetricAlarm"])
        .on(&["arn:{partition}:cloudwatch:{region}:{account}:alarm:TargetTracking*"])
        .needed_by(CHANGING),
];

/// Each page's `field`, as raw JSON.
macro_rules! raw_listing {
    ($aws:expr, $action:literal, $field:literal, $call:expr) => {{
        let (raw, mut all, mut paging) = (RawReply::default(), Vec::<Value>::new(), Paging::default());
        loop {
            let call =
                $call.clone().service_namespace(ServiceNamespace::Sagemaker).set_next_token(paging.token.clone());
            let page = $aws.caller.send($action, call.customize().interceptor(raw.clone()).send()).await?;
            all.extend(items(&raw.take($action)?[$field]).cloned());
            if !paging.follow($action, page.next_token)? {
                break all;
            }
        }
    }};
}

impl Regional {
    pub async fn read_scaling(&self, ids: &[String]) -> Result<Scaling, Fault> {
        let client = self.auto_scaling();
        let (mut scaling, mut targets) = (Scaling::default(), Vec::new());
        for some in ids.chunks(IDS_A_CALL) {
            let call = client.describe_scalable_targets().set_resource_ids(Some(some.to_vec()));
            targets.extend(raw_listing!(self, "DescribeScalableTargets", "ScalableTargets", call));
        }
        for id in ids {
            let requests = |replies: &[Value], read_only: &[&str]| -> Vec<ScalingRequest> {
                let own = replies.iter().filter(|reply| reply["ResourceId"] == **id);
                own.map(|reply| ScalingRequest(as_request(reply, read_only))).collect()
            };
            // SageMaker's targets always use the service-linked role, and naming it would need iam:PassRole.
            let own = requests(&targets, &["CreationTime", "ScalableTargetARN", "PredictedCapacity", "RoleARN"]);
            if own.is_empty() {
                continue;
            }
            let call = client.describe_scaling_policies().resource_id(id);
            let policies = raw_listing!(self, "DescribeScalingPolicies", "ScalingPolicies", call);
            let call = client.describe_scheduled_actions().resource_id(id);
            let schedules = raw_listing!(self, "DescribeScheduledActions", "ScheduledActions", call);
            scaling.targets.extend(own);
            scaling.policies.extend(requests(&policies, &["CreationTime", "PolicyARN", "Alarms"]));
            scaling.schedules.extend(requests(&schedules, &["CreationTime", "ScheduledActionARN"]));
        }
        Ok(scaling)
    }

    /// Its policies and schedules go with it.
    pub async fn remove_scaling(&self, target: &ScalingRequest) -> Result<(), Fault> {
        let [id, dimension] = target.target();
        let call = self.auto_scaling().deregister_scalable_target().service_namespace(ServiceNamespace::Sagemaker);
        let call = call.resource_id(id).scalable_dimension(dimension.into());
        unless_gone(self.caller.send("DeregisterScalableTarget", call.send()).await)
    }

    pub async fn delete_policy(&self, policy: &ScalingRequest) -> Result<(), Fault> {
        let [id, dimension] = policy.target();
        let call = self.auto_scaling().delete_scaling_policy().service_namespace(ServiceNamespace::Sagemaker);
        let call =
            call.resource_id(id).scalable_dimension(dimension.into()).policy_name(policy.name().unwrap_or_default());
        unless_gone(self.caller.send("DeleteScalingPolicy", call.send()).await)
    }

    /// Returns a policy's ARN.
    pub async fn put_scaling(&self, part: ScalingPart, request: &ScalingRequest) -> Result<Option<String>, Fault> {
        let (client, body) = (self.auto_scaling(), with_body(&request.0));
        match part {
            ScalingPart::Target => {
                let call = client.register_scalable_target().customize().mutate_request(body);
                self.caller.send("RegisterScalableTarget", call.send()).await.map(|_| None)
            }
            ScalingPart::Policy => {
                let call = client.put_scaling_policy().customize().mutate_request(body);
                let arn = self.caller.send("PutScalingPolicy", call.send()).await?.policy_arn;
                if arn.is_empty() { Err(incomplete("PutScalingPolicy", "the policy's ARN")) } else { Ok(Some(arn)) }
            }
            ScalingPart::Schedule => {
                let call = client.put_scheduled_action().customize().mutate_request(body);
                self.caller.send("PutScheduledAction", call.send()).await.map(|_| None)
            }
        }
    }
}

fn unless_gone<T>(result: Result<T, Fault>) -> Result<(), Fault> {
    match result {
        Err(fault) if fault.code == "ObjectNotFoundException" => Ok(()),
        result => result.map(drop),
    }
}
