//! `deploy` and `undeploy`. A deployment is planned, shown, and only then carried out.

mod agent;
mod before_stop;
mod carry_out;
mod concurrency;
mod first_sweep;
mod fit;
mod members;
mod plan;
mod removal;
mod stack;
mod template;
mod uploads;
mod wind_down;

use std::path::PathBuf;
use std::time::Duration;

use tokio::time::Instant;

pub use self::first_sweep::FirstSweep;
pub use self::plan::{Plan, Step};
pub use self::template::{Parameters, Settings};
use crate::adapters::aws::deployment::Stack;
use crate::adapters::aws::{Aws, Identity};
use crate::domain::fetched::Fault;
use crate::domain::policy::Policy;
use crate::setup::{self, Failure, Setup};

/// Long, since taking a function out of a VPC is slow.
const PATIENCE: Duration = Duration::from_mins(60);
const LONGEST_WAIT: Duration = Duration::from_secs(5);

pub struct Request {
    /// Where the policy is, if the stack is to have another.
    pub policy: Option<String>,
    pub settings: Settings,
    pub zip: PathBuf,
    pub agent: PathBuf,
}

/// Where progress and notes go as they arise.
pub trait Console {
    fn say(&self, line: &str);
    fn note(&self, text: &str);
}

/// One stack, in the caller's account and region.
pub struct Deployer<'a> {
    aws: Aws,
    pub stack_name: &'a str,
    caller: Identity,
    region: String,
    console: &'a dyn Console,
}

impl<'a> Deployer<'a> {
    pub async fn connect(stack_name: &'a str, region: Option<&str>, console: &'a dyn Console) -> Result<Self, Failure> {
        let aws = setup::connect_in(region).await?;
        let region =
            aws.region().ok_or_else(|| usage("no region is set: give the stack's with --region, or set AWS_REGION"))?;
        Ok(Self { caller: aws.identity().await?, aws, stack_name, region, console })
    }

    pub fn place(&self) -> String {
        format!("account {} in {}", self.caller.account, self.region)
    }

    /// For a look at the estate with the caller's own rights.
    pub fn setup(&self, settings: setup::Settings, policy: Policy) -> Result<Setup, Failure> {
        Setup::signed_in(self.aws.clone(), self.caller.clone(), settings, policy)
    }

    fn note_all(&self, notes: impl IntoIterator<Item = String>) {
        notes.into_iter().for_each(|note| self.console.note(&note));
    }
}

/// Polls, with a growing wait, until `look` gives something. `what` is the thing waited for.
async fn wait_for<T>(what: &str, mut look: impl AsyncFnMut() -> Result<Option<T>, Fault>) -> Result<T, Failure> {
    let (give_up_at, mut wait) = (Instant::now() + PATIENCE, Duration::from_millis(250));
    let lost =
        |why: &str| Failure::CannotRun(format!("{why}. CloudFormation carries on: follow {what} in its console"));
    while Instant::now() < give_up_at {
        if let Some(found) = look().await.map_err(|fault| lost(&fault.message))? {
            return Ok(found);
        }
        tokio::time::sleep(wait).await;
        wait = LONGEST_WAIT.min(wait * 2);
    }
    Err(lost("it has taken over an hour"))
}

fn output<'a>(stack: &'a Stack, name: &str) -> Result<&'a str, Failure> {
    let missing =
        || Failure::CannotRun(format!("the stack has no output {name}: deploy it from gpusweep's own template"));
    stack.outputs.get(name).map(String::as_str).ok_or_else(missing)
}

fn usage(why: impl Into<String>) -> Failure {
    Failure::Usage(why.into())
}

fn is_denied(fault: &Fault) -> bool {
    fault.code.starts_with("AccessDenied") || ["AuthFailure", "UnauthorizedOperation"].contains(&fault.code.as_str())
}
