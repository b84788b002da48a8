//! A StackSet that AWS Organizations manages, from the management account or a delegated administrator.

use std::collections::BTreeMap;

use aws_sdk_cloudformation::Client;
use aws_sdk_cloudformation::types::{
    AccountFilterType, AutoDeployment, CallAs, Capability, DeploymentTargets, OrganizationStatus, PermissionModels,
    StackInstanceStatus, StackSetOperationPreferences, StackSetOperationResultStatus, StackSetOperationStatus,
    StackSetStatus,
};

use super::{from_sdk, text, to_sdk};
use crate::adapters::aws::sdk::incomplete;
use crate::adapters::aws::{Aws, Caller};
use crate::domain::fetched::Fault;

pub struct StackSets {
    client: Client,
    caller: Caller,
    call_as: CallAs,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SetDefinition {
    pub template: String,
    pub parameters: BTreeMap<String, String>,
    /// Whether an account that joins one of its units gets a stack by itself.
    pub deploys_automatically: bool,
}

pub struct StackSet {
    pub definition: SetDefinition,
    /// If not, it deploys through roles of the user's own.
    pub is_service_managed: bool,
    pub members: Vec<Member>,
    /// Every unit, or root, that it has been deployed to.
    pub units: Vec<String>,
}

/// One account's stack.
pub struct Member {
    pub account: String,
    pub region: String,
    pub is_outdated: bool,
}

impl StackSets {
    pub fn new(aws: &Aws, as_delegate: bool) -> Self {
        let home = aws.home();
        let call_as = if as_delegate { CallAs::DelegatedAdmin } else { CallAs::SelfValue };
        Self { client: client!(aws_sdk_cloudformation, &home.config), caller: home.caller, call_as }
    }

    pub async fn have_trusted_access(&self) -> Result<bool, Fault> {
        let call = self.client.describe_organizations_access().call_as(self.call_as.clone());
        let reply = self.caller.send("DescribeOrganizationsAccess", call.send()).await?;
        Ok(reply.status == Some(OrganizationStatus::Enabled))
    }

    pub async fn describe(&self, name: &str) -> Result<Option<StackSet>, Fault> {
        let call = self.client.describe_stack_set().stack_set_name(name).call_as(self.call_as.clone());
        let set = match self.caller.send("DescribeStackSet", call.send()).await {
            Err(fault) if fault.code == "StackSetNotFoundException" => None,
            reply => reply?.stack_set.filter(|set| set.status != Some(StackSetStatus::Deleted)),
        };
        let Some(set) = set else { return Ok(None) };
        let mut members = Vec::new();
        let call = self.client.list_stack_instances().stack_set_name(name).call_as(self.call_as.clone());
        let listed = self.caller.pages("ListStackInstances", all_pages!(call), |page| {
            members.extend(page.summaries.into_iter().flatten().map(|it| Member {
                account: text(it.account),
                region: text(it.region),
                is_outdated: it.status != Some(StackInstanceStatus::Current),
            }));
        });
        listed.await?;
        let definition = SetDefinition {
            template: text(set.template_body),
            parameters: from_sdk(set.parameters),
            deploys_automatically: set.auto_deployment.is_some_and(|it| it.enabled == Some(true)),
        };
        let is_service_managed = set.permission_model == Some(PermissionModels::ServiceManaged);
        Ok(Some(StackSet {
            definition,
            is_service_managed,
            members,
            units: set.organizational_unit_ids.unwrap_or_default(),
        }))
    }

    pub async fn create(&self, name: &str, definition: &SetDefinition) -> Result<(), Fault> {
        let call = (self.client.create_stack_set().stack_set_name(name).call_as(self.call_as.clone()))
            .template_body(&definition.template)
            .set_parameters(to_sdk(&definition.parameters))
            .capabilities(Capability::CapabilityNamedIam)
            .permission_model(PermissionModels::ServiceManaged)
            .auto_deployment(auto_deployment(definition.deploys_automatically));
        self.caller.send("CreateStackSet", call.send()).await.map(drop)
    }

    /// Brings every member up to date, and gives the operation's id.
    pub async fn update(&self, name: &str, old: &SetDefinition, new: &SetDefinition) -> Result<String, Fault> {
        let switches = old.deploys_automatically != new.deploys_automatically;
        let call = (self.client.update_stack_set().stack_set_name(name).call_as(self.call_as.clone()))
            .template_body(&new.template)
            .set_parameters(to_sdk(&new.parameters))
            .capabilities(Capability::CapabilityNamedIam)
            .set_auto_deployment(switches.then(|| auto_deployment(new.deploys_automatically)))
            .operation_preferences(every_account_at_once());
        let reply = self.caller.send("UpdateStackSet", call.send()).await?;
        reply.operation_id.ok_or_else(|| incomplete("UpdateStackSet", "the operation's id"))
    }

    /// Makes a stack in each of `accounts`, which are all under `unit`. Gives the operation's id.
    pub async fn add(&self, name: &str, unit: &str, accounts: &[String], region: &str) -> Result<String, Fault> {
        let targets = (DeploymentTargets::builder().organizational_unit_ids(unit))
            .set_accounts(Some(accounts.to_vec()))
            .account_filter_type(AccountFilterType::Intersection);
        let call = (self.client.create_stack_instances().stack_set_name(name).call_as(self.call_as.clone()))
            .deployment_targets(targets.build())
            .regions(region)
            .operation_preferences(every_account_at_once());
        let reply = self.caller.send("CreateStackInstances", call.send()).await?;
        reply.operation_id.ok_or_else(|| incomplete("CreateStackInstances", "the operation's id"))
    }

    /// `None` while it runs. Then a line for each failure, with AWS's reason.
    pub async fn failures(&self, name: &str, operation: &str) -> Result<Option<Vec<String>>, Fault> {
        use StackSetOperationStatus::{Queued, Running, Stopping, Succeeded};
        let call = self.client.describe_stack_set_operation().stack_set_name(name).operation_id(operation);
        let reply = self.caller.send("DescribeStackSetOperation", call.call_as(self.call_as.clone()).send()).await?;
        let whole = reply.stack_set_operation.ok_or_else(|| incomplete("DescribeStackSetOperation", "its state"))?;
        if matches!(whole.status, Some(Queued | Running | Stopping)) {
            return Ok(None);
        }
        let mut failures = Vec::new();
        let call = self.client.list_stack_set_operation_results().stack_set_name(name).operation_id(operation);
        let pages = all_pages!(call.call_as(self.call_as.clone()));
        let listed = self.caller.pages("ListStackSetOperationResults", pages, |page| {
            let results = page.summaries.into_iter().flatten();
            let failed = results.filter(|it| it.status != Some(StackSetOperationResultStatus::Succeeded));
            failures.extend(failed.map(|it| format!("account {}: {}", text(it.account), text(it.status_reason))));
        });
        listed.await?;
        if failures.is_empty() && whole.status != Some(Succeeded) {
            failures.push(format!("its operation ended as {} {}", text(whole.status), text(whole.status_reason)));
        }
        Ok(Some(failures))
    }
}

fn auto_deployment(is_on: bool) -> AutoDeployment {
    AutoDeployment::builder().enabled(is_on).set_retain_stacks_on_account_removal(is_on.then_some(false)).build()
}

/// By default a StackSet takes one account at a time, and gives up at the first that fails.
fn every_account_at_once() -> StackSetOperationPreferences {
    StackSetOperationPreferences::builder().max_concurrent_percentage(100).failure_tolerance_percentage(100).build()
}
