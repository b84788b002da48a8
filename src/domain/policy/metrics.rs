//! Where GPU metrics come from, beyond the names that gpusweep finds by itself.

use serde::{Deserialize, Serialize};
use url::{Host, Url};

use super::Secret;
use super::accounts::account_id;
use crate::domain::region;

const LONGEST_ADDRESS: usize = 2048;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MetricSources {
    pub own_names: Vec<OwnName>,
    pub prometheus: Vec<Prometheus>,
}

/// A CloudWatch metric that gives a GPU's use in percent.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OwnName {
    pub namespace: String,
    pub name: String,
    pub gpu_dimension: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Prometheus {
    Server {
        url: Url,
        token: Option<Secret>,
    },
    /// Each swept account's own, in each swept region.
    CloudWatch,
    Workspace {
        arn: String,
        region: String,
        id: String,
    },
}

impl MetricSources {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether one source can hold the series of several accounts or regions, whose host names may repeat.
    pub fn span_scopes(&self) -> bool {
        self.prometheus.iter().any(|source| *source != Prometheus::CloudWatch)
    }
}

impl OwnName {
    /// One line to paste into a policy that has `sources`. JSON's quoting is also YAML's.
    pub fn to_paste(&self, sources: &MetricSources) -> String {
        let quoted = |text: &str| serde_json::json!(text).to_string();
        let gpu = self.gpu_dimension.as_deref().map(|name| format!(", gpu_dimension: {}", quoted(name)));
        let (namespace, name) = (quoted(&self.namespace), quoted(&self.name));
        let entry = format!("{{ namespace: {namespace}, name: {name}{} }}", gpu.unwrap_or_default());
        if sources.is_empty() { format!("metrics: {{ cloudwatch: [{entry}] }}") } else { format!("- {entry}") }
    }

    /// What comes before that line.
    pub fn advice(&self, sources: &MetricSources) -> String {
        let place = if sources.is_empty() { "to the policy" } else { "under the policy's metrics.cloudwatch" };
        format!("If {} is its GPU use in percent, add this {place}:", self.name)
    }
}

impl Prometheus {
    /// No error repeats the text, which may hold a password.
    pub fn parse(text: &str) -> Result<Self, String> {
        const FORMS: &str = "give https://HOST, `cloudwatch`, or a Managed Prometheus workspace's ARN";
        let text = text.trim();
        if text.len() > LONGEST_ADDRESS {
            return Err(format!("this is over {LONGEST_ADDRESS} characters: {FORMS}"));
        }
        if text.eq_ignore_ascii_case("cloudwatch") {
            return Ok(Self::CloudWatch);
        }
        if text.starts_with("arn:") {
            return workspace(text).ok_or_else(|| {
                "this is not a workspace's ARN: write arn:aws:aps:REGION:ACCOUNT:workspace/ws-ID".to_owned()
            });
        }
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(|| format!("this is not an address: {FORMS}"))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("a policy holds no password: take it out, and say where it is kept in `token`".to_owned());
        }
        if url.query().is_some() || url.fragment().is_some() {
            return Err("give only the server's address, without what follows `?` or `#`".to_owned());
        }
        match url.host_str().filter(|host| host.contains(".amazonaws.com")).and_then(|host| host.split('.').next()) {
            Some("aps-workspaces") => {
                return Err("Managed Prometheus needs signed requests: give the workspace's ARN".to_owned());
            }
            Some("monitoring") => return Err("CloudWatch needs signed requests: write `url: cloudwatch`".to_owned()),
            _ => {}
        }
        // People copy the address of the API, or of the page that they have open.
        let path = url.path().trim_end_matches('/');
        let path = path
            .rsplit_once("/api/v1")
            .filter(|(_, rest)| ["", "/query", "/query_range"].contains(rest))
            .map_or(path, |(root, _)| root);
        let root = path.strip_suffix("/graph").or(path.strip_suffix("/query")).unwrap_or(path).to_owned();
        url.set_path(&root);
        Ok(Self::Server { url, token: None })
    }

    pub fn with_token(self, token: Secret) -> Result<Self, String> {
        match self {
            Self::Server { url, .. } if url.scheme() == "http" && !is_loopback(&url) => {
                Err("a token is never sent over plain http: use https://, or leave the token out".to_owned())
            }
            Self::Server { url, .. } => Ok(Self::Server { url, token: Some(token) }),
            Self::CloudWatch | Self::Workspace { .. } => {
                Err("this source is signed with AWS credentials: leave the token out".to_owned())
            }
        }
    }

    pub fn token(&self) -> Option<&Secret> {
        if let Self::Server { token, .. } = self { token.as_ref() } else { None }
    }

    pub fn workspace(&self) -> Option<&String> {
        if let Self::Workspace { arn, .. } = self { Some(arn) } else { None }
    }

    /// How errors name it.
    pub fn name(&self) -> String {
        match self {
            Self::Server { url, .. } => format!("Prometheus at {}", url.as_str().trim_end_matches('/')),
            Self::CloudWatch => "CloudWatch's PromQL".to_owned(),
            Self::Workspace { id, .. } => format!("Managed Prometheus {id}"),
        }
    }
}

fn workspace(arn: &str) -> Option<Prometheus> {
    let ["arn", partition, "aps", region, account, resource] = *arn.split(':').collect::<Vec<_>>() else { return None };
    let id = resource.strip_prefix("workspace/")?;
    let is_sound = region::is_well_formed(region)
        && partition == region::partition(region)
        && account_id(account).is_ok_and(|plain| plain == account)
        && (id.starts_with("ws-") && id.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-'));
    is_sound.then(|| Prometheus::Workspace { arn: arn.to_owned(), region: region.to_owned(), id: id.to_owned() })
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_read_as_people_copy_it() {
        for tail in ["", "/", "/graph", "/query", "/api/v1", "/api/v1/", "/api/v1/query", "/api/v1/query_range"] {
            for root in ["https://metrics.example.invalid", "http://10.0.0.5:8481/select/0/prometheus"] {
                assert_eq!(
                    Prometheus::parse(&format!("{root}{tail}")).unwrap().name(),
                    format!("Prometheus at {root}")
                );
            }
        }
    }

    #[test]
    fn a_refusal_never_repeats_a_password() {
        for text in
            ["https://me:hunter2@example.invalid", "me:hunter2@example.invalid", "https://a.invalid/?key=hunter2"]
        {
            assert!(!Prometheus::parse(text).unwrap_err().contains("hunter2"));
        }
    }

    #[test]
    fn a_token_needs_https_or_loopback() {
        let takes = |url| Prometheus::parse(url).unwrap().with_token(Secret::Variable("T".to_owned())).is_ok();
        assert!(["https://a.invalid", "http://127.0.0.1:9090", "http://localhost"].into_iter().all(takes));
        assert!(!["http://10.0.0.5", "http://127.0.0.1.a.invalid", "cloudwatch"].into_iter().any(takes));
    }
}
