//! Captures: an estate saved once, and judged later by any policy with no access to AWS.

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::observe::{Focus, Lookback, ObserveRequest, observe, observer};
use super::sweep::gather;
use super::{Run, each, progress};
use crate::domain::backtest::{Depth, history_start};
use crate::domain::kind::Kind;
use crate::domain::kinds::LedgerKind;
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::judge::{Facts, judge};
use crate::domain::ledger::Ledger;
use crate::domain::plan::plan;
use crate::domain::policy::{Policy, RuleFilter};
use crate::domain::report::{Gathered, Heading, Mode, Report};
use crate::domain::scope::{Problem, Scope};
use crate::domain::time::Time;

const SCOPES_AT_ONCE: usize = 40;

#[derive(Debug, Serialize, Deserialize)]
pub struct Capture {
    pub captured_at: Time,
    pub estates: Vec<Estate>,
    /// Accounts that could not be opened, and so have no estate.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
}

/// With `depth`, it holds enough history for a backtest too.
pub async fn capture(run: &Run<'_>, depth: Option<Depth>) -> Capture {
    let (now, ledger, scopes) = (run.clock.now(), Ledger::default(), run.scope_set.swept());
    let observe_scope = async |scope| {
        let request = ObserveRequest { now, ..run.request(scope, run.only, &ledger, Focus::Capture) };
        let cloud = run.cloud.observer(scope);
        let mut estate = observe(&*cloud, request).await;
        for &kind in Kind::VARIANTS {
            if let Some(depth) = depth.filter(|_| estate.could_hold(kind)) {
                let lookback = Lookback::buckets_from(history_start(depth, run.policy, kind, now));
                observer(kind).read_history(&*cloud, request, lookback, &mut estate).await;
            }
        }
        estate
    };
    progress::begin("reading", scopes.len());
    let estates = each(&scopes, SCOPES_AT_ONCE, |scope| progress::step(observe_scope(scope))).await;
    Capture { captured_at: now, estates, problems: run.scope_set.problems.clone() }
}

/// Judges and plans as of the moment of capture, with no memory of earlier sweeps.
pub fn sweep(capture: &Capture, policy: &Policy, only: &RuleFilter) -> Report {
    let ledger = Ledger::default();
    let mut parts = vec![Gathered { problems: capture.problems.clone(), ..Gathered::default() }];
    for estate in &capture.estates {
        parts.push(Gathered { matched: estate.matched(policy), ..Gathered::default() });
        for (_, only) in LedgerKind::under(only).filter(|(_, only)| only.rules(policy).next().is_some()) {
            let facts = Facts { estate, policy, only: &only, ledger: ledger.view(), now: estate.observed_at };
            parts.push(gather(plan(facts, judge(facts), None), facts, None));
            let absent = facts.rules().filter(|rule| !estate.has_tried(rule.resource));
            let problems = absent.map(|rule| estate.lacks(rule.resource));
            parts.push(Gathered { problems: problems.collect(), ..Gathered::default() });
        }
    }
    let scopes: Vec<Scope> = capture.estates.iter().map(|estate| estate.scope.clone()).collect();
    let at = capture.captured_at;
    let heading =
        Heading { run_id: Run::new_id(at), mode: Mode::DryRun, generated_at: at, scopes: &scopes, policy, only };
    Report::new(heading, parts.into_iter().collect())
}
