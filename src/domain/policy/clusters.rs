//! The Kubernetes clusters that a policy names.

use super::metrics::Prometheus;
use crate::domain::scope::Scope;

#[derive(Clone, Debug, PartialEq)]
pub struct Cluster {
    /// The first part of its workloads' ids.
    pub name: String,
    pub reach: Reach,
    /// Without one, an EKS cluster's metrics are Container Insights'.
    pub prometheus: Option<Prometheus>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reach {
    /// With no account, it is the caller's.
    Eks {
        name: String,
        region: String,
        account: Option<String>,
    },
    Kubeconfig {
        path: String,
        context: Option<String>,
    },
}

impl Cluster {
    pub fn scope(&self, callers_account: &str) -> Scope {
        match &self.reach {
            Reach::Eks { region, account, .. } => {
                Scope { account: account.as_deref().unwrap_or(callers_account).to_owned(), region: region.clone() }
            }
            Reach::Kubeconfig { .. } => Scope::of_cluster(&self.name),
        }
    }

    pub fn is_eks(&self) -> bool {
        matches!(self.reach, Reach::Eks { .. })
    }

    /// Whether its metrics are read through CloudWatch, by either of its APIs.
    pub fn reads_cloudwatch(&self) -> bool {
        self.is_eks() && self.prometheus.as_ref().is_none_or(|source| *source == Prometheus::CloudWatch)
    }
}
