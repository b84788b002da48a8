//! The steps that Step Functions runs: a plan, a sweep of each scope in its own invocation, and one report of them all.

use serde_json::{Value, json};

use super::event::SweepRequest;
use super::{Invocation, conclusion};
use crate::adapters::clock::WallClock;
use crate::domain::format::digest;
use crate::domain::policy::RuleFilter;
use crate::domain::report::{Gathered, Heading, Mode, Report};
use crate::domain::s3::S3Address;
use crate::domain::scope::Scope;
use crate::domain::time::Span;
use crate::engine::ports::Clock;
use crate::engine::records::fan_out::{self, RunPlan, ScopeResult};
use crate::engine::{Messages, Run, ScopeSet, each, sweep};
use crate::setup::Failure;

const READS_AT_ONCE: usize = 16;
/// Time for over 2,000 scopes that each take their whole 14 minutes. A step of an older plan is a replay.
const PLAN_LASTS: Span = Span::hours(12);

impl Invocation {
    pub async fn plan(&self, SweepRequest { dry_run, only }: &SweepRequest) -> Result<Value, Failure> {
        let (began_at, options) = (WallClock.now(), self.options(only, !dry_run)?);
        let (apply, scope_set) = (options.apply, self.setup.scope_set_for(options).await?);
        let (run_id, scopes) = (Run::new_id(began_at), scope_set.to_visit().len());
        let plan = RunPlan {
            began_at,
            apply,
            only: only.words(),
            scope_set,
            policy: self.policy_digest(),
            cost: self.setup.aws.cost(),
        };
        let list = fan_out::save_plan(&*self.store, &run_id, &plan).await?;
        let S3Address { bucket, key } = S3Address::parse(&list).map_err(Failure::CannotRun)?;
        Ok(json!({ "run_id": run_id, "scopes": scopes, "bucket": bucket, "key": key }))
    }

    pub async fn sweep_scope(&self, run_id: String, scope: Scope, dry_run: bool) -> Result<Value, Failure> {
        let (plan, only) = self.saved_plan(&run_id).await?;
        if !plan.scope_set.to_visit().contains(&scope) {
            let Scope { account, region } = scope;
            return Err(Failure::Usage(format!(
                "{account} {region} is not in the plan of {run_id}: pass a scope from its list"
            )));
        }
        if WallClock.now() - plan.began_at > PLAN_LASTS || fan_out::merged(&*self.store, &run_id).await?.is_some() {
            return Err(Failure::Usage(format!(
                "the run {run_id} is already merged, or over {PLAN_LASTS} old: begin a new one with the `plan` step"
            )));
        }
        let options = self.options(&only, plan.apply && !dry_run)?;
        let is_edited = plan.policy != self.policy_digest();
        let scope_set = if is_edited { self.setup.scope_set_for(options).await? } else { plan.scope_set };
        let slack = self.setup.slack_for(options, Some(&scope)).await?;
        if !fan_out::claim(&*self.store, &run_id, &scope).await? {
            return Ok(json!({ "saved": null }));
        }
        let run = Run {
            id: run_id.clone(),
            messages: Messages::shared(),
            ..self.setup.run_under(options, scope_set, slack.as_ref())
        };
        let mut gathered = self.sweep_if_still_covered(&run, &scope).await;
        gathered.notes.extend(slack.iter().flat_map(|slack| slack.take_notes()));
        let result = ScopeResult { applied: options.apply, cost: self.setup.aws.cost(), gathered };
        Ok(json!({ "saved": fan_out::save_result(&*self.store, &run_id, &scope, &result).await? }))
    }

    pub async fn merge(&self, run_id: String) -> Result<Value, Failure> {
        if let Some(reply) = fan_out::merged(&*self.store, &run_id).await? {
            return Ok(reply);
        }
        let (RunPlan { began_at, apply, scope_set, mut cost, .. }, only) = self.saved_plan(&run_id).await?;
        let visited = scope_set.to_visit();
        let results = each(&visited, READS_AT_ONCE, |scope| fan_out::result(&*self.store, &run_id, scope)).await;
        let mut gathered = Gathered { problems: scope_set.problems.clone(), ..Gathered::default() };
        let mut mode = if apply && visited.is_empty() { Mode::Apply } else { Mode::DryRun };
        for (scope, result) in visited.iter().zip(results) {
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
        if mode == Mode::Apply {
            let run = Run { deadline: Some(self.deadline), ..self.setup.run(Some(&*self.store), ScopeSet::default()) };
            sweep::maintain_index(&run).await;
        }
        let heading = Heading {
            run_id,
            mode,
            generated_at: began_at,
            scopes: &scope_set.swept(),
            policy: &self.setup.policy,
            only: &only,
        };
        let mut report = Report::new(heading, gathered);
        report.sweep_cost = Some(cost.plus(self.setup.aws.cost()));
        let (report, reply) = self.conclude(report, &only).await;
        // If that cannot be recorded, the run's metrics matter more than the chance of counting them twice.
        if fan_out::save_merged(&*self.store, &report.run_id, &reply).await.unwrap_or(true) {
            conclusion::publish(&report, &only);
            return Ok(reply);
        }
        Ok(fan_out::merged(&*self.store, &report.run_id).await?.unwrap_or(reply))
    }

    async fn sweep_if_still_covered<'a>(&self, run: &'a Run<'a>, scope: &'a Scope) -> Gathered {
        let Scope { account, region } = scope;
        if !run.scope_set.to_visit().contains(scope) {
            let problems = run.scope_set.problems.iter().filter(|problem| problem.account.as_ref() == Some(account));
            let notes =
                vec![format!("{account} {region} was planned, but was not swept: the policy has changed since.")];
            return Gathered { problems: problems.cloned().collect(), notes, ..Gathered::default() };
        }
        match self.setup.aws.enter(account).await {
            Ok(()) => sweep::sweep_scopes(run, std::slice::from_ref(scope)).await,
            Err(why) => Gathered { problems: vec![scope.problem(None, why)], ..Gathered::default() },
        }
    }

    /// Any difference only makes a scope list the accounts and regions again.
    fn policy_digest(&self) -> String {
        digest(format!("{:?}", self.setup.policy))
    }

    async fn saved_plan(&self, run_id: &str) -> Result<(RunPlan, RuleFilter), Failure> {
        let plan = fan_out::plan(&*self.store, run_id).await?;
        let plan = plan
            .ok_or_else(|| Failure::Usage(format!("the store has no plan for {run_id}: run the `plan` step first")))?;
        let only = RuleFilter::parse(&plan.only).map_err(Failure::CannotRun)?;
        Ok((plan, only))
    }
}
