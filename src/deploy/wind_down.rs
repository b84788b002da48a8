//! Brings back what is owed, before the stack loses the right to do so.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;

use super::stack::failure;
use super::{Deployer, output};
use crate::adapters::aws::S3Store;
use crate::adapters::aws::deployment::Stack;
use crate::adapters::clock::WallClock;
use crate::adapters::environment::user;
use crate::domain::format::sample;
use crate::domain::pause::{Area, Pause};
use crate::domain::s3::S3Address;
use crate::domain::scope::{Problem, Scope};
use crate::domain::target::Target;
use crate::domain::time::Span;
use crate::engine::ports::{Clock, Store};
use crate::engine::records::pause;
use crate::engine::{each, wind_down};
use crate::setup::Failure;

/// An endpoint takes about a quarter of an hour to come back.
const PATIENCE: Duration = Duration::from_mins(30);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// It ends by itself if the command is killed.
const PAUSE: Span = Span::hours(2);
const REASON: &str = "the stack is being changed";
/// A new account runs 10 invocations at once.
pub const INVOCATIONS_AT_ONCE: usize = 8;

type Owed = Vec<(Scope, Vec<Target>)>;

/// Where the stack is about to lose the right to act.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Everywhere,
    OtherAccounts,
}

#[derive(Deserialize)]
struct Reply {
    errors: Vec<Problem>,
}

impl Deployer<'_> {
    /// In words, or `None` if nothing is owed.
    pub async fn owed(&self, stack: &Stack, extent: Extent) -> Result<Option<String>, Failure> {
        let owed = self.owed_in(&self.store(stack).await?, extent).await?;
        Ok((!owed.is_empty()).then(|| in_words(&owed)))
    }

    /// Says that a pause keeps the stack from acting. It says nothing if the caller may not read the store.
    pub(super) async fn note_pauses(&self, stack: &Stack) {
        let Ok(store) = self.store(stack).await else { return };
        let holds = pause::read(&store).await.unwrap_or_default().in_force(WallClock.now());
        self.note_all(
            holds.iter().map(Pause::hold).map(|hold| format!("{}. To lift that, {}", hold.detail, hold.lever)),
        );
    }

    /// Sweeps are paused until `then` has ended, so that none stops a machine in between.
    pub(super) async fn after_winding_down<T>(
        &self,
        stack: &Stack,
        extent: Extent,
        force: bool,
        then: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let store = self.store(stack).await?;
        let (own, problems) = match pause_everything(&store).await {
            Ok(own) => (own, self.bring_back(stack, &store, extent).await.unwrap_or_else(|why| vec![why.to_string()])),
            Err(why) => (None, vec![format!("sweeps could not be paused: {why}")]),
        };
        let result = if problems.is_empty() || force {
            self.note_all(problems.iter().map(|problem| format!("not brought back: {problem}")));
            then.await
        } else {
            let fix = "Mend that and try again, or give --force to go ahead and leave it as it is";
            Err(failure(&format!("not everything could be brought back, so the stack is unchanged. {fix}"), &problems))
        };
        if let Some(own) = own
            && let Err(why) = pause::change(&store, |switch| switch.lift(&own, WallClock.now())).await
        {
            self.console.note(&format!("sweeps stay paused for up to {PAUSE} ({why}): run gpusweep resume"));
        }
        result
    }

    async fn store(&self, stack: &Stack) -> Result<S3Store, Failure> {
        Ok(S3Store::open(&self.aws, &S3Address::parse(output(stack, "Store")?).map_err(Failure::CannotRun)?).await)
    }

    /// A cluster that a kubeconfig names is never the stack's.
    async fn owed_in(&self, store: &dyn Store, extent: Extent) -> Result<Owed, Failure> {
        let is_lost = |scope: &Scope| extent == Extent::Everywhere || scope.account != self.caller.account;
        Ok(wind_down::owed(store)
            .await?
            .into_iter()
            .filter(|(scope, _)| !scope.is_cluster() && is_lost(scope))
            .collect())
    }

    /// Gives a line for each thing that is not back. A scope that fails is not tried again, and holds up no other.
    async fn bring_back(&self, stack: &Stack, store: &dyn Store, extent: Extent) -> Result<Vec<String>, Failure> {
        let (function, give_up_at) = (output(stack, "FunctionName")?, Instant::now() + PATIENCE);
        let (mut failed, mut problems, mut wait) = (Vec::new(), Vec::new(), Duration::ZERO);
        loop {
            let mut owed = self.owed_in(store, extent).await?;
            owed.retain(|(scope, _)| !failed.contains(scope));
            if owed.is_empty() {
                return Ok(problems);
            }
            if Instant::now() > give_up_at {
                problems.push(format!("{}: still under way after half an hour", in_words(&owed)));
                return Ok(problems);
            }
            let verb = if wait.is_zero() { "Bringing back" } else { "Waiting for" };
            self.console.say(&format!("{verb} {}", in_words(&owed)));
            tokio::time::sleep(wait).await;
            wait = LONGEST_WAIT.min(wait * 2 + Duration::from_secs(1));
            let invoke = async |(scope, _): &(Scope, _)| {
                self.aws.invoke::<Reply>(function, &json!({ "step": "wind-down", "scope": scope })).await
            };
            for ((scope, targets), reply) in owed.iter().zip(each(&owed, INVOCATIONS_AT_ONCE, invoke).await) {
                let errors = reply.map(|reply| reply.errors).unwrap_or_else(|fault| {
                    // Every template that has this parameter comes with a function that has this step.
                    let is_old = !stack.parameters.contains_key("MemberStackSet");
                    let why = if is_old {
                        "its function is too old for this: upgrade the stack first"
                    } else {
                        &fault.message
                    };
                    vec![scope.problem(Some(&sample(targets.iter().map(|target| &target.id))), why)]
                });
                failed.extend((!errors.is_empty()).then(|| scope.clone()));
                problems.extend(BTreeSet::from_iter(errors.iter().map(Problem::to_string)));
            }
        }
    }
}

fn in_words(owed: &Owed) -> String {
    sample(owed.iter().flat_map(|(_, targets)| targets).map(|target| &target.id))
}

/// Gives the pause, unless someone else's covers everything already. One that a killed command left is taken over.
async fn pause_everything(store: &dyn Store) -> Result<Option<Pause>, Failure> {
    let (now, by) = (WallClock.now(), user().unwrap_or_else(|| "someone".to_owned()));
    let own =
        Pause { reason: Some(REASON.to_owned()), until: Some(now + PAUSE), ..Pause::new(Area::default(), now, &by) };
    let is_anothers = |other: &Pause| other.area == own.area && other.reason != own.reason;
    let (switch, is_ours) =
        pause::change(store, |switch| !switch.in_force(now).iter().any(is_anothers) && switch.pause(&own)).await?;
    Ok(switch.in_force(now).into_iter().find(|pause| is_ours && pause.area == own.area))
}
