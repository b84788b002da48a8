//! Changing instances, and the tags of anything in EC2. One resource a call: a bad id or state would fail the rest.

use aws_sdk_ec2::types::{AttributeValue, Tag};

use super::{INSTANCES, VOLUMES, sdk_tags};
use crate::adapters::aws::Regional;
use crate::adapters::aws::permissions::{
    ONLY_MARKS, ONLY_SNOOZE, ONLY_SNOOZE_OR_TIMER, ONLY_STATUS, OPTS_OUT, WAS_STOPPED,
};
use crate::domain::access::{Access, Grant, Need, Role};
use crate::domain::fetched::Fault;
use crate::domain::kind::Kind;
use crate::domain::policy::Action;
use crate::domain::tags::Tags;

/// A start is also checked against the instance's licences and host resource group, which another account may share.
const CHECKED_AT_START: &[&str] = &[
    "arn:{partition}:license-manager:{region}:*:license-configuration:*",
    "arn:{partition}:resource-groups:{region}:*:group/*",
];

pub const GRANTS: &[Grant] = &[
    Grant::new("StopAndStartInstances", Access::Act, &["ec2:StartInstances", "ec2:StopInstances"])
        .on(&[INSTANCES])
        .needed_by(&[Need::Doing(Kind::Instance, Action::Stop), Need::Doing(Kind::Instance, Action::Downsize)]),
    Grant::new("StartLicensedInstances", Access::Act, &["ec2:StartInstances"]).on(CHECKED_AT_START).needed_by(&[
        Need::Doing(Kind::Instance, Action::Stop),
        Need::Doing(Kind::Group, Action::ScaleDown),
        Need::Doing(Kind::Instance, Action::Downsize),
    ]),
    // The type alone: the same call can set user data, which runs as root.
    Grant::new("ChangeInstanceType", Access::Act, &["ec2:ModifyInstanceAttribute"])
        .on(&[INSTANCES])
        .only_if(&[("Null", "ec2:Attribute/InstanceType", &["false"])])
        .needed_by(&[Need::Doing(Kind::Instance, Action::Downsize)]),
    Grant::new("TagInstances", Access::Act, &["ec2:CreateTags"])
        .on(&[INSTANCES])
        .only_if(ONLY_MARKS)
        .needed_by(&[Need::Marking(Kind::Instance)]),
    Grant::new("UntagInstances", Access::Act, &["ec2:DeleteTags"])
        .on(&[INSTANCES])
        .only_if(ONLY_STATUS)
        .needed_by(&[Need::Marking(Kind::Instance)]),
    Grant::new("TagVolumes", Access::Act, &["ec2:CreateTags"])
        .on(&[VOLUMES])
        .only_if(ONLY_MARKS)
        .needed_by(&[Need::Marking(Kind::Volume)]),
    Grant::new("UntagVolumes", Access::Act, &["ec2:DeleteTags"])
        .on(&[VOLUMES])
        .only_if(ONLY_STATUS)
        .needed_by(&[Need::Marking(Kind::Volume)]),
    Grant::new("SnoozeAndTime", Access::Operate, &["ec2:CreateTags"])
        .on(&[INSTANCES, VOLUMES])
        .only_if(ONLY_SNOOZE_OR_TIMER)
        .needed_by(&[Need::Rule(Kind::Instance), Need::Rule(Kind::Volume)]),
    Grant::new("Snooze", Access::Read, &["ec2:CreateTags"])
        .on(&[INSTANCES, VOLUMES])
        .only_if(ONLY_SNOOZE)
        .held_by(&[Role::Buttons]),
    Grant::new("OptOut", Access::Read, &["ec2:CreateTags"])
        .on(&[INSTANCES])
        .only_if(OPTS_OUT)
        .held_by(&[Role::Buttons]),
    Grant::new("StartWhatWasStopped", Access::Read, &["ec2:StartInstances"])
        .on(&[INSTANCES])
        .only_if(&[WAS_STOPPED])
        .held_by(&[Role::Buttons]),
    Grant::new("StartWithLicences", Access::Read, &["ec2:StartInstances"])
        .on(CHECKED_AT_START)
        .held_by(&[Role::Buttons]),
];

impl Regional {
    pub async fn stop_instance(&self, id: &str) -> Result<(), Fault> {
        self.caller.send("StopInstances", self.ec2().stop_instances().instance_ids(id).send()).await.map(drop)
    }

    pub async fn start_instance(&self, id: &str) -> Result<(), Fault> {
        self.caller.send("StartInstances", self.ec2().start_instances().instance_ids(id).send()).await.map(drop)
    }

    pub async fn change_instance_type(&self, id: &str, to: &str) -> Result<(), Fault> {
        let to = AttributeValue::builder().value(to).build();
        let call = self.ec2().modify_instance_attribute().instance_id(id).instance_type(to);
        self.caller.send("ModifyInstanceAttribute", call.send()).await.map(drop)
    }

    pub async fn tag_ec2(&self, id: &str, tags: &Tags) -> Result<(), Fault> {
        let call = self.ec2().create_tags().resources(id).set_tags(Some(sdk_tags(tags)));
        self.caller.send("CreateTags", call.send()).await.map(drop)
    }

    pub async fn untag_ec2(&self, id: &str, key: &str) -> Result<(), Fault> {
        let call = self.ec2().delete_tags().resources(id).tags(Tag::builder().key(key).build());
        self.caller.send("DeleteTags", call.send()).await.map(drop)
    }
}
