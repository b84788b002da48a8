//! One address at Slack, and the pace of calls to it. The address can be a secret: it appears in no error and no log.

use std::cell::OnceCell;
use std::time::Duration;

use reqwest::RequestBuilder;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until, timeout_at};
use url::Url;

use crate::adapters::http_client;
use crate::domain::fetched::{Fault, FaultKind};
use crate::domain::policy::metrics::is_loopback;

/// Slack takes about one message a second for each channel.
const BETWEEN_MESSAGES: Duration = Duration::from_secs(1);
const REPLY_WITHIN: Duration = Duration::from_secs(10);
const TRIES: u32 = 4;
const TOO_SLOW: &str = "Slack did not answer in time";
/// No reply that we ask for is a hundredth of this.
const LARGEST_REPLY: usize = 256 << 10;

pub struct Endpoint {
    url: Url,
    /// Made on first use: most runs post nothing.
    http: OnceCell<Option<reqwest::Client>>,
    gap: Duration,
    /// When the next call may go. Regions are swept side by side, and share the channel.
    next_turn: Mutex<Instant>,
}

impl Endpoint {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let url =
            Url::parse(text.trim()).map_err(|_| "is not a URL: give the https:// address from Slack, or ssm:NAME")?;
        match url.scheme() {
            "https" => Ok(Self::at(url)),
            "http" if is_loopback(&url) => Ok(Self::at(url)),
            _ => Err("must start with https://; plain http is for loopback only"),
        }
    }

    fn at(url: Url) -> Self {
        Self { url, http: OnceCell::new(), gap: BETWEEN_MESSAGES, next_turn: Mutex::new(Instant::now()) }
    }

    /// A method of the Web API that this is the root of.
    pub(super) fn method(&self, name: &str) -> Self {
        let mut url = self.url.clone();
        url.set_path(&format!("{}/{name}", self.url.path().trim_end_matches('/')));
        Self::at(url)
    }

    /// For calls that put nothing in a channel.
    pub(super) fn unpaced(self) -> Self {
        Self { gap: Duration::ZERO, ..self }
    }

    /// Waits out the usual gap after the last call. A longer pause that Slack asked for is left to `post`.
    pub(super) async fn pace(&self) {
        let next_turn = *self.next_turn.lock().await;
        sleep_until(next_turn.min(Instant::now() + self.gap)).await;
    }

    /// Posts what `fill` puts in the request. No try begins after `give_up_at`.
    pub(super) async fn post(
        &self,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
        give_up_at: Instant,
    ) -> Result<Value, Fault> {
        // The wait behind other regions' messages counts too, or a slow Slack could outlast the Lambda.
        let queued = timeout_at(give_up_at, self.next_turn.lock()).await;
        let mut next_turn = queued.map_err(|_| Fault::unanswered("Slack is too slow to take every message"))?;
        let mut last_fault = Fault::new(FaultKind::Throttled, "", "Slack has asked for a long pause");
        for tries in 1..=TRIES {
            if (*next_turn).max(Instant::now()) > give_up_at {
                break;
            }
            sleep_until(*next_turn).await;
            let (result, asked_wait) = self.post_once(&fill).await;
            let is_settled = !result.as_ref().is_err_and(|fault| fault.kind != FaultKind::Refused);
            *next_turn =
                Instant::now() + asked_wait.unwrap_or(if is_settled { self.gap } else { BETWEEN_MESSAGES * tries });
            match result {
                Err(fault) if !is_settled => last_fault = fault,
                settled => return settled,
            }
        }
        Err(last_fault)
    }

    /// The result, and how long Slack asked us to wait.
    async fn post_once(
        &self,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> (Result<Value, Fault>, Option<Duration>) {
        let build = || http_client::build(&self.url, reqwest::Client::builder().timeout(REPLY_WITHIN));
        let Some(http) = self.http.get_or_init(build) else {
            let why = "no HTTP client for Slack could be made: check the system's certificates";
            return (Err(Fault::refused(why)), None);
        };
        let response = match fill(http.post(self.url.clone())).send().await {
            Ok(response) => response,
            Err(error) if error.is_timeout() => return (Err(Fault::unanswered(TOO_SLOW)), None),
            Err(_) => return (Err(Fault::unanswered("Slack could not be reached")), None),
        };
        let status = response.status().as_u16();
        let seconds =
            response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.trim().parse::<u32>().ok());
        let result = match http_client::body(response, LARGEST_REPLY).await {
            Ok(Some(body)) => read(status, &String::from_utf8_lossy(&body)),
            Ok(None) => Err(Fault::refused(format!("Slack's reply is over the limit of {} KiB", LARGEST_REPLY >> 10))),
            Err(_) => Err(Fault::unanswered("Slack's reply was cut short")),
        };
        let seconds = seconds.filter(|_| result.is_err());
        (result, seconds.map(|seconds| Duration::from_secs(seconds.into()).max(BETWEEN_MESSAGES)))
    }
}

/// Also ends a try that is under way, which [`Endpoint::post`] alone lets finish.
pub(super) async fn until<T>(give_up_at: Instant, call: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    timeout_at(give_up_at, call).await.unwrap_or_else(|_| Err(Fault::unanswered(TOO_SLOW)))
}

/// A webhook answers in plain text, and the Web API in JSON. Both can refuse inside a 200.
fn read(status: u16, body: &str) -> Result<Value, Fault> {
    let reply: Value = serde_json::from_str(body).unwrap_or_default();
    // Only one of Slack's own codes is repeated. A proxy's error page could quote the URL.
    let code = Some(reply["error"].as_str().unwrap_or(body.trim()))
        .filter(|code| code.len() <= 40 && code.bytes().all(|b| b.is_ascii_lowercase() || b == b'_'))
        .unwrap_or("");
    let kind = match status {
        200 if code == "ok" || reply["ok"] == true => return Ok(reply),
        429 => FaultKind::Throttled,
        500.. => FaultKind::Unanswered,
        _ => FaultKind::Refused,
    };
    let answer = format!("{status} {code}");
    Err(Fault::new(kind, code, format!("Slack did not accept the message (HTTP {})", answer.trim())))
}

#[cfg(test)]
mod tests {
    use super::Endpoint;

    #[test]
    fn plain_http_is_for_loopback_only() {
        for url in ["https://hooks.example.invalid/T0", "http://127.0.0.1:9/x", "http://[::1]/x", "http://localhost/x"]
        {
            assert!(Endpoint::parse(url).is_ok(), "{url}");
        }
        for url in [
            "http://hooks.example.invalid/T0",
            "http://127.0.0.1.example.invalid/",
            "http://localhost@example.invalid/",
            "T0/B0",
        ] {
            assert!(Endpoint::parse(url).is_err(), "{url}");
        }
    }
}
