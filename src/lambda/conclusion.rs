//! The end of a scheduled sweep: its saved reports, its digest, its metrics and its response.

use serde_json::{Value, json};

use super::{Invocation, metrics};
use crate::adapters::clock::WallClock;
use crate::adapters::environment::variable;
use crate::domain::finding::Outcome;
use crate::domain::policy::RuleFilter;
use crate::domain::report::{Mode, Report};
use crate::domain::scope::Problem;
use crate::engine::ports::Clock;
use crate::engine::records::digest;
use crate::engine::{TIME_TO_ACT, trend};
use crate::report::Format;
use crate::setup;
use crate::setup::sweeping;

/// Enough to follow a sweep. The report has the rest.
const MOST_FINDINGS_LOGGED: usize = 1000;

impl Invocation {
    /// Returns the report as it ended, and the response.
    pub async fn conclude(&self, mut report: Report, only: &RuleFilter) -> (Report, Value) {
        match setup::grid(variable(setup::GRID).as_deref()).await {
            Ok(grid) => grid.iter().for_each(|grid| report.advise_hours(grid)),
            Err(failure) => report.notes.push(format!("The cleanest hours are not named: {failure}.")),
        }
        let saved_at = sweeping::save(&*self.store, &mut report, Format::Json).await;
        let page = sweeping::save(&*self.store, &mut report, Format::Html).await;
        trend::tally(&*self.store, &report, &self.setup.policy).await;
        if let Err(why) = self.send_digest(&report, only, page.as_deref().or(saved_at.as_deref())).await {
            report.add_error(Problem::general(why));
        }
        if report.mode == Mode::Apply && self.deadline - WallClock.now() >= TIME_TO_ACT {
            self.setup.announce_pauses(&*self.store).await;
        }
        // Findings stay in the saved report: a response is limited to 6 MB, and a state's to 256 KB.
        let Report { run_id, mode, complete, totals, errors, findings, .. } = &report;
        let reply = json!({
            "run_id": run_id,
            "mode": mode,
            "complete": complete,
            "errors": errors.len(),
            "findings": findings.len(),
            "totals": totals,
            "report": saved_at,
            "page": page,
        });
        (report, reply)
    }

    /// A sweep that is short of time leaves the digest to the next.
    async fn send_digest(&self, report: &Report, only: &RuleFilter, saved_at: Option<&str>) -> Result<(), String> {
        let has_rules = only.rules(&self.setup.policy).next().is_some();
        if !self.sends_digest || !has_rules || self.deadline - WallClock.now() < TIME_TO_ACT {
            return Ok(());
        }
        if report.mode == Mode::Apply {
            let sent = self.send_weekly(report, only, saved_at).await;
            return sent.map_err(|why| format!("the weekly digest was not delivered: {why}"));
        }
        let Some(slack) = self.setup.slack().await.map_err(|failure| failure.to_string())? else { return Ok(()) };
        let sent = digest::send_if_due(&*self.store, &slack, report, only, saved_at).await;
        slack.take_notes().iter().for_each(|note| tracing::warn!("{note}"));
        sent
    }
}

/// Once for each run, or its metrics would count twice.
pub fn publish(report: &Report, only: &RuleFilter) {
    log(report);
    metrics::publish(report, only, WallClock.now());
}

fn log(report: &Report) {
    let Report { run_id, mode, complete, totals, .. } = report;
    let stepped = report
        .findings
        .loose()
        .iter()
        .filter(|finding| !matches!(finding.outcome, Outcome::None | Outcome::Held | Outcome::Waiting));
    let (planned, taken): (Vec<_>, Vec<_>) = stepped.partition(|finding| finding.outcome == Outcome::Planned);
    for finding in taken.into_iter().chain(planned.into_iter().take(MOST_FINDINGS_LOGGED)) {
        tracing::info!(
            run_id,
            id = finding.id,
            account = finding.account,
            region = finding.region,
            rule = finding.rule,
            action = %finding.action,
            outcome = %finding.outcome,
            "{}",
            finding.reason
        );
    }
    for error in &report.errors {
        tracing::warn!(run_id, "{error}");
    }
    let (errors, findings) = (report.errors.len(), report.findings.len());
    tracing::info!(run_id, %mode, complete, errors, findings, reclaimable_monthly_usd = totals.reclaimable_monthly_usd, "sweep finished");
}
