//! Requests to one API server: signing in again when a token has expired, whole listings, and errors in plain words.

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request};
use http_body_util::{BodyExt, Limited};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::adapters::aws::{Caller, root_cause};
use crate::domain::fetched::{Fault, FaultKind};
use crate::domain::format::{printable, shorten};
use crate::engine::paging::Paging;

const A_PAGE: usize = 500;
const LARGEST_REPLY: usize = 128 << 20;
const CONNECT_WITHIN: Duration = Duration::from_secs(5);
/// EKS accepts a token for 15 minutes.
const SIGN_IN_LASTS: Duration = Duration::from_mins(10);
const TRIES: u32 = 3;
pub const JSON: &str = "application/json";
/// Leaves out each item's spec, which is most of it.
pub const ONLY_METADATA: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
pub const NOT_FOUND: &str = "404";
const EXPIRED: &str = "410";

/// How one cluster is reached.
#[async_trait(?Send)]
pub trait SignIn {
    async fn credentials(&self) -> Result<Credentials, Fault>;

    /// What to do when the cluster does not know who is calling.
    fn fix(&self) -> &'static str;
}

pub enum Credentials {
    File { path: PathBuf, context: Option<String> },
    Token { server: String, certificate_authority: Option<String>, token: String },
}

/// A cluster's client and when it was made, which every look at that cluster shares.
#[derive(Default)]
pub struct Connection(Mutex<Option<(kube::Client, Instant)>>);

pub struct Client<'a> {
    pub sign_in: Box<dyn SignIn + 'a>,
    pub connection: &'a Connection,
    pub caller: &'a Caller,
}

/// `metadata` is required, so that a proxy's `{}` cannot pass for an empty list.
#[derive(Deserialize)]
struct Page<T> {
    metadata: PageMetadata,
    items: Option<Vec<T>>,
}

#[derive(Deserialize)]
struct PageMetadata {
    #[serde(rename = "continue")]
    next: Option<String>,
}

#[derive(Default, Deserialize)]
struct Status {
    message: String,
}

impl Client<'_> {
    /// All that `keep` makes of the items at `path`. A listing that outlasts its snapshot is begun again, once.
    pub async fn list<T: DeserializeOwned, U>(
        &self,
        path: &str,
        fields: &str,
        accept: &str,
        keep: impl Fn(T) -> Option<U>,
    ) -> Result<Vec<U>, Fault> {
        let (mut all, mut paging, mut is_second) = (Vec::new(), Paging::default(), false);
        loop {
            let mut query = url::form_urlencoded::Serializer::new(String::new());
            query.append_pair("limit", &A_PAGE.to_string());
            query.extend_pairs(paging.token.iter().map(|token| ("continue", token)));
            query.extend_pairs((!fields.is_empty()).then_some(("fieldSelector", fields)));
            match self.get::<Page<T>>(&format!("{path}?{}", query.finish()), accept).await {
                Err(fault) if fault.code == EXPIRED && !is_second => {
                    (all, paging, is_second) = (Vec::new(), Paging::default(), true)
                }
                // Only a first page can show that the cluster has no such type.
                Err(fault) if paging.token.is_some() => return Err(Fault { code: String::new(), ..fault }),
                Err(fault) => return Err(fault),
                Ok(Page { metadata, items }) => {
                    all.extend(items.into_iter().flatten().filter_map(&keep));
                    if !paging.follow(&format!("GET {path}"), metadata.next)? {
                        return Ok(all);
                    }
                }
            }
        }
    }

    /// Sent once: only the driver, after a fresh look, may repeat it.
    pub async fn merge_patch(&self, path: &str, patch: &Value) -> Result<(), Fault> {
        let (url, header) = (format!("{path}?fieldManager=gpusweep"), (CONTENT_TYPE, "application/merge-patch+json"));
        self.send::<serde::de::IgnoredAny>(Method::PATCH, &url, header, patch.to_string()).await.map(drop)
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &Value) -> Result<T, Fault> {
        self.send(Method::POST, path, (CONTENT_TYPE, JSON), body.to_string()).await
    }

    pub async fn get<T: DeserializeOwned>(&self, url: &str, accept: &str) -> Result<T, Fault> {
        let mut tries = 1;
        loop {
            match self.send(Method::GET, url, (ACCEPT, accept), String::new()).await {
                // One that has timed out has been waited for long enough.
                Err(Fault { kind: FaultKind::Throttled | FaultKind::Unanswered, code, .. })
                    if tries < TRIES && code != "Timeout" =>
                {
                    tokio::time::sleep(Duration::from_millis(500) * tries).await;
                    tries += 1;
                }
                result => return result,
            }
        }
    }

    /// A request that was turned away for its token changed nothing, so it is sent again with a new one.
    async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        url: &str,
        header: (http::HeaderName, &str),
        body: String,
    ) -> Result<T, Fault> {
        let action = format!("{method} {}", url.split('?').next().unwrap_or(url));
        let mut refused_at = None;
        loop {
            let (client, signed_in_at) = self.signed_in(refused_at).await?;
            let request = Request::builder()
                .method(&method)
                .uri(url)
                .header(&header.0, header.1)
                .body(body.clone().into_bytes().into());
            let request = request.map_err(|error| Fault::refused(format!("{action} cannot be sent: {error}")))?;
            let exchange = async {
                let (head, body) = client.send(request).await.map_err(|error| cause(&error))?.into_parts();
                let body = Limited::new(body, LARGEST_REPLY).collect().await.map_err(|error| root_cause(&*error))?;
                Ok((head.status.as_u16(), body.to_bytes()))
            };
            let unanswered = |why: String| Fault::unanswered(format!("{action} got no answer from the cluster: {why}"));
            match self.caller.bounded(&action, exchange).await?.map_err(unanswered)? {
                (401, _) if refused_at.is_none() => refused_at = Some(signed_in_at),
                (200..300, body) => {
                    // serde's own message can quote an object's text.
                    return serde_json::from_slice(&body).map_err(|error| {
                        unanswered(format!("its reply is not a Kubernetes API server's, at byte {}", error.column()))
                    });
                }
                (status, body) => return Err(self.refusal(&action, status, &body)),
            }
        }
    }

    fn refusal(&self, action: &str, status: u16, body: &[u8]) -> Fault {
        let Status { message } = serde_json::from_slice(body).unwrap_or_default();
        let (kind, fix) = match status {
            401 => (FaultKind::Refused, self.sign_in.fix()),
            403 => (
                FaultKind::Refused,
                "Apply infra/kubernetes/roles.yaml, and put the caller in gpusweep-read, and in gpusweep-act to act",
            ),
            // A conflict changed nothing, and is worth another look.
            409 | 429 => (FaultKind::Throttled, ""),
            500.. => (FaultKind::Unanswered, ""),
            _ => (FaultKind::Refused, ""),
        };
        let said =
            format!("{action} failed with HTTP {status}: {}", printable(&shorten(message.trim_end_matches('.'), 400)));
        let message = format!("{}. {fix}", said.trim_end_matches([':', ' ']));
        Fault::new(kind, status.to_string(), message.trim_end_matches(['.', ' ']))
    }

    /// `refused_at` is when the client was made whose token has been refused. Another request may have replaced it already.
    async fn signed_in(&self, refused_at: Option<Instant>) -> Result<(kube::Client, Instant), Fault> {
        let mut held = self.connection.0.lock().await;
        if let Some(fresh) = held.as_ref().filter(|(_, at)| at.elapsed() < SIGN_IN_LASTS && Some(*at) != refused_at) {
            return Ok(fresh.clone());
        }
        let client = connect(self.sign_in.credentials().await?).await.map_err(Fault::refused)?;
        Ok(held.insert((client, Instant::now())).clone())
    }
}

async fn connect(credentials: Credentials) -> Result<kube::Client, String> {
    let (file, context) = match credentials {
        Credentials::File { path, context } => {
            let file = Kubeconfig::read_from(&path).map_err(|error| match error {
                KubeconfigError::ReadConfig(error, _) => {
                    format!("{} cannot be read ({error}): check `kubeconfig`", path.display())
                }
                // A parser's message can quote a token.
                _ => format!("{} is not a kubeconfig: try it with kubectl --kubeconfig", path.display()),
            })?;
            // The current context is whichever its user switched to last, and may be production.
            let context = match (context, file.contexts.as_slice()) {
                (Some(name), _) => name,
                (None, [only]) => only.name.clone(),
                (None, all) => {
                    return Err(format!(
                        "{} has {} contexts: name one in the cluster's `context`",
                        path.display(),
                        all.len()
                    ));
                }
            };
            (file, context)
        }
        Credentials::Token { server, certificate_authority, token } => {
            let file = json!({
                "clusters": [{ "name": "eks", "cluster": { "server": server, "certificate-authority-data": certificate_authority } }],
                "users": [{ "name": "eks", "user": { "token": token } }],
                "contexts": [{ "name": "eks", "context": { "cluster": "eks", "user": "eks" } }],
            });
            (serde_json::from_value(file).map_err(|_| "EKS described no usable endpoint")?, "eks".to_owned())
        }
    };
    let options = KubeConfigOptions { context: Some(context), ..KubeConfigOptions::default() };
    let config = kube::Config::from_custom_kubeconfig(file, &options).await;
    let mut config = config.map_err(|error| {
        format!("its kubeconfig cannot be used ({error}): check `context`, and try it with kubectl")
    })?;
    (config.connect_timeout, config.default_retry) = (Some(CONNECT_WITHIN), false);
    kube::Client::try_from(config).map_err(|error| format!("no connection to it can be set up: {}", cause(&error)))
}

/// What a credential plugin printed can hold a token.
fn cause(error: &kube::Error) -> String {
    let mut chain = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    match chain.any(|error| error.is::<kube::client::AuthError>()) {
        true => "its kubeconfig's user gave no credentials: try it with kubectl".to_owned(),
        false => root_cause(error),
    }
}
