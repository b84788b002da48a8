//! Reading buckets and objects. Each listing names the expected owner, so another account's bucket is refused.

use std::collections::BTreeMap;

use async_trait::async_trait;
use aws_sdk_s3::types::{self as sdk, BucketVersioningStatus, ExpirationStatus};

use crate::adapters::aws::Regional;
use crate::adapters::aws::permissions::THROUGH_S3;
use crate::adapters::aws::sdk::{incomplete, time};
use crate::domain::access::{Access, Grant, Need};
use crate::domain::fetched::{Fault, FaultKind};
use crate::domain::kind::Kind;
use crate::domain::kinds::checkpoint::data::{Object, References, Uploads, Version};
use crate::domain::s3::S3Address;
use crate::domain::tags::Tags;
use crate::domain::time::Time;
use crate::engine::observe::ports::{ObjectPage, ObjectQuery, Objects};
use crate::engine::paging::Paging;

pub const GRANTS: &[Grant] = &[
    Grant::new(
        "ObserveCheckpointBuckets",
        Access::Read,
        &[
            "s3:GetBucketTagging",
            "s3:GetBucketVersioning",
            "s3:GetLifecycleConfiguration",
            "s3:ListBucket",
            "s3:ListBucketMultipartUploads",
        ],
    )
    .on(&["{bucket}"]),
    Grant::new(
        "ObserveCheckpoints",
        Access::Read,
        &["s3:GetObject", "s3:GetObjectTagging", "s3:ListMultipartUploadParts"],
    )
    .on(&["{folder}*"]),
    Grant::new("ReadAboveCheckpoints", Access::Read, &["s3:GetObject"]).on(&["{above-folder}"]),
    // S3 decrypts a pointer as whoever reads it.
    Grant::new("DecryptCheckpointsImplied", Access::Read, &["kms:Decrypt"])
        .on(&["{key}"])
        .only_if(&[THROUGH_S3])
        .needed_by(&[Need::Rule(Kind::Checkpoint)]),
];

/// Each takes a call to measure.
const MOST_UPLOADS_MEASURED: usize = 200;

#[async_trait(?Send)]
impl Objects for Regional {
    async fn bucket_region(&self, bucket: &str) -> Result<String, Fault> {
        let found =
            match (self.region_of(bucket).await, self.home_region.as_ref().filter(|home| **home != self.region())) {
                // A refusal of HeadBucket has no body to say why, and may only mean that the organization denies this region.
                (Err(fault), Some(home)) if fault.kind == FaultKind::Refused && fault.code != "NotFound" => {
                    self.in_region(home).region_of(bucket).await
                }
                (found, _) => found,
            };
        found.map_err(|fault| match fault.code.as_str() {
            "NotFound" | "NoSuchBucket" => {
                Fault { message: format!("there is no bucket {bucket}: check `under` in the policy"), ..fault }
            }
            _ => fault,
        })
    }

    async fn list_objects(&self, query: ObjectQuery<'_>) -> Result<ObjectPage, Fault> {
        let call = (self.s3().list_objects_v2().bucket(&query.prefix.bucket).prefix(&query.prefix.key))
            .set_expected_bucket_owner(self.account.clone())
            .set_start_after(query.after.map(str::to_owned))
            .set_continuation_token(query.token.map(str::to_owned))
            .set_delimiter(query.one_level.then(|| "/".to_owned()));
        let page = self.caller.send("ListObjectsV2", call.send()).await?;
        let received = page.contents().len() + page.common_prefixes().len();
        let is_short = page.key_count.is_some_and(|count| usize::try_from(count).is_ok_and(|count| count > received));
        let next = page.next_continuation_token.filter(|token| !token.is_empty());
        if is_short || page.is_truncated.is_none_or(|is_truncated| is_truncated && next.is_none()) {
            return Err(incomplete("ListObjectsV2", "the rest of the listing"));
        }
        let objects = page.contents.into_iter().flatten().map(object).collect::<Option<_>>();
        Ok(ObjectPage {
            objects: objects.ok_or_else(|| incomplete("ListObjectsV2", "an object's key, ETag, size or time"))?,
            folders: page.common_prefixes.into_iter().flatten().filter_map(|folder| folder.prefix).collect(),
            next,
        })
    }

    async fn read_object(&self, address: &S3Address, limit: usize) -> Result<Option<Vec<u8>>, Fault> {
        Ok(self.get_object(address, limit).await?.map(|stored| stored.bytes))
    }

    async fn object_tags(&self, address: &S3Address) -> Result<Tags, Fault> {
        let call = self.s3().get_object_tagging().bucket(&address.bucket).key(&address.key);
        Ok(tags(self.caller.send("GetObjectTagging", call.send()).await?.tag_set()))
    }

    async fn bucket_tags(&self, bucket: &str) -> Result<Tags, Fault> {
        match self.caller.send("GetBucketTagging", self.s3().get_bucket_tagging().bucket(bucket).send()).await {
            Err(fault) if fault.code == "NoSuchTagSet" => Ok(Tags::default()),
            reply => Ok(tags(reply?.tag_set())),
        }
    }

    async fn keeps_versions(&self, bucket: &str) -> Result<bool, Fault> {
        let call = self.s3().get_bucket_versioning().bucket(bucket).set_expected_bucket_owner(self.account.clone());
        Ok(self.caller.send("GetBucketVersioning", call.send()).await?.status == Some(BucketVersioningStatus::Enabled))
    }

    async fn expires_versions_under(&self, bucket: &str) -> Result<Vec<String>, Fault> {
        let call = self.s3().get_bucket_lifecycle_configuration().bucket(bucket);
        match self.caller.send("GetBucketLifecycleConfiguration", call.send()).await {
            Err(fault) if fault.code == "NoSuchLifecycleConfiguration" => Ok(Vec::new()),
            reply => Ok(reply?.rules().iter().filter_map(expiring_prefix).collect()),
        }
    }

    async fn uploads(&self, prefix: &S3Address) -> Result<Uploads, Fault> {
        let (mut all, mut markers, mut paging) = (Vec::new(), (None, None), Paging::default());
        loop {
            let call = self.s3().list_multipart_uploads().bucket(&prefix.bucket).prefix(&prefix.key);
            let call = call.set_key_marker(markers.0).set_upload_id_marker(markers.1);
            let page = self.caller.send("ListMultipartUploads", call.send()).await?;
            all.extend(page.uploads.into_iter().flatten());
            if page.is_truncated != Some(true) {
                break;
            }
            markers = (page.next_key_marker, page.next_upload_id_marker);
            paging.follow("ListMultipartUploads", Some(format!("{markers:?}")))?;
        }
        let oldest = all.iter().filter_map(|upload| upload.initiated().map(time)).min();
        Ok(Uploads { count: all.len(), bytes: self.uploaded_bytes(&prefix.bucket, &all).await, oldest })
    }

    async fn versions(&self, prefix: &S3Address) -> Result<BTreeMap<String, Vec<Version>>, Fault> {
        let (mut all, mut markers, mut paging) = (Vec::new(), (None, None), Paging::default());
        loop {
            let call = self.s3().list_object_versions().bucket(&prefix.bucket).prefix(&prefix.key);
            let call = call.set_expected_bucket_owner(self.account.clone());
            let call = call.set_key_marker(markers.0).set_version_id_marker(markers.1);
            let page = self.caller.send("ListObjectVersions", call.send()).await?;
            let deletions = page.delete_markers.into_iter().flatten();
            all.extend(deletions.map(|it| (it.key, it.is_latest, it.last_modified, it.version_id, None)));
            all.extend(page.versions.into_iter().flatten().map(|real| {
                (real.key, real.is_latest, real.last_modified, real.version_id, Some(real.e_tag.unwrap_or_default()))
            }));
            if !page.is_truncated.ok_or_else(|| incomplete("ListObjectVersions", "the rest of the listing"))? {
                break;
            }
            markers = (page.next_key_marker, page.next_version_id_marker);
            paging.follow("ListObjectVersions", Some(format!("{markers:?}")))?;
        }
        // The SDK splits markers from versions, which loses their order. Within one second, a marker is taken as later.
        all.sort_by_key(|(_, is_latest, at, _, etag)| {
            std::cmp::Reverse((*is_latest == Some(true), *at, etag.is_none()))
        });
        let mut by_key: BTreeMap<String, Vec<Version>> = BTreeMap::new();
        for (key, _, _, id, etag) in all {
            by_key.entry(key.unwrap_or_default()).or_default().extend(id.map(|id| Version { id, etag }));
        }
        Ok(by_key)
    }

    async fn references(&self, region: &str, known: &References, now: Time) -> Result<References, Fault> {
        self.in_region(region).read_references(known, now).await
    }
}

impl Regional {
    /// `None` if there are too many to measure, or one cannot be.
    async fn uploaded_bytes(&self, bucket: &str, uploads: &[sdk::MultipartUpload]) -> Option<u64> {
        if uploads.len() > MOST_UPLOADS_MEASURED {
            return None;
        }
        let mut bytes = 0;
        for upload in uploads {
            let call = self.s3().list_parts().bucket(bucket).set_key(upload.key.clone());
            let pages = all_pages!(call.set_upload_id(upload.upload_id.clone()), next_part_number_marker);
            let parts: Vec<_> =
                self.caller.list("ListParts", pages, |page| page.parts.unwrap_or_default()).await.ok()?;
            bytes = parts.iter().filter_map(|part| u64::try_from(part.size()?).ok()).fold(bytes, u64::saturating_add);
        }
        Some(bytes)
    }
}

fn object(raw: sdk::Object) -> Option<Object> {
    let storage_class = raw.storage_class().map_or("STANDARD", sdk::ObjectStorageClass::as_str).to_owned();
    Some(Object {
        size: u64::try_from(raw.size()?).ok()?,
        modified_at: time(raw.last_modified()?),
        storage_class,
        key: raw.key?,
        etag: raw.e_tag?,
    })
}

fn tags(raw: &[sdk::Tag]) -> Tags {
    raw.iter().map(|tag| (tag.key(), tag.value())).collect()
}

/// The prefix of a rule that expires every old version under it.
fn expiring_prefix(rule: &sdk::LifecycleRule) -> Option<String> {
    let expiration = rule.noncurrent_version_expiration().filter(|_| rule.status() == &ExpirationStatus::Enabled)?;
    let is_partial = expiration.newer_noncurrent_versions().is_some_and(|kept| kept > 0)
        || rule.filter().is_some_and(|filter| {
            filter.tag().is_some() || filter.and().is_some() || filter.object_size_less_than().is_some()
        });
    // Rules written before filters existed still carry their prefix here.
    #[expect(deprecated)]
    let prefix = rule.filter().and_then(sdk::LifecycleRuleFilter::prefix).or(rule.prefix());
    (!is_partial).then(|| prefix.unwrap_or_default().to_owned())
}
