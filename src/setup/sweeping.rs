//! Runs a sweep on the real world, and saves its report.

use super::{Failure, Setup};
use crate::adapters::clock::WallClock;
use crate::adapters::slack::Slack;
use crate::domain::policy::RuleFilter;
use crate::domain::report::Report;
use crate::domain::scope::{Problem, Scope};
use crate::domain::time::Time;
use crate::engine::ports::{Clock, Notify, Store};
use crate::engine::records::reports;
use crate::engine::{Effectors, Interrupt, Run, ScopeSet, each, leftovers, sweep, wakes};
use crate::report;
use crate::report::{Format, Layout};

const SCOPES_AT_ONCE: usize = 16;

#[derive(Clone, Copy)]
pub struct SweepOptions<'a> {
    pub only: &'a RuleFilter,
    pub store: Option<&'a dyn Store>,
    pub apply: bool,
    /// When the process will be killed.
    pub deadline: Option<Time>,
    pub interrupt: Option<&'a Interrupt>,
}

impl Setup {
    pub async fn sweep(&self, options: SweepOptions<'_>) -> Result<Report, Failure> {
        let slack = self.slack_for(options, None).await?;
        let scope_set = self.scope_set_for(options).await?;
        tracing::info!("{} {}", if options.apply { "sweeping" } else { "dry run of" }, scope_set.in_words());
        let run = self.run_under(options, scope_set, slack.as_ref());
        let mut report = sweep::sweep(&run).await;
        report.notes.extend(slack.iter().flat_map(|slack| slack.take_notes()));
        report.sweep_cost = Some(self.aws.cost());
        Ok(report)
    }

    /// A sweep that cannot reach owners does not run. It still makes the wakes that are due, in `only` or in every scope.
    pub async fn slack_for(&self, options: SweepOptions<'_>, only: Option<&Scope>) -> Result<Option<Slack>, Failure> {
        let slack = if options.apply { self.slack().await } else { Ok(None) };
        if slack.is_err()
            && let Ok(scope_set) = self.scope_set_for(options).await
        {
            let scopes = only.map_or_else(|| scope_set.to_visit(), |scope| vec![scope.clone()]);
            let run = self.run_under(options, scope_set, None);
            each(&scopes, SCOPES_AT_ONCE, |scope| wakes::alone(&run, scope)).await;
        }
        slack
    }

    /// The policy's scopes and, for a sweep that acts, any that it has left with work unfinished.
    pub async fn scope_set_for(&self, options: SweepOptions<'_>) -> Result<ScopeSet, Failure> {
        let mut scope_set = self.scope_set().await?;
        let Some(store) = options.store.filter(|_| options.apply) else { return Ok(scope_set) };
        let swept = scope_set.swept();
        let has_failed =
            |scope: &Scope| scope_set.problems.iter().any(|problem| problem.account.as_ref() == Some(&scope.account));
        let is_left_out = |scope: &Scope| self.settings.allows(scope) && !swept.contains(scope) && !has_failed(scope);
        let (found, errors) = leftovers::find(store, &self.policy_source(), WallClock.now(), is_left_out).await;
        scope_set.problems.extend(errors.into_iter().map(Problem::general));
        for (scope, ids) in found {
            match self.aws.enter(&scope.account).await {
                Ok(()) => scope_set.leftovers.push(scope),
                Err(why) => scope_set.problems.extend(ids.iter().map(|id| {
                    scope.problem(
                        Some(id),
                        format!("its account has left the policy, and what was begun on it cannot be finished: {why}"),
                    )
                })),
            }
        }
        Ok(scope_set)
    }

    pub fn run_under<'a>(
        &'a self,
        options: SweepOptions<'a>,
        scope_set: ScopeSet,
        slack: Option<&'a Slack>,
    ) -> Run<'a> {
        let slack = slack.map(|slack| slack as &dyn Notify);
        Run {
            effectors: options.apply.then_some(Effectors { actors: &self.aws, slack }),
            only: options.only,
            deadline: options.deadline,
            interrupt: options.interrupt.cloned(),
            ..self.run(options.store, scope_set)
        }
    }
}

/// Returns where it was saved. A failure becomes one of the report's errors.
pub async fn save(store: &dyn Store, report: &mut Report, format: Format) -> Option<String> {
    let (extension, bytes) = match format {
        Format::Html => {
            let mut page = Vec::new();
            ("html", report::write(&mut page, report, format, Layout::PLAIN).map(|()| page))
        }
        _ => ("json", serde_json::to_vec(report).map_err(Into::into)),
    };
    let saved = match bytes {
        Ok(bytes) => reports::write(store, report, extension, &bytes).await.map_err(|error| error.to_string()),
        Err(error) => Err(format!("the report could not be written as {extension}: {error}")),
    };
    saved.map_err(|why| report.add_error(Problem::general(why))).ok()
}
