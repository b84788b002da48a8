//! Who the caller is, where it may go, and its settings in Parameter Store.

use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;

use super::Aws;
use super::permissions::with_fix_for_key;
use crate::adapters::aws::sdk::root_cause;
use crate::domain::access::{Access, Grant, Need, Role};
use crate::domain::fetched::{Fault, FaultKind, SignInError};

pub const GRANTS: &[Grant] = &[
    Grant::new("ListRegions", Access::Read, &["ec2:DescribeRegions"]).on(&["*"]).needed_by(&[Need::AllRegions]),
    // To find a resource by its id alone.
    Grant::new("FindResources", Access::Operate, &["ec2:DescribeRegions"]).on(&["*"]),
    Grant::new("ReadParameters", Access::Read, &["ssm:GetParameter"])
        .on(&["{parameter}"])
        .held_by(&[Role::Sweeper, Role::Buttons]),
    Grant::new("DecryptParametersImplied", Access::Read, &["kms:Decrypt"])
        .on(&["{parameter-key}"])
        .only_if(&[("StringLike", "kms:ViaService", &["ssm.*"])])
        .held_by(&[Role::Sweeper, Role::Buttons]),
];

#[derive(Clone, Debug)]
pub struct Identity {
    pub account: String,
    pub arn: String,
}

impl Identity {
    /// For a policy that needs nothing of AWS.
    pub fn nobody() -> Self {
        Self { account: String::new(), arn: "not signed in to AWS".to_owned() }
    }

    pub fn is_nobody(&self) -> bool {
        self.account.is_empty()
    }

    pub fn partition(&self) -> &str {
        self.arn.split(':').nth(1).unwrap_or("aws")
    }
}

impl Aws {
    pub async fn identity(&self) -> Result<Identity, SignInError> {
        const FIX: &str =
            "sign in (aws login, or aws sso login), or set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
        // The SDK ignores a profile's `mfa_serial`, so STS refuses such a role as it would any other.
        const ROLE_FIX: &str = "check the profile's role_arn. gpusweep cannot ask for an MFA code: if the role needs one, first run eval \"$(aws configure export-credentials --format env)\"";
        let home = self.home();
        let sts = client!(aws_sdk_sts, &home.config);
        let fault = match home.caller.send("GetCallerIdentity", sts.get_caller_identity().send()).await {
            Ok(identity) => {
                return (identity.account.zip(identity.arn))
                    .map(|(account, arn)| Identity { account, arn })
                    .ok_or_else(|| SignInError::new("STS did not say which account these credentials belong to", FIX));
            }
            Err(fault) => fault,
        };
        if fault.code.contains("Expired") {
            return Err(SignInError::new("your AWS credentials have expired", FIX));
        }
        if !fault.code.is_empty() && fault.kind == FaultKind::Refused {
            return Err(SignInError::new(format!("AWS does not accept your credentials ({})", fault.code), FIX));
        }
        let Some(provider) = self.config.credentials_provider() else {
            return Err(SignInError::new("no AWS credentials were found", FIX));
        };
        Err(match home.caller.bounded("credentials", provider.provide_credentials()).await {
            Ok(Err(CredentialsError::CredentialsNotLoaded(_))) => {
                SignInError::new("no AWS credentials were found", FIX)
            }
            Ok(Err(error)) => {
                let cause = root_cause(&error);
                let fix = if cause.contains("sts:AssumeRole on") { ROLE_FIX } else { FIX };
                SignInError::new(format!("your AWS credentials could not be loaded ({cause})"), fix)
            }
            _ => SignInError::new(
                format!("AWS could not be reached ({fault})"),
                "check the network, and AWS_ENDPOINT_URL if it is set",
            ),
        })
    }

    pub async fn enabled_regions(&self, account: &str) -> Result<Vec<String>, Fault> {
        let home = self.home_in(account);
        let reply = home.caller.send("DescribeRegions", home.ec2().describe_regions().send()).await?;
        let enabled = reply.regions().iter().filter(|region| region.opt_in_status() != Some("not-opted-in"));
        let mut names: Vec<String> = enabled.filter_map(|region| region.region_name.clone()).collect();
        names.sort();
        Ok(names)
    }

    /// A parameter's value, decrypted. `None` if there is no such parameter.
    pub async fn parameter(&self, name: &str) -> Result<Option<String>, Fault> {
        let home = self.home();
        let call = client!(aws_sdk_ssm, &home.config).get_parameter().name(name).with_decryption(true).send();
        match home.caller.send("GetParameter", call).await {
            Ok(reply) => Ok(reply.parameter.and_then(|parameter| parameter.value)),
            Err(fault) if fault.code == "ParameterNotFound" => Ok(None),
            Err(fault) => Err(with_fix_for_key(fault)),
        }
    }
}
