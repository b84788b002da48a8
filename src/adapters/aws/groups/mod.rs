//! Reading Auto Scaling groups.

pub mod changes;
mod traffic;

use std::collections::BTreeSet;

use async_trait::async_trait;
use aws_sdk_autoscaling::types as sdk;

use super::Regional;
use super::sdk::{incomplete, time, unsigned};
use crate::domain::access::{Access, Grant, Need, Role};
use crate::domain::fetched::{Fault, Fetched};
use crate::domain::kind::Kind;
use crate::domain::kinds::group::data::{Group, Lifecycle, Member, TrafficMetric, TrafficSource};
use crate::engine::observe::group::Groups;

const NAMES_A_CALL: usize = 50;

pub const GRANTS: &[Grant] = &[
    Grant::new(
        "ObserveGroups",
        Access::Read,
        &["autoscaling:DescribeAutoScalingGroups", "autoscaling:DescribeLifecycleHooks"],
    )
    .needed_by(&[Need::Rule(Kind::Group)]),
    Grant::new("FindPressedGroup", Access::Read, &["autoscaling:DescribeAutoScalingGroups"]).held_by(&[Role::Buttons]),
];

#[async_trait(?Send)]
impl Groups for Regional {
    async fn groups(&self, names: Option<&[String]>) -> Result<Vec<Group>, Fault> {
        const ACTION: &str = "DescribeAutoScalingGroups";
        let batches =
            names.map_or(vec![None], |all| all.chunks(NAMES_A_CALL).map(|some| Some(some.to_vec())).collect());
        let mut found = Vec::new();
        for names in batches {
            let call = self.groups_client().describe_auto_scaling_groups().set_auto_scaling_group_names(names);
            let pages = all_pages!(call.max_records(100));
            self.caller.pages(ACTION, pages, |page| found.extend(page.auto_scaling_groups().iter().map(group))).await?;
        }
        found.into_iter().collect::<Option<_>>().ok_or_else(|| incomplete(ACTION, "a group's name, sizes or members"))
    }

    async fn abandoning_hooks(&self, group: &str) -> Result<Vec<String>, Fault> {
        let call = self.groups_client().describe_lifecycle_hooks().auto_scaling_group_name(group);
        let reply = self.caller.send("DescribeLifecycleHooks", call.send()).await?;
        let abandons = |hook: &&sdk::LifecycleHook| {
            hook.lifecycle_transition() == Some("autoscaling:EC2_INSTANCE_LAUNCHING")
                && hook.default_result() != Some("CONTINUE")
        };
        let hooks = reply.lifecycle_hooks().iter().filter(abandons);
        Ok(hooks.map(|hook| hook.lifecycle_hook_name().unwrap_or("unnamed").to_owned()).collect())
    }

    async fn traffic_metrics(&self, source: &str) -> Result<Vec<TrafficMetric>, Fault> {
        traffic::metrics(self, source).await
    }
}

fn group(raw: &sdk::AutoScalingGroup) -> Option<Group> {
    let newer = raw.traffic_sources().iter().filter_map(sdk::TrafficSourceIdentifier::identifier);
    let older = raw.target_group_arns().iter().chain(raw.load_balancer_names()).map(String::as_str);
    let source = |id: &str| TrafficSource { id: id.to_owned(), metrics: Fetched::NotFetched };
    Some(Group {
        name: raw.auto_scaling_group_name()?.to_owned(),
        created_at: raw.created_time().map(time),
        tags: raw.tags().iter().filter_map(|tag| Some((tag.key()?, tag.value().unwrap_or_default()))).collect(),
        min: unsigned(raw.min_size())?,
        desired: unsigned(raw.desired_capacity())?,
        max: unsigned(raw.max_size())?,
        suspended: raw.suspended_processes().iter().filter_map(|process| process.process_name.clone()).collect(),
        members: raw.instances().iter().map(member).collect::<Option<_>>()?,
        is_being_deleted: raw.status().is_some_and(|status| !status.is_empty()),
        has_warm_pool: raw.warm_pool_configuration().is_some(),
        is_weighted: raw.desired_capacity_type().is_some_and(|unit| unit != "units")
            || raw.instances().iter().any(|member| member.weighted_capacity().is_some_and(|weight| weight != "1")),
        operator: raw.operator().and_then(|operator| operator.principal.clone()),
        traffic_sources: BTreeSet::from_iter(newer.chain(older)).into_iter().map(source).collect(),
        instances: Fetched::NotFetched,
        abandoning_hooks: Fetched::NotFetched,
    })
}

fn member(raw: &sdk::Instance) -> Option<Member> {
    let lifecycle = match raw.lifecycle_state()?.as_str() {
        "InService" => Lifecycle::InService,
        "EnteringStandby" => Lifecycle::EnteringStandby,
        "Standby" => Lifecycle::Standby,
        state if state.starts_with("Pending") => Lifecycle::Pending,
        _ => Lifecycle::Leaving,
    };
    Some(Member {
        id: raw.instance_id()?.to_owned(),
        instance_type: raw.instance_type().unwrap_or_default().to_owned(),
        lifecycle,
        is_protected_from_scale_in: raw.protected_from_scale_in() == Some(true),
    })
}
