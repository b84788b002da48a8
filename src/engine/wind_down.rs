//! Before gpusweep is switched off: takes back what is part-way, and starts now whatever is owed a wake.

use strum::VariantArray;

use super::driver::Clearance;
use super::ports::Store;
use super::records::{StoreError, history, ledger};
use super::session::Session;
use super::undo::{self, Candidate};
use super::{Run, each};
use crate::domain::finding::Outcome;
use crate::domain::kinds::LedgerKind;
use crate::domain::scope::{Problem, Scope};
use crate::domain::target::Target;

const READS_AT_ONCE: usize = 16;

/// What only a later sweep would bring back, in each scope that has any.
pub async fn owed(store: &dyn Store) -> Result<Vec<(Scope, Vec<Target>)>, StoreError> {
    let read = async |scope: Scope| Ok((ledger::read_both(store, &scope).await?.owed(), scope));
    let all = each(ledger::scopes(store).await?, READS_AT_ONCE, read).await.into_iter();
    let all = all.collect::<Result<Vec<_>, StoreError>>()?;
    Ok(all.into_iter().filter(|(owed, _)| !owed.is_empty()).map(|(owed, scope)| (scope, owed)).collect())
}

/// Goes as far as it can now, and gives what has failed. What is merely slow is still owed, for another call.
pub async fn wind_down<'a>(run: &'a Run<'a>, store: &'a dyn Store, scope: &Scope) -> Result<Vec<Problem>, StoreError> {
    let mut problems = Vec::new();
    for ledger_kind in LedgerKind::VARIANTS {
        let actions = open_actions(store, scope, *ledger_kind).await?;
        let undone = match actions.as_slice() {
            [] => Vec::new(),
            actions => undo::undo(run, scope, *ledger_kind, &Vec::from_iter(actions)).await?,
        };
        let ledger = ledger::read(store, scope, *ledger_kind).await?;
        for (Candidate { finding, .. }, undone) in actions.iter().zip(undone) {
            if undone.outcome == Outcome::Failed && ledger.view().open_operation(&finding.target()).is_none() {
                problems.push(scope.problem(Some(&finding.id), undone.note));
            }
        }
        if !ledger.owed().is_empty() {
            problems.extend(restore(run, store, scope, *ledger_kind).await?);
        }
    }
    Ok(problems)
}

async fn open_actions(store: &dyn Store, scope: &Scope, ledger_kind: LedgerKind) -> Result<Vec<Candidate>, StoreError> {
    let mut actions = Vec::new();
    for open in ledger::read(store, scope, ledger_kind).await?.operations {
        // An undo or a wake that is open would have the action before it found in its place.
        let found = undo::candidates(store, &open.target.id).await?;
        actions.extend(found.into_iter().filter(|it| it.operation == open.id && it.prospect.is_ok()));
    }
    Ok(actions)
}

async fn restore<'a>(
    run: &'a Run<'a>,
    store: &'a dyn Store,
    scope: &Scope,
    ledger_kind: LedgerKind,
) -> Result<Vec<Problem>, StoreError> {
    let Some(effectors) = run.effectors else { return Ok(Vec::new()) };
    let Some(lease) = undo::wait_for_lease(run, store, scope, ledger_kind).await? else { return Ok(Vec::new()) };
    let cloud = run.cloud.observer(scope);
    let mut session = Session::new(run, effectors, scope, run.only, &*cloud, lease);
    let work = async {
        for progress in session.lease.ledger.operations.clone() {
            let mut operation = history::operation(store, &progress).await?;
            // An action that ended here would not be taken back.
            if !operation.is_action() {
                operation.spec.hurry();
                session.take_over(&mut operation, Clearance::Withdrawn).await?;
            }
        }
        session.wake_those(|_| true).await?;
        session.follow_wakes().await?;
        session.flush_outbox(true).await
    };
    Box::pin(work).await.and(session.lease.release().await)?;
    Ok(session.problems)
}
