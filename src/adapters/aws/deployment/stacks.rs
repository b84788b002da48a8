//! One CloudFormation stack: its state, its events and its change sets.

use std::collections::BTreeMap;

use aws_sdk_cloudformation::operation::describe_events::builders::DescribeEventsFluentBuilder;
use aws_sdk_cloudformation::types::{self, Capability, ChangeAction, ChangeSetStatus, Replacement};

use super::{from_sdk, text, to_sdk};
use crate::adapters::aws::Aws;
use crate::adapters::aws::sdk::incomplete;
use crate::domain::fetched::Fault;
use crate::engine::paging::Paging;

#[derive(Clone, Debug)]
pub struct Stack {
    pub id: String,
    pub status: String,
    pub description: String,
    pub parameters: BTreeMap<String, String>,
    pub outputs: BTreeMap<String, String>,
}

pub struct StackEvent {
    pub id: String,
    pub resource: String,
    /// Whether it is about the stack itself.
    pub is_of_stack: bool,
    pub status: String,
    pub reason: String,
}

pub enum ChangeSet {
    Pending,
    Empty,
    Ready(Vec<ResourceChange>),
    /// With AWS's reasons.
    Failed(Vec<String>),
}

pub struct ResourceChange {
    pub resource: String,
    pub effect: Effect,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Effect {
    Adds,
    Changes,
    #[strum(to_string = "May replace")]
    MayReplace,
    Replaces,
    Removes,
}

impl Stack {
    pub fn is_busy(&self) -> bool {
        self.status.ends_with("_IN_PROGRESS")
    }

    /// Its first deployment failed, and what that leaves can only be deleted.
    pub fn never_came_up(&self) -> bool {
        matches!(self.status.as_str(), "ROLLBACK_COMPLETE" | "ROLLBACK_FAILED")
    }
}

impl StackEvent {
    /// One failure cancels whatever else was under way, which tells nobody anything.
    pub fn is_cause_of_failure(&self) -> bool {
        self.status.ends_with("_FAILED") && !self.reason.ends_with("cancelled")
    }
}

impl Aws {
    fn cloudformation(&self) -> aws_sdk_cloudformation::Client {
        client!(aws_sdk_cloudformation, &self.home().config)
    }

    /// By its name, or by its id, which also finds one that is deleted.
    pub async fn stack(&self, name: &str) -> Result<Option<Stack>, Fault> {
        let call = self.cloudformation().describe_stacks().stack_name(name);
        let stack = match self.caller(None).send("DescribeStacks", call.send()).await {
            // CloudFormation has one code for this and for any other mistake.
            Err(fault) if fault.code == "ValidationError" && fault.message.contains("does not exist") => {
                return Ok(None);
            }
            reply => {
                reply?.stacks.into_iter().flatten().next().ok_or_else(|| incomplete("DescribeStacks", "a stack"))?
            }
        };
        let outputs = stack.outputs.into_iter().flatten().filter_map(|it| it.output_key.zip(it.output_value));
        Ok(Some(Stack {
            id: stack.stack_id.ok_or_else(|| incomplete("DescribeStacks", "the stack's id"))?,
            status: text(stack.stack_status),
            description: text(stack.description),
            parameters: from_sdk(stack.parameters),
            outputs: outputs.collect(),
        }))
    }

    /// The id of the stack's latest event.
    pub async fn last_event(&self, stack: &str) -> Result<Option<String>, Fault> {
        let call = self.cloudformation().describe_stack_events().stack_name(stack);
        let reply = self.caller(None).send("DescribeStackEvents", call.send()).await?;
        Ok(reply.stack_events().first().and_then(|event| event.event_id.clone()))
    }

    /// Those that follow the event `after`, earliest first.
    pub async fn events(&self, stack: &str, after: Option<&str>) -> Result<Vec<StackEvent>, Fault> {
        let (mut events, mut paging) = (Vec::new(), Paging::default());
        'pages: loop {
            let call = self.cloudformation().describe_stack_events().stack_name(stack);
            let call = call.set_next_token(paging.token.clone());
            let page = self.caller(None).send("DescribeStackEvents", call.send()).await?;
            for event in page.stack_events.into_iter().flatten() {
                if after.is_some() && event.event_id.as_deref() == after {
                    break 'pages;
                }
                events.push(StackEvent {
                    id: text(event.event_id),
                    resource: text(event.logical_resource_id),
                    is_of_stack: event.resource_type.as_deref() == Some("AWS::CloudFormation::Stack"),
                    status: text(event.resource_status),
                    reason: text(event.resource_status_reason),
                });
            }
            if !paging.follow("DescribeStackEvents", page.next_token)? {
                break;
            }
        }
        events.reverse();
        Ok(events)
    }

    /// Gives its id. If it fails, even the store goes, since that is still empty.
    pub async fn create_stack(
        &self,
        name: &str,
        template_url: &str,
        parameters: &BTreeMap<String, String>,
    ) -> Result<String, Fault> {
        let call = (self.cloudformation().create_stack().stack_name(name).template_url(template_url))
            .set_parameters(to_sdk(parameters))
            .capabilities(Capability::CapabilityIam)
            .client_request_token(unique_name())
            .retain_except_on_create(true);
        let reply = self.caller(None).send("CreateStack", call.send()).await?;
        reply.stack_id.ok_or_else(|| incomplete("CreateStack", "the stack's id"))
    }

    pub async fn delete_stack(&self, stack: &str) -> Result<(), Fault> {
        let call = self.cloudformation().delete_stack().stack_name(stack);
        self.caller(None).send("DeleteStack", call.send()).await.map(drop)
    }

    /// Gives its id.
    pub async fn create_change_set(
        &self,
        stack: &str,
        template_url: &str,
        parameters: &BTreeMap<String, String>,
    ) -> Result<String, Fault> {
        let name = unique_name();
        let call = (self.cloudformation().create_change_set().stack_name(stack).template_url(template_url))
            .set_parameters(to_sdk(parameters))
            .capabilities(Capability::CapabilityIam)
            .change_set_name(&name)
            .client_token(&name);
        let reply = self.caller(None).send("CreateChangeSet", call.send()).await?;
        reply.id.ok_or_else(|| incomplete("CreateChangeSet", "the change set's id"))
    }

    pub async fn change_set(&self, id: &str) -> Result<ChangeSet, Fault> {
        let (mut changes, mut paging) = (Vec::new(), Paging::default());
        loop {
            let call = self.cloudformation().describe_change_set().change_set_name(id);
            let call = call.set_next_token(paging.token.clone());
            let page = self.caller(None).send("DescribeChangeSet", call.send()).await?;
            match page.status {
                Some(ChangeSetStatus::CreateComplete) => {}
                Some(ChangeSetStatus::CreatePending | ChangeSetStatus::CreateInProgress) => {
                    return Ok(ChangeSet::Pending);
                }
                _ => return Ok(self.failed_change_set(id, text(page.status_reason)).await),
            }
            changes.extend(page.changes.into_iter().flatten().filter_map(|it| it.resource_change).map(change));
            if !paging.follow("DescribeChangeSet", page.next_token)? {
                return Ok(ChangeSet::Ready(changes));
            }
        }
    }

    /// One with nothing to do fails too, and only its words tell it apart.
    async fn failed_change_set(&self, id: &str, reason: String) -> ChangeSet {
        if reason.contains("didn't contain changes") || reason.contains("No updates are to be performed") {
            return ChangeSet::Empty;
        }
        let mut causes = self.failed_checks_of(self.cloudformation().describe_events().change_set_name(id)).await;
        causes.push(reason);
        ChangeSet::Failed(causes)
    }

    /// Each resource that failed a check before anything was made, with the reason. A stack's own events name none.
    pub async fn failed_checks(&self, stack: &str) -> Vec<String> {
        self.failed_checks_of(self.cloudformation().describe_events().stack_name(stack)).await
    }

    async fn failed_checks_of(&self, call: DescribeEventsFluentBuilder) -> Vec<String> {
        let reply = self.caller(None).send("DescribeEvents", call.send()).await.ok();
        let events = reply.and_then(|reply| reply.operation_events).into_iter().flatten();
        events.filter_map(|it| Some(format!("{}: {}", it.logical_resource_id?, it.validation_status_reason?))).collect()
    }

    pub async fn execute_change_set(&self, id: &str) -> Result<(), Fault> {
        let call = self.cloudformation().execute_change_set().change_set_name(id).retain_except_on_create(true);
        self.caller(None).send("ExecuteChangeSet", call.client_request_token(unique_name()).send()).await.map(drop)
    }

    pub async fn delete_change_set(&self, id: &str) -> Result<(), Fault> {
        let call = self.cloudformation().delete_change_set().change_set_name(id);
        self.caller(None).send("DeleteChangeSet", call.send()).await.map(drop)
    }
}

fn change(change: types::ResourceChange) -> ResourceChange {
    let effect = match (change.action, change.replacement) {
        (Some(ChangeAction::Add), _) => Effect::Adds,
        (Some(ChangeAction::Remove), _) => Effect::Removes,
        (_, Some(Replacement::True)) => Effect::Replaces,
        (_, Some(Replacement::Conditional)) => Effect::MayReplace,
        _ => Effect::Changes,
    };
    ResourceChange { resource: text(change.logical_resource_id), effect }
}

/// As a request's token, it lets the SDK repeat a call whose reply was lost.
fn unique_name() -> String {
    format!("gpusweep-{:016x}", fastrand::u64(..))
}
