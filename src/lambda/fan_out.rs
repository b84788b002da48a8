//! The steps that Step Functions runs: a plan, a sweep of each scope in its own invocation, and one report of them all.

use serde_json::{Value, json};

use super::Invocation;
use super::event::Orders;
use crate::adapters::clock::WallClock;
use crate::domain::estate::Scope;
use crate::domain::policy::Only;
use crate::domain::report::{Gathered, Heading, Mode, Report};
use crate::domain::s3::S3Address;
use crate::engine::ports::{Clock, Notify};
use crate::engine::records::fan_out::{self, RunPlan, ScopeResult};
use crate::engine::{Run, each, sweep};
use crate::setup::Failure;

const READS_AT_ONCE: usize = 16;

impl Invocation {
    pub async fn plan(&self, Orders { dry_run, only }: &Orders) -> Result<Value, Failure> {
        let (began_at, apply) = (WallClock.now(), self.orders(only, !dry_run)?.apply);
        let territory = self.setup.territory().await?;
        let (run_id, scopes) = (Run::new_id(began_at), territory.scopes.len());
        let plan = RunPlan { began_at, apply, only: only.words(), territory, cost: self.setup.aws.cost() };
        let list = fan_out::save_plan(&*self.store, &run_id, &plan).await?;
        let S3Address { bucket, key } = S3Address::parse(&list).map_err(Failure::CannotRun)?;
        Ok(json!({ "run_id": run_id, "scopes": scopes, "bucket": bucket, "key": key }))
    }

    pub async fn sweep_scope(&self, run_id: String, scope: Scope, dry_run: bool) -> Result<Value, Failure> {
        let (plan, only) = self.saved_plan(&run_id).await?;
        if !plan.territory.scopes.contains(&scope) {
            let Scope { account, region } = scope;
            return Err(Failure::Usage(format!(
                "{account} {region} is not in the plan of {run_id}: pass a scope from its list"
            )));
        }
        let orders = self.orders(&only, plan.apply && !dry_run)?;
        let slack = if orders.apply { self.setup.slack().await? } else { None };
        if !fan_out::claim(&*self.store, &run_id, &scope).await? {
            return Ok(json!({ "saved": null }));
        }
        let notify = slack.as_ref().map(|slack| slack as &dyn Notify);
        let run = Run { id: run_id.clone(), ..self.setup.run_under(orders, plan.territory, notify) };
        let mut gathered = match self.setup.aws.enter(&scope.account).await {
            Ok(()) => sweep::sweep_scopes(&run, std::slice::from_ref(&scope)).await,
            Err(why) => Gathered { problems: vec![scope.problem(None, why)], ..Gathered::default() },
        };
        gathered.notes.extend(slack.iter().flat_map(|slack| slack.take_notes()));
        let result = ScopeResult { applied: orders.apply, cost: self.setup.aws.cost(), gathered };
        Ok(json!({ "saved": fan_out::save_result(&*self.store, &run_id, &scope, &result).await? }))
    }

    pub async fn merge(&self, run_id: String) -> Result<Value, Failure> {
        let (RunPlan { began_at, apply, territory, mut cost, .. }, only) = self.saved_plan(&run_id).await?;
        let results =
            each(&territory.scopes, READS_AT_ONCE, |scope| fan_out::result(&*self.store, &run_id, scope)).await;
        let mut gathered = Gathered { problems: territory.problems.clone(), ..Gathered::default() };
        let mut mode = Mode::DryRun;
        for (scope, result) in territory.scopes.iter().zip(results) {
            // A scope that left no result may have acted before it died.
            if result.as_ref().ok().and_then(Option::as_ref).map_or(apply, |result| result.applied) {
                mode = Mode::Apply;
            }
            match result {
                Ok(Some(result)) => {
                    cost = cost.plus(result.cost);
                    gathered.append(result.gathered);
                }
                Ok(None) => {
                    gathered.problems.push(scope.problem(None, "its sweep saved no result: see the function's log"))
                }
                Err(error) => gathered.problems.push(scope.problem(None, error)),
            }
        }
        let heading =
            Heading { run_id, mode, generated_at: began_at, scopes: &territory.scopes, policy: &self.setup.policy };
        let mut report = Report::new(heading, gathered);
        report.sweep_cost = Some(cost.plus(self.setup.aws.cost()));
        Ok(self.conclude(report, &only).await)
    }

    async fn saved_plan(&self, run_id: &str) -> Result<(RunPlan, Only), Failure> {
        let plan = fan_out::plan(&*self.store, run_id).await?;
        let plan = plan
            .ok_or_else(|| Failure::Usage(format!("the store has no plan for {run_id}: run the `plan` step first")))?;
        let only = Only::parse(&plan.only).map_err(Failure::CannotRun)?;
        Ok((plan, only))
    }
}
