//! What the settings add to a policy's permissions: the store, and wherever secrets and documents are kept.

use super::connected::POLICY_PARAMETER;
use super::slack::{BOT_TOKEN, SIGNING_SECRET, WEBHOOK, looks_secret};
use super::store::STATE_PARAMETER;
use super::{Failure, GRID, Settings, member_role};
use crate::adapters::environment::variable;
use crate::domain::access::{Access, Request, Role};
use crate::domain::kind::Kind;
use crate::domain::policy::metrics::Prometheus;
use crate::domain::policy::{Policy, Regions, Secret};
use crate::domain::region::partition;
use crate::domain::s3::S3Address;

impl Settings {
    /// For any account and any KMS key, in the partition of the regions.
    pub fn request<'a>(&self, policy: &'a Policy, access: Access, role: Role) -> Result<Request<'a>, Failure> {
        let sources = match role {
            Role::Buttons => {
                vec![variable(SIGNING_SECRET), self.policy.clone().filter(|_| !policy.clusters.is_empty())]
            }
            _ => vec![self.policy.clone(), variable(GRID), variable(WEBHOOK), variable(BOT_TOKEN)],
        };
        let sources: Vec<String> = sources.into_iter().flatten().collect();
        let in_ssm = |source: &str| source.trim().strip_prefix("ssm:").map(str::to_owned);
        let teams = policy.team_webhooks.values().filter_map(|secret| match secret {
            Secret::Parameter(name) => Some(name.clone()),
            Secret::Variable(name) => in_ssm(&variable(name)?),
        });
        let tokens = policy.prometheus().filter_map(Prometheus::token).filter_map(|secret| match secret {
            Secret::Parameter(name) => Some(name.clone()),
            Secret::Variable(_) => None,
        });
        let secrets = teams.chain(tokens).filter(|_| role == Role::Sweeper);
        let parameters = sources.iter().filter_map(|source| in_ssm(source)).chain(secrets);
        let in_s3 = |sources: &[String]| {
            let addresses = sources
                .iter()
                .filter(|source| S3Address::is_meant(source))
                .map(|source| S3Address::parse(source.trim()));
            addresses.collect::<Result<Vec<_>, _>>().map_err(Failure::Usage)
        };
        self.local_store()?;
        let regions = self.regions_read(policy);
        let listed = if let Regions::Listed(names) = &policy.regions { names.first().cloned() } else { None };
        let any_region = self
            .regions
            .first()
            .cloned()
            .or(listed)
            .or_else(|| variable("AWS_REGION"))
            .or_else(|| variable("AWS_DEFAULT_REGION"));
        let finds_stack = self.state.is_none() || access == Access::Operate;
        Ok(Request {
            policy,
            access,
            role,
            partition: partition(&any_region.unwrap_or_default()).to_owned(),
            accounts: Vec::new(),
            regions,
            kms_keys: None,
            store: in_s3(self.state.as_slice())?.pop(),
            parameters: parameters
                .filter(|name| !looks_secret(name))
                .chain(finds_stack.then(|| STATE_PARAMETER.to_owned()))
                .chain((self.policy.is_none() || access == Access::Operate).then(|| POLICY_PARAMETER.to_owned()))
                .collect(),
            objects: in_s3(&sources)?,
            member_role: member_role(&policy.accounts)?,
        })
    }

    /// Empty for any. SageMaker's references to checkpoints are read in the policy's regions, whatever is swept.
    fn regions_read(&self, policy: &Policy) -> Vec<String> {
        let is_narrowed = !self.regions.is_empty() && policy.rules.iter().all(|rule| rule.resource != Kind::Checkpoint);
        let mut regions = match &policy.regions {
            _ if is_narrowed => self.regions.clone(),
            Regions::Listed(names) => [names.as_slice(), &self.regions].concat(),
            Regions::All | Regions::Callers => Vec::new(),
        };
        let eks = policy.clusters.iter().filter(|cluster| cluster.is_eks() && !regions.is_empty());
        regions.extend(Vec::from_iter(eks.map(|cluster| cluster.scope("").region)));
        regions.sort();
        regions.dedup();
        regions
    }
}
