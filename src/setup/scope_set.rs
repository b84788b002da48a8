//! From the policy's accounts and regions to scopes. An account that refuses is named, and the others are still swept.

use std::collections::{BTreeMap, BTreeSet};

use super::clusters::sweeps_regions;
use super::{Failure, Setup};
use crate::domain::fetched::Fault;
use crate::domain::kind::Kind;
use crate::domain::policy::accounts::Members;
use crate::domain::policy::{Action, Regions};
use crate::domain::scope::{Problem, Scope};
use crate::engine::{ScopeSet, each};

/// STS allows far more. This keeps a large organization from opening hundreds of connections at once.
const ACCOUNTS_AT_ONCE: usize = 8;

impl Setup {
    /// Whether accounts were named, so that the caller's is at most one among them.
    pub fn has_members(&self) -> bool {
        !self.settings.accounts.is_empty() || !self.policy.accounts.include.is_empty()
    }

    /// The accounts that could be entered, and a problem for each that could not.
    pub async fn accounts(&self) -> Result<(Vec<String>, Vec<Problem>), Failure> {
        Ok(self.enter_each(self.named_accounts().await?).await)
    }

    async fn enter_each(&self, ids: BTreeSet<String>) -> (Vec<String>, Vec<Problem>) {
        let enter =
            async |id: String| self.aws.enter(&id).await.map_err(|why| Problem::of_account(&id, why)).map(|()| id);
        let entered = each(ids, ACCOUNTS_AT_ONCE, enter).await;
        (entered.iter().flatten().cloned().collect(), entered.into_iter().filter_map(Result::err).collect())
    }

    pub async fn named_accounts(&self) -> Result<BTreeSet<String>, Failure> {
        if !self.has_members() {
            return Ok([self.caller.account.clone()].into());
        }
        if !self.settings.accounts.is_empty() {
            return Ok(self.settings.accounts.iter().cloned().collect());
        }
        self.policy_accounts().await
    }

    async fn policy_accounts(&self) -> Result<BTreeSet<String>, Failure> {
        let named = &self.policy.accounts;
        let ids = &self.expand(&named.include).await? - &self.expand(&named.exclude).await?;
        if ids.is_empty() {
            return Err(Failure::Usage(
                "the policy's `accounts` leaves none to sweep: check what it includes and excludes".to_owned(),
            ));
        }
        Ok(ids)
    }

    /// A listing that fails stops the run: an exclusion that could not be read must not be taken for none.
    async fn expand(&self, entries: &[Members]) -> Result<BTreeSet<String>, Failure> {
        let mut ids = BTreeSet::new();
        for members in entries {
            ids.extend(self.aws.accounts_of(members).await.map_err(|fault| {
                Failure::CannotRun(format!(
                    "the accounts of {members} could not be listed ({fault}): check that id, run from the management account or a delegated administrator, or list the accounts' ids"
                ))
            })?);
        }
        Ok(ids)
    }

    pub async fn scope_set(&self) -> Result<ScopeSet, Failure> {
        let mut scope_set =
            if sweeps_regions(&self.policy) { self.regional_scopes().await? } else { ScopeSet::default() };
        self.add_clusters(&mut scope_set).await;
        Ok(scope_set)
    }

    async fn regional_scopes(&self) -> Result<ScopeSet, Failure> {
        if !self.settings.accounts.is_empty() {
            let excluded = self.expand(&self.policy.accounts.exclude).await?;
            if let Some(id) = self.settings.accounts.iter().find(|id| excluded.contains(*id)) {
                return Err(Failure::Usage(format!(
                    "the policy excludes account {id}: edit accounts.exclude, or leave out --account"
                )));
            }
        }
        let (accounts, problems) = self.accounts().await?;
        let mut scope_set = ScopeSet { problems, ..ScopeSet::default() };
        let given = &self.settings.regions;
        // `--region` narrows what is swept, but never where SageMaker's references and routers are looked for.
        let needs_policys = given.is_empty() || self.looks_across_scopes();
        let regions = async |account| if needs_policys { self.policy_regions(account).await } else { Ok(Vec::new()) };
        for (account, regions) in
            accounts.iter().zip(each(accounts.iter().map(String::as_str), ACCOUNTS_AT_ONCE, regions).await)
        {
            let regions: BTreeSet<String> = match regions {
                Ok(regions) => regions.into_iter().collect(),
                Err(Failure::CannotRun(why)) if self.has_members() => {
                    scope_set.problems.push(Problem::of_account(account, why));
                    continue;
                }
                Err(failure) => return Err(failure),
            };
            let swept = if given.is_empty() { regions.clone() } else { given.iter().cloned().collect() };
            self.add_regions(&mut scope_set, account, regions, &swept);
        }
        let ends_service = |action| matches!(action, Action::Delete | Action::ScaleToZero);
        let takes_endpoints =
            self.policy.rules.iter().any(|rule| rule.resource == Kind::Endpoint && ends_service(rule.action));
        if self.buckets().next().is_some() || takes_endpoints || self.policy.metrics.span_scopes() {
            scope_set.closed_accounts = scope_set.problems.clone();
            self.add_unswept_accounts(&mut scope_set).await;
        }
        if self.has_members() {
            scope_set.bucket_owners = Some(self.bucket_owners(&accounts, &mut scope_set.problems).await);
        }
        Ok(scope_set)
    }

    /// `--account` narrows what is swept, but a model or a router in any of the policy's accounts can still need what is,
    /// and an instance there can share its name.
    async fn add_unswept_accounts(&self, scope_set: &mut ScopeSet) {
        if self.settings.accounts.is_empty() || self.policy.accounts.include.is_empty() {
            return;
        }
        let (others, closed) = match self.policy_accounts().await {
            Ok(all) => {
                self.enter_each(all.into_iter().filter(|id| !self.settings.accounts.contains(id)).collect()).await
            }
            Err(failure) => (Vec::new(), vec![Problem::general(failure)]),
        };
        scope_set.closed_accounts.extend(closed);
        for (account, regions) in others.iter().zip(each(&others, ACCOUNTS_AT_ONCE, |id| self.policy_regions(id)).await)
        {
            match regions {
                Ok(regions) => self.add_regions(scope_set, account, regions.into_iter().collect(), &BTreeSet::new()),
                Err(failure) => scope_set.closed_accounts.push(Problem::of_account(account, failure)),
            }
        }
    }

    /// `regions` are the policy's.
    fn add_regions(
        &self,
        scope_set: &mut ScopeSet,
        account: &str,
        regions: BTreeSet<String>,
        swept: &BTreeSet<String>,
    ) {
        let scope = |region: &String| Scope { account: account.to_owned(), region: region.clone() };
        scope_set.scopes.extend(swept.iter().map(scope));
        scope_set.unswept.extend(regions.difference(swept).map(scope));
        if self.policy.regions == Regions::All {
            scope_set
                .unnamed_regions
                .extend(regions.into_iter().filter(|region| !self.settings.regions.contains(region)));
        }
    }

    /// The same for a command about one resource, which is known to be in `scope`.
    pub async fn scope_set_around(&self, scope: &Scope) -> Result<ScopeSet, Failure> {
        let all = if self.looks_across_scopes() && !scope.is_cluster() {
            self.scope_set().await?
        } else {
            ScopeSet::default()
        };
        let unswept = [all.scopes, all.unswept].concat();
        Ok(ScopeSet { scopes: vec![scope.clone()], unswept, bucket_owners: None, problems: Vec::new(), ..all })
    }

    async fn policy_regions(&self, account: &str) -> Result<Vec<String>, Failure> {
        let none = || {
            Failure::Usage(
                "no region is set: give --region, set AWS_REGION, or list `regions` in the policy".to_owned(),
            )
        };
        match &self.policy.regions {
            Regions::Listed(names) => Ok(names.clone()),
            Regions::All => (self.aws.enabled_regions(account).await)
                .map_err(|fault| Failure::CannotRun(format!("{fault}. Name the regions with --region"))),
            Regions::Callers => Ok(vec![self.aws.region().ok_or_else(none)?]),
        }
    }

    /// Whether a rule's resources can be in use from, or be mistaken for those of, another region or account that the policy names.
    fn looks_across_scopes(&self) -> bool {
        let names_others = self.policy.regions != Regions::Callers || self.has_members();
        let has_endpoints = self.policy.rules.iter().any(|rule| rule.resource == Kind::Endpoint);
        self.buckets().next().is_some() || ((has_endpoints || self.policy.metrics.span_scopes()) && names_others)
    }

    fn buckets(&self) -> impl Iterator<Item = &String> {
        let rules = self.policy.rules.iter().filter(|rule| rule.resource == Kind::Checkpoint);
        rules.flat_map(|rule| &rule.under).map(|prefix| &prefix.bucket)
    }

    /// To any other account, a bucket looks the same as one that is forbidden.
    async fn bucket_owners(&self, accounts: &[String], problems: &mut Vec<Problem>) -> BTreeMap<String, String> {
        let mut owners = BTreeMap::new();
        for bucket in self.buckets().collect::<BTreeSet<_>>() {
            let answers = each(accounts, ACCOUNTS_AT_ONCE, |account| self.aws.owns(account, bucket)).await;
            let fault = answers.iter().find_map(|answer| answer.as_ref().err()).map(Fault::to_string);
            match accounts.iter().zip(&answers).find(|(_, answer)| **answer == Ok(true)) {
                Some((owner, _)) => drop(owners.insert(bucket.clone(), owner.clone())),
                // `--account` leaves other accounts' buckets out on purpose.
                None if fault.is_none() && !self.settings.accounts.is_empty() => {}
                None => problems.push(Problem::general(format!(
                    "s3://{bucket} is not swept: {}. Check `under` and `accounts` in the policy, and the member role's buckets",
                    fault.unwrap_or_else(|| "no swept account both owns it and may list it".to_owned())
                ))),
            }
        }
        owners
    }
}
