//! The StackSet that gives each member account its role, kept in step with the stack.

use std::collections::{BTreeMap, BTreeSet};

use super::template::{self, Declared, Parameters, Settings, joined};
use super::{Deployer, usage, wait_for};
use crate::adapters::aws::deployment::{SetDefinition, StackSet, StackSets};
use crate::domain::access::cluster_accounts;
use crate::domain::format::count;
use crate::domain::policy::Policy;
use crate::domain::policy::accounts::{Accounts, Members};
use crate::setup::Failure;

const PARAMETER: &str = "MemberStackSet";
const LIKE_THE_STACK: [&str; 6] =
    ["AskHosts", "CheckpointBuckets", "SaveBuckets", "SaveFolders", "SavePrefixes", "TagKeys"];
const OF_THE_AGENT: [&str; 4] = ["AgentArchive", "AgentRegions", "AgentSha256", "InstallAgent"];
const OUTPUTS: [&str; 2] = ["ButtonsRoleArn", "SweeperRoleArn"];

type Outputs = BTreeMap<String, String>;

pub struct MemberSet {
    pub name: String,
    api: StackSets,
    /// `None` until it is made.
    pub deployed: Option<SetDefinition>,
    /// Its parameters as they are, or their defaults.
    pub before: Parameters,
    /// What `--set` gave it.
    own: Parameters,
    deploys_automatically: bool,
    /// The accounts that lack a stack, by the unit that they are under.
    pub additions: BTreeMap<String, Vec<String>>,
    /// Whether an earlier operation failed in an account that is swept.
    pub has_outdated: bool,
    region: String,
    /// The accounts that no StackSet can reach.
    pub beyond: BTreeSet<String>,
}

/// What the stack decides of member.yaml's parameters, apart from the agent's.
fn from_stack(stack: &Parameters, outputs: &Outputs) -> Parameters {
    let mut members = Parameters::default();
    LIKE_THE_STACK.iter().for_each(|name| members.set(name, stack.get(name)));
    OUTPUTS.iter().for_each(|name| members.set(name, outputs.get(*name).map_or("", String::as_str)));
    members.set("RoleName", stack.get("MemberRole"));
    members
}

/// For whoever deploys member.yaml themselves: the parameters that are not at their defaults.
pub fn by_hand(stack: &Parameters, outputs: &Outputs) -> Result<Vec<String>, Failure> {
    let (mut members, defaults) = (from_stack(stack, outputs), Declared::of(template::MEMBER)?.keeping(None));
    OF_THE_AGENT.iter().chain(&["Apply"]).for_each(|name| members.set(name, stack.get(name)));
    Ok(members.changes_from(&defaults).map(|(name, _, value)| format!("{name}={value}")).collect())
}

impl Deployer<'_> {
    /// `None` if the members' role is left to the user. `deployed` are the stack's parameters as they are now.
    pub(super) async fn plan_members(
        &self,
        parameters: &mut Parameters,
        settings: &Settings,
        (deployed, outputs): (&Parameters, &Outputs),
        policy: &Policy,
    ) -> Result<Option<MemberSet>, Failure> {
        let is_named = !parameters.get(PARAMETER).is_empty();
        // A stack that had members before it had this parameter has their roles from somewhere already.
        let may_make = !deployed.is_on("ManyAccounts");
        let is_undecided = !is_named && !settings.stack.has(PARAMETER) && (may_make || !deployed.has(PARAMETER));
        let name = if is_named { parameters.get(PARAMETER).to_owned() } else { format!("{}-member", self.stack_name) };
        let planned = match parameters.is_on("ManyAccounts") && (is_named || is_undecided) {
            true => Some(self.member_set(&name, parameters, settings, policy).await),
            false => None,
        };
        let set = match planned {
            None => None,
            Some(Ok(set)) if is_named => Some(set),
            Some(Err(why)) if is_named => {
                let fix = format!("To deploy without it, give --set {PARAMETER}=");
                return Err(Failure::CannotRun(format!("cannot keep the StackSet {name} in step: {why}. {fix}")));
            }
            Some(Err(why)) => {
                let fix = format!("Once that is mended, give --set {PARAMETER}={name}");
                self.console.note(&format!("the members' role is left to you: {why}. {fix}"));
                None
            }
            Some(Ok(set)) => match &set.deployed {
                None => may_make.then_some(set),
                Some(_) if outputs.get("SweeperRoleArn").is_some_and(|own| own == set.before.get("SweeperRoleArn")) => {
                    Some(set)
                }
                Some(_) => {
                    let fix = format!("to have it trust this stack instead, give --set {PARAMETER}={name}");
                    self.console.note(&format!("the StackSet {name} trusts another sweeper, and is left alone: {fix}"));
                    None
                }
            },
        };
        match &set {
            Some(set) => parameters.set(PARAMETER, &set.name),
            None if settings.members.0.is_empty() => {}
            None => {
                return Err(usage(format!("this deployment has no {PARAMETER}: leave the `Member.` parameters out")));
            }
        }
        Ok(set)
    }

    async fn member_set(
        &self,
        name: &str,
        parameters: &Parameters,
        settings: &Settings,
        policy: &Policy,
    ) -> Result<MemberSet, Failure> {
        let management = self.aws.organization().await?.management_account;
        let api = StackSets::new(&self.aws, management != self.caller.account);
        if !api.have_trusted_access().await? {
            let fix = "in the management account, run aws cloudformation activate-organizations-access";
            return Err(usage(format!("StackSets has no trusted access to the organization ({fix})")));
        }
        let (deployed, members, units) = match api.describe(name).await? {
            None => (None, Vec::new(), Vec::new()),
            Some(StackSet { definition, .. }) if !definition.parameters.contains_key("SweeperRoleArn") => {
                return Err(usage(format!("the StackSet {name} was not made from member.yaml")));
            }
            Some(StackSet { is_service_managed: false, .. }) => {
                return Err(usage(format!("the StackSet {name} is self-managed")));
            }
            Some(StackSet { definition, members, units, .. }) => (Some(definition), members, units),
        };
        let (mut additions, beyond) = self.accounts_by_unit(policy, &management).await?;
        let is_swept = |account: &String| additions.values().any(|accounts| accounts.contains(account));
        let has_outdated = members.iter().any(|member| member.is_outdated && is_swept(&member.account));
        for accounts in additions.values_mut() {
            accounts.retain(|account| members.iter().all(|member| member.account != *account));
        }
        additions.retain(|_, accounts| !accounts.is_empty());

        let before = Declared::of(template::MEMBER)?.keeping(deployed.as_ref().map(|it| &it.parameters));
        let mut own = settings.members.clone();
        // Members that were kept from acting on purpose stay so, until Apply is given again.
        if deployed.is_none() || settings.stack.has("Apply") {
            own.set("Apply", parameters.get("Apply"));
        } else if parameters.is_on("Apply") && !before.is_on("Apply") {
            self.console.note("the members' role may not act, so actions there fail: give --set Apply=true");
        }
        let deploys_automatically = match &deployed {
            Some(deployed) if additions.keys().all(|unit| units.contains(unit)) => deployed.deploys_automatically,
            _ => !additions.is_empty() && units.iter().chain(additions.keys()).all(|unit| sweeps_all_of(policy, unit)),
        };
        // The role is global, so a second region would fail to make it again.
        let region = members.first().map_or(&self.region, |member| &member.region).clone();
        let name = name.to_owned();
        Ok(MemberSet {
            name,
            api,
            deployed,
            before,
            own,
            deploys_automatically,
            additions,
            has_outdated,
            region,
            beyond,
        })
    }

    /// The policy's other accounts, and apart from those the ones that a StackSet cannot reach.
    async fn accounts_by_unit(
        &self,
        policy: &Policy,
        management: &str,
    ) -> Result<(BTreeMap<String, Vec<String>>, BTreeSet<String>), Failure> {
        let (own, root) = (&self.caller.account, self.aws.organization_root().await?);
        let mut left_out = BTreeSet::from([own.clone()]);
        for members in &policy.accounts.exclude {
            left_out.extend(self.aws.accounts_of(members).await?);
        }
        let mut units =
            BTreeMap::from_iter(cluster_accounts(policy).filter(|id| *id != own).map(|id| (id.clone(), &root)));
        for members in &policy.accounts.include {
            let unit = if let Members::Unit(unit) = members { unit } else { &root };
            let accounts = self.aws.accounts_of(members).await?.into_iter();
            units.extend(accounts.filter(|id| !left_out.contains(id)).map(|id| (id, unit)));
        }
        let in_organization = self.aws.accounts_of(&Members::Organization).await?;
        let (mut by_unit, mut beyond) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
        for (account, unit) in units {
            if account == management || !in_organization.contains(&account) {
                beyond.insert(account);
            } else {
                by_unit.entry(unit.clone()).or_default().push(account);
            }
        }
        Ok((by_unit, beyond))
    }
}

/// An automatic deployment goes to every account that joins a unit, whichever accounts were picked from it at first.
fn sweeps_all_of(policy: &Policy, unit: &str) -> bool {
    let Accounts { include, exclude, .. } = &policy.accounts;
    let is_included = include.contains(&Members::Organization) || include.contains(&Members::Unit(unit.to_owned()));
    is_included && exclude.iter().all(|members| matches!(members, Members::Account(_)))
}

impl MemberSet {
    pub fn wanted(&self, stack: &Parameters, outputs: &Outputs) -> SetDefinition {
        let mut wanted = self.wanted_ahead(stack, outputs);
        wanted.parameters.extend(OF_THE_AGENT.map(|name| (name.to_owned(), stack.get(name).to_owned())));
        wanted
    }

    /// What can be had before the stack changes. Members may download a new agent only after it.
    pub(super) fn wanted_ahead(&self, stack: &Parameters, outputs: &Outputs) -> SetDefinition {
        let mut parameters = self.before.clone();
        parameters.overlay(&from_stack(stack, outputs));
        parameters.overlay(&self.own);
        let (template, deploys_automatically) = (template::MEMBER.to_owned(), self.deploys_automatically);
        SetDefinition { template, parameters: parameters.0, deploys_automatically }
    }

    pub fn needs_update(&self, wanted: &SetDefinition) -> bool {
        self.deployed.as_ref().is_some_and(|deployed| deployed != wanted || self.has_outdated)
    }

    /// Gives a line for each account in which it failed.
    pub(super) async fn update(
        &mut self,
        deployer: &Deployer<'_>,
        wanted: SetDefinition,
    ) -> Result<Vec<String>, Failure> {
        let Some(deployed) = self.deployed.as_ref().filter(|_| self.needs_update(&wanted)) else {
            return Ok(Vec::new());
        };
        deployer.console.say(&format!("Updating the StackSet {}", self.name));
        let operation = self.api.update(&self.name, deployed, &wanted).await?;
        (self.deployed, self.has_outdated) = (Some(wanted), false);
        self.failures(&operation).await
    }

    /// The same, and makes the StackSet and the stacks that are missing.
    pub(super) async fn complete(
        &mut self,
        deployer: &Deployer<'_>,
        wanted: SetDefinition,
    ) -> Result<Vec<String>, Failure> {
        if self.deployed.is_none() {
            deployer.console.say(&format!("Making the StackSet {}", self.name));
            self.api.create(&self.name, &wanted).await?;
        }
        let mut failures = self.update(deployer, wanted).await?;
        for (unit, accounts) in &self.additions {
            deployer.console.say(&format!("Giving the role to {} under {unit}", count(accounts.len(), "account")));
            failures.extend(self.failures(&self.api.add(&self.name, unit, accounts, &self.region).await?).await?);
        }
        Ok(failures)
    }

    async fn failures(&self, operation: &str) -> Result<Vec<String>, Failure> {
        let failures = wait_for(&self.name, async || self.api.failures(&self.name, operation).await).await?;
        Ok(failures.iter().map(|failure| format!("the StackSet {} failed: {failure}", self.name)).collect())
    }

    pub fn new_accounts(&self) -> String {
        joined(self.additions.values().flatten()).replace(',', ", ")
    }
}
