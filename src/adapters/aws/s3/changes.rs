//! Deleting, restoring and tagging a checkpoint's objects.

use aws_sdk_s3::types::builders::ObjectIdentifierBuilder;
use aws_sdk_s3::types::{Delete, Error, ObjectIdentifier, Tag, Tagging};
use futures::{StreamExt, TryStreamExt, stream};

use crate::adapters::aws::Regional;
use crate::domain::access::{Access, Grant, Need};
use crate::domain::fetched::{Fault, FaultKind};
use crate::domain::format::sample;
use crate::domain::kind::Kind;
use crate::domain::kinds::checkpoint::data::Member;
use crate::domain::kinds::definition;
use crate::domain::policy::Action;
use crate::domain::s3::S3Address;
use crate::domain::tags::Tags;
use crate::engine::observe::checkpoint::objects::members;
use crate::engine::observe::ports::Objects;

pub const GRANTS: &[Grant] = &[
    Grant::new("TagCheckpoints", Access::Act, &["s3:PutObjectTagging"]).on(&["{tagged-folder}*"]),
    Grant::new("DeleteCheckpoints", Access::Act, &["s3:DeleteObject"])
        .on(&["{pruned-folder}*"])
        .needed_by(&[Need::Doing(Kind::Checkpoint, Action::Delete)]),
    // To see an undo through.
    Grant::new("ListCheckpointVersions", Access::Act, &["s3:ListBucketVersions"])
        .on(&["{bucket}"])
        .needed_by(&[Need::Doing(Kind::Checkpoint, Action::Delete)]),
    // Without this, a sweeper can destroy nothing in a bucket that keeps versions.
    Grant::new("RestoreCheckpoints", Access::Operate, &["s3:DeleteObjectVersion"])
        .on(&["{pruned-folder}*"])
        .needed_by(&[Need::Doing(Kind::Checkpoint, Action::Delete)]),
];

const TAGGINGS_AT_ONCE: usize = 16;

impl Regional {
    /// With no version id, a versioned bucket only hides each object. The ETag spares one that was overwritten.
    ///
    /// A listing gives it in quotes, and AWS's samples of this call send it without.
    pub async fn delete_objects(&self, bucket: &str, objects: &[Member]) -> Result<(), Fault> {
        let identify = |it: &Member| ObjectIdentifier::builder().key(&it.key).e_tag(it.etag.trim_matches('"'));
        self.delete(bucket, objects.iter().map(identify)).await
    }

    pub async fn remove_delete_markers(&self, bucket: &str, versions: &[(String, String)]) -> Result<(), Fault> {
        self.delete(bucket, versions.iter().map(|(key, id)| ObjectIdentifier::builder().key(key).version_id(id))).await
    }

    async fn delete(&self, bucket: &str, objects: impl Iterator<Item = ObjectIdentifierBuilder>) -> Result<(), Fault> {
        let objects = objects.map(ObjectIdentifierBuilder::build).collect::<Result<_, _>>().map_err(unbuildable)?;
        let delete = Delete::builder().set_objects(Some(objects)).quiet(true).build().map_err(unbuildable)?;
        let call =
            self.s3().delete_objects().bucket(bucket).delete(delete).set_expected_bucket_owner(self.account.clone());
        let reply = self.caller.send("DeleteObjects", call.send()).await?;
        // S3 reports these inside a 200. A key that is already gone is what was wanted.
        let mut errors = reply.errors.unwrap_or_default();
        errors.retain(|error| !matches!(error.code(), Some("NoSuchKey" | "NoSuchVersion")));
        let Some(first) = errors.first() else { return Ok(()) };
        let may_pass =
            |error: &Error| matches!(error.code(), Some("InternalError" | "SlowDown" | "ServiceUnavailable"));
        let kind = if errors.iter().any(may_pass) { FaultKind::Unanswered } else { FaultKind::Refused };
        let keys = errors.iter().map(|it| format!("{} ({})", it.key().unwrap_or("?"), it.code().unwrap_or("no code")));
        Err(Fault::new(kind, first.code().unwrap_or_default(), format!("DeleteObjects failed for {}", sample(keys))))
    }

    /// Edits the tags of every object of a checkpoint. The first comes last, since sweeps read it as speaking for all.
    pub async fn retag_checkpoint(&self, id: &str, edit: impl Fn(&mut Tags)) -> Result<(), Fault> {
        let address = S3Address::parse(id).map_err(Fault::refused)?;
        let objects = members(self, &address).await?;
        let (first, rest) = objects.split_first().ok_or_else(|| Fault::refused(format!("{id} has no objects")))?;
        let retag = async |key: &String| self.retag(&address.with_key(key), &edit).await;
        stream::iter(rest)
            .map(|object| retag(&object.key))
            .buffer_unordered(TAGGINGS_AT_ONCE)
            .try_collect::<()>()
            .await?;
        retag(&first.key).await
    }

    /// PutObjectTagging replaces the whole set, so the object's own tags are read and sent back.
    async fn retag(&self, address: &S3Address, edit: impl Fn(&mut Tags)) -> Result<(), Fault> {
        let before = self.object_tags(address).await?;
        let mut tags = before.clone();
        edit(&mut tags);
        if tags == before {
            return Ok(());
        }
        let most = definition(Kind::Checkpoint).most_tags;
        if tags.0.len() > most {
            return Err(Fault::refused(format!("{address} has no room for more tags: S3 allows {most}")));
        }
        let set = tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build());
        let set = set.collect::<Result<_, _>>().map_err(unbuildable)?;
        let tagging = Tagging::builder().set_tag_set(Some(set)).build().map_err(unbuildable)?;
        let call = self.s3().put_object_tagging().bucket(&address.bucket).key(&address.key).tagging(tagging);
        self.caller.send("PutObjectTagging", call.send()).await.map(drop)
    }
}

fn unbuildable(error: aws_sdk_s3::error::BuildError) -> Fault {
    Fault::refused(format!("the request could not be made: {error}"))
}
