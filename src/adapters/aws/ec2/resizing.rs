//! What must be known before an instance is stopped that gpusweep is to start again.

use std::collections::BTreeSet;

use aws_sdk_ec2::types::LocationType;
use aws_sdk_kms::types::{GrantConstraints, GrantOperation, KeyManagerType, KeyState};

use crate::adapters::aws::sdk::incomplete;
use crate::adapters::aws::{Aws, Regional, ec2};
use crate::domain::access::{Access, Grant, Need, Role};
use crate::domain::fetched::{Fault, FaultKind};
use crate::domain::kind::Kind;
use crate::domain::policy::Action;
use crate::domain::scope::Scope;
use crate::engine::observe::ports::{VolumeFilter, Volumes};

/// Nothing is encrypted under it.
const PROBE_CONTEXT: (&str, &str) = ("gpusweep", "dry-run");

pub const GRANTS: &[Grant] = &[
    Grant::new("ObserveSizes", Access::Read, &["ec2:DescribeInstanceTypeOfferings"])
        .needed_by(&[Need::Sizing(Kind::Instance), Need::PlanningRestart(Kind::Instance)]),
    Grant::new("ObserveKeys", Access::Read, &["kms:DescribeKey"])
        .on(&["arn:{partition}:kms:{region}:*:key/*"])
        .needed_by(&[Need::PlanningRestart(Kind::Instance)]),
    // IAM cannot tell a dry run from the real call, so this is a grant that could decrypt nothing.
    Grant::new("TryKeys", Access::Act, &["kms:CreateGrant"])
        .on(&["{key}"])
        .only_if(&[
            ("StringEquals", "kms:EncryptionContext:gpusweep", &[PROBE_CONTEXT.1]),
            ("ForAllValues:StringEquals", "kms:GrantOperations", &["Decrypt"]),
        ])
        .needed_by(&[Need::Restarting(Kind::Instance)]),
    Grant::new("LetEc2UseKeysImplied", Access::Act, &["kms:CreateGrant"])
        .on(&["{key}"])
        .only_if(&[("Bool", "kms:GrantIsForAWSResource", &["true"])])
        .needed_by(&[
            Need::Doing(Kind::Instance, Action::Stop),
            Need::Doing(Kind::Instance, Action::Downsize),
            Need::Doing(Kind::Volume, Action::Delete),
            Need::Doing(Kind::Group, Action::ScaleDown),
        ]),
    Grant::new("LetEc2UseKeysToStartImplied", Access::Read, &["kms:CreateGrant"])
        .on(&["{key}"])
        .only_if(&[("Bool", "kms:GrantIsForAWSResource", &["true"])])
        .held_by(&[Role::Buttons]),
    Grant::new("LetSageMakerUseKeysImplied", Access::Act, &["kms:CreateGrant", "kms:DescribeKey"])
        .on(&["{key}"])
        .only_if(&[("StringLike", "kms:ViaService", &["sagemaker.*"])])
        .needed_by(&[
            Need::Doing(Kind::Endpoint, Action::Delete),
            Need::Doing(Kind::Endpoint, Action::Downsize),
            Need::Doing(Kind::Notebook, Action::Stop),
        ]),
];

impl Aws {
    /// The keys of an instance's disks, but for those that AWS manages.
    pub async fn customer_keys(&self, scope: &Scope, instance: &str) -> Result<BTreeSet<String>, Fault> {
        let (regional, mut keys) = (self.scoped(scope), BTreeSet::new());
        let disks = regional.volumes(VolumeFilter::AttachedTo(instance)).await?;
        for key in disks.into_iter().filter_map(|disk| disk.spec.kms_key) {
            let call = client!(aws_sdk_kms, &regional.config).describe_key().key_id(&key).send();
            let metadata = regional.caller.send("DescribeKey", call).await?.key_metadata;
            let is_customers = metadata.is_none_or(|metadata| metadata.key_manager != Some(KeyManagerType::Aws));
            keys.extend(is_customers.then_some(key));
        }
        Ok(keys)
    }
}

impl Regional {
    pub async fn types_offered_in(&self, zone: &str) -> Result<BTreeSet<String>, Fault> {
        let call = self.ec2().describe_instance_type_offerings().location_type(LocationType::AvailabilityZone);
        let pages = all_pages!(call.filters(ec2::filter("location", &[zone])));
        let names = self.caller.list("DescribeInstanceTypeOfferings", pages, |page| {
            let offerings = page.instance_type_offerings.into_iter().flatten();
            offerings.filter_map(|it| Some(it.instance_type?.as_str().to_owned()))
        });
        names.await
    }

    /// EC2 starts an instance by taking a grant on each disk's key as the caller. A dry run of that shows whether it could.
    pub async fn why_key_is_unusable(&self, key: &str) -> Result<Option<String>, Fault> {
        let kms = client!(aws_sdk_kms, &self.config);
        let check = async {
            let described = self.caller.send("DescribeKey", kms.describe_key().key_id(key).send()).await?;
            let metadata = described.key_metadata().ok_or_else(|| incomplete("DescribeKey", "the key"))?;
            if metadata.key_state() != Some(&KeyState::Enabled) {
                return Err(Fault::refused("it is not enabled"));
            }
            if metadata.key_manager() == Some(&KeyManagerType::Aws) {
                return Ok(());
            }
            let partition = metadata.arn().and_then(|arn| arn.split(':').nth(1)).unwrap_or("aws");
            let grantee = format!("arn:{partition}:iam::{}:root", self.account.as_deref().unwrap_or_default());
            let context =
                GrantConstraints::builder().encryption_context_equals(PROBE_CONTEXT.0, PROBE_CONTEXT.1).build();
            let call = kms.create_grant().key_id(key).grantee_principal(grantee).operations(GrantOperation::Decrypt);
            self.caller.send("CreateGrant", call.constraints(context).dry_run(true).send()).await.map(drop)
        };
        match check.await {
            Err(fault) if fault.code.starts_with("DryRunOperation") => Ok(None),
            Err(fault) if fault.kind == FaultKind::Refused => {
                Ok(Some(format!("the KMS key {key} cannot be used ({fault})")))
            }
            result => result.map(|()| None),
        }
    }
}
