//! Finds one resource, and gathers all that is known of it.

use futures::future::join3;

use super::observe::{Focus, observe, observer};
use super::ports::Store;
use super::records::{StoreError, ended_savings, history, ledger, pause, presses};
use super::{Run, each, try_each};
use crate::domain::fetched::FaultKind;
use crate::domain::finding::Finding;
use crate::domain::history::Record;
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::judge::judge;
use crate::domain::kinds::{LedgerKind, Named};
use crate::domain::ledger::Ledger;
use crate::domain::plan::plan;
use crate::domain::press::Pressed;
use crate::domain::scope::{Problem, Scope};
use crate::domain::summary::{Summarizer, Summary};
use crate::domain::target::Target;
use crate::domain::time::Time;
use crate::domain::timeline;

const SCOPES_AT_ONCE: usize = 64;
const READS_AT_ONCE: usize = 64;

pub struct Explanation {
    pub target: Target,
    pub findings: Vec<Finding>,
    /// `None` if the resource is gone.
    pub estate: Option<Estate>,
    /// The latest records.
    pub history: Vec<Record>,
    pub has_more_history: bool,
    pub presses: Vec<Pressed>,
    /// When someone brought it back without gpusweep.
    pub restarts: Vec<Time>,
    pub problems: Vec<Problem>,
}

/// The resources that have this name, each with its scope, and the scopes that could not be asked.
pub async fn locate(run: &Run<'_>, scopes: &[Scope], named: &Named) -> (Vec<(Scope, Target)>, Vec<Problem>) {
    let places = scopes.iter().flat_map(|scope| named.targets().map(move |target| (scope, target)));
    let ask = async |(scope, target): (_, Target)| {
        (observer(target.kind).exists(&*run.cloud.observer(scope), scope, &target.id).await, scope, target)
    };
    // A role that was fitted to the policy may not look for the kinds that it has no rule for.
    let is_guess = |kind| named.may_be_tag && run.policy.rules.iter().all(|rule| rule.resource != kind);
    let (mut found, mut problems) = (Vec::new(), Vec::new());
    for (answer, scope, target) in each(places, SCOPES_AT_ONCE, ask).await {
        match answer {
            Ok(true) => found.push((scope.clone(), target)),
            Ok(false) => {}
            Err(fault) if run.scope_set.excuses(&scope.region, &fault) => {}
            Err(fault) if fault.kind == FaultKind::Refused && is_guess(target.kind) => {}
            Err(fault) => problems.push(scope.problem(None, fault)),
        }
    }
    (found, problems)
}

/// `scope` is where the resource is, if it still exists. If not, its history in each scope that `is_wanted` is shown.
pub async fn explain(
    run: &Run<'_>,
    scope: Option<&Scope>,
    target: &Target,
    is_wanted: impl Fn(&Scope) -> bool,
) -> Explanation {
    let mut explanation = Explanation {
        target: target.clone(),
        findings: Vec::new(),
        estate: None,
        history: Vec::new(),
        has_more_history: false,
        presses: Vec::new(),
        restarts: Vec::new(),
        problems: Vec::new(),
    };
    let (mut ledger, mut global_hold) = (Ledger::default(), None);
    if let Some(store) = run.store {
        let recall = async {
            let (latest, presses, pauses) = join3(
                history::latest(store, &target.id, run.clock.now()),
                presses::of_resource(store, &target.id),
                pause::read(store),
            )
            .await;
            (explanation.history, explanation.has_more_history) = latest?;
            explanation.presses = presses?;
            let pauses = pauses?;
            let is_meant = |own: &Scope| scope.map_or_else(|| is_wanted(own), |scope| own == scope);
            explanation
                .history
                .retain(|Record { finding, .. }| finding.resource == target.kind && is_meant(&finding.scope()));
            explanation
                .presses
                .retain(|pressed| pressed.kind.is_none_or(|kind| kind == target.kind) && is_meant(&pressed.scope));
            explanation.restarts = restarts(store, &explanation).await?;
            if let Some(scope) = scope {
                ledger = ledger::read(store, scope, LedgerKind::of(target.kind)).await?;
                run.sort_warnings(&mut ledger, scope, &pauses);
                global_hold = pauses.global_hold(scope, run.clock.now());
            }
            Ok::<_, StoreError>(())
        };
        if let Err(error) = recall.await {
            explanation.problems.push(Problem::general(error));
        }
    }
    if let Some(scope) = scope {
        let focus = Focus::Resources { targets: std::slice::from_ref(target), earlier: None };
        let request = run.request(scope, run.only, &ledger, focus);
        let mut estate = observe(&*run.cloud.observer(scope), request).await;
        let facts = request.facts(&estate);
        let own = judge(facts).into_iter().filter(|judged| judged.subject.target == *target).collect();
        explanation.findings =
            plan(facts, own, global_hold.as_ref()).items.into_iter().map(|item| item.judged.finding).collect();
        explanation.problems.append(&mut estate.problems);
        explanation.estate = Some(estate);
    }
    explanation
}

async fn restarts(
    store: &dyn Store,
    Explanation { history, presses, .. }: &Explanation,
) -> Result<Vec<Time>, StoreError> {
    let mut summarizer = Summarizer::default();
    history.iter().cloned().for_each(|record| summarizer.add(record));
    let operations = summarizer.finish(Summary::matters);
    let may_end = operations.iter().filter(|summary| summary.state_after.is_some());
    let ended = try_each(may_end, READS_AT_ONCE, async |it| ended_savings::of(store, &it.scope(), &it.operation).await);
    let ended = Vec::from_iter(ended.await?.into_iter().flatten());
    Ok(timeline::restarts(&operations, &ended, presses).map(|(_, at)| at).collect())
}
