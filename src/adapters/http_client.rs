//! What the clients of Slack and Prometheus share.

use reqwest::{Client, ClientBuilder, Response};
use url::Url;

use crate::domain::policy::metrics::is_loopback;

/// For requests to `url`. It follows no redirect, which would take tokens or owners' names to another address.
pub fn build(url: &Url, builder: ClientBuilder) -> Option<Client> {
    let builder = builder.redirect(reqwest::redirect::Policy::none());
    if is_loopback(url) { builder.no_proxy() } else { builder }.build().ok()
}

/// `None` if it is over `limit`.
pub async fn body(mut response: Response, limit: usize) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}
