//! Carries out a plan, in the order that leaves no sweep without a permission that it needs.

use super::plan::{Plan, Step};
use super::{Deployer, members, uploads};
use crate::adapters::aws::deployment::Stack;
use crate::domain::format::bytes;
use crate::setup::Failure;

pub struct Deployed {
    pub stack: Stack,
    /// Those of members, which do not stop the deployment.
    pub failures: Vec<String>,
}

impl Deployer<'_> {
    /// With `force`, a stack stops acting even if something cannot be brought back.
    pub async fn carry_out(&self, plan: &mut Plan, force: bool) -> Result<Deployed, Failure> {
        if !matches!(plan.step, Step::Keep(_)) {
            let size = plan.uploads.iter().map(|upload| upload.content.len()).sum::<usize>();
            self.console.say(&format!("Uploading {} to s3://{}", bytes(size as f64), plan.bucket.name));
            uploads::send(&plan.bucket, &plan.uploads).await?;
        }
        let deployed = match plan.stops_acting().map(|(stack, extent)| (stack.clone(), extent)) {
            Some((stack, extent)) => self.after_winding_down(&stack, extent, force, self.change(plan)).await?,
            None => self.change(plan).await?,
        };
        if plan.parameters.is_on("Apply") {
            self.note_pauses(&deployed.stack).await;
        }
        self.note_all(note_on_members(plan, &deployed.stack)?);
        Ok(deployed)
    }

    async fn change(&self, plan: &mut Plan) -> Result<Deployed, Failure> {
        let Plan { step, parameters, members, template_url, .. } = plan;
        let mut failures = Vec::new();
        let stack = match step {
            Step::Create { failed } => {
                if let Some(failed) = failed {
                    self.console.say("Deleting what the last try left");
                    self.delete(failed).await?;
                }
                self.console.say(&format!("Making {}", self.stack_name));
                self.create(template_url, parameters).await?
            }
            Step::Update(stack, preview) => {
                // Otherwise owners there would be warned of actions that then fail.
                if let Some(set) = members {
                    failures =
                        set.update(self, set.wanted_ahead(parameters, &stack.outputs)).await.unwrap_or_else(outdated);
                }
                self.console.say(&format!("Updating {}", self.stack_name));
                self.update(stack, preview).await?
            }
            Step::Keep(stack) => stack.clone(),
        };
        if let Some(set) = members {
            failures.extend(set.complete(self, set.wanted(parameters, &stack.outputs)).await.unwrap_or_else(outdated));
        }
        failures.sort();
        failures.dedup();
        Ok(Deployed { stack, failures })
    }
}

fn outdated(failure: Failure) -> Vec<String> {
    vec![format!("the members' StackSet is not up to date: {failure}")]
}

fn note_on_members(plan: &Plan, stack: &Stack) -> Result<Option<String>, Failure> {
    let place = match &plan.members {
        None if plan.parameters.is_on("ManyAccounts") => "each member account".to_owned(),
        Some(set) if !set.beyond.is_empty() => {
            format!("{}, which no StackSet can reach", Vec::from_iter(set.beyond.clone()).join(", "))
        }
        _ => return Ok(None),
    };
    let parameters = members::by_hand(&plan.parameters, &stack.outputs)?;
    Ok(Some(format!("in {place}, deploy infra/member.yaml yourself, with\n  {}", parameters.join("\n  "))))
}
