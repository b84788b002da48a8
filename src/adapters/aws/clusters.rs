//! The policy's clusters, as each scope reaches them. EKS takes a token that is signed with the role's credentials.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SignatureLocation, SigningSettings};
use base64::Engine;
use url::Url;

use super::metric_sources::Source;
use super::sdk::incomplete;
use super::{Aws, Regional, root_cause, signing};
use crate::adapters::container_insights::ContainerInsights;
use crate::adapters::kubernetes::{Client, Connection, Credentials, SignIn};
use crate::adapters::prometheus::PrometheusPods;
use crate::domain::access::{Access, Grant, Need, Role};
use crate::domain::fetched::Fault;
use crate::domain::kind::Kind;
use crate::domain::policy::clusters::{Cluster, Reach};
use crate::domain::scope::Scope;
use crate::engine::observe::workload::ports::{self, Kubernetes, PodMetrics};

/// Inside a cluster, its own roles decide.
pub const GRANTS: &[Grant] = &[Grant::new("ReachClusters", Access::Read, &["eks:DescribeCluster"])
    .on(&["{cluster}"])
    .needed_by(&[Need::Rule(Kind::Workload)])
    .held_by(&[Role::Sweeper, Role::Member, Role::Buttons])];

pub(super) struct Clusters {
    /// The caller's own account, which holds the tokens and signs for a workspace.
    home: Aws,
    all: Vec<Named>,
}

struct Named {
    settings: Cluster,
    scope: Scope,
    prometheus: Option<Source>,
    connection: Connection,
}

struct ClusterSignIn<'a> {
    reach: &'a Reach,
    aws: &'a Regional,
}

impl Aws {
    /// Each kubeconfig's path must be one that opens from here.
    pub fn with_clusters(self, clusters: &[Cluster], callers_account: &str) -> Self {
        let named = |cluster: &Cluster| Named {
            settings: cluster.clone(),
            scope: cluster.scope(callers_account),
            prometheus: cluster.prometheus.clone().map(Source::new),
            connection: Connection::default(),
        };
        Self {
            clusters: Some(Rc::new(Clusters { home: self.clone(), all: clusters.iter().map(named).collect() })),
            ..self
        }
    }

    /// What the caller may not do in a cluster, each with the access that needs it.
    pub async fn lacking_rights(&self, scope: &Scope, cluster: &str) -> Result<Vec<(Access, String)>, Fault> {
        self.scoped(scope).kubernetes(cluster)?.lacking_rights().await
    }
}

impl Regional {
    fn own_clusters(&self) -> impl Iterator<Item = &Named> {
        let is_here =
            |it: &&Named| self.account.as_ref() == Some(&it.scope.account) && self.region() == it.scope.region;
        self.clusters.iter().flat_map(|clusters| &clusters.all).filter(is_here)
    }

    pub(super) fn kubernetes(&self, name: &str) -> Result<Client<'_>, Fault> {
        let Named { settings, connection, .. } =
            self.own_clusters().find(|it| it.settings.name == name).ok_or_else(|| {
                Fault::refused(format!("the policy has no cluster `{name}` there: give --policy the one that names it"))
            })?;
        Ok(Client {
            sign_in: Box::new(ClusterSignIn { reach: &settings.reach, aws: self }),
            connection,
            caller: &self.caller,
        })
    }

    /// A signed request for the caller's identity, which the cluster sends to STS. gpusweep never does.
    async fn eks_token(&self, cluster: &str, region: &str) -> Result<String, Box<dyn std::error::Error>> {
        let credentials = self.caller.bounded("credentials", signing::credentials(&self.config)).await??;
        let sts = signing::address("sts", region);
        let mut url = Url::parse(&format!("{sts}/?Action=GetCallerIdentity&Version=2011-06-15"))?;
        let mut settings = SigningSettings::default();
        (settings.signature_location, settings.expires_in) =
            (SignatureLocation::QueryParams, Some(Duration::from_mins(1)));
        let headers = [("x-k8s-aws-id", cluster)].into_iter();
        let request = SignableRequest::new("GET", url.as_str(), headers, SignableBody::Bytes(&[]))?;
        let instructions = signing::sign(request, credentials, "sts", region, settings)?;
        url.query_pairs_mut().extend_pairs(instructions.params());
        Ok(format!("k8s-aws-v1.{}", base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(url.as_str())))
    }
}

impl ports::Clusters for Regional {
    fn cluster_names(&self) -> Vec<String> {
        self.own_clusters().map(|cluster| cluster.settings.name.clone()).collect()
    }

    fn cluster(&self, name: &str) -> Result<Box<dyn Kubernetes + '_>, Fault> {
        Ok(Box::new(self.kubernetes(name)?))
    }

    fn pod_metrics(&self, name: &str) -> Option<Box<dyn PodMetrics + '_>> {
        let (home, cluster) = (&self.clusters.as_ref()?.home, self.own_clusters().find(|it| it.settings.name == name)?);
        match (&cluster.prometheus, &cluster.settings.reach) {
            (Some(source), _) => Some(Box::new(PrometheusPods(self.promql(source, home)))),
            (None, Reach::Eks { name, .. }) => Some(Box::new(ContainerInsights::new(self, name))),
            (None, Reach::Kubeconfig { .. }) => None,
        }
    }
}

#[async_trait(?Send)]
impl SignIn for ClusterSignIn<'_> {
    async fn credentials(&self) -> Result<Credentials, Fault> {
        const ACTION: &str = "DescribeCluster";
        let (name, region) = match self.reach {
            Reach::Eks { name, region, .. } => (name, region),
            Reach::Kubeconfig { path, context } => {
                return Ok(Credentials::File { path: PathBuf::from(path), context: context.clone() });
            }
        };
        let call = client!(aws_sdk_eks, &self.aws.config).describe_cluster().name(name).send();
        let cluster =
            self.aws.caller.send(ACTION, call).await?.cluster.ok_or_else(|| incomplete(ACTION, "a cluster"))?;
        let no_endpoint = || match &cluster.status {
            Some(status) => Fault::unanswered(format!(
                "its status in EKS is {status}, and it has no endpoint: try again once it is ACTIVE"
            )),
            None => incomplete(ACTION, "an endpoint"),
        };
        let token = self.aws.eks_token(name, region).await;
        Ok(Credentials::Token {
            server: cluster.endpoint.ok_or_else(no_endpoint)?,
            certificate_authority: cluster.certificate_authority.and_then(|authority| authority.data),
            token: token
                .map_err(|error| Fault::refused(format!("its token could not be signed: {}", root_cause(&*error))))?,
        })
    }

    fn fix(&self) -> &'static str {
        match self.reach {
            Reach::Eks { .. } => {
                "Give the role an access entry in the cluster, as infra/kubernetes/access-entry.yaml does"
            }
            Reach::Kubeconfig { .. } => "Its credentials may have expired: renew those in its kubeconfig",
        }
    }
}
