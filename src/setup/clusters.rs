//! The policy's clusters: where their kubeconfigs are, and the scopes that they add.

use std::path::Path;

use super::{Failure, Settings, Setup};
use crate::adapters::aws::Aws;
use crate::domain::kinds::{Platform, definition};
use crate::domain::policy::Policy;
use crate::domain::policy::clusters::{Cluster, Reach};
use crate::domain::scope::Scope;
use crate::engine::ScopeSet;

impl Settings {
    /// With each kubeconfig found from the policy's own folder, so that a sweep means the same wherever it is run from.
    pub fn clusters(&self, policy: &Policy) -> Vec<Cluster> {
        let folder = self.policy.as_deref().map(Path::new).filter(|file| file.is_file()).and_then(Path::parent);
        let mut clusters = policy.clusters.clone();
        for cluster in &mut clusters {
            if let Reach::Kubeconfig { path, .. } = &mut cluster.reach {
                let at_home = path.strip_prefix("~/").zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
                *path = at_home.unwrap_or_else(|| folder.unwrap_or(Path::new("")).join(&path)).display().to_string();
            }
        }
        clusters
    }
}

/// Whether it has rules for anything but clusters' workloads.
pub(super) fn sweeps_regions(policy: &Policy) -> bool {
    policy.rules.iter().any(|rule| definition(rule.resource).platform == Platform::Aws)
}

/// If not, it is swept even with no credentials.
pub(super) fn needs_aws(policy: &Policy) -> bool {
    sweeps_regions(policy) || policy.clusters.iter().any(Cluster::is_eks)
}

impl Setup {
    /// Those that `--account` and `--region` let in, each with its scope.
    pub fn clusters(&self) -> impl Iterator<Item = (&Cluster, Scope)> {
        let all = self.policy.clusters.iter().map(|cluster| (cluster, cluster.scope(&self.caller.account)));
        all.filter(|(_, scope)| self.settings.allows(scope))
    }

    /// A cluster is swept wherever it is, though the policy's `accounts` and `regions` leave the rest of that scope out.
    pub(super) async fn add_clusters(&self, scope_set: &mut ScopeSet) {
        let has_rule = self.policy.rules.iter().any(|rule| definition(rule.resource).platform == Platform::Kubernetes);
        for (cluster, scope) in self.clusters().filter(|_| has_rule) {
            if scope_set.swept().contains(&scope) {
                continue;
            }
            match self.aws.enter(&scope.account).await {
                Ok(()) => scope_set.only_for_clusters.push(scope),
                Err(why) => scope_set.problems.push(scope.problem(Some(&cluster.name), why)),
            }
        }
    }

    /// Only a policy says where a cluster is, so an owner who gave none gets the stack's.
    pub async fn knowing_clusters(self) -> Result<Self, Failure> {
        if self.settings.policy.is_some() { Ok(self) } else { Self::with_stacks_policy(self.settings).await }
    }
}

/// For the buttons' function, which reads the policy only to find a cluster.
pub async fn with_policys_clusters(aws: &Aws, callers_account: &str) -> Result<Aws, Failure> {
    let settings = Settings::default().or_environment();
    let policy = settings.read_policy(aws).await?;
    Ok(aws.clone().with_clusters(&settings.clusters(&policy), callers_account))
}
