//! The SDK's settings: credentials, the region, timeouts and retries.

use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};

/// Where global questions go when no region is set.
pub const FALLBACK_REGION: &str = "us-east-1";

/// Reads the SDK's own settings. `region` takes the place of the one that they name.
pub async fn load(call_timeout: Duration, region: Option<&str>) -> SdkConfig {
    // Room for a second try within the call's own limit.
    let attempt = call_timeout * 4 / 9;
    let timeouts = TimeoutConfig::builder()
        .connect_timeout(attempt.min(Duration::from_secs(5)))
        .operation_attempt_timeout(attempt)
        .build();
    let retries = RetryConfig::standard()
        .with_max_attempts(8)
        .with_initial_backoff(Duration::from_millis(200))
        .with_max_backoff(Duration::from_secs(3));
    let load = async |region: Option<&str>| {
        let mut loader = aws_config::defaults(BehaviorVersion::latest())
            .timeout_config(timeouts.clone())
            .retry_config(retries.clone());
        if let Some(region) = region {
            loader = loader.region(Region::new(region.to_owned()));
        }
        Box::pin(loader.load()).await
    };
    let mut config = load(region).await;
    // A profile that assumes a role, or renews a sign-in, needs a region in which to ask.
    if config.region().is_none() {
        config = load(Some(FALLBACK_REGION)).await.into_builder().region(None).build();
    }
    config
}
