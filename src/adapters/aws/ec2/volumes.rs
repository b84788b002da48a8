//! Reading and changing volumes and snapshots.

use std::collections::BTreeMap;

use async_trait::async_trait;
use aws_sdk_ec2::types::{self as sdk, ResourceType, TagSpecification};

use super::{SNAPSHOTS, VOLUMES, text};
use crate::adapters::aws::sdk::{incomplete, unsigned};
use crate::adapters::aws::{Regional, ec2};
use crate::domain::access::{Access, Grant, Need};
use crate::domain::fetched::{Fault, Fetched};
use crate::domain::kind::Kind;
use crate::domain::kinds::volume::data::{Snapshot, SnapshotState, Volume, VolumeSpec};
use crate::domain::policy::Action;
use crate::domain::tags::{OPERATION, Tags};
use crate::engine::observe::ports::{VolumeFilter, Volumes};

pub const GRANTS: &[Grant] = &[
    Grant::new("ObserveVolumes", Access::Read, &["ec2:DescribeVolumes"])
        .needed_by(&[Need::Rule(Kind::Volume), Need::PlanningRestart(Kind::Instance)]),
    Grant::new("ObserveSnapshots", Access::Act, &["ec2:DescribeSnapshots"])
        .needed_by(&[Need::Doing(Kind::Volume, Action::Delete)]),
    Grant::new("DeleteVolumes", Access::Act, &["ec2:DeleteVolume"])
        .on(&[VOLUMES])
        .needed_by(&[Need::Doing(Kind::Volume, Action::Delete)]),
    Grant::new("SnapshotAndRestoreVolumes", Access::Act, &["ec2:CreateSnapshot", "ec2:CreateVolume"])
        .on(&[VOLUMES, SNAPSHOTS])
        .needed_by(&[Need::Doing(Kind::Volume, Action::Delete)]),
    // Only as they are made, so that the role cannot mark someone else's snapshot as its own.
    Grant::new("TagWhatIsMade", Access::Act, &["ec2:CreateTags"])
        .on(&[VOLUMES, SNAPSHOTS])
        .only_if(&[("StringEquals", "ec2:CreateAction", &["CreateSnapshot", "CreateVolume"])])
        .needed_by(&[Need::Doing(Kind::Volume, Action::Delete)]),
    Grant::new("ExpireOwnSnapshots", Access::Act, &["ec2:DeleteSnapshot"])
        .on(&[SNAPSHOTS])
        .only_if(&[("Null", "aws:ResourceTag/gpusweep:snapshot-of", &["false"])])
        .needed_by(&[Need::Doing(Kind::Volume, Action::Delete)]),
    Grant::new(
        "RestoreEncryptedImplied",
        Access::Act,
        &["kms:Decrypt", "kms:GenerateDataKeyWithoutPlaintext", "kms:ReEncryptFrom", "kms:ReEncryptTo"],
    )
    .on(&["{key}"])
    .only_if(&[("StringLike", "kms:ViaService", &["ec2.*"])])
    .needed_by(&[Need::Doing(Kind::Volume, Action::Delete)]),
];

#[async_trait(?Send)]
impl Volumes for Regional {
    async fn volumes(&self, filter: VolumeFilter<'_>) -> Result<Vec<Volume>, Fault> {
        let filters = match filter {
            VolumeFilter::All => None,
            VolumeFilter::Ids(ids) => Some(vec![ec2::filter("volume-id", ids)]),
            VolumeFilter::AttachedTo(instance) => Some(vec![ec2::filter("attachment.instance-id", &[instance])]),
            VolumeFilter::MadeFrom(snapshot) => Some(vec![ec2::filter("snapshot-id", &[snapshot])]),
        };
        let call = self.ec2().describe_volumes().set_filters(filters).include_managed_resources(true);
        let found = self.caller.list("DescribeVolumes", all_pages!(call.max_results(500)), |page| {
            page.volumes.into_iter().flatten().map(|raw| (raw.volume_id.clone(), volume(&raw)))
        });
        let found: BTreeMap<_, _> = found.await?;
        let whole = found.into_values().collect::<Option<_>>();
        whole.ok_or_else(|| incomplete("DescribeVolumes", "a volume's id, state, zone, type or size"))
    }

    async fn snapshots(&self, operation: &str) -> Result<Vec<Snapshot>, Fault> {
        let of_operation = ec2::filter(&format!("tag:{OPERATION}"), &[operation]);
        let pages = all_pages!(self.ec2().describe_snapshots().owner_ids("self").filters(of_operation));
        self.caller
            .list("DescribeSnapshots", pages, |page| page.snapshots.into_iter().flatten().filter_map(snapshot))
            .await
    }
}

impl Regional {
    pub async fn create_snapshot(&self, volume: &str, tags: &Tags) -> Result<Option<String>, Fault> {
        let call = self.ec2().create_snapshot().volume_id(volume);
        let call = call.description(format!("gpusweep: taken before deleting {volume}"));
        let call = call.set_tag_specifications(tagged(ResourceType::Snapshot, tags));
        Ok(self.caller.send("CreateSnapshot", call.send()).await?.snapshot_id)
    }

    pub async fn create_volume(
        &self,
        snapshot: &str,
        spec: &VolumeSpec,
        tags: &Tags,
        token: &str,
    ) -> Result<Option<String>, Fault> {
        let signed = |number: Option<u32>| number.and_then(|number| i32::try_from(number).ok());
        // EC2 reports IOPS for gp2, and refuses them in a request.
        let takes_iops = ["gp3", "io1", "io2"].contains(&spec.volume_type.as_str());
        let call = (self.ec2().create_volume().snapshot_id(snapshot).client_token(token))
            .availability_zone(&spec.zone)
            .volume_type(spec.volume_type.as_str().into())
            .set_size(signed(Some(spec.size_gib)))
            .set_iops(signed(spec.iops.filter(|_| takes_iops)))
            .set_throughput(signed(spec.throughput.filter(|_| spec.volume_type == "gp3")))
            .set_encrypted(spec.encrypted.then_some(true))
            .set_kms_key_id(spec.kms_key.clone())
            .set_multi_attach_enabled(spec.multi_attach.then_some(true))
            .set_outpost_arn(spec.outpost.clone())
            .set_tag_specifications(tagged(ResourceType::Volume, tags));
        Ok(self.caller.send("CreateVolume", call.send()).await?.volume_id)
    }

    pub async fn delete_volume(&self, id: &str) -> Result<(), Fault> {
        self.caller.send("DeleteVolume", self.ec2().delete_volume().volume_id(id).send()).await.map(drop)
    }

    pub async fn delete_snapshot(&self, id: &str) -> Result<(), Fault> {
        self.caller.send("DeleteSnapshot", self.ec2().delete_snapshot().snapshot_id(id).send()).await.map(drop)
    }
}

/// EC2 refuses a specification with no tags in it.
fn tagged(kind: ResourceType, tags: &Tags) -> Option<Vec<TagSpecification>> {
    (!tags.0.is_empty())
        .then(|| vec![TagSpecification::builder().resource_type(kind).set_tags(Some(ec2::sdk_tags(tags))).build()])
}

fn volume(raw: &sdk::Volume) -> Option<Volume> {
    let attachments =
        raw.attachments().iter().filter(|attachment| attachment.state() != Some(&sdk::VolumeAttachmentState::Detached));
    Some(Volume {
        id: raw.volume_id()?.to_owned(),
        state: raw.state()?.as_str().to_owned(),
        attached_to: attachments
            .map(|attachment| attachment.instance_id().unwrap_or("a managed resource").to_owned())
            .collect(),
        spec: VolumeSpec {
            zone: raw.availability_zone()?.to_owned(),
            volume_type: raw.volume_type()?.as_str().to_owned(),
            size_gib: unsigned(raw.size())?,
            iops: unsigned(raw.iops()),
            throughput: unsigned(raw.throughput()),
            encrypted: raw.encrypted() == Some(true),
            kms_key: text(raw.kms_key_id()),
            multi_attach: raw.multi_attach_enabled() == Some(true),
            outpost: text(raw.outpost_arn()),
        },
        tags: ec2::tags(raw.tags()),
        operator: ec2::operator(raw.operator()),
        activity: Fetched::NotFetched,
        stopped_host: None,
        host_tags: None,
    })
}

fn snapshot(raw: sdk::Snapshot) -> Option<Snapshot> {
    let state = match raw.state()? {
        sdk::SnapshotState::Completed => SnapshotState::Completed,
        sdk::SnapshotState::Pending => SnapshotState::Pending,
        _ => SnapshotState::Failed,
    };
    Some(Snapshot {
        id: raw.snapshot_id()?.to_owned(),
        volume_id: raw.volume_id()?.to_owned(),
        state,
        tags: ec2::tags(raw.tags()),
    })
}
