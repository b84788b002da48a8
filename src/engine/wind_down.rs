//! Before gpusweep is switched off: takes back what is part-way, and starts now whatever is owed a wake.

use strum::VariantArray;

use super::driver::Clearance;
use super::ports::Store;
use super::records::{StoreError, history, ledger};
use super::session::Session;
use super::undo::{self, Candidate};
use super::{Run, try_each};
use crate::domain::entries::OwedUndo;
use crate::domain::finding::Outcome;
use crate::domain::kinds::LedgerKind;
use crate::domain::scope::{Problem, Scope};
use crate::domain::target::Target;

const READS_AT_ONCE: usize = 16;

/// What only a later sweep would bring back, in each scope that has any.
pub async fn owed(store: &dyn Store) -> Result<Vec<(Scope, Vec<Target>)>, StoreError> {
    let read = async |scope: Scope| Ok((ledger::read_both(store, &scope).await?.owed(), scope));
    let all = try_each(ledger::scopes(store).await?, READS_AT_ONCE, read).await?;
    Ok(all.into_iter().filter(|(owed, _)| !owed.is_empty()).map(|(owed, scope)| (scope, owed)).collect())
}

/// Goes as far as it can now, and gives what has failed. What is merely slow is still owed, for another call.
pub async fn wind_down(run: &Run<'_>, store: &dyn Store, scope: &Scope) -> Result<Vec<Problem>, StoreError> {
    let mut problems = Vec::new();
    for ledger_kind in LedgerKind::VARIANTS.iter().copied() {
        if ledger::read(store, scope, ledger_kind).await?.owed().is_empty() {
            continue;
        }
        problems.extend(run.under_lease(store, scope, ledger_kind, note_open_actions).await?);
        let (settled, failed) = take_back(run, store, scope, ledger_kind).await?;
        problems.extend(failed);
        let rest = async |session: &mut Session<'_>| {
            settled.iter().for_each(|target| session.lease.ledger.entry_mut(target).owed_undo = None);
            restore(session).await
        };
        problems.extend(run.under_lease(store, scope, ledger_kind, rest).await?);
    }
    Ok(problems)
}

/// Makes the undos that are owed. Gives the resources that are no longer owed one, and the failures.
async fn take_back(
    run: &Run<'_>,
    store: &dyn Store,
    scope: &Scope,
    ledger_kind: LedgerKind,
) -> Result<(Vec<Target>, Vec<Problem>), StoreError> {
    let (mut actions, mut settled, mut failed) = (Vec::new(), Vec::new(), Vec::new());
    for (target, owed) in ledger::read(store, scope, ledger_kind).await?.resources.owed_undos() {
        let found = undo::candidates(store, &target.id).await?;
        match found.into_iter().find(|it| it.operation == owed.operation && it.prospect.is_ok()) {
            Some(action) => actions.push(action),
            None => settled.push(target),
        }
    }
    if actions.is_empty() {
        return Ok((settled, failed));
    }
    let undone = undo::undo(run, scope, ledger_kind, &Vec::from_iter(&actions)).await?;
    let ledger = ledger::read(store, scope, ledger_kind).await?;
    for (Candidate { finding, .. }, undone) in actions.iter().zip(undone) {
        match undone.outcome {
            _ if ledger.view().open_operation(&finding.target()).is_some() || ledger.lease.is_some() => {}
            Outcome::Failed => failed.push(scope.problem(Some(&finding.id), undone.note)),
            _ => settled.push(finding.target()),
        }
    }
    Ok((settled, failed))
}

async fn note_open_actions(session: &mut Session<'_>) -> Result<(), StoreError> {
    for progress in session.lease.ledger.operations.clone() {
        if history::operation(session.store, &progress).await?.is_action() {
            let owed = OwedUndo { operation: progress.id, at: session.run.clock.now() };
            session.lease.ledger.entry_mut(&progress.target).owed_undo = Some(Box::new(owed));
        }
    }
    Ok(())
}

async fn restore(session: &mut Session<'_>) -> Result<(), StoreError> {
    // A sweep may have held the lease until just now.
    note_open_actions(session).await?;
    for progress in session.lease.ledger.operations.clone() {
        let mut operation = history::operation(session.store, &progress).await?;
        operation.spec.hurry();
        session.take_over(&mut operation, Clearance::Withdrawn).await?;
    }
    session.wake_those(|_| true).await?;
    session.follow_wakes().await?;
    session.flush_outbox(true).await
}
