//! What is behind `savings`: the history, what sweeps have seen since, and one more look at what may still stand.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use strum::VariantArray;

use super::observe::observer;
use super::ports::Store;
use super::records::{StoreError, index, ledger};
use super::{Run, try_each};
use crate::domain::attribution::View;
use crate::domain::fetched::Fault;
use crate::domain::kind::Kind;
use crate::domain::kinds::LedgerKind;
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::saving::{LiveResources, OpenSaving};
use crate::domain::savings::{self, Saving, Savings};
use crate::domain::scope::{Problem, Scope};
use crate::domain::series::Window;
use crate::domain::summary::Summary;
use crate::domain::time::Time;

const SCOPES_AT_ONCE: usize = 32;

/// Of the operations that `is_wanted`.
pub async fn savings(
    run: &Run<'_>,
    store: &dyn Store,
    view: &View,
    period: Window,
    is_wanted: impl Fn(&Summary) -> bool,
) -> Result<Savings, StoreError> {
    with_savings(run, store, is_wanted, |savings, errors| Savings::of(savings, view, period, errors, run.clock.now()))
        .await
}

/// Gives `add_up` every saving, with its end as far as that is known, and what kept any end from being known.
pub async fn with_savings<T>(
    run: &Run<'_>,
    store: &dyn Store,
    is_wanted: impl Fn(&Summary) -> bool,
    add_up: impl FnOnce(&[Saving<'_>], Vec<Problem>) -> T,
) -> Result<T, StoreError> {
    let mut index = index::read_or_make(store).await?;
    index.operations.retain(is_wanted);
    let mut ended_savings: HashMap<_, Vec<_>> = HashMap::new();
    index.ended_savings.iter().for_each(|ended| ended_savings.entry(&ended.operation).or_default().push(ended));
    let mut savings = savings::from_history(&index.operations);
    let mut standing: BTreeMap<Scope, Vec<&mut Saving<'_>>> = BTreeMap::new();
    for saving in &mut savings {
        // An operation on storage can share its id with one on compute, whose saving alone can end without an undo.
        if saving.action.state_after.is_some() {
            ended_savings.get(&saving.action.operation).into_iter().flatten().for_each(|ended| saving.take_in(ended));
            if saving.until.is_none() {
                standing.entry(saving.action.scope()).or_default().push(saving);
            }
        }
    }
    let problems =
        try_each(standing, SCOPES_AT_ONCE, async |(scope, own)| find_ends(run, store, &scope, own).await).await?;
    find_snapshots(store, &mut savings, run.clock.now()).await?;
    Ok(add_up(&savings, problems.into_iter().flatten().collect()))
}

/// A snapshot that its owner keeps past its time goes on billing, and stays in its ledger.
async fn find_snapshots(store: &dyn Store, savings: &mut [Saving<'_>], now: Time) -> Result<(), StoreError> {
    let is_due = |saving: &Saving<'_>| saving.after_snapshot().is_some_and(|(at, _)| at < now);
    let scopes =
        BTreeSet::from_iter(savings.iter().filter(|saving| is_due(saving)).map(|saving| saving.action.scope()));
    let ledgers = try_each(&scopes, SCOPES_AT_ONCE, |scope| ledger::read(store, scope, LedgerKind::Storage)).await?;
    let kept =
        BTreeSet::from_iter(ledgers.iter().flat_map(|ledger| &ledger.snapshots).map(|snapshot| &snapshot.operation));
    savings.iter_mut().for_each(|saving| saving.keeps_snapshot = kept.contains(&saving.action.operation));
    Ok(())
}

async fn find_ends(
    run: &Run<'_>,
    store: &dyn Store,
    scope: &Scope,
    standing: Vec<&mut Saving<'_>>,
) -> Result<Option<Problem>, StoreError> {
    let open_savings = ledger::read(store, scope, LedgerKind::Compute).await?.open_savings;
    let confirmed: HashMap<_, _> = open_savings.iter().map(|saving| (&saving.operation, saving)).collect();
    let mut open = Vec::new();
    for saving in standing {
        let (operation, target) = (saving.action.operation.clone(), saving.action.target());
        let known = confirmed.get(&operation).copied().cloned();
        let new = || Some(OpenSaving::new(operation, target, saving.action.state_after.clone()?, saving.from));
        open.extend(known.or_else(new).map(|open| (open, saving)));
    }
    let Err(fault) = look_again(run, scope, &mut open).await else { return Ok(None) };
    open.into_iter().for_each(|(open, saving)| saving.end(open.confirmed_at, false));
    Ok(Some(scope.problem(None, format!("savings count only up to the last sweep: {fault}"))))
}

async fn look_again(run: &Run<'_>, scope: &Scope, open: &mut [(OpenSaving, &mut Saving<'_>)]) -> Result<(), Fault> {
    let (cloud, mut estate) = (run.cloud.observer(scope), Estate::new(scope.clone(), run.clock.now()));
    for kind in Kind::VARIANTS {
        let targets = open.iter().map(|(open, _)| &open.target).filter(|target| target.kind == *kind);
        observer(*kind).look_again(&*cloud, targets.map(|target| target.id.clone()).collect(), &mut estate).await?;
    }
    let seen = LiveResources::of(&estate);
    for (open, saving) in open {
        if let Some(ended) = open.change(&seen.standing(open, estate.observed_at)) {
            saving.take_in(&ended);
        }
    }
    Ok(())
}
