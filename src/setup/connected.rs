//! Signing in to AWS, and reading the policy from there.

use std::time::Duration;

use super::clusters;
use super::slack::SlackDirectory;
use super::{Failure, Settings, parse_policy};
use crate::adapters::aws::{Aws, Identity};
use crate::adapters::clock::WallClock;
use crate::adapters::environment::{user, variable};
use crate::domain::fetched::Fault;
use crate::domain::format::digest;
use crate::domain::policy::{Policy, Regions, RuleFilter, accounts};
use crate::domain::policy_file::LARGEST_FILE;
use crate::domain::s3::S3Address;
use crate::domain::time::Span;
use crate::engine::ports::{Clock, Directory, Store};
use crate::engine::{Messages, PriceBook, RateBook, Run, ScopeSet, ZoneBook};

/// Where the stack writes its policy's address.
pub(super) const POLICY_PARAMETER: &str = "/gpusweep/policy-address";
const MEMBER_ROLE: &str = "GPUSWEEP_MEMBER_ROLE";
const CALL_TIMEOUT: &str = "GPUSWEEP_CALL_TIMEOUT";
const DEFAULT_CALL_TIMEOUT: Span = Span::seconds(45);

/// A checked policy and a known caller.
pub struct Setup {
    pub aws: Aws,
    pub caller: Identity,
    pub policy: Policy,
    pub settings: Settings,
    directory: Option<SlackDirectory>,
    /// Parameter Store's answer on where the store is, if it has been asked already.
    pub(super) state_parameter: Option<Result<Option<String>, Fault>>,
}

pub async fn connect() -> Result<Aws, Failure> {
    connect_in(None).await
}

/// `region` takes the place of the caller's own.
pub async fn connect_in(region: Option<&str>) -> Result<Aws, Failure> {
    let timeout = variable(CALL_TIMEOUT).map(|text| Span::parse(&text)).transpose();
    let timeout =
        timeout.map_err(|why| Failure::Usage(format!("{CALL_TIMEOUT}: {why}")))?.unwrap_or(DEFAULT_CALL_TIMEOUT);
    Ok(Aws::load(timeout.to_std().max(Duration::from_secs(1)), region).await)
}

/// The role to assume in other accounts.
pub fn member_role(named: &accounts::Accounts) -> Result<String, Failure> {
    let given = variable(MEMBER_ROLE).map(|name| accounts::role_name(&name)).transpose();
    Ok(given.map_err(|why| Failure::Usage(format!("{MEMBER_ROLE}: {why}")))?.unwrap_or_else(|| named.role.clone()))
}

pub(super) fn or_first_region(aws: Aws, settings: &Settings, local_policy: Option<&Policy>) -> Aws {
    let listed = local_policy.into_iter().flat_map(|policy| match &policy.regions {
        Regions::Listed(names) => names.as_slice(),
        _ => &[],
    });
    aws.or_region(settings.regions.iter().chain(listed).next().map(String::as_str))
}

impl Setup {
    /// `local_policy` is read by the caller first, so that a bad one is refused before anything reaches for AWS.
    pub async fn new(aws: Aws, settings: Settings, local_policy: Option<Policy>) -> Result<Self, Failure> {
        let aws = or_first_region(aws, &settings, local_policy.as_ref());
        let policy = match local_policy {
            Some(policy) => policy,
            None => settings.read_policy(&aws).await?,
        };
        let caller = match aws.identity().await {
            Err(_) if !clusters::needs_aws(&policy) => Identity::nobody(),
            caller => caller?,
        };
        Self::signed_in(aws, caller, settings, policy)
    }

    /// For a caller who is known already. It makes no call.
    pub fn signed_in(aws: Aws, caller: Identity, settings: Settings, policy: Policy) -> Result<Self, Failure> {
        let (role, directory) = (member_role(&policy.accounts)?, SlackDirectory::new(&aws));
        let aws = aws.with_metric_sources(policy.metrics.clone()).with_members(caller.clone(), role);
        let aws = aws.with_clusters(&settings.clusters(&policy), &caller.account);
        Ok(Self { aws, caller, policy, settings, directory, state_parameter: None })
    }

    pub async fn from_settings(settings: Settings) -> Result<Self, Failure> {
        let policy = settings.local_policy()?;
        Self::new(connect().await?, settings, policy).await
    }

    /// With no policy given, the one that the stack sweeps by, if there is one and it can be read.
    pub async fn with_stacks_policy(settings: Settings) -> Result<Self, Failure> {
        if settings.policy.is_some() {
            return Self::from_settings(settings).await;
        }
        let aws = or_first_region(connect().await?, &settings, None);
        let audit = Self::new(aws.clone(), settings.clone(), None).await?;
        let Ok(Some(address)) = aws.parameter(POLICY_PARAMETER).await else { return Ok(audit) };
        let stacks = remote_policy(&aws, address.trim()).await.and_then(|policy| {
            let settings = Settings { policy: Some(address.trim().to_owned()), ..settings };
            Self::signed_in(or_first_region(aws, &settings, Some(&policy)), audit.caller.clone(), settings, policy)
        });
        Ok(stacks.inspect_err(|failure| tracing::warn!("the stack's policy is not used: {failure}")).unwrap_or(audit))
    }

    /// For an owner's commands, which must work even when the policy cannot be read.
    pub async fn with_any_policy(settings: Settings) -> Result<Self, Failure> {
        let aws = or_first_region(connect().await?, &settings, None);
        match settings.read_policy(&aws).await {
            Ok(policy) => Self::new(aws, settings, Some(policy)).await,
            Err(_) => {
                tracing::warn!("the policy cannot be read, so give --account for any account but your own");
                Self::new(aws, Settings { policy: None, ..settings }, None).await
            }
        }
    }

    /// A function's policy gets a new address with each deployment, so there the function's name stands for it.
    pub(super) fn policy_source(&self) -> String {
        let given = self.settings.policy.as_deref().unwrap_or_default();
        let file = || Some(std::fs::canonicalize(given).ok()?.display().to_string());
        digest(file().or_else(|| variable("AWS_LAMBDA_FUNCTION_NAME")).unwrap_or_else(|| given.to_owned()))
    }

    /// A run of every rule, which can only look.
    pub fn run<'a>(&'a self, store: Option<&'a dyn Store>, scope_set: ScopeSet) -> Run<'a> {
        let listed = if self.policy.prices.live { PriceBook::new(&self.aws, store) } else { PriceBook::default() };
        Run {
            id: Run::new_id(WallClock.now()),
            policy: &self.policy,
            policy_source: self.policy_source(),
            by: user().map_or_else(|| self.caller.arn.clone(), |name| format!("{name} ({})", self.caller.arn)),
            only: RuleFilter::ALL,
            scope_set,
            prices: listed.with_rates(self.policy.prices.is_billed.then(|| RateBook::new(&self.aws, store))),
            zones: ZoneBook { directory: self.directory.as_ref().map(|slack| slack as &dyn Directory), store },
            cloud: &self.aws,
            store,
            clock: &WallClock,
            deadline: None,
            interrupt: None,
            messages: Messages::default(),
            effectors: None,
        }
    }
}

impl Settings {
    /// The policy, wherever it is kept.
    pub(super) async fn read_policy(&self, aws: &Aws) -> Result<Policy, Failure> {
        match self.local_policy()? {
            Some(policy) => Ok(policy),
            None => remote_policy(aws, self.policy.as_deref().unwrap_or_default()).await,
        }
    }
}

pub async fn remote_policy(aws: &Aws, source: &str) -> Result<Policy, Failure> {
    let fetch = async {
        if let Some(name) = source.strip_prefix("ssm:") {
            return required_parameter(aws, name).await.map(String::into_bytes);
        }
        let object = aws.object(&S3Address::parse(source).map_err(Failure::Usage)?, LARGEST_FILE).await;
        let object = object.map_err(|fault| Failure::CannotRun(format!("cannot read the policy {source}: {fault}")))?;
        object.ok_or_else(|| {
            Failure::Usage(format!("there is no policy at {source}: upload one, or correct the address"))
        })
    };
    match fetch.await {
        Ok(bytes) => parse_policy(&bytes, source),
        // Bad credentials are the likelier cause, and have the clearer message.
        Err(failure @ Failure::CannotRun(_)) => Err(aws.identity().await.map_or_else(Failure::SignIn, |_| failure)),
        Err(failure) => Err(failure),
    }
}

pub(super) async fn required_parameter(aws: &Aws, name: &str) -> Result<String, Failure> {
    let value = aws
        .parameter(name)
        .await
        .map_err(|fault| Failure::CannotRun(format!("cannot read the SSM parameter {name}: {fault}")))?;
    value.ok_or_else(|| {
        Failure::Usage(format!("there is no SSM parameter {name} in this region: create it, or correct its name"))
    })
}
