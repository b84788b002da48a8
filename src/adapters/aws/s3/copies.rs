//! A machine's own folder of disk copies, reached with the machine's own role.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use aws_sdk_s3::config::ResponseChecksumValidation;

use crate::adapters::aws::permissions::THROUGH_S3;
use crate::adapters::aws::{Aws, Regional};
use crate::domain::access::{Access, Grant, Role};
use crate::domain::fetched::Fault;
use crate::domain::kinds::checkpoint::data::Object;
use crate::domain::region;
use crate::domain::s3::S3Address;
use crate::engine::observe::checkpoint::objects::stretch;
use crate::engine::observe::ports::ObjectQuery;

pub const GRANTS: &[Grant] = &[
    Grant::new("KeepOwnCopies", Access::Read, &["s3:DeleteObject", "s3:GetObject", "s3:PutObject"])
        .on(&["{copy-folder}{own-instance}/*"])
        .held_by(&[Role::Instance]),
    Grant::new("ListOwnCopies", Access::Read, &["s3:ListBucket"])
        .on(&["{copy-bucket}"])
        .only_if(&[("StringLike", "s3:prefix", &["{copy-prefix}{own-instance}/*"])])
        .held_by(&[Role::Instance]),
    Grant::new("EncryptCopiesImplied", Access::Read, &["kms:Decrypt", "kms:GenerateDataKey"])
        .on(&["{copy-key}"])
        .only_if(&[THROUGH_S3])
        .held_by(&[Role::Instance]),
];

/// For one object, with its retries.
const CALL_TIMEOUT: Duration = Duration::from_secs(120);
/// These cannot be read without first being asked for.
const ARCHIVED: [&str; 2] = ["GLACIER", "DEEP_ARCHIVE"];

pub struct CopyFolder {
    root: S3Address,
    aws: Regional,
}

impl CopyFolder {
    /// The folder's name ends with its machine's ARN, whose region is where the bucket is looked for first.
    pub async fn open(root: &S3Address) -> Self {
        let own_region = root.key.rsplit(':').nth(2).filter(|name| region::is_well_formed(name));
        let aws = Aws::load(CALL_TIMEOUT, own_region).await;
        let aws = aws.regional(&aws.region_of(&root.bucket).await, None);
        // Every piece is checked against its own name, so a second checksum would only cost time.
        let config =
            aws.s3().config().to_builder().response_checksum_validation(ResponseChecksumValidation::WhenRequired);
        Self {
            root: root.as_folder(),
            aws: Regional { s3: aws_sdk_s3::Client::from_conf(config.build()).into(), ..aws },
        }
    }

    /// S3 checks what arrives against the checksum that the SDK sends with it.
    pub async fn put(&self, key: &str, bytes: Vec<u8>) -> Result<(), Fault> {
        let S3Address { bucket, key } = self.root.join(key);
        let call = self.aws.s3().put_object().bucket(bucket).key(key).body(bytes.into());
        self.aws.caller.send("PutObject", call.customize().disable_payload_signing().send()).await.map(drop)
    }

    /// Up to a little past `limit`.
    pub async fn get(&self, key: &str, limit: usize) -> Result<Vec<u8>, Fault> {
        let address = self.root.join(key);
        let stored = self.aws.get_object(&address, limit).await?;
        stored.map(|stored| stored.bytes).ok_or_else(|| Fault::refused(format!("{address} is missing")))
    }

    /// The size of each object in `folder` that can be read, by its name there.
    pub async fn sizes(&self, folder: &str) -> Result<BTreeMap<String, u64>, Fault> {
        let (folder, sizes) = (self.root.join(folder), RefCell::new(BTreeMap::new()));
        let take = |object: Object| {
            let name = object.key.strip_prefix(&folder.key).filter(|_| !ARCHIVED.contains(&&*object.storage_class));
            sizes.borrow_mut().extend(name.map(|name| (name.to_owned(), object.size)));
        };
        stretch(&self.aws, ObjectQuery::of(&folder), None, &take).await?;
        Ok(sizes.into_inner())
    }

    pub async fn remove(&self, key: &str) -> Result<(), Fault> {
        let S3Address { bucket, key } = self.root.join(key);
        let call = self.aws.s3().delete_object().bucket(bucket).key(key);
        self.aws.caller.send("DeleteObject", call.send()).await.map(drop)
    }
}
