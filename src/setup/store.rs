//! Finding the store.

use super::{Failure, Setup};
use crate::adapters::aws::S3Store;
use crate::domain::s3::S3Address;
use crate::engine::ports::Store;

pub const STATE_PARAMETER: &str = "/gpusweep/state";

impl Setup {
    /// There is no default folder: a pause would then stop only the laptop that it was typed on.
    pub async fn store(&self) -> Result<Option<Box<dyn Store>>, Failure> {
        if let Some(folder) = self.settings.local_store()? {
            return Ok(Some(Box::new(folder)));
        }
        let address = match &self.settings.state {
            Some(address) => Some(address.clone()),
            None if self.caller.is_nobody() => None,
            None => self.aws.parameter(STATE_PARAMETER).await.map_err(|fault| {
                Failure::CannotRun(format!("the store could not be looked up in {STATE_PARAMETER} ({fault}): give --state, or set GPUSWEEP_STATE"))
            })?,
        };
        let Some(address) = address else { return Ok(None) };
        Ok(Some(Box::new(S3Store::open(&self.aws, &S3Address::parse(address.trim()).map_err(Failure::Usage)?).await)))
    }

    pub async fn required_store(&self) -> Result<Box<dyn Store>, Failure> {
        self.store().await?.ok_or_else(|| {
            Failure::Usage(format!(
                "this needs gpusweep's store, and none is set: give --state FOLDER or --state s3://BUCKET/PREFIX, set GPUSWEEP_STATE, \
                 or use the region in which the stack wrote {STATE_PARAMETER}"
            ))
        })
    }

    /// The store if there is one. A look-up that fails is a note: whatever only reads can do without.
    pub async fn optional_store(&self) -> Result<(Option<Box<dyn Store>>, Option<String>), Failure> {
        match self.store().await {
            Ok(store) => Ok((store, None)),
            Err(Failure::CannotRun(why)) => Ok((None, Some(format!("Warnings and pauses are not shown: {why}.")))),
            Err(usage) => Err(usage),
        }
    }
}
