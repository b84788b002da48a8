//! Signs the requests that no SDK client makes: PromQL's, and the one that is an EKS token.

use std::error::Error;
use std::time::SystemTime;

use aws_config::SdkConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::http_request::{self, SignableRequest, SigningInstructions, SigningSettings};
use aws_sigv4::sign::v4::SigningParams;

use super::sdk::root_cause;
use crate::domain::fetched::Fault;
use crate::domain::region::partition;

pub fn address(host: &str, region: &str) -> String {
    format!("https://{host}.{region}.amazonaws.com{}", if partition(region) == "aws-cn" { ".cn" } else { "" })
}

pub async fn credentials(config: &SdkConfig) -> Result<Credentials, Fault> {
    let provider = config.credentials_provider().ok_or_else(|| Fault::refused("no AWS credentials were found"))?;
    provider.provide_credentials().await.map_err(|error| Fault::refused(root_cause(&error)))
}

pub fn sign(
    request: SignableRequest<'_>,
    credentials: Credentials,
    service: &str,
    region: &str,
    settings: SigningSettings,
) -> Result<SigningInstructions, Box<dyn Error>> {
    let identity = credentials.into();
    let params = SigningParams::builder().identity(&identity).region(region).name(service);
    let params = params.time(SystemTime::now()).settings(settings).build()?;
    Ok(http_request::sign(request, &params.into())?.into_parts().0)
}
