//! Takes back an action, or all the actions of a run. Pauses, keep tags and limits do not apply.

use std::collections::BTreeSet;

use super::Run;
use super::driver::Clearance;
use super::ports::Store;
use super::records::ledger::{self, Acquired, Leased};
use super::records::{StoreError, history};
use super::session::Session;
use crate::domain::estate::Scope;
use crate::domain::fetched::Fault;
use crate::domain::finding::{Finding, Outcome};
use crate::domain::history::{Event, Record, last_deed};
use crate::domain::ledger::Book;
use crate::domain::operation::Work;
use crate::domain::operation::change_endpoint::ChangeEndpoint;
use crate::domain::s3::S3Address;
use crate::domain::time::{Span, Time};

const LEASE_TRIES: usize = 30;
const BETWEEN_TRIES: Span = Span::seconds(2);

/// An action that `undo` was asked about.
pub struct Candidate {
    pub finding: Finding,
    pub acted_at: Time,
    /// What undoing it will do, or why there is nothing to do.
    pub prospect: Result<String, Obstacle>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("another run's action on it is the latest")]
    Superseded,
    #[error("it is already undone")]
    AlreadyUndone,
    #[error("it cannot be undone: its bucket kept no versions")]
    Irreversible,
}

pub struct Undone {
    pub outcome: Outcome,
    pub note: String,
}

/// The latest action on each resource that `subject`, a resource's id or a run's, names.
pub async fn candidates(store: &dyn Store, subject: &str) -> Result<Vec<Candidate>, StoreError> {
    let run_id = Run::is_id(subject).then_some(subject);
    let beginnings = match run_id {
        Some(run_id) => history::begun_by(store, run_id).await?,
        None if S3Address::is_meant(subject) => history::begun_under(store, subject).await?,
        None => history::of_resource(store, subject).await?,
    };
    let actions = beginnings.iter().filter(|record| matches!(record.event, Event::Began { undoes: None, .. }));
    let places: BTreeSet<_> = actions.map(|record| (record.finding.scope(), record.finding.target())).collect();

    let mut candidates = Vec::new();
    for (scope, target) in places {
        let records = records_of(store, &scope, &target.id).await?;
        let ledger = ledger::read(store, &scope, Book::of(target.kind)).await?;
        let candidate =
            |record: &Record, prospect| Candidate { finding: record.finding.clone(), acted_at: record.at, prospect };
        let open = ledger.open_operation(&target).and_then(|open| {
            records.iter().find(
                |record| matches!(&record.event, Event::Began { operation, undoes: None, .. } if *operation == open.id),
            )
        });
        let deed = last_deed(&records);
        let began = open.or(deed.as_ref().map(|deed| deed.began));
        candidates.extend(began.map(|began| match deed {
            _ if run_id.is_some_and(|run_id| began.run_id != run_id) => candidate(began, Err(Obstacle::Superseded)),
            _ if open.is_some() => {
                candidate(began, Ok("call off what is under way, and reverse what was done".to_owned()))
            }
            Some(deed) if deed.is_undone => candidate(began, Err(Obstacle::AlreadyUndone)),
            deed => candidate(
                began,
                deed.and_then(|deed| deed.reversal).map(|work| work.describe()).ok_or(Obstacle::Irreversible),
            ),
        }));
    }
    Ok(candidates)
}

pub async fn undo<'a>(run: &'a Run<'a>, finding: &Finding) -> Result<Undone, StoreError> {
    let (Some(store), Some(powers)) = (run.store, run.powers) else {
        return Ok(Undone::new(Outcome::Planned, "this is a dry run"));
    };
    let (scope, book) = (finding.scope(), Book::of(finding.resource));
    let Some(books) = wait_for_lease(run, store, &scope, book).await? else {
        return Ok(Undone::new(Outcome::Failed, "a sweep holds the lease; try again in a few minutes"));
    };
    let cloud = run.cloud.observer(&scope);
    let mut session = Session::new(run, powers, &scope, run.only, &*cloud, books);
    let undone = reverse(&mut session, finding).await;
    let told = session.flush_outbox().await;
    let released = session.books.release().await;
    let undone = undone?;
    told.and(released).map(|()| undone)
}

async fn reverse(session: &mut Session<'_>, finding: &Finding) -> Result<Undone, StoreError> {
    if let Some(progress) = session.books.ledger.open_operation(&finding.target()).cloned() {
        let mut operation = history::operation(session.store, &progress).await?;
        let driven = session.take_over(&mut operation, Clearance::Withdrawn).await?;
        if operation.undoes.is_some() && (driven.is_open || driven.outcome == Outcome::Done) {
            return Ok(Undone::new(driven.outcome, driven.note));
        }
        if driven.is_open {
            return Ok(Undone::new(
                Outcome::Failed,
                format!("{}, and that cannot be called off; run undo again in a minute", driven.note),
            ));
        }
    }
    let records = records_of(session.store, session.scope, &finding.id).await?;
    let deed = last_deed(&records).filter(|deed| !deed.is_undone);
    let Some((deed, mut work)) = deed.and_then(|deed| deed.reversal.clone().map(|work| (deed, work))) else {
        return Ok(Undone::new(Outcome::Done, "there is nothing left to undo"));
    };
    if let Work::ChangeEndpoint(change) = &mut work
        && let Err(fault) = take_in_live_settings(session, &finding.id, change, deed.has_failed).await
    {
        return Ok(Undone::new(Outcome::Failed, fault.message));
    }
    let mut operation =
        session.begin(deed.began.finding.clone(), work, String::new(), Some(deed.operation.to_owned())).await?;
    let driven = session.drive(&mut operation, Clearance::Withdrawn).await?;
    Ok(Undone::new(driven.outcome, driven.note))
}

/// After a change that failed, scaling that is missing may be missing by our doing, and the saved settings stand.
async fn take_in_live_settings(
    session: &Session<'_>,
    name: &str,
    change: &mut ChangeEndpoint,
    has_failed: bool,
) -> Result<(), Fault> {
    let Some(live) = session.cloud.endpoint(name).await? else { return Ok(()) };
    let scaling = session
        .cloud
        .scaling(&live.variants.iter().map(|variant| variant.scaling_id(name)).collect::<Vec<_>>())
        .await?;
    let scaling = if has_failed && scaling.targets.is_empty() { change.to.scaling.clone() } else { scaling };
    change.keep_owners_settings(&live, scaling);
    Ok(())
}

async fn wait_for_lease<'a>(
    run: &Run<'a>,
    store: &'a dyn Store,
    scope: &Scope,
    book: Book,
) -> Result<Option<Leased<'a>>, StoreError> {
    for tries in 0..LEASE_TRIES {
        if let Acquired::Ours(books) = ledger::acquire(store, run.clock, scope, book, &run.id).await? {
            return Ok(Some(books));
        }
        if tries == 0 {
            tracing::info!(region = scope.region, "waiting for a sweep to finish");
        }
        run.clock.sleep(BETWEEN_TRIES).await;
    }
    Ok(None)
}

async fn records_of(store: &dyn Store, scope: &Scope, id: &str) -> Result<Vec<Record>, StoreError> {
    let mut records = history::of_resource(store, id).await?;
    records.retain(|record| record.finding.scope() == *scope && record.finding.id == id);
    Ok(records)
}

impl Undone {
    fn new(outcome: Outcome, note: impl Into<String>) -> Self {
        Self { outcome, note: note.into() }
    }
}
