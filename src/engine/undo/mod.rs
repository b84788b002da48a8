//! Takes back an action, or all the actions of a run. Pauses, keep tags and limits do not apply.

mod candidates;

pub use self::candidates::{Candidate, Obstacle, candidates};
use self::candidates::{Histories, reversal};
use super::Run;
use super::driver::{Clearance, Driven};
use super::observe::observer;
use super::ports::Store;
use super::records::ledger::{self, Acquired, Leased};
use super::records::{StoreError, history};
use super::session::Session;
use crate::domain::finding::Outcome;
use crate::domain::kinds::LedgerKind;
use crate::domain::kinds::operation::CallOff;
use crate::domain::ledger::Log;
use crate::domain::progress::Conclusion;
use crate::domain::scope::Scope;
use crate::domain::summary::{Summary, actions, in_order};
use crate::domain::time::Span;

const LEASE_TRIES: usize = 30;
const BETWEEN_TRIES: Span = Span::seconds(2);
/// How long to wait for one step back to end, where another has to follow it.
const BETWEEN_STEPS: Span = Span::minutes(3);

pub struct Undone {
    pub outcome: Outcome,
    pub note: String,
    /// Whether AWS is still at work, so that a later look may find it further on.
    is_waiting: bool,
    has_more_steps: bool,
}

/// Undoes `candidates`, which all belong to one ledger. Every resource is restored before anyone is told.
pub async fn undo<'a>(
    run: &'a Run<'a>,
    scope: &Scope,
    ledger_kind: LedgerKind,
    candidates: &[&Candidate],
) -> Result<Vec<Undone>, StoreError> {
    let all = |outcome, note| Ok(candidates.iter().map(|_| Undone::new(outcome, note)).collect());
    let (Some(store), Some(effectors)) = (run.store, run.effectors) else {
        return all(Outcome::Planned, "this is a dry run");
    };
    let Some(lease) = wait_for_lease(run, store, scope, ledger_kind).await? else {
        return all(Outcome::Failed, "a sweep holds the lease; try again in a few minutes");
    };
    let cloud = run.cloud.observer(scope);
    let mut session = Session::new(run, effectors, scope, run.only, &*cloud, lease);
    let mut results = Vec::new();
    let worked = run.unless_interrupted(Box::pin(reverse_all(&mut session, candidates, &mut results))).await;
    worked.unwrap_or(Ok(())).and(session.lease.release().await)?;
    let interrupted = || Undone::new(Outcome::Failed, "it was interrupted; run undo again");
    results.iter_mut().filter(|result| result.is_waiting && run.is_interrupted()).for_each(|own| *own = interrupted());
    results.resize_with(candidates.len(), interrupted);
    Ok(results)
}

async fn reverse_all(
    session: &mut Session<'_>,
    candidates: &[&Candidate],
    results: &mut Vec<Undone>,
) -> Result<(), StoreError> {
    let failed = |error: StoreError| Undone::new(Outcome::Failed, error.to_string());
    let run = session.run;
    let histories = histories(session, candidates).await?;
    let had_reservations = !session.lease.ledger.reserved.is_empty();
    session.adopt_reservations().await?;
    session.lease.ledger.reserved.clear();
    candidates.iter().for_each(|candidate| session.reserve(&candidate.finding, String::new()));
    let has_reservations = had_reservations || !session.lease.ledger.reserved.is_empty();
    if has_reservations {
        session.lease.save().await?;
    }
    session.waits = false;
    for (candidate, history) in candidates.iter().zip(&histories).take_while(|_| !run.is_interrupted()) {
        results.push(step_back(session, candidate, history).await.unwrap_or_else(failed));
    }
    if has_reservations {
        session.end_reservations().await?;
    }
    session.waits = true;
    let give_up_at = run.clock.now() + BETWEEN_STEPS;
    for ((candidate, history), result) in candidates.iter().zip(&histories).zip(results) {
        while result.is_waiting && !run.is_interrupted() {
            *result = step_back(session, candidate, history).await.unwrap_or_else(failed);
            if !result.has_more_steps || run.clock.now() > give_up_at {
                break;
            }
            session.lease.renew().await?;
            run.clock.sleep(BETWEEN_TRIES).await;
        }
        if result.is_waiting && result.has_more_steps {
            *result = Undone::new(
                Outcome::Failed,
                format!("{}, and an earlier action must wait for that; run undo again", result.note),
            );
        }
    }
    session.flush_outbox(true).await
}

/// Each candidate's operations, now that the lease is ours. A sweep may have acted while the user made up their mind.
async fn histories(session: &mut Session<'_>, candidates: &[&Candidate]) -> Result<Vec<Vec<Summary>>, StoreError> {
    let before_the_lease = session.lease.ledger.serial.wrapping_sub(1);
    if candidates.iter().all(|candidate| candidate.as_of == Some(before_the_lease)) {
        return Ok(candidates.iter().map(|candidate| candidate.history.clone()).collect());
    }
    let ids = candidates.iter().map(|candidate| candidate.finding.id.as_str()).collect();
    let mut found = session.lease.hold_during(Histories::of_ids(session.store, &ids)).await?.by_resource;
    let own = |candidate: &&Candidate| found.remove(&(session.scope.clone(), candidate.finding.target()));
    Ok(candidates.iter().map(own).map(Option::unwrap_or_default).collect())
}

/// Goes back as far as it can now. The first pass, which does not wait, also tries afresh an earlier undo that has failed.
async fn step_back(
    session: &mut Session<'_>,
    candidate: &Candidate,
    history: &[Summary],
) -> Result<Undone, StoreError> {
    let finding = &candidate.finding;
    let mut last = Undone::new(Outcome::Done, "there is nothing left to undo");
    if let Some(progress) = session.lease.ledger.view().open_operation(&finding.target()).cloned() {
        let mut operation = history::operation(session.store, &progress).await?;
        let driven = session.take_over(&mut operation, Clearance::Withdrawn).await?;
        match &operation.undoes {
            // A wake is already doing what the undo would.
            None if progress.is_wake && (driven.is_open || driven.outcome == Outcome::Done) => {
                return Ok(Undone::of(driven, false));
            }
            Some(_) if !driven.is_open && driven.outcome != Outcome::Done && !session.waits => {}
            Some(undone) => {
                last = Undone::of(driven, *undone != candidate.operation);
                if last.outcome != Outcome::Done || !last.has_more_steps {
                    return Ok(last);
                }
            }
            None if !driven.is_open => last = Undone::new(Outcome::Done, driven.note),
            None if operation.effects().call_off == (CallOff::TurnsBack { is_sure: true }) => {
                return Ok(Undone::of(driven, progress.id != candidate.operation));
            }
            None => {
                let note = format!("{}, and that cannot be called off; run undo again in a minute", driven.note);
                return Ok(Undone { outcome: Outcome::Failed, note, ..Undone::of(driven, false) });
            }
        }
    }
    let since = session.lease.ledger.log.iter().flat_map(Log::recent_operations);
    let since = since.filter(|summary| summary.id == finding.id && summary.resource == finding.resource);
    let history = in_order(history.iter().chain(since).cloned().collect());
    let standing =
        Vec::from_iter(actions(&history).into_iter().filter(|action| !action.is_undone).map(|action| action.summary));
    let steps = standing.iter().position(|action| action.operation == candidate.operation).map_or(0, |place| place + 1);
    for action in &standing[..steps] {
        last = reverse(session, action, action.operation != candidate.operation).await?;
        // A machine that its owner has since stopped stays so, and can still be given its old type.
        let is_left_stopped = last.outcome == Outcome::Cancelled && action.ends_service && last.has_more_steps;
        if last.outcome != Outcome::Done && !is_left_stopped {
            break;
        }
    }
    Ok(last)
}

async fn reverse(session: &mut Session<'_>, action: &Summary, has_more_steps: bool) -> Result<Undone, StoreError> {
    let (Some(mut spec), finding) = reversal(session.store, action).await? else {
        return Ok(Undone::new(Outcome::Failed, Obstacle::Irreversible.to_string()));
    };
    let has_failed = action.has_concluded(Conclusion::Failed);
    if let Err(fault) =
        observer(finding.resource).update_reversal(session.cloud, &finding.id, &mut spec, has_failed).await
    {
        return Ok(Undone::new(Outcome::Failed, fault.message));
    }
    let mut operation = session.begin(finding, spec, String::new(), Some(action.operation.clone())).await?;
    Ok(Undone::of(session.drive(&mut operation, Clearance::Withdrawn).await?, has_more_steps))
}

async fn wait_for_lease<'a>(
    run: &Run<'a>,
    store: &'a dyn Store,
    scope: &Scope,
    ledger_kind: LedgerKind,
) -> Result<Option<Leased<'a>>, StoreError> {
    for tries in (0..LEASE_TRIES).take_while(|_| !run.is_interrupted()) {
        if let Acquired::Ours(lease) = ledger::acquire(store, run.clock, scope, ledger_kind, &run.id).await? {
            return Ok(Some(lease));
        }
        if tries == 0 {
            tracing::info!(region = scope.region, "waiting for a sweep to finish");
        }
        run.clock.sleep(BETWEEN_TRIES).await;
    }
    Ok(None)
}

impl Undone {
    fn new(outcome: Outcome, note: impl Into<String>) -> Self {
        Self { outcome, note: note.into(), is_waiting: false, has_more_steps: false }
    }

    fn of(Driven { outcome, note, is_open }: Driven, has_more_steps: bool) -> Self {
        Self { outcome, note, is_waiting: is_open && outcome == Outcome::Started, has_more_steps }
    }
}
