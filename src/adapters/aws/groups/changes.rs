//! Changing Auto Scaling groups.

use aws_sdk_autoscaling::types::Tag;

use crate::adapters::aws::Regional;
use crate::adapters::aws::ec2::INSTANCES;
use crate::adapters::aws::permissions::{ONLY_MARKS, ONLY_SNOOZE, ONLY_STATUS, OPTS_OUT};
use crate::domain::access::{Access, Grant, Need, Role};
use crate::domain::fetched::Fault;
use crate::domain::kind::Kind;
use crate::domain::kinds::group::operation::Call;
use crate::domain::policy::Action;
use crate::domain::tags::Tags;

const GROUPS: &[&str] = &["arn:{partition}:autoscaling:{region}:{account}:autoScalingGroup:*"];
const SCALING_DOWN: &[Need] = &[Need::Doing(Kind::Group, Action::ScaleDown)];
const TAG: &[&str] = &["autoscaling:CreateOrUpdateTags"];

pub const GRANTS: &[Grant] = &[
    Grant::new(
        "ScaleGroups",
        Access::Act,
        &[
            "autoscaling:EnterStandby",
            "autoscaling:ExitStandby",
            "autoscaling:ResumeProcesses",
            "autoscaling:SuspendProcesses",
        ],
    )
    .on(GROUPS)
    .needed_by(SCALING_DOWN),
    Grant::new("SetGroupMinimum", Access::Act, &["autoscaling:UpdateAutoScalingGroup"])
        .on(GROUPS)
        .only_if(&[("Null", "autoscaling:MinSize", &["false"])])
        .needed_by(SCALING_DOWN),
    Grant::new("StopAndStartMembers", Access::Act, &["ec2:StartInstances", "ec2:StopInstances"])
        .on(&[INSTANCES])
        .only_if(&[("Null", "aws:ResourceTag/aws:autoscaling:groupName", &["false"])])
        .needed_by(SCALING_DOWN),
    Grant::new("TagGroups", Access::Act, TAG).on(GROUPS).only_if(ONLY_MARKS).needed_by(&[Need::Marking(Kind::Group)]),
    Grant::new("UntagGroups", Access::Act, &["autoscaling:DeleteTags"])
        .on(GROUPS)
        .only_if(ONLY_STATUS)
        .needed_by(&[Need::Marking(Kind::Group)]),
    Grant::new("SnoozeGroups", Access::Operate, TAG)
        .on(GROUPS)
        .only_if(ONLY_SNOOZE)
        .needed_by(&[Need::Rule(Kind::Group)]),
    Grant::new("SnoozeGroup", Access::Read, TAG).on(GROUPS).only_if(ONLY_SNOOZE).held_by(&[Role::Buttons]),
    Grant::new("OptGroupOut", Access::Read, TAG).on(GROUPS).only_if(OPTS_OUT).held_by(&[Role::Buttons]),
];

impl Regional {
    pub async fn change_group(&self, call: &Call) -> Result<(), Fault> {
        let (client, caller) = (self.groups_client(), &self.caller);
        let some = |all: &[String]| Some(all.to_vec());
        match call {
            Call::Suspend { group, processes } => {
                let call = client.suspend_processes().auto_scaling_group_name(group);
                caller.send("SuspendProcesses", call.set_scaling_processes(some(processes)).send()).await.map(drop)
            }
            Call::Resume { group, processes } => {
                let call = client.resume_processes().auto_scaling_group_name(group);
                caller.send("ResumeProcesses", call.set_scaling_processes(some(processes)).send()).await.map(drop)
            }
            Call::SetMinimum { group, min } => {
                let call = client.update_auto_scaling_group().auto_scaling_group_name(group);
                let call = call.set_min_size(i32::try_from(*min).ok());
                caller.send("UpdateAutoScalingGroup", call.send()).await.map(drop)
            }
            Call::EnterStandby { group, ids } => {
                let call =
                    client.enter_standby().auto_scaling_group_name(group).should_decrement_desired_capacity(true);
                caller.send("EnterStandby", call.set_instance_ids(some(ids)).send()).await.map(drop)
            }
            Call::ExitStandby { group, ids } => {
                let call = client.exit_standby().auto_scaling_group_name(group);
                caller.send("ExitStandby", call.set_instance_ids(some(ids)).send()).await.map(drop)
            }
            Call::StopMember { id } => self.stop_instance(id).await,
            Call::StartMember { id } => self.start_instance(id).await,
        }
    }

    /// None of these is passed on to the instances that it launches.
    pub async fn tag_group(&self, name: &str, tags: &Tags) -> Result<(), Fault> {
        let all = tags.iter().map(|(key, value)| tag(name, key).value(value).propagate_at_launch(false).build());
        let call = self.groups_client().create_or_update_tags().set_tags(Some(all.collect()));
        self.caller.send("CreateOrUpdateTags", call.send()).await.map(drop)
    }

    pub async fn untag_group(&self, name: &str, key: &str) -> Result<(), Fault> {
        let call = self.groups_client().delete_tags().tags(tag(name, key).build());
        self.caller.send("DeleteTags", call.send()).await.map(drop)
    }
}

fn tag(group: &str, key: &str) -> aws_sdk_autoscaling::types::builders::TagBuilder {
    Tag::builder().resource_type("auto-scaling-group").resource_id(group).key(key)
}
