//! A store under an S3 prefix. S3's conditional writes keep sweeps apart.

use std::cell::RefCell;
use std::collections::BTreeSet;

use async_trait::async_trait;

use crate::adapters::aws::permissions::{THROUGH_S3, with_fix_for_key};
use crate::adapters::aws::sdk::incomplete;
use crate::adapters::aws::{Aws, Regional};
use crate::domain::access::{Access, Grant, Need, Role};
use crate::domain::fetched::Fault;
use crate::domain::kinds::checkpoint::data::Object;
use crate::domain::s3::S3Address;
use crate::engine::observe::checkpoint::objects::stretch;
use crate::engine::observe::ports::{ObjectQuery, Objects};
use crate::engine::paging::Paging;
use crate::engine::ports::{KeyPage, Precondition, Store, Stored};

pub const GRANTS: &[Grant] = &[
    // Without this, S3 answers 403 and not 404 for a document that does not exist yet.
    Grant::new("ListStore", Access::Read, &["s3:ListBucket"]).on(&["{store-bucket}"]).at_home(),
    Grant::new("ReadStore", Access::Read, &["s3:GetObject"]).on(&["{store}*"]).at_home(),
    Grant::new("SaveReports", Access::Read, &["s3:PutObject"])
        .on(&[
            "{store}digest*",
            "{store}missed/*",
            "{store}prices/*",
            "{store}reports/*",
            "{store}runs/*",
            "{store}trend/*",
        ])
        .at_home(),
    Grant::new("SaveZones", Access::Read, &["s3:PutObject"])
        .on(&["{store}zones/*"])
        .needed_by(&[Need::WorkingHours])
        .at_home(),
    Grant::new("KeepLedger", Access::Act, &["s3:PutObject"]).on(&["{store}history/*", "{store}ledger/*"]).at_home(),
    // A sweeper can never undo the kill switch.
    Grant::new("Pause", Access::Operate, &["s3:PutObject"]).on(&["{store}pause.json"]).at_home(),
    Grant::new("RecordCommands", Access::Operate, &["s3:PutObject"])
        .on(&["{store}pauses/*", "{store}presses/*"])
        .at_home()
        .optional(),
    Grant::new("RecordPresses", Access::Read, &["s3:PutObject"]).on(&["{store}presses/*"]).held_by(&[Role::Buttons]),
    Grant::new("EncryptStoreImplied", Access::Read, &["kms:GenerateDataKey"])
        .on(&["{store-key}"])
        .only_if(&[THROUGH_S3])
        .held_by(&[Role::Sweeper, Role::Buttons]),
];

/// A 409 means that two writes overlapped and neither is known to have won.
const TRIES_ON_CONFLICT: usize = 4;

pub struct S3Store {
    root: S3Address,
    aws: Regional,
}

impl S3Store {
    pub async fn open(aws: &Aws, root: &S3Address) -> Self {
        // It works up to the deadline itself: saving is what the time after the last read is for.
        Self { root: root.as_folder(), aws: aws.regional(&aws.region_of(&root.bucket).await, aws.deadline) }
    }
}

#[async_trait(?Send)]
impl Store for S3Store {
    fn address(&self, key: &str) -> String {
        self.root.join(key).to_string()
    }

    async fn get(&self, key: &str) -> Result<Option<Stored>, Fault> {
        self.aws.get_object(&self.root.join(key), Stored::LARGEST).await?.map(Stored::within_limit).transpose()
    }

    async fn put(&self, key: &str, bytes: &[u8], precondition: Precondition<'_>) -> Result<Option<String>, Fault> {
        let S3Address { bucket, key } = self.root.join(key);
        let content_type = if key.ends_with(".html") { "text/html; charset=utf-8" } else { "application/json" };
        let mut tries = 0;
        loop {
            let call = self.aws.s3().put_object().bucket(&bucket).key(&key);
            let call = call.content_type(content_type).body(bytes.to_vec().into());
            let call = match precondition {
                Precondition::Absent => call.if_none_match("*"),
                Precondition::Unchanged(revision) => call.if_match(revision),
            };
            tries += 1;
            match self.aws.caller.send("PutObject", call.send()).await {
                Ok(reply) => return reply.e_tag.map(Some).ok_or_else(|| incomplete("PutObject", "an ETag")),
                Err(fault) if fault.code == "PreconditionFailed" || fault.code == "NoSuchKey" => return Ok(None),
                Err(fault) if fault.code == "ConditionalRequestConflict" && tries < TRIES_ON_CONFLICT => {}
                Err(fault) => return Err(with_fix_for_key(fault)),
            }
        }
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>, Fault> {
        let keys = RefCell::new(Vec::new());
        let take =
            |object: Object| keys.borrow_mut().extend(object.key.strip_prefix(&self.root.key).map(str::to_owned));
        stretch(&self.aws, ObjectQuery::of(&self.root.join(folder)), None, &take).await?;
        Ok(keys.into_inner())
    }

    async fn page(&self, folder: &str, after: &str) -> Result<KeyPage, Fault> {
        let (prefix, after) = (self.root.join(folder), self.root.join(after));
        let page = self.aws.list_objects(ObjectQuery { after: Some(&after.key), ..ObjectQuery::of(&prefix) }).await?;
        let keys = page.objects.iter().filter_map(|object| object.key.strip_prefix(&self.root.key));
        Ok(KeyPage { keys: keys.map(str::to_owned).collect(), is_last: page.next.is_none() })
    }

    async fn folders(&self, folder: &str) -> Result<BTreeSet<String>, Fault> {
        let (prefix, mut names, mut paging) = (self.root.join(folder), BTreeSet::new(), Paging::default());
        loop {
            let query = ObjectQuery { token: paging.token.as_deref(), one_level: true, ..ObjectQuery::of(&prefix) };
            let page = self.aws.list_objects(query).await?;
            let name = |folder: &String| Some(folder.strip_prefix(&prefix.key)?.strip_suffix('/')?.to_owned());
            names.extend(page.folders.iter().filter_map(name));
            if !paging.follow("ListObjectsV2", page.next)? {
                return Ok(names);
            }
        }
    }
}

#[cfg(test)]
impl S3Store {
    /// A store in a new bucket on a test server. It takes nothing from the environment.
    pub async fn on_loopback(server: std::net::SocketAddr) -> Self {
        use aws_credential_types::provider::SharedCredentialsProvider;

        use crate::adapters::aws::sdk::Caller;
        let credentials =
            SharedCredentialsProvider::new(aws_credential_types::Credentials::new("test", "test", None, None, "test"));
        let builder = aws_config::SdkConfig::builder()
            .behavior_version(aws_config::BehaviorVersion::latest())
            .credentials_provider(credentials);
        let caller = Caller { timeout: std::time::Duration::from_secs(120), until: None, meter: Default::default() };
        let aws = Regional::new(&builder.endpoint_url(format!("http://{server}")).build(), "us-east-1", caller, None);
        aws.s3().create_bucket().bucket("state").send().await.unwrap();
        Self { root: S3Address::parse("s3://state/a prefix/").unwrap(), aws }
    }
}
