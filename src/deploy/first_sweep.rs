//! A dry run by the function that has just been deployed, which shows that its role and its policy work.

use serde::Deserialize;
use serde_json::json;

use super::wind_down::INVOCATIONS_AT_ONCE;
use super::{Deployer, is_denied, output};
use crate::adapters::aws::deployment::Stack;
use crate::domain::fetched::Fault;
use crate::domain::report::Totals;
use crate::domain::s3::S3Address;
use crate::domain::scope::Scope;
use crate::engine::each;
use crate::engine::ports::Stored;
use crate::setup::Failure;

#[derive(Deserialize)]
pub struct FirstSweep {
    pub errors: usize,
    pub findings: usize,
    pub totals: Totals,
    /// Where its report is, as a page.
    pub page: Option<String>,
}

#[derive(Deserialize)]
struct Planned {
    run_id: String,
    #[serde(flatten)]
    scopes: S3Address,
}

impl Deployer<'_> {
    /// `None` if the caller may not run it.
    pub async fn first_sweep(&self, stack: &Stack) -> Result<Option<FirstSweep>, Failure> {
        let function = output(stack, "FunctionName")?;
        let swept = match stack.outputs.contains_key("StateMachineArn") {
            true => self.sweep_in_steps(function).await,
            false => self.aws.invoke(function, &json!({ "dry_run": true, "digest": false })).await,
        };
        match swept {
            Err(fault) if is_denied(&fault) => {
                self.console.note(&format!("the first sweep is left to the schedule, within 15 minutes: {fault}"));
                Ok(None)
            }
            swept => Ok(Some(swept?)),
        }
    }

    /// As the state machine would, since one invocation is too short for an organization.
    async fn sweep_in_steps(&self, function: &str) -> Result<FirstSweep, Fault> {
        let Planned { run_id, scopes } = self.aws.invoke(function, &json!({ "step": "plan", "dry_run": true })).await?;
        let list = self.aws.object(&scopes, Stored::LARGEST).await?.unwrap_or_default();
        let list: Vec<Scope> = serde_json::from_slice(&list)
            .map_err(|error| Fault::unanswered(format!("cannot read {scopes}: {error}")))?;
        let run_id = &run_id;
        let sweep = async |scope: Scope| {
            let event = json!({ "step": "scope", "run_id": run_id, "scope": scope });
            // The merge names a scope that left no result.
            let _ = self.aws.invoke::<serde::de::IgnoredAny>(function, &event).await;
        };
        each(list, INVOCATIONS_AT_ONCE, sweep).await;
        self.aws.invoke(function, &json!({ "step": "merge", "run_id": run_id, "digest": false })).await
    }
}
