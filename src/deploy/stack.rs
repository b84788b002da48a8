//! Finds the stack, previews a change to it, and follows CloudFormation until it is done.

use super::template::Parameters;
use super::{Deployer, usage, wait_for};
use crate::adapters::aws::deployment::{ChangeSet, Effect, ResourceChange, Stack};
use crate::setup::Failure;

const STORE: &str = "StateBucket";

/// A change set that is ready to run.
pub struct Preview {
    pub id: String,
    pub changes: Vec<ResourceChange>,
}

impl Deployer<'_> {
    pub(super) async fn find_stack(&self) -> Result<Option<Stack>, Failure> {
        let name = self.stack_name;
        let Some(stack) = self.aws.stack(name).await? else { return Ok(None) };
        // The description alone would let in a stack made from member.yaml.
        if !stack.description.contains("gpusweep") || !stack.parameters.contains_key("CodeKey") {
            return Err(usage(format!("the stack {name} is not the sweeper's: choose another name with --stack NAME")));
        }
        if stack.is_busy() {
            return Err(Failure::CannotRun(format!("{name} is {}: try again when that has ended", stack.status)));
        }
        Ok(Some(stack))
    }

    /// `None` if nothing would change.
    pub(super) async fn preview(
        &self,
        stack: &Stack,
        template_url: &str,
        parameters: &Parameters,
    ) -> Result<Option<Preview>, Failure> {
        let id = self.aws.create_change_set(&stack.id, template_url, &parameters.0).await?;
        let look = async || Ok(Some(self.aws.change_set(&id).await?).filter(|it| !matches!(it, ChangeSet::Pending)));
        let loses_store =
            |it: &ResourceChange| it.resource == STORE && matches!(it.effect, Effect::Replaces | Effect::Removes);
        let outcome = match wait_for("the change set", look).await? {
            ChangeSet::Ready(changes) if changes.iter().any(loses_store) => Err(Failure::CannotRun(format!(
                "this would replace {STORE}, and with it every warning and undo record. The stack was made from an \
                 edited template: make the same edit to infra/template.yaml, and deploy that with the AWS CLI"
            ))),
            ChangeSet::Ready(changes) => return Ok(Some(Preview { id, changes })),
            ChangeSet::Failed(causes) => Err(failure("CloudFormation refuses this change", &causes)),
            ChangeSet::Empty | ChangeSet::Pending => Ok(None),
        };
        self.discard(&id).await;
        outcome
    }

    /// One that is left behind does no harm, and goes with the next update.
    pub(super) async fn discard(&self, change_set: &str) {
        let _ = self.aws.delete_change_set(change_set).await;
    }

    pub(super) async fn create(&self, template_url: &str, parameters: &Parameters) -> Result<Stack, Failure> {
        let id = self.aws.create_stack(self.stack_name, template_url, &parameters.0).await?;
        self.follow(&id, None, "CREATE_COMPLETE").await
    }

    pub(super) async fn update(&self, stack: &Stack, preview: &Preview) -> Result<Stack, Failure> {
        let last = self.aws.last_event(&stack.id).await?;
        self.aws.execute_change_set(&preview.id).await?;
        self.follow(&stack.id, last, "UPDATE_COMPLETE").await
    }

    pub(super) async fn delete(&self, stack: &Stack) -> Result<(), Failure> {
        let last = self.aws.last_event(&stack.id).await?;
        self.aws.delete_stack(&stack.id).await?;
        self.follow(&stack.id, last, "DELETE_COMPLETE").await.map(drop)
    }

    /// Tells of each resource as it is done. `last` is the latest event from before.
    async fn follow(&self, id: &str, mut last: Option<String>, wanted: &str) -> Result<Stack, Failure> {
        let (mut causes, mut of_stack, mut has_begun) = (Vec::new(), Vec::new(), false);
        let look = async || {
            // Read first, so that the events of a stack that has ended are whole.
            let stack = self.aws.stack(id).await?;
            // The status can still be that of the update before, until an event shows that this one has begun.
            let is_current = has_begun || stack.as_ref().is_some_and(|it| it.status == "DELETE_COMPLETE");
            for event in self.aws.events(id, last.as_deref()).await? {
                has_begun = true;
                let is_rollback = event.is_of_stack && event.status.ends_with("ROLLBACK_IN_PROGRESS");
                if event.is_cause_of_failure() || is_rollback {
                    let list = if event.is_of_stack { &mut of_stack } else { &mut causes };
                    list.push(format!("{}: {}", event.resource, event.reason));
                }
                if !event.is_of_stack && !event.status.ends_with("_IN_PROGRESS") {
                    self.console.say(&format!("  {} {}", event.status, event.resource));
                } else if is_rollback {
                    self.console.say("  Rolling back");
                }
                last = Some(event.id);
            }
            Ok(stack.filter(|stack| is_current && !stack.is_busy()))
        };
        let stack = wait_for(self.stack_name, look).await?;
        if stack.status == wanted {
            // An update succeeds even if what it replaced cannot be deleted.
            self.note_all(causes.iter().map(|cause| format!("CloudFormation left behind {cause}")));
            return Ok(stack);
        }
        if causes.is_empty() {
            causes = [self.aws.failed_checks(id).await, of_stack].concat();
        }
        Err(failure(&format!("{} ended as {}", self.stack_name, stack.status), &causes))
    }
}

pub fn failure(what: &str, causes: &[String]) -> Failure {
    Failure::CannotRun(causes.iter().fold(what.to_owned(), |text, cause| format!("{text}\n  {cause}")))
}
