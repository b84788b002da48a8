//! Reading what users write, from a file or from AWS: the policy, and a grid's intensities.

use std::path::Path;

use super::{Failure, Settings};
use crate::adapters::files;
use crate::domain::fetched::Fault;
use crate::domain::placement::{self, GridHours};
use crate::domain::policy::Policy;
use crate::domain::policy_file::{AUDIT, LARGEST_FILE};
use crate::domain::s3::S3Address;

pub const GRID: &str = "GPUSWEEP_GRID_INTENSITY";

pub fn policy_from_file(path: &str) -> Result<Policy, Failure> {
    parse_policy(&read_policy_file(path)?, path)
}

pub fn read_policy_file(path: &str) -> Result<Vec<u8>, Failure> {
    let bytes = files::read_up_to(Path::new(path), LARGEST_FILE);
    bytes.map_err(|error| Failure::Usage(format!("cannot read the policy {path}: {error}. Check its path")))
}

pub fn parse_policy(bytes: &[u8], origin: &str) -> Result<Policy, Failure> {
    Policy::parse(bytes, origin).map_err(|error| Failure::Usage(error.to_string()))
}

pub fn audit() -> Result<Policy, Failure> {
    parse_policy(AUDIT.as_bytes(), "the built-in audit")
}

pub fn is_in_aws(source: &str) -> bool {
    S3Address::is_meant(source) || source.starts_with("ssm:")
}

impl Settings {
    /// The policy, unless it is kept in AWS.
    pub fn local_policy(&self) -> Result<Option<Policy>, Failure> {
        match self.policy.as_deref() {
            None => audit().map(Some),
            Some(source) if is_in_aws(source) => Ok(None),
            Some(path) => policy_from_file(path).map(Some),
        }
    }
}

/// `source` is a path or an S3 address.
pub async fn grid(source: Option<&str>) -> Result<Option<GridHours>, Failure> {
    let Some(source) = source else { return Ok(None) };
    let unreadable = |why: &dyn ToString| format!("cannot read the grid intensities {source}: {}", why.to_string());
    let bytes = if S3Address::is_meant(source) {
        let address = S3Address::parse(source).map_err(Failure::Usage)?;
        let object: Result<Option<Vec<u8>>, Fault> =
            with_aws!(super::connect().await?.object(&address, placement::LARGEST_FILE).await);
        let object = object.map_err(|fault| Failure::CannotRun(unreadable(&fault)))?;
        object.ok_or_else(|| Failure::Usage(unreadable(&"there is no such object. Check its address")))?
    } else {
        let bytes = files::read_up_to(Path::new(source), placement::LARGEST_FILE);
        bytes.map_err(|error| Failure::Usage(unreadable(&format!("{error}. Check its path"))))?
    };
    GridHours::parse(&bytes).map(Some).map_err(|why| Failure::Usage(format!("{source}: {why}")))
}
