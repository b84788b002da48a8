//! The step that `undeploy` and `Apply=false` ask for. Only the function can reach every account and cluster.

use serde_json::{Value, json};

use super::Invocation;
use crate::adapters::clock::WallClock;
use crate::adapters::environment::is_on;
use crate::domain::policy::RuleFilter;
use crate::domain::scope::Scope;
use crate::engine::ports::Clock;
use crate::engine::records::pause;
use crate::engine::{ScopeSet, wind_down};
use crate::setup::Failure;
use crate::setup::sweeping::SweepOptions;

impl Invocation {
    pub async fn wind_down(&self, scope: &Scope) -> Result<Value, Failure> {
        let store = &*self.store;
        // The right to invoke the function is not enough to start every machine: it takes the right to pause too.
        if !is_on("GPUSWEEP_APPLY") || pause::global_hold(store, scope, WallClock.now()).await?.is_none() {
            return Err(Failure::Usage(
                "`wind-down` needs a function that may act, and sweeps that are paused: run gpusweep pause".to_owned(),
            ));
        }
        self.setup.aws.enter(&scope.account).await.map_err(Failure::CannotRun)?;
        let slack = self.setup.slack().await.inspect_err(|why| tracing::warn!("Slack will not hear of this: {why}"));
        let slack = slack.unwrap_or_default();
        let (only, deadline) = (RuleFilter::ALL, Some(self.deadline));
        let options = SweepOptions { only, store: Some(store), apply: true, deadline, interrupt: None };
        let run = self.setup.run_under(options, ScopeSet::default(), slack.as_ref());
        Ok(json!({ "errors": wind_down::wind_down(&run, store, scope).await? }))
    }
}
