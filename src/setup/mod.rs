//! From settings to a policy, a store, Slack and scopes. The command line and the Lambda share all of it.

#[cfg(feature = "aws")]
mod access;
#[cfg(feature = "aws")]
mod clusters;
#[cfg(feature = "aws")]
mod connected;
mod documents;
#[cfg(feature = "aws")]
mod pauses;
#[cfg(feature = "aws")]
mod scope_set;
#[cfg(feature = "aws")]
pub mod slack;
#[cfg(feature = "aws")]
mod store;
#[cfg(feature = "aws")]
pub mod sweeping;

#[cfg(feature = "aws")]
pub use self::clusters::with_policys_clusters;
#[cfg(feature = "aws")]
pub use self::connected::{Setup, connect, connect_in, member_role, remote_policy};
pub use self::documents::{GRID, audit, grid, is_in_aws, parse_policy, policy_from_file, read_policy_file};
#[cfg(feature = "aws")]
pub use self::slack::check_can_apply;
use crate::adapters::environment::variable;
use crate::adapters::folder_store::FolderStore;
use crate::domain::fetched::{Fault, SignInError};
use crate::domain::s3::S3Address;
use crate::domain::scope::Scope;
use crate::engine::records::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// Bad usage, settings or policy.
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    CannotRun(String),
    #[error(transparent)]
    SignIn(#[from] SignInError),
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::CannotRun(error.to_string())
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::CannotRun(fault.message)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub policy: Option<String>,
    pub state: Option<String>,
    pub accounts: Vec<String>,
    pub regions: Vec<String>,
}

impl Settings {
    /// Whether `--account` and `--region` let `scope` in.
    pub fn allows(&self, scope: &Scope) -> bool {
        let lets_in = |given: &[String], own| given.is_empty() || given.contains(own);
        lets_in(&self.accounts, &scope.account) && lets_in(&self.regions, &scope.region)
    }

    /// The store, if it is a folder. It needs no AWS.
    pub fn local_store(&self) -> Result<Option<FolderStore>, Failure> {
        match self.state.as_deref().filter(|state| !S3Address::is_meant(state)) {
            Some(state) if state.contains("://") || state.trim().is_empty() => {
                Err(Failure::Usage(format!("`{state}` is not a store: give a folder, or s3://bucket/prefix")))
            }
            folder => Ok(folder.map(FolderStore::new)),
        }
    }

    /// Fills in from the environment what was not given.
    pub fn or_environment(self) -> Self {
        Self {
            policy: self.policy.or_else(|| variable("GPUSWEEP_POLICY")),
            state: self.state.or_else(|| variable("GPUSWEEP_STATE")),
            ..self
        }
    }
}

impl Failure {
    #[cfg(not(feature = "aws"))]
    pub fn built_without_aws() -> Self {
        let fix =
            "run `make build` and use target/debug/gpusweep, or install it with `cargo install --locked --path .`";
        Self::CannotRun(format!("this needs AWS, and this gpusweep was built without it: {fix}"))
    }
}
