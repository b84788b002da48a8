//! Finding the store.

use futures::future::{OptionFuture, try_join};

use super::clusters::needs_aws;
use super::connected::or_first_region;
use super::{Failure, Settings, Setup};
use crate::adapters::aws::{Aws, S3Store};
use crate::domain::fetched::Fault;
use crate::domain::policy::Policy;
use crate::domain::s3::S3Address;
use crate::engine::ports::Store;

pub const STATE_PARAMETER: &str = "/gpusweep/state";

impl Setup {
    /// The same as `new`, but it asks where the store is while it signs in.
    pub async fn locating_store(aws: Aws, settings: Settings, local_policy: Option<Policy>) -> Result<Self, Failure> {
        let aws = or_first_region(aws, &settings, local_policy.as_ref());
        let must_ask = settings.state.is_none() && local_policy.as_ref().is_none_or(needs_aws);
        let asked = async { Ok(OptionFuture::from(must_ask.then(|| aws.parameter(STATE_PARAMETER))).await) };
        let (mut setup, answer) = try_join(Self::new(aws.clone(), settings, local_policy), asked).await?;
        setup.state_parameter = answer;
        Ok(setup)
    }

    /// There is no default folder: a pause would then stop only the laptop that it was typed on.
    pub async fn store(&self) -> Result<Option<Box<dyn Store>>, Failure> {
        if let Some(folder) = self.settings.local_store()? {
            return Ok(Some(Box::new(folder)));
        }
        let address = match &self.settings.state {
            Some(address) => Some(address.clone()),
            None if self.caller.is_nobody() => None,
            None => self.read_state_parameter().await.map_err(|fault| {
                Failure::CannotRun(format!("the store could not be looked up in {STATE_PARAMETER} ({fault}): give --state, or set GPUSWEEP_STATE"))
            })?,
        };
        let Some(address) = address else { return Ok(None) };
        Ok(Some(Box::new(S3Store::open(&self.aws, &S3Address::parse(address.trim()).map_err(Failure::Usage)?).await)))
    }

    async fn read_state_parameter(&self) -> Result<Option<String>, Fault> {
        match &self.state_parameter {
            Some(answer) => answer.clone(),
            None => self.aws.parameter(STATE_PARAMETER).await,
        }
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
