//! S3. Here is what the store, the policy loader and the checkpoint reader all need of it.

pub mod changes;
pub mod copies;
pub mod objects;
pub mod store;

use super::permissions::{THROUGH_S3, with_fix_for_key};
use super::{Aws, Regional};
use crate::adapters::aws::sdk::{fault, incomplete, root_cause};
use crate::domain::access::{Access, Grant, Role};
use crate::domain::fetched::{Fault, FaultKind};
use crate::domain::s3::S3Address;
use crate::engine::ports::Stored;

const CUT_SHORT: &str = "CutShort";
const TRIES_CUT_SHORT: usize = 3;

pub const GRANTS: &[Grant] = &[
    Grant::new("ReadSettings", Access::Read, &["s3:GetObject"])
        .on(&["{object}"])
        .held_by(&[Role::Sweeper, Role::Buttons]),
    Grant::new("DecryptSettingsAndStoreImplied", Access::Read, &["kms:Decrypt"])
        .on(&["{object-key}", "{store-key}"])
        .only_if(&[THROUGH_S3])
        .at_home(),
];

impl Aws {
    /// An object in any region, up to one byte past `limit`.
    pub async fn object(&self, address: &S3Address, limit: usize) -> Result<Option<Vec<u8>>, Fault> {
        let region = self.region_of(&address.bucket).await;
        Ok(self.regional(&region, self.read_until).get_object(address, limit).await?.map(|stored| stored.bytes))
    }

    /// Falls back to the caller's region: if that is wrong, the real call will say so.
    pub async fn region_of(&self, bucket: &str) -> String {
        let home = self.home();
        home.region_of(bucket).await.unwrap_or_else(|_| home.region())
    }
}

impl Regional {
    /// S3 names the region in a header even when it refuses or redirects the request.
    pub async fn region_of(&self, bucket: &str) -> Result<String, Fault> {
        self.caller.meter.count_call("HeadBucket");
        match self.caller.bounded("HeadBucket", self.s3().head_bucket().bucket(bucket).send()).await? {
            Ok(reply) => Ok(reply.bucket_region.unwrap_or_else(|| self.region())),
            Err(error) => {
                let named = error.raw_response().and_then(|response| response.headers().get("x-amz-bucket-region"));
                named.map(str::to_owned).ok_or_else(|| fault("HeadBucket", &error))
            }
        }
    }

    /// Stops reading once it is past `limit`.
    pub async fn get_object(&self, address: &S3Address, limit: usize) -> Result<Option<Stored>, Fault> {
        // The SDK's retries end where the body begins.
        for _ in 1..TRIES_CUT_SHORT {
            match self.get_object_once(address, limit).await {
                Err(fault) if fault.code == CUT_SHORT => {}
                result => return result,
            }
        }
        self.get_object_once(address, limit).await
    }

    async fn get_object_once(&self, address: &S3Address, limit: usize) -> Result<Option<Stored>, Fault> {
        let call = self.s3().get_object().bucket(&address.bucket).key(&address.key);
        let mut reply = match self.caller.send("GetObject", call.send()).await {
            Err(fault) if fault.code == "NoSuchKey" => return Ok(None),
            reply => reply.map_err(with_fix_for_key)?,
        };
        let mut bytes = Vec::new();
        // One limit for the whole body, so that one which drips is given up too.
        let read = async {
            while bytes.len() <= limit {
                let Some(chunk) = reply.body.try_next().await? else { break };
                bytes.extend_from_slice(&chunk);
            }
            Ok::<_, aws_sdk_s3::primitives::ByteStreamError>(())
        };
        let read = self.caller.bounded("GetObject", read).await?;
        read.map_err(|error| {
            Fault::new(FaultKind::Unanswered, CUT_SHORT, format!("GetObject was cut short: {}", root_cause(&error)))
        })?;
        Ok(Some(Stored { bytes, revision: reply.e_tag.ok_or_else(|| incomplete("GetObject", "an ETag"))? }))
    }
}
