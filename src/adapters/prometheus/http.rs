//! One request to a source. Its credentials go to the address in the policy, and to no other.

use std::cell::OnceCell;
use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderValue};
use url::Url;

use super::api::{LARGEST_REPLY, Reply};
use crate::adapters::aws::root_cause;
use crate::adapters::http_client;
use crate::domain::fetched::Fault;

pub const FORM: &str = "application/x-www-form-urlencoded";
const CONNECT_WITHIN: Duration = Duration::from_secs(5);

/// Made on first use, and shared by every scope.
#[derive(Default)]
pub struct Http(OnceCell<Option<reqwest::Client>>);

impl Http {
    /// `source` names it in errors. Every one of `headers` is taken for a secret.
    pub async fn post(
        &self,
        source: &str,
        url: &Url,
        headers: &[(String, String)],
        form: &str,
    ) -> Result<Reply, Fault> {
        let build = || http_client::build(url, reqwest::Client::builder().connect_timeout(CONNECT_WITHIN));
        let client = self.0.get_or_init(build).as_ref();
        let client = client
            .ok_or_else(|| Fault::refused(format!("{source} cannot be asked: check the system's certificates")))?;
        let mut request = client.post(url.clone()).header(CONTENT_TYPE, FORM).body(form.to_owned());
        for (name, value) in headers {
            let unfit = |_| Fault::refused(format!("the token of {source} holds a line break: store the token alone"));
            let mut value = HeaderValue::from_str(value).map_err(unfit)?;
            value.set_sensitive(true);
            request = request.header(name, value);
        }
        let unanswered =
            |error: reqwest::Error| Fault::unanswered(format!("{source} did not answer: {}", root_cause(&error)));
        let response = request.send().await.map_err(unanswered)?;
        let status = response.status().as_u16();
        Ok(Reply { status, body: http_client::body(response, LARGEST_REPLY).await.map_err(unanswered)? })
    }
}
