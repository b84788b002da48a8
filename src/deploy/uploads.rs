//! The files that a deployment puts in the code bucket.

use std::io::{self, Cursor, Read};
use std::path::Path;

use sha2::{Digest, Sha256};

use super::{Deployer, usage};
use crate::adapters::aws::deployment::CodeBucket;
use crate::adapters::files;
use crate::domain::format::digest;
use crate::setup::Failure;

/// Lambda takes no more than this, even unpacked.
const LARGEST: usize = 250 << 20;

pub struct Upload {
    /// It follows the content, so that the stack sees each change and can roll it back.
    pub key: String,
    pub content: Vec<u8>,
}

pub struct Function {
    pub zip: Vec<u8>,
    /// As Lambda names it.
    pub architecture: &'static str,
}

impl Upload {
    pub fn sha256(&self) -> String {
        hex::encode(Sha256::digest(&self.content))
    }
}

impl Function {
    pub fn read(path: &Path) -> Result<Self, Failure> {
        let refuse = |why: &dyn ToString| {
            let fix = "run the gpusweep of an unpacked archive, or give --zip the one that `make lambda` builds";
            usage(format!("cannot use {} as the function's zip ({}): {fix}", path.display(), why.to_string()))
        };
        let zip = read(path).map_err(|error| refuse(&error))?;
        let architecture = match header_of_bootstrap(&zip).map_err(|error| refuse(&error))? {
            [0x7f, b'E', b'L', b'F', .., 62, 0] => "x86_64",
            [0x7f, b'E', b'L', b'F', .., 183, 0] => "arm64",
            _ => return Err(refuse(&"it was not built for Lambda")),
        };
        Ok(Self { zip, architecture })
    }
}

/// An ELF header, up to the field that names its machine.
fn header_of_bootstrap(zip: &[u8]) -> io::Result<[u8; 20]> {
    let mut header = [0; 20];
    zip::ZipArchive::new(Cursor::new(zip))?.by_name("bootstrap")?.read_exact(&mut header)?;
    Ok(header)
}

pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let bytes = files::read_up_to(path, LARGEST)?;
    if bytes.len() > LARGEST { Err(io::Error::other("it is over the limit of 250 MiB")) } else { Ok(bytes) }
}

impl Deployer<'_> {
    pub(super) fn default_bucket(&self) -> String {
        format!("gpusweep-code-{}-{}", self.caller.account, self.region)
    }

    /// `name` can be blank.
    pub(super) fn code_bucket(&self, name: &str) -> CodeBucket {
        let name = if name.is_empty() { self.default_bucket() } else { name.to_owned() };
        CodeBucket::new(&self.aws, name, &self.caller.account)
    }

    pub(super) fn prefix(&self) -> String {
        format!("gpusweep/{}/", self.stack_name)
    }

    pub(super) fn upload_of(&self, name: &str, content: Vec<u8>) -> Upload {
        Upload { key: format!("{}{}/{name}", self.prefix(), digest(&content)), content }
    }
}

pub async fn bucket_exists(bucket: &CodeBucket) -> Result<bool, Failure> {
    bucket.exists().await.map_err(|fault| {
        let fix = "name one of this account's, in this region, with --set CodeBucket=NAME";
        Failure::CannotRun(format!("cannot use the bucket {} ({fault}): {fix}", bucket.name))
    })
}

/// Makes the bucket if it is not there.
pub async fn send(bucket: &CodeBucket, uploads: &[Upload]) -> Result<(), Failure> {
    if !bucket_exists(bucket).await? {
        bucket.create().await?;
    }
    for upload in uploads {
        bucket.upload(&upload.key, upload.content.clone()).await?;
    }
    Ok(())
}
