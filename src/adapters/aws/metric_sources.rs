//! Reaches the policy's metric sources: a token may be in Parameter Store, and two kinds need signed requests.

use std::error::Error;
use std::rc::Rc;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings};
use tokio::sync::OnceCell;
use url::Url;

use super::sdk::root_cause;
use super::{Aws, Regional, signing};
use crate::adapters::cloudwatch_gpus::CloudWatchGpus;
use crate::adapters::environment::variable;
use crate::adapters::prometheus::api::{Api, Dialect, Reply, Transport};
use crate::adapters::prometheus::http::{FORM, Http};
use crate::adapters::prometheus::{AllSources, PrometheusGpus};
use crate::domain::access::{Access, Grant, Need};
use crate::domain::fetched::Fault;
use crate::domain::kind::Kind;
use crate::domain::policy::Secret;
use crate::domain::policy::metrics::{MetricSources, OwnName, Prometheus};
use crate::domain::series::Window;
use crate::engine::observe::instance::hosts::Hosts;

/// CloudWatch's PromQL needs only what its other calls do.
pub const GRANTS: &[Grant] = &[Grant::new("QueryWorkspaces", Access::Read, &["aps:QueryMetrics"])
    .on(&["{workspace}"])
    .needed_by(&[Need::Rule(Kind::Instance), Need::Rule(Kind::Workload)])
    .at_home()];

const QUERY_PATH: &str = "api/v1/query_range";

pub(super) struct Sources {
    /// The caller's own account, which holds the tokens and signs for a workspace.
    home: Aws,
    own_names: Vec<OwnName>,
    prometheus: Vec<Source>,
}

pub(super) struct Source {
    settings: Prometheus,
    http: Http,
    authorization: OnceCell<Result<String, Fault>>,
}

/// One scope's way to one source.
struct Route<'a> {
    source: &'a Source,
    home: &'a Aws,
    scope: &'a Regional,
    credentials: OnceCell<Result<Credentials, Fault>>,
}

/// Where a signed request goes.
struct Service<'a> {
    signing_name: &'static str,
    host: &'static str,
    /// The end of the variable that overrides its address, as it does the SDK's.
    variable: &'static str,
    region: &'a str,
    path: String,
    config: &'a SdkConfig,
}

impl Aws {
    pub fn with_metric_sources(self, MetricSources { own_names, prometheus }: MetricSources) -> Self {
        let sources =
            Sources { home: self.clone(), own_names, prometheus: prometheus.into_iter().map(Source::new).collect() };
        Self { metric_sources: Some(Rc::new(sources)), ..self }
    }
}

impl Source {
    pub(super) fn new(settings: Prometheus) -> Self {
        Self { settings, http: Http::default(), authorization: OnceCell::new() }
    }
}

impl Regional {
    pub(super) fn promql<'a>(&'a self, source: &'a Source, home: &'a Aws) -> Api<'a> {
        let dialect = if source.settings == Prometheus::CloudWatch { Dialect::CloudWatch } else { Dialect::Prometheus };
        let route = Route { source, home, scope: self, credentials: OnceCell::new() };
        Api::new(source.settings.name(), dialect, Box::new(route))
    }

    pub(super) fn all_sources(&self, hosts: Hosts, window: Window) -> AllSources<'_> {
        let (hosts, sources) = (Rc::new(hosts), self.metric_sources.as_deref());
        let apis = sources.iter().flat_map(|all| all.prometheus.iter().map(|source| self.promql(source, &all.home)));
        let prometheus = apis.map(|api| PrometheusGpus::new(api, Rc::clone(&hosts), window)).collect();
        let own_names = sources.map_or(&[][..], |sources| &sources.own_names);
        AllSources { cloudwatch: CloudWatchGpus::new(self, own_names, hosts), prometheus }
    }
}

#[async_trait(?Send)]
impl Transport for Route<'_> {
    async fn post(&self, form: &str) -> Result<Reply, Fault> {
        let name = self.source.settings.name();
        let post = async {
            let service = match &self.source.settings {
                Prometheus::Server { url, token } => {
                    return self.post_with_token(&name, url, token.as_ref(), form).await;
                }
                Prometheus::CloudWatch => {
                    let (config, path) = (&self.scope.config, QUERY_PATH.to_owned());
                    let region = config.region().map_or("", AsRef::as_ref);
                    let host = "monitoring";
                    Service { signing_name: host, host, variable: "CLOUDWATCH", region, path, config }
                }
                Prometheus::Workspace { region, id, .. } => {
                    let (config, path) = (&self.home.config, format!("workspaces/{id}/{QUERY_PATH}"));
                    Service { signing_name: "aps", host: "aps-workspaces", variable: "AMP", region, path, config }
                }
            };
            self.scope.caller.meter.count_call("QueryRange");
            let (url, headers) = self.signed(&service, form).await.map_err(|error| {
                Fault::refused(format!("a request to {name} could not be signed: {}", root_cause(&*error)))
            })?;
            self.source.http.post(&name, &url, &headers, form).await
        };
        self.scope.caller.bounded(&name, post).await?
    }

    fn fix_for_refusal(&self) -> &'static str {
        match self.source.settings {
            Prometheus::Server { .. } => "Check its `token`",
            Prometheus::CloudWatch => "The role needs cloudwatch:GetMetricData and cloudwatch:ListMetrics",
            Prometheus::Workspace { .. } => "The role needs aps:QueryMetrics on the workspace",
        }
    }
}

impl Route<'_> {
    async fn post_with_token(
        &self,
        name: &str,
        root: &Url,
        token: Option<&Secret>,
        form: &str,
    ) -> Result<Reply, Fault> {
        let mut url = root.clone();
        url.set_path(&format!("{}/{QUERY_PATH}", root.path().trim_end_matches('/')));
        let Some(token) = token else { return self.source.http.post(name, &url, &[], form).await };
        let authorization = self.source.authorization.get_or_init(|| self.authorization(name, token)).await.clone()?;
        let secret = authorization.split_once(' ').map_or("", |(_, secret)| secret).to_owned();
        let mut reply = self.source.http.post(name, &url, &[("authorization".to_owned(), authorization)], form).await?;
        // A refusal is quoted in the report, and a proxy's can quote the request.
        reply.body = reply.body.map(|body| match reply.status {
            200 => body,
            _ => String::from_utf8_lossy(&body).replace(&secret, "[the token]").into_bytes(),
        });
        Ok(reply)
    }

    async fn authorization(&self, source: &str, kept: &Secret) -> Result<String, Fault> {
        let unread = |why: String| Fault::refused(format!("the token of {source} could not be read: {why}"));
        let (token, lack) = match kept {
            Secret::Variable(name) => (variable(name), format!("set {name}")),
            Secret::Parameter(name) => {
                let token = self.home.parameter(name).await.map_err(|fault| unread(fault.message))?;
                (token, format!("create the SSM parameter {name} in this region"))
            }
        };
        let token =
            token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty()).ok_or_else(|| unread(lack))?;
        let has_scheme = ["Basic ", "Bearer "].iter().any(|scheme| token.starts_with(scheme));
        Ok(if has_scheme { token } else { format!("Bearer {token}") })
    }

    async fn signed(&self, service: &Service<'_>, form: &str) -> Result<(Url, Vec<(String, String)>), Box<dyn Error>> {
        let Service { signing_name, host, region, path, config, .. } = service;
        let credentials = self.credentials.get_or_init(|| signing::credentials(config)).await.clone()?;
        let given =
            variable(&format!("AWS_ENDPOINT_URL_{}", service.variable)).or(config.endpoint_url().map(str::to_owned));
        let root = given.unwrap_or_else(|| signing::address(host, region));
        let url = Url::parse(&format!("{}/{path}", root.trim_end_matches('/')))?;
        let body = SignableBody::Bytes(form.as_bytes());
        let request = SignableRequest::new("POST", url.as_str(), [("content-type", FORM)].into_iter(), body)?;
        let instructions = signing::sign(request, credentials, signing_name, region, SigningSettings::default())?;
        let headers = instructions.headers().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        Ok((url, headers))
    }
}
