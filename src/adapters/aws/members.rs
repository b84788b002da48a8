//! Reaching other accounts, through a role in each.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_config::SdkConfig;
use aws_config::identity::IdentityCache;
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider, future};
use tokio::sync::Mutex;

use super::{Aws, Identity, Regional};
use crate::adapters::aws::sdk::{fault, incomplete};
use crate::domain::access::{Access, Grant, Role};
use crate::domain::fetched::{Fault, FaultKind};
use crate::domain::scope::{NO_ACCOUNT, Scope};

pub const GRANTS: &[Grant] = &[Grant::new("EnterMembers", Access::Read, &["sts:AssumeRole"])
    .on(&["{member}"])
    .held_by(&[Role::Sweeper, Role::Buttons])];

const SESSION_NAME: &str = "gpusweep";
/// Longer than any call takes with its retries.
const RENEW_WITHIN: Duration = Duration::from_mins(5);

pub struct Members {
    caller: Identity,
    role: String,
    /// By account.
    roles: RefCell<BTreeMap<String, AssumedRole>>,
}

#[derive(Clone, Debug)]
struct AssumedRole {
    sts: aws_sdk_sts::Client,
    arn: String,
    held: Arc<Mutex<Option<Credentials>>>,
}

impl AssumedRole {
    async fn credentials(&self) -> Result<Credentials, Fault> {
        let mut held = self.held.lock().await;
        let is_fresh = |held: &&Credentials| held.expiry().is_some_and(|at| at > SystemTime::now() + RENEW_WITHIN);
        if let Some(fresh) = held.as_ref().filter(is_fresh) {
            return Ok(fresh.clone());
        }
        let call = self.sts.assume_role().role_arn(&self.arn).role_session_name(SESSION_NAME);
        let reply = Box::pin(call.send()).await.map_err(|error| fault("AssumeRole", &error))?;
        let given = reply.credentials.ok_or_else(|| incomplete("AssumeRole", "credentials"))?;
        let (token, expiry) = (Some(given.session_token), given.expiration.try_into().ok());
        let fresh = Credentials::new(given.access_key_id, given.secret_access_key, token, expiry, SESSION_NAME);
        Ok(held.insert(fresh).clone())
    }
}

impl ProvideCredentials for AssumedRole {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async { self.credentials().await.map_err(CredentialsError::provider_error) })
    }
}

impl Aws {
    /// From now on, any account but the caller's is reached by assuming `role` in it.
    pub fn with_members(self, caller: Identity, role: String) -> Self {
        Self { members: Some(Rc::new(Members { caller, role, roles: RefCell::default() })), ..self }
    }

    /// Finds out once, rather than at every call, that an account refuses. The error has the fix.
    pub async fn enter(&self, account: &str) -> Result<(), String> {
        let Some(role) = self.role_in(account) else { return Ok(()) };
        self.meter.count_call("AssumeRole");
        let assumed = self.caller(self.read_until).bounded("AssumeRole", role.credentials()).await.flatten();
        assumed.map(drop).map_err(|fault| {
            let fix = match fault.kind {
                FaultKind::Refused => ". Deploy the member template there, or name a role that trusts you in GPUSWEEP_MEMBER_ROLE, or exclude the account",
                _ => "",
            };
            format!("{} could not be assumed ({fault}){fix}", role.arn)
        })
    }

    /// Whether `account` owns `bucket`, and may list it.
    pub async fn owns(&self, account: &str, bucket: &str) -> Result<bool, Fault> {
        let home = self.home_in(account);
        let there = home.in_region(&home.region_of(bucket).await?);
        let call = there.s3().head_bucket().bucket(bucket).expected_bucket_owner(account);
        match there.caller.send("HeadBucket", call.send()).await {
            Err(fault) if fault.kind == FaultKind::Refused => Ok(false),
            reply => reply.map(|_| true),
        }
    }

    pub(super) fn home_in(&self, account: &str) -> Regional {
        self.scoped(&Scope { account: account.to_owned(), region: self.home_region() })
    }

    pub(super) fn config_in(&self, account: &str) -> SdkConfig {
        let Some(role) = self.role_in(account) else { return self.config.clone() };
        let builder = self.config.to_builder().credentials_provider(SharedCredentialsProvider::new(role));
        // The role keeps its own credentials, and renews them sooner than the SDK would.
        builder.identity_cache(IdentityCache::no_cache()).build()
    }

    fn role_in(&self, account: &str) -> Option<AssumedRole> {
        let Members { caller, role, roles } =
            self.members.as_deref().filter(|members| members.caller.account != account && account != NO_ACCOUNT)?;
        let new = || AssumedRole {
            sts: client!(aws_sdk_sts, &self.home().config),
            arn: format!("arn:{}:iam::{account}:role/{role}", caller.partition()),
            held: Arc::default(),
        };
        Some(roles.borrow_mut().entry(account.to_owned()).or_insert_with(new).clone())
    }
}
